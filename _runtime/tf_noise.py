"""Random numbers for graphs."""

import zlib

import numpy as np
import tensorflow as tf

_LEVELS = 2**23
_GOLDEN_STEP = 0x9E3779B97F4A7C15
_MIXING_ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)


class NoiseStream:
    """Uniform float32 numbers in [0, 1), each a function of the seed and its place in the stream.

    So steps get the same numbers whether they are drawn singly or all at once, with XLA or without.
    The generator is SplitMix64 (Steele, Lea and Flood, 2014). XLA fuses it into whatever uses the
    numbers, where it is eight times as fast as TensorFlow's Philox.

    Args:
        seed: Fixes the stream.
        purpose: Streams for different purposes are unrelated, even if they have the same seed.
        size: N, the numbers that one row takes in one step.
    """

    def __init__(self, seed: int | None, purpose: str, size: int) -> None:
        self.size = size
        self._purpose = zlib.crc32(purpose.encode())
        with tf.init_scope():
            self._key = tf.Variable(np.int64(0), trainable=False)
            self._counter = tf.Variable(np.int64(0), trainable=False)
            self.seed(seed)

    def seed(self, seed: int | None) -> None:
        """Goes to the start of this seed's stream."""
        key = np.random.SeedSequence(seed, spawn_key=[self._purpose]).generate_state(1, np.uint64)
        self.set_state({"key": key.view(np.int64)[0], "counter": np.int64(0)})

    def take(self, steps: int, rows: int) -> tf.Tensor:
        """The next numbers, `[steps, rows, N]`."""
        if not self.size:
            return tf.zeros([steps, rows, 0])
        count = rows * self.size
        words, start = -(-count // 2), self._counter.read_value()  # A word gives two numbers.
        self._counter.assign(start + steps * words)
        places = tf.bitcast(start + tf.range(steps * words, dtype=tf.int64), tf.uint64)
        bits = _mix(tf.bitcast(self._key, tf.uint64) + places * np.uint64(_GOLDEN_STEP))
        halves = tf.reshape(tf.bitcast(bits, tf.int32), [steps, 2 * words])[:, :count]
        levels = tf.cast(tf.bitwise.bitwise_and(halves, _LEVELS - 1), tf.float32)
        return tf.reshape(levels / _LEVELS, [steps, rows, self.size])

    def get_state(self) -> dict[str, np.int64]:
        """The key and the place in the stream."""
        return {"key": self._key.numpy(), "counter": self._counter.numpy()}

    def set_state(self, state: dict[str, np.int64]) -> None:
        """Continues from a result of `get_state`."""
        self._key.assign(state["key"])
        self._counter.assign(state["counter"])


def _mix(bits: tf.Tensor) -> tf.Tensor:
    for shift, factor in _MIXING_ROUNDS:
        shifted = tf.bitwise.right_shift(bits, np.uint64(shift))
        bits = tf.bitwise.bitwise_xor(bits, shifted) * np.uint64(factor)
    return bits
