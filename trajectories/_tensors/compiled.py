"""How the tensor operations run: as compiled graphs when eager, and inline inside a graph."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import tensorflow as tf

from ...specs import Leaf, Nest, nest
from . import shapes

Function = TypeVar("Function", bound=Callable[..., Any])

XLA_MIN_ELEMENTS = 2**18
"""XLA compiles anew for every shape, in about 0.1 s; below this size that never pays."""
XLA_MAX_SHAPES = 8
"""Shapes beyond this many per operation run without XLA, so that its cache stays bounded."""


def compiled(function: Function, *, xla: bool = True) -> Function:
    """Compiles a function of `[B, T, ...]` tensors; `xla` needs their shapes to fix the result's.

    Called eagerly, it is traced once for each combination of ranks, dtypes and Python arguments,
    with all sizes unknown. Called inside a graph, it becomes part of that graph.
    """
    xla_shapes: set[tuple[tuple[int, ...], ...]] = set()

    @functools.cache
    def graph(ranks: tuple[int, ...], dtypes: tuple[Any, ...], jit: bool, **options: Any) -> Any:
        specs = [tf.TensorSpec([None] * r, dtype) for r, dtype in zip(ranks, dtypes, strict=True)]
        bound = functools.partial(function, **options)
        traced = tf.function(bound, autograph=False, jit_compile=jit)
        return traced.get_concrete_function(*specs)

    def use_xla(tensors: tuple[tf.Tensor, ...]) -> bool:
        sizes = tuple(tuple(tensor.shape) for tensor in tensors)
        if tensors[0].shape.num_elements() >= XLA_MIN_ELEMENTS and len(xla_shapes) < XLA_MAX_SHAPES:
            xla_shapes.add(sizes)
        return sizes in xla_shapes

    @functools.wraps(function)
    def call(*tensors: tf.Tensor, **options: Any) -> Any:
        if not tf.executing_eagerly():
            return function(*tensors, **options)
        ranks, dtypes = zip(*((tensor.shape.rank, tensor.dtype) for tensor in tensors), strict=True)
        return graph(ranks, dtypes, xla and use_xla(tensors), **options)(*tensors)

    return cast(Function, call)


def as_tensor(value: Leaf, name: str) -> tf.Tensor:
    """`tf.convert_to_tensor`, with an error that names the value."""
    try:
        return tf.convert_to_tensor(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be made a tensor: {error}") from None


def as_leading(values: Nest, name: str, reference: tf.Tensor, source: str) -> Nest:
    """`values` as a nest of tensors, which must start with the axes of `reference`.

    Sizes that are unknown while tracing are checked when the graph runs.
    """
    named = nest.named_leaves(values, name)
    tensors = nest.pack_as(values, [as_tensor(leaf, path) for path, leaf in named])
    shapes.check_leading(tensors, name, tuple(reference.shape), source)
    rank = reference.shape.rank
    for path, tensor in nest.named_leaves(tensors, name):
        if not (reference.shape.is_fully_defined() and tensor.shape[:rank].is_fully_defined()):
            fits = tf.reduce_all(tf.equal(tf.shape(tensor)[:rank], tf.shape(reference)))
            tf.debugging.Assert(fits, [f"{path} must start with the axes of {source}."])
    return tensors


def as_batch_time(value: Leaf, name: str, dtype: tf.DType | None = None) -> tf.Tensor:
    """`value` as a `[B, T]` tensor. If its rank is not yet known, it is checked when it is."""
    tensor = as_tensor(value, name)
    shape = shapes.batch_time_shape(tensor, name)
    if tensor.shape.rank is None:
        tf.debugging.assert_rank(tensor, 2, message=f"{name} must have rank 2, [batch, time].")
        tensor = tf.ensure_shape(tensor, shape)
    return tensor if dtype is None else tf.cast(tensor, dtype)
