"""Random numbers for graphs."""

import zlib

import numpy as np
import tensorflow as tf

from .nest import Nest

_NUMBERS_IN_A_BLOCK = 4
_LEVELS = 2**23


class NoiseStream:
    """Uniform float32 numbers in [0, 1), each a function of the seed and its place in the stream.

    So steps get the same numbers whether they are drawn singly or all at once, with XLA or without.

    Args:
        seed: Fixes the stream.
        purpose: Streams for different purposes are unrelated, even if they have the same seed.
        size: N, the numbers that one row takes in one step.
    """

    def __init__(self, seed: int | None, purpose: str, size: int) -> None:
        self.size = size
        self._purpose = zlib.crc32(purpose.encode())
        with tf.init_scope():
            self._key = tf.Variable(np.zeros(1, np.int64), trainable=False)
            self._counter = tf.Variable(np.zeros(2, np.int64), trainable=False)
            self.seed(seed)

    def seed(self, seed: int | None) -> None:
        """Goes to the start of this seed's stream."""
        key = np.random.SeedSequence(seed, spawn_key=[self._purpose]).generate_state(1, np.uint64)
        self.set_state({"key": key.view(np.int64), "counter": np.zeros(2, np.int64)})

    def take(self, steps: int, rows: int) -> tf.Tensor:
        """The next numbers, `[steps, rows, N]`."""
        if not self.size:
            return tf.zeros([steps, rows, 0])
        blocks = -(-rows * self.size // _NUMBERS_IN_A_BLOCK)
        counter = self._counter.read_value()
        self._counter.assign(counter + np.array([steps * blocks, 0], np.int64))
        # Raw bits, since XLA and TensorFlow's own kernel make different floats of them.
        bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=[steps, blocks * _NUMBERS_IN_A_BLOCK],
            key=tf.bitcast(self._key, tf.uint64),
            counter=tf.bitcast(counter, tf.uint64),
            alg=tf.random.Algorithm.PHILOX.value,
            dtype=tf.int32,
        )
        numbers = tf.cast(tf.bitwise.bitwise_and(bits, _LEVELS - 1), tf.float32) / _LEVELS
        return tf.reshape(numbers[:, : rows * self.size], [steps, rows, self.size])

    def get_state(self) -> Nest:
        """The key and the place in the stream."""
        return {"key": self._key.numpy(), "counter": self._counter.numpy()}

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        self._key.assign(state["key"])
        self._counter.assign(state["counter"])
