"""Distributions over actions, as functions of a network's output.

Sampling is a pure function of parameters and noise. Acting, training and export therefore share
one definition, and the caller decides where the noise comes from.
"""

import abc
import math
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from ..specs import Array, BoundedArraySpec, Nest, array_spec, nest

__all__ = [
    "FORBIDDEN",
    "Categorical",
    "Distribution",
    "EpsilonGreedy",
    "Joint",
    "SquashedGaussian",
    "distribution_for",
]

FORBIDDEN = -1e30
"""The logit of a masked action: finite, so that no gradient is NaN."""
MAX_CATEGORIES = 1_000_000

NO_BOUND = 1e10
"""A continuous action's bound from this size on stands for none, as it does in MuJoCo."""

_MAX_LOG_STD, _MAX_SQUASHED_LOG_STD = 20.0, 2.0
_LEAST_CLONED_VARIANCE = 1e-4  # Or an element that the data never varies would outweigh the rest.
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Distribution(abc.ABC):
    """A family of distributions over the actions of one spec.

    Attributes:
        num_parameters: P. The methods take float32 parameters `[B, P]`.
        noise_size: N. Sampling takes float32 noise `[B, N]`.
        layout: What the P numbers mean, for error messages.
        is_continuous: Whether any part of the action is, so that `squash` changes a sample.
        variables: Settings that change during training; policies renew them with the weights.
    """

    num_parameters: int
    noise_size: int
    layout: str
    is_continuous = False
    variables: tuple[keras.Variable, ...] = ()

    @abc.abstractmethod
    def draw_noise(self, generator: np.random.Generator, outer: tuple[int, ...]) -> Array:
        """Noise for `sample`, of shape `outer + [N]`."""

    @abc.abstractmethod
    def sample(self, parameters: tf.Tensor, noise: tf.Tensor | None) -> Nest:
        """An action `[B, ...]` before `squash`. Without noise it is the greedy one."""

    def squash(self, sample: Nest) -> Nest:
        """The action for a sample. Rounding makes this irreversible near a bound."""
        return sample

    @abc.abstractmethod
    def log_probability(self, parameters: tf.Tensor, sample: Nest) -> tf.Tensor:
        """The log of the probability, or density, of the action for each row's sample: `[B]`."""

    def log_likelihood(self, parameters: tf.Tensor, action: Nest) -> tf.Tensor:
        """What cloning maximises for recorded actions, `[B]`: by default, their log-probability."""
        return self.log_probability(parameters, action)

    @abc.abstractmethod
    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        """`[B]`."""


class Categorical(Distribution):
    """An independent choice for each element of a discrete action, sampled by Gumbel-max."""

    def __init__(self, spec: BoundedArraySpec) -> None:
        self._spec = spec
        counts = np.ravel(spec.maximum.astype(float) - spec.minimum + np.ones(spec.shape))
        if counts.sum() > MAX_CATEGORIES:
            raise ValueError(f"A discrete action needs bounds with few values, got {spec}.")
        counts = counts.astype(np.int32)
        self._minimum = np.broadcast_to(spec.minimum, spec.shape).astype(np.int64)
        self.num_parameters = self.noise_size = int(counts.sum())
        self.layout = "one logit for each value" + (" of each element" if spec.shape else "")
        # Elements with fewer values are padded, to a table of K elements by the widest count, W.
        self._exists = np.arange(counts.max()) < counts[:, None]
        self._columns = np.cumsum(self._exists).reshape(self._exists.shape) - 1

    def _table(self, logits: tf.Tensor) -> tf.Tensor:
        """`[B K, W]`: a line for each element of each row."""
        if not self._exists.all():
            logits = tf.where(
                self._exists, tf.gather(logits, self._columns, axis=1), 10 * FORBIDDEN
            )
        return tf.reshape(logits, [-1, self._exists.shape[1]])

    def _log_probabilities(self, parameters: tf.Tensor) -> tf.Tensor:
        """The table's log-softmax, as `[W, B K]`: sums along a short last axis are slow."""
        logits = tf.transpose(self._table(parameters))
        # A model may rule an action out with a logit of -inf, and 0 * -inf is NaN.
        shifted = tf.maximum(logits - tf.stop_gradient(tf.reduce_max(logits, axis=0)), FORBIDDEN)
        return shifted - tf.math.log(tf.reduce_sum(tf.exp(shifted), axis=0))

    def _row_sums(self, terms: tf.Tensor) -> tf.Tensor:
        """From `[W, B K]` to `[B]`."""
        sums, elements = tf.reduce_sum(terms, axis=0), len(self._exists)
        return sums if elements == 1 else tf.reduce_sum(tf.reshape(sums, [-1, elements]), axis=1)

    def draw_noise(self, generator: np.random.Generator, outer: tuple[int, ...]) -> Array:
        uniform = generator.random((*outer, self.noise_size), np.float32)
        noise: Array = -np.log(-np.log(uniform + np.float32(1e-30)))
        return noise

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor | None) -> Nest:
        scores = self._table(parameters if noise is None else parameters + noise)
        index = tf.reshape(tf.argmax(scores, axis=1), [-1, *self._spec.shape])
        choice = index + self._minimum if self._minimum.any() else index
        return tf.cast(choice, self._spec.dtype)

    def log_probability(self, parameters: tf.Tensor, sample: Nest) -> tf.Tensor:
        index = tf.cast(sample, tf.int64) - self._minimum if self._minimum.any() else sample
        values = np.arange(self._exists.shape[1], dtype=np.float32)[:, None]
        # One-hot by arithmetic, which LiteRT fuses with the ops around it.
        chosen = tf.nn.relu(1 - tf.abs(tf.cast(tf.reshape(index, [-1]), tf.float32) - values))
        return self._row_sums(chosen * self._log_probabilities(parameters))

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        log_p = self._log_probabilities(parameters)
        return -self._row_sums(tf.exp(log_p) * tf.maximum(log_p, -100.0))


class EpsilonGreedy(Categorical):
    """Takes its parameters as action values; with probability `epsilon`, any allowed action."""

    def __init__(self, spec: BoundedArraySpec) -> None:
        super().__init__(spec)
        self.epsilon = keras.Variable(np.float32(1), trainable=False, name="epsilon")
        self.variables = (self.epsilon,)

    def _logits(self, values: tf.Tensor) -> tf.Tensor:
        allowed = tf.cast(values > FORBIDDEN / 2, tf.float32)
        uniform = allowed / tf.maximum(tf.reduce_sum(allowed, axis=1, keepdims=True), 1)
        best = tf.one_hot(tf.argmax(values, axis=1, output_type=tf.int32), self.num_parameters)
        epsilon = tf.convert_to_tensor(self.epsilon.value)
        probability = epsilon * uniform + (1 - epsilon) * best
        return tf.where(probability > 0, tf.math.log(tf.maximum(probability, 1e-30)), FORBIDDEN)

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor | None) -> Nest:
        return super().sample(parameters if noise is None else self._logits(parameters), noise)

    def log_probability(self, parameters: tf.Tensor, sample: Nest) -> tf.Tensor:
        return super().log_probability(self._logits(parameters), sample)

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        return super().entropy(self._logits(parameters))


class SquashedGaussian(Distribution):
    """A diagonal Gaussian, squashed between two bounds by tanh, and away from one by softplus.

    Attributes:
        is_bounded: For each element, whether it has both bounds.
        radius: For each element, half the distance between those, or else 1.
    """

    is_continuous = True

    def __init__(self, spec: BoundedArraySpec) -> None:
        self._spec = spec
        self.noise_size = math.prod(spec.shape)
        self.num_parameters = 2 * self.noise_size
        self.layout = "a mean for each element, then a log standard deviation for each"
        low, high = (np.broadcast_to(x, spec.shape).ravel() for x in (spec.minimum, spec.maximum))
        limit = min(float(array_spec.dtype_limits(spec.dtype)[1]), NO_BOUND)
        has_low, has_high = low > -limit, high < limit
        self.is_bounded = has_low & has_high
        # An element with one bound lies to this side of it: 1 above, -1 below, and otherwise 0.
        self._side = has_low.astype(np.float32) - has_high
        edge = np.where(has_low, low, np.where(has_high, high, 0.0))
        self._edge = _float32_towards(edge, np.where(has_low, np.inf, -np.inf))
        low, high = np.where(self.is_bounded, low, -1.0), np.where(self.is_bounded, high, 1.0)
        # Round inwards, so that a float32 action is within float64 bounds too.
        self._low, self._high = _float32_towards(low, high), _float32_towards(high, low)
        # Bounds may be so close that no float32 lies between them, as when both are 0.3.
        self._narrow = ((self._low < low) | (self._low > high)).reshape(spec.shape)
        self._centre = (low / 2 + high / 2).astype(np.float32)
        self.radius = np.maximum(high / 2 - low / 2, 1e-30).astype(np.float32)

    def _split(self, parameters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, log_std = tf.split(parameters, 2, axis=-1)
        if self.is_bounded.all():
            return mean, tf.clip_by_value(log_std, -_MAX_LOG_STD, _MAX_SQUASHED_LOG_STD)
        most = np.where(self.is_bounded, _MAX_SQUASHED_LOG_STD, _MAX_LOG_STD).astype(np.float32)
        return mean, tf.minimum(tf.maximum(log_std, -_MAX_LOG_STD), most)

    def _by_bounds(
        self, both: tf.Tensor, one: Callable[[], tf.Tensor], neither: tf.Tensor
    ) -> tf.Tensor:
        """Picks for each element by how many bounds it has."""
        if self.is_bounded.all():
            return both
        rest = tf.where(self._side != 0, one(), neither) if self._side.any() else neither
        return tf.where(self.is_bounded, both, rest)

    def draw_noise(self, generator: np.random.Generator, outer: tuple[int, ...]) -> Array:
        return generator.standard_normal((*outer, self.noise_size), np.float32)

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor | None) -> Nest:
        mean, log_std = self._split(parameters)
        free = mean if noise is None else mean + tf.exp(log_std) * noise
        return tf.reshape(free, [-1, *self._spec.shape])

    def squash(self, sample: Nest) -> Nest:
        free = tf.reshape(sample, [-1, self.noise_size])
        squashed = self._centre + self.radius * tf.tanh(free)
        squashed = tf.minimum(tf.maximum(squashed, self._low), self._high)
        action = self._by_bounds(
            squashed, lambda: self._edge + self._side * _softplus(self._side * free), free
        )
        action = tf.cast(tf.reshape(action, [-1, *self._spec.shape]), self._spec.dtype)
        return tf.grad_pass_through(self._pinned)(action) if self._narrow.any() else action

    def _pinned(self, action: tf.Tensor) -> tf.Tensor:
        """Sets the narrow elements to their minimum, as bits: LiteRT cannot select a float64."""
        minimum = np.full(self._spec.shape, self._spec.minimum, np.float64).view(np.int64)
        return tf.bitcast(tf.where(self._narrow, minimum, tf.bitcast(action, tf.int64)), tf.float64)

    def log_probability(self, parameters: tf.Tensor, sample: Nest) -> tf.Tensor:
        mean, log_std = self._split(parameters)
        free = tf.reshape(sample, [-1, self.noise_size])
        # log(radius (1 − tanh²)), in a form that holds however far out the sample is.
        far = 2 * tf.abs(free)
        log_slope = np.log(4 * self.radius) - far - 2 * tf.math.log(1 + tf.exp(-far))
        log_slope = self._by_bounds(
            log_slope, lambda: -_softplus(-self._side * free), tf.zeros_like(free)
        )
        log_density = -0.5 * tf.square((free - mean) / tf.exp(log_std)) - log_std - _HALF_LOG_TWO_PI
        return tf.reduce_sum(log_density - log_slope, axis=1)

    def log_likelihood(self, parameters: tf.Tensor, action: Nest) -> tf.Tensor:
        """That of a Gaussian around the greedy action, in units of `radius`.

        Recorded actions often lie on a bound, where the squashed density has no finite logarithm.
        """
        mean, log_std = self._split(parameters)
        distance = tf.cast(self.squash(mean), tf.float32) - tf.cast(action, tf.float32)
        error = tf.reshape(distance, [-1, self.noise_size]) / np.maximum(self.radius, 1e-6)
        variance = tf.exp(2 * log_std) + _LEAST_CLONED_VARIANCE
        terms = -0.5 * (tf.square(error) / variance + tf.math.log(variance)) - _HALF_LOG_TWO_PI
        return tf.reduce_sum(terms, axis=1)

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        """The entropy before squashing, since that after has no closed form."""
        return tf.reduce_sum(self._split(parameters)[1] + (0.5 + _HALF_LOG_TWO_PI), axis=1)


def _softplus(x: tf.Tensor) -> tf.Tensor:
    """log(1 + eˣ), in a form that cannot overflow. LiteRT's own does."""
    return (x + tf.abs(x)) / 2 + tf.math.log(1 + tf.exp(-tf.abs(x)))


def _float32_towards(value: Array, other: Array) -> Array:
    rounded = value.astype(np.float32)
    outside = np.sign(rounded - value) == np.sign(value - other)
    return np.where(outside, np.nextafter(rounded, other.astype(np.float32)), rounded)


class Joint(Distribution):
    """Independent distributions for a nest of actions, their parameters side by side."""

    def __init__(self, spec: Nest) -> None:
        self._structure = nest.structure(spec)
        self.parts = [distribution_for(leaf) for leaf in nest.flatten(spec)]
        self.num_parameters = sum(part.num_parameters for part in self.parts)
        self.noise_size = sum(part.noise_size for part in self.parts)
        paths = [path for path, _ in nest.named_leaves(spec, "action")]
        self.is_continuous = any(part.is_continuous for part in self.parts)
        self.layout = "; ".join(f"{p}: {d.layout}" for p, d in zip(paths, self.parts, strict=True))

    def _each(self, parameters: tf.Tensor) -> list[tuple[Distribution, tf.Tensor]]:
        pieces = tf.split(parameters, [part.num_parameters for part in self.parts], axis=1)
        return list(zip(self.parts, pieces, strict=True))

    def draw_noise(self, generator: np.random.Generator, outer: tuple[int, ...]) -> Array:
        return np.concatenate([part.draw_noise(generator, outer) for part in self.parts], axis=-1)

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor | None) -> Nest:
        sizes = [part.noise_size for part in self.parts]
        noises = [None] * len(sizes) if noise is None else tf.split(noise, sizes, axis=1)
        pairs = zip(self._each(parameters), noises, strict=True)
        return self._structure.unflatten([part.sample(own, n) for (part, own), n in pairs])

    def squash(self, sample: Nest) -> Nest:
        pairs = zip(self.parts, self._structure.flatten_up_to(sample), strict=True)
        return self._structure.unflatten([part.squash(leaf) for part, leaf in pairs])

    def log_probability(self, parameters: tf.Tensor, sample: Nest) -> tf.Tensor:
        pairs = zip(self._each(parameters), self._structure.flatten_up_to(sample), strict=True)
        return tf.add_n([part.log_probability(own, leaf) for (part, own), leaf in pairs])

    def log_likelihood(self, parameters: tf.Tensor, action: Nest) -> tf.Tensor:
        pairs = zip(self._each(parameters), self._structure.flatten_up_to(action), strict=True)
        return tf.add_n([part.log_likelihood(own, leaf) for (part, own), leaf in pairs])

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        return tf.add_n([part.entropy(own) for part, own in self._each(parameters)])


def distribution_for(action_spec: Nest) -> Distribution:
    """`Categorical` for a discrete spec, `SquashedGaussian` for a float one, `Joint` for a nest."""
    if not nest.structure(action_spec).is_leaf():
        return Joint(action_spec)
    spec = BoundedArraySpec.from_spec(action_spec)
    return Categorical(spec) if array_spec.is_discrete(spec) else SquashedGaussian(spec)
