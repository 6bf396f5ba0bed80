"""The settings of a run, in a form that tells whether a later command means the same run."""

import re
from collections.abc import Mapping
from typing import Any

import gin

from ..specs.nest import Nest
from .errors import JobError

_TRAIN = "drivetrain.train"
_MAY_CHANGE = f"{_TRAIN}.steps", f"{_TRAIN}.schedule_steps"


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
    waiting = {key: values for key, values in bound.items() if key[1] not in called}
    return {"used": _as_text(used) | passed, "waiting": _as_text(waiting)}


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
