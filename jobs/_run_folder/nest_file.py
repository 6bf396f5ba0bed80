"""Nests of arrays in a file, without pickle.

The file is a ZIP archive, whose members carry CRC-32 checksums. `nest.json` holds the format's
version and the containers, and refers to arrays in NumPy's format: large ones by number, as
`0.npy`, and small ones by their place in one flat array for each dtype, such as `float32.npy`.
"""

import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.files import atomic_write
from ...specs import Nest
from .nest_nodes import Reader, UnfitError, Writer

VERSION = 3
_INDEX = "nest.json"
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, ValueError, RuntimeError


class DamagedFileError(Exception):
    """A file is not whole, or fails a checksum."""


def save(path: Path, value: Nest, *, private: bool = False) -> None:
    """Writes a nest so that `path` is whole or absent, even if the machine loses power."""
    writer = Writer()
    try:
        index = json.dumps(
            {"version": VERSION, "nest": writer.encode(value)}, separators=(",", ":")
        )
    except UnfitError as error:
        kind, *keys = error.args
        place = "".join(f"[{key!r}]" for key in reversed(keys))
        raise TypeError(
            f"get_state must give a nest of arrays, numbers and text, but state{place} holds a "
            f"{kind}."
        ) from None
    with atomic_write(path, private=private) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_INDEX, index)
        for name, array in writer.members():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(
    path: Path, without: Sequence[str] = (), migrate: Callable[[Nest, int], Nest] | None = None
) -> Nest:
    """The inverse of `save`.

    Args:
        without: A path of dict keys. The value there, if any, is not read and becomes `None`.
        migrate: Called with the nest and the file's format version. Its result is returned.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(_INDEX))
            if index["version"] <= VERSION:
                node = _pruned(index["nest"], without) if without else index["nest"]
                value = Reader(archive).decode(node)
                return migrate(value, index["version"]) if migrate else value
    except PermissionError:
        raise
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
