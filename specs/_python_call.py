"""Calls Python from a graph, in program order with everything else that the graph does."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.ops import map_op
from tensorflow.python.framework import auto_control_deps

from . import nest
from .array_spec import as_array_specs
from .nest import Array, Nest


def call_python(function: Callable[..., Nest], arguments: tuple[Nest, ...], spec: Nest) -> Nest:
    """Calls `function` with arrays whenever the graph runs, or eagerly now. Returns tensors.

    Args:
        arguments: Nests of tensors or arrays.
        spec: The specs of the result, whose shapes it gets.
    """
    given, results = nest.structure(arguments), nest.structure(spec)
    specs = nest.flatten(as_array_specs(spec))

    def flat(*leaves: Array) -> list[Array]:
        result = function(*given.unflatten([np.array(leaf)[()] for leaf in leaves]))
        pairs = zip(results.flatten_up_to(result), specs, strict=True)
        return [np.zeros(()), *(np.array(x, own.dtype).reshape(own.shape) for x, own in pairs)]

    leaves = nest.flatten(arguments)
    if tf.executing_eagerly():  # Errors then keep their class.
        return results.unflatten([tf.constant(x) for x in flat(*leaves)[1:]])
    tf.compat.v1.get_default_graph().capture(_turn())
    # The first result is there so that a function which returns nothing still has one.
    dtypes = [tf.float64, *(tf.string if x.dtype.kind in "SUO" else x.dtype for x in specs)]
    _, *tensors = _off_the_pool(lambda: tf.numpy_function(flat, leaves, dtypes))
    for tensor, own in zip(tensors, specs, strict=True):
        tensor.set_shape(own.shape)
    return results.unflatten(tensors)


def _off_the_pool(build: Callable[[], list[tf.Tensor]]) -> list[tf.Tensor]:
    """The results of the ops that `build` makes, run on a thread of `tf.data`'s.

    Python code may call a `tf.function`, which needs a thread of TensorFlow's pool. If that code
    held the pool's only thread, it would wait for ever.
    """
    once = tf.data.Dataset.from_tensors(0)
    results = map_op._MapDataset(once, lambda _: tuple(build()), use_inter_op_parallelism=False)
    tensors: list[tf.Tensor] = tf.raw_ops.DatasetToSingleElement(
        dataset=tf.data.experimental.to_variant(results),
        output_types=[spec.dtype for spec in results.element_spec],
        output_shapes=[spec.shape for spec in results.element_spec],
    )
    return tensors


@functools.cache
def _turn() -> tf.Tensor:
    """A resource that marks each graph that calls Python, and each graph that calls such a graph.

    TensorFlow orders two ops only if they share a variable, and cannot see those that Python uses.
    An update could then run after the collection that follows it, or a buffer be read before it is
    filled. So every stateful op in a marked graph counts as writing to this resource.
    """
    with tf.init_scope():
        _TURNS.append(variable := tf.Variable(False, trainable=False))
    auto_control_deps.register_acd_resource_resolver(_in_program_order)
    return variable.handle


_TURNS: list[tf.Variable] = []  # Keeps the resource alive.


def _in_program_order(op: tf.Operation, reads: Any, writes: Any) -> bool:
    if not auto_control_deps.op_is_stateful(op):
        return False
    for outer, inner in getattr(op.graph, "captures", ()):
        if outer is _turn() and inner not in writes:
            writes.add(inner)
            return True
    return False
