"""Gathers transitions into an `Unroll`."""

import numpy as np

from ..specs import nest
from ..specs.nest import Array, Leaf
from ..trajectories.trajectory import Transition, from_transition
from ..trajectories.unroll import Unroll


class UnrollRecorder:
    """A transition observer that stacks what it saw to `[B, T]`; unbatched steps give B = 1."""

    observes = "transitions"

    def __init__(self) -> None:
        self._transitions: list[Transition] = []

    def __call__(self, transition: Transition) -> None:
        self._transitions.append(transition)

    def result(self) -> Unroll:
        """The transitions so far."""
        if not self._transitions:
            raise ValueError("No transition has been recorded.")
        batched = np.ndim(self._transitions[0].time_step.step_type) > 0

        def stack(*steps: Leaf) -> Array:
            time_major = np.array(steps)
            return np.ascontiguousarray(time_major.swapaxes(0, 1)) if batched else time_major[None]

        time_step, policy_step, next_time_step = nest.map_structure(stack, *self._transitions)
        trajectory = from_transition(time_step, policy_step, next_time_step)
        return Unroll(trajectory, next_time_step, policy_step.state)
