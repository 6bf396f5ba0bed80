"""Proximal policy optimisation (Schulman et al., 2017)."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from ..policies.py_policy import Splitter
from ..specs import Array, Nest, nest
from ..trajectories import TimeStep, Unroll
from ..trajectories.masks import make_timestep_mask, masked_normalize
from ..trajectories.policy_step import LOG_PROBABILITY, UNSQUASHED_ACTION
from ..trajectories.returns import generalized_advantages, vtrace
from .inputs import network_rules
from .keras_agent import JitCompile, KerasAgent, OfflinePolicy, Optimizer, penalty, stacked_metrics
from .losses import PPOBatch, PPOLoss, approx_kl, ppo_loss
from .networks import ActorCritic, Encoder, Mlp, Torso, merge_axes, seeded_layers
from .schedules import Schedule
from .settings import (
    MAX_COUNT,
    check_flags,
    checked_count,
    checked_number,
    configurable,
    require_memory,
    scheduled,
    spawn_seeds,
)

__all__ = ["PPOAgent"]

_MAX_LOG_RATIO = 20.0
"""An older policy's action may start so improbable that its ratio would overflow."""
_MAX_WEIGHT = 2.0
"""Where V-trace truncates. At its usual 1, a lag of one update would shorten every trace."""


class _Sequences(NamedTuple):
    """What an update learns from, as `[N, L, ...]`. Unless the actor is recurrent, L is 1."""

    observation: Nest
    state: Nest
    action: Nest
    sample: Nest  # The action before any squashing.
    log_probability: tf.Tensor
    reward: tf.Tensor
    advantage: tf.Tensor
    value_target: tf.Tensor
    mask: tf.Tensor


@configurable
class PPOAgent(KerasAgent):
    """PPO with a clipped objective. Each `train` is one compiled call.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's: discrete, multi-discrete, continuous, or a nest of these.
        seed: Fixes the initial weights, the sampled actions and the minibatches.
        encoder: From observations to features, such as `Cnn()`; by default it follows the spec.
        share_encoder: Whether the critic uses the actor's encoder, or a copy of its own.
        actor_torso: The policy's hidden layers: `Mlp()`, the default, or `Recurrent()`.
        critic_torso: The value function's hidden layers; by default `Mlp()`.
        loss: From a `PPOBatch` to the scalar to minimise and the metrics to log. If it is a Keras
            layer, or the class of one, its weights are trained and saved too.
        optimizer: A Keras optimiser's name, or what makes one; by default Adam.
        learning_rate: Its step size. Like `clip_range` and `entropy_coefficient`, it may be a
            function of the progress.
        clip_range: How far from 1 a probability ratio may move and still be rewarded.
        anneal: Whether the learning rate and the clip range fall linearly to 0.
        gamma: The discount factor.
        lam: GAE's λ.
        epochs: Passes over each unroll.
        minibatch_size: The most steps in one gradient step. An unroll is cut into equal parts.
        sequence_length: If recurrent, how many steps are replayed from each recorded state, and
            so how far back gradients reach. It must divide T, which is the default.
        value_coefficient: The weight of the squared value error.
        entropy_coefficient: The weight of the entropy bonus.
        max_gradient_norm: Gradients are scaled down to this global norm.
        target_kl: An update ends with the first minibatch whose `approx_kl` is above this.
        initial_action_std: How far continuous actions spread at first, in their own units: one
            number, or one for each element. By default they spread over their bounds, or else by 1.
        normalize_observations: Whether to standardise quantities by their running statistics; by
            default yes, except before an encoder of your own, for which it means vectors of floats.
        normalize_images: Whether to standardise each pixel likewise, before the encoder.
        clip_rewards: Whether to learn from rewards clipped to ±1. Logged returns are not clipped.
        normalize_rewards: Whether to scale rewards by the running deviation of the return; by
            default yes, unless they are clipped.
        warmup_steps: After `init_from` an offline agent, the steps in which only the critic learns.
            The actor's updates then grow to their full size over as many again.
        use_action_mask: Whether to keep to an action mask that the environment offers.
        observation_and_action_constraint_splitter: Finds any other mask in an observation.
        jit_compile: Whether XLA compiles the update, unless it has convolutions; or "always".

    Attributes:
        policy_lag: How many updates old the collecting policy is; a job with `overlap` sets 1.
            Above 0, V-trace weighs the steps, and the clip range is around the present policy.
        sequence_length: 1 unless the actor is recurrent, and then that argument.
        metric_names: Those of the loss's metrics, which `train` returns.
    """

    policy_lag = 0
    optional_parts = "loss", "rewards"
    training_arguments = "loss", "optimizer", "learning_rate", "clip_range", "entropy_coefficient"

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        encoder: Encoder | None = None,
        share_encoder: bool = True,
        actor_torso: Torso | None = None,
        critic_torso: Torso | None = None,
        loss: PPOLoss | type[keras.Layer] = ppo_loss,
        optimizer: Optimizer | None = None,
        learning_rate: Schedule = 3e-4,
        clip_range: Schedule = 0.2,
        anneal: bool = False,
        gamma: float = 0.99,
        lam: float = 0.95,
        epochs: int = 10,
        minibatch_size: int = 64,
        sequence_length: int | None = None,
        value_coefficient: float = 0.5,
        entropy_coefficient: Schedule = 0.0,
        max_gradient_norm: float = 0.5,
        target_kl: float | None = None,
        initial_action_std: npt.ArrayLike | None = None,
        normalize_observations: bool | None = None,
        normalize_images: bool = False,
        clip_rewards: bool = False,
        normalize_rewards: bool | None = None,
        warmup_steps: int = 10_000,
        use_action_mask: bool = True,
        observation_and_action_constraint_splitter: Splitter | None = None,
        jit_compile: JitCompile = True,
    ) -> None:
        super().__init__(time_step_spec, action_spec)
        check_flags(anneal=anneal, share_encoder=share_encoder)
        self._clip_rewards = clip_rewards
        self.warmup_steps = checked_count("warmup_steps", warmup_steps, 0)
        self.schedules["clip_range"] = scheduled("clip_range", clip_range, anneal)
        self.schedules["entropy_coefficient"] = scheduled(
            "entropy_coefficient", entropy_coefficient
        )
        self._gamma = checked_number("gamma", gamma, 0, 1)
        self._lam = checked_number("lam", lam, 0, 1)
        self._epochs = checked_count("epochs", epochs, maximum=MAX_COUNT)
        self._minibatch_size = checked_count("minibatch_size", minibatch_size)
        self._value_coefficient = checked_number("value_coefficient", value_coefficient, 0)
        self._target_kl = None if target_kl is None else checked_number("target_kl", target_kl, 0)
        if sequence_length is not None:
            sequence_length = checked_count("sequence_length", sequence_length)

        network_seed, policy_seed, shuffle_seed, loss_seed = spawn_seeds(seed, 4)
        splitter = self.find_splitter(observation_and_action_constraint_splitter, use_action_mask)
        self._actor_critic = ActorCritic(
            self.observation_spec,
            self.action_spec,
            actor_torso=actor_torso or Mlp((64, 64), "tanh"),
            critic_torso=critic_torso or Mlp((64, 64), "tanh"),
            seed=network_seed,
            encoder=encoder,
            share_encoder=share_encoder,
            normalize_observations=normalize_observations,
            normalize_images=normalize_images,
            initial_action_std=initial_action_std,
            splitter=splitter,
        )
        networks = [self.add_network(*named) for named in self._actor_critic.networks.items()]
        for name, normalizer in self._actor_critic.normalizers.items():
            self.add_normalizer(name, normalizer)
        self.set_policy(self._actor_critic.model, policy_seed, splitter=splitter)
        self._actor = self.collect_policy.actor
        self.sequence_length = sequence_length if self._actor.state_spec else 1
        if network_rules() > 1 and (
            noisy := self._actor_critic.random_layers(*self._actor.example)
        ):
            raise ValueError(
                f"{', '.join(noisy)} draws random numbers even while acting, which would bias "
                "PPO's probability ratio. Take it out of the actor, or use DQN or SAC."
            )

        with seeded_layers(loss_seed):
            self._set_loss(loss)
        networks += [self._loss] if isinstance(self._loss, keras.Layer) else []
        self._step = self.add_optimizer(
            "all",
            networks,
            scheduled("learning_rate", learning_rate, anneal),
            optimizer,
            epsilon=1e-5,
            max_norm=checked_number("max_gradient_norm", max_gradient_norm, 0, np.inf),
        )
        self._reward_scaler = self.add_reward_scaler(gamma, normalize_rewards, clip_rewards)
        self._generator = self.add_generator("minibatches", shuffle_seed)
        self._update = self.compile(self._update_graph, jit_compile)

    def _set_loss(self, loss: Any) -> None:
        """Tries the loss on an example, which builds its weights, and registers any."""
        self._loss: Any = (
            loss() if inspect.isclass(loss) and issubclass(loss, keras.Layer) else loss
        )
        if inspect.isclass(self._loss) or not callable(self._loss):
            raise TypeError(f"loss must be a function of a PPOBatch, or a layer, got {loss!r}.")
        if isinstance(self._loss, keras.Layer):
            self._loss.autocast = False  # The batch stays in float32 under mixed precision.
        trial = functools.partial(self._losses, self._example(), tf.zeros(2), training=False)
        stacked_metrics(metrics := trial()[0])  # This refuses a metric that is no scalar.
        self.metric_names = list(metrics)
        if isinstance(self._loss, keras.Layer):
            self.add_network("loss", self._loss)
        if loss is not ppo_loss:
            self.check_loss(lambda: trial()[0]["loss"])

    def networks_for(self, policy: OfflinePolicy) -> dict[str, Sequence[Array]]:
        return {"encoder": policy.encoder, "actor": policy.exploring_actor}

    def train(self, unroll: Unroll, progress: float = 0.0) -> dict[str, float]:
        """Runs all epochs on an unroll of `collect_policy`, and returns the mean metrics."""
        rows, length = unroll.trajectory.step_type.shape
        return self.finish_update(self.update(unroll, self.plan_update(rows, length, progress)))

    def plan_update(
        self, rows: int, length: int, progress: float, *, used: int | None = None
    ) -> Nest:
        """The first part of `train`: the arrays that `update` needs for an unroll of this size.

        Args:
            used: How many steps of each row come before padding, which then adds no gradient step.
        """
        self.begin_update(progress)
        self.hold_policy_back(self.warm_up(rows * (used or length)))
        span = self.sequence_length or length
        if length % span:
            raise ValueError(f"sequence_length {span} must divide the unroll's length, {length}.")
        sequences = np.arange(rows * length // span, dtype=np.int32).reshape(rows, -1)
        chosen = sequences[:, : -(-(used or length) // span)].ravel()
        minibatches = self._draw_minibatches(chosen, sequences.size, self._minibatch_size // span)
        settings = [self.schedules[x](progress) for x in ("clip_range", "entropy_coefficient")]
        return minibatches, np.array(settings, np.float32), self.returns_for(rows)

    def update(self, unroll: Unroll, plan: Nest) -> Nest:
        """The compiled part of `train`, which may be called inside another `tf.function`."""
        return self._update(unroll, *plan, self.policy_lag > 0)

    def finish_update(self, result: Nest) -> dict[str, float]:
        """The last part of `train`: takes what `update` returned, and gives the mean metrics."""
        self.end_update()
        metrics, returns = result
        self.returns_so_far = returns.numpy()
        *means, steps = metrics.numpy().tolist()
        counted = {} if self._target_kl is None else {"gradient_steps": steps}
        return dict(zip(self.metric_names, means, strict=True)) | counted

    def _draw_minibatches(self, chosen: Array, count: int, max_size: int) -> Array:
        """Indices of the `chosen` among `count` sequences, `[gradient steps, size]`.

        The index `count` is padding, and the update ends at the first minibatch of -1. So the shape
        depends on `count` alone.
        """
        parts = -(-count // max(1, max_size))
        size = -(-count // parts)
        require_memory(f"epochs {self._epochs:,}, of {count:,} samples,", 8 * self._epochs * count)
        epoch = np.pad(chosen, (0, -len(chosen) % size), constant_values=count)
        indices = np.tile(epoch, (self._epochs, 1))
        if parts > 1:
            indices = self._generator.permuted(indices, axis=1)
        unused = self._epochs * parts * size - indices.size
        return np.pad(indices.ravel(), (0, unused), constant_values=-1).reshape(-1, size)

    def _update_graph(
        self,
        unroll: Unroll,
        minibatches: tf.Tensor,
        settings: tf.Tensor,
        returns: tf.Tensor,
        is_lagging: bool,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        # Advantages bootstrap at the window's edge, so unfinished episodes count too.
        mask = make_timestep_mask(unroll.next_time_step, allow_partial_episodes=True)
        steps = unroll.trajectory
        if self._clip_rewards:
            steps = steps._replace(reward=tf.clip_by_value(steps.reward, -1, 1))
        if self._reward_scaler is not None:
            returns = self._reward_scaler.update(steps, mask, returns)
            steps = steps._replace(reward=self._reward_scaler(steps.reward))
        sequences = self._sequences(unroll._replace(trajectory=steps), mask, is_lagging)
        count = sequences.mask.shape[0]
        planned = tf.reduce_sum(tf.cast(minibatches[:, 0] >= 0, tf.int32))

        def gradient_step(done: tf.Tensor, total: tf.Tensor, _: tf.Tensor) -> Nest:
            chosen, indices = sequences, tf.gather(minibatches, done)
            if minibatches.shape[1] < count:
                rows = tf.minimum(indices, count - 1)
                chosen = nest.map_structure(lambda x: tf.gather(x, rows), sequences)
                chosen = chosen._replace(mask=tf.where(indices[:, None] < count, chosen.mask, 0.0))
            with tf.GradientTape() as tape:
                metrics, kl = self._losses(chosen, settings, training=True)
            self._step.minimize(tape, metrics["loss"])
            return done + 1, total + stacked_metrics(metrics), kl

        def should_continue(done: tf.Tensor, _: tf.Tensor, kl: tf.Tensor) -> tf.Tensor:
            more = done < planned
            return more if self._target_kl is None else more & (kl <= self._target_kl)

        start = 0, tf.zeros(len(self.metric_names)), 0.0
        done, total, _ = tf.while_loop(should_continue, gradient_step, start, parallel_iterations=1)
        # The statistics change last, so that the update saw observations as collection did.
        self._actor_critic.update_normalizers(*merge_axes((steps.observation, mask)))
        done = tf.cast(done, tf.float32)
        return tf.concat([total / done, [done]], axis=0), returns

    def _sequences(self, unroll: Unroll, mask: tf.Tensor, is_lagging: bool) -> _Sequences:
        """Adds advantages and value targets to a `[B, T]` unroll, and cuts it into sequences."""
        steps, discounts = unroll.trajectory, {"gamma": self._gamma, "lam": self._lam}
        outputs, next_value = self._actor_critic.evaluate(unroll)
        value, next_value = (tf.reshape(x, mask.shape) for x in (outputs.value, next_value))
        sample = steps.policy_info.get(UNSQUASHED_ACTION, steps.action)
        log_probability = recorded = steps.policy_info[LOG_PROBABILITY]
        if is_lagging:
            # V-trace corrects from the collecting policy to the present one. The loss's ratio then
            # covers only this update.
            parameters = self._actor.masked(outputs.parameters, merge_axes(steps.observation))
            present = self._actor.distribution.log_probability(parameters, merge_axes(sample))
            log_probability = tf.reshape(present, mask.shape)
            log_weights = tf.where(mask > 0, log_probability - recorded, 0)
            limits = {"max_rho": _MAX_WEIGHT, "max_c": _MAX_WEIGHT}
            target, advantage = vtrace(steps, value, next_value, log_weights, **discounts, **limits)
        else:
            advantage = generalized_advantages(steps, value, next_value, **discounts)
            target = value + advantage
        whole = _Sequences(
            observation=steps.observation,
            state=unroll.policy_state,
            action=steps.action,
            sample=sample,
            log_probability=log_probability,
            reward=steps.reward,
            advantage=advantage,
            value_target=target,
            mask=mask,
        )
        span = self.sequence_length or mask.shape[1]
        return _Sequences(
            *nest.map_structure(lambda x: tf.reshape(x, [-1, span, *x.shape[2:]]), whole)
        )

    def _losses(
        self, sequences: _Sequences, settings: tf.Tensor, *, training: bool
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """A minibatch's metrics, of which "loss" is minimised, and its approximate KL."""
        outputs = self._actor_critic.run_sequences(
            sequences.observation, sequences.state, sequences.mask, training=training
        )
        steps, distribution = merge_axes(sequences), self._actor.distribution
        parameters = self._actor.masked(outputs.parameters, steps.observation)
        log_ratio = distribution.log_probability(parameters, steps.sample) - steps.log_probability
        clip_range, entropy_coefficient = tf.unstack(settings)
        batch = PPOBatch(
            observation=steps.observation,
            action=steps.action,
            reward=steps.reward,
            features=outputs.features,
            hidden=outputs.hidden,
            parameters=parameters,
            log_ratio=tf.where(steps.mask > 0, tf.minimum(log_ratio, _MAX_LOG_RATIO), 0.0),
            advantage=masked_normalize(steps.advantage, steps.mask),
            raw_advantage=steps.advantage,
            value=outputs.value,
            value_target=steps.value_target,
            entropy=distribution.entropy(parameters),
            mask=steps.mask,
            clip_range=clip_range,
            value_coefficient=tf.constant(self._value_coefficient, tf.float32),
            entropy_coefficient=entropy_coefficient,
        )
        is_layer = isinstance(self._loss, keras.Layer)
        match self._loss(batch, **({"training": True} if is_layer else {})):
            case (loss, dict(metrics)):
                loss += self._actor_critic.penalty() + (penalty(self._loss) if is_layer else 0)
            case other:
                raise TypeError(f"loss must return a scalar and a dict of scalars, got {other!r}.")
        return {"loss": loss} | metrics | {"loss": loss}, approx_kl(batch.log_ratio, batch.mask)

    def _example(self) -> _Sequences:
        """Two sequences of one step each."""
        observation, state = self._actor.example
        action, _, info, *_ = self._actor.decide(observation, state, None)
        numbers = [tf.ones(2)] * 5
        steps = _Sequences(
            observation, state, action, info.get(UNSQUASHED_ACTION, action), *numbers
        )
        return _Sequences(*nest.map_structure(lambda x: x[:, None], steps))
