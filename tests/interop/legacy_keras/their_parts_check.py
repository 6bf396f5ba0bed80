"""TF-Agents' tools on our environments, its checkpoints, its namesakes and its agents' targets."""

from tests.interop.legacy_keras.libraries import OURS, THEIRS

# isort: split

import gin
import numpy as np
import pytest
import tensorflow as tf
from tf_agents.bandits.environments.bandit_py_environment import BanditPyEnvironment
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.q_network import QNetwork
from tf_agents.policies.random_tf_policy import RandomTFPolicy
from tf_agents.train import actor
from tf_agents.train.utils import spec_utils, train_utils
from tf_agents.utils import common

from drivetrain import (
    ClassicAgent,
    DQNAgent,
    DynamicStepDriver,
    PyDriver,
    PyTFEagerPolicy,
    RandomPyPolicy,
    TFPyEnvironment,
    load,
)
from drivetrain.interop.tf_agents import TFAgentsAgent, tf_agents_dqn, tf_agents_ppo, to_tf_agents
from drivetrain.jobs._commands import cli
from tests.fakes import unroll
from tests.interop.legacy_keras.collection_check import module


def test_its_actor_networks_and_specs_take_our_environments():
    env, seen = OURS.lasting(3), []
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec())
    step = train_utils.create_train_step()
    actor.Actor(env, policy, step, steps_per_run=2, observers=[seen.append]).run()
    assert [int(x.observation) for x in seen] == [0, 1]

    cartpole = load("CartPole-v1")
    observation, action, time_step = spec_utils.get_tensor_specs(cartpole)
    assert isinstance(time_step, THEIRS.ts.TimeStep)
    values, _ = QNetwork(cartpole.observation_spec(), cartpole.action_spec())(tf.zeros((1, 4)))
    choice, _ = ActorDistributionNetwork(observation, action)(tf.zeros((1, 4)), tf.zeros(1), ())
    assert values.shape == choice.logits.shape == (1, 2)


def test_its_idioms_of_mixing_python_and_tensorflow_work():
    env, seen = TFPyEnvironment(python := OURS.lasting(3)), []
    assert env.pyenv.envs[0] is python
    theirs = RandomTFPolicy(*to_tf_agents((env.time_step_spec(), env.action_spec()), tensors=True))
    DynamicStepDriver(env, PyTFEagerPolicy(theirs, True), [seen.append], num_steps=2).run(
        env.reset()
    )
    PyDriver(env, theirs, [seen.append], max_steps=2).run(env.reset())
    assert [int(x.observation[0]) for x in seen] == [0, 1, 3, 4]


class Contexts(BanditPyEnvironment):
    def __init__(self):
        super().__init__(THEIRS.integer, THEIRS.specs.BoundedArraySpec((), np.int32, 0, 1))
        self.context, self.played = 0, []

    def _observe(self):
        self.context += 1
        return np.int32(self.context)

    def _apply_action(self, action):
        self.played.append(self.context)
        return np.float32(1)


def test_a_bandit_plays_each_context_in_either_driver():
    first, second = Contexts(), Contexts()
    policy = RandomPyPolicy(first.time_step_spec(), first.action_spec())
    PyDriver(first, policy, [], max_steps=4).run(first.reset())
    DynamicStepDriver(TFPyEnvironment(second), policy, num_steps=4).run()
    assert first.played == second.played == [1, 2, 3, 4]


ITEM = tf.TensorSpec((), tf.float32)
PARTS = {
    "tf_buffer": lambda lib: module(
        lib, "replay_buffers.tf_uniform_replay_buffer"
    ).TFUniformReplayBuffer(ITEM, 1, 5),
    "py_buffer": lambda lib: module(
        lib, "replay_buffers.py_uniform_replay_buffer"
    ).PyUniformReplayBuffer(lib.integer, 5),
    "tf_return": lambda lib: module(lib, "metrics.tf_metrics").AverageReturnMetric(),
    "tf_length": lambda lib: module(lib, "metrics.tf_metrics").AverageEpisodeLengthMetric(),
    "py_return": lambda lib: module(lib, "metrics.py_metrics").AverageReturnMetric(),
    "py_steps": lambda lib: module(lib, "metrics.py_metrics").EnvironmentSteps(),
}


@pytest.mark.parametrize("name", PARTS)
def test_a_checkpoint_that_it_wrote_is_refused_and_not_skipped(name, tmp_path):
    common.Checkpointer(tmp_path, part=PARTS[name](THEIRS)).save(1)
    with pytest.raises(ValueError, match="TF-Agents wrote this checkpoint"):
        common.Checkpointer(tmp_path, part=PARTS[name](OURS))


def test_its_counters_load_whole_and_its_agent_is_refused(tmp_path):
    theirs, ours = (module(lib, "metrics.tf_metrics").EnvironmentSteps() for lib in (THEIRS, OURS))
    theirs.environment_steps.assign(9)
    specs = (env := load("CartPole-v1")).time_step_spec(), env.action_spec()
    agent = tf_agents_dqn(*to_tf_agents(specs, tensors=True))
    common.Checkpointer(tmp_path, steps=theirs, agent=agent).save(1)
    common.Checkpointer(tmp_path, steps=ours)
    assert ours.result() == 9
    with pytest.raises(ValueError, match="ClassicAgent cannot read"):
        common.Checkpointer(tmp_path, agent=ClassicAgent(DQNAgent(*specs)))


@pytest.mark.parametrize(
    ("binding", "meant"),
    [
        ("DqnAgent.gamma = 0.5", "drivetrain.DQNAgent"),
        ("wrappers.HistoryWrapper.history_length = 5", "drivetrain.HistoryWrapper"),
    ],
)
def test_a_binding_of_its_namesake_stops_the_job(binding, meant, tmp_path, capsys):
    bindings = "drivetrain.train.env_wrappers = [@drivetrain.HistoryWrapper]", binding
    flags = [f"--gin_param={x}" for x in bindings]
    (config := tmp_path / "a.gin").write_text(
        "import drivetrain.agents.dqn\ndrivetrain.train.agent = @drivetrain.DQNAgent"
    )
    assert cli.run(["train", str(config), f"--root_dir={tmp_path / 'run'}", *flags]) == 1
    assert f"has no effect: the job calls {meant}, and never this" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_its_ppo_bootstraps_at_a_time_limit_and_at_the_unroll_s_edge():
    bindings = {
        "discount_factor": 0.5,
        "use_gae": True,
        "num_epochs": 1,
        "lambda_value": 1.0,
        "normalize_rewards": False,
    }
    for name, value in bindings.items():
        gin.bind_parameter(f"PPOClipAgent.{name}", value)
    env = load("CartPole-v1")
    agent = TFAgentsAgent(env.time_step_spec(), env.action_spec(), build=tf_agents_ppo).tf_agent
    step_types, discounts = tf.constant([[2, 0, 1]] * 2), tf.constant([[1.0, 1, 1], [0, 1, 1]])
    led_to = THEIRS.ts.TimeStep(step_types, tf.constant([[1.0, 0, 1]] * 2), discounts, ())
    returns, advantages = agent.compute_return_and_advantage(
        led_to, tf.constant([[2.0, 6, 50, 8]] * 2)
    )
    assert returns.numpy()[:, [0, 2]].tolist() == [[4, 5], [1, 5]]
    assert advantages.numpy()[:, [0, 2]].tolist() == [[2, -45], [-1, -45]]


@pytest.mark.parametrize(("truncated", "weights"), [(True, [1, 1, 0, 0]), (False, [1, 1, 1, 0])])
def test_its_n_step_dqn_learns_from_no_window_that_reads_past_a_time_limit(truncated, weights):
    gin.bind_parameter("DqnAgent.n_step_update", 2)
    env, given = OURS.lasting(3, truncated=truncated), []
    agent = TFAgentsAgent(
        env.time_step_spec(), env.action_spec(), build=tf_agents_dqn, replay_capacity=1000
    )
    frames = unroll(env, OURS.idle(env), 6).trajectory
    windows = tf.nest.map_structure(lambda x: x[0, np.arange(4)[:, None] + np.arange(3)], frames)
    train = agent.tf_agent.train
    agent.tf_agent.train = lambda *arguments: given.append(arguments[1]) or train(*arguments)
    agent._update_graph(to_tf_agents(windows, tensors=True))
    assert given[0].numpy().tolist() == weights
