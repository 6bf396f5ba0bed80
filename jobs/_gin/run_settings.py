"""The settings of a run: as a gin file, and as compared with those of a later command."""

import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any

import gin

from ...specs.nest import Nest
from ..errors import JobError

_TRAIN = "drivetrain.train"
_MAY_CHANGE = f"{_TRAIN}.steps", f"{_TRAIN}.schedule_steps"


def as_gin_file() -> str:
    """The settings in force, as a gin file that a new process can apply and a user can override."""
    bound = gin.config._CONFIG
    config: dict[tuple[str, str], dict[str, Any]] = {}
    # Gin puts a default under the scope that used it, where it would beat a later, plain binding.
    for (_, selector), values in gin.config._OPERATIVE_CONFIG.items():
        unlike = _unlike_defaults(selector, values)
        defaults = {name: value for name, value in values.items() if name not in unlike}
        if defaults:
            config.setdefault(("", selector), {}).update(defaults)
    for key, values in bound.items():  # Also those of whatever is first called in mid-run.
        config.setdefault(key, {}).update(values)
    config.get(("", _TRAIN), {}).pop("root_dir", None)  # A repeat needs a folder of its own.
    text = re.sub(r"# Parameters for .*\n# =+\n# None\.\n\n?", "", gin.config._config_str(config))
    text = re.sub(r"(?m)^(import \S+) as \w+$", r"\1", text)
    # Gin shortens names, which another import or a later release could make ambiguous.
    names = r"(?m)^((?:\w+/)*)([\w.]+)(?=\.\w+ =)|(@(?:\w+/)*)([\w.]+)"
    text = re.sub(names, lambda m: (m[1] or m[3] or "") + _full_name(m[2] or m[4]), text)

    # Modules that `--env` or `--observer` loaded. They come last, as the order may matter.
    imports = re.findall(r"(?m)^(?:import|from) .*\n", text)
    # Gin sorts them, but TF-Agents has to be imported before whatever loads TensorFlow.
    ordered = sorted(imports, key=lambda line: "drivetrain.interop.tf_agents" not in line)
    modules = {gin.config._REGISTRY[selector].wrapped.__module__ for _, selector in config}
    modules = {name for name in modules - {"__main__", "gin.config"} if name in sys.modules}
    lines = dict.fromkeys([*ordered, *(f"import {name}\n" for name in sorted(modules))])
    return "".join([*lines, "\n", text.removeprefix("".join(imports)).lstrip()])


def _full_name(selector: str) -> str:
    matches = gin.config._REGISTRY.matching_selectors(selector)
    ours = len(matches) == 1 and matches[0].startswith("drivetrain.")
    return str(matches[0]) if ours else selector


def _default(selector: str, name: str) -> Any:
    parameter = inspect.signature(gin.config._REGISTRY[selector].wrapped).parameters.get(name)
    return parameter.default if parameter else inspect.Parameter.empty


def current(arguments: Mapping[str, Any]) -> Nest:
    """The text of each setting by its name, in two dicts: those in use, and those that were bound.

    Args:
        arguments: Those of `train` that are plain values. Gin misses the ones that a caller passed.
    """
    # Gin offers both only as text, with names shortened according to what else is imported.
    used, bound = gin.config._OPERATIVE_CONFIG, gin.config._CONFIG
    called = {selector for _, selector in used}
    passed = {f"{_TRAIN}.{name}": repr(value) for name, value in arguments.items()}
    # A binding of something not called yet, an observer for instance, has to be compared as it is.
    waiting = {key: _unlike_defaults(key[1], bound[key]) for key in bound if key[1] not in called}
    return {"used": _as_text(used) | passed, "waiting": _as_text(waiting)}


def _unlike_defaults(selector: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in values.items() if _text(x) != _text(_default(selector, name))}


def _as_text(config: Mapping[tuple[str, str], Mapping[str, Any]]) -> dict[str, str]:
    return {
        f"{scope}{'/' if scope else ''}{selector}.{name}": _text(value)
        for (scope, selector), values in config.items()
        for name, value in values.items()
    }


def _text(value: Any) -> str:
    """Equal for a list and a tuple, and for a short and a long name of one configurable."""
    if isinstance(value, gin.config.ConfigurableReference) and "gin." not in value.config_key[1]:
        scope, selector = value.config_key
        return f"@{scope}{'/' if scope else ''}{selector}{'()' if value.evaluate else ''}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return re.sub(r" at 0x\w+", "", repr(value))


def require_same(saved: Nest, now: Nest, root_dir: object) -> None:
    """Refuses any difference but in the number of steps and the schedules' horizon.

    A setting that only one side has in use is a default of another release, and is no difference.
    """
    old, new = (side["used"] | side["waiting"] for side in (saved, now))
    names = (saved["used"].keys() & now["used"].keys()) | {*saved["waiting"], *now["waiting"]}
    changes = [
        f"{name} was {old.get(name, 'unbound')} and is {new.get(name, 'unbound')}"
        for name in sorted(names - set(_MAY_CHANGE))
        if old.get(name) != new.get(name)
    ]
    if changes:
        raise JobError(
            f"{root_dir} holds a run with other settings: {'; '.join(changes)}. "
            "Repeat its settings to continue it, or choose another --root_dir."
        )
