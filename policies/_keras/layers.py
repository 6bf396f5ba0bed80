"""Running Keras layers on other weights, and finding out what a call does to their state."""

from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf


class Substitution(keras.StatelessScope):  # type: ignore[misc]
    """A scope in which variables have other values, and assignments are only noted.

    Attributes:
        updates: Each assigned variable with its new value, by the variable's `id`.
        read: Each variable that was read, by its `id`.
    """

    def __init__(self, values: Iterable[tuple[keras.Variable, Any]] = ()) -> None:
        super().__init__(list(values), collect_losses=True)
        self.updates: dict[int, tuple[keras.Variable, tf.Tensor]] = {}
        self.read: dict[int, keras.Variable] = {}

    def get_current_value(self, variable: keras.Variable) -> Any:
        self.read[id(variable)] = variable
        return super().get_current_value(variable)

    def add_update(self, update: tuple[keras.Variable, tf.Tensor]) -> None:
        super().add_update(update)
        self.updates[id(update[0])] = update


def changed_by(call: Callable[[], object]) -> list[keras.Variable]:
    """The variables, such as random seeds and moving means, that a call would assign to."""
    with Substitution() as scope:
        call()
    return [variable for variable, _ in scope.updates.values()]


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    """It and every layer within, outer ones first. Keras has no public way to list them."""
    return list(model._flatten_layers())


def compute_dtypes(model: keras.Layer) -> set[str]:
    """Those of its layers that have weights."""
    return {layer.compute_dtype for layer in all_layers(model) if layer.weights}


def adaptable_layers(model: keras.Model) -> list[keras.Layer]:
    """Layers whose statistics are not weights, so that compiling makes them constants."""
    layers = all_layers(model)
    return [x for x in layers if isinstance(x, keras.layers.Normalization) and x.built]


def constants_of(adaptable: Iterable[keras.Layer]) -> list[bytes]:
    """The statistics that such layers compute with now."""
    return [np.array([layer.mean, layer.variance]).tobytes() for layer in adaptable]
