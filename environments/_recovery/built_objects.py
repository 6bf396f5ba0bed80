"""The objects that the layers of an environment were built with, and how they have changed."""

import itertools
import operator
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
_BLOCK = 128  # Lists and dicts that are compared at once.


class _Original(NamedTuple):
    """An object as it was built. `mark` changes with the raw data of one that holds such."""

    value: Any
    fields: dict[str, Any]
    mark: object
    in_table: bool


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
        declaring: Those of them that save themselves. Only their `np_random` is followed.
        own_only: Whether to leave out their time steps, their classes, and the modules that those
            use, which leaves what another instance could take over.

    Attributes:
        known: Each object by its path.
        paths: Each path by its object's `id`.
        packages: Those whose objects are looked into, besides the user's own.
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
        self._groups: dict[str, dict[tuple[type, bool], list[int]]] = {}  # Their positions.
        self._opaque: list[Any] = []
        self._bases: list[tuple[str, Any]] = []
        for layer in reversed(followed):
            self._follow(layer)
        for path, base in self._bases:  # A view that is made later refers to it, and not to a copy.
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
        """Walks breadth first from a layer, and remembers all that it meets."""
        paths, known, name = self.paths, self.known, self.paths[id(layer)]
        groups = {key: list[int]() for key in itertools.product((list, dict), (False, True))}
        self._groups[name] = groups
        waiting: list[tuple[str, Any, dict[str, Any] | None, bool]]
        waiting = [(name, layer, self._fields_of_layer(layer), False)]
        for path, value, fields, in_table in waiting:
            if fields is None:
                in_table = in_table or (type(value) is list and len(value) >= _MIN_TABLE_LENGTH)
                groups[type(value), in_table].append(len(self._containers))
                leads = self._keep_container(path, value)
            else:
                leads = self._keep(path, value, fields, in_table)
            for place, child in leads:
                if id(child) in paths:
                    continue
                paths[id(child)], known[place] = place, child
                if type(child) in (list, dict):
                    waiting.append((place, child, None, in_table))
                elif (fields := objects.fields_of(child, self.packages)) is not None:
                    waiting.append((place, child, fields, in_table))
                    self.is_opaque |= objects.is_emulator(child)
                elif not objects.is_constant(child):
                    self._opaque.append(child)
                    self.is_opaque = True

    def _keep_container(self, path: str, value: Any) -> list[tuple[str, Any]]:
        kind = type(value)
        items = (*value, *value.values()) if kind is dict else tuple(value)
        self._containers.append(value)
        self._items.append(items)
        leads = [] if id(kind) in self.paths else [(f"{path}.__class__", kind)]
        others = [x for x in items if type(x) not in ATOMS]
        if not others:
            return leads
        named = _by_key(path, value) if kind is dict else []
        if len(named) == len(others) and {list, dict}.issuperset(map(type, others)):
            return named + leads
        return _objects_among([*named, *leads, (path, items)])

    def _keep(
        self, path: str, value: Any, fields: dict[str, Any], in_table: bool
    ) -> list[tuple[str, Any]]:
        mark = _mark(value, fields)
        if isinstance(fields.get(ITEMS), np.ndarray):
            fields = {ITEMS: value.copy() if value.nbytes <= _MAX_COPIED_BYTES else ABSENT}
            if references.is_view(value):
                self._bases.append((f"{path}.base", value.base))
        self._originals[path] = _Original(value, fields, mark, in_table)
        if mark is not None:
            return []
        leads = fields | {"__class__": type(value)}
        if self._own_only or id(value) in self._declaring:
            del leads["__class__"]
        named = _by_key(path, value) if isinstance(value, dict) else []
        return _objects_among([*named, *((place_of(path, x), y) for x, y in leads.items())])

    def changes(self) -> Iterator[Change]:
        """Every field that differs from the start, but for those of opaque objects."""
        for path, (value, before, mark, _) in self._originals.items():
            if layer_of(path) == path:
                now = self._fields_of_layer(value)
            else:
                now = objects.fields_of(value, self.packages) or {}
            if mark is not None:
                if _mark(value, now) != mark:
                    yield Change(path, ITEMS, now[ITEMS], before[ITEMS])
                continue
            for name in {**now, **before}:
                new, old = now.get(name, ABSENT), before.get(name, ABSENT)
                if not _same(new, old):
                    yield Change(path, name, new, old)
        for start in range(0, len(self._containers), _BLOCK):
            containers, old = (x[start : start + _BLOCK] for x in (self._containers, self._items))
            new = [(*x, *x.values()) if type(x) is dict else x for x in containers]
            if list(map(len, new)) == list(map(len, old)) and all(
                map(operator.is_, *map(itertools.chain.from_iterable, (new, old)))
            ):
                continue
            for value, items, before in zip(containers, map(tuple, new), old, strict=True):
                if not _same(items, before):
                    yield Change(self.paths[id(value)], ITEMS, items, before)

    def opaque_changes(self) -> dict[str, int]:
        """The checksum of each opaque object that differs from the start, by its path."""
        now = [checksum(value, self.paths) for value in self._opaque]
        triples = zip(self._opaque, now, self._checksums, strict=True)
        return {self.paths[id(value)]: new for value, new, old in triples if new != old}

    def undo(self, change: Change) -> None:
        """Gives the field its first value. A large array has no copy to go back to."""
        if change.before is not ABSENT:
            objects.write(self.known[change.path], change.field, change.before)
        elif change.field != ITEMS:
            objects.delete(self.known[change.path], change.field)

    def changes_to(self, kinds: tuple[type, ...]) -> list[Change]:
        """The `changes` to objects of these classes."""
        return [change for change in self.changes() if isinstance(self.known[change.path], kinds)]

    def checksums(self, changed: Collection[tuple[str, str]]) -> dict[str, tuple[int, ...]]:
        """For each layer, checksums of the single numbers and the tables that it was built with.

        A table is an array or a long list, with all within it. Text is left out, as it may be a
        key or the name of a scratch file. So are the `changed` fields, given with their paths.
        """
        sums = {name: [0, 0] for name in self._groups}
        left_out = {id(self.known.get(path)) for path, field in changed if field == ITEMS}
        containers = self._containers
        for name, groups in self._groups.items():
            for (kind, in_table), positions in groups.items():
                kept = [self._items[x] for x in positions if id(containers[x]) not in left_out]
                found = [x for items in kept for x in items if type(x) in _NUMBERS and x == x]
                # The order of a dict may follow the hash seed.
                sums[name][in_table] += (
                    hash(tuple(found)) if kind is list else sum(map(hash, found))
                )
        for path, (value, fields, mark, in_table) in self._originals.items():
            if isinstance(mark, int) and id(value) not in left_out:
                sums[layer_of(path)][True] += mark
            for field, x in fields.items() if mark is None else ():
                found = [y for y in (x if type(x) is tuple else [x]) if type(y) in _NUMBERS]
                if found and field != "_np_random_seed" and (path, field) not in changed:
                    sums[layer_of(path)][in_table] += zlib.crc32(f"{field}{found}".encode())
        for value, total in zip(self._opaque, self._checksums, strict=True):
            if hasattr(type(value), "__array__") and id(value) not in left_out:
                sums[layer_of(self.paths[id(value)])][True] += total
        return {name: tuple(x % 2**32 for x in pair) for name, pair in sums.items()}


def layer_of(path: str) -> str:
    """The name of the layer that a path starts from."""
    return path.partition(".")[0]


def place_of(path: str, field: str) -> str:
    """The path of what a field holds."""
    return path if field == ITEMS else f"{path}.{field}"


def _by_key(path: str, value: Any) -> list[tuple[str, Any]]:
    """A dict's values go by their keys, since their order may follow the hash seed."""
    items = dict.items(value)
    return [(f"{path}.[{k!r}]", x) for k, x in items if type(k) is str and type(x) not in ATOMS]


def _objects_among(waiting: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """The objects at these places, and then those in the tuples there."""
    found = []
    for place, value in waiting:
        if isinstance(value, tuple | frozenset):
            waiting += [(f"{place}[{i}]", x) for i, x in enumerate(value) if type(x) not in ATOMS]
        elif type(value) not in ATOMS:
            found.append((place, value))
    return found


def _mark(value: Any, fields: dict[str, Any]) -> object:
    """What changes when raw data does; `None` for an object without."""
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
