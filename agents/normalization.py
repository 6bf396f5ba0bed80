"""Running statistics that bring observations and rewards to a scale that networks learn well on."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..specs import ArraySpec, BoundedArraySpec
from ..trajectories import StepType, Trajectory

__all__ = ["PixelNormalization", "RewardScaler", "RunningNormalization"]

_CLIP = 10.0
_NO_CLIP = 1e30
_FROZEN, _FROZEN_WITHOUT_DATA = 2.0**99, 2.0**100
"""Counts so large that no data moves the statistics."""
_LEAST_VARIANCE = 1e-20
_PIXEL_EPSILON = 1e-8
_MAX_MEAN_RETURN = 10.0
_MAX_HORIZON = 1000
_MOST_IMAGES = 128


class RunningNormalization(keras.layers.Layer):  # type: ignore[misc]
    """Standardises `[B, F]` features by all the data given to `update`, and clips them to ±10.

    The statistics are weights of the layer, so they travel with any model that contains it. A
    feature that has never varied gives 0, since nothing has been learned about its other values.

    Args:
        epsilon: What is added to the variance.

    Attributes:
        starts_unclipped: Whether features pass through as they are until it has seen data.
    """

    starts_unclipped = False

    def __init__(self, *, epsilon: float = 0.0, **settings: Any) -> None:
        super().__init__(**settings)
        self._epsilon = epsilon

    def build(self, input_shape: tuple[int, ...]) -> None:
        features = (input_shape[-1],)
        self.count = self.add_weight((), "zeros", trainable=False, name="count")
        self.mean = self.add_weight(features, "zeros", trainable=False, name="mean")
        self.variance = self.add_weight(features, "ones", trainable=False, name="variance")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        has_no_data = (self.count <= 0) | (self.count >= _FROZEN_WITHOUT_DATA)
        clip = _CLIP + _NO_CLIP * tf.cast(has_no_data & self.starts_unclipped, tf.float32)
        return _standardized(features, self.mean, self.variance + self._epsilon, clip)

    def freeze(self) -> None:
        """Makes it go on as it does now, whatever it is given. That is saved with its weights."""
        count = float(self.count.numpy())
        self.count.assign(max(count, _FROZEN) if count else _FROZEN_WITHOUT_DATA)

    def update(self, features: tf.Tensor, mask: tf.Tensor) -> None:
        """Merges in the rows of `features` where the float `[B]` mask is 1 (Chan et al., 1979)."""
        added = tf.reduce_sum(mask)
        weights = tf.math.divide_no_nan(mask, added)[:, None]
        # Averaging the distances from one row gives a constant feature exactly its own value.
        row = tf.gather(features, tf.argmax(mask))
        mean = row + tf.reduce_sum(weights * (features - row), axis=0)
        variance = tf.reduce_sum(weights * tf.square(features - mean), axis=0)
        share = tf.math.divide_no_nan(added, self.count + added)
        shift = mean - self.mean
        self.variance.assign(
            (1 - share) * self.variance + share * (variance + (1 - share) * tf.square(shift))
        )
        self.mean.assign_add(share * shift)
        self.count.assign_add(added)


class PixelNormalization(RunningNormalization):
    """Standardises each pixel of images `[B, ...]`. Values up to 255 are divided by 255 first."""

    def __init__(self, spec: ArraySpec) -> None:
        super().__init__(dtype="float32", autocast=False)
        self._scale = 255 if np.max(BoundedArraySpec.from_spec(spec).maximum) == 255 else 1
        self.build((math.prod(spec.shape),))

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return _standardized_images(images, self._scale, self.mean.value, self.variance.value)

    def update(self, images: tf.Tensor, mask: tf.Tensor) -> None:
        """Merges in evenly spaced rows only, since pixels are many and change slowly."""
        stride = -(-images.shape[0] // _MOST_IMAGES)
        # A gather copies whole images, where a strided slice would copy pixel by pixel.
        chosen = tf.gather(images, tf.range(0, images.shape[0], stride))
        super().update(_pixels(chosen, self._scale), mask[::stride])


def _standardized(
    features: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor, clip: Any = _CLIP
) -> tf.Tensor:
    # It clips to 0, as LiteRT's converter would fold a product with zeros to an empty batch.
    limit = clip * tf.cast(variance > _LEAST_VARIANCE, tf.float32)
    standard = (features - mean) * tf.math.rsqrt(tf.maximum(variance, _LEAST_VARIANCE))
    return tf.maximum(tf.minimum(standard, limit), -limit)


def _pixels(images: tf.Tensor, scale: int) -> tf.Tensor:
    return tf.cast(tf.reshape(images, [-1, math.prod(images.shape[1:])]), tf.float32) / scale


@tf.function(jit_compile=True, autograph=False)  # type: ignore[untyped-decorator]
def _standardized_images(
    images: tf.Tensor, scale: int, mean: tf.Tensor, variance: tf.Tensor
) -> tf.Tensor:
    """Compiled, so that XLA fuses the six elementwise ops into one pass over memory."""
    standard = _standardized(_pixels(images, scale), mean, variance + _PIXEL_EPSILON)
    return tf.reshape(standard, [-1, *images.shape[1:]])


class RewardScaler:
    """Divides rewards by the running standard deviation of the discounted return so far.

    Returns that hardly vary are scaled to a mean of ±10 instead. No reward is clipped or shifted,
    so the best policy stays the same.

    Attributes:
        statistics: The layer to register as a normaliser.
    """

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self.statistics = RunningNormalization(dtype="float32")
        self.statistics.build((1,))

    def update(self, trajectory: Trajectory, mask: tf.Tensor, returns: tf.Tensor) -> tf.Tensor:
        """Takes a `[B, T]` window into the statistics, and gives `returns` for the next one.

        Args:
            mask: `[B, T]`, 0 at boundaries.
            returns: `[B]`, each row's discounted return before this window.
        """
        carry = tf.where(tf.equal(trajectory.step_type, StepType.MID), self._gamma, 0.0)
        so_far = tf.scan(
            lambda before, step: step[0] * before + step[1],
            (tf.transpose(carry), tf.transpose(trajectory.reward)),
            initializer=returns,
        )
        self.statistics.update(tf.reshape(so_far, [-1, 1]), tf.reshape(tf.transpose(mask), [-1]))
        return so_far[-1]

    def update_from_samples(self, reward: tf.Tensor, discount: tf.Tensor, mask: tf.Tensor) -> None:
        """Takes `[N]` unrelated steps into the statistics, each as if its reward went on.

        Their returns so far are not known. The share of them that end an episode gives the horizon.
        """
        lasting = tf.math.divide_no_nan(tf.reduce_sum(discount * mask), tf.reduce_sum(mask))
        horizon = 1 / tf.maximum(1 - self._gamma * lasting, 1 / _MAX_HORIZON)
        self.statistics.update(horizon * reward[:, None], mask)

    def __call__(self, reward: tf.Tensor) -> tf.Tensor:
        """Rewards, or sums of them, in the present scale."""
        least = tf.abs(self.statistics.mean) / _MAX_MEAN_RETURN
        return tf.math.divide_no_nan(reward, tf.maximum(tf.sqrt(self.statistics.variance), least))
