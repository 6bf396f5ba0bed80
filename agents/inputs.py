"""What an observation's spec says about each array: categories, an image, or plain quantities."""

import math

import numpy as np

from .._runtime import checked_count, configurable
from ..policies.distributions import NO_BOUND
from ..specs import Array, ArraySpec, BoundedArraySpec, array_spec

__all__ = ["category_counts", "image_axes", "is_image", "network_rules", "pixel_range"]

MAX_ONE_HOT = 1024
"""Above this many values, categories are embedded."""

_MAX_UNLABELLED_CATEGORIES = 2**16
_PIXEL_BOUNDS = (0, 1), (-1, 1), (0, 255)
_MAX_COLOURS = 4
_MAX_TABLE_SIZE = 4096
_MIN_SIDE = 8  # Of an image with channels. Anything smaller is a board.
_MIN_PLAIN_SIDE = 28  # Of an image without channels.


@configurable
def network_rules(version: int = 2) -> int:
    """Which rules build networks from specs. A run that was stored under version 1 keeps those.

    Under version 1 the default encoder flattens everything, and only a scalar with at most 1,024
    values is a category. Images are divided by 255 only if that is their maximum.
    """
    return checked_count("version", version, maximum=2)


def category_counts(spec: ArraySpec) -> Array | None:
    """How many values each element has, if the array holds categories; otherwise `None`.

    Gymnasium's `Discrete` and `MultiDiscrete` are categories, and a `Box` never is. Without such a
    label, a bounded integer scalar is one, as in TF-Agents.
    """
    if not array_spec.is_discrete(spec):
        return None
    bounds = BoundedArraySpec.from_spec(spec)
    counts = np.ravel(bounds.maximum.astype(float) - bounds.minimum + np.ones(spec.shape))
    if network_rules() == 1:
        are_categories = not spec.shape and 1 < counts[0] <= MAX_ONE_HOT
    elif spec.space is None:
        is_scalar = not spec.shape[spec.stacked :] and array_spec.is_bounded(spec)
        are_categories = is_scalar and counts.max() <= _MAX_UNLABELLED_CATEGORIES
    else:
        are_categories = spec.space in ("Discrete", "MultiDiscrete")
    return counts if are_categories else None


def image_axes(spec: ArraySpec, channel_axis: int | None = None) -> tuple[int, int] | None:
    """The axes of an array's height and width; `None` if its shape leaves that open.

    Args:
        spec: Has at least two axes besides those that stack frames.
        channel_axis: Where a frame of three axes has its channels: 0 or -1.
    """
    rank = len(spec.shape)
    if network_rules() > 1 and rank - spec.stacked == 2:
        return rank - 2, rank - 1
    if rank == 2:
        return 0, 1
    if channel_axis is None and (channel_axis := _channel_axis(*spec.shape[-3:])) is None:
        return None
    return (rank - 2, rank - 1) if channel_axis == 0 else (rank - 3, rank - 2)


def _channel_axis(first: int, middle: int, last: int) -> int | None:
    """Channels lie beside a square, are last and fewest, or are very few beside the sides."""
    if network_rules() == 1:
        return -1 if first == middle or (middle != last and last <= first) else 0
    if middle in (first, last):
        return -1 if first == middle else 0
    if last < min(first, middle):
        return -1
    for axis, channels, side in (-1, last, first), (0, first, last):
        if channels <= min(side, _MAX_COLOURS) or 4 * channels <= min(side, middle):
            return axis
    return None


def is_image(spec: ArraySpec) -> bool:
    """Whether the default encoder gives this array convolutions."""
    frame = spec.shape[spec.stacked :]
    if network_rules() == 1 or len(frame) < 2 or category_counts(spec) is not None:
        return False
    bounds = BoundedArraySpec.from_spec(spec)
    low, high = np.unique(bounds.minimum).tolist(), np.unique(bounds.maximum).tolist()
    has_pixels = spec.dtype in (np.bool_, np.uint8, np.uint16) or (*low, *high) in _PIXEL_BOUNDS
    if len(frame) == 2:
        return has_pixels and min(frame) >= _MIN_PLAIN_SIDE
    is_large = math.prod(frame) > _MAX_TABLE_SIZE
    if (axes := image_axes(spec)) is None:
        return is_large  # The convolutions will ask where the channels are.
    return (has_pixels or is_large) and min(spec.shape[axis] for axis in axes) >= _MIN_SIDE


def pixel_range(spec: ArraySpec) -> tuple[float, float] | None:
    """The offset and the divisor that bring an image within ±1; `None` if it has no bounds."""
    bounds = BoundedArraySpec.from_spec(spec)
    low, high = float(np.min(bounds.minimum)), float(np.max(bounds.maximum))
    if network_rules() == 1:
        return 0.0, 255.0 if high == 255 else 1.0
    if max(-low, high) >= min(NO_BOUND, 2**31 - 1):
        return None
    offset = min(max(0.0, low), high)  # The value nearest to 0, so that a background of 0 stays 0.
    return offset, max(high - offset, offset - low) or 1.0
