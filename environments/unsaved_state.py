"""Notices what wrappers remember but leave out of their state."""

import warnings
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..specs import nest
from .py_environment import PyEnvironment

_INHERITED = "PyEnvironmentBaseWrapper.get_state"  # By name, to match TF-Agents' class too.
_KEPT_BY_BASE = {"_env", "_wrapped_env", "_handle_auto_reset", "_current_time_step"}


def checksums(env: PyEnvironment) -> dict[str, int]:
    """Of each attribute that holds plain data, in the wrappers that define no `get_state`."""
    return {
        f"{depth} {type(wrapper).__name__}.{name}": zlib.crc32(data)
        for depth, wrapper in enumerate(_layers(env))
        if getattr(type(wrapper).get_state, "__qualname__", None) == _INHERITED
        for name, value in vars(wrapper).items()
        if name not in _KEPT_BY_BASE and (data := b"".join(map(_as_bytes, nest.flatten(value))))
    }


def warn_of_differences(env: PyEnvironment, saved: Mapping[str, int]) -> None:
    """Names the attributes of a restored `env` that are not as `checksums` found them."""
    now = checksums(env)
    if names := [key.partition(" ")[2] for key in saved if saved[key] != now.get(key)]:
        warnings.warn(
            f"The run goes on, but perhaps not exactly: {', '.join(names)} could not be restored. "
            "Give the wrapper a get_state and a set_state.",
            stacklevel=2,
        )


def _layers(env: Any) -> Iterator[Any]:
    while hasattr(type(env), "get_state"):
        yield env
        env = vars(env).get("_env")


def _as_bytes(leaf: object) -> bytes:
    if isinstance(leaf, np.random.Generator):
        leaf = repr(leaf.bit_generator.state)
    if not isinstance(leaf, np.ndarray | np.generic | int | float | str):
        return b""
    array = np.asarray(leaf)
    return b"" if array.dtype.hasobject else array.tobytes()
