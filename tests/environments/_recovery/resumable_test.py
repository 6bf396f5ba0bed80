import collections
import dataclasses
import functools
import logging
import random
import warnings

import numpy as np
import pytest

from drivetrain.environments import suite_gymnasium
from drivetrain.environments._recovery.resumable import ResumableEnvironment
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment
from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.environments.wrappers import PyEnvironmentBaseWrapper, TimeLimit
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from tests import fakes


class Drift(PyEnvironment):
    """A random walk with a seed but no state. An unruly one ignores the seed."""

    def __init__(self, unruly=False):
        self._unruly, self._rng = unruly, np.random.default_rng()

    def observation_spec(self):
        return ArraySpec((), np.float32)

    def action_spec(self):
        return BoundedArraySpec((), np.int64, 0, 1)

    def seed(self, seed):
        self._rng = np.random.default_rng(None if self._unruly else seed)

    def _reset(self):
        self._place = self._rng.random()
        return ts.restart(self._place)

    def _step(self, action):
        self._place += action + self._rng.random()
        return ts.transition(self._place, 1.0)


class UnrulyGym(fakes.GymCounter):
    def step(self, action):
        return np.random.default_rng().random(1, np.float32), 1.0, False, False, {}


def batch(*builders):
    rows = [ResumableEnvironment(TimeLimit(build(), 4), row) for row, build in enumerate(builders)]
    return BatchedPyEnvironment(rows)


def play(env, count):
    return [env.step(np.full(env.batch_size, time % 2)) for time in range(count)]


@pytest.mark.parametrize("steps_before", [0, 1, 3, 5, 8])
@pytest.mark.parametrize("build", [Drift, lambda: suite_gymnasium.load("CartPole-v1", seed=0)])
def test_with_or_without_a_state_of_their_own_rows_go_on_exactly(build, steps_before):
    original, restored = batch(build, build), batch(build, build)
    play(original, steps_before)
    restored.restore(original.snapshot())
    expected = play(original, 12)
    fakes.assert_same(play(restored, 12), expected)
    starts = [step.observation[0].tobytes() for step in expected if step.is_first()[0]]
    assert len(set(starts)) == len(starts) > 1


@pytest.mark.parametrize(
    "unruly", [lambda: Drift(unruly=True), lambda: suite_gymnasium.wrap(UnrulyGym())]
)
def test_an_episode_that_cannot_be_restored_is_truncated(unruly):
    original, restored = batch(unruly), batch(unruly)
    saved = play(original, 2)[-1]
    with pytest.warns(UserWarning, match="is truncated"):
        restored.restore(original.snapshot())
    fakes.assert_same(restored.current_time_step(), saved)
    cut, *later = play(restored, 6)
    fakes.assert_same(cut, ts.truncation(saved.observation, np.zeros(1)))
    assert [step.step_type[0] for step in later] == [0, 1, 1, 1, 2]


def test_a_lost_gymnasium_row_is_truncated_beside_a_restored_one():
    def bare_rows():
        envs = UnrulyGym(), fakes.GymCounter()
        return BatchedPyEnvironment(
            [ResumableEnvironment(suite_gymnasium.wrap(env), 0) for env in envs]
        )

    original, restored = bare_rows(), bare_rows()
    saved = play(original, 2)[-1]
    with pytest.warns(UserWarning, match="is truncated"):
        restored.restore(original.snapshot())
    (cut,), (uncut,) = play(restored, 1), play(original, 1)
    assert cut.step_type.tolist() == [ts.StepType.LAST, uncut.step_type[1]]
    np.testing.assert_array_equal(cut.observation, [saved.observation[0], uncut.observation[1]])


class Bonus(PyEnvironmentBaseWrapper):
    """Counts steps, and defines no state. One that starts over needs none where episodes replay."""

    def __init__(self, env, starts_over):
        super().__init__(env)
        self._scale, self._starts_over, self._count = np.float32(2), starts_over, 0

    def _reset(self):
        self._count *= not self._starts_over
        return self._env.reset()

    def _step(self, action):
        self._count += 1
        return self._env.step(action)


@pytest.mark.parametrize(
    ("build", "starts_over", "is_lost"),
    [
        (lambda: suite_gymnasium.load("CartPole-v1", seed=0), True, True),
        (Drift, False, True),
        (Drift, True, False),
    ],
)
def test_what_a_wrapper_fails_to_save_is_named(build, starts_over, is_lost):
    original, restored = (batch(lambda: Bonus(build(), starts_over)) for _ in range(2))
    play(original, 8)
    with warnings.catch_warnings(record=True, action="always") as caught:
        restored.restore(original.snapshot())
    named = [": Bonus._count could not be restored" in str(x.message) for x in caught]
    assert named == [True] * is_lost


@dataclasses.dataclass
class Tally:
    count: int = 0


def cycle():
    items = [1]
    items.append(items)
    return items


def holding(value, base=PyEnvironmentBaseWrapper, **methods):
    """A row with a wrapper that holds `value`, below one of ours."""
    inner = suite_gymnasium.load("CartPole-v1", seed=0)
    wrapper = type("Own", (base,), methods)(*(inner, 9) if base is TimeLimit else (inner,))
    wrapper.held = value
    return ResumableEnvironment(TimeLimit(wrapper, 4), 0)


def restoring(saved, built, **settings):
    """The warnings of a row built with one value, which continues from a row with another."""
    original, restored = holding(saved, **settings), holding(built, **settings)
    original.step(0), original.step(0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        restored.restore(original.snapshot())
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    "make",
    [
        np.random.default_rng,
        np.random.RandomState,
        random.Random,
        Tally,
        lambda n: 2**70 + n,
        lambda n: [9.0] * n,
        lambda n: n or None,
        lambda n: {(n, n): None},
        lambda n: {"a", "b", n},
        lambda n: collections.deque([np.full(2, n)]),
        lambda n: np.array([str(n)], object),
    ],
)
def test_a_change_in_any_plain_data_is_noticed(make):
    assert restoring(make(1), make(1)) == []
    for saved, built in [(0, 1), (1, 0)]:
        (message,) = restoring(make(saved), make(built))
        assert ": Own.held could not be restored" in message


@pytest.mark.parametrize("make", [cycle, object, random.SystemRandom, logging.getLogger])
def test_other_objects_are_passed_over(make):
    assert restoring(make(), make()) == []


def test_a_subclass_of_a_built_in_wrapper_is_checked_unless_it_defines_get_state():
    (message,) = restoring(0, 1, base=TimeLimit)
    assert ": Own.held could not be restored" in message
    assert restoring(0, 1, base=TimeLimit, get_state=lambda own: TimeLimit.get_state(own)) == []


def test_the_warnings_of_workers_are_given_once_in_the_parent():
    original = BatchedPyEnvironment([holding(0), holding(0)])
    original.reset()
    with ParallelPyEnvironment([functools.partial(holding, 1)] * 2, num_workers=2) as restored:
        with pytest.warns(UserWarning, match="Own.held could not be restored") as caught:
            restored.restore(original.snapshot())
        assert len(caught) == 1
