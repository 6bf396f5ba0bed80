"""Finding a policy's variables, and moving them towards another's."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .._runtime.arguments import checked_number
from ..specs import Array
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


class SavedWeights(Checkpointable):
    """A policy's weights in a checkpoint, which are alike for `KerasPolicy` and `TFKerasPolicy`.

    Args:
        layers: Any `Normalization` within these has to take up its restored weights.
    """

    def __init__(self, variables: Sequence[Any], layers: Sequence[Any]) -> None:
        self._variables = variables
        self._adaptable = [
            x for y in layers if isinstance(y, keras.Layer) for x in adaptable_layers(y)
        ]

    def get_state(self) -> list[Array]:
        return [np.asarray(variable.numpy()) for variable in self._variables]

    def set_state(self, state: Sequence[Array]) -> None:
        saved, own = [x.shape for x in state], [tuple(x.shape) for x in self._variables]
        if saved != own:
            raise ValueError(
                f"The checkpoint has weights of the shapes {saved}, and the policy {own}."
            )
        for variable, value in zip(self._variables, state, strict=True):
            variable.assign(value)
        for layer in self._adaptable:
            layer.finalize_state()


class SavedStream(Checkpointable):
    """What a `TFPolicy` gives as its state, in a checkpoint."""

    def __init__(self, policy: Any) -> None:
        self.get_state, self.set_state = policy.get_state, policy.set_state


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
