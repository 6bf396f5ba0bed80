"""Every wrapper. Each gives the same data around a batch as around each of its environments."""

from .action_repeat import ActionRepeat
from .action_wrappers import ActionClipWrapper, ActionRescaleWrapper, FlattenActionWrapper
from .base_wrapper import PyEnvironmentBaseWrapper
from .early_endings import EndOnExceptionWrapper, EndOnSuccessWrapper
from .episode_wrapper import EpisodeWrapper
from .history_wrapper import HistoryWrapper
from .info_to_observation import InfoToObservationWrapper
from .observation_wrappers import FlattenObservationsWrapper, OneHotObservationWrapper
from .time_limit import TimeLimit

__all__ = [
    "ActionClipWrapper",
    "ActionRepeat",
    "ActionRescaleWrapper",
    "EndOnExceptionWrapper",
    "EndOnSuccessWrapper",
    "EpisodeWrapper",
    "FlattenActionWrapper",
    "FlattenObservationsWrapper",
    "HistoryWrapper",
    "InfoToObservationWrapper",
    "OneHotObservationWrapper",
    "PyEnvironmentBaseWrapper",
    "TimeLimit",
]
