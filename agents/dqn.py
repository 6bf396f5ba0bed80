"""Deep Q-learning (Mnih et al., 2015), with double Q-learning and n-step returns."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from ..policies.distributions import EpsilonGreedy
from ..policies.py_policy import Splitter
from ..replay_buffers.hindsight import Hindsight
from ..specs import Leaf, Nest
from ..trajectories import TimeStep, Unroll
from . import losses
from .keras_agent import JitCompile, Optimizer, penalty
from .networks import Encoder, Mlp, Torso, feed_forward_model
from .off_policy import Minibatch, OffPolicyAgent
from .schedules import Schedule
from .settings import (
    check_flags,
    checked_count,
    checked_number,
    configurable,
    discrete_action,
    scheduled,
    spawn_seeds,
)

__all__ = ["DQNAgent"]


def _falling(progress: float) -> float:
    return 1e-3 + (5e-5 - 1e-3) * min(progress, 1.0)


def _dueling(outputs: Leaf) -> Leaf:
    """Q(s, a) = V(s) + A(s, a) − mean A(s, ·), from V and then A."""
    value, advantages = outputs[:, :1], outputs[:, 1:]
    return value + advantages - keras.ops.mean(advantages, axis=1, keepdims=True)


@configurable
class DQNAgent(OffPolicyAgent):
    """DQN for one discrete action.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's: a bounded integer scalar.
        seed: Fixes the initial weights, exploration and sampling from replay.
        encoder: From observations to features, such as `Cnn()`; by default it follows the spec.
        torso: The Q-network's hidden layers; by default ReLU layers of `hidden_sizes`.
        hidden_sizes: The widths of those.
        optimizer: A Keras optimiser's name, or what makes one; by default Adam.
        learning_rate: Its step size, or a function of the progress. By default it falls from 1e-3
            to 5e-5, which lets the greedy policy settle.
        anneal: Whether the learning rate falls linearly to 0.
        gamma: The discount factor.
        n_steps: How many rewards a target sums before it bootstraps.
        clip_rewards: Whether to learn from rewards clipped to ±1. Logged returns are not clipped.
        normalize_rewards: Whether to scale rewards by the running deviation of the return; by
            default yes, unless they are clipped or relabelled.
        normalize_observations: Whether to standardise quantities by their running statistics; by
            default yes, except before an encoder of your own, for which it means vectors of floats.
        normalize_images: Whether to standardise each pixel likewise, before the encoder.
        double: Whether the online network, not the target network, picks the next action.
        dueling: Whether Q(s, a) is a value of s plus an advantage of a (Wang et al., 2016), so that
            each transition teaches all actions' values.
        gap_coefficient: The α of advantage learning, up to 0.99. It widens the gap between the best
            action's value and the others' by 1 / (1 − α), so that errors sway the policy less.
        batch_size: The transitions in one gradient step.
        updates_per_step: The gradient steps for each step that is collected.
        gradient_steps: A fixed number of them after each unroll, in place of that.
        target_update_period: Gradient steps between copies to the target network.
        huber_delta: The error beyond which the loss grows linearly, not with the square. A finite
            one gives rare large rewards less than their weight.
        max_gradient_norm: Gradients are scaled down to this global norm.
        replay_capacity: How many frames replay holds.
        priority_exponent: 0 samples uniformly; above it, by the latest error to this power.
        learning_starts: How many steps replay must hold before the first gradient step.
        final_epsilon: The probability of a random action, once it has fallen from 1.
        exploration_fraction: The share of the job over which it falls.
        exploration_steps: The steps over which it falls if `train` is given no progress.
        use_action_mask: Whether to keep to an action mask that the environment offers. It limits
            exploration, greedy actions and targets alike.
        observation_and_action_constraint_splitter: Finds any other mask in an observation.
        hindsight: A `Hindsight`, which gives samples the goals that their episodes achieved.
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
        hidden_sizes: Sequence[int] = (128, 128),
        optimizer: Optimizer | None = None,
        learning_rate: Schedule | None = None,
        anneal: bool = False,
        gamma: float = 0.99,
        n_steps: int = 1,
        clip_rewards: bool = False,
        normalize_rewards: bool | None = None,
        normalize_observations: bool | None = None,
        normalize_images: bool = False,
        double: bool = True,
        dueling: bool = False,
        gap_coefficient: float = 0.0,
        batch_size: int = 256,
        updates_per_step: float = 0.25,
        gradient_steps: int | None = None,
        target_update_period: int = 128,
        huber_delta: float = math.inf,
        max_gradient_norm: float = 10.0,
        replay_capacity: int = 100_000,
        priority_exponent: float = 0.0,
        learning_starts: int = 1000,
        final_epsilon: float = 0.05,
        exploration_fraction: float = 0.1,
        exploration_steps: int = 10_000,
        use_action_mask: bool = True,
        observation_and_action_constraint_splitter: Splitter | None = None,
        hindsight: Hindsight | None = None,
        jit_compile: JitCompile = True,
    ) -> None:
        network_seed, policy_seed, replay_seed, encoder_seed = spawn_seeds(seed, 4)
        spec = discrete_action("DQN", action_spec)
        super().__init__(
            time_step_spec,
            spec,
            seed=replay_seed,
            gamma=gamma,
            n_steps=n_steps,
            clip_rewards=clip_rewards,
            normalize_rewards=normalize_rewards,
            normalize_observations=normalize_observations,
            batch_size=batch_size,
            updates_per_step=updates_per_step,
            gradient_steps=gradient_steps,
            replay_capacity=replay_capacity,
            priority_exponent=priority_exponent,
            learning_starts=learning_starts,
            hindsight=hindsight,
            jit_compile=jit_compile,
        )
        check_flags(anneal=anneal, double=double, dueling=dueling)
        self._double = double
        self._gap_coefficient = checked_number("gap_coefficient", gap_coefficient, 0, 0.99)
        self._target_update_period = checked_count("target_update_period", target_update_period)
        self._huber_delta = checked_number("huber_delta", huber_delta, 0, math.inf)
        self._final_epsilon = checked_number("final_epsilon", final_epsilon, 0, 1)
        self._exploration_fraction = checked_number(
            "exploration_fraction", exploration_fraction, 0, 1
        )
        self._exploration_steps = checked_count("exploration_steps", exploration_steps)
        self._exploration = EpsilonGreedy(spec)
        self._exploration.epsilon.assign(1.0 if exploration_fraction else final_epsilon)

        splitter = self.find_splitter(observation_and_action_constraint_splitter, use_action_mask)
        encoding = self.add_encoding(
            encoder, encoder_seed, splitter, normalize_images=normalize_images
        )
        torso, actions = torso or Mlp(hidden_sizes, "relu"), self._exploration.num_parameters
        outputs, head = (1 + actions, _dueling) if dueling else (actions, None)
        q = feed_forward_model(encoding, torso, outputs, network_seed, head=head)
        self._q = self.add_network("q", q)
        self._target_q = self.add_target("target_q", self._q)
        self._step = self.add_optimizer(
            "q",
            [self._q],
            scheduled(
                "learning_rate", _falling if learning_rate is None else learning_rate, anneal
            ),
            optimizer,
            max_norm=checked_number("max_gradient_norm", max_gradient_norm, 0, math.inf),
        )
        self.set_policy(self._q, policy_seed, splitter=splitter, exploration=self._exploration)

    def gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Moves Q(s, a) towards the target y, and copies Q to the target network when it is due."""
        next_q = self._values(self._target_q, batch.next_observation)
        choosing_q = self._values(self._q, batch.next_observation) if self._double else next_q
        y = losses.q_learning_target(batch.reward, batch.discount, next_q, choosing_q)

        action = tf.cast(batch.action, tf.int32) - int(self.action_spec.minimum)
        with tf.GradientTape() as tape:
            values = self._values(self._q, batch.observation, training=True)
            q = losses.value_of(values, action)
            y = losses.advantage_learning_target(y, values, action, self._gap_coefficient)
            loss = losses.huber_loss(q - y, batch.weight, self._huber_delta) + penalty(self._q)
        self._step.minimize(tape, loss)

        is_due = tf.equal(self._step.optimizer.iterations % self._target_update_period, 0)
        tf.cond(is_due, lambda: self._target_q.polyak_update(1.0), lambda: None)
        return {"loss": loss, "mean_q": tf.reduce_mean(q)}, q - y

    def _values(self, network: keras.Layer, observation: Nest, training: bool = False) -> tf.Tensor:
        """The action values `[N, actions]`, with those that the mask forbids ruled out."""
        actor = self.policy.actor
        return actor.masked(network(actor.visible(observation), training=training), observation)

    def follow_schedules(self, progress: float | None, steps: int) -> None:
        """Also sets ε for what is collected next. Without a progress, it falls by the steps."""
        super().follow_schedules(progress, steps)
        if not self._exploration_fraction:
            start, share = 0.0, 0.0
        elif progress is None:
            start, share = float(self._exploration.epsilon.numpy()), steps / self._exploration_steps
        else:
            start, share = 1.0, progress / self._exploration_fraction
        self._epsilon = max(self._final_epsilon, start - share * (1 - self._final_epsilon))
        self._exploration.epsilon.assign(self._epsilon)

    def train(self, unroll: Unroll, progress: float | None = None) -> dict[str, float]:
        """As `OffPolicyAgent.train`. The metrics also hold the next unroll's ε."""
        return super().train(unroll, progress) | {"epsilon": self._epsilon}
