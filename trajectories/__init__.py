"""The records of experience, and the operations over `[batch, time]` data."""

import lazy_loader

from .policy_step import PolicyStep
from .time_step import StepType, TimeStep
from .trajectory import Trajectory, Transition
from .unroll import Unroll

__all__ = ["PolicyStep", "StepType", "TimeStep", "Trajectory", "Transition", "Unroll"]

# What TF-Agents' package offers besides.
_NAMES = {
    "policy_step": "PolicyInfo",
    "time_step": "restart termination time_step_spec transition truncation",
    "trajectory": """
        boundary first from_transition last mid single_step to_n_step_transition to_transition
        to_transition_spec
    """,
}
__getattr__, _, _ = lazy_loader.attach(
    __name__, list(_NAMES), {module: names.split() for module, names in _NAMES.items()}
)
