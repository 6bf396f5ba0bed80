import pickle

import numpy as np
import pytest

from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.specs.array_spec import ArraySpec
from drivetrain.specs.conform import SpecError
from drivetrain.trajectories import time_step as ts
from drivetrain.trajectories.time_step import TimeStep
from tests import fakes
from tests.fakes import F, L, M


class Patrol(PyEnvironment):
    """In TF-Agents' older style: it skips `__init__`, restarts itself and reuses its array."""

    def __init__(self):
        self._guard = np.zeros(1, np.int64)
        self._episode_ended = False

    def observation_spec(self):
        return ArraySpec((1,), np.int64)

    def action_spec(self):
        return ArraySpec((1,), np.int64)

    def _reset(self):
        self._guard[:] = 0
        self._episode_ended = False
        return ts.restart(self._guard)

    def _step(self, action):
        if self._episode_ended:
            return self.reset()
        self._guard += action
        action[:] = -1
        self._episode_ended = self._guard[0] == 3
        return (ts.termination if self._episode_ended else ts.transition)(self._guard, 1.0)


@pytest.mark.parametrize("handle_auto_reset", [None, True, False])
def test_a_subclass_may_restart_itself_and_reuse_arrays(handle_auto_reset):
    env, action = Patrol(), np.ones(1, np.int64)
    if handle_auto_reset is not None:
        PyEnvironment.__init__(env, handle_auto_reset)
    steps = [env.step(action) for _ in range(6)]
    assert [step.step_type for step in steps] == [F, M, M, L, F, M]
    assert [step.observation[0] for step in steps] == [0, 1, 2, 3, 0, 1]
    assert action[0] == 1
    assert env.get_info() == {}


def test_a_step_before_a_reset_or_after_last_ignores_the_action():
    env = fakes.Episodes([5])
    steps = [tuple(env.step(action)) for action in (7, 8, 9)]
    assert steps == [(F, 0, 1, 0), (L, 5, 0, 1), (F, 0, 1, 100)]
    assert env.actions == [8]


def test_fields_are_cast_and_first_needs_no_reward():
    env = fakes.Playback(TimeStep(F, None, None, 1.0), TimeStep(M, 2, 1, np.uint8(3)))
    for expected in (F, 0, 1, 1), (M, 2, 1, 3):
        step = env.step(0)
        assert step == expected
        assert [field.dtype for field in step] == [np.int32, np.float32, np.float32, np.int32]


def test_a_row_that_restarts_alone_has_reward_0_and_discount_1():
    steps = [TimeStep(types, [5, 5], [0, 0.5], [0, 0]) for types in ([F, F], [L, M], [F, M])]
    env = fakes.Playback(*steps, rows=2)
    *_, step = (env.step([0, 0]) for _ in steps)
    fakes.assert_same((step.reward, step.discount), (np.float32([0, 5]), np.float32([1, 0.5])))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (TimeStep(M, None, 1, 0), "reward: expected a number (float32), got None."),
        (TimeStep(M, np.nan, 1, 0), "reward: expected a finite float32, got nan."),
        (TimeStep(M, 0, np.inf, 0), "discount: expected a finite float32, got inf."),
        (TimeStep(M, 0, 1, [0, 0]), "observation: expected shape (), got shape (2,)."),
        (TimeStep(3, 0, 1, 0), "step_type: expected FIRST, MID or LAST, got 3."),
        (TimeStep(F, 0, 1, 0), "step_type: expected FIRST after LAST and nowhere else, got FIRST."),
        (None, "time step: expected a TimeStep, got NoneType."),
    ],
)
def test_a_broken_step_is_named(step, message):
    env = fakes.Playback(ts.restart(0), step)
    env.reset()
    with pytest.raises(SpecError) as caught:
        env.step(0)
    assert str(caught.value) == message


def test_a_row_that_goes_on_after_last_is_named():
    steps = [TimeStep(types, [0, 0], 1, [0, 0]) for types in ([F, F], [M, L], [M, M])]
    env = fakes.Playback(*steps, rows=2)
    env.reset()
    env.step([0, 0])
    with pytest.raises(SpecError, match=r"step_type in row 1: expected FIRST after LAST.*got MID"):
        env.step([0, 0])


def test_a_reset_must_give_first():
    with pytest.raises(SpecError, match="expected FIRST from a reset, got MID"):
        fakes.Playback(ts.transition(0, 0)).reset()


@pytest.mark.parametrize("taken", range(5))
def test_a_snapshot_or_a_pickle_continues_from_any_step(taken):
    env, restored = fakes.lasting(2), fakes.lasting(2)
    for _ in range(taken):
        env.step(0)
    restored.reset()
    restored.restore(env.snapshot())
    unpickled = pickle.loads(pickle.dumps(env))
    for _ in range(5):
        assert env.step(0) == restored.step(0) == unpickled.step(0)
