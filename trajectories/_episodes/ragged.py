"""Arrays that hold sequences of different lengths end to end along their first axis."""

import numpy as np

from ...specs import Array, Leaf, Nest, nest
from ...specs._array_ops import align


def accumulate(values: Array, weights: Array, after: Array, lengths: Array) -> Array:
    """`total[t] = values[t] + weights[t] * total[t + 1]` within each sequence, as float32.

    Args:
        values: `[S, ...]`.
        weights: `[S]`. Nothing passes a weight of 0, not even NaN.
        after: `[N, ...]`, the total beyond each sequence's end.
        lengths: `[N]`, which sum to S.
    """
    totals, later = np.empty(values.shape, np.float32), after.astype(np.float64)
    stops = np.cumsum(lengths)
    for from_end in range(1, lengths.max(initial=0) + 1):
        reaching = lengths >= from_end
        steps = stops[reaching] - from_end
        weight = align(weights[steps], values)
        future = weight * np.where(weight == 0, 0, later[reaching])
        totals[steps] = later[reaching] = values[steps] + future
    return totals


def widen(values: Array, other: Leaf) -> Array:
    """`values` in a dtype that also holds `other`, such as its longer strings."""
    return values.astype(np.result_type(values, other), copy=False)


def check_alike(values: Nest, name: str, like: Nest, like_name: str) -> None:
    """Checks that two nests of arrays differ only in their first axis and their dtypes."""
    try:
        leaves: list[Leaf] = nest.structure(like).flatten_up_to(values)
    except ValueError:
        leaves = [None]
    if not all(isinstance(leaf, np.ndarray) for leaf in leaves):
        raise ValueError(
            f"{name} must have the structure of {like_name}, {nest.structure(like)}, "
            f"but has {nest.structure(values)}."
        )
    for index, (leaf, model) in enumerate(zip(leaves, nest.flatten(like), strict=True)):
        if leaf.shape[1:] != model.shape[1:]:
            raise ValueError(
                f"{nest.named_leaves(like, name)[index][0]} has entries of shape "
                f"{list(leaf.shape[1:])}, but those of {like_name} are {list(model.shape[1:])}."
            )
