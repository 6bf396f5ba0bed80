"""The settings of a run: as a gin file, and as compared with those of a later command."""

import contextlib
import itertools
import re
import sys
from collections.abc import Mapping
from typing import Any

import gin

from ..._runtime.registration import BINDINGS, CALLS, REGISTRY, Entry, entries, parameters_of
from ...specs import Nest
from ..errors import JobError

TRAIN = "drivetrain.train"
_MAY_CHANGE = f"{TRAIN}.steps", f"{TRAIN}.schedule_steps", f"{TRAIN}.checkpoint_replay"


def as_gin_file() -> str:
    """The settings in force, as a gin file that a new process can apply and a user can override."""
    # Gin puts a default under the scope that used it, where it would beat a later, plain binding.
    values = {(x.selector, "", x.name): x.value for x in entries(CALLS) if is_default(x)}
    values |= {(x.selector, x.scope, x.name): x.value for x in entries(BINDINGS)}
    values.pop((TRAIN, "", "root_dir"), None)  # A repeat needs a folder of its own.
    imported = re.findall(r"(?m)^(?:from (\S+) )?import (\S+)", gin.config_str())
    dynamic = "from __gin__ import dynamic_registration\n" * ("__gin__" in dict(imported))
    # TF-Agents has to be imported before whatever loads TensorFlow.
    modules = [f"{parent}.{name}".lstrip(".") for parent, name in imported if parent != "__gin__"]
    modules.sort(key=lambda name: name != "drivetrain.interop.tf_agents")
    # Those that `--env` or `--observer` loaded come last, as the order may matter.
    targets = [REGISTRY[selector] for selector, _, _ in values]
    used = {target.wrapped.__module__ for target in targets if not target.import_source}
    modules += sorted(used & sys.modules.keys() - {"__main__", "builtins"})
    text = dynamic + "".join(f"import {x}\n" for x in dict.fromkeys(modules) if x != "gin.config")
    for (selector, scope), keys in itertools.groupby(sorted(values), lambda key: key[:2]):
        text += "\n"
        for key in keys:
            target = f"{scope}/{_name(selector, bool(dynamic))}.{key[2]}".lstrip("/")
            with contextlib.suppress(ValueError):  # A gin file cannot hold this object.
                value = _literal(values[key], bool(dynamic))
                text += f"{scope if selector == 'gin.macro' else target} = {value}\n"
    return text


def _name(selector: str, dynamic: bool) -> str:
    """The full name, which no import or later release can make ambiguous."""
    if not dynamic or selector.startswith(("drivetrain.", "gin.")):
        return selector.removeprefix("__main__.")
    if source := REGISTRY[selector].import_source:
        return f"{source[0].module}.{source[1]}"
    target = REGISTRY[selector].wrapped
    return f"{target.__module__}.{target.__qualname__}"


def _literal(value: Any, dynamic: bool) -> str:
    match value:
        case gin.config.ConfigurableReference() if repr(value).startswith("@"):
            path = "/".join([*value.scopes, _name(value.config_key[1], dynamic)])
            return f"@{path}{'()' * value.evaluate}"
        case gin.config.ConfigurableReference():  # A macro or a constant.
            return repr(value)
        case dict():
            pairs = [": ".join(_literal(x, dynamic) for x in item) for item in value.items()]
            return f"{{{', '.join(pairs)}}}"
        case list() | tuple():
            items = ", ".join(_literal(item, dynamic) for item in value)
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
    text = repr(value).replace("inf", "1e999") if type(value) is float else repr(value)
    if type(value) not in (bool, int, float, complex, str, bytes, type(None)) or text == "nan":
        raise ValueError(f"{text} is not a literal.")
    return text


def is_default(entry: Entry) -> bool:
    """Whether its value is the parameter's default."""
    parameter = parameters_of(entry.selector).get(entry.name)
    return parameter is not None and _text(entry.value) == _text(parameter.default)


def current(arguments: Mapping[str, Any]) -> Nest:
    """The text of each setting by its name, in two dicts: those in use, and those that were bound.

    Args:
        arguments: Those of `train` that are plain values. Gin misses the ones that a caller passed.
    """
    called = {selector for _, selector in CALLS}
    passed = {f"{TRAIN}.{name}": repr(value) for name, value in arguments.items()}
    # A binding of something not called yet, an observer for instance, has to be compared as it is.
    waiting = [x for x in entries(BINDINGS) if x.selector not in called and not is_default(x)]
    used = {x.key: _text(x.value) for x in entries(CALLS)} | passed
    return _without_aliases({"used": used, "waiting": {x.key: _text(x.value) for x in waiting}})


def _without_aliases(settings: Nest) -> Nest:
    """Dynamic registration names things after `import ... as`, which the stored file drops."""
    names = [name for name, target in REGISTRY.items() if target.import_source]

    def full(text: str) -> str:
        for name in names:
            text = re.sub(rf"(?<![\w.]){re.escape(name)}\b", _name(name, True), text)
        return text

    return {kind: {full(x): full(y) for x, y in part.items()} for kind, part in settings.items()}


def _text(value: Any) -> str:
    """Equal for a list and a tuple, and for a short and a long name of one configurable."""
    if isinstance(value, gin.config.ConfigurableReference) and "gin." not in value.config_key[1]:
        scope, selector = value.config_key
        return f"@{scope}{'/' if scope else ''}{selector}{'()' if value.evaluate else ''}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return re.sub(r" at 0x\w+", "", repr(value))


def require_same(saved: Nest, now: Nest, root_dir: object) -> None:
    """Refuses any difference but in the number of steps, the schedules' horizon and saving replay.

    A setting that only one side has in use is a default of another release, and is no difference.
    """
    saved = _without_aliases(saved)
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
