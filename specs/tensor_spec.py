"""Descriptions of tensors: TensorFlow's own spec classes, and functions over nests of them."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import struct_pb2
from tensorflow.python.framework.tensor_spec import BoundedTensorSpec  # It has no public name.
from tensorflow.python.saved_model import nested_structure_coder

from . import array_spec, nest
from ._joint_records import joint
from ._tf_sampling import full_shape, sample_bounded_spec, sample_spec_nest
from .array_spec import is_bounded
from .nest import Leaf, Nest

__all__ = [
    "BoundedTensorSpec",
    "TensorSpec",
    "add_outer_dim",
    "add_outer_dims_nest",
    "from_pbtxt_file",
    "from_proto",
    "from_spec",
    "is_bounded",
    "is_continuous",
    "is_discrete",
    "remove_outer_dims_nest",
    "sample_bounded_spec",
    "sample_spec_nest",
    "to_array_spec",
    "to_nest_array_spec",
    "to_pbtxt_file",
    "to_proto",
    "with_dtype",
    "zero_spec_nest",
]

TensorSpec = tf.TensorSpec


def is_discrete(spec: Leaf) -> bool:
    """Whether it holds integers."""
    return bool(tf.as_dtype(spec.dtype).is_integer)


def is_continuous(spec: Leaf) -> bool:
    """Whether it holds floats."""
    return bool(tf.as_dtype(spec.dtype).is_floating)


def from_spec(spec: Nest) -> Nest:
    """A nest of any specs as tensor specs, in the form that TF-Agents' constructors take."""

    def convert(leaf: Leaf) -> Leaf:
        if isinstance(leaf, tf.TypeSpec):
            return leaf
        if not all(hasattr(leaf, name) for name in ("shape", "dtype", "name")):
            raise ValueError(f"No known conversion from {leaf!r} to a TensorSpec.")
        return _changed(leaf)

    converted = nest.map_structure(convert, nest.untracked(spec))
    return nest.rebuild(converted, lambda old, items: joint(nest.like(old, items)))


def to_array_spec(tensor_spec: Nest) -> Nest:
    """A nest of any specs as array specs."""
    return array_spec.as_array_specs(nest.untracked(tensor_spec))


def to_nest_array_spec(nest_array_spec: Nest) -> Nest:
    """The same as `to_array_spec`."""
    return to_array_spec(nest_array_spec)


def zero_spec_nest(specs: Nest, outer_dims: Leaf = None) -> Nest:
    """Zeros of shape `outer_dims + spec.shape` for each spec. The outer sizes may be tensors."""

    def zeros(spec: Leaf) -> tf.Tensor:
        if not isinstance(spec, TensorSpec):
            raise NotImplementedError(f"Spec type not supported: {spec} is not of a dense tensor.")
        return tf.zeros(full_shape(outer_dims, spec), spec.dtype)

    return _map(zeros, specs)


def add_outer_dims_nest(specs: Nest, outer_dims: Sequence[int | None]) -> Nest:
    """Puts `outer_dims` in front of each spec's shape. `None` stands for any size."""
    if not isinstance(outer_dims, tuple | list):
        raise ValueError(f"outer_dims must be a tuple or list of sizes, got {outer_dims!r}.")
    return _map(lambda spec: _changed(spec, shape=[*outer_dims, *spec.shape]), specs)


def add_outer_dim(specs: Nest, dim: int | None = None) -> Nest:
    """Puts one axis in front of each spec's shape."""
    return add_outer_dims_nest(specs, (dim,))


def remove_outer_dims_nest(specs: Nest, num_outer_dims: int) -> Nest:
    """Drops the first axes of each spec. Bounds that vary along them become the widest."""

    def remove(spec: Leaf) -> Leaf:
        if len(spec.shape) < num_outer_dims:
            raise ValueError(f"{spec} has fewer axes than num_outer_dims, {num_outer_dims}.")
        shape = spec.shape[num_outer_dims:]
        if not is_bounded(spec):
            return _changed(spec, shape=shape)
        low, high = (
            widest(bound, tuple(range(bound.ndim - len(shape))))
            for widest, bound in ((np.min, spec.minimum), (np.max, spec.maximum))
        )
        return BoundedTensorSpec(shape, spec.dtype, low, high, spec.name)

    return _map(remove, specs)


def with_dtype(specs: Nest, dtype: Any) -> Nest:
    """The same specs with another dtype."""
    return _map(lambda spec: _changed(spec, dtype=dtype), specs)


def to_proto(spec: Nest) -> Any:
    """A nest of specs as the `StructuredValue` message that a SavedModel would hold."""
    return nested_structure_coder.encode_structure(from_spec(spec))


def from_proto(spec_proto: Any) -> Nest:
    """The inverse of `to_proto`."""
    return nested_structure_coder.decode_proto(spec_proto)


def to_pbtxt_file(output_path: str, spec: Nest) -> None:
    """Writes `to_proto(spec)` as text, making any missing folders."""
    tf.io.write_file(os.fspath(output_path), text_format.MessageToString(to_proto(spec)))


def from_pbtxt_file(spec_path: str) -> Nest:
    """The inverse of `to_pbtxt_file`."""
    with tf.io.gfile.GFile(spec_path) as file:
        return from_proto(text_format.Parse(file.read(), struct_pb2.StructuredValue()))


def _map(function: Callable[[Leaf], Leaf], specs: Nest) -> Nest:
    return nest.map_structure(function, from_spec(specs))


def _changed(spec: Leaf, shape: Any = None, dtype: Any = None) -> Leaf:
    shape, dtype = spec.shape if shape is None else shape, spec.dtype if dtype is None else dtype
    if isinstance(spec, tf.SparseTensorSpec):
        return tf.SparseTensorSpec(shape, dtype)
    if is_bounded(spec):
        return BoundedTensorSpec(shape, dtype, spec.minimum, spec.maximum, spec.name)
    return TensorSpec(shape, dtype, spec.name)
