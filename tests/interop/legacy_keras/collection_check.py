"""The dynamic drivers, metrics and uniform buffers beside TF-Agents' own, and with its agents."""

from tests.interop.legacy_keras.libraries import OURS, THEIRS

# isort: split

import importlib
import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.agents import PPOAgent
from tf_agents.bandits.environments.bandit_py_environment import BanditPyEnvironment
from tf_agents.networks.actor_distribution_rnn_network import ActorDistributionRnnNetwork
from tf_agents.networks.value_network import ValueNetwork
from tf_agents.policies.random_tf_policy import RandomTFPolicy

from drivetrain.drivers.dynamic_episode_driver import DynamicEpisodeDriver
from drivetrain.drivers.dynamic_step_driver import DynamicStepDriver
from drivetrain.drivers.tf_driver import TFDriver
from drivetrain.environments import suite_gym
from drivetrain.environments.tf_py_environment import TFPyEnvironment
from drivetrain.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer

EXAMPLE = Path(__file__).parents[3] / "examples/tf_agents_dqn/classic_loop.py"
DIFFERENCES = {}


def module(lib, path):
    return importlib.import_module(f"{lib.package}.{path}")


def bridged(lib, env):
    return module(lib, "environments.tf_py_environment").TFPyEnvironment(env)


def test_a_few_steps_of_the_classic_loop():
    main = runpy.run_path(str(EXAMPLE))["main"]
    frames, average = main(iterations=3, first_runs=2, episodes=2)
    assert 20 <= frames <= 22  # The steps, and the boundaries among them.
    assert 8 <= average <= 200


def test_their_recurrent_ppo_trains_on_what_we_collect():
    env = TFPyEnvironment(suite_gym.load("Pendulum-v1", max_episode_steps=3))
    specs = env.observation_spec(), env.action_spec()
    actor = ActorDistributionRnnNetwork(
        *specs, input_fc_layer_params=None, lstm_size=(2,), output_fc_layer_params=None
    )
    optimizer, value = tf.keras.optimizers.Adam(), ValueNetwork(specs[0], fc_layer_params=None)
    agent = PPOAgent(env.time_step_spec(), specs[1], optimizer, actor, value, num_epochs=1)
    replay = TFUniformReplayBuffer(agent.collect_data_spec, 1)
    DynamicEpisodeDriver(env, agent.collect_policy, [replay.add_batch], num_episodes=2).run()
    assert replay.num_frames() == 8
    assert np.isfinite(agent.train(replay.gather_all()).loss)


def test_their_tf_environment_and_policy_run_in_our_drivers():
    env = bridged(THEIRS, THEIRS.lasting(2))
    policy = RandomTFPolicy(env.time_step_spec(), env.action_spec())
    replay = TFUniformReplayBuffer(policy.trajectory_spec, 1)
    driver = DynamicStepDriver(env, policy, [replay.add_batch], num_steps=3)
    time_step, _ = tf.function(driver.run, autograph=False)()
    assert replay.gather_all().step_type.numpy().tolist() == [[0, 1, 2, 0]]
    unroll, _, _ = TFDriver(env, policy, []).unroll(time_step, (), 3)
    assert unroll.trajectory.observation.numpy().tolist() == [[4, 5, 6]]


class Counting(BanditPyEnvironment):
    """Each round pays its context, which counts the contexts drawn."""

    batched, batch_size, context = True, 1, 0

    def __init__(self):
        choice = THEIRS.specs.BoundedArraySpec((), np.int32, 0, 1)
        super().__init__(THEIRS.integer, choice, THEIRS.specs.ArraySpec((), np.float32))

    def _observe(self):
        self.context += 1
        return np.int32([self.context])

    def _apply_action(self, action):
        return np.float32([self.context])


def difference(topic, theirs, ours):
    """Enters an example, with what it gives in each library."""
    return lambda example: DIFFERENCES.setdefault(topic, (example, theirs, ours))[0]


@pytest.mark.parametrize("lib", [THEIRS, OURS], ids=["theirs", "ours"])
def test_a_batched_bandit_plays_each_context(lib):
    env, seen = bridged(lib, Counting()), []
    policy = RandomTFPolicy(env.time_step_spec(), env.action_spec())
    driver = module(lib, "drivers.dynamic_step_driver").DynamicStepDriver
    driver(env, policy, [seen.append], num_steps=3).run()
    assert all(x.is_first() & x.is_last() & (x.reward == float(x.observation[0])) for x in seen)
    assert [int(x.observation[0]) for x in seen] == [1, 2, 3]


def test_a_bandit_in_their_bridge_loses_no_context():
    env, seen = bridged(THEIRS, Counting()), []
    policy = RandomTFPolicy(env.time_step_spec(), env.action_spec())
    DynamicEpisodeDriver(env, policy, [seen.append], num_episodes=3).run()
    found = [(x.step_type[0], x.next_step_type[0], x.observation[0]) for x in seen]
    assert found == [(0, 2, 1), (0, 2, 2), (0, 2, 3)]


@difference("`metric_utils` on a batch", 1.9, 5.5)
def _(lib):
    env = lib.batch([lib.lasting(1), lib.lasting(10)])
    metric = module(lib, "metrics.py_metrics").AverageEpisodeLengthMetric()
    module(lib, "eval.metric_utils").compute([metric], env, lib.idle(env), 10)
    return round(float(metric.result()), 1)


@difference("A single pass", [3, 4, 15, 16, 13, 14, 5, 6], [3, 4, 5, 6, 13, 14, 15, 16])
def _(lib):
    make = module(lib, "replay_buffers.tf_uniform_replay_buffer").TFUniformReplayBuffer
    buffer = make(tf.TensorSpec((), tf.int32), 2, 4)
    for item in range(1, 7):
        buffer.add_batch(tf.constant([item, 10 + item]))
    return [int(x) for x, _ in buffer.as_dataset(single_deterministic_pass=True)]


def python_buffer(lib, *items):
    make = module(lib, "replay_buffers.py_uniform_replay_buffer").PyUniformReplayBuffer
    buffer = make(lib.integer, 4)
    for item in items:
        buffer.add_batch(np.int32([item]))
    return buffer


@difference("`PyUniformReplayBuffer.gather_all`", [[5, 6, 3, 4], [1, 0, 0, 0]], [[3, 4, 5, 6], [1]])
def _(lib):
    return [python_buffer(lib, *x).gather_all()[0].tolist() for x in (range(1, 7), [1])]


@difference("Sampling too early", "an item", "ValueError")
def _(lib):
    try:
        python_buffer(lib).get_next()
    except ValueError:
        return "ValueError"
    return "an item"


@pytest.mark.parametrize("topic", DIFFERENCES)
def test_the_difference(topic):
    example, theirs, ours = DIFFERENCES[topic]
    assert (example(THEIRS), example(OURS)) == (theirs, ours)
