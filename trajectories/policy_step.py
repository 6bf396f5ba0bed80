"""What a policy returns."""

from collections.abc import Mapping
from typing import NamedTuple

from ..specs import Nest, nest

__all__ = [
    "LOG_PROBABILITY",
    "UNSQUASHED_ACTION",
    "PolicyInfo",
    "PolicyStep",
    "get_log_probability",
    "set_log_probability",
]

LOG_PROBABILITY = "log_probability"
"""The key of an action's log-probability in `PolicyStep.info`."""
UNSQUASHED_ACTION = "unsquashed_action"
"""The key there of a continuous action's sample, before tanh brought it within its bounds."""


class PolicyStep(NamedTuple):
    """An action, the policy's state for its next call, and side information for the learner."""

    action: Nest = ()
    state: Nest = ()
    info: Nest = ()

    def replace(self, **fields: Nest) -> "PolicyStep":
        return self._replace(**fields)


class CommonFields:
    """The names of fields in `PolicyStep.info`, where TF-Agents has them."""

    LOG_PROBABILITY = LOG_PROBABILITY


class PolicyInfo(NamedTuple):
    """The `info` of a policy that reports nothing else."""

    log_probability: Nest


def set_log_probability(info: Nest, log_probability: Nest) -> Nest:
    """A copy of a dict or a named tuple with this log-probability; a `PolicyInfo` for `()`."""
    if isinstance(info, Mapping):
        return nest.like(info, {**info, LOG_PROBABILITY: log_probability}.items())
    if hasattr(info, "_fields"):
        return info._replace(log_probability=log_probability)
    if info is None or (isinstance(info, tuple) and not info):
        return PolicyInfo(log_probability)
    return info  # It has no place for one.


def get_log_probability(info: Nest, default_log_probability: Nest = None) -> Nest:
    """The log-probability held by a dict or a named tuple, or else the default."""
    if isinstance(info, Mapping):
        return info.get(LOG_PROBABILITY, default_log_probability)
    return getattr(info, LOG_PROBABILITY, default_log_probability)
