"""The objects that an environment is made of: its wrappers, of any library, and its core."""

from collections import Counter
from typing import Any

from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from . import objects

_LINKS = "_stepper", "_env", "env", "_old"
_CACHES = frozenset({"_time_step_guard", "_safe_step", "_conform_action", "_wrapped_env"})
_ADDED_BY_MAKE = OrderEnforcing, PassiveEnvChecker, TimeLimit
_FRAMEWORKS = "drivetrain.", "tf_agents."
# What our layers remember. Checkpoints hold these names where a core has no `get_state`.
_OUR_STATE = "_memory", "_current_time_step", "latest", "running", "next_seed", "_endings"


def layers_of(env: Any) -> list[Any]:
    """From `env` inwards. A batch of separate environments is a core."""
    layers = [env]
    while inner := [x for x in map(_attributes(layers[-1]).get, _LINKS) if _can_step(x)]:
        if any(inner[0] is layer for layer in layers):
            break
        layers.append(inner[0])
    return layers


def _attributes(layer: Any) -> dict[str, Any]:
    return getattr(layer, "__dict__", {})


def _can_step(value: Any) -> bool:
    return hasattr(type(value), "step") and hasattr(type(value), "reset")


def is_ours(layer: object) -> bool:
    """Whether Drivetrain defines its class."""
    return objects.package_of(type(layer)) == "drivetrain"


def named(layers: list[Any]) -> dict[str, Any]:
    """By their classes' names, innermost first. The second of a class is `Name#2`."""
    counts: Counter[str] = Counter()
    names = {}
    for layer in reversed(layers):
        counts[name := type(layer).__name__] += 1
        names[name if counts[name] == 1 else f"{name}#{counts[name]}"] = layer
    return names


def is_bundled(layer: object) -> bool:
    """Whether it is from a library that is known to leave the global generators alone."""
    return objects.package_of(type(layer)) in ("drivetrain", "gymnasium", "ale_py")


def may_learn(wrapper: object) -> bool:
    """Whether it is one of Gymnasium's normalisers, or of an unknown kind."""
    return hasattr(type(wrapper), "update_running_mean") or not is_bundled(wrapper)


def saves_itself(layer: object) -> bool:
    """Whether it is a `PyEnvironment` to which a user has given a `get_state`."""
    kind = type(layer)
    module = getattr(getattr(kind, "get_state", None), "__module__", _FRAMEWORKS[0])
    return hasattr(kind, "time_step_spec") and not module.startswith(_FRAMEWORKS)


def left_out_of_state(layers: list[Any]) -> list[Any]:
    """Those whose attributes a working `get_state` of the outermost may not hold."""
    if all(is_ours(layer) or _forgets_episodes(layer) for layer in layers):
        return []
    left_out = []
    for layer in layers:
        is_wrapper = hasattr(type(layer), "wrapped_env")
        if (saves_itself(layer) and not is_wrapper) or hasattr(type(layer), "_saves_core"):
            break
        if not is_ours(layer):
            left_out.append(layer)
    return left_out


def _forgets_episodes(layer: object) -> bool:
    """Whether it is a task of Gymnasium's own, or a wrapper that `gymnasium.make` adds."""
    kind = type(layer)
    return kind.__module__.startswith("gymnasium.envs.") or kind in _ADDED_BY_MAKE


def fields_of_layer(layer: Any) -> dict[str, Any]:
    """Its attributes, and its class for the sake of what that holds."""
    fields = objects.attributes_of(layer)
    if is_ours(layer):
        names = (*_OUR_STATE, "_observation") if "_old" in fields else _OUR_STATE
        return {name: fields[name] for name in names if name in fields}
    for name in _CACHES & fields.keys():
        del fields[name]
    fields["__class__"] = type(layer)
    return fields
