"""What a policy returns."""

from typing import NamedTuple

from ..specs import Nest

__all__ = ["PolicyStep", "get_log_probability"]

LOG_PROBABILITY = "log_probability"
"""The key of an action's log-probability in `PolicyStep.info`."""


class PolicyStep(NamedTuple):
    """An action, the policy's state for its next call, and side information for the learner."""

    action: Nest = ()
    state: Nest = ()
    info: Nest = ()

    def replace(self, **fields: Nest) -> "PolicyStep":
        return self._replace(**fields)


def get_log_probability(info: Nest, default_log_probability: Nest = None) -> Nest:
    """The log-probability held by a dict or a named tuple, or else the default."""
    if isinstance(info, dict):
        return info.get(LOG_PROBABILITY, default_log_probability)
    return getattr(info, LOG_PROBABILITY, default_log_probability)
