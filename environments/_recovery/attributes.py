"""Saves what the layers of an environment remember, as the changes since they were built."""

import collections
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ...specs import Nest, nest
from . import layers, objects
from .objects import ATOMS, ITEMS
from .references import Decoder, Encoder, holds_floats

_MAX_COPIED_BYTES = 2**20  # Of a larger array, such as a dataset, only a checksum is kept.
_NUMBERS = frozenset(kind for kind in ATOMS if issubclass(kind, int | float | np.number))
_ABSENT = {"absent": True}
_NOTHING: Nest = {"changes": {}, "table": [], "unsaved": {}, "unchanged": {}, "statistics": {}}
_FOLLOWERS: collections.Counter[int] = collections.Counter()  # Of each object, by its `id`.
INEXACT = "The run goes on, but perhaps not exactly"


class _Original(NamedTuple):
    """An object as it was built. `mark` stands for the raw data of one that holds such."""

    value: Any
    layer: str
    fields: dict[str, Any]
    mark: object


class Attributes:
    """Follows the plain data in some layers: numbers, text, arrays, generators, containers, and
    objects of those. What was there from the start is restored in place, and only if it changed.

    Args:
        stack: All layers of an environment that has just been built, outermost first.
        followed: Those to save.

    Attributes:
        is_opaque: Whether they were built with an object that hides state, such as a simulator.
    """

    def __init__(self, stack: Sequence[Any], followed: Sequence[Any]) -> None:
        self.is_opaque = False
        self._known = layers.named(list(stack))
        self._paths = {id(layer): name for name, layer in self._known.items()}
        self._packages = {"gymnasium", "argparse", *(objects.package_of(type(x)) for x in followed)}
        self._packages.discard("drivetrain")
        self._originals: dict[str, _Original] = {}
        self._trusted = {self._paths[id(x)] for x in followed if layers.saves_itself(x)}
        self._wrappers = [
            self._paths[id(x)] for x in followed if not (x is stack[-1] or layers.is_ours(x))
        ]
        for layer in reversed(followed):
            self._follow(self._paths[id(layer)], layer)
        self._sums = self._checksums({path: x.fields for path, x in self._originals.items()})
        if held := [id(x.value) for path, x in self._originals.items() if not _is_global(path)]:
            _FOLLOWERS.update(held)
            weakref.finalize(self, _unfollow, held)

    @classmethod
    def of_wrappers(cls, batch: Any) -> Self:
        """Follows the wrappers around a batch, and not the batch within."""
        stack = layers.layers_of(batch)
        return cls(stack, layers.left_out_of_state(stack[:-1]))

    def _follow(self, name: str, layer: Any) -> None:
        waiting = collections.deque([(name, layer, layers.fields_of_layer(layer))])
        while waiting:
            path, value, fields = waiting.popleft()
            mark = _mark(value, fields)
            if isinstance(fields.get(ITEMS), np.ndarray):
                fields = {ITEMS: value.copy() if value.nbytes <= _MAX_COPIED_BYTES else None}
            self._originals[path] = _Original(value, name, fields, mark)
            leads = {} if mark is not None else fields | {"__class__": type(value)}
            if isinstance(value, dict):  # By key, since their order may follow the hash seed.
                leads = {f"[{k!r}]": x for k, x in dict.items(value) if type(k) is str} | leads
            for place, child in _children(path, leads):
                if id(child) not in self._paths:
                    self._paths[id(child)], self._known[place] = place, child
                    own = objects.fields_of(child, self._packages)
                    is_hidden = own is None and not objects.is_constant(child)
                    if (is_hidden or objects.is_emulator(child)) and name not in self._trusted:
                        self.is_opaque = True
                    if own is not None:
                        waiting.append((place, child, own))

    def _checksums(self, fields: Mapping[str, Iterable[str]]) -> collections.Counter[str]:
        """By layer, of the numbers that some fields, given by path, were built with."""
        sums: collections.Counter[str] = collections.Counter()
        for path, names in fields.items():
            if original := self._originals.get(path):
                known = original.fields.keys() & names
                sums[original.layer] += sum(_checksum(original, name) for name in known)
        return sums

    def get_state(self) -> Nest:
        """A dict of:

        changes, table  the fields that differ from the start, by path, as an `Encoder` gives them
        unsaved         those among them that have been given an opaque value
        unchanged       for each layer, a checksum of the other fields
        statistics      for each wrapper in which floats changed, one of what its changes replaced
        """
        if not self._originals:
            return _NOTHING
        encoder = Encoder(self._paths, self._packages)
        changes: dict[str, dict[str, Nest]] = {}
        unsaved: dict[str, list[str]] = {}
        for path, original in self._originals.items():
            for field, value in self._changed_fields(path, original):
                try:
                    is_raw = original.mark is not None or value is _ABSENT
                    node = _copied(value) if is_raw else encoder.encode(value)
                    changes.setdefault(path, {})[field] = node
                except TypeError:
                    if original.layer not in self._trusted:
                        unsaved.setdefault(path, []).append(field)
        replaced = self._checksums(changes)
        learners = [x for x in self._wrappers if holds_floats(_within(x, changes), encoder.table)]
        return {
            "changes": changes,
            "table": encoder.table,
            "unsaved": unsaved,
            "unchanged": dict(self._sums - replaced - self._checksums(unsaved)),
            "statistics": {name: replaced[name] for name in learners},
        }

    def _changed_fields(self, path: str, original: _Original) -> list[tuple[str, Any]]:
        value, layer, before, mark = original
        is_layer = path == layer
        now = (
            layers.fields_of_layer(value)
            if is_layer
            else objects.fields_of(value, self._packages) or {}
        )
        if mark is not None:
            return [] if _mark(value, now) == mark else [(ITEMS, now[ITEMS])]
        changed = [
            (name, x)
            for name, x in now.items()
            if x is not (old := before.get(name, _ABSENT)) and not _same(x, old)
        ]
        return changed + [(name, _ABSENT) for name in before.keys() - now.keys()]

    def set_state(self, state: Nest) -> list[str]:
        """Goes back to a `get_state`, and names the layers that were built with other numbers."""
        changes, unsaved = state["changes"], state["unsaved"]
        for path, original in self._originals.items():
            for field, _ in self._changed_fields(path, original):
                if field not in changes.get(path, ()) and field not in unsaved.get(path, ()):
                    _undo(original, field)
        self._apply(changes, state["table"])
        unchanged = self._sums - self._checksums(changes) - self._checksums(unsaved)
        return [name for name, total in state["unchanged"].items() if unchanged[name] != total]

    def set_shared(self, state: Nest) -> None:
        """Sets only what other environments may add to, and so playing one again leaves behind."""
        changes = {
            path: fields
            for path, fields in state["changes"].items()
            if _is_global(path) or _FOLLOWERS[id(self._known.get(path))] > 1
        }
        self._apply(changes, state["table"])

    def _apply(self, changes: dict[str, Nest], table: list[Nest]) -> None:
        decoder = Decoder(table, self._known)
        for path, fields in changes.items():
            if path not in self._originals:
                raise ValueError(f"The environment no longer has {path}.")
            value, _, _, mark = self._originals[path]
            for field, node in fields.items():
                _write(value, field, node if mark is not None else decoder.decode(node))

    def take_statistics(self, state: Nest, *, freeze: bool = True) -> list[str]:
        """Takes what wrappers have learned from another environment's `get_state`.

        It leaves alone those that have been given other starting values here, and names them.
        """
        starts, differing = self._checksums(state["changes"]), []
        for name in state["statistics"].keys() & self._wrappers:
            changes = _within(name, state["changes"])
            if state["statistics"][name] != starts[name] or changes.keys() - self._originals.keys():
                differing.append(name)
                continue
            self._apply(changes, state["table"])
            if freeze and hasattr(type(self._known[name]), "update_running_mean"):  # Gymnasium's.
                self._known[name].update_running_mean = False
        return sorted(differing)

    def rewind_generators(self) -> None:
        """Takes back all draws, since other environments may share a generator."""
        for original in self._originals.values():
            if isinstance(original.value, objects.GENERATORS):
                _undo(original, ITEMS)


def doubts(state: Nest, differing: Sequence[str]) -> list[str]:
    """Warnings for a `state` that has been set, with the `differing` layers that this named."""
    reasons = [
        f"{name} was built with other numbers than when the run was saved. Its code or its data "
        "has changed, or its constructor draws from a generator that has no seed."
        for name in differing
    ]
    unsaved = [_place(path, x) for path, fields in state["unsaved"].items() for x in fields]
    reasons += [f"{place} holds more than plain data, and was not saved." for place in unsaved]
    return [f"{INEXACT}: {reason}" for reason in reasons]


def _within(layer: str, changes: dict[str, Nest]) -> dict[str, Nest]:
    """A layer's own changes, and not those of its class or module."""
    inside = [path for path in changes if path == layer or path.startswith(f"{layer}.")]
    return {path: changes[path] for path in inside if not _is_global(path)}


def _is_global(path: str) -> bool:
    """Whether it leads through a class, to what that or its module holds."""
    return ".__class__" in path


def _unfollow(ids: list[int]) -> None:
    for key in ids:
        _FOLLOWERS[key] -= 1
        if not _FOLLOWERS[key]:
            del _FOLLOWERS[key]


def _undo(original: _Original, field: str) -> None:
    value = original.fields.get(field, _ABSENT)
    if value is not None or original.mark is None:  # A large array has no copy to go back to.
        _write(original.value, field, value)


def _place(path: str, field: str) -> str:
    return path if field == ITEMS else f"{path}.{field}"


def _children(path: str, fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The objects in some fields, and in their tuples."""
    waiting = [(_place(path, name), x) for name, x in fields.items() if type(x) not in ATOMS]
    for place, value in waiting:
        if not isinstance(value, tuple | frozenset):
            yield place, value
        elif not ATOMS.issuperset(map(type, value)):
            waiting += [(f"{place}[{i}]", x) for i, x in enumerate(value) if type(x) not in ATOMS]


def _mark(value: Any, fields: dict[str, Any]) -> object:
    """What changes when raw data does; `None` for an object without."""
    if not objects.holds_raw_data(value):
        return None
    if isinstance(value, np.ndarray):
        if value.nbytes <= _MAX_COPIED_BYTES:
            return value.tobytes()
        return zlib.crc32(np.ascontiguousarray(value).view(np.uint8).data)
    return [x.tobytes() if isinstance(x, np.ndarray) else x for x in nest.flatten(fields[ITEMS])]


def _checksum(original: _Original, field: str) -> int:
    """Of the numbers that a field was built with. Text is left out: it may name a scratch file."""
    value = original.fields[field]
    if isinstance(original.value, np.ndarray) and original.mark is not None:
        return (
            zlib.crc32(original.mark) if isinstance(original.mark, bytes) else hash(original.mark)
        )
    if type(value) is tuple and original.mark is None:
        value = [x for x in value if type(x) in _NUMBERS]
    elif type(value) not in _NUMBERS or field == "_np_random_seed":
        return 0
    return zlib.crc32(f"{field}{value}".encode())


def _same(one: Any, other: Any) -> bool:
    if one is other or type(one) is not type(other):
        return one is other
    if type(one) is tuple:
        return len(one) == len(other) and all(map(_same, one, other))
    return type(one) in ATOMS and bool(one == other)


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def _write(target: Any, field: str, value: Any) -> None:
    if not (type(value) is dict and value.keys() == _ABSENT.keys()):
        objects.write(target, field, value)
    elif field in objects.attributes_of(target):
        delattr(target, field)
