"""Which feature of a record holds which part of a step, and how that is written in JSON."""

import collections
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ...specs import Array, ArraySpec, BoundedArraySpec, Nest, as_array_specs, nest
from ...trajectories import StepType, Trajectory
from ...trajectories.trajectory import check_data_spec
from . import features

_FLAG = ArraySpec((), np.bool_)
_STEP_TYPE = ArraySpec((), np.int32, "step_type")


class Steps(NamedTuple):
    """An episode of T actions as RLDS has it: every leaf is `[T + 1, ...]`.

    The last step holds the final observation. Its action, policy info, reward and discount are 0.
    """

    observation: Nest
    action: Nest
    policy_info: Nest
    reward: Nest
    discount: Nest
    is_first: Nest
    is_last: Nest
    is_terminal: Nest

    @property
    def length(self) -> int:
        """T, the number of actions."""
        return len(self.is_first) - 1

    def to_trajectory(self) -> tuple[Trajectory, Nest]:
        """The `[T]` actions without the boundary, and the observation that each led to."""
        types = np.full(self.length + 1, StepType.MID, np.int32)
        types[0], types[-1] = StepType.FIRST, StepType.LAST
        observation, action, info, reward, discount = nest.map_structure(lambda x: x[:-1], self[:5])
        trajectory = Trajectory(types[:-1], observation, action, info, types[1:], reward, discount)
        return trajectory, nest.map_structure(lambda leaf: leaf[1:], self.observation)


class Layout:
    """The features of a recording, and the nests that they make up.

    Args:
        description: The `features` and `steps` of a description.
        named_tuples: Classes to use for the named tuples of the same name and fields.

    Attributes:
        spec: The spec of one step, as `Steps`.
        features: The spec of each feature by its key, in the order of the leaves of `spec`.
    """

    def __init__(self, description: Mapping[str, Any], named_tuples: Iterable[Any] = ()) -> None:
        self.description = {key: description[key] for key in ("features", "steps")}
        classes = {(cls.__name__, cls._fields): cls for cls in named_tuples}
        keys = Steps(*(_parse_nest(description["steps"][name], classes) for name in Steps._fields))
        self.features = {k: _parse_spec(description["features"][k]) for k in nest.flatten(keys)}
        self.spec: Steps = nest.map_structure(self.features.__getitem__, keys)
        self._structure = nest.structure(keys)
        self._counted_by: str = keys.is_first
        if unused := set(description["features"]) - set(self.features):
            raise ValueError(f"no step field holds the feature {min(unused)}")
        if getattr(self.spec.discount, "shape", None) != ():
            raise ValueError("the discount must be a scalar")
        if any(flag != _FLAG for flag in self.spec[5:]):
            raise ValueError("is_first, is_last and is_terminal must each be one bool")

    @staticmethod
    def of(data_spec: Trajectory) -> "Layout":
        """The layout for a policy's `trajectory_spec`."""
        check_data_spec(data_spec)
        if getattr(data_spec.discount, "shape", None) != ():
            raise ValueError(f"The discount's spec must be a scalar, got {data_spec.discount}.")
        found: dict[str, Any] = {}
        steps = {
            name: _describe_nest(getattr(data_spec, name), f"steps/{name}", found)
            for name in Steps._fields[:5]
        } | {name: _describe_nest(_FLAG, f"steps/{name}", found) for name in Steps._fields[5:]}
        return Layout({"features": found, "steps": steps})

    @property
    def data_spec(self) -> Trajectory:
        """The inverse of `of`."""
        observation, action, info, reward, discount = self.spec[:5]
        return Trajectory(_STEP_TYPE, observation, action, info, _STEP_TYPE, reward, discount)

    def encode(self, observations: Sequence[Array], others: Sequence[Array]) -> bytes:
        """The record of an episode, which is terminated if its last discount is 0.

        Args:
            observations: The observation's leaves, `[T + 1, ...]`.
            others: The leaves of the action, policy info, reward and discount, `[T, ...]`.
        """
        time = np.arange(len(others[-1]) + 1)
        is_last = time == time[-1]
        flags = time == 0, is_last, is_last & (others[-1][-1] == 0)
        return features.encode(self.features, [*observations, *map(_with_blank, others), *flags])

    def decode(self, record: bytes) -> Steps:
        """The episode in a record."""
        leaves = features.decode(self.features, record, self._counted_by)
        return cast(Steps, self._structure.unflatten(leaves))


def _with_blank(steps: Array) -> Array:
    """The steps and one more, of zeros or empty strings."""
    shape = (1, *steps.shape[1:])
    blank = np.full(shape, b"", object) if steps.dtype == object else np.zeros(shape, steps.dtype)
    return np.concatenate([steps, blank])


def _describe_nest(spec: Nest, key: str, found: dict[str, Any]) -> Any:
    """A nest as JSON, in which a leaf is its feature's key. Adds the features to `found`."""

    def child(label: object, sub: Nest) -> Any:
        return _describe_nest(sub, f"{key}/{urllib.parse.quote(str(label), safe='')}", found)

    if isinstance(spec, dict):
        if odd := [label for label in spec if not isinstance(label, str | int)]:
            raise ValueError(f"{key} has the key {odd[0]!r}; keys must be strings or integers.")
        kind = "ordered_dict" if isinstance(spec, collections.OrderedDict) else "dict"
        return {"type": kind, "keys": list(spec), "items": [child(*item) for item in spec.items()]}
    if isinstance(spec, tuple) and hasattr(spec, "_fields"):
        name, labels = type(spec).__name__, list(spec._fields)
        items = list(map(child, labels, spec))
        return {"type": "named_tuple", "name": name, "keys": labels, "items": items}
    if isinstance(spec, tuple | list):
        kind = "tuple" if isinstance(spec, tuple) else "list"
        return {"type": kind, "items": [child(*item) for item in enumerate(spec)]}
    if not hasattr(spec, "dtype"):
        raise TypeError(f"{key} must be a spec, dict, tuple or list, got {spec!r}.")
    while key in found:  # As for the dict keys 0 and "0".
        key += "+"
    found[key] = _describe_spec(as_array_specs(spec), key)
    return key


def _parse_nest(node: Any, classes: Mapping[tuple[str, tuple[str, ...]], Any]) -> Nest:
    if isinstance(node, str):
        return node
    items = [_parse_nest(item, classes) for item in node["items"]]
    if node["type"] == "named_tuple":
        signature = node["name"], tuple(node["keys"])
        return (classes.get(signature) or nest.named_tuple_class(*signature))(*items)
    if "keys" in node:
        mapping = {"dict": dict, "ordered_dict": collections.OrderedDict}[node["type"]]
        return mapping(zip(node["keys"], items, strict=True))
    return {"tuple": tuple, "list": list}[node["type"]](items)


def _describe_spec(spec: ArraySpec, key: str) -> dict[str, Any]:
    entry = {"dtype": features.dtype_name(spec, key), "shape": list(spec.shape), "name": spec.name}
    if spec.space:
        entry["space"] = spec.space
    if isinstance(spec, BoundedArraySpec):
        return entry | {"minimum": _bound(spec.minimum), "maximum": _bound(spec.maximum)}
    return entry


def _bound(bound: Array) -> Any:
    """One number where all are equal, as for an image, and otherwise nested lists."""
    distinct = np.unique(bound)
    return distinct.item() if distinct.size == 1 else bound.tolist()


def _parse_spec(entry: Mapping[str, Any]) -> ArraySpec:
    shape, dtype, name = entry["shape"], features.dtype_named(entry["dtype"]), entry["name"]
    if not (isinstance(shape, list) and all(type(size) is int and size >= 0 for size in shape)):
        raise ValueError(f"{shape!r} is not a shape")
    if "minimum" not in entry:
        return ArraySpec(shape, dtype, name)
    minimum, maximum = (np.array(entry[key], dtype) for key in ("minimum", "maximum"))
    spec = BoundedArraySpec(shape, dtype, minimum, maximum, name)
    spec.space = entry.get("space")
    return spec
