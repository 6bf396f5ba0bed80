"""Converts nests to and from the nodes of `nest.json`, which docs/checkpoints.md lists."""

import collections
import functools
import math
import sys
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...specs import Array, Nest
from ...specs.nest import named_tuple_class
from .migrations import with_current_names

_MAX_PACKED_BYTES = 2**14
_MIN_SHARED_BYTES = 2**20
_MIN_ROWS = 16  # A list at least this long is stored by columns.
_NUMBERS = "biuf"
_PLAIN = frozenset({type(None), bool, int, float, str})


class UnfitError(Exception):
    """A value cannot be saved. `args` is its class name, then the keys to it, innermost first."""


class Writer:
    """Turns a nest into JSON's types, and sets its arrays aside."""

    def __init__(self) -> None:
        self._large: list[Array] = []
        self._tables: dict[tuple[Any, ...], int] = {}
        self._packed: dict[np.dtype[Any], tuple[str, bytearray]] = {}

    def members(self) -> list[tuple[object, Array]]:
        """The arrays, by their names in the archive."""
        packed = [
            (name, np.frombuffer(data, dtype)) for dtype, (name, data) in self._packed.items()
        ]
        return [*enumerate(self._large), *packed]

    def encode(self, value: Nest) -> Any:
        if isinstance(value, dict):
            node = {
                "keys": self._each(value),
                "values": self._encode_with_keys(value, value.values(), self.encode),
            }
            return node | {"ordered": True} if isinstance(value, collections.OrderedDict) else node
        if isinstance(value, np.generic):
            return {"scalar": self._store_array(value)}
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"objects": self._each(value.ravel()), "shape": value.shape}
            return {"array": self._store_array(value)}
        if isinstance(value, tuple):
            if not hasattr(value, "_fields"):
                return {"tuple": self._each(value)}
            name = [type(value).__module__, type(value).__name__]
            return {"record": name, "fields": value._fields, "values": self._each(value)}
        if isinstance(value, list):
            return self._column(value) if len(value) >= _MIN_ROWS else self._each(value)
        if isinstance(value, bytes):
            return {"bytes": self._store_array(np.frombuffer(value, np.uint8))}
        if value is None or isinstance(value, int | float | str):
            return value
        raise UnfitError(type(value).__name__)

    def _each(self, items: Iterable[Nest]) -> list[Any]:
        return [item if type(item) in _PLAIN else self.encode(item) for item in items]

    def _column(self, rows: Sequence[Nest]) -> Any:
        """Encodes a list. Items of one structure, such as a batch's rows, are stored by column."""
        first, (kind, *other_kinds) = rows[0], set(map(type, rows))
        if other_kinds or kind in _PLAIN:
            return self._each(rows)
        if issubclass(kind, np.number | np.bool_) and first.dtype.kind in _NUMBERS:
            return {"scalars": self._store_array(np.array(rows))}
        if kind is np.ndarray and all(map(_is_small, rows)) and len({x.dtype for x in rows}) == 1:
            flat = np.concatenate(rows, axis=None)
            return {"arrays": self._store_array(flat), "shapes": [row.shape for row in rows]}
        if kind is dict and len(set(map(tuple, rows))) == 1 and {*map(type, first)} <= {str}:
            columns = self._columns(map(dict.values, rows), list(first))
            return {"rows": len(rows), "names": list(first), "columns": columns}
        if kind in (tuple, list) and len(set(map(len, rows))) == 1:
            columns = self._columns(rows, range(len(first)))
            return {"rows": len(rows), "of": kind.__name__, "columns": columns}
        return self._each(rows)

    def _columns(self, rows: Iterable[Iterable[Nest]], keys: Sequence[object]) -> list[Any]:
        return self._encode_with_keys(keys, zip(*rows, strict=True), self._column)

    def _encode_with_keys(
        self, keys: Iterable[object], items: Iterable[Any], encode: Any
    ) -> list[Any]:
        """Encodes each item, and names its key in an error."""
        nodes = []
        for key, item in zip(keys, items, strict=True):
            try:
                nodes.append(encode(item))
            except UnfitError as error:
                error.args += (key,)
                raise
        return nodes

    def _store_array(self, array: Array | np.generic) -> int | list[Any]:
        """Stores an array. Returns its member's number, or `[member, start, *shape]` if small."""
        dtype = array.dtype
        if not _is_small(array):
            return self._member_for(np.asarray(array))
        if dtype not in self._packed:
            self._packed[dtype] = dtype.name, bytearray()
        name, data = self._packed[dtype]
        start = len(data) // dtype.itemsize
        data += array.tobytes()
        return [name, start, *array.shape]

    def _member_for(self, array: Array) -> int:
        """Equal large arrays, such as a table that each row has loaded, share one member."""
        number = len(self._large)
        if array.nbytes >= _MIN_SHARED_BYTES and array.flags.c_contiguous:
            data = array.reshape(-1).view(np.uint8)
            key = array.dtype, array.shape, data[:: len(data) // 1021].tobytes()
            first = self._tables.setdefault(key, number)
            if first < number and np.array_equal(data, self._large[first].ravel().view(np.uint8)):
                return first
        self._large.append(array)
        return number


def _is_small(array: Array | np.generic) -> bool:
    """Whether the array is small and numeric, so that it can be packed together with others."""
    is_plain = array.dtype.kind in _NUMBERS and array.dtype.isnative and array.flags.c_contiguous
    return is_plain and array.nbytes <= _MAX_PACKED_BYTES


class Reader:
    """The inverse of a `Writer`."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._packed = functools.cache(functools.partial(_read_member, archive))

    def decode(self, node: Any) -> Nest:
        match node:
            case {"array": place}:
                return self._array(place)
            case {"scalar": place}:
                return self._array(place)[()]
            case {"bytes": place}:
                return self._array(place).tobytes()
            case {"objects": items, "shape": shape}:
                return np.fromiter(self._each(items), object, len(items)).reshape(shape)
            case {"keys": keys, "values": values}:
                mapping = collections.OrderedDict if node.get("ordered") else dict
                return mapping(zip(self._each(keys), self._each(values), strict=True))
            case {"record": [module, name], "fields": fields, "values": values}:
                return tuple.__new__(_record_class(module, name, tuple(fields)), self._each(values))
            case {"tuple": items}:
                return tuple(self._each(items))
            case {"scalars": place}:
                return list(self._array(place))
            case {"arrays": place, "shapes": shapes}:
                ends = np.cumsum([math.prod(shape) for shape in shapes])
                parts = np.split(self._array(place), ends[:-1])
                return [x.reshape(shape).copy() for x, shape in zip(parts, shapes, strict=True)]
            case {"rows": count, "columns": columns}:
                rows = zip(*self._each(columns), strict=True) if columns else [()] * count
                if "names" in node:
                    return [dict(zip(node["names"], row, strict=True)) for row in rows]
                return list(rows if node["of"] == "tuple" else map(list, rows))
            case list():
                return self._each(node)
        return node

    def _each(self, nodes: list[Any]) -> list[Nest]:
        return [node if type(node) in _PLAIN else self.decode(node) for node in nodes]

    def _array(self, place: int | list[Any]) -> Array:
        if isinstance(place, int):
            return _read_member(self._archive, place)
        name, start, *shape = place
        return self._packed(name)[start : start + math.prod(shape)].reshape(shape).copy()


def _read_member(archive: zipfile.ZipFile, name: object) -> Array:
    with archive.open(f"{name}.npy") as member:
        while member.read(2**24):  # At its end, this verifies the checksum.
            pass
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _record_class(module: str, name: str, fields: tuple[str, ...]) -> Any:
    """The named tuple's class if it is loaded, or else an equivalent one. Nothing is imported."""
    known = getattr(sys.modules.get(with_current_names(module)), "__dict__", {}).get(name)
    if isinstance(known, type) and getattr(known, "_fields", None) == fields:
        return known
    return named_tuple_class(name, fields)
