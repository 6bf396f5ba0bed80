"""Turns what foreign code hands us into private copies that match a spec exactly."""

import copy
import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from . import nest
from .array_spec import ArraySpec
from .nest import Array, Leaf, Nest

__all__ = ["SpecError"]

Conformer = Callable[[Nest], Nest]
Method = TypeVar("Method", bound=Callable[..., Any])

_FLOAT64 = np.dtype(np.float64)
_SURELY_FITS = 1e70
"""Numbers whose squares add up to less than this are finite, also as float32."""


class SpecError(ValueError):
    """A value does not fit its spec. `row` is its row in a batch, where one is to blame."""

    def __init__(self, path: str, expected: str, got: str, row: int | None = None) -> None:
        super().__init__(path, expected, got, row)
        self.path, self.expected, self.got, self.row = path, expected, got, row

    def in_row(self, row: int) -> "SpecError":
        """The same error, blamed on a row."""
        return SpecError(self.path, self.expected, self.got, row)

    def __str__(self) -> str:
        place = self.path if self.row is None else f"{self.path} in row {self.row}"
        return f"{place}: expected {self.expected}, got {self.got}."


def conformer(
    spec: Nest, name: str, *, batch_size: int | None = None, finite: bool = False
) -> Conformer:
    """Builds a function that copies a value, casts it to `spec`, or raises `SpecError`.

    A cast must keep the value, float precision aside: 2.0 becomes an integer and 2.5 does not.
    Bounds are not checked. Leaves of shape `()` come back as NumPy scalars, which are immutable.

    Args:
        spec: A nest of specs, without the batch axis.
        name: What errors call the value.
        batch_size: The length of the leading axis, if there is one.
        finite: Whether to refuse NaN and infinities.
    """
    functions = [
        _leaf_conformer(leaf, path, batch_size, finite)
        for path, leaf in nest.named_leaves(spec, name)
    ]
    structure = nest.structure(spec)
    if structure.is_leaf():
        return functions[0]

    def conform(value: Nest) -> Nest:
        try:
            leaves = structure.flatten_up_to(value)
        except ValueError:
            raise _structure_error(spec, value, name) from None
        return structure.unflatten([f(leaf) for f, leaf in zip(functions, leaves, strict=True)])

    return conform


def _leaf_conformer(spec: ArraySpec, path: str, batch_size: int | None, finite: bool) -> Conformer:
    dtype = spec.dtype
    shape = spec.shape if batch_size is None else (batch_size, *spec.shape)
    scalar_type = dtype.type

    def checked(value: Leaf) -> Leaf:
        return cast(value, dtype, path, shape=shape, batched=batch_size is not None, finite=finite)

    def array(value: Leaf) -> Leaf:
        exact = type(value) is np.ndarray and value.dtype is dtype and value.shape == shape
        if exact and (not finite or np.isfinite(value).all()):
            return value.copy()
        is_double = type(value) is np.ndarray and value.dtype is _FLOAT64 and value.shape == shape
        if is_double and dtype == np.float32 and np.vdot(value, value) < _SURELY_FITS:
            return value.astype(dtype, order="C")  # As MuJoCo's observations are, for a network.
        return checked(value)

    def scalar(value: Leaf) -> Leaf:
        kind = type(value)
        if kind is scalar_type:
            if not finite or math.isfinite(value):
                return value
        elif kind in plain_types and lowest <= value <= highest:
            return scalar_type(value)
        return checked(value)

    if shape:
        return array
    if _cuts_strings(dtype):  # A NumPy string has the same scalar type whatever its length.
        return checked
    plain_types: tuple[type, ...] = ()
    if dtype.kind == "f":
        plain_types, highest = (float, np.float64, int), float(np.finfo(dtype).max)
        lowest = -highest
    elif dtype.kind in "iu":
        plain_types, lowest, highest = (int,), np.iinfo(dtype).min, np.iinfo(dtype).max
    return scalar


def cast(
    value: Leaf,
    dtype: np.dtype[Any],
    path: str,
    *,
    shape: tuple[int, ...] | None = None,
    batched: bool = False,
    finite: bool = False,
) -> Leaf:
    """A copy of one array in `dtype`, by the rules of `conformer`; `shape=None` takes any shape."""
    try:
        source = np.asarray(value)
    except ValueError:
        raise SpecError(path, f"an array of {dtype}", _describe(value)) from None
    if dtype.kind not in "OSU" and source.dtype.kind not in "biuf":
        is_number = np.vectorize(lambda x: isinstance(x, int | float | np.number), otypes=[bool])
        _require(is_number(source), source, path, f"a number ({dtype})", batched)
    if shape is not None and source.shape != shape:
        raise SpecError(path, f"shape {shape}", f"shape {source.shape}")
    if dtype.kind in "OSU":
        result = source.astype(dtype)
        if _cuts_strings(dtype):
            whole = result == source.astype(dtype.kind)
            _require(whole, source, path, f"a value that fits {dtype}", batched)
        return copy.deepcopy(result)[()]
    try:
        with np.errstate(all="ignore"):
            result = source.astype(dtype, order="C")
    except (OverflowError, ValueError):
        raise SpecError(path, f"a value that fits {dtype}", _describe(value)) from None
    if dtype.kind != "f":
        if source.dtype != dtype:
            _require(result == source, source, path, f"a value that fits {dtype}", batched)
    elif not np.isfinite(result).all():
        if finite:
            _require(np.isfinite(result), source, path, f"a finite {dtype}", batched)
        kept = np.isfinite(result) == np.isfinite(source.astype(np.float64))
        _require(kept, source, path, f"a value that fits {dtype}", batched)
    return result[()]


def _cuts_strings(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "SU" and dtype.itemsize > 0


def _require(good: Array, source: Array, path: str, expected: str, batched: bool) -> None:
    if not np.all(good):
        index = tuple(np.argwhere(~np.asarray(good))[0])
        row = int(index[0]) if batched and index else None
        raise SpecError(path, expected, reprlib.repr(source.item(index)), row)


def _structure_error(spec: Nest, value: Nest, path: str) -> SpecError:
    """Blames the innermost container that differs."""
    keys: list[Any] = []
    if isinstance(spec, Mapping) and isinstance(value, Mapping) and set(spec) == set(value):
        keys = list(spec)
    elif isinstance(spec, tuple | list) and type(spec) is type(value) and len(spec) == len(value):
        keys = list(range(len(spec)))
    for key in keys:
        try:
            nest.structure(spec[key]).flatten_up_to(value[key])
        except ValueError:
            return _structure_error(spec[key], value[key], f"{path}[{key!r}]")
    return SpecError(path, _describe(spec), _describe(value))


def _describe(value: Nest) -> str:
    if isinstance(value, Mapping):
        return f"a dict with keys {sorted(value, key=str)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of length {len(value)}"
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return reprlib.repr(value)


def conforming(method: Method) -> Method:
    """Marks an environment's `_step` or `_reset`, or a policy's `_action`, as needing no guard.

    The method promises to leave its arguments unchanged, and to return values that match the
    specs exactly and that it will never change. Drivetrain then skips its own copy and checks. An
    override in a subclass does not inherit the mark. On `get_state`, it promises a private copy.
    A `RowWrapper` takes the mark on its two hooks.
    """
    method.is_conforming = True  # type: ignore[attr-defined]
    return method


def is_conforming(method: object) -> bool:
    """Whether a method carries the mark of `conforming`."""
    return getattr(method, "is_conforming", False) is True
