"""Finds the values in an observation that make later steps fail."""

import numpy as np

from . import nest
from .array_spec import is_bounded
from .conform import SpecError
from .nest import Nest


def non_finite(observation: Nest, batched: bool) -> SpecError | None:
    """The error for its first NaN or infinity, if it has one. A batch's rows are on axis 0."""
    for path, leaf in nest.named_leaves(observation, "observation"):
        values = np.asarray(leaf)
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            index = tuple(np.argwhere(~finite)[0])
            row = int(index[0]) if batched else None
            return SpecError(path, "finite numbers", str(values[index]), row)
    return None


def blame_observation(error: Exception, observation: Nest, batched: bool) -> None:
    """For an error in the step after `observation`: names that, if it was not finite.

    A non-finite reward is put down to it. Any other error may have its own cause, and gets a note.
    """
    row = getattr(error, "row", None) if batched else None
    if row is not None:
        observation = nest.map_structure(lambda leaf: leaf[row : row + 1], observation)
    if (fault := non_finite(observation, batched)) is None:
        return
    if not isinstance(error, SpecError):
        note = f"The observation before was not finite: {fault.path} held {fault.got}."
        if note not in getattr(error, "__notes__", ()):
            error.add_note(note)
    elif "finite" in error.expected and not error.path.startswith("observation"):
        got = f"{fault.got}, and the next {error.path} was {error.got}"
        raise SpecError(fault.path, fault.expected, got, row) from error


class ChoiceCheck:
    """Refuses an observation in which a scalar integer, a choice, is outside its bounds.

    Networks look such a value up in a table. Other bounds are often rough, and do no harm.

    Attributes:
        is_needed: Whether the spec has any choice.
    """

    def __init__(self, spec: Nest) -> None:
        self._structure = nest.structure(spec)
        self._choices = [
            (index, path, int(leaf.minimum), int(leaf.maximum))
            for index, (path, leaf) in enumerate(nest.named_leaves(spec, "observation"))
            if is_bounded(leaf) and not leaf.shape and leaf.dtype.kind in "iu"
        ]
        self.is_needed = bool(self._choices)

    def __call__(self, observation: Nest) -> None:
        """Takes any outer axes, of which the first is the row."""
        for index, path, low, high in self._choices:
            values = np.asarray(self._structure.flatten_up_to(observation)[index])
            if (outside := (values < low) | (values > high)).any():
                place = tuple(np.argwhere(outside)[0])
                row = int(place[0]) if place else None
                raise SpecError(path, f"a value from {low} to {high}", str(values[place]), row)
