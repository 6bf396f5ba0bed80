"""Every wrapper. Each gives the same data around a batch as around each of its environments."""

from .action_mask import ActionMaskWrapper
from .action_repeat import ActionRepeat
from .actions import ActionClipWrapper, ActionRescaleWrapper, FlattenActionWrapper
from .base import PyEnvironmentBaseWrapper
from .discrete_actions import ActionDiscretizeWrapper, ActionOffsetWrapper, OneHotActionWrapper
from .early_endings import EndOnExceptionWrapper, EndOnSuccessWrapper
from .episode import EpisodeWrapper
from .history import HistoryWrapper
from .observations import (
    FlattenObservationsWrapper,
    InfoToObservationWrapper,
    ObservationFilterWrapper,
    OneHotObservationWrapper,
)
from .row_wrapper import RowWrapper
from .run_stats import RunStats
from .time_limit import TimeLimit

__all__ = [
    "ActionClipWrapper",
    "ActionDiscretizeWrapper",
    "ActionMaskWrapper",
    "ActionOffsetWrapper",
    "ActionRepeat",
    "ActionRescaleWrapper",
    "EndOnExceptionWrapper",
    "EndOnSuccessWrapper",
    "EpisodeWrapper",
    "FlattenActionWrapper",
    "FlattenObservationsWrapper",
    "HistoryWrapper",
    "InfoToObservationWrapper",
    "ObservationFilterWrapper",
    "OneHotActionWrapper",
    "OneHotObservationWrapper",
    "PyEnvironmentBaseWrapper",
    "RowWrapper",
    "RunStats",
    "TimeLimit",
]
