"""A second set of weights for any layer."""

from collections.abc import Callable
from typing import Any

import keras

from ...policies._keras.layers import Substitution


class OwnCopy(keras.layers.Layer):  # type: ignore[misc]
    """Runs a built layer on weights of its own, which start equal to the layer's.

    Unlike `clone_model`, this needs no `get_config`, so it copies closures and lambdas too.

    Attributes:
        copies: Its weights, in the order of the original's.
    """

    def __init__(self, original: keras.Layer) -> None:
        super().__init__(dtype="float32", autocast=False)
        # Keras would count an attribute's weights as ours.
        self._original: Callable[[], keras.Layer] = lambda: original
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
            for weight in original.weights
        ]
        for copy, weight in zip(self.copies, original.weights, strict=True):
            copy.assign(weight)
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> Any:
        pairs = list(zip(self._original().weights, self.copies, strict=True))
        with Substitution(pairs) as scope:
            outputs = self._original()(inputs, training=training)
        own = {id(weight): copy for weight, copy in pairs}
        for key, (variable, value) in scope.updates.items():
            own.get(key, variable).assign(value)  # Random seeds are shared.
        for loss in scope.losses:
            self.add_loss(loss)
        return outputs
