"""Wrappers that change an observation on its way out."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._runtime import configurable
from ...specs import BoundedArraySpec, Leaf, Nest, SpecError, array_spec, nest
from ...trajectories import TimeStep
from ._flat_spec import flat_spec
from ._row_wrapper import RowWrapper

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
