"""Masks of allowed actions, carried inside observations."""

import numpy as np

from .._runtime import configurable
from ..specs import Array, Leaf, Nest, SpecError
from ..specs.array_spec import is_bounded
from ..trajectories import StepType

__all__ = ["MaskFromKey"]


@configurable
class MaskFromKey:
    """A splitter for dict observations that hold their action mask under `key`."""

    def __init__(self, key: str = "action_mask") -> None:
        self._key = key

    def __call__(self, observation: Nest) -> tuple[Nest, Leaf]:
        if not isinstance(observation, dict) or self._key not in observation:
            got = f"keys {list(observation)}" if isinstance(observation, dict) else "no dict"
            raise SpecError("observation", f"a dict with the action mask at {self._key!r}", got)
        rest = {key: value for key, value in observation.items() if key != self._key}
        return rest, observation[self._key]


def splitter_for(observation_spec: Nest) -> MaskFromKey | None:
    """The splitter for observations that hold a mask under the usual key, "action_mask"."""
    has_mask = isinstance(observation_spec, dict) and "action_mask" in observation_spec
    return MaskFromKey("action_mask") if has_mask else None


def mask_width(spec: Nest) -> int:
    """The number of entries in the mask of a single discrete action."""
    counts = spec.num_values if is_bounded(spec) else None
    if counts is None or counts.size != 1:
        raise ValueError(f"An action mask needs a single bounded discrete action, got {spec}.")
    return int(counts.item())


def require_a_choice(has_choice: Array, step_type: Leaf) -> None:
    """Refuses a mask that allows nothing, unless the episode is over. Both are `[]` or `[B]`."""
    if not has_choice.all():
        stuck = ~has_choice & (step_type != StepType.LAST)
        if stuck.any():
            row = int(np.argmax(stuck)) if np.ndim(step_type) else None
            raise SpecError("action mask", "at least one allowed action", "none", row)
