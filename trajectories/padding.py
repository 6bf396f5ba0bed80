"""Cuts `[batch, time]` data into one padded piece for each episode, and puts it back together.

    values   a1 a2 a3 a4 a5 a6        pieces   a1 a2 a3 a4  0  0
    dones     .  .  .  x  .  .                 a5 a6  0  0  0  0
    values   b1 b2 b3 b4 b5 b6                 b1 b2  0  0  0  0
    dones     .  x  .  .  x  .                 b3 b4 b5  0  0  0
                                               b6  0  0  0  0  0

The number of pieces, N, depends on the data, so these run eagerly and in graphs but not under XLA.
With `time_major=True` the first two axes of every argument and result are swapped.
"""

import functools

import tensorflow as tf

from ..specs import Leaf, Nest, nest
from ._tensors.compiled import as_batch_time, as_leading, compiled

__all__ = ["initial_states", "split_and_pad_trajectories", "unpad_trajectories"]


def split_and_pad_trajectories(
    values: Nest, dones: Leaf, *, time_major: bool = False
) -> tuple[Nest, tf.Tensor]:
    """Cuts each row after every done and at its end, and pads each piece with zeros to length T.

    Args:
        values: A nest of `[B, T, ...]`, of any dtypes. Gradients flow through.
        dones: `[B, T]` or `[B, T, 1]`, bool or numeric. For a driver's trajectory use
            `is_boundary()`, which keeps each final observation with its episode.
        time_major: Whether the axes are `[T, B]` and `[T, N]`, as in rsl_rl.

    Returns:
        The pieces `[N, T, ...]`, ordered by row and then time, and a bool `[N, T]` that is true
        where they hold data.
    """
    dones = _as_flags(dones, "dones")
    values = as_leading(values, "values", dones, "dones")
    sources, mask = _layout(dones, time_major=bool(time_major))
    return nest.map_structure(lambda leaf: _pad(leaf, sources), values), mask


@functools.partial(compiled, xla=False)
def _layout(dones: tf.Tensor, *, time_major: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """The flat index of the step in each slot of the pieces (B × T for padding), and the mask."""
    starts = _swap_if(time_major, _starts(dones, time_major))
    rows, length = tf.shape(starts)[0], tf.shape(starts)[1]
    offsets = _true_places(starts)
    lengths = tf.concat([offsets, [rows * length]], axis=0)[1:] - offsets
    time = tf.range(length)
    if time_major:
        mask = time[:, None] < lengths
        sources = (offsets % length) * rows + offsets // length + time[:, None] * rows
    else:
        mask, sources = time < lengths[:, None], offsets[:, None] + time
    mask.set_shape([starts.shape[1], None] if time_major else [None, starts.shape[1]])
    return tf.where(mask, sources, rows * length), mask


@functools.partial(compiled, xla=False)
def _pad(leaf: tf.Tensor, sources: tf.Tensor) -> tf.Tensor:
    steps = _merged(leaf)
    return _take(tf.concat([steps, tf.zeros_like(steps[:1])], axis=0), sources)


def unpad_trajectories(padded: Nest, mask: Leaf, *, time_major: bool = False) -> Nest:
    """The inverse of `split_and_pad_trajectories`: from `[N, T, ...]` back to `[B, T, ...]`.

    `padded` may be anything computed from the pieces, such as a recurrent network's outputs.
    """
    mask = _as_flags(mask, "mask")
    padded = as_leading(padded, "padded", mask, "mask")
    mask = _swap_if(time_major, mask)
    pieces, length = tf.shape(mask)[0], tf.shape(mask)[1]
    lengths = tf.math.count_nonzero(mask, axis=1, dtype=tf.int32)
    ends, unit = tf.cumsum(lengths), tf.maximum(length, 1)
    in_one_row = tf.reduce_all((ends - lengths) % unit + lengths <= length)
    fills_rows = in_one_row & tf.equal(tf.reduce_sum(lengths) % unit, 0)
    problem = "mask's pieces do not fill whole rows: is time_major as it was when they were cut?"
    if tf.executing_eagerly() and not fills_rows:
        raise ValueError(problem)
    tf.debugging.Assert(fills_rows, [problem])
    sources = tf.ensure_shape(tf.reshape(_true_places(mask), [-1, length]), [None, mask.shape[1]])
    if time_major:
        sources = tf.transpose((sources % length) * pieces + sources // length)
    return nest.map_structure(lambda leaf: _take(_merged(leaf), sources), padded)


def initial_states(states: Nest, dones: Leaf, *, time_major: bool = False) -> Nest:
    """The recurrent state with which each piece of `split_and_pad_trajectories` starts.

    Args:
        states: A nest of `[B, T, ...]`: the state before each step, as in `Unroll.policy_state`.
        dones: As given to `split_and_pad_trajectories`.
        time_major: Whether the arguments are `[T, B]`.

    Returns:
        A nest of `[N, ...]`.
    """
    dones = _as_flags(dones, "dones")
    states = as_leading(states, "states", dones, "dones")
    places = tf.where(_swap_if(time_major, _starts(dones, time_major)))
    places = places[:, ::-1] if time_major else places
    return nest.map_structure(lambda leaf: tf.gather_nd(leaf, places), states)


def _as_flags(value: Leaf, name: str) -> tf.Tensor:
    flags = tf.convert_to_tensor(value)
    if flags.shape.rank == 3 and flags.shape[2] in (1, None):
        flags = tf.squeeze(flags, axis=2)
    return tf.cast(as_batch_time(flags, name), tf.bool)


def _starts(dones: tf.Tensor, time_major: bool) -> tf.Tensor:
    """Where a piece starts: at the first step, and after every done."""
    if time_major:
        return tf.concat([tf.ones_like(dones[:1]), dones[:-1]], axis=0)
    return tf.concat([tf.ones_like(dones[:, :1]), dones[:, :-1]], axis=1)


def _true_places(flags: tf.Tensor) -> tf.Tensor:
    """The flat indices of the true entries."""
    return tf.cast(tf.where(tf.reshape(flags, [-1]))[:, 0], tf.int32)


def _merged(leaf: tf.Tensor) -> tf.Tensor:
    """The leaf with its first two axes as one."""
    shape = tf.shape(leaf)
    merged = tf.reshape(leaf, tf.concat([[shape[0] * shape[1]], shape[2:]], axis=0))
    return tf.ensure_shape(merged, tf.TensorShape([None]).concatenate(leaf.shape[2:]))


def _take(steps: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`steps[indices]`. It gathers along a second axis, as that gives a dense gradient."""
    return tf.squeeze(tf.gather(tf.expand_dims(steps, 0), indices, axis=1), 0)


def _swap_if(swap: bool, matrix: tf.Tensor) -> tf.Tensor:
    return tf.transpose(matrix) if swap else matrix
