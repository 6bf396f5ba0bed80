import collections
import dataclasses
import enum
import functools
import logging
import random
import threading
import warnings

import numpy as np
import pytest

from drivetrain.environments import suite_gymnasium
from drivetrain.environments._recovery.resumable import ResumableEnvironment
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment
from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.environments.wrappers import PyEnvironmentBaseWrapper, TimeLimit
from drivetrain.jobs._run_folder import nest_file
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from tests import fakes

BIT_GENERATORS = np.random.MT19937, np.random.Philox, np.random.SFC64, np.random.PCG64DXSM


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
    engine = threading.Lock()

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


def test_plain_data_is_restored_even_if_randomness_is_out_of_reach(monkeypatch):
    monkeypatch.delattr(UnrulyGym, "engine")
    original, restored = (batch(lambda: suite_gymnasium.wrap(UnrulyGym())) for _ in range(2))
    play(original, 2)
    with pytest.warns(UserWarning, match="randomness that cannot be saved"):
        restored.restore(original.snapshot())
    assert play(restored, 1)[0].is_mid()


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

    @property
    def count(self):
        return self._count

    def _reset(self):
        self._count *= not self._starts_over
        return self._env.reset()

    def _step(self, action):
        self._count += 1
        return self._env.step(action)


@pytest.mark.parametrize("starts_over", [True, False])
@pytest.mark.parametrize("build", [Drift, lambda: suite_gymnasium.load("CartPole-v1", seed=0)])
@pytest.mark.filterwarnings("error")
def test_a_wrapper_without_get_state_is_restored(build, starts_over):
    original, restored = (batch(lambda: Bonus(build(), starts_over)) for _ in range(2))
    play(original, 8)
    restored.restore(original.snapshot())
    assert restored.envs[0].count == original.envs[0].count == (2 if starts_over else 6)


@dataclasses.dataclass
class Tally:
    count: int = 0


def cycle():
    items = [1]
    items.append(items)
    return items


class Color(enum.Enum):
    RED, BLUE = 0, 1


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


class Holder(PyEnvironmentBaseWrapper):
    def __init__(self, value):
        super().__init__(suite_gymnasium.load("CartPole-v1", seed=0))
        self.held = value


def holding(value):
    """A row with a wrapper that holds `value`, below one of ours."""
    return ResumableEnvironment(TimeLimit(Holder(value), 4), 0)


def restoring(tmp_path, built, change, built_again=None):
    """What a new row holds, and its warnings, once it continues from a changed one's file."""
    original, restored = holding(built()), holding((built_again or built)())
    original.step(0), original.step(0)
    change(original.wrapped_env().wrapped_env())
    nest_file.save(tmp_path / "saved", original.snapshot())
    with warnings.catch_warnings(record=True, action="always") as caught:
        restored.restore(nest_file.load(tmp_path / "saved"))
    return restored.held, [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    "make",
    [
        np.random.default_rng,
        np.random.RandomState,
        random.Random,
        *(lambda n, bits=bits: np.random.Generator(bits(n)) for bits in BIT_GENERATORS),
        Tally,
        Slotted,
        Color,
        lambda n: 2**70 + n,
        lambda n: [9.0] * n,
        lambda n: n or None,
        lambda n: {(n, n): None},
        lambda n: {2, 3, n},
        lambda n: collections.Counter({"a": n}),
        lambda n: collections.defaultdict(list, {n: [n]}),
        lambda n: collections.deque([np.full(2, n)], maxlen=3),
        lambda n: ts.restart(np.float32(n)),
        lambda n: np.array([str(n)], object),
    ],
)
def test_any_plain_data_is_restored(tmp_path, make):
    for saved, built in [(0, 1), (1, 0)]:
        held, messages = restoring(
            tmp_path, functools.partial(make, built), lambda x, n=saved: setattr(x, "held", make(n))
        )
        assert (deep_text(held), messages) == (deep_text(make(saved)), [])


def deep_text(value):
    """Tells apart what `==` or `repr` cannot."""
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        return type(value), value.random()
    return type(value), repr(value.value if isinstance(value, Slotted) else value)


def test_what_was_one_object_stays_one(tmp_path):
    def change(holder):
        board = np.arange(4)
        holder.held += [board, board, board[1:3], holder.held]

    held, messages = restoring(tmp_path, cycle, change)
    held[2][1] = 9
    assert (held[3].tolist(), held[4].tolist(), messages) == ([0, 9, 2, 3], [9, 2], [])
    assert held[1] is held[5] is held


def test_a_large_array_that_has_not_changed_is_not_saved(tmp_path):
    held, messages = restoring(tmp_path, lambda: np.ones(2**18), lambda holder: None)
    assert (held.sum(), messages) == (2**18, [])
    assert (tmp_path / "saved").stat().st_size < 2**14


@pytest.mark.parametrize("make", [object, random.SystemRandom, logging.getLogger, threading.Lock])
def test_other_objects_stay_as_they_were_built(tmp_path, make):
    built = make()
    assert restoring(tmp_path, lambda: built, lambda holder: None) == (built, [])


def test_an_opaque_object_that_came_later_is_named(tmp_path):
    _, (message,) = restoring(tmp_path, list, lambda holder: holder.held.append(iter("ab")))
    assert "Holder.held has changed, holds more than plain data" in message


def test_a_layer_that_is_built_with_other_numbers_is_named(tmp_path):
    _, (message,) = restoring(tmp_path, lambda: 1, lambda holder: None, lambda: 2)
    assert "perhaps not exactly: Holder was built with other numbers" in message


def test_the_warnings_of_workers_are_given_once_in_the_parent():
    original = BatchedPyEnvironment([holding(0), holding(0)])
    original.reset()
    with ParallelPyEnvironment([functools.partial(holding, 1)] * 2, num_workers=2) as restored:
        with pytest.warns(UserWarning, match="Holder was built with other numbers") as caught:
            restored.restore(original.snapshot())
        assert len(caught) == 1
