"""Turns a job's Python arguments into gin bindings, so that both are stored and compared alike."""

import contextlib
import dataclasses
import enum
import functools
import inspect
import math
import sys
from collections.abc import Collection, Mapping
from pathlib import PurePath
from typing import Any

import gin
import numpy as np

from ..._runtime.registration import REGISTRY, Entry, RemembersArguments
from ..._runtime.user_code import is_script, package_of
from ...environments._recovery import values
from ...environments._recovery.checksums import checksum
from .. import imported  # noqa: F401 - It registers what the bindings refer to.
from .._loop.config import ROLES, TRAIN, JobConfig, Role

_IMPORTED = "drivetrain.imported"
_LITERALS = bool, int, float, complex, str, bytes, type(None)
_MAX_ARRAY_SIZE = 1000
_MAX_TEXT = 30_000  # A gin file is limited in size.


def of_job(
    config: JobConfig, from_gin: Collection[str], agent: object
) -> tuple[list[Entry], list[Entry]]:
    """Two lists of bindings for the arguments that `train` was passed: main and further.

    One of our agents is written as its class and constructor arguments, so a lambda that built it
    is not needed again. An importable factory may do more than call the class, so the factory
    itself is written. The class and its arguments then go into the further bindings, which serve to
    compare runs and to rebuild the policy, but not to repeat the run.
    """
    main, further = _Writer(), _Writer()
    for name, role in ROLES.items():
        value, main.role = getattr(config, name), role
        if name == "agent" and isinstance(agent, RemembersArguments):
            factory = getattr(value, "func", value)
            is_whole = len(arguments_of(agent)) == len(arguments_of(agent, every=True))
            if name in from_gin or (factory is not type(agent) and _is_in_a_module(factory)):
                further.add_agent(agent)
            elif is_whole or factory is type(agent):
                main.add_agent(agent, every=True)
                continue
            else:
                further.add_agent(agent)
        if name not in (*from_gin, "loggers"):
            main.entries.append(Entry("", TRAIN, name, main.value(value, name)))
    return main.entries, further.entries


def arguments_of(agent: object, *, every: bool = False) -> dict[str, Any]:
    """The constructor arguments of one of our agents, without the specs and the seed.

    Args:
        every: Whether to include arguments that only a user's subclass takes. Such an argument may
            be a secret that a lambda has read.
    """
    if not isinstance(agent, RemembersArguments):
        return {}
    ours = next(cls for cls in type(agent).__mro__ if package_of(cls) == "drivetrain")
    known = inspect.signature(ours).parameters
    passed = list(agent.passed_arguments().items())[2:]
    return {name: x for name, x in passed if name != "seed" and (every or name in known)}


def name_of(target: Any) -> str:
    """`module:name` of a class or function, also inside a partial; else of an object's class."""
    while isinstance(target, functools.partial):
        target = target.func
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{'__main__' if is_script(named.__module__) else named.__module__}:{named.__qualname__}"


def _is_found_by_name(target: Any) -> bool:
    module, _, path = name_of(target).partition(":")
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found is target or (inspect.ismethod(found) and found == target)


def _is_in_a_module(target: Any) -> bool:
    return _is_found_by_name(target) and not name_of(target).startswith("__main__:")


def _selector_of(target: Any) -> str | None:
    """The gin name of `target`, if a new process gets the same name by importing its module."""
    found = (name for name, known in REGISTRY.items() if known.wrapper is target)
    return next(found, None) if _is_in_a_module(target) else None


def _data_to_checksum(value: Any) -> Any:
    """The data to checksum for a table, a long list or a Keras layer; `None` for other objects."""
    kind = type(value)
    # Leave out a Keras layer's name, which holds a counter.
    if hasattr(kind, "get_config") and hasattr(kind, "weights"):
        if layers := getattr(value, "layers", None):
            return [(type(layer).__name__, _data_to_checksum(layer)) for layer in layers]
        with contextlib.suppress(NotImplementedError):
            config = value.get_config()
            return {x: y for x, y in config.items() if x != "name" and not isinstance(y, dict)}
    is_data = kind in (str, bytes, list, tuple, dict, set, frozenset) or hasattr(kind, "__array__")
    return value if is_data or values.name_of(kind) else None


class _Writer:
    """Gathers bindings. An object's arguments are bound in a scope named after its place."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.role = Role.FIXED  # The role of the argument that is being written.

    def add_agent(self, agent: RemembersArguments, *, every: bool = False) -> None:
        keywords = arguments_of(agent, every=every)
        if selector := _selector_of(type(agent)):
            reference = self._reference(agent.gin_scope, selector, keywords, prefix="", call="")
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
        if is_record and self.role is Role.FIXED:
            fields = {x.name: getattr(value, x.name) for x in dataclasses.fields(value) if x.init}
            return self._call(type(value), place, fields)
        if selector := _selector_of(value):
            return self._reference(scope="", selector=selector, keywords={}, prefix=place, call="")
        return self._import(value, place, {})

    def _call(self, maker: Any, place: str, keywords: Mapping[str, Any]) -> Any:
        if selector := _selector_of(maker):
            return self._reference(place, selector, keywords, prefix=f"{place}_", call="()")
        return self._import(maker, place, {**keywords, "_call_": True})

    def _import(self, target: Any, place: str, keywords: Mapping[str, Any]) -> Any:
        name = name_of(target) if _is_found_by_name(target) else f"<{name_of(target)}>"
        data = None if self.role is Role.WATCHES else _data_to_checksum(target)
        uses = {} if data is None else {"_uses_": f"checksum {checksum(data, {}):08x}"}
        keywords = {"_name_": name, **uses, **keywords}
        return self._reference(place, _IMPORTED, keywords, prefix=f"{place}_", call="()")

    def _reference(
        self, scope: str, selector: str, keywords: Mapping[str, Any], prefix: str, call: str
    ) -> Any:
        for name, value in keywords.items():
            self.entries.append(Entry(scope, selector, name, self.value(value, prefix + name)))
        return gin.config.parse_value("@" + f"{scope}/{selector}{call}".lstrip("/"))
