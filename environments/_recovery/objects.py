"""Reads and writes the objects that hold plain data, one level at a time and without pickle.

An object's *fields* are its attributes, and under the name `ITEMS` whatever else it contains. A
user's function has its defaults and the variables that it uses from its closure and its module, a
user's class has its bases, and a method has its function and the object that it is bound to.
"""

import collections
import contextlib
import datetime
import enum
import functools
import logging
import pathlib
import random
import re
import sys
import sysconfig
import types
from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np

from ..._moved import current_name
from ..._runtime import randomness
from ...specs import ArraySpec, nest

ITEMS = "[]"
ATOMS = frozenset(
    {type(None), bool, int, float, str, bytes, *np.sctypeDict.values()} - {np.void, np.object_}
)
GENERATORS = np.random.Generator, np.random.RandomState, random.Random

_CONSTANTS = (
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType),
    *(functools.partial, property, staticmethod, classmethod, functools.cached_property, np.ufunc),
    *(enum.Enum, range, slice, complex, pathlib.PurePath, datetime.date, datetime.timedelta),
    *(logging.Logger, random.SystemRandom, np.dtype, ArraySpec, nest.Structure),
    *(np.finfo, np.iinfo, re.Pattern, types.GenericAlias),
    *(gymnasium.envs.registration.EnvSpec, types.MemberDescriptorType),
)
_CONTAINERS = collections.OrderedDict, collections.defaultdict, dict, list, set, collections.deque
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_FUNCTION_PARTS = "__closure__", "__defaults__", "__kwdefaults__", "__dict__"
_GLOBAL_GENERATORS = np.random.mtrand._rand, vars(random)["_inst"]  # A job saves these itself.
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def package_of(kind: type) -> str:
    """The top-level package that defines a class."""
    return kind.__module__.partition(".")[0]


def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    is_ours = str(module).startswith("drivetrain.")
    return module == "__main__" or not (file is None or is_ours or file.startswith(_LIBRARIES))


def is_constant(value: object) -> bool:
    """Whether it has no state that an episode could change."""
    return isinstance(value, _CONSTANTS)


def is_emulator(value: object) -> bool:
    """Whether it is ALE's. Its state lacks the screen and the last action, which a reset renews."""
    return type(value).__name__ == "ALEInterface"


def holds_raw_data(value: object) -> bool:
    """Whether its `ITEMS` are numbers in bulk, which refer to no other object."""
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    return isinstance(value, GENERATORS) or is_emulator(value)


def fields_of(value: Any, packages: Collection[str]) -> dict[str, Any] | None:
    """`None` if it is constant or opaque. Only `packages` and users' code are looked into."""
    kind: type = type(value)
    if kind is np.ndarray:
        return {ITEMS: tuple(value.flat) if value.dtype.hasobject else value}
    if kind is types.CellType:
        with contextlib.suppress(ValueError):  # It is empty.
            return {"cell_contents": value.cell_contents}
        return {}
    if kind is types.FunctionType and _is_users(value.__module__):
        used = [name for name in _names_in(value.__code__) if name in value.__globals__]
        parts = {name: x for name in _FUNCTION_PARTS if (x := getattr(value, name))}
        return parts | {name: value.__globals__[name] for name in used}
    if isinstance(value, type) and _is_users(value.__module__):
        return _fields_of_class(value)
    if kind in _PARTS and not any(getattr(value, "__self__", 0) is x for x in _GLOBAL_GENERATORS):
        return {name: getattr(value, name) for name in _PARTS[kind]}
    if is_constant(value):
        return None
    if isinstance(value, GENERATORS):
        return {ITEMS: randomness.any_generator_state(value)}
    if is_emulator(value):
        return {ITEMS: value.cloneState(include_rng=True).serialize()}
    if isinstance(value, gymnasium.Space):
        return {"_np_random": value._np_random, "spaces": vars(value).get("spaces")}
    base = _base_of(kind)
    if base is object and not (package_of(kind) in packages or _is_users(kind.__module__)):
        return None
    return None if base is None else attributes_of(value) | _contents(value)


def _names_in(code: types.CodeType) -> list[str]:
    """Those in its comprehensions and inner functions too."""
    inner = [x for x in code.co_consts if isinstance(x, types.CodeType)]
    return [*code.co_names, *(name for x in inner for name in _names_in(x))]


def _fields_of_class(kind: type) -> dict[str, Any]:
    fields = {
        name: x
        for name, x in vars(kind).items()
        if isinstance(x, types.FunctionType) or not name.startswith(("__", "_abc"))
    }
    if hasattr(kind, "reset") and hasattr(kind, "step"):
        fields.pop("__init__", None)  # An environment's has run, and may lead to the other rows.
    return fields | {"__bases__": kind.__bases__}


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and its slots."""
    kind: type = type(value)
    slots = {name: getattr(value, name) for name in _slots(kind) if hasattr(value, name)}
    return {**getattr(value, "__dict__", {}), **slots}


def _contents(value: Any) -> dict[str, Any]:
    if isinstance(value, collections.defaultdict):
        return {ITEMS: (*value, *value.values()), "default_factory": value.default_factory}
    if isinstance(value, dict):
        return {ITEMS: (*value, *value.values())}
    return {ITEMS: tuple(value)} if isinstance(value, _CONTAINERS) else {}


@functools.cache
def _base_of(kind: type) -> type | None:
    """The built-in class that lays its instances out, if we know that one."""
    for base in (*_CONTAINERS, types.SimpleNamespace):
        if issubclass(kind, base):
            return base
    with contextlib.suppress(TypeError):  # Its instances are made in C, or are abstract.
        if kind is not object and not hasattr(kind, "__del__"):
            object.__new__(kind)
            return object
    return None


@functools.cache
def _slots(kind: type) -> list[str]:
    members = [
        item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items()
    ]
    return [name for name, x in members if isinstance(x, types.MemberDescriptorType)]


def write(target: Any, name: str, value: Any) -> None:
    """Sets a field, past any `__setattr__`."""
    if isinstance(target, types.FunctionType) and name not in _FUNCTION_PARTS:
        target.__globals__[name] = value
    elif name != ITEMS:
        (setattr if is_constant(target) else _set_attribute)(target, name, value)
    elif isinstance(target, GENERATORS):
        randomness.set_any_generator_state(target, value)
    elif is_emulator(target):
        target.restoreState(type(target.cloneState())(value))
    elif isinstance(target, np.ndarray) and target.dtype.hasobject:
        target[...] = np.fromiter(value, object, len(value)).reshape(target.shape)
    elif isinstance(target, np.ndarray):
        if target.flags.writeable:
            target[...] = value
    else:
        kind: type = type(target)
        base: Any = _base_of(kind)
        base.clear(target)
        if isinstance(target, dict):
            for key, item in zip(value, value[len(value) // 2 :], strict=False):
                base.__setitem__(target, key, item)
        else:
            (base.update if base is set else base.extend)(target, value)


def _set_attribute(target: Any, name: str, value: Any) -> None:
    descriptor = getattr(type(target), name, None)
    if isinstance(descriptor, types.MemberDescriptorType | types.GetSetDescriptorType):
        descriptor.__set__(target, value)
    else:
        vars(target)[name] = value


def recipe_for(value: Any) -> tuple[str, Any]:
    """What `made_from` needs. That is all of a generator or an array of numbers."""
    if isinstance(value, gymnasium.Space | type | types.FunctionType | types.CellType):
        raise TypeError("Its fields are only a part of it.")
    detail: Any = value.maxlen if isinstance(value, collections.deque) else None
    if isinstance(value, np.ndarray):
        detail = value.shape if value.dtype.hasobject else value.copy("K")
    elif isinstance(value, GENERATORS):
        detail = randomness.any_generator_state(value)
    return name_of(type(value)), detail


def made_from(name: str, detail: Any) -> Any:
    """An object that may wait for its fields. No constructor of a user's class runs."""
    kind = named(name)
    if kind is np.ndarray:
        return detail.copy("K") if isinstance(detail, np.ndarray) else np.empty(detail, object)
    if issubclass(kind, GENERATORS):
        return randomness.generator_for(kind, detail)
    base: Any = _base_of(kind)
    if base is None:
        raise ValueError(f"{name} holds more than plain data.")
    made = base.__new__(kind)
    if base is collections.deque:
        base.__init__(made, (), detail)
    return made


def name_of(value: Any) -> str:
    """`module:name` of a class, a function or an enum's member; a `TypeError` if it has none."""
    owner = type(value) if isinstance(value, enum.Enum) else value
    name = f"{getattr(owner, '__module__', '')}:{getattr(owner, '__qualname__', '')}"
    name += "" if owner is value else f".{value.name}"
    with contextlib.suppress(ValueError):
        if named(name) is value:
            return name
    raise TypeError("It cannot be found by its name.")


def named(name: str) -> Any:
    """The inverse of `name_of`. Nothing is imported."""
    module, _, path = name.partition(":")
    try:
        return functools.reduce(getattr, path.split("."), sys.modules[current_name(module)])
    except (KeyError, AttributeError):
        raise ValueError(f"{name} is not loaded.") from None
