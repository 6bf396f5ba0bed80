"""Notices what users' wrappers remember but leave out of their state."""

import contextlib
import dataclasses
import marshal
import random
import warnings
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..py_environment import PyEnvironment

_SAVED_BY_BASES = {"_env", "_wrapped_env", "_current_time_step", "_memory"}
_ATOMS = {bool, int, float, str, bytes}
_MARSHAL_VERSION = 2  # Later ones also record which objects are the same.


def checksums(env: PyEnvironment) -> dict[str, int]:
    """Of each attribute that holds plain data, in the wrappers that define no `get_state`."""
    sums = {}
    for depth, wrapper in enumerate(_wrappers(env)):
        kind = type(wrapper)
        inherits = kind.get_state.__module__.startswith(("drivetrain.", "tf_agents."))
        if inherits and not kind.__module__.startswith("drivetrain."):
            for name in sorted(vars(wrapper).keys() - _SAVED_BY_BASES):
                with contextlib.suppress(RecursionError):  # It contains itself.
                    if (data := _plain(vars(wrapper)[name])) is not None:
                        checksum = zlib.crc32(marshal.dumps(data, _MARSHAL_VERSION))
                        sums[f"{depth} {kind.__name__}.{name}"] = checksum
    return sums


def warn_of_differences(env: PyEnvironment, saved: Mapping[str, int]) -> None:
    """Names the attributes of a restored `env` that are not as `checksums` found them."""
    if differences := checksums(env).items() ^ saved.items():
        names = sorted({key.partition(" ")[2] for key, _ in differences})
        warnings.warn(
            f"The run goes on, but perhaps not exactly: {', '.join(names)} could not be restored. "
            "Give the wrapper a get_state and a set_state.",
            stacklevel=2,
        )


def _wrappers(env: Any) -> Iterator[Any]:
    while hasattr(type(env), "get_state") and "_env" in vars(env):
        yield env
        env = env._env


def _plain(value: Any) -> Any:
    """`value` as atoms and lists that are alike in every process, with `None` for other objects."""
    if type(value) in _ATOMS:
        return value
    match value:
        case np.ndarray() | np.generic():
            if value.dtype.hasobject:
                return _plain(value.tolist())
            return zlib.crc32(value.tobytes())
        case list() | tuple() | deque():
            return [x if type(x) in _ATOMS else _plain(x) for x in value]
        case set() | frozenset():
            return sorted(marshal.dumps(_plain(x), _MARSHAL_VERSION) for x in value)
        case dict():
            return _plain(list(value.items()))
        case np.random.Generator():
            return _plain(value.bit_generator.state)
        case np.random.RandomState():
            return _plain(value.get_state(legacy=False))
        case random.Random() if not isinstance(value, random.SystemRandom):
            return _plain(value.getstate())
    if dataclasses.is_dataclass(value):
        return _plain([getattr(value, field.name, None) for field in dataclasses.fields(value)])
    return None
