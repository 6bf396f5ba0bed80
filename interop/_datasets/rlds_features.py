"""A recording's arrays as TFDS features that hold every value exactly, and back."""

import urllib.parse
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...recordings._format import features
from ...recordings._format.layout import Layout, Steps
from ...specs import Array, ArraySpec, nest
from ...specs.array_spec import zeros_nest

Path = tuple[str, ...]
"""The keys that lead to a field of a step."""

_IS_TEXT = "#is_text"


def path_of(key: str) -> Path:
    """Where the recording's feature stands in a TFDS step, whose keys cannot hold a slash."""
    names = map(urllib.parse.unquote, key.split("/")[1:])
    return tuple(name.replace("%", "%25").replace("/", "%2F") or "%" for name in names)


def nested(values: Mapping[Path, Any]) -> dict[str, Any]:
    """The dicts within dicts that have each value at its path."""
    root: dict[str, Any] = {}
    for (*parents, name), value in values.items():
        node = root
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = value
    return root


def step_features(tfds: Any, layout: Layout) -> dict[Path, Any]:
    """The TFDS feature of each array that `encode` gives."""
    arrays = encode(layout, zeros_nest(layout.spec, (0,)))
    return {
        path: tfds.features.Tensor(
            shape=array.shape[1:],
            dtype=np.object_ if array.dtype == object else array.dtype.type,
            encoding=_encoding(array),
        )
        for path, array in arrays.items()
    }


def _encoding(steps: Array) -> str:
    if steps.dtype == np.float64:  # As a list of floats it would be rounded to float32.
        return "bytes"
    return "zlib" if steps.dtype == np.uint8 and steps.ndim > 2 else "none"


def encode(layout: Layout, steps: Steps) -> dict[Path, Array]:
    """An episode's arrays `[T + 1, ...]`, in dtypes that TFDS has. Those of size 0 need none."""
    arrays = {}
    for (key, spec), array in zip(layout.features.items(), nest.flatten(steps), strict=True):
        if 0 in spec.shape:
            continue
        if spec.dtype == object:
            is_text = [isinstance(element, str) for element in array.flat]
            arrays[path_of(key + _IS_TEXT)] = np.array(is_text, bool).reshape(array.shape)
        if features.is_string(spec):
            array = np.array(features.string_bytes(array), object).reshape(array.shape)
        elif spec.dtype.kind == "c":
            array = np.stack([array.real, array.imag], axis=-1)
        elif spec.dtype.name == "bfloat16":
            array = array.astype(np.float32)
        arrays[path_of(key)] = array
    return arrays


def decode(layout: Layout, arrays: Mapping[Path, Array]) -> Steps:
    """The inverse of `encode`."""
    leaves = [_decode(arrays, key, spec) for key, spec in layout.features.items()]
    return Steps(*nest.pack_as(layout.spec, leaves))


def _decode(arrays: Mapping[Path, Array], key: str, spec: ArraySpec) -> Array:
    if 0 in spec.shape:
        return np.zeros((len(arrays["is_first",]), *spec.shape), spec.dtype)
    array = arrays[path_of(key)]
    if spec.dtype.kind == "c":
        return np.ascontiguousarray(array).view(spec.dtype)[..., 0]
    if features.is_string(spec):
        is_text = arrays.get(path_of(key + _IS_TEXT), np.full(array.shape, spec.dtype.kind == "U"))
        array = array.copy()
        array[is_text] = [x.decode("utf-8", "surrogatepass") for x in array[is_text]]
        return np.array(array.tolist(), spec.dtype).reshape(array.shape)
    return array.astype(spec.dtype, copy=False)
