"""`suite_gym`, and the other parts of this package that serve code from TF-Agents."""

import threading

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

from drivetrain import environments
from drivetrain.environments import suite_gym, suite_gymnasium, wrappers
from drivetrain.specs import BoundedArraySpec, SpecError, array_spec, nest
from drivetrain.trajectories import time_step as ts
from tests.fakes import F, L, M, assert_same, lasting


class Echo(environments.PyEnvironment):
    """Observes its action, for `length` steps."""

    def __init__(self, spec, length=2):
        self._spec, self._length, self.threads = spec, length, {threading.get_ident()}

    def observation_spec(self):
        return self._spec

    action_spec = observation_spec

    def _reset(self):
        self._left = self._length
        return ts.restart(self._spec.minimum + np.zeros(self._spec.shape, self._spec.dtype))

    def _step(self, action):
        self._left -= 1
        self.threads.add(threading.get_ident())
        return (ts.transition if self._left else ts.termination)(action, 1.0)

    def render(self, mode):
        return np.ones((2, 2, 3)) if mode == "rgb_array" else None


FLOATS = BoundedArraySpec((2,), np.float32, [-1, 0], [1, 6])
INTEGERS = BoundedArraySpec((2,), np.int8, [-100, 3], [100, 4])
WRAPPERS = {
    "discretize": (FLOATS, lambda x: wrappers.ActionDiscretizeWrapper(x, [3, 4]), [1, 2], [0, 4]),
    "offset": (INTEGERS, wrappers.ActionOffsetWrapper, [200, 1], [100, 4]),
    "one-hot": (INTEGERS, wrappers.OneHotActionWrapper, np.eye(201)[[150, 1]], [50, 4]),
    "filter": (FLOATS, lambda x: wrappers.ObservationFilterWrapper(x, [1, 1]), [1, 5], [5, 5]),
    "stats": (FLOATS, wrappers.RunStats, [1, 5], [1, 5]),
}


@pytest.mark.parametrize(("spec", "wrap", "action", "seen"), WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_gives_the_same_around_a_batch_as_around_each_row(spec, wrap, action, seen):
    rows = environments.BatchedPyEnvironment([wrap(Echo(spec, n)) for n in (1, 3)])
    batch = wrap(environments.BatchedPyEnvironment([Echo(spec, n) for n in (1, 3)]))
    assert_same(batch.reset(), rows.reset())
    assert batch.step([action] * 2).observation.tolist() == [seen] * 2
    rows.step([action] * 2)
    generator = np.random.default_rng(0)
    for _ in range(8):
        actions = array_spec.sample_spec_nest(batch.action_spec(), generator, (2,))
        assert_same(batch.step(actions), rows.step(actions))
    environments.validate_py_environment(batch)


def test_run_stats_counts_each_row():
    env = wrappers.RunStats(environments.BatchedPyEnvironment([lasting(1), lasting(3)]))
    env.reset()
    for _ in range(5):
        env.step([0, 0])
    counts = np.array([env.episodes, env.episode_steps, env.total_steps, env.resets])
    assert counts.tolist() == [[3, 1], [1, 1], [3, 4], [3, 2]]


def test_load_applies_the_discount_the_limit_the_dtypes_and_both_kinds_of_wrapper():
    env = suite_gym.load(
        "CartPole-v1",
        discount=0.5,
        max_episode_steps=2,
        gym_env_wrappers=[lambda x: gymnasium.wrappers.TransformReward(x, lambda r: 3 * r)],
        env_wrappers=[wrappers.RunStats],
        spec_dtype_map={gymnasium.spaces.Box: np.float64},
    )
    steps = nest.stack([env.step(0) for _ in range(4)])
    assert np.array(steps[:3]).tolist() == [[F, M, L, F], [0, 3, 3, 0], [1, 0.5, 0.5, 1]]
    assert (env.episodes, steps.observation.dtype) == (1, np.float64)
    assert suite_gym.load("CartPole-v1").duration == 500
    saved, expected = env.snapshot(), env.step(1)
    env.restore(saved)
    assert_same(env.step(1), expected)


def test_it_renders_without_a_render_mode():
    env = suite_gym.load("FrozenLake-v1")
    env.reset()
    assert "FHFH" in env.render("ansi")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: suite_gym.load("CartPole-v1", discount=2), "discount"),
        (lambda: wrappers.ActionDiscretizeWrapper(Echo(FLOATS), 1), "at least size 2"),
        (lambda: wrappers.ActionOffsetWrapper(Echo(FLOATS)), "discrete"),
        (lambda: wrappers.ObservationFilterWrapper(Echo(FLOATS), [2]), "out of bounds"),
        (lambda: suite_gymnasium.load("CartPole-v1", batch_size=2).seed([1]), "each of 2 rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_validation_names_the_value_and_sees_last_steps():
    escaping = type("Escaping", (Echo,), {"_step": lambda _, x: ts.termination(x + 9, 0.0)})
    with pytest.raises(ValueError, match=r"time_step\.observation does not match"):
        environments.validate_py_environment(escaping(FLOATS), episodes=1)


def test_tf_agents_arguments_change_no_data():
    def make():
        return suite_gymnasium.load("CartPole-v1")

    plain = environments.BatchedPyEnvironment([make(), make()])
    with (
        environments.BatchedPyEnvironment([make(), make()], multithreading=True) as threaded,
        environments.ParallelPyEnvironment([make] * 2, True, True, True, num_workers=2) as parallel,
    ):
        played = []
        for env in (plain, threaded, parallel):
            env.seed([7, 3])
            played.append([env.step([0, 1]) for _ in range(15)])
    assert_same(played[1:], played[:1] * 2)
    (single := make()).seed(3)
    assert_same(played[0][0].observation[1], single.reset().observation)


def test_an_isolated_bridge_keeps_to_one_thread_and_gives_array_specs():
    with environments.TFPyEnvironment(lambda: Echo(INTEGERS), isolation=True) as env:
        assert env.action_spec() == INTEGERS
        assert env.current_time_step().step_type == [F]
        assert tf.function(env.step)([5, 3]).observation.numpy().tolist() == [[5, 3]]
        assert env.step(tf.constant([[6, 4]], tf.int64)).is_last()
        assert [env.render(x).numpy().sum() for x in ("rgb_array", "human")] == [12, 0]
        assert len(env.threads - {threading.get_ident()}) == len(env.envs[0].threads) == 1
    with pytest.raises(SpecError, match=r"action: expected shape \(1, 2\)"):
        environments.TFPyEnvironment(Echo(INTEGERS), check_dims=True).step([5, 3])
