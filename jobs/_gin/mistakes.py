"""Says what is wrong with a gin binding, in the terms of whoever wrote it."""

import inspect
import re
import tokenize
import types
import typing
from collections.abc import Iterator, Sequence
from typing import Any

import gin

from ..._runtime.registration import BINDINGS, CALLS, REGISTRY, Entry, entries, parameters_of
from ...agents.schedules import Schedule
from .._loop.config import TRAIN
from ..errors import suggestion
from ..imported import Untrusted
from .run_settings import is_default

BACKSLASHES = "Write a path with / or as r'C:\\maps', since a backslash starts an escape"

_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_ADVICE_BY_PATTERN = {  # Matched against a line whose string literals have been emptied.
    r"//|/\*|^\s*(;|--|%|(?i:rem)\s)": "Start a comment with #",
    r";": "Write each binding on a line of its own, with no semicolon",
    r"^\s*\[[\w. ]+\]\s*$": "Gin has no sections; write each binding as train.steps = 1_000",
    r"^\s*include\s+[^'\s]": "Put the file's name in quotes",
    r"^\s*[\w./]+\s*:\s*\S": "Write = between a name and its value",
    r"=\s*$": "Write the value on the same line",
    r"=\s*float\(": "Write a plain number, or 1e999 for infinity",
    r"=\s*(int\(|[-(\[]*([\d._]+|%\w+)\s*[-+*/^]+\s*[\d.(%])": (
        "Gin does no arithmetic, so write the result, as in 1_000_000 or 0.25"
    ),
    r"=\s*-?(\d[\d.]*\s*[kKmM]|\d+(\s\d{3})+|0\d+)\s*$": "Write a plain number, as in 1_000_000",
    r"=\s*-?\d{1,3}(,\d{3})+\s*$": "Write numbers without commas, as in 0.5 or 1_000",
    r"=\s*-?\d+,\d+\S*\s*$": "Write a decimal point, not a comma",
    r"=\s*[-\d.]+(, +[-\d.]+)+\s*$": "Put several values in brackets, as in (64, 64)",
    r"=\s*(?i:true|false|none|null|yes|no)\s*$": "Write True, False or None, with a capital",
    r"[\u2018\u2019\u201c\u201d]": "Use straight quotes",
    r"[\u00a0\u200b]": "The line holds an invisible or non-breaking space",
    r"=\s*[^\W\d][^'\"]*$": "Put text in quotes, and @ before a class or function",
}
_PLAIN_TYPES: dict[Any, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "True or False"),
    int: ((int,), "an integer"),
    float: ((int, float), "a number"),
    str: ((str,), "text in quotes"),
    type(None): ((type(None),), "None"),
}
# TF-Agents' agents that are variants of one of ours.
_VARIANTS = {"ddqnagent": "dqnagent", "ppoclipagent": "ppoagent", "ppoklpenaltyagent": "ppoagent"}


Mistake = tuple[Entry, str]
"""A binding, and the rest of a sentence that starts with its name."""


def explain(error: Exception, line: str) -> str:
    """A clearer message for gin's error. `line` is the line that gin could not parse, if any."""
    cause = error.msg if line and isinstance(error, SyntaxError) else str(error)
    if isinstance(error, tokenize.TokenError | RecursionError | MemoryError):
        cause = "A bracket or a quote is never closed, or brackets are nested too deeply"
    cause = cause.partition("\n")[0].rstrip(".") + "."
    if found := re.search(r"'(.*)' doesn't have a parameter named '(.*)'", cause):
        return cause + suggestion(found[2], parameters_of(found[1]))
    if found := re.search(r"No configurable matching (?:reference )?'@?(?:.*/)?([\w.]*)", cause):
        depth = found[1].count(".") + 1
        names = [".".join(name.split(".")[-depth:]) for name, _ in REGISTRY.items()]
        return cause + suggestion(found[1], names)
    if found := re.match(r"'(\w+)' was not provided by an import", cause):
        return f"With dynamic registration, this file must first `import {found[1]}`."
    code = line.partition("#")[0].rstrip()
    if "unicode error" in cause or re.search(r"[:\w]\\['\"]$", code):
        return f"{BACKSLASHES}: {code.strip()}"
    for pattern, advice in _ADVICE_BY_PATTERN.items():
        if re.search(pattern, _QUOTED.sub("''", code)):
            return f"{advice}: {code.strip()}"
    return "The value is not a Python literal." if "malformed node" in cause else cause


def wrong_values() -> Iterator[Mistake]:
    """The bindings that parse but cannot be right."""
    for entry in entries(BINDINGS):
        ours = entry.selector.startswith("drivetrain.")  # Others' signatures may be loose.
        faults = [_wrong_reference(x, ours) for x in gin.config.iterate_references(entry.value)]
        if ours and (parameter := parameters_of(entry.selector).get(entry.name)):
            faults.append(_wrong_type(entry.value, parameter))
        yield from ((entry, f"{fault}.") for fault in faults if fault)


def idle_bindings() -> Iterator[Mistake]:
    """The bindings of our configurables that no call has used so far."""
    # A reference may bring its scope into use later.
    keys = [*CALLS, *(x.config_key for x in gin.config.iterate_references(BINDINGS))]
    known = {part for scope, _ in keys for part in scope.split("/")} | {"", "collect", "eval"}
    for entry in entries(BINDINGS):
        scope, selector, name, _ = entry
        calls = [arguments for (_, called), arguments in CALLS.items() if called == selector]
        if selector == "gin.macro" and (scope, selector) not in keys:
            if scope in parameters_of(TRAIN):
                yield entry, f"has no effect: it defines a macro. Write {TRAIN}.{scope}."
            continue
        if not calls or not selector.startswith("drivetrain."):
            continue
        reached = any(name in arguments for arguments in calls)
        if unknown := [part for part in scope.split("/") if part not in known]:
            cause = f"nothing so far has the scope {unknown[0]!r}.{suggestion(unknown[0], known)}"
            yield entry, f"has no effect: {cause}"
        elif not (reached or selector == TRAIN or is_default(entry)):
            yield entry, "has no effect: the job sets it itself."


def namesake_bindings() -> Iterator[Mistake]:
    """The bindings of a configurable that the job never calls, beside a namesake that it does."""
    called = {selector for _, selector in CALLS}
    referred = {x.config_key[1] for x in gin.config.iterate_references(BINDINGS)}
    bound = {(x.selector, x.name): x.value for x in entries(BINDINGS)}
    for entry in entries(BINDINGS):
        if (
            entry.selector in called | referred
            or entry.selector not in REGISTRY
            or is_default(entry)
        ):
            continue
        namesakes = [x for x in sorted(called) if _plain_name(x) == _plain_name(entry.selector)]
        if namesakes and all(bound.get((x, entry.name), x) != entry.value for x in namesakes):
            advice = f"Bind an argument of {namesakes[0]} instead, or remove the line."
            yield entry, f"has no effect: the job calls {namesakes[0]}, and never this. {advice}"


def _plain_name(selector: str) -> str:
    """The name in Python, whatever its case. All of our loaders are `load` there."""
    name = getattr(REGISTRY[selector].wrapped, "__name__", selector).casefold()
    return _VARIANTS.get(name, name)


def _wrong_reference(reference: Any, ours: bool) -> str:
    """Describes an undefined macro, or a `@Name()` that lacks required arguments; else empty."""
    selector = reference.config_key[1]
    if selector == "gin.macro" and reference.config_key not in BINDINGS:
        return f"uses {reference!r}, which is not defined"
    if ours and reference.evaluate and not selector.startswith("gin."):
        bound = {name for _, other, name, _ in entries(BINDINGS) if other == selector}
        needed = [x for x in parameters_of(selector).values() if x.default is x.empty]
        if any(x.name not in bound and not str(x).startswith("*") for x in needed):
            return f"takes it uncalled: write {repr(reference).removesuffix('()')}"
    return ""


def _wrong_type(value: Any, parameter: inspect.Parameter) -> str:
    annotation = parameter.annotation
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = typing.get_args(annotation) if is_union else (annotation,)
    if isinstance(value, gin.config.ConfigurableReference):
        names = {getattr(option, "__name__", "") for option in options}
        if not value.evaluate and typing.get_origin(annotation) is Sequence:
            return f"takes a list: write [{value!r}]"
        takes_instance = names & {"Torso", "Encoder"} or annotation == Schedule
        if not value.evaluate and takes_instance and inspect.isclass(value.configurable.wrapped):
            return f"takes an instance: write {value!r}()"
        return ""
    if isinstance(value, Untrusted) or not all(
        isinstance(x, type) and x in _PLAIN_TYPES for x in options
    ):
        return ""
    if any(type(value) in _PLAIN_TYPES[option][0] for option in options):
        return ""
    if bool in options and value in (0, 1):
        return ""
    is_whole = int in options and type(value) is float and value.is_integer()
    if is_whole and parameter.name != "seed":  # Other integers are counts, which accept 1e6.
        return ""
    advice = f". Write {int(value):_}" if is_whole else ""
    return f"must be {' or '.join(_PLAIN_TYPES[x][1] for x in options)}, got {value!r}{advice}"
