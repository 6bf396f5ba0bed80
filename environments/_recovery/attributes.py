"""Saves the attributes of an environment's layers, as the changes since they were built."""

import collections
import contextlib
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._runtime.exactness import (
    ChangeWarning,
    InexactWarning,
    LostStateWarning,
    RegroupedWarning,
    Warned,
)
from ...specs import Nest
from . import layers, objects
from .built_objects import (
    ABSENT,
    BuiltObjects,
    layer_of,
    lies_within,
    place_of,
    replaced_attributes,
    shown,
)
from .checksums import checksum
from .objects import ITEMS
from .references import Decoder, Encoder, this_process
from .rows_together import Rows

NOTHING: Nest = {
    "changes": {},
    "declared": {},
    "table": [],
    "unsaved": {},
    "unchanged": {},
    "in_use": (),
    "shared": (),
    "layers": {},
    "process": 0,
}
"""A state that says nothing about the layers. Setting it leaves them as they are."""

_ABSENT_NODE: Nest = {"absent": True}
_LAYERS_BY_ID: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
"""The saved layers of all rows in this process."""


class Attributes:
    """Saves and restores the plain data in some of an environment's layers.

    Plain data is numbers, text, arrays, generators, containers, and objects made of these. An
    object that existed when the layers were built is restored in place, and only if it changed. A
    layer with `get_state` and `set_state` is saved through those methods instead.

    Args:
        stack: All layers of an environment that has just been built, outermost first.
        followed: The layers to save.
        own_only: See `BuiltObjects`.

    Attributes:
        built: The objects that the layers were built with.
        made: The objects in the latest state that were created later. Holding them keeps their ids
            from being reused.
    """

    def __init__(
        self, stack: Sequence[Any], followed: Sequence[Any], *, own_only: bool = False
    ) -> None:
        declaring = [layer for layer in followed if layers.declares_state(layer)]
        if own_only:  # A `PyEnvironment`'s state includes that of the layers within.
            declaring = [layer for layer in declaring if not layers.is_py_environment(layer)]
        self.built = BuiltObjects(stack, followed, declaring, own_only=own_only)
        self.made: dict[int, object] = {}
        self._stack = stack
        self._latest_checksums: tuple[object, dict[str, int]] = None, {}
        self._layers = {self.built.paths[id(layer)]: layer for layer in followed}
        self._declaring = {self.built.paths[id(layer)]: layer for layer in declaring}
        for layer in followed:
            with contextlib.suppress(TypeError):  # It has slots, and no weak references.
                _LAYERS_BY_ID[id(layer)] = layer

    def get_state(self, rows: Rows | None = None, *, has_started: bool = True) -> Nest:
        """A dict of:

        changes    the fields that differ from the start, by path, as an `Encoder` gives them
        declared   the result of each layer's own `get_state`, encoded in the same way
        table      the encoder's table of the objects that were created after the start
        unsaved    a checksum of each changed value that is opaque, by its place
        unchanged  for each layer, a checksum of the numbers in the other fields
        in_use     the paths of objects that changes refer to, under attributes since reassigned
        shared     the paths in `changes` that an earlier one of the `rows` has too
        layers     the `id` of each layer
        process    the process in which those ids are valid

        `shared` and a checksum are `None` where they are not known.
        Before the environment `has_started`, a layer's `get_state` may fail.
        """
        if not self._layers:
            return NOTHING
        built, rows = self.built, rows or Rows()
        elsewhere = collections.ChainMap(rows.objects, _LAYERS_BY_ID)
        encoder = Encoder(built.known, built.paths, built.packages, elsewhere)
        changes: dict[str, dict[str, Nest]] = {}
        declared: dict[str, Nest] = {}
        unsaved = built.opaque_changes()
        changed = [(path, ITEMS) for path in unsaved]
        for path, field, value, _ in built.changes():
            changed.append((path, field))
            try:
                if value is ABSENT:
                    node = _ABSENT_NODE
                elif objects.holds_raw_data(built.known[path]):
                    node = value.copy() if isinstance(value, np.ndarray) else value
                else:
                    node = encoder.encode(value)
                changes.setdefault(path, {})[field] = node
            except TypeError:
                unsaved[place_of(path, field)] = checksum(value, built.paths)
        for name, layer in self._declaring.items():
            with contextlib.suppress(*[] if has_started else [Exception]):
                value = layer.get_state()
                try:
                    declared[name] = encoder.encode(value)
                except TypeError:
                    unsaved[f"{name}.get_state()"] = checksum(value, built.paths)
        replaced = replaced_attributes(changed)
        in_use = tuple(sorted(x for x in encoder.referred if lies_within(x, replaced)))
        self.made = encoder.made
        rows.objects |= encoder.made
        return {
            "changes": changes,
            "declared": declared,
            "table": encoder.table,
            "unsaved": unsaved,
            "unchanged": self._unchanged(changed, in_use),
            "in_use": in_use,
            "shared": self._shared(changes, rows),
            "layers": {name: id(layer) for name, layer in self._layers.items()},
            "process": this_process(),
        }

    def _shared(self, changes: dict[str, Nest], rows: Rows) -> tuple[str, ...]:
        keys = {path: id(self.built.known[path]) for path in changes if path in self.built.known}
        shared = tuple(path for path, key in keys.items() if key in rows.changed)
        rows.changed.update(keys.values())
        return shared

    def _unchanged(
        self, changed: Sequence[tuple[str, str]], in_use: Sequence[str]
    ) -> dict[str, int]:
        if self._latest_checksums[0] != (key := (set(changed), set(in_use))):
            self._latest_checksums = key, self.built.numbers(*key)
        return self._latest_checksums[1]

    def introduce(self, state: Nest, rows: Rows) -> None:
        """Registers these layers with `rows`, since other rows' states may refer to them."""
        for name, key in state["layers"].items():
            rows.objects[state["process"], key] = self._layers.get(name)

    def set_state(
        self, state: Nest, rows: Rows | None = None, *, reuses: bool = False
    ) -> list[str]:
        """Restores a result of `get_state`. Returns a message for each field that failed.

        See `Decoder` for `reuses`.
        """
        built, changes, failures = self.built, state["changes"], []
        known = built.known
        if undeclared := self._declaring.keys() & changes.keys() - state["declared"].keys():
            # These layers were saved by their attributes, before they had a `get_state`.
            known = BuiltObjects(self._stack, [self._layers[x] for x in undeclared]).known | known
        for change in list(built.changes()) if state["process"] else ():
            is_saved = change.field in changes.get(change.path, ())
            if not (is_saved or place_of(*change[:2]) in state["unsaved"]):
                built.undo(change)
        made = (rows or Rows()).objects
        decoder = Decoder(state, known, built.paths, built.packages, made, reuses=reuses)
        for path, fields in changes.items():
            for field, node in fields.items():
                try:
                    self._write(decoder, path, field, node)
                except (LookupError, ValueError) as error:
                    failures.append(f"{shown(place_of(path, field))} cannot be restored. {error}")
        for name, node in state["declared"].items():
            if name in self._declaring:
                self._declaring[name].set_state(decoder.decode(node))
            else:
                failures.append(f"{name} was saved by its get_state, and has no set_state now.")
        return failures

    def _write(self, decoder: Decoder, path: str, field: str, node: Nest) -> None:
        target = decoder.decode({"known": path})
        if objects.holds_raw_data(target):
            objects.write(target, field, node)
        elif type(node) is dict and node == _ABSENT_NODE:
            objects.delete(target, field)
        else:
            fields = objects.fields_of(target, self.built.packages) or objects.attributes_of(target)
            objects.write(target, field, decoder.decode(node, fields.get(field)))

    def differences(self, state: Nest, rows: Rows, *, has_replayed: bool = True) -> Warned:
        """Warnings about how the layers still differ from `state` after `set_state`.

        Args:
            has_replayed: False if the episode could not be replayed, which alone may explain a
                difference.
        """
        if not state["process"]:
            return []
        now, found = self.get_state(has_started=False), Warned()
        shared = set(self._shared(state["changes"], rows))
        if state["shared"] is not None and (regrouped := shared ^ set(state["shared"])):
            found.append((RegroupedWarning, _REGROUPED.format(shown(min(regrouped)))))
        rebuilt = {place_of(x, y) for x in now["changes"] for y in now["changes"][x]}
        rebuilt |= now["unsaved"].keys()
        for place, total in state["unsaved"].items():
            if place not in rebuilt or total not in (None, now["unsaved"].get(place)):
                kind = LostStateWarning if has_replayed or _is_global(place) else ChangeWarning
                found.append((kind, _UNSAVED.format(shown(place), layer_of(place))))
        changed = [(path, field) for path, fields in state["changes"].items() for field in fields]
        changed += [key for x in state["unsaved"] for key in ((x, ITEMS), x.rpartition(".")[::2])]
        for name, sums in self._unchanged(changed, state["in_use"]).items():
            if state["unchanged"].get(name, sums) != sums:
                found.append((InexactWarning, _OTHER_NUMBERS.format(name)))
        return found


_REGROUPED = (
    "The rows in one process share {}, and they were saved with another num_workers. "
    "Use that number again."
)
_UNSAVED = (
    "{} has changed, holds more than plain data, and is not rebuilt by playing the episode again. "
    "To save it, give {} a get_state and a set_state."
)
_OTHER_NUMBERS = (
    "The run goes on, but perhaps not exactly: {} was built with other numbers than when it was "
    "saved, such as the time or a draw from a generator that has no seed."
)


def _is_global(path: str) -> bool:
    """Whether the path leads through a class, and so to a class attribute or a module global."""
    return ".__class__" in path
