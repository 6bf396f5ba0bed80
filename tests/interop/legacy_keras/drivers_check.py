"""The two drivers agree, and each runs the other library's pieces."""

from tests.interop.legacy_keras.libraries import OURS, THEIRS

# isort: split

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_agents
from hypothesis import given, settings, strategies as st
from tf_agents.agents.ppo import ppo_utils
from tf_agents.networks.q_rnn_network import QRnnNetwork
from tf_agents.policies import PyTFEagerPolicy
from tf_agents.policies.q_policy import QPolicy

from drivetrain.environments import suite_gymnasium
from drivetrain.environments._recovery.resumable import ResumableEnvironment
from drivetrain.interop import tf_agents as interop
from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.replay_buffers.replay_buffer import ReplayBuffer
from drivetrain.specs import nest
from drivetrain.trajectories.masks import make_timestep_mask
from tests.fakes import assert_same

rows = st.tuples(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.booleans())
budgets = st.tuples(st.integers(0, 12), st.integers(0, 4)).filter(any)


def stream(driver, envs, policies, patterns, batched, budget, on_boundary):
    """All that two runs in a row hand out, in order."""
    singles = [envs.lasting(*lengths, truncated=cut) for lengths, cut in patterns]
    env = envs.batch(singles) if batched else singles[0]

    def act(time_step, _):
        return np.int32(time_step.observation % 7), (), {"seen": time_step.observation}

    policy = policies.acting(env, act, info_spec={"seen": policies.integer})
    seen = []
    observers = (
        [seen.append],
        [lambda transition: seen.append(tuple(transition))],
        [lambda info: seen.append(info["left"])],
    )
    loop = driver.PyDriver(env, policy, *observers, *budget, on_boundary)
    seen.append(loop.run(env.reset()))
    seen.append(loop.run(*seen[-1]))
    return interop.from_tf_agents(seen)


@settings(max_examples=40)
@given(st.lists(rows, min_size=1, max_size=4), st.booleans(), budgets, st.booleans())
def test_every_mix_of_driver_environment_and_policy_emits_one_stream(a, b, c, d):
    expected = stream(THEIRS, THEIRS, THEIRS, a, b, c, d)
    for mix in list(itertools.product((OURS, THEIRS), repeat=3))[:-1]:
        assert_same(stream(*mix, a, b, c, d), expected)


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (50, 3), (200, 17)])
def test_masks_agree(shape, partial):
    step_type = np.random.default_rng(0).integers(3, size=shape, dtype=np.int32)
    ours = OURS.ts.TimeStep(step_type, (), (), ())
    theirs = interop.to_tf_agents(ours, tensors=True)
    expected = ppo_utils.make_timestep_mask(theirs, partial)
    assert_same(make_timestep_mask(ours, partial), expected)
    assert_same(make_timestep_mask(theirs, partial), expected)


@pytest.mark.parametrize(("driver", "metrics"), [(OURS, THEIRS), (THEIRS, OURS)])
def test_metrics_work_in_the_other_driver(driver, metrics):
    names = "AverageReturnMetric AverageEpisodeLengthMetric EnvironmentSteps NumberOfEpisodes"
    observers = [getattr(metrics.metrics, name)() for name in names.split()]
    env = driver.lasting(2, 4)
    driver.PyDriver(env, driver.idle(env), observers, max_episodes=2).run(env.reset())
    assert [metric.result() for metric in observers] == [3, 3, 6, 2]


def test_their_replay_buffers_work_in_our_driver():
    env = THEIRS.batch([THEIRS.lasting(2)])
    policy = THEIRS.idle(env)
    spec, buffers = policy.collect_data_spec, tf_agents.replay_buffers
    in_python = buffers.py_uniform_replay_buffer.PyUniformReplayBuffer(spec, 4)
    in_graph = buffers.TFUniformReplayBuffer(interop.to_tf_agents(spec, tensors=True), 1, 4)
    driver = OURS.PyDriver(env, policy, [in_python.add_batch, in_graph.add_batch])
    expected = driver.unroll(env.reset(), (), 4)[0].trajectory
    for buffer in (in_python, in_graph):
        assert_same(interop.from_tf_agents(buffer.gather_all()), expected)


def test_our_keras_policy_and_replay_work_in_their_driver():
    env = suite_gymnasium.load("CartPole-v1", seed=0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    policy = KerasPolicy(env.time_step_spec(), env.action_spec(), model, seed=0)
    replay = ReplayBuffer(policy.trajectory_spec, 200)
    THEIRS.PyDriver(env, policy, [], [replay], max_steps=90).run(env.reset())
    assert len(replay) == 90


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_recurrent_eager_policy_works_as_it_is(batched, compiled):
    env = suite_gymnasium.load("CartPole-v1", batch_size=2 if batched else None, seed=0)
    env = OURS.wrappers.TimeLimit(env, 2)
    step, action = interop.to_tf_agents((env.time_step_spec(), env.action_spec()), tensors=True)
    network = QRnnNetwork(step.observation, action, lstm_size=(3,))
    policy = PyTFEagerPolicy(QPolicy(step, action, network), compiled, not batched)
    unroll, _, _ = OURS.PyDriver(env, policy, []).unroll(env.reset(), (), 5)
    for leaf in nest.flatten(unroll.policy_state):
        assert [leaf[0, t].any() for t in range(5)] == [False, True, True, False, True]
    if batched:
        with pytest.raises(ValueError, match="batch_time_steps=False"):
            OURS.PyDriver(env, PyTFEagerPolicy(QPolicy(step, action, network)), [])


@pytest.mark.parametrize("batched", [False, True])
def test_our_stateful_policy_restarts_in_their_driver(batched):
    env = OURS.batch([OURS.lasting(2), OURS.lasting(3)]) if batched else OURS.lasting(2)
    policy, seen = interop.to_tf_agents_policy(OURS.counting(env)), []
    THEIRS.PyDriver(env, policy, [seen.append], max_steps=10).run(env.reset())
    expected = [[0, 0], [1, 1], [2, 2], [0, 3], [1, 0]] if batched else [0, 1, 2, 0, 1]
    assert [step.action.tolist() for step in seen[:5]] == expected


def test_our_environment_runs_in_their_graph():
    view = interop.to_tf_agents_environment(OURS.lasting(2))
    env = tf_agents.environments.TFPyEnvironment(view)
    env.reset()
    steps = [tf.function(env.step)(tf.constant([3])) for _ in range(3)]
    assert [(int(s.step_type[0]), float(s.reward[0])) for s in steps] == [(1, 4), (2, 4), (0, 0)]


@pytest.mark.parametrize("tensors", [False, True])
def test_records_and_specs_go_there_and_back(tensors):
    env = OURS.batch([OURS.lasting(2)])
    seen = []
    OURS.PyDriver(env, OURS.counting(env), [seen.append], [seen.append], max_steps=1).run(
        env.reset()
    )
    theirs = interop.to_tf_agents(seen, tensors=tensors)
    assert type(theirs[0].action_step) is THEIRS.policy_step.PolicyStep
    assert type(theirs[1]) is THEIRS.trajectory.Trajectory
    assert tf.is_tensor(theirs[1].reward) == tensors
    assert_same(interop.from_tf_agents(theirs), seen)

    specs = {"step": env.time_step_spec(), "box": OURS.specs.BoundedArraySpec((2,), float, [0, 1])}
    theirs = interop.to_tf_agents(specs, tensors=tensors)
    kind = tf_agents.specs.BoundedTensorSpec if tensors else THEIRS.specs.BoundedArraySpec
    assert isinstance(theirs["box"], kind)
    assert interop.from_tf_agents(theirs) == specs


def test_the_count_that_their_time_limit_fails_to_save_is_restored():
    def limited():
        return ResumableEnvironment(
            THEIRS.wrappers.TimeLimit(suite_gymnasium.load("CartPole-v1", seed=0), 9), 0
        )

    original = limited()
    original.reset(), original.step(1), original.step(0)
    restored = limited()
    restored.restore(original.snapshot())
    assert [restored.step(x % 2).is_last() for x in range(1, 8)] == [False] * 6 + [True]
