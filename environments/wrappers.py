"""Every wrapper. Each gives the same data around a batch as around each of its environments."""

from .base_wrapper import PyEnvironmentBaseWrapper
from .time_limit import TimeLimit

__all__ = ["PyEnvironmentBaseWrapper", "TimeLimit"]
