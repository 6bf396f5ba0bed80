"""Our environments pass Gymnasium's and dm_env's own checks."""

import collections
import contextlib
import functools
import unittest

import gymnasium
import numpy as np
import pytest
from dm_env import specs, test_utils
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from drivetrain.environments import suite_dm_env, suite_gymnasium
from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment
from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.environments.wrappers import TimeLimit
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec, sample_spec_nest
from drivetrain.trajectories import time_step as ts
from tests import fakes

Pair = collections.namedtuple("Pair", "left right")
EVERYTHING = {
    "choice": BoundedArraySpec((), np.int32, -1, 2),
    "small": BoundedArraySpec((), np.int8, 0, 5),
    "count": ArraySpec((), np.int64),
    "image": BoundedArraySpec((2, 2), np.uint8, 0, 255),
    "pair": Pair(ArraySpec((3,), bool), [BoundedArraySpec((), np.float64, -1, 1)]),
    "free": ArraySpec((2,), np.float32),
}


class Noise(PyEnvironment):
    """Observes and accepts every kind of spec."""

    def __init__(self, length):
        self._length, self._rng = length, np.random.default_rng(0)

    def observation_spec(self):
        return EVERYTHING

    action_spec = observation_spec

    def seed(self, seed):
        self._rng = np.random.default_rng(seed)

    def render(self, mode="rgb_array"):
        return "noise"

    def _reset(self):
        self._time = 0
        return ts.restart(sample_spec_nest(EVERYTHING, self._rng))

    def _step(self, action):
        assert isinstance(action["pair"], Pair)
        self._time += 1
        observation = sample_spec_nest(EVERYTHING, self._rng)
        if self._time == self._length:
            return ts.termination(observation, 1.0)
        return ts.transition(observation, 1.0, 0.5)


class TestNestedAsDmEnv(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return suite_dm_env.to_dm_env(Noise(3))


class TestOneStepAsDmEnv(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return suite_dm_env.to_dm_env(fakes.lasting(1, truncated=True))


class TestCartPoleAsDmEnv(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return suite_dm_env.to_dm_env(suite_gymnasium.load("CartPole-v1", seed=0))


def test_dm_env_and_back_changes_nothing():
    exported = suite_dm_env.to_dm_env(Noise(3))
    assert isinstance(exported.action_spec()["small"], specs.DiscreteArray)
    back, original = suite_dm_env.wrap(exported), Noise(3)
    assert back.time_step_spec() == original.time_step_spec()
    action = nest.map_structure(lambda spec: spec.generate_value(), exported.action_spec())
    for _ in range(9):
        fakes.assert_same(back.step(action), original.step(action))


def test_a_batch_is_no_dm_env():
    with pytest.raises(ValueError, match="has 2 rows"):
        suite_dm_env.to_dm_env(fakes.batch_lasting(1, 2))


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("length", [1, 3])
def test_check_env_passes(length):
    check_env(suite_gymnasium.to_gymnasium(Noise(length), render_mode="ansi"))


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1"])
def test_real_environments_keep_their_spaces(name):
    exported, original = (
        suite_gymnasium.to_gymnasium(suite_gymnasium.load(name)),
        gymnasium.make(name),
    )
    check_env(exported)
    assert exported.observation_space == original.observation_space
    assert exported.action_space == original.action_space


def test_integer_arrays_are_images_to_see_and_choices_to_make():
    env = suite_gymnasium.to_gymnasium(Noise(3))
    assert env.observation_space["image"] == spaces.Box(0, 255, (2, 2), np.uint8)
    assert env.action_space["image"] == spaces.MultiDiscrete(np.full((2, 2), 256))
    env.reset()
    assert env.step(env.action_space.sample())[-1] == {"discount": 0.5}


@pytest.mark.parametrize("truncated", [False, True])
def test_an_ending_sets_one_flag_and_needs_a_reset(truncated):
    env = suite_gymnasium.to_gymnasium(fakes.lasting(1, truncated=truncated))
    with pytest.warns(UserWarning, match="The seed has no effect"):
        env.reset(seed=0)
    assert env.step(0)[:4] == (1, 1.0, not truncated, truncated)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_a_batch_behaves_as_gymnasiums_own_vector_environment():
    ours = suite_gymnasium.to_gymnasium(suite_gymnasium.load("CartPole-v1", batch_size=3))
    theirs = gymnasium.make_vec("CartPole-v1", 3, "sync")
    assert ours.observation_space == theirs.observation_space
    np.testing.assert_equal(ours.reset(seed=2), theirs.reset(seed=2))
    for _ in range(30):
        np.testing.assert_equal(ours.step([0, 1, 1])[:4], theirs.step(np.array([0, 1, 1]))[:4])
    got, expected = (e.reset(options={"reset_mask": np.arange(3) == 1}) for e in (ours, theirs))
    np.testing.assert_equal(got, expected)


CARTPOLES = {
    "rows": lambda: suite_gymnasium.load("CartPole-v1", batch_size=3),
    "wrapped": lambda: TimeLimit(suite_gymnasium.load("CartPole-v1", batch_size=3), 9),
    "workers": lambda: ParallelPyEnvironment(
        [functools.partial(suite_gymnasium.load, "CartPole-v1")] * 3, num_workers=2
    ),
    "vector": lambda: suite_gymnasium.wrap(
        gymnasium.vector.VectorWrapper(gymnasium.make_vec("CartPole-v1", 3, "sync"))
    ),
}


@pytest.mark.parametrize("kind", CARTPOLES)
def test_a_batch_takes_a_seed_for_each_row(kind):
    theirs = gymnasium.make_vec("CartPole-v1", 3, "sync")
    with contextlib.closing(suite_gymnasium.to_gymnasium(CARTPOLES[kind]())) as ours:
        for seeds in [4, 5, 6], [7, 0, 7], [None, 3, None], [None] * 3:
            np.testing.assert_equal(ours.reset(seed=seeds)[0], theirs.reset(seed=seeds)[0])
        with pytest.raises(ValueError, match="a seed for each of the 3 rows, got 2"):
            ours.reset(seed=[1, 2])
