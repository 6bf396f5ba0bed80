"""The episodes of a Minari dataset, and the specs that hold them without loss."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...recordings._format.layout import Layout
from ...specs import Array, ArraySpec, BoundedArraySpec, Nest, nest
from ...specs.array_spec import dtype_limits
from ...trajectories import Trajectory
from .dropped_fields import DroppedFields
from .importing import Episode
from .minari_extras import MinariExtras, is_data
from .minari_spaces import values_without_text

_FLOAT = ArraySpec((), np.float32)
_FIELDS = "observation", "action", "policy_info", "reward"


class MinariEpisodes:
    """Reads the dataset through first, since Minari stores whatever dtypes it was given.

    Attributes:
        data_spec: Those of the spaces, with wider dtypes where the values need them.

    Raises:
        ValueError: If a field would be lost that `dropped` does not cover.
    """

    def __init__(
        self, dataset: Any, observation: Nest, action: Nest, dropped: DroppedFields
    ) -> None:
        self._dataset = dataset
        description = dataset.storage.metadata.get("drivetrain")
        self._is_ours = all(_has_our_infos(stored) for stored, _ in self._stored())
        if not self._is_ours:  # Someone may have added episodes to an export.
            description = None
        self._extras = MinariExtras(self._foreign_parts(dropped), dropped)
        dropped.check(dataset.id)
        kind = ArraySpec((), np.int32)
        spec = Trajectory(kind, observation, action, (), kind, _FLOAT, _FLOAT)
        self.data_spec = spec if description is None else Layout(description).data_spec
        for index, (stored, metadata) in enumerate(self._stored()):
            if index == 0 and description is None:
                self.data_spec = self._completed(stored, metadata)
            episode = self._episode(stored, metadata)
            wider = {
                name: nest.map_structure(
                    _holding, getattr(self.data_spec, name), getattr(episode, name)
                )
                for name in _FIELDS
            }
            self.data_spec = self.data_spec._replace(**wider)

    def __iter__(self) -> Iterator[Episode]:
        return itertools.starmap(self._episode, self._stored())

    def _foreign_parts(self, dropped: DroppedFields) -> Iterator[tuple[Any, Any]]:
        """The episodes whose infos are an environment's. It also looks at all truncations."""
        for stored, metadata in self._stored():
            if not dropped.covers("truncations") and np.any(stored.truncations[:-1]):
                dropped.require("truncations", "an episode goes on after one")
            if not self._is_ours:
                yield stored, metadata
            else:
                for key in filter(is_data, metadata):
                    dropped.require(key, "it was added to an export")

    def _stored(self) -> Iterator[tuple[Any, Any]]:
        """Each of Minari's episodes, with its metadata."""
        dataset = self._dataset
        try:
            metadata = dataset.storage.get_episode_metadata(dataset.episode_indices)
            yield from zip(dataset.iterate_episodes(), metadata, strict=True)
        except (OSError, KeyError, ValueError, AssertionError) as error:
            raise ValueError(f"Cannot read {self._dataset.storage.data_path}: {error}") from error

    def _completed(self, first: Any, metadata: Any) -> Trajectory:
        """The specs, with those that no space gives."""
        reward = _step_spec(np.asarray(first.rewards))
        if reward.dtype.kind != "f":
            reward = ArraySpec(reward.shape, np.float32)
        if not self._is_ours:
            info = nest.map_structure(_step_spec, self._extras.policy_info(first, metadata))
            return self.data_spec._replace(reward=reward, policy_info=info)
        infos = nest.map_structure(_step_spec, first.infos)
        return self.data_spec._replace(
            reward=reward, discount=infos["discount"], policy_info=infos.get("policy_info", ())
        )

    def _episode(self, stored: Any, metadata: Any) -> Episode:
        spec, dataset = self.data_spec, self._dataset
        try:
            observations = values_without_text(dataset.observation_space, stored.observations)
            actions = values_without_text(dataset.action_space, stored.actions)
        except LookupError as error:
            message = f"Episode {stored.id} of {dataset.id} lacks a part of its spaces: {error}."
            raise ValueError(message) from error
        if self._is_ours:
            infos = nest.map_structure(lambda leaf: leaf[:-1], stored.infos)
        else:
            infos = {"policy_info": self._extras.policy_info(stored, metadata)}
        if nest.flatten(spec.policy_info) and "policy_info" not in infos:
            raise ValueError(f"Episode {stored.id} of {dataset.id} lacks the others' policy info.")
        return Episode(
            _nested_as(spec.observation, observations),
            _nested_as(spec.action, actions),
            _nested_as(spec.policy_info, infos.get("policy_info")),
            np.asarray(stored.rewards),
            infos.get("discount"),
            np.asarray(stored.terminations, bool).reshape(-1),
        )


def _has_our_infos(stored: Any) -> bool:
    """Whether the infos are as `export_to_minari` writes them, and not an environment's."""
    infos = stored.infos or {}
    if set(infos) - {"policy_info"} != {"discount"}:
        return False
    discount = np.asarray(infos["discount"])
    if discount.shape != (len(stored) + 1,) or not len(stored):
        return False
    return bool(discount[-1] == 0 and (discount[-2] == 0) == stored.terminations[-1])


def _step_spec(steps: Array) -> ArraySpec:
    return ArraySpec(steps.shape[1:], steps.dtype)


def _nested_as(spec: Nest, values: Nest) -> Nest:
    """Minari's dicts and tuples in the containers of `spec`."""
    if not nest.flatten(spec):
        return spec
    if isinstance(spec, ArraySpec):
        return values
    if isinstance(spec, Mapping):
        return nest.like(spec, [(key, _nested_as(sub, values[key])) for key, sub in spec.items()])
    if isinstance(values, Mapping):  # As tuples come back from the infos.
        values = [values[f"_index_{index}"] for index in range(len(spec))]
    return nest.like(spec, [_nested_as(*pair) for pair in zip(spec, values, strict=True)])


def _holding(spec: ArraySpec, values: Array) -> ArraySpec:
    """The spec itself, or a wider one if its dtype would change one of the values."""
    if values.dtype == spec.dtype:
        return spec
    with np.errstate(all="ignore"):
        if np.array_equal(values.astype(spec.dtype), values, equal_nan=True):
            return spec
    dtype = np.result_type(spec.dtype, values.dtype)
    if not isinstance(spec, BoundedArraySpec):
        return ArraySpec(spec.shape, dtype, spec.name)
    low, high = spec.minimum.astype(dtype), spec.maximum.astype(dtype)
    if spec.dtype.kind == "f":  # A bound at the dtype's limit stands for none.
        lowest, highest = dtype_limits(spec.dtype)
        low, high = np.where(low == lowest, -np.inf, low), np.where(high == highest, np.inf, high)
    return BoundedArraySpec(spec.shape, dtype, low, high, spec.name)
