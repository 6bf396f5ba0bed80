"""What a driver's `unroll` returns."""

from typing import NamedTuple

from ..specs import Nest
from .time_step import TimeStep
from .trajectory import Trajectory

__all__ = ["Unroll"]


class Unroll(NamedTuple):
    """A fixed number of steps from each row, boundaries included. Every leaf is `[B, T, ...]`.

    Attributes:
        trajectory: The steps.
        next_time_step: What each action led to, so final observations are always present.
        policy_state: The policy's state before each action.
    """

    trajectory: Trajectory
    next_time_step: TimeStep
    policy_state: Nest
