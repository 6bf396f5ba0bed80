"""Our specs, environments and policies beside TF-Agents' agents, and where the two differ."""

from tests.interop.legacy_keras.libraries import OURS, THEIRS

# isort: split

import copy
import importlib
import threading

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.agents import DqnAgent, PPOAgent
from tf_agents.networks import actor_distribution_network, q_network, q_rnn_network, value_network

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.drivers.tf_driver import TFDriver
from drivetrain.environments import TFPyEnvironment, suite_gym
from drivetrain.interop.tf_agents import from_tf_agents
from drivetrain.policies import EpsilonGreedyPolicy, GreedyPolicy, PyTFEagerPolicy
from drivetrain.specs import nest, tensor_spec
from drivetrain.trajectories import TimeStep

DIFFERENCES = {}


def dqn(time_step_spec, action_spec, network=q_network.QNetwork, **sizes):
    values = network(time_step_spec.observation, action_spec, **sizes)
    return DqnAgent(time_step_spec, action_spec, values, tf.keras.optimizers.Adam())


def test_its_agents_are_built_from_our_specs_and_train_on_our_unrolls():
    env = TFPyEnvironment(suite_gym.load("Pendulum-v1"))
    specs = env.time_step_spec(), env.action_spec()
    actor = actor_distribution_network.ActorDistributionNetwork(env.observation_spec(), specs[1])
    critic = value_network.ValueNetwork(env.observation_spec())
    ppo = PPOAgent(*specs, tf.keras.optimizers.Adam(), actor, critic)
    assert ppo.collect_policy.action(env.reset()).action.shape == [1, 1]
    env = TFPyEnvironment(suite_gym.load("CartPole-v1"))
    agent = dqn(env.time_step_spec(), env.action_spec(), fc_layer_params=(4,))
    policy = EpsilonGreedyPolicy(agent.policy.wrapped_policy, 0.5)
    unroll, _, _ = TFDriver(env, policy, []).unroll(env.reset(), (), 2)
    assert np.isfinite(agent.train(unroll.trajectory).loss)


def test_its_recurrent_policy_runs_in_our_wrappers_as_in_its_own():
    env = suite_gym.load("CartPole-v1", max_episode_steps=2)
    specs = tensor_spec.from_spec((env.time_step_spec(), env.action_spec()))
    agent = dqn(*specs, q_rnn_network.QRnnNetwork, lstm_size=(3,))
    played = []
    for policy in (agent.policy, GreedyPolicy(agent.policy.wrapped_policy)):
        env.seed(0)
        played.append(PyDriver(env, PyTFEagerPolicy(policy), []).unroll(env.reset(), (), 5)[0])
        assert len(policy.variables()) == len(agent.policy.variables()) > 0
    assert nest.equal(*played)
    assert np.any(nest.flatten(played[0].policy_state)[0])


def test_a_time_step_of_tensor_specs_belongs_to_both_libraries():
    spec = OURS.ts.time_step_spec(tf.TensorSpec((), tf.int32))
    for value in (spec, copy.deepcopy(spec)):
        assert isinstance(value, THEIRS.ts.TimeStep)
        assert nest.structure(value) == nest.structure(TimeStep(0, 0, 0, 0))
    assert from_tf_agents(spec) == OURS.ts.time_step_spec(OURS.specs.ArraySpec((), np.int32))


def module(lib, path):
    return importlib.import_module(f"{lib.package}.{path}")


def difference(topic, theirs, ours):
    """Enters an example, with what it gives in each library."""
    return lambda example: DIFFERENCES.setdefault(topic, (example, theirs, ours))[0]


def refuses(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except ValueError as error:
        return str(error)
    return ""


@difference("Reward dtype", tf.float64, tf.float32)
def _(lib):
    return lib.ts.transition(tf.constant(0), tf.constant(1, tf.float64)).reward.dtype


@difference("Outer axes", (2, 3), (2,))
def _(lib):
    return lib.ts.transition(np.zeros(2), np.ones((2, 3)), np.ones(2)).step_type.shape


@difference("Gym's time limit", 0, 1)
def _(lib):
    env = module(lib, "environments.suite_gym").load("MountainCar-v0")
    time_step = env.reset()
    while not time_step.is_last():
        time_step = env.step(np.array(1))
    return time_step.discount


@difference("Gymnasium", "gym", "gymnasium")
def _(lib):
    env = module(lib, "environments.suite_gym").load("CartPole-v1")
    return type(env.gym.unwrapped).__module__.partition(".")[0]


@difference("`auto_reset=False`", False, True)
def _(lib):
    suite = module(lib, "environments.suite_gym")
    return bool(refuses(suite.wrap_env, suite.load("CartPole-v1").gym, auto_reset=False))


@difference("`pyenv`", True, False)
def _(lib):
    return module(lib, "environments").TFPyEnvironment(lib.lasting(1)).pyenv.batched


@difference("Threads", False, True)
def _(lib):
    threads = []

    def reset():
        threads.append(threading.current_thread())
        return lib.ts.restart(np.array(0, np.int32))

    with lib.batches.BatchedPyEnvironment([lib.env(reset, None) for _ in range(2)]) as batch:
        batch.reset()
    return threading.current_thread() in threads


@difference("The highest integer", 2**31 - 2, 2**31 - 1)
def _(lib):
    specs = module(lib, "specs")
    spec = specs.BoundedTensorSpec((100,), tf.int32, 2**31 - 2, 2**31 - 1)
    return np.max(specs.sample_spec_nest(spec, seed=0))


@difference("Specs of text", True, False)
def _(lib):
    return bool(refuses(lib.specs.ArraySpec.from_array, "text"))


@difference("A bad script", False, True)
def _(lib):
    script = [(1, np.array(-1, np.int32))]
    return bool(refuses(lib.scripted.ScriptedPyPolicy, None, lib.integer, script))


@difference("`PyTFEagerPolicy` state", (0, 3), (3,))
def _(lib):
    policies, spec = module(lib, "policies"), tf.TensorSpec((3,))
    random = policies.random_tf_policy.RandomTFPolicy(lib.ts.time_step_spec(spec), spec, spec)
    return tuple(policies.PyTFEagerPolicy(random).get_initial_state().shape)


@difference("Masked random actions", True, False)
def _(lib):
    options = {"observation_and_action_constraint_splitter": lambda x: (x, np.ones(1001, int))}
    policy = lib.random.RandomPyPolicy(lib.ts.time_step_spec(lib.integer), lib.integer, **options)
    return tf.is_tensor(policy.action(lib.ts.restart(np.array(0, np.int32))).action)


@difference("Wording", False, True)
def _(lib):
    return "minimum 1 is above maximum 0" in refuses(lib.specs.BoundedArraySpec, (), int, 1, 0)


@pytest.mark.parametrize("topic", DIFFERENCES)
def test_the_difference(topic):
    example, theirs, ours = DIFFERENCES[topic]
    assert (example(THEIRS), example(OURS)) == (theirs, ours)
