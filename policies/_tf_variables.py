"""Finding a policy's variables, and moving them towards another's."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .._runtime.arguments import checked_number
from ..specs import Array, Nest
from ..specs._checkpointable import Checkpointable
from ._keras.layers import adaptable_layers


def layers_of(module: tf.Module) -> list[Any]:
    """The Keras 3 layers that a module holds, which are not modules themselves."""

    def is_layer(value: object) -> bool:
        return not isinstance(value, tf.Module) and hasattr(type(value), "trainable_variables")

    return list(module._flatten(predicate=is_layer))


def variables_of(module: tf.Module) -> tuple[Any, ...]:
    """Those of a module, with those of its Keras 3 layers."""
    found = list(tf.Module.variables.fget(module))
    found += [x for layer in layers_of(module) for x in layer.variables]
    return tuple({id(x): x for x in found}.values())


def restore(variables: Sequence[Any], values: Sequence[Array], adaptable: Sequence[Any]) -> None:
    """Assigns the values if all fit. Then has the `Normalization` layers take up their weights."""
    saved, own = [x.shape for x in values], [tuple(x.shape) for x in variables]
    if saved != own:
        raise ValueError(f"The checkpoint has weights of the shapes {saved}, and the policy {own}.")
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
    for layer in adaptable:
        layer.finalize_state()


class SavedPolicy(Checkpointable):
    """Saves the variables and the `get_state` of a `TFPolicy` whose attributes are not tracked."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def get_state(self) -> Nest:
        weights = [np.asarray(variable.numpy()) for variable in self._policy.variables()]
        return {"weights": weights, "stream": self._policy.get_state()}

    def set_state(self, state: Nest) -> None:
        layers = [x for x in layers_of(self._policy) if isinstance(x, keras.Layer)]
        adaptable = [x for layer in layers for x in adaptable_layers(layer)]
        restore(self._policy.variables(), state["weights"], adaptable)
        self._policy.set_state(state["stream"])


def blend(
    sources: Sequence[Any], targets: Sequence[Any], tau: float, tau_non_trainable: float
) -> None:
    """Sets each target to `(1 - tau) * target + tau * source`. Integers are copied."""
    checked_number("tau", tau, 0, 1)
    checked_number("tau_non_trainable", tau_non_trainable, 0, 1)
    shapes = [[tuple(x.shape) for x in group] for group in (sources, targets)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"The policies' variables have the shapes {shapes[0]} and {shapes[1]}.")
    for source, target in zip(sources, targets, strict=True):
        share = tau if target.trainable else tau_non_trainable
        if share == 1 or (share and not tf.as_dtype(target.dtype).is_floating):
            target.assign(source)
        elif share:
            target.assign((1 - share) * target + share * source)
