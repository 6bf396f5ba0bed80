"""Uniform random tensors within specs."""

import numpy as np
import tensorflow as tf

from . import array_spec, nest
from .array_spec import BoundedArraySpec
from .nest import Leaf, Nest

_SPARSE_ENTRIES = 8


def full_shape(outer_dims: Leaf, spec: Leaf) -> Leaf:
    """`outer_dims + spec.shape`, where the first is `None`, a tensor, or a sequence of sizes."""
    if tf.is_tensor(outer_dims):
        return tf.concat([tf.cast(outer_dims, tf.int32), np.array([*spec.shape], np.int32)], 0)
    return [*(() if outer_dims is None else outer_dims), *spec.shape]


def within(spec: BoundedArraySpec, share: tf.Tensor) -> tf.Tensor:
    """The values that lie a float64 `share`, in [0, 1), of the way through the spec's range."""
    low, high = spec.minimum.astype(float), spec.maximum.astype(float)
    if array_spec.is_discrete(spec):
        # Sizes up to 2**64 fit, since the integers wrap around.
        span = np.subtract(spec.maximum, spec.minimum, dtype=np.uint64, casting="unsafe")
        offset = tf.bitcast(tf.cast(share * (span.astype(float) + 1), tf.uint64), tf.int64)
        return tf.cast(offset + spec.minimum.astype(np.int64), spec.dtype)
    return tf.cast(tf.clip_by_value((1 - share) * low + share * high, low, high), spec.dtype)


def sample_bounded_spec(spec: Leaf, seed: int | None = None, outer_dims: Leaf = None) -> tf.Tensor:
    """Draws uniformly between the bounds. `seed` is that of a TensorFlow op."""
    bounded = BoundedArraySpec.from_spec(spec)
    shape = full_shape(outer_dims, bounded)
    return within(bounded, tf.random.uniform(shape, dtype=tf.float64, seed=seed))


def sample_spec_nest(
    structure: Nest,
    seed: int | None = None,
    outer_dims: Leaf = (),
    minimum: Leaf = None,
    maximum: Leaf = None,
) -> Nest:
    """Draws a tensor of shape `outer_dims + spec.shape` for each spec in a nest.

    `minimum` and `maximum` narrow the bounds of numbers. Strings are single digits.
    """
    generator = np.random.default_rng(seed)

    def sample(spec: Leaf, outer: Leaf = outer_dims) -> Leaf:
        if isinstance(spec, tf.SparseTensorSpec):
            return sparse(spec)
        if not isinstance(spec, tf.TensorSpec) and not hasattr(spec, "check_array"):
            raise TypeError(f"Spec type not supported: {spec!r}.")
        if spec.dtype is tf.string:
            return tf.as_string(sample(BoundedArraySpec(spec.shape, np.int32, 0, 9), outer))
        bounded = BoundedArraySpec.from_spec(spec)
        if bounded.dtype != bool:
            low, high = bounded.minimum, bounded.maximum
            bounded = bounded.replace(
                minimum=low if minimum is None else np.where(low < minimum, minimum, low),
                maximum=high if maximum is None else np.where(high > maximum, maximum, high),
            )
        own_seed = None if seed is None else int(generator.integers(2**31))
        return sample_bounded_spec(bounded, own_seed, outer)

    def sparse(spec: tf.SparseTensorSpec) -> tf.SparseTensor:
        shape = tf.get_static_value(tf.convert_to_tensor(full_shape(outer_dims, spec)))
        if shape is None:
            raise NotImplementedError("outer_dims must be statically known for a sparse spec.")
        size = int(np.prod(shape))
        places = np.sort(generator.choice(size, min(size, _SPARSE_ENTRIES), replace=False))
        indices = np.stack(np.unravel_index(places, np.maximum(shape, 1)), axis=1)
        return tf.SparseTensor(
            indices, sample(tf.TensorSpec((), spec.dtype), [len(places)]), shape.tolist()
        )

    return nest.map_structure(sample, nest.untracked(structure))
