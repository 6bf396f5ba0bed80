"""The time limit, in graph form."""

import tensorflow as tf

from .._runtime import checked_count, configurable
from ..specs import Nest
from ..trajectories import StepType, TimeStep
from .tf_environment import TFEnvironment

__all__ = ["TFTimeLimit"]


@configurable
class TFTimeLimit(TFEnvironment):
    """Truncates an episode after `duration` steps.

    The last step keeps its discount, so an episode that terminates right then still terminates.
    """

    def __init__(self, env: TFEnvironment, duration: int) -> None:
        if not (isinstance(env, TFEnvironment) and env.is_pure):
            raise TypeError(
                f"TFTimeLimit needs an environment of TensorFlow ops, got {type(env).__name__}. "
                "Wrap a Python environment in TimeLimit."
            )
        super().__init__(env.time_step_spec(), env.action_spec(), env.batch_size)
        self.duration = checked_count("duration", duration)
        self.noise = env.noise
        self._env = env

    def _reset(self, noise: tf.Tensor) -> tuple[Nest, Nest]:
        state, observation = self._env._reset(noise)
        return (state, tf.zeros([self.batch_size], tf.int32)), observation

    def _step(self, state: Nest, action: Nest, noise: tf.Tensor) -> tuple[Nest, TimeStep]:
        inner, time_step = self._env._step(state[0], action, noise)
        time_step, steps = self.conform(time_step), state[1] + 1
        step_type = tf.where(steps >= self.duration, StepType.LAST, time_step.step_type)
        return (inner, steps), time_step._replace(step_type=step_type)

    def close(self) -> None:
        self._env.close()
