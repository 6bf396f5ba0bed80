"""CartPole and Pendulum in TensorFlow ops, with Gymnasium's dynamics and specs, in float32."""

import math

import numpy as np
import tensorflow as tf

from .._runtime import configurable
from ..specs import BoundedArraySpec, Nest
from ..trajectories import StepType, TimeStep
from ..trajectories.time_step import time_step_spec
from .tf_environment import TFEnvironment

__all__ = ["TFCartPole", "TFPendulum"]


@configurable
class TFCartPole(TFEnvironment):
    """Balances a pole on a cart (Barto, Sutton and Anderson, 1983). It has no time limit.

    The observation is the cart's position and speed, then the pole's angle and spin. Action 1
    pushes right and any other left. Every step pays 1.
    """

    _GRAVITY, _PUSH, _SECONDS = 9.8, 10.0, 0.02
    _POLE_MASS, _TOTAL_MASS, _HALF_LENGTH = 0.1, 1.1, 0.5
    _MAX_POSITION, _MAX_ANGLE = 2.4, math.radians(12)

    def __init__(self, batch_size: int = 1, *, seed: int | None = None) -> None:
        high = np.array([2 * self._MAX_POSITION, np.inf, 2 * self._MAX_ANGLE, np.inf], np.float32)
        observation = BoundedArraySpec((4,), np.float32, -high, high, "observation")
        action = BoundedArraySpec((), np.int64, 0, 1, "action")
        super().__init__(time_step_spec(observation), action, batch_size, noise_size=4, seed=seed)

    def _reset(self, noise: tf.Tensor) -> tuple[Nest, Nest]:
        state = 0.1 * noise - 0.05
        return state, state

    def _step(self, state: Nest, action: Nest, noise: tf.Tensor) -> tuple[Nest, TimeStep]:
        _, speed, angle, spin = tf.unstack(state, axis=1)
        sin, cos = tf.sin(angle), tf.cos(angle)
        share = self._POLE_MASS / self._TOTAL_MASS
        lever = share * self._HALF_LENGTH
        push = self._PUSH / self._TOTAL_MASS
        drive = tf.where(action == 1, push, -push) + lever * tf.square(spin) * sin
        inertia = self._HALF_LENGTH * 4 / 3 - lever * tf.square(cos)
        turning = (self._GRAVITY * sin - cos * drive) / inertia
        state += self._SECONDS * tf.stack([speed, drive - lever * turning * cos, spin, turning], 1)

        fell = (tf.abs(state[:, 0]) > self._MAX_POSITION) | (tf.abs(state[:, 2]) > self._MAX_ANGLE)
        step_type = tf.where(fell, StepType.LAST, StepType.MID)
        return state, TimeStep(step_type, tf.ones_like(angle), tf.where(fell, 0.0, 1.0), state)


@configurable
class TFPendulum(TFEnvironment):
    """Swings a pendulum upright. It has no time limit, and never ends without one.

    The observation is the angle's cosine and sine, then the spin. The action is a torque.
    """

    _GRAVITY, _SECONDS, _MAX_SPIN, _MAX_TORQUE = 10.0, 0.05, 8.0, 2.0

    def __init__(self, batch_size: int = 1, *, seed: int | None = None) -> None:
        high = np.array([1, 1, self._MAX_SPIN], np.float32)
        observation = BoundedArraySpec((3,), np.float32, -high, high, "observation")
        action = BoundedArraySpec((1,), np.float32, -self._MAX_TORQUE, self._MAX_TORQUE, "action")
        super().__init__(time_step_spec(observation), action, batch_size, noise_size=2, seed=seed)

    def _reset(self, noise: tf.Tensor) -> tuple[Nest, Nest]:
        turn, spin = tf.unstack(2 * noise - 1, axis=1)
        return self._shown(math.pi * turn, spin)

    def _step(self, state: Nest, action: Nest, noise: tf.Tensor) -> tuple[Nest, TimeStep]:
        angle, spin = state
        torque = tf.clip_by_value(action[:, 0], -self._MAX_TORQUE, self._MAX_TORQUE)
        cost = tf.square(angle) + 0.1 * tf.square(spin) + 0.001 * tf.square(torque)
        spin += self._SECONDS * (1.5 * self._GRAVITY * tf.sin(angle) + 3 * torque)
        spin = tf.clip_by_value(spin, -self._MAX_SPIN, self._MAX_SPIN)
        angle += self._SECONDS * spin
        state, observation = self._shown(angle - math.tau * tf.round(angle / math.tau), spin)
        step_type = tf.fill([self.batch_size], StepType.MID)
        return state, TimeStep(step_type, -cost, tf.ones_like(cost), observation)

    @staticmethod
    def _shown(angle: tf.Tensor, spin: tf.Tensor) -> tuple[Nest, Nest]:
        return (angle, spin), tf.stack([tf.cos(angle), tf.sin(angle), spin], axis=1)
