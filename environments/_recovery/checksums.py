"""Checksums of arbitrary objects, to detect changes in those that cannot be saved.

A checksum covers the state that the object reports to `pickle`. Nothing is pickled or stored.
"""

import collections
import functools
import gc
import inspect
import io
import itertools
import multiprocessing.connection
import multiprocessing.process
import re
import socket
import subprocess
import sys
import threading
import types
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from concurrent import futures
from typing import Any

import numpy as np

from ..._runtime.user_code import is_users_module, package_of
from . import objects, values
from .objects import ATOMS

# The state of these objects lies outside the process or in another thread, so it is skipped.
_HANDLES = (
    *(io.RawIOBase, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper),
    *(np.memmap, socket.socket, subprocess.Popen, threading.Thread, futures.Executor),
    *(multiprocessing.connection.Connection, multiprocessing.process.BaseProcess),
)
_GRAPH_LIBRARIES = "tensorflow", "keras", "tf_keras"  # Their objects change when first called.
_NAMED = type, types.FunctionType, types.ModuleType, types.CodeType
_SEQUENCES = tuple, list, collections.deque


def checksum(value: object, paths: Mapping[int, str]) -> int:
    """A checksum of `value`, which is the same in every process for equal contents.

    Args:
        paths: The paths of objects that are checked separately, by `id`. Only the path of such an
            object enters the checksum.
    """
    total, waiting, seen = 0, [value], dict[int, object]()
    parts: Iterable[Any]
    with warnings.catch_warnings(action="ignore"):  # Pickling some iterators is deprecated.
        while waiting:
            item = waiting.pop()
            if id(item) in seen:
                data, parts = b"", ()
            elif id(item) in paths and item is not value and not values.name_of(type(item)):
                data, parts = paths[id(item)].encode(), ()
            else:
                data, parts = _contents(item, paths)
                if parts and type(item) is not tuple and not values.name_of(type(item)):
                    seen[id(item)] = item  # Holding it keeps its `id` from being used again.
            total = zlib.crc32(data, total)
            waiting += parts
    return total


def _contents(value: Any, paths: Mapping[int, str]) -> tuple[Any, Iterable[Any]]:
    """The bytes that stand for the object itself, and the objects that it holds."""
    kind: type = type(value)
    name = kind.__name__.encode()
    if kind in ATOMS:
        return value if kind is bytes else repr(value).encode(errors="replace"), ()
    if kind is np.ndarray:
        if value.dtype.hasobject:
            return name, [value.shape, value.ravel().tolist()]
        return np.ascontiguousarray(value).reshape(-1).view(np.uint8).data, [value.shape]
    if kind in _SEQUENCES:
        if ATOMS.issuperset(map(type, value)):
            return repr(list(value)).encode(errors="replace"), ()
        return name, [*value, len(value)]
    if kind is dict:
        return name, [(*value, *value.values())]
    if kind in (set, frozenset):
        return name, [sorted(checksum(item, paths) for item in value)]
    if value_name := values.name_of(kind):
        return name, [values.arguments_of(value_name, value)]
    if kind is types.FunctionType and is_users_module(value.__module__):
        return value.__qualname__.encode(), list(objects.own_parts_of(value).values())
    if kind in (types.MethodType, types.BuiltinMethodType, types.CellType, functools.partial):
        return name, list((objects.fields_of(value, ()) or {}).values())
    if isinstance(value, _NAMED):
        return str(getattr(value, "__qualname__", getattr(value, "__name__", ""))).encode(), ()
    if objects.is_constant(value):
        return re.sub(r"0x\w+", "", repr(value)).encode(errors="replace"), ()
    return name, _state_of(value)


def _state_of(value: Any) -> list[Any]:
    kind: type = type(value)
    if hasattr(kind, "cache_info"):  # A cached function without arguments holds a singleton.
        is_singleton = value.cache_info().currsize and not inspect.signature(value).parameters
        return [value()] if is_singleton else []
    if hasattr(kind, "get_weights"):
        return [value.get_weights()]
    if package_of(kind) in _GRAPH_LIBRARIES:
        return [value.numpy()] if hasattr(kind, "numpy") else []
    if isinstance(value, _HANDLES) or _is_native(kind) or objects.is_global_generator(value):
        return []
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return _state_of_unpicklable(value)
    parts = [] if isinstance(reduced, str) else reduced[1:5]
    return [
        list(part) if number >= 2 and isinstance(part, Iterator) else _without_caches(kind, part)
        for number, part in enumerate(parts)
    ]


def _without_caches(kind: type, state: Any) -> Any:
    """A pickled state, as it would be if no cached property, and no `_cache`, had been filled."""
    if type(state) is tuple:
        return [x for x in (_without_caches(kind, part) for part in state) if x is not None]
    if type(state) is not dict:
        return state
    caches = (
        x for x in state if isinstance(getattr(kind, str(x), None), functools.cached_property)
    )
    left_out = {"_cache", *caches}
    return {name: value for name, value in state.items() if name not in left_out} or None


def _state_of_unpicklable(value: Any) -> list[Any]:
    """What an object that cannot be pickled holds, as far as Python shows that."""
    if isinstance(value, types.GeneratorType):
        place = getattr(value.gi_frame, "f_lasti", None)
        held = [x for x in gc.get_referents(value) if not isinstance(x, types.FrameType)]
        return [place, *held]
    if isinstance(value, itertools.count):
        return [repr(value)]
    if package_of(type(value)) in sys.stdlib_module_names:
        return gc.get_referents(value)
    return [objects.attributes_of(value)]


@functools.cache
def _is_native(kind: type) -> bool:
    """Whether the class is from a compiled extension other than NumPy, such as a physics engine."""
    if package_of(kind) in (*sys.stdlib_module_names, "numpy"):
        return False
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ != "__main__" and not str(file).endswith(".py")
