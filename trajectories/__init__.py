"""The records of experience, and the operations over `[batch, time]` data."""

from .policy_step import PolicyStep
from .time_step import StepType, TimeStep
from .trajectory import Trajectory, Transition
from .unroll import Unroll

__all__ = ["PolicyStep", "StepType", "TimeStep", "Trajectory", "Transition", "Unroll"]
