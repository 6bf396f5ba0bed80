"""What every agent's gradient step shares: schedules, the optimiser, and how it is compiled."""

import inspect
import logging
import math
from collections.abc import Callable, Sequence
from typing import Literal

import keras
import tensorflow as tf

from ..._runtime import check_flags, checked_number, machine
from ...policies._keras.layers import compute_dtypes
from ..schedules import Schedule
from .fused_adam import FusedAdam

Optimizer = str | Callable[..., keras.optimizers.Optimizer]
"""A Keras optimiser's name, or what makes one from `learning_rate=`."""
JitCompile = bool | Literal["always"]

_log = logging.getLogger(__name__)


def scheduled(name: str, setting: Schedule, anneal: bool = False) -> Callable[[float], float]:
    """A setting as a function of progress, whose values are checked. `anneal` fades it to 0."""
    if inspect.isclass(setting) or isinstance(
        setting, keras.optimizers.schedules.LearningRateSchedule
    ):
        raise TypeError(
            f"{name} must be a number, or a function of the progress from 0 to 1 such as "
            f"LinearSchedule(1e-3), got {setting!r}."
        )

    def at(progress: float) -> float:
        value = setting(progress) if callable(setting) else setting
        return checked_number(name, value, 0, math.inf) * (max(0.0, 1 - progress) if anneal else 1)

    at(0.0)
    return at


class Descent:
    """An optimiser of some models' weights.

    Args:
        optimizer: By default Adam with this `epsilon`.
        models: Under mixed_float16, their losses are scaled so that gradients do not vanish.
        variables: Those to train.
        max_norm: Gradients are scaled down to this global norm.
    """

    def __init__(
        self,
        optimizer: Optimizer | None,
        learning_rate: float,
        models: Sequence[keras.Layer],
        variables: Sequence[keras.Variable],
        *,
        epsilon: float,
        max_norm: float = math.inf,
    ) -> None:
        self._variables, self._max_norm = list(variables), max_norm
        self.optimizer = _built(optimizer, learning_rate, epsilon)
        is_scaled = isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer)
        if not is_scaled and any("float16" in compute_dtypes(model) for model in models):
            self.optimizer = keras.optimizers.LossScaleOptimizer(self.optimizer)
        self.optimizer.build(self._variables)

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> list[tf.Tensor]:
        """Those of a loss, for `apply`."""
        scale = tf.convert_to_tensor(self.optimizer.scale_loss(1.0))
        gradients: list[tf.Tensor] = tape.gradient(loss, self._variables, scale, "zero")
        if self._max_norm < math.inf:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm * scale)
        return gradients

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        """Takes a step."""
        self.optimizer.apply(gradients, self._variables)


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


def uses_xla(jit_compile: JitCompile, variables: Sequence[keras.Variable]) -> bool:
    """`True` leaves out convolutions on a CPU, where XLA makes them several times slower."""
    if jit_compile != "always":
        check_flags(jit_compile=jit_compile)
    convolves = any(len(variable.shape) >= 4 for variable in variables)
    is_slower = convolves and not machine.uses_gpu()
    xla = jit_compile == "always" or (bool(jit_compile) and not is_slower)
    _log.info("The update is compiled %s XLA.", "with" if xla else "without")
    return xla
