"""Checks of an agent's arguments. Each error names the argument and what it may be."""

import inspect
import math
from collections.abc import Callable

import keras
import numpy as np

from .._runtime import check_flags, checked_count, checked_number, configurable, spawn_seeds
from .._runtime.arguments import MAX_COUNT
from .._runtime.memory import require_memory
from ..policies.distributions import NO_BOUND, distribution_for
from ..specs import ArraySpec, BoundedArraySpec, Nest, array_spec, as_array_specs, nest
from .schedules import Schedule

__all__ = [
    "MAX_COUNT",
    "bounded_action",
    "check_flags",
    "checked_count",
    "checked_number",
    "configurable",
    "discrete_action",
    "require_memory",
    "scheduled",
    "spawn_seeds",
]


def scheduled(name: str, setting: Schedule, anneal: bool = False) -> Callable[[float], float]:
    """A setting as a function of progress, whose values are checked. `anneal` fades it to 0."""
    if inspect.isclass(setting) or isinstance(
        setting, keras.optimizers.schedules.LearningRateSchedule
    ):
        raise TypeError(
            f"{name} must be a number, or a function of the progress from 0 to 1 such as "
            f"LinearSchedule(1e-3), got {setting!r}."
        )

    def at(progress: float) -> float:
        value = setting(progress) if callable(setting) else setting
        return checked_number(name, value, 0, math.inf) * (max(0.0, 1 - progress) if anneal else 1)

    at(0.0)
    return at


def discrete_action(algorithm: str, action_spec: Nest) -> BoundedArraySpec:
    """The spec, if the action is one integer. Otherwise the error names agents that take it."""
    if _is_one_choice(spec := as_array_specs(action_spec)):
        return BoundedArraySpec.from_spec(spec)
    raise ValueError(f"{algorithm} needs one discrete action, got {spec}. {_advice_on(spec)}")


def bounded_action(algorithm: str, action_spec: Nest) -> BoundedArraySpec:
    """The spec, if the action is one array of floats with finite bounds."""
    if _is_bounded_floats(spec := as_array_specs(action_spec)):
        return BoundedArraySpec.from_spec(spec)
    raise ValueError(
        f"{algorithm} needs one bounded continuous action, got {spec}. {_advice_on(spec)}"
    )


def _is_one_choice(spec: Nest) -> bool:
    is_integer = isinstance(spec, ArraySpec) and array_spec.is_discrete(spec) and not spec.shape
    return is_integer and not _objection(spec)


def _is_bounded_floats(spec: Nest) -> bool:
    if not (isinstance(spec, BoundedArraySpec) and array_spec.is_continuous(spec)):
        return False
    limit = min(float(array_spec.dtype_limits(spec.dtype)[1]), NO_BOUND)
    return bool(np.all(-limit < spec.minimum) and np.all(spec.maximum < limit))


def _advice_on(spec: Nest) -> str:
    """A sentence that names the agents that take this action, or says why none does."""
    if objection := _objection(spec):
        return f"No agent here takes it. {objection}"
    if _is_bounded_floats(spec):
        return "Use SAC or PPO."
    if isinstance(spec, ArraySpec) and array_spec.is_continuous(spec):
        return "If Gymnasium's ClipAction has taken its bounds away, leave that out. Or use PPO."
    return "Use DQN or PPO." if _is_one_choice(spec) else "Use PPO."


def _objection(spec: Nest) -> str:
    """Why no distribution fits this action; empty if one does."""
    leaves = nest.flatten(spec)
    if not leaves or not all(
        array_spec.is_discrete(x) or array_spec.is_continuous(x) for x in leaves
    ):
        return "An action must be made of numbers."
    try:
        distribution_for(spec)
    except ValueError as error:
        return str(error).replace(f", got {spec}", "")
    return ""
