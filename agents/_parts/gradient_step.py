"""What every agent's gradient step shares: the optimiser, and how the step is compiled."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import keras
import tensorflow as tf

from ..._runtime import check_flags, machine
from ...policies._keras.layers import compute_dtypes
from .fused_adam import FusedAdam
from .named_variables import Network, weights_of

Optimizer = str | Callable[..., keras.optimizers.Optimizer]
"""A Keras optimiser's name, or what makes one from `learning_rate=`."""
JitCompile = bool | Literal["always"]

_log = logging.getLogger(__name__)


class GradientStep:
    """An optimiser of some networks' trainable weights.

    Args:
        networks: Under mixed_float16, their losses are scaled so that gradients do not vanish.
        learning_rate: The first step size.
        optimizer: A Keras optimiser's name, or what makes one; by default Adam.
        epsilon: That of the default Adam.
        max_norm: Gradients are scaled down to this global norm.

    Attributes:
        optimizer: The Keras optimiser. Its `iterations` counts the steps.
        variables: The weights that it trains.
    """

    def __init__(
        self,
        networks: Sequence[Network],
        learning_rate: float,
        optimizer: Optimizer | None = None,
        *,
        epsilon: float = 1e-8,
        max_norm: float = math.inf,
    ) -> None:
        self.variables = [weight for weight in weights_of(networks) if weight.trainable]
        self._max_norm = max_norm
        self.optimizer = _built(optimizer, learning_rate, epsilon)
        is_scaled = isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer)
        layers = [network for network in networks if isinstance(network, keras.Layer)]
        if not is_scaled and any("float16" in compute_dtypes(layer) for layer in layers):
            self.optimizer = keras.optimizers.LossScaleOptimizer(self.optimizer)
        self.optimizer.build(self.variables)

    def minimize(self, tape: tf.GradientTape, loss: tf.Tensor) -> None:
        """Takes one step down a loss that the tape has recorded."""
        scale = tf.convert_to_tensor(self.optimizer.scale_loss(1.0))
        sources = [variable.value for variable in self.variables]
        gradients: list[tf.Tensor] = tape.gradient(loss, sources, scale)
        if sources and all(gradient is None for gradient in gradients):
            raise ValueError(
                "The loss depends on none of this optimiser's weights. Compute all of it within "
                "the tape's `with` block."
            )
        pairs = zip(sources, gradients, strict=True)
        gradients = [tf.zeros_like(x) if gradient is None else gradient for x, gradient in pairs]
        if self._max_norm < math.inf:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm * scale)
        self.optimizer.apply(gradients, self.variables)


def _built(optimizer: Optimizer | None, rate: float, epsilon: float) -> keras.optimizers.Optimizer:
    if optimizer is None:
        return FusedAdam(rate, epsilon)
    if isinstance(optimizer, str):
        try:
            optimizer = type(keras.optimizers.get(optimizer))
        except ValueError:
            raise ValueError(
                f"optimizer must name one of Keras's, such as 'rmsprop', got {optimizer!r}."
            ) from None
    built = optimizer(learning_rate=rate) if callable(optimizer) else None
    if not isinstance(built, keras.optimizers.Optimizer):
        raise TypeError(
            "optimizer must be a name, or a class or function that makes a Keras optimiser from "
            f"learning_rate=, got {optimizer!r}."
        )
    if isinstance(built.get_config().get("learning_rate"), dict):
        raise TypeError("optimizer must keep the plain rate. Give learning_rate the schedule.")
    return built


def penalty(model: keras.Layer) -> tf.Tensor:
    """What a model's regularisers add to the loss, after its latest call."""
    return tf.convert_to_tensor(sum((tf.cast(loss, tf.float32) for loss in model.losses), 0.0))


def stacked_metrics(metrics: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Scalar metrics as one float32 vector, which a compiled loop can add up."""
    values = [tf.cast(value, tf.float32) for value in metrics.values()]
    for name, value in zip(metrics, values, strict=True):
        if value.shape != ():
            raise ValueError(f"The metric {name!r} must be a scalar, got shape {value.shape}.")
    return tf.stack(values) if values else tf.zeros(0)


def check_jit_compile(jit_compile: JitCompile) -> None:
    """Refuses all but a bool and "always"."""
    if jit_compile != "always":
        check_flags(jit_compile=jit_compile)


def uses_xla(jit_compile: JitCompile, variables: Sequence[keras.Variable]) -> bool:
    """`True` leaves out convolutions on a CPU, where XLA makes them several times slower."""
    check_jit_compile(jit_compile)
    convolves = any(len(variable.shape) >= 4 for variable in variables)
    is_slower = convolves and not machine.uses_gpu()
    xla = jit_compile == "always" or (bool(jit_compile) and not is_slower)
    _log.info("The update is compiled %s XLA.", "with" if xla else "without")
    return xla
