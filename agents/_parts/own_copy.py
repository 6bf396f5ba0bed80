"""A second set of weights for any layer."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from ...policies._keras.layers import Substitution, all_layers
from ..normalization import RunningNormalization


class OwnCopy(keras.layers.Layer):  # type: ignore[misc]
    """Runs a built layer on weights of its own, which start equal to the layer's.

    Unlike `clone_model`, this needs no `get_config`, so it copies closures and lambdas too. The
    statistics of a `RunningNormalization` describe the data, so the copy shares them.

    Attributes:
        copies: The copy's weights, in the order of the original's.
    """

    def __init__(self, original: keras.Layer) -> None:
        super().__init__(dtype="float32", autocast=False)
        # Behind a lambda, or Keras would count the original's weights as this layer's.
        self._original: Callable[[], keras.Layer] = lambda: original
        normalizers = (x for x in all_layers(original) if isinstance(x, RunningNormalization))
        shared = {id(weight) for layer in normalizers for weight in layer.weights}
        self._sources: Callable[[], list[keras.Variable]] = lambda: [
            x for x in original.weights if id(x) not in shared
        ]
        self.copies = [
            self.add_weight(
                shape=weight.shape,
                initializer="zeros",
                dtype=weight.dtype,
                trainable=weight.trainable,
                regularizer=weight.regularizer,
                constraint=weight.constraint,
                autocast=False,
            )
            for weight in self._sources()
        ]
        for copy, weight in zip(self.copies, self._sources(), strict=True):
            copy.assign(weight)
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> Any:
        pairs = list(zip(self._sources(), self.copies, strict=True))
        with Substitution(pairs) as scope:
            outputs = self._original()(inputs, training=training)
        own = {id(weight): copy for weight, copy in pairs}
        for key, (variable, value) in scope.updates.items():
            own.get(key, variable).assign(value)  # Random seeds are shared.
        for loss in scope.losses:
            self.add_loss(loss)
        return outputs


class TargetNetwork(OwnCopy):
    """A copy of a network that is called like it, and that follows it slowly."""

    @property
    def weights(self) -> list[keras.Variable]:
        """In the order of the network's, where Keras would list the trainable ones first."""
        return list(self.copies)

    def polyak_update(self, tau: float | tf.Tensor) -> None:
        """θ' ← (1 − τ) θ' + τ θ (Lillicrap et al., 2016). With τ = 1 it copies the network."""
        for target, source in zip(self.copies, self._sources(), strict=True):
            if keras.backend.is_float_dtype(target.dtype):
                target.assign((1 - tau) * target.value + tau * source.value)
