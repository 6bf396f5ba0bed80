"""Adam in one op for each variable."""

from collections.abc import Sequence

import keras
import tensorflow as tf

_BETAS = 0.9, 0.999


class FusedAdam(keras.optimizers.Optimizer):  # type: ignore[misc]
    """Keras's `Adam` with its default betas, and the same variables in the same order.

    Keras's takes thirty ops for a variable, which are slow to trace and, without XLA, to run.
    """

    def __init__(self, learning_rate: float, epsilon: float) -> None:
        super().__init__(learning_rate, name="adam")
        self._epsilon = epsilon

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._moments = self.add_optimizer_variables(variables, ["momentum", "velocity"])

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> None:
        index, dtype = self._get_variable_index(variable), variable.dtype
        first, second = (moment[index].value.handle for moment in self._moments)
        step = tf.cast(self.iterations + 1, dtype)
        beta1, beta2 = (tf.constant(beta, dtype) for beta in _BETAS)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=first,
            v=second,
            beta1_power=tf.pow(beta1, step),
            beta2_power=tf.pow(beta2, step),
            lr=tf.cast(rate, dtype),
            beta1=beta1,
            beta2=beta2,
            epsilon=tf.constant(self._epsilon, dtype),
            grad=tf.convert_to_tensor(gradient, dtype),
        )
