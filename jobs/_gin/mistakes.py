"""Says what is wrong with a gin binding, in the terms of whoever wrote it."""

import inspect
import re
import types
import typing
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gin

from ..errors import suggestion

_HABITS = {
    r"=\s*-?\d{1,3}(,\d{3})+\s*$": "Write numbers without commas, as in 0.5 or 1_000",
    r"=\s*-?\d+,\d+\S*\s*$": "Write a decimal point, not a comma",
    r"=\s*[-\d.]+(, +[-\d.]+)+\s*$": "Put several values in brackets, as in (64, 64)",
    r"=\s*(?i:true|false|none|null|yes|no)\s*$": "Write True, False or None, with a capital",
    r"[\u2018\u2019\u201c\u201d]": "Use straight quotes",
    r"[\u00a0\u200b]": "The line holds an invisible or non-breaking space",
    r"=\s*[^\W\d][^'\"]*$": "Put text in quotes, and @ before a class or function",
}
_PLAIN: dict[Any, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "True or False"),
    int: ((int,), "an integer"),
    float: ((int, float), "a number"),
    str: ((str,), "text in quotes"),
    type(None): ((type(None),), "None"),
}


class Mistake(NamedTuple):
    """A binding, and the rest of a sentence that starts with its name."""

    scope: str
    selector: str
    parameter: str
    fault: str


def explain(cause: str, line: str) -> str:
    """Improves on gin's `cause` for refusing a `line`."""
    registry = gin.config._REGISTRY  # Gin has no public list of what is registered.
    if found := re.search(r"'(.*)' doesn't have a parameter named '(.*)'", cause):
        target = registry.get_match(found[1]).wrapped
        return cause + suggestion(found[2], inspect.signature(target).parameters)
    if found := re.search(r"No configurable matching (?:reference )?'@?(?:.*/)?([\w.]*)", cause):
        depth = found[1].count(".") + 1
        names = [".".join(name.split(".")[-depth:]) for name, _ in registry.items()]
        return cause + suggestion(found[1], names)
    code = line.partition("#")[0].rstrip()
    for pattern, advice in _HABITS.items():
        if re.search(pattern, code):
            return f"{advice}: {code.strip()}"
    return "The value is not a Python literal." if "malformed node" in cause else cause


def wrong_values() -> Iterator[Mistake]:
    """The bindings that parse but cannot be right."""
    config = gin.config._CONFIG
    for (scope, selector), values in config.items():
        target = gin.config._REGISTRY.get_match(selector).wrapped
        ours = selector.startswith("drivetrain.")  # Others' signatures may be loose, or missing.
        parameters = dict(inspect.signature(target).parameters) if ours else {}
        for name, value in values.items():
            annotation = parameters[name].annotation if name in parameters else None
            fault = _unbound_macro(value, config) or (
                ours and (_stray_call(value, config) or _wrong_type(value, annotation))
            )
            if fault:
                yield Mistake(scope, selector, name, f"{fault}.")


def idle_bindings() -> Iterator[Mistake]:
    """The bindings of our configurables that every call so far passed over."""
    config, calls = gin.config._CONFIG, gin.config._OPERATIVE_CONFIG
    # A reference may bring its scope into use later.
    scopes = {scope for scope, _ in calls} | {
        reference.config_key[0] for reference in gin.config.iterate_references(config)
    }
    known = {part for scope in scopes for part in scope.split("/")} | {"", "collect", "eval"}
    for (scope, selector), values in config.items():
        # Gin notes a call's arguments, less those that the caller passed.
        noted = [arguments for (_, called), arguments in calls.items() if called == selector]
        if not noted or not selector.startswith("drivetrain."):
            continue
        for name in values:
            if unknown := [part for part in scope.split("/") if part not in known]:
                cause = (
                    f"nothing so far has the scope {unknown[0]!r}.{suggestion(unknown[0], known)}"
                )
            elif selector != "drivetrain.train" and not any(name in some for some in noted):
                cause = "the job sets it itself."
            else:
                continue
            yield Mistake(scope, selector, name, f"has no effect: {cause}")


def _unbound_macro(value: Any, config: dict[tuple[str, str], Any]) -> str:
    for reference in gin.config.iterate_references(value):
        if reference.config_key[1] == "gin.macro" and reference.config_key not in config:
            return f"uses {reference!r}, which is not defined"
    return ""


def _stray_call(value: Any, config: dict[tuple[str, str], Any]) -> str:
    """`@Name()` where nothing gives `Name` the arguments that it needs."""
    for reference in gin.config.iterate_references(value):
        selector = reference.config_key[1]
        if reference.evaluate and not selector.startswith("gin."):
            bound = {
                name for (_, other), names in config.items() if other == selector for name in names
            }
            try:
                inspect.signature(reference.configurable.wrapped).bind(**dict.fromkeys(bound))
            except TypeError:
                return f"takes it uncalled: write {repr(reference).removesuffix('()')}"
            except ValueError:
                continue  # Some built-in callables have no signature.
    return ""


def _wrong_type(value: Any, annotation: Any) -> str:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = typing.get_args(annotation) if is_union else (annotation,)
    if isinstance(value, gin.config.ConfigurableReference):
        names = {getattr(option, "__name__", "") for option in options}
        if not value.evaluate and typing.get_origin(annotation) is Sequence:
            return f"takes a list: write [{value!r}]"
        if not value.evaluate and "Torso" in names and inspect.isclass(value.configurable.wrapped):
            return f"takes an instance: write {value!r}()"
        return ""
    if annotation is None or not all(isinstance(x, type) and x in _PLAIN for x in options):
        return ""
    if any(type(value) in _PLAIN[option][0] for option in options):
        return ""
    return f"must be {' or '.join(_PLAIN[option][1] for option in options)}, got {value!r}"
