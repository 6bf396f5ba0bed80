"""Writes what a job was given from Python as gin bindings, to be stored and compared like those."""

import dataclasses
import enum
import functools
import inspect
import math
import sys
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import gin
import numpy as np

from ..._runtime.registration import REGISTRY, Entry, RemembersArguments
from .. import imported  # noqa: F401 - It registers what the bindings refer to.
from .fingerprints import fingerprint, is_in_a_script
from .run_settings import TRAIN

_IMPORTED = "drivetrain.imported"
_LITERALS = bool, int, float, complex, str, bytes, type(None)
_MAX_ARRAY_SIZE = 1000
_MAX_TEXT = 30_000  # A gin file is limited in size.
_ONLY_WATCH = "observers", "transition_observers", "info_observers"


def of_job(passed: Mapping[str, Any], agent: object) -> tuple[list[Entry], list[Entry]]:
    """The bindings that stand for the arguments which `train` was passed, and further ones.

    An agent is written as its class and what that was called with, so a lambda that builds one
    is not needed again. A factory that can be imported may do more than that, so it is written
    itself, and those arguments are the further bindings: good for comparing, but not for repeating.
    """
    main, further = _Writer(), _Writer()
    for name, value in passed.items():
        if name == "agent" and isinstance(agent, RemembersArguments):
            factory = getattr(value, "func", value)
            is_own_code = factory is not type(agent) and _is_in_a_module(factory)
            (further if is_own_code else main).add_agent(agent)
            if not is_own_code:
                continue
        main.entries.append(Entry("", TRAIN, name, main.value(value, name)))
    return main.entries, [entry for entry in further.entries if entry.selector != TRAIN]


def name_of(target: Any) -> str:
    """`module:name` of a class or function, also inside a partial; else of an object's class."""
    while isinstance(target, functools.partial):
        target = target.func
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{'__main__' if is_in_a_script(named) else named.__module__}:{named.__qualname__}"


def _is_found_by_name(target: Any) -> bool:
    module, _, path = name_of(target).partition(":")
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found is target or (inspect.ismethod(found) and found == target)


def _is_in_a_module(target: Any) -> bool:
    return _is_found_by_name(target) and not name_of(target).startswith("__main__:")


def _selector_of(target: Any) -> str | None:
    """Its name in gin, if a new process that imports its module has that name too."""
    found = (name for name, known in REGISTRY.items() if known.wrapper is target)
    return next(found, None) if _is_in_a_module(target) else None


class _Writer:
    """Gathers bindings. An object's arguments are bound in a scope named after its place."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []

    def add_agent(self, agent: RemembersArguments) -> None:
        keywords = dict(list(agent.passed_arguments().items())[2:])  # After the two specs.
        keywords.pop("seed", None)
        if selector := _selector_of(type(agent)):
            reference = self._reference(agent.gin_scope, selector, keywords, "", "")
        else:
            reference = self._import(type(agent), "agent", keywords)
        self.entries.append(Entry("", TRAIN, "agent", reference))

    def value(self, value: Any, place: str) -> Any:
        """What a binding holds for `value`: literals and references, in lists, tuples and dicts."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and math.isnan(value):
            return self._call(float, place, {"_args_": ("nan",)})
        if type(value) in (str, bytes, list, tuple, dict) and len(repr(value)) > _MAX_TEXT:
            return self._import(value, place, {})
        if type(value) in _LITERALS:
            return value
        if type(value) in (list, tuple):
            return type(value)(self.value(x, f"{place}_{i}") for i, x in enumerate(value))
        if type(value) is dict and all(type(key) in _LITERALS for key in value):
            keys = enumerate(sorted(value, key=repr))
            written = {key: self.value(value[key], f"{place}_{i}") for i, key in keys}
            return {key: written[key] for key in value}
        return self._object(value, place)

    def _object(self, value: Any, place: str) -> Any:
        if isinstance(value, functools.partial):
            positional = {"_args_": value.args} if value.args else {}
            return self._import(value.func, place, value.keywords | positional)
        if isinstance(value, RemembersArguments):
            return self._call(type(value), place, value.passed_arguments())
        if isinstance(value, PurePath):
            return self._call(type(value), place, {"_args_": (str(value),)})
        if isinstance(value, enum.Enum):
            return self._call(type(value), place, {"_args_": (value.value,)})
        if type(value) is np.ndarray and value.size <= _MAX_ARRAY_SIZE:
            return self._call(np.array, place, {"_args_": (value.tolist(), str(value.dtype))})
        is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
        if is_record and not place.startswith((*_ONLY_WATCH, "callbacks")):
            fields = {x.name: getattr(value, x.name) for x in dataclasses.fields(value) if x.init}
            return self._call(type(value), place, fields)
        if selector := _selector_of(value):
            return self._reference("", selector, {}, place, "")
        return self._import(value, place, {})

    def _call(self, maker: Any, place: str, keywords: Mapping[str, Any]) -> Any:
        if selector := _selector_of(maker):
            return self._reference(place, selector, keywords, f"{place}_", "()")
        return self._import(maker, place, {**keywords, "_call_": True})

    def _import(self, target: Any, place: str, keywords: Mapping[str, Any]) -> Any:
        name = name_of(target) if _is_found_by_name(target) else f"<{name_of(target)}>"
        is_told_by_name = _is_in_a_module(target) or place.startswith(_ONLY_WATCH)
        uses = {} if is_told_by_name or not (text := fingerprint(target)) else {"_uses_": text}
        keywords = {"_name_": name, **uses, **keywords}
        return self._reference(place, _IMPORTED, keywords, f"{place}_", "()")

    def _reference(
        self, scope: str, selector: str, keywords: Mapping[str, Any], prefix: str, call: str
    ) -> Any:
        for name, value in keywords.items():
            self.entries.append(Entry(scope, selector, name, self.value(value, prefix + name)))
        return gin.config.parse_value("@" + f"{scope}/{selector}{call}".lstrip("/"))
