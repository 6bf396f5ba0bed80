"""The state of the wrappers that are part of a policy, such as normalisers of observations.

This state goes with the policy: to evaluation, to a run's `best` folder, and to warm starts.
"""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium

from ...specs import Nest
from ..wrappers.observations import ObservationWrapper
from . import layers
from .attributes import NOTHING, Attributes
from .built_objects import shown
from .scores import is_training_only

NORMALIZERS = (
    gymnasium.wrappers.NormalizeObservation,
    gymnasium.wrappers.vector.NormalizeObservation,
)
"""The wrappers whose statistics an export can hold."""

OBSERVATION_WRAPPERS = (
    gymnasium.ObservationWrapper,
    gymnasium.vector.VectorObservationWrapper,
    ObservationWrapper,
)
"""The bases of the wrappers that are part of a policy without having to declare it."""

_CANNOT_HAND_ON = (
    "The wrapper {} is part of the policy, but what it learns cannot be handed to evaluation: {} "
    "Give it get_statistics() and set_statistics(statistics)."
)


class StatisticsError(ValueError):
    """A wrapper's statistics cannot be saved, or do not fit the environment they are given to."""


def declares_statistics(layer: object) -> bool:
    """Whether the layer has `get_statistics` and `set_statistics`."""
    return hasattr(type(layer), "get_statistics") and hasattr(type(layer), "set_statistics")


def is_part_of_policy(layer: object) -> bool:
    """Whether the layer is an observation wrapper or declares statistics.

    Training-only wrappers are excluded, and so are Drivetrain's own, which have no state.
    """
    is_declared = declares_statistics(layer) or isinstance(layer, OBSERVATION_WRAPPERS)
    return is_declared and not (layers.is_ours(layer) or is_training_only(layer))


def moments_of(normalizer: Any) -> dict[str, Any]:
    """The count, the mean and the variance (plus epsilon) of one of the `NORMALIZERS`."""
    seen = normalizer.obs_rms
    variance = seen.var + normalizer.epsilon
    return {"count": float(seen.count), "mean": seen.mean.copy(), "variance": variance}


class PolicyWrappers:
    """Reads the statistics of the policy's wrappers. Build it before the environment runs."""

    def __init__(self, stack: Sequence[Any]) -> None:
        wrappers = {
            name: x
            for name, x in list(layers.named(list(stack)).items())[1:]
            if is_part_of_policy(x)
        }
        self._normalizers = {name: x for name, x in wrappers.items() if type(x) in NORMALIZERS}
        self._declaring = {name: x for name, x in wrappers.items() if declares_statistics(x)}
        self._attributes = {
            name: Attributes(stack, [wrapper], own_only=True)
            for name, wrapper in wrappers.items()
            if name not in self._declaring
        }

    def get_state(self, *, has_started: bool = True) -> dict[str, Nest]:
        """By wrapper name: its "statistics", or else its changed attributes, if it has any."""
        if not has_started:
            return {}
        found: dict[str, Nest] = {}
        for name, wrapper in self._declaring.items():
            if (statistics := wrapper.get_statistics()) is not None:
                found[name] = {"statistics": copy.deepcopy(statistics)}
        for name, attributes in self._attributes.items():
            state = attributes.get_state()
            if state["changes"] or state["declared"] or state["unsaved"]:
                found[name] = {x: state[x] for x in ("changes", "declared", "table", "unsaved")}
        for name in self._normalizers.keys() & found.keys():
            found[name]["moments"] = moments_of(self._normalizers[name])
        return found

    def restore_declared(self, state: dict[str, Nest]) -> None:
        """Calls each `set_statistics`, which may bring back what attributes cannot hold."""
        for name in self._declaring.keys() & state.keys():
            if "statistics" in state[name]:
                self._declaring[name].set_statistics(copy.deepcopy(state[name]["statistics"]))


def require_plain_data(state: dict[str, Nest]) -> None:
    """Raises if a result of `PolicyWrappers.get_state` had to leave something out."""
    for name, saved in state.items():
        for place in saved.get("unsaved", ()):
            raise StatisticsError(
                _CANNOT_HAND_ON.format(name, f"{shown(place)} is not plain data.")
            )


def give_statistics(stack: Sequence[Any], state: dict[str, Nest], *, freeze: bool) -> None:
    """Hands a result of `PolicyWrappers.get_state` to the layers of a newly built environment.

    Args:
        freeze: Whether Gymnasium's normalisers stop updating.
    """
    wrappers = layers.named(list(stack))
    for name, saved in state.items():
        if (wrapper := wrappers.get(name)) is None:
            if saved.keys() & {"statistics", "moments"}:
                raise StatisticsError(f"The policy was trained inside {name}, which this lacks.")
            continue
        require_plain_data({name: saved})
        if "statistics" in saved:
            wrapper.set_statistics(copy.deepcopy(saved["statistics"]))
        elif failures := Attributes(stack, [wrapper], own_only=True).set_state(NOTHING | saved):
            raise StatisticsError(_CANNOT_HAND_ON.format(name, failures[0]))
        if freeze and hasattr(type(wrapper), "update_running_mean"):
            wrapper.update_running_mean = False
