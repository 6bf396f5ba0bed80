"""Deep Q-learning (Mnih et al., 2015), with double Q-learning and n-step returns."""

import math

import keras
import numpy as np
import tensorflow as tf

from .._runtime import check_flags, checked_count, checked_number, configurable, randomness
from ..policies._keras.actor import Actor
from ..policies.distributions import FORBIDDEN, EpsilonGreedy
from ..policies.py_policy import Splitter
from ..specs import BoundedArraySpec, Nest, array_spec
from ..trajectories import StepType, TimeStep, Unroll
from ._parts.descent import Descent, JitCompile, Optimizer, penalty, scheduled, uses_xla
from ._parts.encoding import Encoder, encoding_for
from ._parts.keras_agent import KerasAgent, check_scalar_reward
from ._parts.models import feed_forward_model
from ._parts.off_policy import Minibatch, ReplayLearner, blend
from ._parts.own_copy import OwnCopy
from ._parts.suitability import advice_on, suits_dqn
from .networks import Mlp, Torso
from .schedules import Schedule

__all__ = ["DQNAgent"]


class _NotGiven(float):
    """A default that can be told from the same number in a call."""


_NO_PROGRESS = _NotGiven(0.0)


@configurable
class DQNAgent(KerasAgent):
    """DQN for one discrete action. All gradient steps of a `train` are one compiled call.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's: a bounded integer scalar.
        seed: Fixes the initial weights, exploration and sampling from replay.
        encoder: From observations to features, such as `Cnn()`; by default they are flattened.
        torso: The Q-network's hidden layers; by default two ReLU layers of 256.
        optimizer: A Keras optimiser's name, or what makes one; by default Adam.
        learning_rate: Its step size, or a function of the progress.
        anneal: Whether the learning rate falls linearly to 0.
        gamma: The discount factor.
        n_steps: How many rewards a target sums before it bootstraps.
        clip_rewards: Whether to learn from rewards clipped to ±1. Logged returns are not clipped.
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
        exploration_steps: The steps over which it falls if `train` is given no progress.
        observation_and_action_constraint_splitter: Finds the action mask in an observation. It
            limits exploration, greedy actions and targets alike.
        jit_compile: Whether XLA compiles the update, unless it has convolutions; or "always".

    Attributes:
        replay: The `ReplayBuffer`.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        encoder: Encoder | None = None,
        torso: Torso | None = None,
        optimizer: Optimizer | None = None,
        learning_rate: Schedule = 1e-3,
        anneal: bool = False,
        gamma: float = 0.99,
        n_steps: int = 1,
        clip_rewards: bool = False,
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
        exploration_steps: int = 10_000,
        observation_and_action_constraint_splitter: Splitter | None = None,
        jit_compile: JitCompile = True,
    ) -> None:
        check_flags(anneal=anneal, double=double, clip_rewards=clip_rewards)
        check_scalar_reward("DQN", time_step_spec.reward)
        spec = array_spec.as_array_specs(action_spec)
        if not suits_dqn(spec):
            raise ValueError(f"DQN needs one discrete action, got {spec}. {advice_on(spec)}")
        self._double = double
        self._learning_rate = scheduled("learning_rate", learning_rate, anneal)
        self.schedules = {"learning_rate": self._learning_rate}
        self._target_update_period = checked_count("target_update_period", target_update_period)
        self._huber_delta = checked_number("huber_delta", huber_delta, 0, math.inf)
        self._final_epsilon = checked_number("final_epsilon", final_epsilon, 0, 1)
        self._exploration_fraction = checked_number(
            "exploration_fraction", exploration_fraction, 0, 1
        )
        self._exploration_steps = checked_count("exploration_steps", exploration_steps)

        network_seed, policy_seed, replay_seed, encoder_seed = randomness.spawn_seeds(seed, 4)
        splitter = observation_and_action_constraint_splitter
        observation_spec = array_spec.as_array_specs(time_step_spec.observation)
        visible_spec = observation_spec if splitter is None else splitter(observation_spec)[0]
        self._exploration = EpsilonGreedy(BoundedArraySpec.from_spec(spec))
        self._first_action = int(spec.minimum) if isinstance(spec, BoundedArraySpec) else 0
        torso = torso or Mlp((256, 256), "relu")
        encoding = encoding_for(visible_spec, encoder, False, encoder_seed)
        actions = self._exploration.num_parameters
        online = feed_forward_model(visible_spec, torso, actions, network_seed, 1.0, encoding)
        super().__init__(time_step_spec, spec, online, policy_seed, splitter, self._exploration)
        self._online = self.policy.actor
        self._target = Actor(
            observation_spec, spec, OwnCopy(online), splitter=splitter, state_spec=()
        )
        self._descent = Descent(
            optimizer,
            self._learning_rate(0.0),
            [online],
            online.trainable_weights,
            epsilon=1e-8,
            max_norm=checked_number("max_gradient_norm", max_gradient_norm, 0, math.inf),
        )
        self._save_seeds_of(lambda: self._online.forward(*self._online.example, training=True))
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
            jit_compile=uses_xla(jit_compile, online.weights),
            seed=replay_seed,
            clip_rewards=clip_rewards,
        )
        self.replay = self._saved_parts["replay"] = self._learner.replay

    def train(self, unroll: Unroll, progress: float = _NO_PROGRESS) -> dict[str, float]:
        """Stores an unroll, learns from replay, and sets the next unroll's exploration.

        Without `progress`, ε falls by the unroll's steps, and other schedules stay at their start.
        """
        self._before_update()
        epsilon = self._epsilon(unroll, progress)
        self._exploration.epsilon.assign(epsilon)
        self._descent.optimizer.learning_rate = self._learning_rate(progress)
        metrics = self._learner.train(unroll, progress)
        self._after_update()
        return metrics | {"epsilon": epsilon}

    def _epsilon(self, unroll: Unroll, progress: float) -> float:
        if not self._exploration_fraction:
            return self._final_epsilon
        if progress is _NO_PROGRESS:
            steps = int(np.count_nonzero(unroll.trajectory.next_step_type != StepType.FIRST))
            start, share = float(self._exploration.epsilon.numpy()), steps / self._exploration_steps
        else:
            start, share = 1.0, progress / self._exploration_fraction
        return max(self._final_epsilon, start - share * (1 - self._final_epsilon))

    def _gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        next_q, _ = self._target.forward(batch.next_observation, ())
        choosing = self._online.forward(batch.next_observation, ())[0] if self._double else next_q
        next_value = _pick(next_q, tf.argmax(choosing, axis=1))
        # Where the mask allows no next action, nothing more can be earned.
        next_value = tf.where(next_value > FORBIDDEN / 2, next_value, 0.0)
        target = batch.reward + batch.discount * next_value

        model = self._online.model
        with tf.GradientTape() as tape:
            q, _ = self._online.forward(batch.observation, (), training=True)
            value = _pick(q, tf.cast(batch.action, tf.int32) - self._first_action)
            error = value - target
            clipped = tf.clip_by_value(error, -self._huber_delta, self._huber_delta)
            loss = tf.reduce_mean(batch.weight * clipped * (error - clipped / 2)) + penalty(model)
        self._descent.apply(self._descent.gradients(tape, loss))
        due = tf.equal(self._descent.optimizer.iterations % self._target_update_period, 0)
        blend(self._target.model.copies, model.weights, tf.cast(due, tf.float32))
        return {"loss": loss, "mean_q": tf.reduce_mean(value)}, error

    def _variables(self) -> list[keras.Variable]:
        networks = [*self._online.model.weights, *self._target.model.copies]
        return [*networks, *self._descent.optimizer.variables, self._exploration.epsilon]


def _pick(q: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """From `[N, actions]`, each row's entry at its `index`."""
    return tf.reduce_sum(tf.one_hot(index, q.shape[1]) * q, axis=1)
