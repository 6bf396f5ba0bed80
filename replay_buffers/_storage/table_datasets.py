"""A table's items as `tf.data` datasets."""

import tensorflow as tf

from ...specs import Leaf, Nest, nest
from .table import Table


def without_lists(items: Nest) -> Nest:
    """With tuples for lists, which `tf.data` would stack into one tensor."""
    return nest.rebuild(items, lambda old, new: nest.like(() if type(old) is list else old, new))


def in_order(
    table: Table, rows: int | None, window: int | None, shift: int | None, drop_remainder: bool
) -> tf.data.Dataset:
    """The row and the id of each item held when iteration starts, by row and then oldest first.

    Args:
        table: Whose items.
        rows: How many rows go into one element, along its first axis.
        window: How many items in a row do, along its last. With `rows`, short windows are dropped.
        shift: From one window's start to the next; by default, `window`.
        drop_remainder: Whether to drop short windows, and a last group of fewer rows.
    """
    for name, size, limit in (
        ("sample_batch_size", rows, table.rows),
        ("num_steps", window, table.length),
    ):
        if drop_remainder and size is not None and size > limit:
            raise ValueError(
                f"{name} is {size}, but the buffer has room for {limit}, so with "
                "dataset_drop_remainder ALL data will be dropped."
            )
    groups = tf.data.Dataset.range(table.rows)
    if rows is not None:
        groups = groups.batch(rows, drop_remainder)
    whole = drop_remainder or rows is not None

    def one_pass(_: Leaf) -> tf.data.Dataset:
        oldest, end = table.held()

        def places(group: tf.Tensor) -> tf.data.Dataset:
            if window is None:
                return tf.data.Dataset.range(oldest, end).map(lambda x: (group, x))
            starts = tf.data.Dataset.range(oldest, end - (window - 1) * whole, shift or window)
            ahead = tf.range(window, dtype=tf.int64)
            return starts.map(
                lambda x: (group[..., None], x + (ahead if whole else ahead[: end - x]))
            )

        return groups.flat_map(places)

    return tf.data.Dataset.range(1).flat_map(one_pass)
