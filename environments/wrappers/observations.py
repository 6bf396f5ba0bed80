"""Wrappers that change an observation on its way out."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._runtime import configurable
from ...specs import (
    ArraySpec,
    BoundedArraySpec,
    Leaf,
    Nest,
    SpecError,
    array_spec,
    conforming,
    nest,
)
from ...specs.conform import cast
from ...trajectories import TimeStep
from .._core import infos
from .._core.rows import choose
from ._flat_spec import flat_spec
from .row_wrapper import RowWrapper

MAX_ONE_HOT_WIDTH = 2**20


class ObservationWrapper(RowWrapper):
    """Returns `_convert` of each observation, which must match `_observation_spec` exactly."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._inner_spec = self._observation_spec = super().observation_spec()

    @abc.abstractmethod
    def _convert(self, observation: Nest) -> Nest:
        """The new observation. Leaves keep their outer shape."""

    def observation_spec(self) -> Nest:
        return self._observation_spec

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        return TimeStep(*time_step[:3], self._convert(time_step.observation))


@configurable
class FlattenObservationsWrapper(ObservationWrapper):
    """Joins an observation's arrays into one vector, whose dtype can hold them all.

    Args:
        env: The inner environment. If its observation is a dict, the keys go in sorted order.
        observations_allowlist: The keys to keep; all by default.
        handle_auto_reset: Makes no difference.
    """

    def __init__(
        self,
        env: Any,
        observations_allowlist: Sequence[str] | None = None,
        handle_auto_reset: bool = True,
    ) -> None:
        super().__init__(env)
        self._keys = _chosen_keys(self._inner_spec, observations_allowlist)
        kept = self._kept(self._inner_spec)
        self._structure = nest.structure(kept)
        self._observation_spec = flat_spec(nest.flatten(kept), None, "packed_observations")

    def _kept(self, observation: Nest) -> Nest:
        return observation if self._keys is None else {key: observation[key] for key in self._keys}

    def _convert(self, observation: Nest) -> Nest:
        leaves = self._structure.flatten_up_to(self._kept(observation))
        vectors = [np.asarray(leaf).reshape(*self._outer, -1) for leaf in leaves]
        return np.concatenate(vectors, -1, dtype=self._observation_spec.dtype)


@configurable
class ObservationFilterWrapper(ObservationWrapper):
    """Keeps the entries `idx` of an observation that is one array, along its first axis.

    `handle_auto_reset` makes no difference.
    """

    def __init__(self, env: Any, idx: Sequence[int], handle_auto_reset: bool = True) -> None:
        super().__init__(env)
        spec, self._idx = self._inner_spec, np.array(idx)
        if not isinstance(spec, ArraySpec) or not spec.shape:
            raise ValueError(f"Only a single-array observation can be filtered, got {spec}.")
        if self._idx.ndim != 1 or not self._idx.size or self._idx.dtype.kind not in "iu":
            raise ValueError(f"idx must be a flat list of at least one index, got {idx!r}.")
        if np.any((self._idx < -spec.shape[0]) | (self._idx >= spec.shape[0])):
            raise ValueError(f"idx {idx!r} is out of bounds for the shape {spec.shape}.")
        bounds = {
            side: np.broadcast_to(getattr(spec, side), spec.shape)[self._idx]
            for side in ("minimum", "maximum")
            if np.ndim(getattr(spec, side, 0))
        }
        self._observation_spec = spec.replace(shape=(len(self._idx), *spec.shape[1:]), **bounds)

    def _convert(self, observation: Nest) -> Nest:
        return np.take(observation, self._idx, axis=len(self._outer))


@configurable
class OneHotObservationWrapper(ObservationWrapper):
    """Turns each bounded integer array `[...]` into float32 `[..., number of values]`.

    The spec's minimum takes position 0. Other arrays pass unchanged.

    Args:
        env: The inner environment.
        keys: The keys of a dict observation to encode, so as to spare an image; all by default.
    """

    def __init__(self, env: Any, *, keys: Sequence[str] | None = None) -> None:
        super().__init__(env)
        spec = self._inner_spec
        self._widths = nest.map_structure(lambda _: 0, spec)  # 0 for what is left alone.
        chosen = _chosen_keys(spec, keys)
        if chosen is None:
            self._widths = nest.map_structure(_one_hot_width, spec)
        for key in chosen or ():
            self._widths[key] = nest.map_structure(_one_hot_width, spec[key])
        if not any(nest.flatten(self._widths)):
            raise ValueError(f"There is no bounded integer observation to encode in {spec}.")
        self._observation_spec = nest.map_structure(_one_hot_spec, spec, self._widths)
        self._paths = nest.pack_as(spec, dict(nest.named_leaves(spec, "observation")))

    def _convert(self, observation: Nest) -> Nest:
        nests = self._inner_spec, self._widths, self._paths, observation
        return nest.map_structure(self._encode, *nests)

    def _encode(self, spec: Leaf, width: int, path: str, value: Leaf) -> Leaf:
        if not width:
            return value
        outside = (value < spec.minimum) | (value > spec.maximum)
        if outside.any():
            index = tuple(np.argwhere(outside)[0])
            expected = f"a value from {spec.minimum} to {spec.maximum}"
            raise SpecError(
                path, expected, str(value[index]), int(index[0]) if self._outer else None
            )
        position = np.asarray(value.astype(np.int64) - spec.minimum.astype(np.int64))
        return (position[..., None] == np.arange(width)).astype(np.float32)


def _chosen_keys(spec: Nest, keys: Sequence[str] | None) -> list[str] | None:
    """The checked `keys`, or all of a dict's, or `None` if the observation is no dict."""
    if not isinstance(spec, Mapping):
        if keys is not None:
            raise ValueError(f"Choosing keys needs a dict observation, and this one is {spec}.")
        return None
    if keys is not None and (isinstance(keys, str) or set(keys) - set(spec)):
        raise ValueError(f"Expected a list of keys from {list(spec)}, got {keys!r}.")
    return list(spec if keys is None else keys)


def _one_hot_width(spec: Leaf) -> int:
    if not (array_spec.is_bounded(spec) and spec.dtype.kind in "iu"):
        return 0
    width = int(np.max(spec.maximum.astype(np.float64) - spec.minimum)) + 1
    if width > MAX_ONE_HOT_WIDTH:
        raise ValueError(f"{spec} has {width} values, too many to encode one-hot.")
    return width


def _one_hot_spec(spec: Leaf, width: int) -> Leaf:
    return BoundedArraySpec((*spec.shape, width), np.float32, 0, 1, spec.name) if width else spec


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
