"""Steps a batch of Gymnasium environments in one loop, without a time step for each row."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ...specs import Array, ArraySpec, Nest
from ...trajectories import StepType, TimeStep
from .stepper import GymnasiumStepper

_PLAIN_REWARDS = float, np.float64, int
_MAX_REWARD = float(np.finfo(np.float32).max)


class BatchStepper:
    """Gives the same as stacking each stepper's `step`.

    Args:
        steppers: With equal specs.
        blame: Given a row, a context in which to raise that row's error.
    """

    def __init__(
        self,
        steppers: Sequence[GymnasiumStepper],
        blame: Callable[[int], AbstractContextManager[None]],
    ) -> None:
        self._steppers, self._blame = steppers, blame
        self._spec = steppers[0].spec.observation
        self._all_mid = np.full(len(steppers), StepType.MID)
        self._all_ones = np.ones(len(steppers), np.float32)

    @staticmethod
    def steppers_behind(step_functions: Sequence[Callable[[Nest], Nest]]) -> list[GymnasiumStepper]:
        """The stepper of each row's `step_function` if one loop can step them all, or else none."""
        owners = [getattr(step, "__self__", None) for step in step_functions]
        steppers = [
            owner for owner in owners if type(owner) is GymnasiumStepper and _is_plain(owner)
        ]
        return steppers if len(steppers) == len(owners) else []

    def step(self, actions: Array) -> TimeStep:
        """Takes `[B, ...]` in the dtype of the action spec, and keeps it."""
        dtype, shape, ndarray = self._spec.dtype, self._spec.shape, np.ndarray
        numpy_false, zero = np.False_, 0  # Any other end flag is checked by `note`.
        step_types, discounts = self._all_mid.copy(), self._all_ones.copy()
        rewards: list[Any] = []
        observations: list[bytes] = []
        # Python's small integers are shared, so keeping them costs nothing.
        kept, lent = (actions.tolist(), actions) if actions.ndim == 1 else (actions, actions.copy())
        good_reward: object = 0.0  # Rewards are often constants, which need checking only once.
        try:
            for stepper, action, loan in zip(self._steppers, kept, lent, strict=True):
                if stepper.running:
                    observation, reward, terminated, truncated, stepper.info = stepper.inner.step(
                        loan
                    )
                    taken = stepper.actions
                    taken.append(action)
                    if (
                        (terminated is False or terminated is numpy_false or terminated is zero)
                        and (truncated is False or truncated is numpy_false or truncated is zero)
                        and (
                            reward is good_reward
                            or (type(reward) in _PLAIN_REWARDS and abs(reward) <= _MAX_REWARD)
                        )
                        and type(observation) is ndarray
                        and observation.dtype is dtype
                        and observation.shape == shape
                        and len(taken) < stepper.next_limit_check_step
                    ):
                        data, good_reward = observation.tobytes(), reward
                        stepper.latest = reward, data
                        rewards.append(reward)
                        observations.append(data)
                        continue
                    time_step = stepper.note(observation, reward, terminated, truncated)
                else:
                    time_step = stepper.reset()
                row = len(rewards)
                step_types[row], reward, discounts[row], observation = time_step
                rewards.append(float(reward))
                observations.append(observation.tobytes())
        except Exception as error:
            with self._blame(len(rewards)):
                self._steppers[len(rewards)].blame_cause(error)
                raise
        stacked = ndarray((len(rewards), *shape), dtype, bytearray().join(observations))
        return TimeStep(step_types, np.array(rewards, np.float32), discounts, stacked)


def _is_plain(stepper: GymnasiumStepper) -> bool:
    """Whether it takes an integer or an array, and gives one reward and one array of numbers."""
    observation = stepper.spec.observation
    return (
        (stepper.integer_type is not None or bool(getattr(stepper.action_spec, "shape", ())))
        and getattr(stepper.spec.reward, "shape", None) == ()
        and isinstance(observation, ArraySpec)
        and min(observation.shape, default=0) > 0
        and observation.dtype.kind in "biuf"
    )
