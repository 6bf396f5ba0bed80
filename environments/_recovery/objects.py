"""Reads and writes the objects that hold plain data, one level at a time and without pickle.

An object's *fields* are its attributes, plus its other contents under the name `ITEMS`. The fields
of a user's function are its defaults and the variables that it uses from its closure and from
users' modules. Those of a user's class include its bases, and those of a method are its function
and the object that it is bound to. An object whose fields cannot be read is *opaque*.
"""

import array
import collections
import contextlib
import enum
import functools
import importlib
import logging
import random
import re
import sys
import types
from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np

from ..._runtime import randomness
from ..._runtime.user_code import is_users_module, package_of
from ...policies.py_policy import PyPolicy
from ...specs import ArraySpec, nest
from . import values

ITEMS = "[]"
ATOMS = frozenset(
    {type(None), bool, int, float, str, bytes, *np.sctypeDict.values()} - {np.void, np.object_}
)
GENERATORS = np.random.Generator, np.random.RandomState, random.Random

_CONSTANTS = (
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType),
    *(functools.partial, property, staticmethod, classmethod, functools.cached_property, np.ufunc),
    *(enum.Enum, logging.Logger, random.SystemRandom, np.dtype, ArraySpec, nest.Structure),
    *(np.finfo, np.iinfo, re.Pattern, types.GenericAlias),
    *(gymnasium.envs.registration.EnvSpec, types.MemberDescriptorType),
)
_BUFFERS = bytearray, array.array
_CONTAINERS = collections.OrderedDict, collections.defaultdict, dict, list, set, collections.deque
_FIELDS_BY_TYPE: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_FUNCTION_PARTS = "__closure__", "__defaults__", "__kwdefaults__", "__dict__"
_GLOBAL_GENERATORS = np.random.mtrand._rand, vars(random)["_inst"]


def is_global_generator(value: object) -> bool:
    """Whether `value` is the generator behind `np.random` or `random`, which a job saves itself."""
    return any(value is generator for generator in _GLOBAL_GENERATORS)


def is_constant(value: object) -> bool:
    """Whether `value` has no state that an episode could change."""
    return isinstance(value, _CONSTANTS) or values.name_of(type(value)) is not None


def is_emulator(value: object) -> bool:
    """Whether `value` is ALE's emulator.

    Its saved state lacks the screen and the last action, which a reset renews.
    """
    return type(value).__name__ == "ALEInterface"


def _is_our_policy(value: object) -> bool:
    return isinstance(value, PyPolicy) and package_of(type(value)) == "drivetrain"


def holds_raw_data(value: object) -> bool:
    """Whether the `ITEMS` of `value` are bulk numeric data, which refers to no other object."""
    if isinstance(value, np.ndarray):
        return type(value) is np.ndarray and not value.dtype.hasobject
    if type(value) in (*_BUFFERS, np.random.SeedSequence):
        return True
    return isinstance(value, GENERATORS) or is_emulator(value) or _is_our_policy(value)


def _raw_data(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, _BUFFERS):
        return bytes(value)
    if isinstance(value, np.random.SeedSequence):
        return value.state
    if isinstance(value, np.random.Generator):  # Its seed sequence determines what it spawns.
        sequence = getattr(value.bit_generator.seed_seq, "state", None)
        return {**value.bit_generator.state, "seed_sequence": sequence}
    if isinstance(value, GENERATORS):
        return randomness.any_generator_state(value)
    if is_emulator(value):
        return value.cloneState(include_rng=True).serialize()
    return value.get_state()


def fields_of(value: Any, packages: Collection[str]) -> dict[str, Any] | None:
    """The fields of `value`; `None` if it is constant or opaque.

    Instances of ordinary classes are read only if they come from `packages` or from a user's code.
    """
    kind: type = type(value)
    if kind is types.CellType:
        with contextlib.suppress(ValueError):  # It is empty.
            return {"cell_contents": value.cell_contents}
        return {}
    if kind is types.FunctionType and is_users_module(value.__module__):
        return own_parts_of(value) | _variables_used_by(value)
    if isinstance(value, type) and is_users_module(value.__module__):
        return _fields_of_class(value)
    if kind in _FIELDS_BY_TYPE and not is_global_generator(getattr(value, "__self__", None)):
        return {name: getattr(value, name) for name in _FIELDS_BY_TYPE[kind]}
    if is_constant(value):
        return None
    if holds_raw_data(value):
        return {ITEMS: _raw_data(value)}
    if kind is np.ndarray:
        return {ITEMS: tuple(value.flat)} if value.dtype == object else None
    if isinstance(value, gymnasium.Space):
        return {"_np_random": value._np_random, "spaces": vars(value).get("spaces")}
    base = _base_of(kind)
    if base is object and not (package_of(kind) in packages or is_users_module(kind.__module__)):
        return None
    return None if base is None else attributes_of(value) | _contents(value)


def own_parts_of(function: Any) -> dict[str, Any]:
    """The closure, the defaults and the attributes of a function, as far as it has them."""
    return {name: x for name in _FUNCTION_PARTS if (x := getattr(function, name))}


def _variables_used_by(function: Any) -> dict[str, Any]:
    """The globals that a function uses: as `name` in its own module, else as `module.name`."""
    names = _names_in(function.__code__)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    imported = {name: sys.modules[name] for name in names if name in sys.modules}
    modules, seen = list((imported | used).items()), set()
    for prefix, module in modules:
        if isinstance(module, types.ModuleType) and module not in seen:
            seen.add(module)
            if is_users_module(module.__name__):
                found = {f"{prefix}.{x}": vars(module)[x] for x in names if x in vars(module)}
                used |= found
                modules += found.items()
    return used


def codes_in(code: types.CodeType) -> list[types.CodeType]:
    """A function's code, and that of the comprehensions and functions within it."""
    inner = [x for x in code.co_consts if isinstance(x, types.CodeType)]
    return [code, *(found for x in inner for found in codes_in(x))]


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> list[str]:
    return list(dict.fromkeys(name for x in codes_in(code) for name in x.co_names))


def _fields_of_class(kind: type) -> dict[str, Any]:
    fields = {
        name: x
        for name, x in vars(kind).items()
        if isinstance(x, types.FunctionType) or not name.startswith(("__", "_abc"))
    }
    if hasattr(kind, "reset") and hasattr(kind, "step"):
        # An environment's constructor has already run, and its globals may hold the other rows.
        fields.pop("__init__", None)
    return fields | {"__bases__": kind.__bases__}


def attributes_of(value: Any) -> dict[str, Any]:
    """The attributes in an object's `__dict__` and slots."""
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
    """The built-in base class that can create instances of `kind`; `None` if it is unsupported."""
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
    """Sets a field, bypassing any `__setattr__`."""
    if isinstance(target, types.FunctionType) and name not in _FUNCTION_PARTS:
        namespace, name = _namespace_of(target, name)
        namespace[name] = value
    elif name != ITEMS:
        (setattr if is_constant(target) else _set_attribute)(target, name, value)
    elif holds_raw_data(target):
        _write_raw_data(target, value)
    elif isinstance(target, np.ndarray):
        target[...] = np.fromiter(value, object, len(value)).reshape(target.shape)
    else:
        kind: type = type(target)
        base: Any = _base_of(kind)
        base.clear(target)
        if isinstance(target, dict):
            for key, item in zip(value, value[len(value) // 2 :], strict=False):
                base.__setitem__(target, key, item)
        else:
            (base.update if base is set else base.extend)(target, value)


def delete(target: Any, name: str) -> None:
    """Removes a field, if the object has it."""
    if isinstance(target, types.FunctionType) and name not in _FUNCTION_PARTS:
        namespace, name = _namespace_of(target, name)
        namespace.pop(name, None)
    elif isinstance(target, types.FunctionType) and name == "__dict__":
        vars(target).clear()
    elif isinstance(target, types.CellType) and fields_of(target, ()):
        del target.cell_contents
    elif name in attributes_of(target):
        delattr(target, name)


def _namespace_of(function: Any, field: str) -> tuple[dict[str, Any], str]:
    """The module namespace in which a function looks up `field`, and the field's name there."""
    *modules, name = field.split(".")
    namespace = function.__globals__
    for module in modules:
        if module not in namespace and module in _names_in(function.__code__):
            namespace = vars(importlib.import_module(module))  # As the function itself does.
        else:
            namespace = vars(namespace[module])
    return namespace, name


def _write_raw_data(target: Any, data: Any) -> None:
    if isinstance(target, np.ndarray):
        if target.flags.writeable:
            target[...] = data
    elif isinstance(target, _BUFFERS):
        target[:] = array.array(target.typecode, data) if type(target) is array.array else data
    elif isinstance(target, np.random.SeedSequence):
        np.random.SeedSequence.__init__(target, **data)
    elif isinstance(target, GENERATORS):
        randomness.set_any_generator_state(target, data)
        if isinstance(target, np.random.Generator) and data.get("seed_sequence"):
            _write_raw_data(target.bit_generator.seed_seq, data["seed_sequence"])
    elif is_emulator(target):
        if _raw_data(target) != data:  # Restoring its state would wipe the last action.
            target.restoreState(type(target.cloneState())(data))
    else:
        target.set_state(data)


def _set_attribute(target: Any, name: str, value: Any) -> None:
    descriptor = getattr(type(target), name, None)
    if isinstance(descriptor, types.MemberDescriptorType | types.GetSetDescriptorType):
        descriptor.__set__(target, value)
    else:
        vars(target)[name] = value


def detail_of(value: Any) -> Any:
    """What `made_from` needs besides the class. Raises `TypeError` if `value` can't be remade."""
    if isinstance(value, type) or is_emulator(value) or _is_our_policy(value):
        raise TypeError("Its fields are only a part of it.")
    if isinstance(value, np.ndarray):
        return value.shape if value.dtype.hasobject else value.copy("K")
    if isinstance(value, array.array):
        return value.typecode, bytes(value)
    if holds_raw_data(value):
        return _raw_data(value)
    return value.maxlen if isinstance(value, collections.deque) else None


def made_from(kind: Any, detail: Any) -> Any:
    """A new object, whose fields the caller then writes. No constructor of a user's class runs."""
    if kind is np.ndarray:
        return detail.copy("K") if isinstance(detail, np.ndarray) else np.empty(detail, object)
    if kind is array.array:
        return array.array(*detail)
    if kind is bytearray:
        return bytearray(detail)
    if kind is types.CellType:
        return types.CellType()
    if kind is np.random.SeedSequence:
        return np.random.SeedSequence(**detail)
    if issubclass(kind, GENERATORS):
        _write_raw_data(made := randomness.generator_for(kind, detail), detail)
        return made
    base: Any = _base_of(kind)
    if base is None:
        raise ValueError(f"{kind.__name__} holds more than plain data.")
    made = base.__new__(kind)
    if base is collections.deque:
        base.__init__(made, (), detail)
    return made


def name_of(value: Any) -> str:
    """`module:name` of a class, a function or an enum's member; a `TypeError` if it has none."""
    if value is types.CellType:
        return "types:CellType"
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
        return functools.reduce(getattr, path.split("."), sys.modules[module])
    except (KeyError, AttributeError):
        raise ValueError(f"{name} is not loaded.") from None
