"""Deep Q-learning (Mnih et al., 2015), with double Q-learning and n-step returns."""

import math

import keras
import tensorflow as tf

from .._runtime import check_flags, checked_count, checked_number, configurable, randomness
from ..policies._keras.actor import Actor
from ..policies.distributions import FORBIDDEN, EpsilonGreedy
from ..policies.py_policy import Splitter
from ..specs import ArraySpec, BoundedArraySpec, Nest, array_spec
from ..trajectories import TimeStep, Unroll
from ._parts.keras_agent import KerasAgent, check_scalar_reward
from ._parts.off_policy import Minibatch, ReplayLearner, blend
from .networks import Mlp, Torso, feed_forward_model

__all__ = ["DQNAgent"]


@configurable
class DQNAgent(KerasAgent):
    """DQN for one discrete action. All gradient steps of a `train` are one compiled call.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's: a bounded integer scalar.
        seed: Fixes the initial weights, exploration and sampling from replay.
        torso: The Q-network's hidden layers; by default two ReLU layers of 256.
        learning_rate: Adam's step size.
        anneal: Whether the learning rate falls linearly to 0.
        gamma: The discount factor.
        n_steps: How many rewards a target sums before it bootstraps.
        double: Whether the online network, not the target network, picks the next action.
        batch_size: The transitions in one gradient step.
        gradient_steps: How many follow each unroll.
        target_update_period: Gradient steps between copies to the target network.
        huber_delta: The error beyond which the loss grows linearly, not with the square.
        max_gradient_norm: Gradients are scaled down to this global norm.
        replay_capacity: How many frames replay holds.
        priority_exponent: 0 samples uniformly; above it, by the latest error to this power.
        learning_starts: How many steps replay must hold before the first gradient step.
        final_epsilon: The probability of a random action, once it has fallen from 1.
        exploration_fraction: The share of the job over which it falls.
        observation_and_action_constraint_splitter: Finds the action mask in an observation. It
            limits exploration, greedy actions and targets alike.
        jit_compile: Whether XLA compiles the update.

    Attributes:
        replay: The `ReplayBuffer`.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        torso: Torso | None = None,
        learning_rate: float = 1e-3,
        anneal: bool = False,
        gamma: float = 0.99,
        n_steps: int = 1,
        double: bool = True,
        batch_size: int = 64,
        gradient_steps: int = 128,
        target_update_period: int = 128,
        huber_delta: float = 1.0,
        max_gradient_norm: float = 10.0,
        replay_capacity: int = 100_000,
        priority_exponent: float = 0.0,
        learning_starts: int = 1000,
        final_epsilon: float = 0.05,
        exploration_fraction: float = 0.1,
        observation_and_action_constraint_splitter: Splitter | None = None,
        jit_compile: bool = True,
    ) -> None:
        check_flags(anneal=anneal, double=double, jit_compile=jit_compile)
        check_scalar_reward("DQN", time_step_spec.reward)
        spec = array_spec.as_array_specs(action_spec)
        if not (isinstance(spec, ArraySpec) and array_spec.is_discrete(spec) and not spec.shape):
            raise ValueError(f"DQN needs one discrete action, got {spec}. PPO takes any.")
        self.anneals, self._double = anneal, double
        self._learning_rate = checked_number("learning_rate", learning_rate, 0)
        self._target_update_period = checked_count("target_update_period", target_update_period)
        self._huber_delta = checked_number("huber_delta", huber_delta, 0, math.inf)
        self._max_gradient_norm = checked_number(
            "max_gradient_norm", max_gradient_norm, 0, math.inf
        )
        self._final_epsilon = checked_number("final_epsilon", final_epsilon, 0, 1)
        self._exploration_fraction = checked_number(
            "exploration_fraction", exploration_fraction, 0, 1
        )

        network_seed, policy_seed, replay_seed = randomness.spawn_seeds(seed, 3)
        splitter = observation_and_action_constraint_splitter
        observation_spec = array_spec.as_array_specs(time_step_spec.observation)
        visible_spec = observation_spec if splitter is None else splitter(observation_spec)[0]
        self._exploration = EpsilonGreedy(BoundedArraySpec.from_spec(spec))
        self._first_action = int(spec.minimum) if isinstance(spec, BoundedArraySpec) else 0
        torso = torso or Mlp((256, 256), "relu")
        online, target = (
            feed_forward_model(visible_spec, torso, self._exploration.num_parameters, network_seed)
            for _ in range(2)
        )
        blend(target.weights, online.weights, 1.0)
        super().__init__(time_step_spec, spec, online, policy_seed, splitter, self._exploration)
        self._online = self.policy.actor
        self._target = Actor(observation_spec, spec, target, splitter=splitter, state_spec=())
        self._optimizer = keras.optimizers.Adam(self._learning_rate, epsilon=1e-8)
        self._optimizer.build(online.trainable_weights)
        self._learner = ReplayLearner(
            self.collect_policy,
            self._gradient_step,
            replay_capacity=replay_capacity,
            priority_exponent=priority_exponent,
            learning_starts=learning_starts,
            batch_size=batch_size,
            gradient_steps=gradient_steps,
            gamma=gamma,
            n_steps=n_steps,
            jit_compile=jit_compile,
            seed=replay_seed,
        )
        self.replay = self._saved_parts["replay"] = self._learner.replay

    def train(self, unroll: Unroll, progress: float = 0.0) -> dict[str, float]:
        """Stores an unroll, learns from replay, and sets the next unroll's exploration."""
        if self.anneals:
            self._optimizer.learning_rate = self._learning_rate * max(0.0, 1 - progress)
        explored = (
            min(1.0, progress / self._exploration_fraction) if self._exploration_fraction else 1
        )
        epsilon = 1 - explored * (1 - self._final_epsilon)
        self._exploration.epsilon.assign(epsilon)
        return self._learner.train(unroll, progress) | {"epsilon": epsilon}

    def _gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        next_q, _ = self._target.forward(batch.next_observation, ())
        choosing = self._online.forward(batch.next_observation, ())[0] if self._double else next_q
        next_value = _pick(next_q, tf.argmax(choosing, axis=1))
        # Where the mask allows no next action, nothing more can be earned.
        next_value = tf.where(next_value > FORBIDDEN / 2, next_value, 0.0)
        target = batch.reward + batch.discount * next_value

        model = self._online.model
        with tf.GradientTape() as tape:
            q, _ = self._online.forward(batch.observation, ())
            value = _pick(q, tf.cast(batch.action, tf.int32) - self._first_action)
            error = value - target
            clipped = tf.clip_by_value(error, -self._huber_delta, self._huber_delta)
            loss = tf.reduce_mean(batch.weight * clipped * (error - clipped / 2))
        gradients = tape.gradient(loss, model.trainable_weights)
        gradients, _ = tf.clip_by_global_norm(gradients, self._max_gradient_norm)
        self._optimizer.apply(gradients, model.trainable_weights)

        due = tf.equal(self._optimizer.iterations % self._target_update_period, 0)
        blend(self._target.model.weights, model.weights, tf.cast(due, tf.float32))
        return {"loss": loss, "mean_q": tf.reduce_mean(value)}, error

    def _variables(self) -> list[keras.Variable]:
        networks = [*self._online.model.weights, *self._target.model.weights]
        return [*networks, *self._optimizer.variables, self._exploration.epsilon]


def _pick(q: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """From `[N, actions]`, each row's entry at its `index`."""
    return tf.reduce_sum(tf.one_hot(index, q.shape[1]) * q, axis=1)
