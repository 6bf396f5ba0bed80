"""Showing info values to the policy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._runtime import configurable
from ...specs import ArraySpec, Leaf, Nest, SpecError
from ...specs.conform import cast
from .._core import infos
from .._core.rows import choose
from .observations import ObservationWrapper


@configurable
class InfoToObservationWrapper(ObservationWrapper):
    """Adds info values to the observation, which becomes a dict. The info keeps them too.

    An observation that is not yet a dict stands under the key "observation".

    Args:
        env: The inner environment.
        defaults: For each info key, the value to use on steps that lack it. It also fixes the shape
            and dtype; Python's floats give float32.
    """

    def __init__(self, env: Any, defaults: Mapping[str, Any]) -> None:
        super().__init__(env)
        if not isinstance(defaults, Mapping):
            raise TypeError(f"defaults must map each info key to a value, got {defaults!r}.")
        self._defaults = {key: _default(key, value) for key, value in defaults.items()}
        spec = _as_dict(self._inner_spec)
        if taken := sorted(set(spec) & set(defaults)):
            raise ValueError(f"The observation already has the keys {taken}.")
        added = {key: ArraySpec.from_array(value, key) for key, value in self._defaults.items()}
        self._observation_spec = spec | added

    def _convert(self, observation: Nest) -> Nest:
        info = infos.as_mapping(self._env.get_info())
        return _as_dict(observation) | {key: self._value(info, key) for key in self._defaults}

    def _value(self, info: Mapping[Any, Any], key: str) -> Leaf:
        default, path = self._defaults[key], f"info[{key!r}]"
        if not self._outer:
            return cast(info.get(key, default), default.dtype, path, shape=default.shape)
        column = np.full(self._outer + default.shape, default)
        if key not in info:
            return column
        present, values = np.asarray(info.get(f"_{key}", self._all_rows)), np.asarray(info[key])
        if values.dtype == column.dtype and values.shape == column.shape:
            return choose(present, values, column)
        for row in np.flatnonzero(present).tolist():
            try:
                value = values[row] if values.ndim else values
                column[row] = cast(value, default.dtype, path, shape=default.shape)
            except SpecError as error:
                raise error.in_row(row) from None
        return column


def _as_dict(observation: Nest) -> dict[str, Nest]:
    return dict(observation) if isinstance(observation, Mapping) else {"observation": observation}


def _default(key: str, value: Any) -> Leaf:
    array = np.array(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"The default for {key!r} must be a number or an array, got {value!r}.")
    is_plain_float = array.dtype.kind == "f" and not hasattr(value, "dtype")
    return array.astype(np.float32) if is_plain_float else array
