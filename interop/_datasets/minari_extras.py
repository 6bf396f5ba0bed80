"""The infos and episode metadata of someone else's Minari dataset, as a policy info."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...specs import Array, Nest
from .dropped_fields import DroppedFields
from .importing import PER_EPISODE, as_text
from .rlds_features import Path, nested


class MinariExtras:
    """Finds the fields that have one form in every episode. `dropped` has to cover the others.

    Args:
        episodes: Each of Minari's episodes, with its metadata.
    """

    def __init__(
        self, episodes: Iterable[tuple[Any, Mapping[str, Any]]], dropped: DroppedFields
    ) -> None:
        self._dropped = dropped
        forms: dict[str, list[object]] = {}
        count = 0
        for stored, metadata in episodes:
            count += 1
            for name, _, values in self._fields(stored, metadata):
                if len(values) != len(stored):
                    dropped.require(name, "it does not have one entry for each step")
                elif values.dtype == object and not all(
                    isinstance(value, str | bytes) for value in values.flat
                ):
                    dropped.require(name, "neither numbers nor text")
                forms.setdefault(name, []).append((values.shape[1:], values.dtype == object))
        # An info comes before its value at the reset, which is dropped along with it.
        for name, seen in forms.items():
            if name.startswith("reset_") and dropped.is_refused(name.removeprefix("reset_")):
                continue
            if len(seen) < count:
                dropped.require(name, "only some episodes have it")
            elif len(set(seen)) > 1:
                dropped.require(name, "its shape varies")

    def policy_info(self, stored: Any, metadata: Mapping[str, Any]) -> Nest:
        """The episode's fields, `[T, ...]`. Entry t of an info is what action t brought."""
        return nested({path: values for _, path, values in self._fields(stored, metadata)}) or ()

    def _fields(
        self, stored: Any, metadata: Mapping[str, Any]
    ) -> Iterator[tuple[str, Path, Array]]:
        """Each field's name for `drop`, its place in the policy info, and its steps."""
        of_episode = {key: value for key, value in metadata.items() if is_data(key)}
        if of_episode.get("seed") is not None:  # Minari draws seeds of 64 bits.
            of_episode["seed"] = np.uint64(of_episode["seed"])
        at_reset = {}
        for path, values in _leaves(stored.infos or {}, ()):
            if self._dropped.covers(name := "/".join(("infos", *path))):
                continue
            values = np.atleast_1d(values)
            if len(values) == len(stored) + 1:
                at_reset[path], values = values[0, ...], values[1:]
            yield name, path, values
        for path, value in _leaves(of_episode | {"reset_infos": nested(at_reset)}, ()):
            if not self._dropped.covers(name := "/".join(path)):
                yield name, (PER_EPISODE, *path), np.repeat(value[None], len(stored), 0)


def _leaves(values: Any, path: Path) -> Iterator[tuple[Path, Array]]:
    if isinstance(values, Mapping):
        for key, sub in values.items():
            yield from _leaves(sub, (*path, key))
    elif values is not None:
        try:
            array = np.asarray(values)
        except ValueError:  # Its entries differ in shape.
            array = np.fromiter(values, object)
        yield path, array if array.dtype.kind in "biufc" else as_text(array.astype(object))


def is_data(key: str) -> bool:
    """Whether an entry of an episode's metadata says more than its steps do."""
    return key not in ("id", "total_steps") and not key.startswith("rewards_")
