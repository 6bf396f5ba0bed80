"""The state of the wrappers that are part of a policy, such as normalisers of observations.

It goes wherever the policy does: to evaluation, to a run's `best` folder, and to warm starts.
"""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium

from ...specs import Nest
from ..wrappers.observations import ObservationWrapper
from . import layers
from .attributes import NOTHING, Attributes

_OBSERVATION_WRAPPERS = (
    gymnasium.ObservationWrapper,
    gymnasium.vector.VectorObservationWrapper,
    ObservationWrapper,
)
_CANNOT_HAND_ON = (
    "The wrapper {} is part of the policy, but what it learns cannot be handed to evaluation: {} "
    "Give it get_statistics() and set_statistics(statistics)."
)


class StatisticsError(ValueError):
    """A wrapper's statistics cannot be taken from it, or do not fit another."""


def declares_statistics(layer: object) -> bool:
    """Whether it has `get_statistics` and `set_statistics`."""
    return hasattr(type(layer), "get_statistics") and hasattr(type(layer), "set_statistics")


def is_part_of_policy(layer: object) -> bool:
    """Whether its class or its methods say so. Our own such wrappers have no state."""
    is_declared = declares_statistics(layer) or isinstance(layer, _OBSERVATION_WRAPPERS)
    return is_declared and not layers.is_ours(layer)


class PolicyWrappers:
    """Reads the statistics of those wrappers among the layers of a newly built environment."""

    def __init__(self, stack: Sequence[Any]) -> None:
        wrappers = {name: x for name, x in layers.named(list(stack)).items() if x is not stack[-1]}
        self._declaring = {name: x for name, x in wrappers.items() if declares_statistics(x)}
        self._attributes = {
            name: Attributes(stack, [wrapper], own_only=True)
            for name, wrapper in wrappers.items()
            if is_part_of_policy(wrapper) and name not in self._declaring
        }

    def get_state(self, *, has_started: bool = True) -> dict[str, Nest]:
        """By the name of each that has any: its "statistics", or else its changed attributes."""
        if not has_started:
            return {}
        found = {}
        for name, wrapper in self._declaring.items():
            if (statistics := wrapper.get_statistics()) is not None:
                found[name] = {"statistics": copy.deepcopy(statistics)}
        for name, attributes in self._attributes.items():
            state = attributes.get_state()
            if state["changes"] or state["declared"] or state["unsaved"]:
                found[name] = {x: state[x] for x in ("changes", "declared", "table", "unsaved")}
        return found

    def restore_declared(self, state: dict[str, Nest]) -> None:
        """Calls each `set_statistics`, which may bring back what attributes cannot hold."""
        for name in self._declaring.keys() & state.keys():
            if "statistics" in state[name]:
                self._declaring[name].set_statistics(copy.deepcopy(state[name]["statistics"]))


def require_plain_data(state: dict[str, Nest]) -> None:
    """Refuses a result of `PolicyWrappers.get_state` that has had to leave something out."""
    for name, saved in state.items():
        for place in saved.get("unsaved", ()):
            raise StatisticsError(_CANNOT_HAND_ON.format(name, f"{place} is not plain data."))


def give_statistics(stack: Sequence[Any], state: dict[str, Nest], *, freeze: bool) -> None:
    """Hands a result of `PolicyWrappers.get_state` to the layers of a newly built environment.

    Args:
        freeze: Whether Gymnasium's normalisers stop updating.
    """
    for name, wrapper in layers.named(list(stack)).items():
        if (saved := state.get(name)) is None:
            continue
        require_plain_data({name: saved})
        if "statistics" in saved:
            wrapper.set_statistics(copy.deepcopy(saved["statistics"]))
        elif failures := Attributes(stack, [wrapper], own_only=True).set_state(NOTHING | saved):
            raise StatisticsError(_CANNOT_HAND_ON.format(name, failures[0]))
        if freeze and hasattr(type(wrapper), "update_running_mean"):
            wrapper.update_running_mean = False
