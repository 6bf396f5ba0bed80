"""The Gymnasium spaces that a recording's Minari dataset declares."""

import importlib
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..._runtime import import_optional
from ...environments._gymnasium.spaces import space_from_spec, spec_from_space
from ...recordings.recording import Recording
from ...specs import ArraySpec, Nest, nest
from .dropped_fields import DroppedFields

_PACKAGES = "minari[hdf5]", "pillow"


def import_minari() -> Any:
    """Minari, or an error that says how to install it."""
    minari = import_optional("minari", *_PACKAGES)
    for needed in ("h5py", "PIL"):
        import_optional(needed, *_PACKAGES)
    importlib.import_module("minari.serialization")
    return minari


def spaces_for(recording: Recording, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """`observation_space` and `action_space`, from the first of these that has them.

    The export's `metadata`, the dataset that the recording came from, the `env` of `metadata`,
    and the recording's specs.
    """
    env, chosen = metadata.get("env"), {}
    if isinstance(env, str | gymnasium.envs.registration.EnvSpec):
        env = gymnasium.make(env)
        env.close()
    for field in ("observation", "action"):
        name, spec = f"{field}_space", getattr(recording.data_spec, field)
        space = metadata.get(name)
        if space is not None and not _fits(space, spec):
            raise ValueError(f"{name} is {space}, which does not fit the recording's {spec}.")
        if space is None and name in recording.environment:
            space = import_minari().serialization.deserialize_space(recording.environment[name])
        if space is None and hasattr(env, name) and not _fits(space := getattr(env, name), spec):
            raise ValueError(
                f"The {name} of env is {space}, which does not fit the recording's {spec}. "
                f"Leave out --env, or pass an {name} that fits."
            )
        chosen[name] = _likeliest(spec, field) if space is None else space
    return chosen


def _fits(space: Any, spec: Nest) -> bool:
    """Whether they agree in nesting, shapes and bounds, and in being floats or not."""
    if isinstance(spec, Mapping):
        alike = isinstance(space, spaces.Dict) and set(space.keys()) == set(spec)
        return alike and all(_fits(space[key], sub) for key, sub in spec.items())
    if not isinstance(spec, ArraySpec):
        alike = isinstance(space, spaces.Tuple) and len(space) == len(spec)
        return alike and all(map(_fits, space, spec))
    if not isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        return False
    own = spec_from_space(space, "space")
    if own.shape != spec.shape or (own.dtype.kind == "f") != (spec.dtype.kind == "f"):
        return False
    ends = (("minimum", np.greater_equal), ("maximum", np.less_equal))
    return all(
        np.all(f(getattr(spec, end, getattr(own, end)), getattr(own, end))) for end, f in ends
    )


def _likeliest(spec: Nest, field: str) -> Any:
    """A spec that came from a space says of which kind. Of others, the dtypes give hints."""

    def leaf(spec: Any) -> Any:
        are_choices = spec.space == "MultiDiscrete" or (field == "action" and spec.space != "Box")
        space = space_from_spec(spec, field, is_action=are_choices)
        if spec.space == "Box" and not isinstance(space, spaces.Box):
            return spaces.Box(spec.minimum, spec.maximum, spec.shape, spec.dtype.type)
        if spec.shape and spec.dtype == np.int8 and spec.space in (None, "MultiBinary"):
            low, high = getattr(spec, "minimum", None), getattr(spec, "maximum", None)
            if np.all(low == 0) and np.all(high == 1):
                return spaces.MultiBinary(spec.shape if spec.shape[1:] else spec.shape[0])
        if isinstance(space, spaces.MultiDiscrete) and space.nvec.max() <= np.iinfo(spec.dtype).max:
            return spaces.MultiDiscrete(space.nvec, spec.dtype.type, start=space.start)
        return space

    def container(old: Any, items: list[Any]) -> Any:
        return spaces.Dict(items) if isinstance(old, Mapping) else spaces.Tuple(items)

    return nest.rebuild(nest.map_structure(leaf, spec), container)


def without_text(space: Any, path: str, dropped: DroppedFields) -> Any:
    """The space less its text, which `dropped` has to cover. `None` if nothing remains."""
    if isinstance(space, spaces.Text):
        dropped.require(path, "text")
        return None
    if not isinstance(space, spaces.Dict | spaces.Tuple) or not len(space):
        return space
    items = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    parts: list[Any] = [(key, without_text(sub, f"{path}/{key}", dropped)) for key, sub in items]
    if not (kept := [(key, part) for key, part in parts if part is not None]):
        return None
    return (
        spaces.Dict(kept) if isinstance(space, spaces.Dict) else spaces.Tuple(dict(kept).values())
    )


def values_without_text(space: Any, values: Nest) -> Nest:
    """The part of `values` that `without_text` keeps of their space."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return None if isinstance(space, spaces.Text) else np.asarray(values)
    items = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    parts = {key: values_without_text(sub, values[key]) for key, sub in items}
    kept = {key: part for key, part in parts.items() if part is not None}
    if parts and not kept:
        return None
    return kept if isinstance(space, spaces.Dict) else tuple(kept.values())
