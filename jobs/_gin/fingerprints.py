"""Tells apart objects that have one name, such as two lambdas, by the settings in them."""

import contextlib
import dataclasses
import functools
import inspect
import numbers
import sysconfig
import types
import zlib
from argparse import Namespace
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np

from .code_reading import Read, assigned_by, reads_of

_SCALARS = numbers.Number, str, bytes, type(None), np.generic, range, date, timedelta
_CONTAINERS = Mapping, list, tuple, set, frozenset
_CHANGES = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}
_LIBRARIES = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
_MAX_LENGTH = 200
_MAX_DEPTH = 6


def fingerprint(target: Any) -> str:
    """A text that is the same in every process, and differs if a number or a name in it does.

    For a function, it lists the constants, the operators, the names, and the variables from outside
    with their values. For another object, it lists the data among its attributes.
    """
    text = ", ".join(_parts(target, _MAX_DEPTH))
    if len(text) <= _MAX_LENGTH:
        return text
    return f"{text[:_MAX_LENGTH]}... {zlib.crc32(text.encode(errors='replace')):08x}"


def is_in_a_script(target: Any) -> bool:
    """Whether the program that was started defines it, also as `multiprocessing` starts it anew."""
    return getattr(target, "__module__", "") in ("__main__", "__mp_main__")


def _has_only_a_local_name(target: Any) -> bool:
    return "<" in getattr(target, "__qualname__", "") or is_in_a_script(target)


def _is_own_method(target: Any) -> bool:
    code = getattr(target, "__code__", None) if inspect.ismethod(target) else None
    return code is not None and not code.co_filename.startswith(_LIBRARIES)


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "__array__")


def _is_data(value: Any) -> bool:
    kinds = *_SCALARS, *_CONTAINERS, Namespace, types.SimpleNamespace
    is_record = dataclasses.is_dataclass(type(value))
    return isinstance(value, kinds) or is_record or _is_array(value) or _is_path(value)


def _is_path(value: Any) -> bool:
    return hasattr(type(value), "__fspath__")


def _parts(target: Any, depth: int) -> list[str]:
    if inspect.isfunction(target) or _is_own_method(target):
        defaults = [*(target.__defaults__ or ()), *(target.__kwdefaults__ or {}).values()]
        reads = [*(Read("", x) for x in defaults), *reads_of(target, _is_a_part)]
        texts = [_read_text(read, depth) for read in reads]
        return [text for text in texts if text not in ("None", repr(target.__doc__))]
    if isinstance(target, type):
        return _class_parts(target)
    if isinstance(target, (*_SCALARS, *_CONTAINERS)) or _is_array(target):
        return [_text(target, depth)]
    if hasattr(target, "get_config") and hasattr(target, "weights"):  # Keras numbers its names.
        layers = getattr(target, "layers", None) or ()
        if layers:
            return [f"{type(x).__name__}({', '.join(_parts(x, depth))})" for x in layers]
        with contextlib.suppress(NotImplementedError):
            return _fields({**target.get_config(), "name": None}, depth)
        return []
    owner = getattr(target, "__self__", target)
    slots = {x: getattr(owner, x, None) for x in getattr(type(owner), "__slots__", ())}
    return _fields(slots | dict(getattr(owner, "__dict__", {})), depth)


def _is_a_part(whole: Any, name: str) -> bool:
    """Whether the attribute can stand for it, as `args.rate` can and `grid.copy` cannot."""
    is_method = inspect.isroutine(getattr(whole, name)) and name not in _CHANGES
    return not (_is_array(whole) or (is_method and _is_data(whole)))


def _class_parts(target: type) -> list[str]:
    """Its own numbers and texts, and those that it reads. A container may be a shared tally."""
    classes = filter(_has_only_a_local_name, target.__mro__)
    members = [(name, x) for cls in classes for name, x in vars(cls).items()]
    methods = [x for _, x in members if inspect.isfunction(x)]
    changed = {name for method in methods for name in assigned_by(method.__code__)}
    reads = [Read(name, x) for name, x in members]
    reads += [read for method in methods for read in reads_of(method, _is_a_part)]
    kept = [x for x in reads if isinstance(x.value, (*_SCALARS, tuple)) and x.value is not None]
    kept = [x for x in kept if x.name and x.last_name not in changed and "__" not in x.name]
    return list(dict.fromkeys(_read_text(read, 2) for read in kept))


def _fields(fields: Mapping[str, Any], depth: int) -> list[str]:
    """A private container is taken for a cache."""
    return [
        f"{name}={_text(x, depth)}"
        for name, x in fields.items()
        if x is not None
        and (isinstance(x, (*_SCALARS, tuple)) or (_is_data(x) and not name.startswith("_")))
    ]


def _read_text(read: Read, depth: int) -> str:
    if read.value is Read:
        return read.name
    text = _text(read.value, depth)
    return read.name if text == read.last_name else f"{read.name}={text}".removeprefix("=")


def _text(value: Any, depth: int) -> str:
    if isinstance(value, _SCALARS) or _is_path(value):
        return repr(value)
    name: str = getattr(value, "__name__", type(value).__name__)
    if _is_array(value):
        with contextlib.suppress(NotImplementedError, TypeError, ValueError):  # It is symbolic.
            array = np.asarray(value)
            cells = np.array(_text(array.tolist(), 3)) if array.dtype.hasobject else array
            return f"array{array.shape} {zlib.crc32(cells.tobytes()):08x}"
        return name
    if not depth:
        return name
    if isinstance(value, functools.partial):
        return _text((value.func, *value.args, value.keywords), depth - 1)
    if isinstance(value, Mapping):
        return f"{{{', '.join(': '.join(_text(x, depth - 1) for x in y) for y in value.items())}}}"
    if isinstance(value, _CONTAINERS):
        items = [_text(item, depth - 1) for item in value]
        return f"({', '.join(items if isinstance(value, list | tuple) else sorted(items))})"
    is_code = inspect.isroutine(value) or inspect.ismodule(value)
    if is_code and not (_has_only_a_local_name(value) or _is_own_method(value)):
        return name
    parts = _parts(value, depth - 1)
    return f"{name}({', '.join(parts)})" if parts else name
