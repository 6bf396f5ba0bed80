"""Shape checks for the operations over `[batch, time]` data."""

from ..specs import nest
from ..specs.nest import Leaf, Nest

Shape = tuple[int | None, ...]


def static_shape(value: Leaf) -> Shape | None:
    """The shape of an array or tensor, with `None` for a size or a rank that is not yet known."""
    return None if getattr(value.shape, "rank", 0) is None else tuple(value.shape)


def batch_time_shape(value: Leaf, name: str) -> Shape:
    """The shape of `value`, which must be `[B, T]`."""
    shape = static_shape(value)
    if shape is not None and len(shape) != 2:
        raise ValueError(
            f"{name} must have rank 2, [batch, time], but has rank {len(shape)}: {list(shape)}."
        )
    return shape or (None, None)


def check_leading(values: Nest, name: str, leading: Shape, source: str) -> None:
    """Checks that every leaf of `values` starts with the axes `leading`, taken from `source`."""
    for path, leaf in nest.named_leaves(values, name):
        shape = static_shape(leaf)
        if shape is None:
            continue
        pairs = zip(shape, leading, strict=False)
        if len(shape) < len(leading) or any(None not in (a, b) and a != b for a, b in pairs):
            raise ValueError(
                f"{path} must start with the axes of {source}, {list(leading)}, "
                f"but has shape {list(shape)}."
            )
