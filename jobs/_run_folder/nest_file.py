"""Nests of arrays in a file, without pickle.

The file is a ZIP archive, whose members carry CRC-32 checksums. `nest.json` holds the format's
version and the containers, and refers by number to arrays in NumPy's format, `0.npy` and so on.
"""

import collections
import json
import sys
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._moved import current_name
from ..._runtime.files import atomic_write
from ...specs import Array, Nest
from ...specs.nest import named_tuple_class

VERSION = 1
_INDEX = "nest.json"
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, ValueError, RuntimeError


class DamagedFileError(Exception):
    """A file is not whole, or fails a checksum."""


def save(path: Path, value: Nest) -> None:
    """Writes a nest so that `path` is whole or absent, even if the machine loses power."""
    arrays: list[Array] = []
    index = json.dumps({"version": VERSION, "nest": _encode(value, arrays)})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_INDEX, index)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: Path, without: Sequence[str] = ()) -> Nest:
    """The inverse of `save`. If the keys `without` lead to a value, that becomes `None`, unread."""
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(_INDEX))
            if index["version"] <= VERSION:
                return _decode(
                    _pruned(index["nest"], without) if without else index["nest"], archive
                )
    except _DAMAGE as error:
        raise DamagedFileError(f"{path} is damaged: {error}") from error
    raise ValueError(
        f"{path} has format version {index['version']}, and this Drivetrain reads up to {VERSION}. "
        "Upgrade Drivetrain."
    )


def _pruned(node: Any, keys: Sequence[str]) -> Any:
    if not keys:
        return None
    if isinstance(node, dict) and keys[0] in node.get("keys", ()):
        position = node["keys"].index(keys[0])
        node["values"][position] = _pruned(node["values"][position], keys[1:])
    return node


def _encode(value: Nest, arrays: list[Array], place: str = "state") -> Any:
    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays, place) for item in items]

    def under(key: Any, item: Nest) -> Any:
        return _encode(item, arrays, f"{place}[{key!r}]")

    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": each(value.ravel()), "shape": value.shape}
    if isinstance(value, np.ndarray | np.generic | bytes):
        arrays.append(np.frombuffer(value, np.uint8) if type(value) is bytes else np.asarray(value))
        kind = "bytes" if type(value) is bytes else "scalar" if np.isscalar(value) else "array"
        return {kind: len(arrays) - 1}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict):
        node = {"keys": each(value), "values": [under(*item) for item in value.items()]}
        return node | {"ordered": True} if isinstance(value, collections.OrderedDict) else node
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        name = [type(value).__module__, type(value).__name__]
        return {"record": name, "fields": value._fields, "values": each(value)}
    if isinstance(value, tuple | list):
        return {"tuple": each(value)} if isinstance(value, tuple) else each(value)
    raise TypeError(
        f"get_state must give a nest of arrays, numbers and text, but {place} holds a "
        f"{type(value).__name__}."
    )


def _decode(node: Any, archive: zipfile.ZipFile) -> Nest:
    def each(items: list[Any]) -> list[Nest]:
        return [_decode(item, archive) for item in items]

    def array(number: int) -> Array:
        with archive.open(f"{number}.npy") as member:
            while member.read(2**24):  # At its end, this verifies the checksum.
                pass
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)

    match node:
        case {"array": number}:
            return array(number)
        case {"scalar": number}:
            return array(number)[()]
        case {"bytes": number}:
            return array(number).tobytes()
        case {"objects": items, "shape": shape}:
            return np.fromiter(each(items), object, len(items)).reshape(shape)
        case {"keys": keys, "values": values}:
            mapping = collections.OrderedDict if node.get("ordered") else dict
            return mapping(zip(each(keys), each(values), strict=True))
        case {"record": [module, name], "fields": fields, "values": values}:
            return tuple.__new__(_record_class(module, name, tuple(fields)), each(values))
        case {"tuple": items}:
            return tuple(each(items))
        case list():
            return each(node)
    return node


def _record_class(module: str, name: str, fields: tuple[str, ...]) -> Any:
    """The named tuple's own class if that is loaded, or else a like one. Nothing is imported."""
    known = getattr(sys.modules.get(current_name(module)), "__dict__", {}).get(name)
    if isinstance(known, type) and getattr(known, "_fields", None) == fields:
        return known
    return named_tuple_class(name, fields)
