"""Hindsight experience replay (Andrychowicz et al., 2017), with its "future" strategy."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._runtime import checked_number, configurable
from .._runtime.registration import RemembersArguments
from ..specs import Array, Nest
from ..trajectories import Transition
from ._storage.ring import Revise, Ring

__all__ = ["GoalFunction", "Hindsight"]

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
GoalFunction = Callable[[Any, Any, dict[str, Any]], Any]
"""Of an achieved goal, a desired goal and an info, as Gymnasium-Robotics defines them."""

_CHECKED_ROWS = 32


@configurable
class Hindsight(RemembersArguments):
    """Gives sampled steps a goal that their episode went on to achieve. Replay stays as it is.

    Observations must be dicts with "achieved_goal" and "desired_goal". A step's reward changes by
    the difference that the goal makes to `compute_reward`, so its other terms, such as a cost of
    crashing, are kept. Both functions get an empty info.

    Args:
        compute_reward: The reward for a goal. A job takes the environment's, if this is `None`.
        compute_terminated: Whether reaching a goal ends the episode; likewise. Without one, steps
            terminate as they did.
        share: How many of the samples get another goal.
    """

    def __init__(
        self,
        compute_reward: GoalFunction | None = None,
        compute_terminated: GoalFunction | None = None,
        share: float = 0.8,
    ) -> None:
        self.compute_reward, self.compute_terminated = compute_reward, compute_terminated
        self.share = checked_number("share", share, 0, 1)
        for name in "compute_reward", "compute_terminated":
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise TypeError(f"{name} must be a function of two goals and an info.")
        self._takes_batches: dict[str, bool] = {}

    def check_spec(self, observation_spec: Nest) -> None:
        """Refuses observations without the two goals, or whose goals differ in kind."""
        is_dict = isinstance(observation_spec, Mapping)
        goals = [observation_spec.get(key) if is_dict else None for key in (ACHIEVED, DESIRED)]
        shapes = [getattr(goal, "shape", None) for goal in goals]
        if shapes[0] is None or shapes[0] != shapes[1]:
            raise ValueError(
                f"Hindsight needs observations that are dicts, with arrays of one shape under "
                f"{ACHIEVED!r} and {DESIRED!r}; got {observation_spec}."
            )

    def _read(
        self,
        ring: Ring,
        starts: Array,
        generator: np.random.Generator,
        read: Callable[[Revise], Transition],
    ) -> Transition:
        """The result of `read`, with one new goal for all steps of each chosen sample."""
        if self.compute_reward is None:
            raise ValueError("Outside a job, Hindsight needs to be given compute_reward.")
        is_chosen = generator.random(len(starts)) < self.share
        later = starts + ring.rows * (1 + generator.integers(ring.steps_left(starts)))
        goals = ring.observed(later, ACHIEVED)

        def revise(samples: Array, steps: Array, reward: Array, discount: Array) -> Nest:
            (own,) = np.nonzero(is_chosen[samples])
            if len(own):
                achieved = ring.observed(steps[own] + ring.rows, ACHIEVED)
                old, new = ring.observed(steps[own], DESIRED), goals[samples[own]]
                pays = functools.partial(self._each, "compute_reward", achieved)
                reward = reward.astype(np.float32)
                reward[own] = (reward[own] - pays(old)) + pays(new)
                if self.compute_terminated is not None:
                    ends = functools.partial(self._each, "compute_terminated", achieved)
                    # A step that the old goal ended could have gone on.
                    if len(over := np.flatnonzero(discount[own] == 0)):
                        discount[own[over]] = self._each(
                            "compute_terminated", achieved[over], old[over]
                        )
                    discount[own] *= 1 - ends(new)
            return reward, discount

        transition = read(revise)
        for time_step in transition.time_step, transition.next_time_step:
            time_step.observation[DESIRED][is_chosen] = goals[is_chosen]
        return transition

    def _each(self, name: str, achieved: Array, desired: Array) -> Array:
        """A function's float32 `[N]` results. It gets batches if it gives the same for those."""
        function = getattr(self, name)

        def singly(count: int) -> Array:
            pairs = zip(achieved[:count], desired[:count], strict=True)
            return np.array([function(*pair, {}) for pair in pairs], np.float32).reshape(count)

        try:
            if name not in self._takes_batches and len(achieved) > _CHECKED_ROWS:
                expected = singly(_CHECKED_ROWS)
                self._takes_batches[name] = _agrees(
                    lambda: function(achieved, desired, {}), expected, len(achieved)
                )
            if self._takes_batches.get(name):
                return np.asarray(function(achieved, desired, {}), np.float32)
            return singly(len(achieved))
        except KeyError as error:
            raise ValueError(
                f"{name} reads {error} from its info, which replay does not hold. Give Hindsight a "
                "function of the two goals alone; the reward's other terms are kept."
            ) from error


def _agrees(batched: Callable[[], Any], expected: Array, rows: int) -> bool:
    try:
        result = np.asarray(batched(), np.float32)
    except Exception:  # Code for one goal fails on a batch in any way.
        return False
    return result.shape == (rows,) and np.allclose(result[: len(expected)], expected)
