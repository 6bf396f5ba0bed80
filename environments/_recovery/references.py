"""Encodes values as nests that a checkpoint can hold, and keeps shared objects shared.

a number, text, bytes or None           itself
a tuple                                 a tuple of these
{"value": name, "arguments": ...}       a date, a decimal or another of `values`
{"dtype": name}                         a NumPy dtype
{"known": path}                         an object that the environment was built with
{"made": n}                             an object created since then: entry n of the table
{"shared": id}                          an object that another row has saved, or one of its layers
{"named": "module:name"}                a class, a function or an enum's member
{"function": path, "code": n, ...}      a function that the known function at that path has made
{"method": function, "self": ...}       a method, with the object that it is bound to
{"partial": ...}                        a `functools.partial`
{"tuple": class, "items": ...}          a named tuple or a frozen set
{"view": base, ...}                     a part of another array

An entry of the table is `(class, detail, fields, id)`. A class is `module:name`, or a node.
"""

import contextlib
import enum
import functools
import os
import secrets
import types
from collections.abc import Collection, Container, Mapping
from typing import Any

import gymnasium
import numpy as np

from ...specs import Nest
from . import objects, tables, values
from .objects import ATOMS

_TABLE = "a pandas table"
_NAMED = type, types.FunctionType, enum.Enum
_NONCE = secrets.randbits(32)


def this_process() -> int:
    """A number that tells this process from others, whose objects may have the same `id`."""
    return _NONCE << 30 | os.getpid()


class Encoder:
    """Encodes values. A value that holds an opaque object raises `TypeError`.

    Args:
        known: The objects that the environment was built with, by their paths.
        paths: The inverse, by their `id`.
        packages: See `fields_of`.
        elsewhere: The `id` of each object that another row saves.

    Attributes:
        table: An entry for each object that is not known.
        made: Those objects by their `id`. Holding them keeps any `id` from being used again.
        referred: The paths of the known objects that the values hold.
    """

    def __init__(
        self,
        known: Mapping[str, Any],
        paths: Mapping[int, str],
        packages: Collection[str],
        elsewhere: Container[int],
    ) -> None:
        self.table: list[Nest] = []
        self.made: dict[int, object] = {}
        self.referred: set[str] = set()
        self._known, self._paths = known, paths
        self._packages, self._elsewhere = packages, elsewhere
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any) -> Nest:
        """The node for `value`. If encoding fails, the table is left as it was."""
        size = len(self.table)
        try:
            return self._encode(value)
        except (TypeError, RecursionError) as error:
            for *_, key in self.table[size:]:
                del self._numbers[key], self.made[key]
            del self.table[size:]
            raise TypeError(str(error)) from None

    def _encode(self, value: Any) -> Nest:
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is tuple:
            return value if ATOMS.issuperset(map(type, value)) else tuple(map(self._encode, value))
        if isinstance(value, np.dtype) and value.names is None:
            return {"dtype": value.str}
        if name := values.name_of(kind):
            return {"value": name, "arguments": self._encode(values.arguments_of(name, value))}
        # Prefer a name to a path, which may lead through objects that were built at random.
        if isinstance(value, _NAMED):
            with contextlib.suppress(TypeError):
                return {"named": objects.name_of(value)}
        if id(value) in self._paths:
            self.referred.add(self._paths[id(value)])
            return {"known": self._paths[id(value)]}
        if id(value) in self._elsewhere:
            return {"shared": id(value)}
        if objects.is_constant(value):
            return self._constant(value)
        if isinstance(value, tuple | frozenset):
            return {"tuple": self._class(kind), "items": self._encode(tuple(value))}
        if kind is np.ndarray and is_view(value):
            offset = value.ctypes.data - value.base.ctypes.data
            layout = value.dtype.str, value.shape, offset, value.strides
            return {"view": self._encode(value.base), "layout": layout}
        if id(value) not in self._numbers:
            self._add(value)
        return {"made": self._numbers[id(value)]}

    def _class(self, kind: type) -> Nest:
        try:
            return objects.name_of(kind)
        except TypeError:  # It is defined in a function, or in a script that a worker did not run.
            return self._encode(kind)

    def _constant(self, value: Any) -> Nest:
        if type(value) is types.MethodType:
            return {"method": self._encode(value.__func__), "self": self._encode(value.__self__)}
        if type(value) is functools.partial:
            return {"partial": self._encode((value.func, value.args, value.keywords))}
        try:
            return {"named": objects.name_of(value)}
        except TypeError:
            if (origin := self._origins.get(id(getattr(value, "__code__", None)))) is None:
                raise
        parts = {name: self._encode(x) for name, x in objects.own_parts_of(value).items()}
        return {"function": origin[0], "code": origin[1], "parts": parts}

    @functools.cached_property
    def _origins(self) -> dict[int, tuple[str, int]]:
        """By each code object's `id`: its known function's path, and its index in `codes_in`."""
        return {
            id(code): (path, number)
            for path, function in self._known.items()
            if type(function) is types.FunctionType
            for number, code in enumerate(objects.codes_in(function.__code__))
        }

    def _add(self, value: Any) -> None:
        encoded: dict[str, Nest] = {}
        fields = objects.fields_of(value, self._packages)
        if isinstance(value, gymnasium.Space):  # `fields_of` gives too little to make a new space.
            fields = objects.attributes_of(value)
        if fields is not None:
            entry = self._class(type(value)), objects.detail_of(value), encoded, id(value)
        elif (parts := tables.parts_of(value)) is not None:
            entry, fields = (_TABLE, self._encode(parts), encoded, id(value)), {}
        else:
            raise TypeError(f"A {type(value).__name__} is opaque.")
        self._numbers[id(value)], self.made[id(value)] = len(self.table), value
        self.table.append(entry)
        if not objects.holds_raw_data(value):
            encoded |= {name: self._encode(field) for name, field in fields.items()}


def is_view(array: Any) -> bool:
    """Whether an array of numbers lies within another, its `base`."""
    base = array.base
    is_plain = type(base) is np.ndarray and base.flags.forc and base.dtype.kind in "biuf"
    return is_plain and array.dtype.kind in "biuf" and array.size > 0


class Decoder:
    """The inverse of an `Encoder`.

    Args:
        state: A dict with the encoder's "table", and the "process" that the encoder ran in.
        known: See `Encoder`, also for `paths` and `packages`.
        made: The objects that this restore has made so far, by their process and their `id` there.
            An object that is already in it gets its saved fields, and is not made again.
        reuses: Whether the environment already holds equivalents of the saved objects, as after a
            replay. They are then updated in place, since an opaque engine may refer to them.
    """

    def __init__(
        self,
        state: Nest,
        known: Mapping[str, Any],
        paths: Mapping[int, str],
        packages: Collection[str],
        made: dict[Any, Any],
        *,
        reuses: bool = False,
    ) -> None:
        self._table, self._process = state["table"], state["process"]
        self._known, self._packages, self._made = known, packages, made
        self._decoded: dict[int, object] = {}
        self._claimed_ids = {*paths, *map(id, made.values())} if reuses else None

    def decode(self, node: Nest, present: Any = None) -> Any:
        """The value of a node. `present` is what the environment has in its place now."""
        match node:
            case tuple():
                if ATOMS.issuperset(map(type, node)):
                    return node
                is_alike = isinstance(present, tuple) and len(present) == len(node)
                return tuple(map(self.decode, node, present if is_alike else [None] * len(node)))
            case {"made": number}:
                if number not in self._decoded:
                    self._make(number, present)
                return self._decoded[number]
            case {"known": path}:
                return self._find(path)
            case {"shared": key}:
                if (self._process, key) not in self._made:
                    raise ValueError("It belongs to a row in another process.")
                return self._made[self._process, key]
            case {"value": name, "arguments": arguments}:
                return values.made_from(name, self.decode(arguments))
            case {"dtype": name}:
                return np.dtype(name)
            case {"named": name}:
                return objects.named(name)
            case {"function": path, "code": number, "parts": parts}:
                return self._function(self._find(path), number, parts)
            case {"method": function, "self": owner}:
                return types.MethodType(self.decode(function), self.decode(owner))
            case {"partial": parts}:
                function, arguments, keywords = self.decode(parts)
                return functools.partial(function, *arguments, **keywords)
            case {"tuple": name, "items": items}:
                kind = self._class(name)
                base: Any = tuple if issubclass(kind, tuple) else frozenset
                return base.__new__(kind, self.decode(items, present))
            case {"view": base, "layout": (dtype, shape, offset, strides)}:
                memory = self.decode(base, getattr(present, "base", None)).reshape(-1, order="A")
                return np.ndarray(shape, dtype, memory, offset, strides)
        return node

    def _find(self, path: str) -> Any:
        if path not in self._known:
            raise ValueError("It refers to an object that the environment is no longer built with.")
        return self._known[path]

    def _class(self, node: Nest) -> Any:
        return objects.named(node) if isinstance(node, str) else self.decode(node)

    def _function(self, maker: Any, number: int, parts: Nest) -> Any:
        code = objects.codes_in(maker.__code__)[number]
        own = {name: self.decode(node) for name, node in parts.items()}
        function = types.FunctionType(code, maker.__globals__, closure=own.pop("__closure__", None))
        for name, value in own.items():
            objects.write(function, name, value)
        return function

    def _make(self, number: int, present: Any) -> None:
        name, detail, fields, key = self._table[number]
        if name == _TABLE:
            table = tables.made_from(self.decode(detail))
            self._decoded[number] = self._made[self._process, key] = table
            return
        kind, target = self._class(name), self._made.get((self._process, key))
        if self._can_reuse(present, kind, detail):
            target = present
        fresh = objects.made_from(kind, detail)
        target = self._decoded[number] = fresh if target is None else target
        self._made[self._process, key] = target
        if self._claimed_ids is not None:
            self._claimed_ids.add(id(target))
        before = {} if target is fresh else objects.fields_of(target, self._packages) or {}
        if objects.holds_raw_data(target):
            if target is not fresh:
                data = objects.fields_of(fresh, ()) or {}
                objects.write(target, objects.ITEMS, data[objects.ITEMS])
            return
        for field in before.keys() - fields.keys():
            objects.delete(target, field)
        for field, value in fields.items():
            objects.write(target, field, self.decode(value, before.get(field)))

    def _can_reuse(self, present: Any, kind: type, detail: Any) -> bool:
        if (
            self._claimed_ids is None
            or type(present) is not kind
            or id(present) in self._claimed_ids
        ):
            return False
        if isinstance(present, np.ndarray):
            layout = (detail.shape, detail.dtype) if type(detail) is kind else (detail, object)
            return bool((present.shape, present.dtype) == layout)
        return True
