"""A policy that acts uniformly at random inside a graph."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .._runtime import configurable
from ..specs import Array, BoundedArraySpec, Nest, SpecError, array_spec, nest
from ..specs._tf_sampling import within
from ..trajectories import PolicyStep, TimeStep
from ..trajectories.policy_step import set_log_probability
from ._tf_masks import flat_mask, rows_with_choice
from .action_masks import mask_columns, mask_width
from .py_policy import Splitter
from .tf_policy import TFPolicy

__all__ = ["RandomTFPolicy"]

_NOISE_LEVELS = 2**23
_FEW_VALUES = 2**16  # Among more, one number of noise would make some visibly likelier.


@configurable
class RandomTFPolicy(TFPolicy):
    """Draws each action uniformly within its spec's bounds, and `info` likewise.

    Its specs are array specs, but for `collect_data_spec`. See `TFPolicy` for the other arguments.

    Args:
        policy_state_spec: The state is passed through unchanged.
        seed: Fixes the stream of actions. Without one, `tf.random.set_seed` does.
        observation_and_action_constraint_splitter: As for `RandomPyPolicy`.
        stationary_mask: A mask that holds in every row and on every step.
        accepts_per_arm_features: Must be false. It belongs to TF-Agents' bandits.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        policy_state_spec: Nest = (),
        info_spec: Nest = (),
        clip: bool = True,
        emit_log_probability: bool = False,
        automatic_state_reset: bool = True,
        *,
        seed: int | None = None,
        observation_and_action_constraint_splitter: Splitter | None = None,
        validate_args: bool = True,
        name: str | None = None,
        stationary_mask: Sequence[int] | None = None,
        accepts_per_arm_features: bool = False,
    ) -> None:
        if accepts_per_arm_features:
            raise NotImplementedError("Per-arm features need TF-Agents' own policies.")
        specs, splitter = (
            array_spec.as_array_specs(action_spec),
            observation_and_action_constraint_splitter,
        )
        self._specs, self._infos = _bounded(specs), _bounded(info_spec)
        self._plain_info_spec = array_spec.as_array_specs(info_spec)
        self._sizes = [math.prod(spec.shape) for spec in self._specs]
        self._is_masked = splitter is not None or stationary_mask is not None
        self._columns = mask_columns(specs) if self._is_masked else None
        self._mask = None if stationary_mask is None else np.ravel(stationary_mask).astype(bool)
        self._action_noise = mask_width(specs) if self._is_masked else _noise_size(self._specs)
        if self._mask is not None and (
            len(self._mask) != self._action_noise or not self._mask[self._columns].any(1).all()
        ):
            expected = f"{self._action_noise} entries that allow an action"
            raise SpecError("stationary_mask", expected, str(stationary_mask))
        if seed is None:
            with tf.init_scope():
                seed = int(tf.random.uniform((), 0, 2**62, tf.int64))
        super().__init__(
            *(time_step_spec, specs, policy_state_spec, info_spec),
            *(clip, emit_log_probability, automatic_state_reset),
            noise_size=self._action_noise + _noise_size(self._infos),
            seed=seed,
            observation_and_action_constraint_splitter=splitter,
            validate_args=validate_args,
            name=name,
        )

    def _action(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        noise, rest = noise[:, : self._action_noise], noise[:, self._action_noise :]
        allowed = self._allowed(time_step) if self._is_masked else None
        actions = _draw(self._specs, noise) if allowed is None else self._best(allowed, noise)
        info = nest.pack_as(self._plain_info_spec, _draw(self._infos, rest))
        if self.emit_log_probability:
            logs = self._log_probabilities(allowed, noise.shape[0])
            info = set_log_probability(info, nest.pack_as(self.action_spec, logs))
        return PolicyStep(nest.pack_as(self.action_spec, actions), policy_state, info)

    def _best(self, allowed: tf.Tensor, noise: tf.Tensor) -> list[tf.Tensor]:
        scores = tf.where(allowed, noise, -1.0)
        best = tf.split(tf.argmax(tf.gather(scores, self._columns, axis=1), 2), self._sizes, 1)
        return [
            tf.cast(tf.reshape(x, [-1, *spec.shape]) + spec.minimum.astype(np.int64), spec.dtype)
            for spec, x in zip(self._specs, best, strict=True)
        ]

    def _log_probabilities(self, allowed: tf.Tensor | None, rows: int) -> list[tf.Tensor]:
        """For each leaf of the action, that of all its elements together, `[B]`."""
        if allowed is None:
            return [tf.fill([rows], np.float32(-np.log(_spans(x)).sum())) for x in self._specs]
        assert self._columns is not None
        owns = np.zeros((allowed.shape[1], len(self._columns)), np.float32)  # [P, K]
        owns[self._columns, np.arange(len(self._columns))[:, None]] = 1
        logs = -tf.math.log(tf.maximum(tf.cast(allowed, tf.float32) @ owns, 1))
        return [tf.reduce_sum(part, 1) for part in tf.split(logs, self._sizes, 1)]

    def has_choice(self, time_step: TimeStep) -> tf.Tensor:
        if not self._is_masked:
            return super().has_choice(time_step)
        return rows_with_choice(self._allowed(time_step), self._columns) | time_step.is_last()

    def _allowed(self, time_step: TimeStep) -> tf.Tensor:
        shape = time_step.step_type.shape[0], self._action_noise
        if self.observation_and_action_constraint_splitter is None:
            return tf.broadcast_to(self._mask, shape)
        mask = flat_mask(self.observation_and_action_constraint_splitter(time_step.observation)[1])
        if mask.shape != shape:
            raise SpecError("action mask", f"shape {shape}", f"shape {mask.shape}")
        return mask if self._mask is None else mask & self._mask


def _bounded(specs: Nest) -> list[BoundedArraySpec]:
    return [BoundedArraySpec.from_spec(x) for x in nest.flatten(array_spec.as_array_specs(specs))]


def _spans(spec: BoundedArraySpec) -> Array:
    """Each element's number of values, or the length of its range."""
    span = spec.maximum.astype(float) - spec.minimum + array_spec.is_discrete(spec)
    return np.broadcast_to(span, spec.shape)


def _depth(spec: BoundedArraySpec) -> int:
    """How many numbers of noise one element takes."""
    return 2 if array_spec.is_discrete(spec) and np.any(_spans(spec) > _FEW_VALUES) else 1


def _noise_size(specs: Sequence[BoundedArraySpec]) -> int:
    return sum(math.prod(spec.shape) * _depth(spec) for spec in specs)


def _draw(specs: Sequence[BoundedArraySpec], noise: tf.Tensor) -> list[tf.Tensor]:
    pieces = tf.split(noise, [_noise_size([spec]) for spec in specs], axis=1) if specs else []
    values = []
    for spec, piece in zip(specs, pieces, strict=True):
        digits = tf.cast(tf.reshape(piece, [noise.shape[0], *spec.shape, _depth(spec)]), tf.float64)
        finer = digits[..., 1] / _NOISE_LEVELS if _depth(spec) > 1 else 0
        values.append(within(spec, digits[..., 0] + finer))
    return values
