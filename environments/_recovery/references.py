"""Values as nests that a checkpoint can hold, in which objects that were one stay one.

a number, text, bytes or None           itself
a tuple                                 a tuple of these
{"known": path}                         an object that the environment was built with
{"made": n}                             one made since: entry n of the table
{"named": "module:name"}                a class, a function or an enum's member
{"tuple": "module:name", "items": ...}  a named tuple or a frozen set
{"view": base, ...}                     a part of another array
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ...specs import Nest
from . import objects
from .objects import ATOMS


class Encoder:
    """Encodes values. One that holds an opaque object raises `TypeError`.

    Args:
        paths: Of the known objects, by their `id`.
        packages: See `fields_of`.

    Attributes:
        table: The recipe and the fields of each object that is not known.
    """

    def __init__(self, paths: Mapping[int, str], packages: Collection[str]) -> None:
        self.table: list[Nest] = []
        self._paths, self._packages = paths, packages
        self._made: dict[int, tuple[int, object]] = {}  # Holds them, so that no `id` is reused.

    def encode(self, value: Any) -> Nest:
        """Adds nothing to the table if it fails."""
        size = len(self.table)
        try:
            return self._encode(value)
        except (TypeError, RecursionError) as error:
            del self.table[size:]
            self._made = {key: x for key, x in self._made.items() if x[0] < size}
            raise TypeError(str(error)) from None

    def _encode(self, value: Any) -> Nest:
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is tuple:
            return value if ATOMS.issuperset(map(type, value)) else tuple(map(self._encode, value))
        if id(value) in self._paths:
            return {"known": self._paths[id(value)]}
        if objects.is_constant(value):
            return {"named": objects.name_of(value)}
        if isinstance(value, tuple | frozenset):
            return {"tuple": objects.name_of(kind), "items": self._encode(tuple(value))}
        if kind is np.ndarray and _is_view(value):
            offset = value.ctypes.data - value.base.ctypes.data
            layout = value.dtype.str, value.shape, offset, value.strides
            return {"view": self._encode(value.base), "layout": layout}
        if id(value) not in self._made:
            self._add(value)
        return {"made": self._made[id(value)][0]}

    def _add(self, value: Any) -> None:
        fields = objects.fields_of(value, self._packages)
        if fields is None or objects.is_emulator(value):
            raise TypeError(f"A {type(value).__name__} is opaque.")
        self._made[id(value)] = len(self.table), value
        encoded: dict[str, Nest] = {}
        self.table.append((*objects.recipe_for(value), encoded))
        if not objects.holds_raw_data(value):
            encoded |= {name: self._encode(field) for name, field in fields.items()}


def _is_view(array: Any) -> bool:
    base = array.base
    is_plain = type(base) is np.ndarray and base.flags.forc and base.dtype.kind in "biuf"
    return is_plain and array.dtype.kind in "biuf" and array.size > 0


class Decoder:
    """The inverse of an `Encoder`, given its table and the known objects by their paths."""

    def __init__(self, table: list[Nest], known: Mapping[str, object]) -> None:
        self._table, self._known = table, known
        self._made: dict[int, object] = {}

    def decode(self, node: Nest) -> Any:
        """A new value, but for the known objects within."""
        match node:
            case tuple():
                return node if ATOMS.issuperset(map(type, node)) else tuple(map(self.decode, node))
            case {"known": path}:
                if path not in self._known:
                    raise ValueError(f"The environment no longer has {path}.")
                return self._known[path]
            case {"named": name}:
                return objects.named(name)
            case {"tuple": name, "items": items}:
                kind = objects.named(name)
                base: Any = tuple if issubclass(kind, tuple) else frozenset
                return base.__new__(kind, self.decode(items))
            case {"view": base, "layout": (dtype, shape, offset, strides)}:
                memory = self.decode(base).reshape(-1, order="A")
                return np.ndarray(shape, dtype, memory, offset, strides)
            case {"made": number}:
                if number not in self._made:
                    name, detail, fields = self._table[number]
                    made = self._made[number] = objects.made_from(name, detail)
                    for field, value in fields.items():
                        objects.write(made, field, self.decode(value))
                return self._made[number]
        return node


def holds_floats(node: Nest, table: list[Nest]) -> bool:
    """Whether there is a float, or an array of them, in an encoded value or a dict of such."""
    waiting, seen = [node], set()
    while waiting:
        match waiting.pop():
            case {"made": int(number)} if number not in seen:
                seen.add(number)
                waiting.append(table[number])
            case dict() as fields:
                waiting += fields.values()
            case tuple() as items:
                waiting += items
            case float() | np.floating():
                return True
            case np.ndarray() as array if array.dtype.kind == "f":
                return True
    return False
