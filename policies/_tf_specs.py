"""The specs of a policy in a graph, and values made to fit them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..specs import Leaf, Nest, as_array_specs, nest, tensor_spec
from ..trajectories import TimeStep
from ..trajectories.policy_step import set_log_probability
from .py_policy import DerivedSpecs


class Default:
    """A property that gives way to an instance's own attribute."""

    def __init__(self, getter: Callable[[Any], Any]) -> None:
        self._getter = getter

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._getter(instance)


def _public(name: str) -> Any:
    """TF-Agents' subclasses read and set each spec under its name with an underscore."""
    return Default(lambda self: getattr(self, name))


class TFSpecs(DerivedSpecs):
    """Holds the four specs, as array specs or as tensor specs."""

    time_step_spec = _public("_time_step_spec")
    action_spec = _public("_action_spec")
    policy_state_spec = _public("_policy_state_spec")
    info_spec = _public("_info_spec")
    collect_data_spec = Default(lambda self: tensor_spec.from_spec(self.trajectory_spec))

    def _set_specs(self, *specs: Nest, as_tensors: bool, with_log_probability: bool) -> None:
        time_step, action, state, info = nest.untracked(specs)
        has_fields = isinstance(time_step, tuple | list) and len(time_step) == len(TimeStep._fields)
        if time_step is not None and not has_fields:
            raise ValueError(f"time_step_spec must be a TimeStep of specs, got {time_step!r}.")
        if with_log_probability:
            one = tensor_spec.BoundedTensorSpec((), tf.float32, -np.inf, 0, "log_probability")
            info = set_log_probability(info, nest.map_structure(lambda _: one, action))
        convert = tensor_spec.from_spec if as_tensors else as_array_specs
        specs = convert((TimeStep(*time_step or [()] * 4), action, state, info))
        names = "time_step_spec", "action_spec", "policy_state_spec", "info_spec"
        own = vars(self)  # Past `tf.Module`, which wraps nests.
        for name, spec in zip(names, specs, strict=True):
            own[f"_{name}"] = spec
            if not as_tensors:  # Such a subclass may put the private name to another use.
                own[name] = spec


def pruned(spec: Nest, value: Nest) -> Nest:
    """`value` without the keys of its dicts that `spec` lacks."""
    if isinstance(spec, Mapping) and isinstance(value, Mapping):
        return nest.like(value, [(k, pruned(spec[k], x)) for k, x in value.items() if k in spec])
    is_sequence = isinstance(spec, tuple | list) and isinstance(value, tuple | list)
    if is_sequence and len(spec) == len(value):
        return nest.like(value, map(pruned, spec, value))
    return value


def check_structure(name: str, spec: Nest, value: Nest) -> None:
    """Refuses a value whose containers are not those of its specs."""
    try:
        tf.nest.assert_same_structure(spec, value)
    except (TypeError, ValueError):
        shown = [tf.nest.map_structure(lambda _: ".", x) for x in (value, spec)]
        raise ValueError(
            f"{name} and {name}_spec structures do not match: {shown[0]} against {shown[1]}."
        ) from None


def check_action_dtype(spec: Leaf, action: Leaf) -> None:
    """Refuses an action whose dtype is not its spec's."""
    if (dtype := tf.convert_to_tensor(action).dtype) != spec.dtype:
        raise TypeError(f"The policy's action has a dtype that doesn't match {spec}: {dtype}.")


def clipped(spec: Leaf, action: Leaf) -> Leaf:
    """An action within its spec's bounds, if there are any."""
    if not tensor_spec.is_bounded(spec) or spec.dtype == tf.bool:
        return action
    action = tf.convert_to_tensor(action, dtype_hint=spec.dtype)
    low, high = (tf.cast(bound, action.dtype) for bound in (spec.minimum, spec.maximum))
    return tf.clip_by_value(action, low, high)
