"""Masks of allowed actions, carried inside observations."""

import math

import numpy as np

from .._runtime import configurable
from .._runtime.registration import RemembersArguments
from ..specs import Array, Leaf, Nest, SpecError, nest
from ..specs.array_spec import is_bounded
from ..trajectories import StepType
from .py_policy import Splitter

__all__ = ["MaskFromKey", "splitter_for"]

ADDED_MASK = "added_action_mask"
"""The name in a mask's spec, if the observation became a dict only in order to hold the mask."""

_MAX_VALUES = 2**24


@configurable
class MaskFromKey(RemembersArguments):
    """A splitter for dict observations that hold their action mask under `key`."""

    def __init__(self, key: str = "action_mask") -> None:
        self._key = key

    def __call__(self, observation: Nest) -> tuple[Nest, Leaf]:
        if not isinstance(observation, dict) or self._key not in observation:
            got = f"keys {list(observation)}" if isinstance(observation, dict) else "no dict"
            wanted = f"a dict with the action mask at {self._key!r}"
            hint = ", as ActionMaskWrapper makes" if self._key == "action_mask" else ""
            raise SpecError("observation", wanted + hint, got)
        rest = {key: value for key, value in observation.items() if key != self._key}
        return rest, observation[self._key]


def _without_added_mask(observation: Nest) -> tuple[Nest, Leaf]:
    return observation["observation"], observation["action_mask"]


def observation_without_mask(spec: Nest) -> tuple[Nest, Leaf]:
    """Splits the specs that `ActionMaskWrapper` gives into the inner observation and the mask."""
    rest, mask = MaskFromKey("action_mask")(spec)
    return rest["observation"] if mask.name == ADDED_MASK else rest, mask


def observation_with_mask(observation: Nest, mask: Leaf, spec: Nest) -> Nest:
    """The inverse, for values of that `spec`."""
    is_bare = spec["action_mask"].name == ADDED_MASK
    return {**({"observation": observation} if is_bare else observation), "action_mask": mask}


def splitter_for(observation_spec: Nest, action_spec: Nest) -> Splitter | None:
    """The splitter for observations that hold a mask of discrete actions under "action_mask".

    If `ActionMaskWrapper` had to make the observation a dict, the model gets it as it was before.
    """
    has_mask = isinstance(observation_spec, dict) and "action_mask" in observation_spec
    if not has_mask or mask_columns(action_spec) is None:
        return None
    parts = nest.flatten(observation_spec["action_mask"])
    size = sum(math.prod(part.shape) for part in parts)
    if size != (width := mask_width(action_spec)):
        raise ValueError(
            f"The action mask has {size} entries. Give it {width}, one for each value of each "
            "element of the action, or give the agent use_action_mask=False."
        )
    return _without_added_mask if parts[0].name == ADDED_MASK else MaskFromKey("action_mask")


def _counts(spec: Nest) -> Array | None:
    """The number of values of each element of an action, if all are bounded and discrete."""
    counts: list[Leaf] = [
        leaf.num_values if is_bounded(leaf) else None for leaf in nest.flatten(spec)
    ]
    if not counts or any(count is None for count in counts):
        return None
    return np.concatenate([np.ravel(count) for count in counts])


def mask_width(spec: Nest) -> int:
    """The number of entries in a mask: one for each value of each element of the action."""
    if (counts := _counts(spec)) is None:
        raise ValueError(f"An action mask needs bounded discrete actions, got {spec}.")
    return int(counts.sum())


def mask_columns(spec: Nest) -> Array | None:
    """`[K, W]`: where in a mask each of the K elements has its values; `None` if there is no mask.

    An element with fewer than W values repeats its last.
    """
    counts = _counts(spec)
    if counts is None or not 0 < counts.min() <= counts.max() <= _MAX_VALUES:
        return None
    starts = np.cumsum(counts) - counts
    columns: Array = starts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    return columns


def require_a_choice(has_choice: Array, step_type: Leaf) -> None:
    """Refuses a mask that allows nothing, unless the episode is over.

    Both are `[]` or `[B]`. For an action of K elements, `has_choice` has a last axis of K.
    """
    if not has_choice.all():
        each = has_choice.reshape(*np.shape(step_type), -1)
        stuck = np.argwhere(~each & np.expand_dims(step_type != StepType.LAST, -1))
        if len(stuck):
            row = int(stuck[0, 0]) if np.ndim(step_type) else None
            got = "none" if each.shape[-1] == 1 else f"none for element {stuck[0, -1]}"
            raise SpecError("action mask", "at least one allowed action", got, row)
