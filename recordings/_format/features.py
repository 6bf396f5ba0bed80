"""Arrays as the byte features of a record.

Numbers are one value of little-endian bytes in row-major order. Strings are one value for each
element, with text in UTF-8.
"""

import importlib
import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...specs import Array, ArraySpec
from . import tfrecord

_NUMBERS = {"bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_IS_TEXT = "#is_text"  # Beside an object array: which of its elements are `str`, not `bytes`.


def is_string(spec: ArraySpec | Array) -> bool:
    """Whether the elements are text or bytes."""
    return spec.dtype.kind in "OSU"


def dtype_name(spec: ArraySpec, path: str) -> str:
    """What the description calls the spec's dtype."""
    if is_string(spec):
        return "object" if spec.dtype.kind == "O" else spec.dtype.str[1:]
    if spec.dtype.name not in _NUMBERS:
        raise ValueError(f"{path} has the dtype {spec.dtype}; only numbers and strings are stored.")
    return spec.dtype.name


def dtype_named(name: str) -> np.dtype[Any]:
    """The inverse of `dtype_name`."""
    if name not in _NUMBERS and not re.fullmatch(r"object|[SU]\d+", name):
        raise ValueError(f"a recording holds no dtype {name!r}")
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def string_bytes(array: Array) -> list[bytes]:
    """The elements of an array of strings, in row-major order."""
    elements = array.ravel().tolist()
    for element in elements:
        if not isinstance(element, str | bytes):
            raise ValueError(f"an object array must hold str or bytes, got {reprlib.repr(element)}")
    return [x.encode("utf-8", "surrogatepass") if isinstance(x, str) else x for x in elements]


def encode(specs: Mapping[str, ArraySpec], arrays: Sequence[Array]) -> bytes:
    """A `tf.train.Example` of one array `[T, ...]` for each spec, in the specs' order."""
    features = {}
    for (key, spec), array in zip(specs.items(), arrays, strict=True):
        if not is_string(spec):
            features[key] = [array.astype(_little_endian(spec), copy=False).tobytes()]
            continue
        try:
            features[key] = string_bytes(array)
        except ValueError as error:
            raise ValueError(f"in {key}, {error}") from None
        if spec.dtype.kind == "O":
            features[key + _IS_TEXT] = [bytes(isinstance(x, str) for x in array.flat)]
    return tfrecord.serialize_example(features)


def decode(specs: Mapping[str, ArraySpec], data: bytes, counted_by: str) -> list[Array]:
    """The inverse of `encode`. `counted_by` is the key of a scalar, whose size tells T."""
    features = tfrecord.parse_example(data)
    if unlisted := {key.removesuffix(_IS_TEXT) for key in features} - set(specs):
        raise ValueError(f"a record has the further feature {min(unlisted)}")
    try:
        length = len(features[counted_by][0]) // specs[counted_by].dtype.itemsize
        return [_decode(features, key, spec, length) for key, spec in specs.items()]
    except LookupError as error:
        raise ValueError(f"a record lacks a feature ({error})") from None


def _decode(features: Mapping[str, list[bytes]], key: str, spec: ArraySpec, length: int) -> Array:
    values = features[key]
    if not is_string(spec):
        flat = np.frombuffer(values[0], _little_endian(spec)).astype(spec.dtype)
    else:
        kind = spec.dtype.kind
        is_text = features[key + _IS_TEXT][0] if kind == "O" else [kind == "U"] * len(values)
        pairs = zip(values, is_text, strict=True)
        flat = np.array(
            [x.decode("utf-8", "surrogatepass") if t else x for x, t in pairs], spec.dtype
        )
    if flat.size != length * math.prod(spec.shape):
        raise ValueError(f"{key} has {flat.size} values for {length} steps of shape {spec.shape}")
    return flat.reshape(length, *spec.shape)


def _little_endian(spec: ArraySpec) -> np.dtype[Any]:
    return spec.dtype if spec.dtype.kind == "V" else spec.dtype.newbyteorder("<")
