"""The objects that the layers of an environment were built with, and how they have changed."""

import itertools
import operator
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.memory import without_garbage_collection
from ..._runtime.user_code import package_of
from ...specs import nest
from . import layers, objects, references
from .checksums import checksum
from .objects import ATOMS, ITEMS

ABSENT = object()
"""The value of a field that an object does not have."""

_MAX_COPIED_BYTES = 2**20  # Of a larger array, such as a dataset, only a checksum is kept.
_NUMBERS = frozenset(kind for kind in ATOMS if issubclass(kind, int | float | np.number))
_MIN_TABLE_LENGTH = 17
_CONTAINERS_PER_BLOCK = 128  # How many lists and dicts `changes` compares in one pass.


class _Original(NamedTuple):
    """An object as it was built. `fingerprint` is `None` unless the object holds raw data."""

    value: Any
    fields: dict[str, Any]
    fingerprint: object


class Change(NamedTuple):
    """A field of the object at `path` that has another value than it was built with."""

    path: str
    field: str
    value: Any
    before: Any


class BuiltObjects:
    """Walks through the plain data of some layers, and gives each object in it a path.

    A path starts with its layer's name, as in `Maze.walls[3]`. Checkpoints hold these paths.

    Args:
        stack: All layers of an environment that has just been built, outermost first.
        followed: The layers to walk through.
        declaring: The followed layers that have a `get_state`. Only their `np_random` is followed.
        own_only: Whether to follow only what could be copied to another instance: not the layers'
            time steps, their classes, or the modules that those classes use.

    Attributes:
        known: Each object by its path.
        paths: Each path by its object's `id`.
        packages: The packages whose objects are walked through, besides the user's own code.
        is_opaque: Whether some object hides its state, as a simulator does.
    """

    def __init__(
        self,
        stack: Sequence[Any],
        followed: Sequence[Any],
        declaring: Iterable[Any] = (),
        *,
        own_only: bool = False,
    ) -> None:
        self.is_opaque = False
        self.known = layers.named(list(stack))
        self.paths = {id(layer): name for name, layer in self.known.items()}
        self.packages = {"gymnasium", "argparse", *(package_of(type(x)) for x in followed)}
        self.packages.discard("drivetrain")
        self._declaring, self._own_only = set(map(id, declaring)), own_only
        self._originals: dict[str, _Original] = {}
        # Lists and dicts may be very many, so they are kept in a form that compares quickly.
        self._containers: list[Any] = []
        self._items: list[tuple[Any, ...]] = []
        self._spans: dict[str, slice] = {}  # Each layer's slice of the two lists above.
        self._opaque: list[Any] = []
        self._bases: list[tuple[str, Any]] = []
        for layer in reversed(followed):
            self._follow(layer)
        # Give each view's base a path, so that a view made later refers to it and not to a copy.
        for path, base in self._bases:
            self.known[self.paths.setdefault(id(base), path)] = base
        self._checksums = [checksum(value, self.paths) for value in self._opaque]

    def _fields_of_layer(self, layer: Any) -> dict[str, Any]:
        fields = layers.attributes_of_layer(layer)
        if id(layer) in self._declaring:
            return {"_np_random": fields["_np_random"]} if "_np_random" in fields else {}
        if self._own_only:
            fields.pop("_current_time_step", None)
        return fields

    @without_garbage_collection()
    def _follow(self, layer: Any) -> None:
        """Walks breadth first from a layer, and records every object that it reaches."""
        paths, known, name = self.paths, self.known, self.paths[id(layer)]
        start = len(self._containers)
        waiting: list[tuple[str, Any, dict[str, Any] | None]]
        waiting = [(name, layer, self._fields_of_layer(layer))]
        for path, value, fields in waiting:
            children = (
                self._record_container(path, value)
                if fields is None
                else self._record_object(path, value, fields)
            )
            for place, child in children:
                if id(child) in paths:
                    continue
                paths[id(child)], known[place] = place, child
                if type(child) in (list, dict):
                    waiting.append((place, child, None))
                elif (fields := objects.fields_of(child, self.packages)) is not None:
                    waiting.append((place, child, fields))
                    self.is_opaque |= objects.is_emulator(child)
                elif not objects.is_constant(child):
                    self._opaque.append(child)
                    self.is_opaque = True
        self._spans[name] = slice(start, len(self._containers))

    def _record_container(self, path: str, value: Any) -> list[tuple[str, Any]]:
        """Records a list or a dict. Returns the objects to visit next, with their paths."""
        kind = type(value)
        items = (*value, *value.values()) if kind is dict else tuple(value)
        self._containers.append(value)
        self._items.append(items)
        children = [] if id(kind) in self.paths else [(f"{path}.__class__", kind)]
        others = [x for x in items if type(x) not in ATOMS]
        if not others:
            return children
        named = _by_key(path, value) if kind is dict else []
        if len(named) == len(others) and {list, dict}.issuperset(map(type, others)):
            return named + children
        return _objects_among([*named, *children, (path, items)])

    def _record_object(
        self, path: str, value: Any, fields: dict[str, Any]
    ) -> list[tuple[str, Any]]:
        """Records any other object. Returns the objects to visit next, with their paths."""
        fingerprint = _fingerprint(value, fields)
        if isinstance(fields.get(ITEMS), np.ndarray):
            fields = {ITEMS: value.copy() if value.nbytes <= _MAX_COPIED_BYTES else ABSENT}
            if references.is_view(value):
                self._bases.append((f"{path}.base", value.base))
        self._originals[path] = _Original(value, fields, fingerprint)
        if fingerprint is not None:
            return []
        children = fields | {"__class__": type(value)}
        if self._own_only or id(value) in self._declaring:
            del children["__class__"]
        named = _by_key(path, value) if isinstance(value, dict) else []
        return _objects_among([*named, *((place_of(path, x), y) for x, y in children.items())])

    def changes(self) -> Iterator[Change]:
        """Every field that differs from the start. Opaque objects are not included."""
        for path, (value, before, fingerprint) in self._originals.items():
            if layer_of(path) == path:
                now = self._fields_of_layer(value)
            else:
                now = objects.fields_of(value, self.packages) or {}
            if fingerprint is not None:
                if _fingerprint(value, now) != fingerprint:
                    yield Change(path, ITEMS, now[ITEMS], before[ITEMS])
                continue
            for name in {**now, **before}:
                new, old = now.get(name, ABSENT), before.get(name, ABSENT)
                if not _same(new, old):
                    yield Change(path, name, new, old)
        for start in range(0, len(self._containers), _CONTAINERS_PER_BLOCK):
            block = slice(start, start + _CONTAINERS_PER_BLOCK)
            containers, old = self._containers[block], self._items[block]
            new = [(*x, *x.values()) if type(x) is dict else x for x in containers]
            if list(map(len, new)) == list(map(len, old)) and all(
                map(operator.is_, *map(itertools.chain.from_iterable, (new, old)))
            ):
                continue
            for value, items, first in zip(containers, map(tuple, new), old, strict=True):
                if not _same(items, first):
                    yield Change(self.paths[id(value)], ITEMS, items, first)

    def opaque_changes(self) -> dict[str, int]:
        """The checksum of each opaque object that differs from the start, by its path."""
        now = [checksum(value, self.paths) for value in self._opaque]
        triples = zip(self._opaque, now, self._checksums, strict=True)
        return {self.paths[id(value)]: new for value, new, old in triples if new != old}

    def undo(self, change: Change) -> None:
        """Restores the field's original value. A large array has no copy, and is left as it is."""
        if change.before is not ABSENT:
            objects.write(self.known[change.path], change.field, change.before)
        elif change.field != ITEMS:
            objects.delete(self.known[change.path], change.field)

    def changes_to(self, kinds: tuple[type, ...]) -> list[Change]:
        """The `changes` to objects of these classes."""
        return [change for change in self.changes() if isinstance(self.known[change.path], kinds)]

    def numbers(
        self, changed: Collection[tuple[str, str]], in_use: Collection[str]
    ) -> dict[str, int]:
        """For each layer, a checksum of the numbers that it was built with.

        Text is left out, as it may be a key or the name of a scratch file. So are the `changed`
        fields, given as `(path, field)`, and the objects that reassigned attributes used to hold,
        unless those objects are still `in_use`.
        """
        sums = {}
        left_out = {id(self.known.get(path)) for path, field in changed if field == ITEMS}
        left_out |= self._within(replaced_attributes(changed)) - self._within(in_use)
        for name, span in self._spans.items():
            pairs = zip(self._containers[span], self._items[span], strict=True)
            kept = [items for value, items in pairs if id(value) not in left_out]
            sums[name] = sum([hash(x) for y in kept for x in y if type(x) in _NUMBERS and x == x])
        for path, (value, fields, fingerprint) in self._originals.items():
            if id(value) in left_out and (fingerprint is not None or (path, ITEMS) not in changed):
                continue
            if isinstance(fingerprint, int):
                sums[layer_of(path)] += fingerprint
            for field, x in fields.items() if fingerprint is None else ():
                found = [y for y in (x if type(x) is tuple else [x]) if type(y) in _NUMBERS]
                if found and field != "_np_random_seed" and (path, field) not in changed:
                    sums[layer_of(path)] += zlib.crc32(f"{field}{found}".encode())
        return {name: total % 2**32 for name, total in sums.items()}

    def _within(self, places: Collection[str]) -> set[int]:
        """The `id` of each object that was at one of these places at the start, at any depth."""
        roots = tuple({place.partition("[")[0] for place in places})  # A quick first test.
        return {
            id(value)
            for path, value in self.known.items()
            if path.startswith(roots) and lies_within(path, places)
        }

    def tables(self) -> dict[str, int]:
        """A checksum of each array, table and long list as it is now, by its `shown` path.

        Data under a field that has since been reassigned is left out.
        """
        replaced = self._within({place_of(*change[:2]) for change in self.changes()})
        layer_paths = {id(self.known[name]): name for name in self._spans}
        found: dict[str, int] = {}
        for path, value in self.known.items():
            is_long = type(value) is list and len(value) >= _MIN_TABLE_LENGTH
            is_array = type(value) is not dict and hasattr(type(value), "__array__")
            if not (is_long or is_array) or id(value) in replaced:
                continue
            if (name := shown(path)).partition("[")[0] not in found:
                found[name] = found.get(name, 0) + checksum(value, layer_paths)
        return found


def layer_of(path: str) -> str:
    """The name of the layer that a path starts from."""
    return path.partition(".")[0]


def place_of(path: str, field: str) -> str:
    """The path of what a field holds."""
    return path if field == ITEMS else f"{path}.{field}"


def shown(path: str) -> str:
    """A path for a message. It leaves out the keys of dicts, which may be secret."""
    return re.sub(r"\.\[(['\"]).*\1\]", "[...]", path.replace(".__class__", ""), flags=re.DOTALL)


def replaced_attributes(fields: Iterable[tuple[str, str]]) -> set[str]:
    """The places of the `(path, field)` pairs that are attributes, and not a container's items."""
    return {place_of(path, field) for path, field in fields if field != ITEMS}


def lies_within(path: str, places: Collection[str]) -> bool:
    """Whether `path` is one of the places, or leads through one."""
    return path in places or any(path[: x.start()] in places for x in re.finditer(r"[.\[]", path))


def _by_key(path: str, value: Any) -> list[tuple[str, Any]]:
    """A dict's values, with paths by key and not by position, which may follow the hash seed."""
    items = dict.items(value)
    return [(f"{path}.[{k!r}]", x) for k, x in items if type(k) is str and type(x) not in ATOMS]


def _objects_among(waiting: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """The `(place, object)` pairs that are not atoms, with tuples and frozen sets unpacked."""
    found = []
    for place, value in waiting:
        if isinstance(value, tuple | frozenset):
            waiting += [(f"{place}[{i}]", x) for i, x in enumerate(value) if type(x) not in ATOMS]
        elif type(value) not in ATOMS:
            found.append((place, value))
    return found


def _fingerprint(value: Any, fields: dict[str, Any]) -> object:
    """A value that changes when the object's raw data does; `None` if it holds no raw data."""
    if not objects.holds_raw_data(value):
        return None
    if isinstance(value, np.ndarray):
        return zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    return [x.tobytes() if isinstance(x, np.ndarray) else x for x in nest.flatten(fields[ITEMS])]


def _same(one: Any, other: Any) -> bool:
    if one is other or type(one) is not type(other):
        return one is other
    if type(one) is tuple:
        return len(one) == len(other) and all(map(_same, one, other))
    return type(one) in ATOMS and bool(one == other)
