"""REINFORCE (Williams, 1992): an agent of your own, for `drivetrain train reinforce.gin`."""

import gin
import keras
import tensorflow as tf

from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.specs import nest
from drivetrain.trajectories.masks import make_timestep_mask, masked_mean, masked_normalize
from drivetrain.trajectories.returns import discounted_returns
from drivetrain.trajectories.time_step import TimeStep
from drivetrain.trajectories.unroll import Unroll


@gin.configurable
class Reinforce:
    """For vector observations and one discrete action."""

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: nest.Nest,
        *,
        seed: int,
        learning_rate: float = 0.01,
        gamma: float = 0.99,
    ) -> None:
        logits = keras.layers.Dense(int(action_spec.num_values))
        self._model = keras.Sequential([keras.layers.Dense(32, "tanh"), logits])
        self.policy = KerasPolicy(time_step_spec, action_spec, self._model, greedy=True)
        self.collect_policy = KerasPolicy(time_step_spec, action_spec, self._model, seed=seed)
        self._optimizer = keras.optimizers.Adam(learning_rate)
        self._optimizer.build(self._model.trainable_weights)
        self._gamma = gamma

    def train(self, unroll: Unroll, progress: float) -> dict[str, float]:
        return {"loss": float(self._update(unroll))}

    @tf.function
    def _update(self, unroll: Unroll) -> tf.Tensor:
        # With no value to bootstrap from, a return is known only if its episode ends in the window.
        # The strict mask drops the other steps.
        mask = make_timestep_mask(unroll.next_time_step)
        trajectory = unroll.trajectory
        returns = masked_normalize(discounted_returns(trajectory, gamma=self._gamma), mask)
        with tf.GradientTape() as tape:
            logits = self._model(tf.reshape(trajectory.observation, [tf.size(mask), -1]))
            actions = tf.reshape(trajectory.action, [-1])
            surprise = tf.nn.sparse_softmax_cross_entropy_with_logits(actions, logits)
            loss = masked_mean(tf.reshape(surprise, mask.shape) * returns, mask)
        self._optimizer.apply(tape.gradient(loss, self._model.trainable_weights))
        return loss

    def get_state(self) -> nest.Nest:
        variables = [*self._model.weights, *self._optimizer.variables]
        return [variable.numpy() for variable in variables], self.collect_policy.get_state()

    def set_state(self, state: nest.Nest) -> None:
        variables = [*self._model.weights, *self._optimizer.variables]
        for variable, value in zip(variables, state[0], strict=True):
            variable.assign(value)
        self.collect_policy.set_state(state[1])
