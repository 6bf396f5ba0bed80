"""Descriptions of arrays: shape, dtype and, optionally, bounds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from .._runtime import configurable
from . import nest
from .nest import Array, Leaf, Nest

__all__ = [
    "ArraySpec",
    "BoundedArraySpec",
    "add_outer_dims_nest",
    "check_arrays_nest",
    "sample_spec_nest",
]

RandomSource = np.random.Generator | np.random.RandomState


@configurable
class ArraySpec:
    """The shape and dtype of an array. The name is a label: equality ignores it.

    Attributes:
        space: Another label: the kind of Gymnasium space that it came from, such as "Box", if any.
        stacked: Another label: how many of the first axes stack frames, as `HistoryWrapper`'s does.
    """

    space: str | None = None
    stacked = 0

    def __init__(self, shape: Sequence[int], dtype: npt.DTypeLike, name: str | None = None) -> None:
        self._shape = tuple(int(size) for size in shape)
        self._dtype: np.dtype[Any] = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
        self._name = name

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def name(self) -> str | None:
        return self._name

    @staticmethod
    def from_array(array: npt.ArrayLike, name: str | None = None) -> "ArraySpec":
        """The spec of an array or a number."""
        array = np.asarray(array)
        return ArraySpec(array.shape, array.dtype, name)

    @classmethod
    def from_spec(cls, spec: Leaf) -> "ArraySpec":
        """The shape, dtype and name of any spec, without its bounds."""
        return ArraySpec(spec.shape, spec.dtype, spec.name)

    def check_array(self, array: object) -> bool:
        """Whether `array` is an array or a number of exactly this shape and dtype."""
        if not isinstance(array, np.ndarray | np.generic | int | float):
            return False
        value = np.asarray(array)
        return bool(value.shape == self._shape and value.dtype == self._dtype)

    def replace(
        self,
        shape: Sequence[int] | None = None,
        dtype: npt.DTypeLike | None = None,
        name: str | None = None,
    ) -> "ArraySpec":
        """A copy with the given fields changed."""
        return ArraySpec(
            self._shape if shape is None else shape,
            self._dtype if dtype is None else dtype,
            self._name if name is None else name,
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ArraySpec):
            return NotImplemented
        return self._shape == other.shape and self._dtype == other.dtype

    def __hash__(self) -> int:
        return hash((self._shape, self._dtype))

    def __repr__(self) -> str:
        return f"ArraySpec(shape={self._shape}, dtype='{self._dtype}', name={self._name!r})"


@configurable
class BoundedArraySpec(ArraySpec):
    """An `ArraySpec` with inclusive bounds, which broadcast to its shape.

    A missing or infinite bound becomes the limit of the dtype.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: npt.DTypeLike,
        minimum: npt.ArrayLike | None = None,
        maximum: npt.ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(shape, dtype, name)
        lowest, highest = dtype_limits(self.dtype)
        self._minimum = self._bound("minimum", lowest if minimum is None else minimum)
        self._maximum = self._bound("maximum", highest if maximum is None else maximum)
        if np.any(self._minimum > self._maximum):
            raise ValueError(f"minimum {self._minimum} is above maximum {self._maximum}.")

    def _bound(self, which: str, value: npt.ArrayLike) -> Array:
        bound = np.array(value)
        try:
            np.broadcast_to(bound, self.shape)
        except ValueError:
            raise ValueError(
                f"{which} has shape {bound.shape}, which does not broadcast to {self.shape}."
            ) from None
        lowest, highest = dtype_limits(self.dtype)
        below, above = bound == -np.inf, bound == np.inf
        if not np.all(below | above | ((lowest <= bound) & (bound <= highest))):
            raise ValueError(f"{which} {bound} is outside the range of {self.dtype}.")
        bound = np.where(below | above, 0, bound).astype(self.dtype)
        bound[below], bound[above] = lowest, highest
        bound.setflags(write=False)
        return bound

    @property
    def minimum(self) -> Array:
        return self._minimum

    @property
    def maximum(self) -> Array:
        return self._maximum

    @property
    def num_values(self) -> Array | None:
        """How many values each element can take, or `None` if the dtype is floating."""
        if not is_discrete(self):
            return None
        span = self._maximum.astype(np.int64) - self._minimum.astype(np.int64)
        return np.broadcast_to(span + 1, self.shape)

    @classmethod
    def from_spec(cls, spec: Leaf, name: str | None = None) -> "BoundedArraySpec":
        """Any spec as a bounded one; without bounds of its own it gets the dtype's limits."""
        bounds = getattr(spec, "minimum", None), getattr(spec, "maximum", None)
        return BoundedArraySpec(spec.shape, spec.dtype, *bounds, name or spec.name)

    def check_array(self, array: object) -> bool:
        """Whether `array` has this shape and dtype and lies within the bounds."""
        if not super().check_array(array):
            return False
        value = np.asarray(array)
        return bool(np.all((self._minimum <= value) & (value <= self._maximum)))

    def replace(  # type: ignore[override]
        self,
        shape: Sequence[int] | None = None,
        dtype: npt.DTypeLike | None = None,
        minimum: npt.ArrayLike | None = None,
        maximum: npt.ArrayLike | None = None,
        name: str | None = None,
    ) -> "BoundedArraySpec":
        """A copy with the given fields changed."""
        plain = super().replace(shape, dtype, name)
        minimum = self._minimum if minimum is None else minimum
        maximum = self._maximum if maximum is None else maximum
        return BoundedArraySpec(plain.shape, plain.dtype, minimum, maximum, plain.name)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, BoundedArraySpec)
            and super().__eq__(other)
            and bool(np.all((self._minimum == other.minimum) & (self._maximum == other.maximum)))
        )

    __hash__ = ArraySpec.__hash__

    def __repr__(self) -> str:
        return (
            f"BoundedArraySpec(shape={self.shape}, dtype='{self.dtype}', "
            f"minimum={self._minimum}, maximum={self._maximum}, name={self.name!r})"
        )


def dtype_limits(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The lowest and highest finite values of a numeric dtype."""
    if dtype.kind == "b":
        return False, True
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return limits.min, limits.max


def is_bounded(spec: ArraySpec) -> bool:
    """Whether the spec has bounds."""
    return hasattr(spec, "minimum") and hasattr(spec, "maximum")


def is_discrete(spec: ArraySpec) -> bool:
    """Whether the spec holds integers or booleans."""
    return _numpy_dtype(spec).kind in "iub"


def is_continuous(spec: ArraySpec) -> bool:
    """Whether the spec holds floats."""
    return _numpy_dtype(spec).kind == "f"


def _numpy_dtype(spec: Leaf) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(getattr(spec.dtype, "as_numpy_dtype", spec.dtype))
    return dtype


def has_tensor_specs(specs: Nest) -> bool:
    """Whether any spec in a nest is one of TensorFlow's."""
    return any(hasattr(spec, "is_compatible_with") for spec in nest.flatten(nest.untracked(specs)))


def as_array_specs(specs: Nest) -> Nest:
    """Converts a nest of any library's specs, `tf.TensorSpec` included, to ours."""

    def convert(spec: Leaf) -> ArraySpec:
        if isinstance(spec, ArraySpec):
            return spec
        if not (hasattr(spec, "shape") and hasattr(spec, "dtype") and hasattr(spec, "name")):
            raise TypeError(f"Expected an ArraySpec or a nest of them, got {spec!r}.")
        return (BoundedArraySpec if hasattr(spec, "minimum") else ArraySpec).from_spec(spec)

    return nest.map_structure(convert, nest.untracked(specs))


def sample_bounded_spec(
    spec: BoundedArraySpec, rng: RandomSource, *, outer_dims: Sequence[int] = ()
) -> Array:
    """Draws uniformly between the bounds; the result has shape `outer_dims + spec.shape`."""
    spec = spec if isinstance(spec, BoundedArraySpec) else BoundedArraySpec.from_spec(spec)
    shape = (*outer_dims, *spec.shape)
    if isinstance(rng, np.random.RandomState):
        rng = np.random.default_rng(rng.randint(2**31, size=4))
    if is_discrete(spec):
        return np.asarray(rng.integers(spec.minimum, spec.maximum, shape, spec.dtype, True))
    # Interpolate, since `maximum - minimum` overflows for the widest bounds.
    share = rng.random(shape)
    value = (1 - share) * spec.minimum + share * spec.maximum
    return np.asarray(np.clip(value, spec.minimum, spec.maximum), spec.dtype)


def sample_spec_nest(structure: Nest, rng: RandomSource, outer_dims: Sequence[int] = ()) -> Nest:
    """Draws an array of shape `outer_dims + spec.shape` for each spec in a nest."""
    return nest.map_structure(
        lambda spec: sample_bounded_spec(spec, rng, outer_dims=outer_dims), structure
    )


def num_bytes(spec: Nest) -> int:
    """The size of one value of a nest of specs."""
    leaves = nest.flatten(as_array_specs(spec))
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)


def zeros_nest(structure: Nest, outer_dims: Sequence[int] = ()) -> Nest:
    """Zeros of shape `outer_dims + spec.shape` for each spec in a nest."""
    return nest.map_structure(
        lambda s: np.zeros((*outer_dims, *s.shape), _numpy_dtype(s))[()], structure
    )


def check_arrays_nest(arrays: Nest, spec: Nest) -> bool:
    """Whether `arrays` has the structure of `spec` and each array matches its spec exactly."""
    try:
        assert_arrays_spec_nest(arrays, spec)
    except (TypeError, ValueError):
        return False
    return True


def assert_arrays_spec_nest(arrays: Nest, spec: Nest, *, name: str = "value") -> None:
    """Raises `ValueError`, naming the first misfit, where `check_arrays_nest` is false."""
    spec = as_array_specs(spec)
    values = nest.structure(spec).flatten_up_to(arrays)
    for (path, leaf), value in zip(nest.named_leaves(spec, name), values, strict=True):
        if not leaf.check_array(value):
            raise ValueError(f"{path} does not match expected {leaf}: got {value!r}.")


def add_outer_dims_nest(structure: Nest, outer_dims: Sequence[int]) -> Nest:
    """Puts `outer_dims` in front of the shape of each spec in a nest."""
    specs = as_array_specs(structure)
    return nest.map_structure(lambda s: s.replace(shape=(*outer_dims, *s.shape)), specs)
