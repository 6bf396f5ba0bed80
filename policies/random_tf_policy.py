"""A policy that acts uniformly at random inside a graph."""

import math

import numpy as np
import tensorflow as tf

from .._runtime import configurable
from ..specs import BoundedArraySpec, Nest, SpecError, array_spec, nest
from ..trajectories import PolicyStep, TimeStep
from ._tf_masks import flat_mask, rows_with_choice
from .action_masks import mask_columns, mask_width
from .py_policy import Splitter
from .tf_policy import TFPolicy

__all__ = ["RandomTFPolicy"]

_MAX_VALUES = 2**16  # Noise has 23 bits, so among more values some would be visibly likelier.


@configurable
class RandomTFPolicy(TFPolicy):
    """Draws each action uniformly within its spec's bounds.

    Args:
        action_spec: See `TFPolicy`. A discrete element may have up to 65,536 values.
        seed: Fixes the stream of actions.
        observation_and_action_constraint_splitter: As for `RandomPyPolicy`.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        observation_and_action_constraint_splitter: Splitter | None = None,
    ) -> None:
        specs = array_spec.as_array_specs(action_spec)
        self._specs = [BoundedArraySpec.from_spec(spec) for spec in nest.flatten(specs)]
        for spec in filter(array_spec.is_discrete, self._specs):
            if np.any(spec.maximum.astype(float) - spec.minimum >= _MAX_VALUES):
                raise ValueError(f"A discrete action needs at most {_MAX_VALUES} values: {spec}.")
        self._sizes = [math.prod(spec.shape) for spec in self._specs]
        splitter = observation_and_action_constraint_splitter
        self._columns = None if splitter is None else mask_columns(specs)
        super().__init__(
            time_step_spec,
            specs,
            noise_size=sum(self._sizes) if splitter is None else mask_width(specs),
            seed=seed,
            observation_and_action_constraint_splitter=splitter,
        )

    def _action(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        if self.observation_and_action_constraint_splitter is None:
            leaves = map(_within, self._specs, tf.split(noise, self._sizes, axis=1))
            return PolicyStep(nest.pack_as(self.action_spec, leaves), policy_state, ())
        scores = tf.where(self._allowed(time_step), noise, -1.0)
        best = tf.split(tf.argmax(tf.gather(scores, self._columns, axis=1), 2), self._sizes, 1)
        actions = [
            tf.cast(tf.reshape(x, [-1, *spec.shape]) + spec.minimum.astype(np.int64), spec.dtype)
            for spec, x in zip(self._specs, best, strict=True)
        ]
        return PolicyStep(nest.pack_as(self.action_spec, actions), policy_state, ())

    def has_choice(self, time_step: TimeStep) -> tf.Tensor:
        if self.observation_and_action_constraint_splitter is None:
            return super().has_choice(time_step)
        return rows_with_choice(self._allowed(time_step), self._columns) | time_step.is_last()

    def _allowed(self, time_step: TimeStep) -> tf.Tensor:
        assert self.observation_and_action_constraint_splitter is not None
        mask = flat_mask(self.observation_and_action_constraint_splitter(time_step.observation)[1])
        shape = time_step.step_type.shape[0], mask_width(self._specs)
        if mask.shape != shape:
            raise SpecError("action mask", f"shape {shape}", f"shape {mask.shape}")
        return mask


def _within(spec: BoundedArraySpec, uniform: tf.Tensor) -> tf.Tensor:
    share = tf.cast(tf.reshape(uniform, [-1, *spec.shape]), tf.float64)
    low, high = spec.minimum.astype(float), spec.maximum.astype(float)
    if array_spec.is_discrete(spec):
        offset = tf.cast(share * (high - low + 1), tf.int64)
        return tf.cast(offset + spec.minimum.astype(np.int64), spec.dtype)
    limit = array_spec.dtype_limits(spec.dtype)[1]
    low, high = np.maximum(low, -limit), np.minimum(high, limit)
    return tf.cast(tf.clip_by_value((1 - share) * low + share * high, low, high), spec.dtype)
