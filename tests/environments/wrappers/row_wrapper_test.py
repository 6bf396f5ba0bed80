"""A user's `RowWrapper`, written with public names and the documented hooks only."""

import numpy as np
import pytest

from drivetrain.environments import suite_gymnasium, wrappers
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.specs import SpecError


class Reversed(wrappers.RowWrapper):
    """Swaps the two actions, and pays the step's number on top of the reward."""

    def __init__(self, env):
        super().__init__(env)
        self._memory = np.zeros(self._outer, np.int64)

    def _move(self, action, rows):
        return super()._move(1 - action, rows)

    def _observe(self, time_step, rows):
        steps = np.where(time_step.is_first(), 0, self._memory + 1)
        self._memory = np.where(rows, steps, self._memory)
        return time_step._replace(reward=time_step.reward + steps)


def cart_pole(seed=0):
    return suite_gymnasium.load("CartPole-v1", seed=seed)


def cart_poles():
    return BatchedPyEnvironment([cart_pole(seed) for seed in range(3)])


def under_others(env):
    """The outer wrappers step and reset some rows only."""
    return wrappers.TimeLimit(wrappers.ActionRepeat(Reversed(env), 3), 6)


def assert_same(got, expected):
    for field, wanted in zip(got, expected, strict=True):
        np.testing.assert_array_equal(field, wanted, strict=True)


def test_both_hooks_apply():
    env, plain = Reversed(cart_pole()), cart_pole()
    assert_same(env.reset(), plain.reset())
    for reward in np.float32([2, 3, 4]):
        assert_same(env.step(0), plain.step(1)._replace(reward=reward))


@pytest.mark.parametrize("wrap", [Reversed, under_others])
def test_a_batch_gives_what_its_environments_give_singly(wrap):
    batch, singles = wrap(cart_poles()), [wrap(cart_pole(seed)) for seed in range(3)]
    assert_same(batch.reset(), map(np.stack, zip(*[x.reset() for x in singles], strict=True)))
    endings = set()
    for actions in np.random.default_rng(0).integers(2, size=(80, 3)):
        steps = [env.step(action) for env, action in zip(singles, actions, strict=True)]
        time_step = batch.step(actions)
        assert_same(time_step, map(np.stack, zip(*steps, strict=True)))
        endings.add(int(time_step.is_last().sum()))
    assert endings & {1, 2}, "The rows never fell out of step."


def test_a_snapshot_holds_the_memory():
    env, actions = Reversed(cart_poles()), np.array([0, 1, 0])
    env.reset()
    env.step(actions)
    snapshot, expected = env.snapshot(), env.step(actions)
    env.reset()
    env.restore(snapshot)
    assert_same(env.step(actions), expected)


def test_results_take_their_specs_dtypes_and_first_pays_nothing():
    class Bonus(wrappers.RowWrapper):
        def _observe(self, time_step, rows):
            return time_step._replace(reward=time_step.reward + np.float64(1))

    env, rows, actions = Bonus(cart_poles()), np.array([True, False, False]), np.array([0, 0, 0])
    steps = env.reset(), env.step_rows(actions, rows), env.step(actions), env.reset_rows(rows)
    assert_same([x.reward for x in steps], np.float32([[0, 0, 0], [2, 0, 0], [2, 2, 2], [0, 2, 2]]))


def test_the_callers_action_stays_as_it_is():
    class InPlace(wrappers.RowWrapper):
        def _move(self, action, rows):
            action[:] = 1
            return super()._move(action, rows)

    env, actions = InPlace(cart_poles()), np.array([0, 0, 0])
    env.reset()
    env.step(actions)
    env.step_rows(actions, np.array([True, False, False]))
    assert not actions.any()


@pytest.mark.parametrize("make", [cart_pole, cart_poles])
def test_an_observation_that_does_not_match_its_spec_is_refused(make):
    class Cropped(wrappers.RowWrapper):
        def _observe(self, time_step, rows):
            return time_step._replace(observation=time_step.observation[..., :2])

    with pytest.raises(SpecError, match="observation"):
        Cropped(make()).reset()
