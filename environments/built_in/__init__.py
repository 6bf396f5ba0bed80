"""The environments that come with Drivetrain, by the names that jobs know them by."""

from collections.abc import Callable

from ..py_environment import PyEnvironment
from .bit_flip import BitFlip
from .classification_bandit import ClassificationBandit
from .connect_four import ConnectFour
from .cue_recall import CueRecall
from .firefighting import Firefighting
from .grid_world import GridWorld
from .scripted_environment import ScriptedEnvironment

__all__ = [
    "BUILT_IN",
    "BitFlip",
    "ClassificationBandit",
    "ConnectFour",
    "CueRecall",
    "Firefighting",
    "GridWorld",
    "ScriptedEnvironment",
]

BUILT_IN: dict[str, Callable[..., PyEnvironment]] = {
    "cue_recall": CueRecall,
    "grid_world": GridWorld,
    "connect_four": ConnectFour,
    "firefighting": Firefighting,
    "classification_bandit": ClassificationBandit,
    "bit_flip": BitFlip,
    "scripted": ScriptedEnvironment,
}
"""Constructors that need no argument but `seed=n`. Gin can bind the others."""
