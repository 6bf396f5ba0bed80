"""The objects that an environment is made of: its wrappers, of any library, and its core."""

import contextlib
import inspect
import numbers
from collections import Counter
from typing import Any

from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from ..._runtime.user_code import package_of
from . import objects

_INNER_LAYER_ATTRIBUTES = "_stepper", "_env", "env", "_old"
_CACHES = "_time_step_guard", "_safe_step", "_conform_action", "_wrapped_env", "_saved_wrappers"
_ADDED_BY_MAKE = OrderEnforcing, PassiveEnvChecker, TimeLimit
# The attributes that hold a time limit in Gymnasium, Drivetrain, dm_control and PettingZoo.
_TIME_LIMITS = "_max_episode_steps", "max_episode_steps", "_duration", "_step_limit", "max_cycles"
_FRAMEWORKS = "drivetrain.", "tf_agents."
# The attributes that hold our layers' state. Checkpoints store them if a core has no `get_state`.
_OUR_STATE = (
    "_memory",
    "_current_time_step",
    "latest",
    "running",
    "next_seed",
    "_endings",
    "opponent",
)


def layers_of(env: Any) -> list[Any]:
    """The layers from `env` inwards. A batch of separate environments counts as a core."""
    layers = [env]
    while inner := [
        x for x in map(_attributes(layers[-1]).get, _INNER_LAYER_ATTRIBUTES) if _can_step(x)
    ]:
        if any(inner[0] is layer for layer in layers):
            break
        layers.append(inner[0])
    return layers


def _attributes(layer: Any) -> dict[str, Any]:
    return getattr(layer, "__dict__", {})


def own_attribute(layer: object, name: str) -> Any:
    """The layer's attribute or property, or `None`. A wrapper is not asked to forward the name."""
    with contextlib.suppress(Exception):  # A property may fail before the first reset.
        return object.__getattribute__(layer, name)
    return None


def _can_step(value: Any) -> bool:
    return hasattr(type(value), "step") and hasattr(type(value), "reset")


def is_ours(layer: object) -> bool:
    """Whether Drivetrain defines the layer's class."""
    return package_of(type(layer)) == "drivetrain"


def named(layers: list[Any]) -> dict[str, Any]:
    """The layers by class name, innermost first. The second layer of a class is `Name#2`."""
    counts: Counter[str] = Counter()
    names = {}
    for layer in reversed(layers):
        counts[name := type(layer).__name__] += 1
        names[name if counts[name] == 1 else f"{name}#{counts[name]}"] = layer
    return names


def is_bundled(layer: object) -> bool:
    """Whether the layer is from a library that is known not to use the global generators."""
    return package_of(type(layer)) in ("drivetrain", "gymnasium", "ale_py")


def is_game(layer: object) -> bool:
    """Whether the layer is a PettingZoo game, which has a reward for each agent."""
    return callable(getattr(type(layer), "observation_space", None))


def has_time_limit(layer: Any) -> bool:
    """Whether the layer declares a limit on an episode's steps, in its own library's way."""
    kind = type(layer)
    if package_of(kind) == "ale_py":  # A game ends after 108,000 frames.
        return True
    limits = [own_attribute(layer, name) for name in _TIME_LIMITS]
    if hasattr(kind, "all_env_ids"):  # An EnvPool.
        limits.append(layer.config.get("max_episode_steps"))
    return any(isinstance(x, numbers.Real) and 0 < float(x) < 2**31 - 1 for x in limits)


def has_own_state(layer: object) -> bool:
    """Whether a user has given the layer a `get_state`, and a `set_state` for its result."""
    kind = type(layer)
    module = getattr(getattr(kind, "get_state", None), "__module__", None) or _FRAMEWORKS[0]
    if module.startswith(_FRAMEWORKS):
        return False
    try:  # MuJoCo's environments have a `set_state(qpos, qvel)`.
        inspect.signature(getattr(kind, "set_state", None)).bind(layer, None)  # type: ignore[arg-type]
    except TypeError:
        return False
    return True


def is_py_environment(layer: object) -> bool:
    """Whether the layer is a `PyEnvironment`, ours or TF-Agents', which snapshots include."""
    return hasattr(type(layer), "time_step_spec")


def declares_state(layer: Any) -> bool:
    """Whether the layer's own `get_state` works. A wrapper's fails if the inner layer has none."""
    if not has_own_state(layer):
        return False
    try:
        if is_py_environment(layer):
            layer.get_state()
    except NotImplementedError:
        return False
    except (AttributeError, ValueError):  # It has a state, but not before its first reset.
        pass
    return True


def left_out_of_state(layers: list[Any]) -> list[Any]:
    """The layers that the outermost layer's `get_state` does not save, even when it works."""
    if all(is_ours(layer) or _forgets_episodes(layer) for layer in layers):
        return []
    left_out = []
    for layer in layers:
        saves_itself = is_py_environment(layer) and has_own_state(layer)
        is_wrapper = hasattr(type(layer), "wrapped_env")
        if (saves_itself and not is_wrapper) or hasattr(type(layer), "_saves_core"):
            break
        if not (is_ours(layer) or saves_itself):
            left_out.append(layer)
    return left_out


def _forgets_episodes(layer: object) -> bool:
    """Whether the layer is one of Gymnasium's tasks, or a wrapper that `gymnasium.make` adds."""
    kind = type(layer)
    return kind.__module__.startswith("gymnasium.envs.") or kind in _ADDED_BY_MAKE


def attributes_of_layer(layer: Any) -> dict[str, Any]:
    """The layer's attributes to save. `__class__` is included to reach class attributes."""
    fields = objects.attributes_of(layer)
    if is_ours(layer):
        names = (*_OUR_STATE, "_observation") if "_old" in fields else _OUR_STATE
        return {name: fields[name] for name in names if name in fields}
    for name in _CACHES:
        fields.pop(name, None)
    return fields | {"__class__": type(layer)}
