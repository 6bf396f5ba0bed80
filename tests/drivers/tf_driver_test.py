import keras
import numpy as np
import pytest
import tensorflow as tf

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.drivers.tf_driver import TFDriver
from drivetrain.environments import suite_gymnasium, suite_tf
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.tf_environment import TFEnvironment
from drivetrain.environments.tf_py_environment import TFPyEnvironment
from drivetrain.environments.tf_time_limit import TFTimeLimit
from drivetrain.environments.wrappers import TimeLimit
from drivetrain.observers import py_metrics, tf_metrics
from drivetrain.observers.unroll_playback import play
from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.policies.random_tf_policy import RandomTFPolicy
from drivetrain.policies.tf_keras_policy import TFKerasPolicy
from drivetrain.policies.tf_policy import TFPolicy
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec
from drivetrain.trajectories import time_step as ts
from drivetrain.trajectories.policy_step import PolicyStep
from drivetrain.trajectories.trajectory import Transition
from tests.fakes import ACTION, INTEGER, CountingPolicy, Episodes, L, M, assert_same, batch_lasting

SPEC = ts.time_step_spec(INTEGER)


class TFEpisodes(TFEnvironment):
    """Rows of `Episodes`, each with one list of rewards. Observations restart at 0."""

    def __init__(self, rewards):
        super().__init__(SPEC, ACTION, len(rewards))
        self._lengths = np.int32([len(row) for row in rewards])
        self._rewards = np.float32([[*row, *[0] * (8 - len(row))] for row in rewards])

    def _reset(self, noise):
        return (tf.zeros([self.batch_size], tf.int32),) * 2

    def _step(self, time, action, noise):
        reward = tf.gather(self._rewards, time, batch_dims=1) + tf.cast(action, tf.float32)
        over = time + 1 == self._lengths
        return time + 1, ts.TimeStep(tf.where(over, L, M), reward, ~over, time + 1)


class PyEpisode(Episodes):
    def _reset(self):
        self._episode = -1
        return super()._reset()

    def _step(self, action):
        time_step = super()._step(action)
        return time_step._replace(reward=time_step.reward + np.float32(action))


class TFCountingPolicy(TFPolicy):
    def __init__(self):
        super().__init__(SPEC, ACTION, INTEGER, INTEGER)

    def _action(self, time_step, policy_state, noise):
        return PolicyStep(policy_state, policy_state + 1, 2 * policy_state)


class Tape:
    """A graph observer that keeps every step."""

    def __init__(self, specs, rows):
        self._count = tf.Variable(0)
        self._tapes = nest.map_structure(
            lambda spec: tf.Variable(np.zeros((200, rows), spec.dtype)), specs
        )

    def __call__(self, step):
        place = tf.reshape(self._count.assign_add(1) - 1, [1, 1])
        nest.map_structure(lambda t, x: t.scatter_nd_update(place, x[None]), self._tapes, step)

    def steps(self):
        tapes = nest.copy(self._tapes)
        return [nest.map_structure(lambda x, i=i: x[i], tapes) for i in range(int(self._count))]


@pytest.mark.parametrize("seed", range(9))
def test_both_drivers_emit_identical_steps(seed):
    generator = np.random.default_rng(seed)
    rows, limit, length, buffer = generator.integers([1, 2, 1, 1], [6, 6, 12, 4]).tolist()
    rewards = [generator.integers(-3, 4, generator.integers(1, 7)).tolist() for _ in range(rows)]
    budgets = {"max_steps": generator.integers(1, 20), "max_episodes": generator.integers(1, 5)}
    settings = dict(list(budgets.items())[[slice(1), slice(1, 2), slice(2)][seed // 3]])
    settings["end_episode_on_boundary"] = bool(seed % 2)
    py_env, bridged = (
        BatchedPyEnvironment([TimeLimit(PyEpisode(row), limit) for row in rewards]) for _ in "ab"
    )
    tf_env = TFTimeLimit(TFEpisodes(rewards), limit) if seed % 3 else TFPyEnvironment(bridged)

    policy, trajectories, transitions = TFCountingPolicy(), [], []
    tape = Tape(policy.trajectory_spec, rows)
    transition_tape = Tape(Transition(SPEC, policy.policy_step_spec, SPEC), rows)
    names = "AverageReturnMetric", "AverageEpisodeLengthMetric"
    theirs = [getattr(py_metrics, name)(buffer_size=buffer) for name in names]
    ours = [getattr(tf_metrics, "TF" + name)(buffer_size=buffer, batch_size=rows) for name in names]
    drivers = (
        TFDriver(
            tf_env, policy, [tape, *ours], [transition_tape], jit_compile=seed % 3 == 2, **settings
        ),
        PyDriver(
            py_env,
            CountingPolicy(),
            [trajectories.append, *theirs],
            [transitions.append],
            **settings,
        ),
    )

    def drive(driver):
        first = driver.run(driver.env.reset())
        unroll, *second = driver.unroll(*first, length)
        return first, unroll, second, driver.run(*second)

    assert_same(*map(drive, drivers))
    assert_same(tape.steps(), trajectories)
    assert_same(transition_tape.steps(), transitions)
    assert_same([x.result() for x in ours], [x.result() for x in theirs])


def test_playback_gives_what_the_driver_gave():
    live, played, env = [], [], batch_lasting(2, 3)
    start = PyDriver(env, CountingPolicy(), []).unroll(env.reset(), (), 2)[1]
    unroll = PyDriver(env, CountingPolicy(), [live.append], [live.append]).unroll(start, (), 5)[0]
    play(unroll, [played.append], [played.append], start=start)
    assert len(live) == 10
    assert_same(played, live)


def test_one_recurrent_keras_model_serves_both_drivers():
    keras.utils.set_random_seed(0)
    inputs = [keras.Input((4,)), keras.Input((3,))]
    state = keras.layers.Dense(3, "tanh")(keras.layers.Concatenate()(inputs))
    model = keras.Model(inputs, [keras.layers.Dense(2)(state), state])
    env, single = (suite_gymnasium.load("CartPole-v1", seed=0) for _ in "ab")
    policy = KerasPolicy(
        env.time_step_spec(), env.action_spec(), model, greedy=True, backend="function"
    )
    bridge = TFPyEnvironment(single)
    expected = PyDriver(env, policy, []).unroll(env.reset(), (), 80)[0]
    got = TFDriver(bridge, TFKerasPolicy.like(policy), []).unroll(bridge.reset(), (), 80)[0]
    assert expected.trajectory.is_boundary().any()
    nest.map_structure(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-5), got, expected)


def random_cartpole(seed=0, **settings):
    env = suite_tf.load("CartPole-v1", batch_size=3, seed=seed, max_episode_steps=4)
    policy = RandomTFPolicy(env.time_step_spec(), env.action_spec(), seed=seed)
    return TFDriver(env, policy, [], **settings)


def test_a_seed_fixes_the_steps_however_they_are_run():
    def whole(driver):
        return nest.copy(driver.unroll(driver.env.reset(), (), 8)[1].observation)

    def in_parts(driver):
        return driver.unroll(*driver.run(driver.env.reset()), 6)[1].observation

    expected = whole(random_cartpole())
    inside = random_cartpole(max_steps=6)
    for got in (
        whole(random_cartpole(jit_compile=True)),
        in_parts(random_cartpole(max_steps=6, disable_tf_function=True)),
        tf.function(lambda: in_parts(inside), autograph=False, jit_compile=True)(),
    ):
        np.testing.assert_allclose(got, expected, atol=1e-6)
    assert not np.allclose(whole(random_cartpole(seed=1)), expected)


def test_each_length_is_traced_once_unless_functions_run_eagerly():
    env, calls = TFEpisodes([[1] * 8]), []
    driver = TFDriver(env, TFCountingPolicy(), [lambda _: calls.append(tf.executing_eagerly())])
    for start, length in [(0, 2), (10, 3), (20, 2), (30, 3)]:
        unroll, _, _ = driver.unroll(env.reset(), np.int32([start]), length)
        assert unroll.policy_state.numpy().tolist() == [list(range(start, start + length))]
    assert calls == [False, False]
    tf.config.run_functions_eagerly(True)
    try:
        driver.unroll(env.reset(), (), 2)
    finally:
        tf.config.run_functions_eagerly(False)
    assert calls[2:] == [True, True]


@pytest.mark.parametrize("xla", [False, True])
def test_a_reward_that_is_not_finite_names_its_row(xla):
    env = TFEpisodes([[1, 1], [np.nan, 1]])
    driver = TFDriver(env, TFCountingPolicy(), [], max_steps=4, jit_compile=xla)
    for call in (driver.run, lambda time_step: driver.unroll(time_step, (), 2)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"reward: .* in row\] \[1\]"):
            call(env.reset())


def test_bad_input_is_named():
    env, policy, python = TFEpisodes([[1]]), TFCountingPolicy(), batch_lasting(1)
    wide = RandomTFPolicy(SPEC, ArraySpec((2,), np.int8))
    for call, message in [
        (lambda: TFDriver(python, policy, []), "in TFPyEnvironment"),
        (lambda: TFDriver(env, object(), []), "Expected a policy"),
        (lambda: TFDriver(TFPyEnvironment(python), policy, [], jit_compile=True), "XLA cannot"),
        (lambda: TFDriver(env, policy, []).run(env.reset()), "needs a budget"),
        (lambda: TFDriver(env, policy, []).unroll(env.reset(), (), 0), "length must be"),
        (lambda: TFDriver(env, wide, []).unroll(env.reset(), (), 1), "action: expected shape"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
