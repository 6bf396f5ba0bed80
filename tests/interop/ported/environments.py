"""Loads, writes, validates and wraps environments, then steps them as tensors."""

import numpy as np
import tensorflow as tf
from tf_agents import specs
from tf_agents.environments import (
    BatchedPyEnvironment,
    py_environment,
    suite_gym,
    tf_environment,
    tf_py_environment,
    utils,
    wrappers,
)
from tf_agents.specs import array_spec, tensor_spec
from tf_agents.trajectories import time_step as ts


def describe(spec):
    bounds = [np.asarray(getattr(spec, x, ())).tolist() for x in ("minimum", "maximum")]
    return type(spec).__name__, [*map(int, spec.shape)], spec.dtype.name, spec.name, bounds


def show(time_step):
    print([np.asarray(field).tolist() for field in time_step])


pole = suite_gym.load("CartPole-v1", discount=0.5)
for spec in (pole.action_spec(), *pole.time_step_spec()):
    print(describe(spec))
time_step, discounts = pole.reset(), set()
while not time_step.is_last():
    time_step = pole.step(np.array(1, np.int32))
    discounts.add(float(time_step.discount))
print(sorted(discounts))


class Bucket(py_environment.PyEnvironment):
    """Pour 1 to 3 litres at a time. At 6 or more the episode ends, and what spills is a loss."""

    def __init__(self):
        super().__init__(handle_auto_reset=True)

    def action_spec(self):
        return array_spec.BoundedArraySpec((), np.int32, 1, 3, "pour")

    def observation_spec(self):
        return array_spec.BoundedArraySpec((2,), np.int32, 0, 8, "level_and_room")

    def _reset(self):
        self._level = 0
        return ts.restart(self._observe())

    def _step(self, action):
        self._level += int(action)
        if self._level >= 6:
            return ts.termination(self._observe(), 6 - self._level)
        return ts.transition(self._observe(), 0.0, discount=0.75)

    def _observe(self):
        return np.array([self._level, 8 - self._level], np.int32)


class Leaky(Bucket):
    def _observe(self):
        return super()._observe() - 9


utils.validate_py_environment(Bucket(), episodes=5)
try:
    utils.validate_py_environment(Leaky())
except ValueError:
    print("refused")

stats = wrappers.RunStats(wrappers.ObservationFilterWrapper(Bucket(), [1]))
env = wrappers.OneHotActionWrapper(wrappers.ActionOffsetWrapper(stats))
print(describe(env.action_spec()), describe(env.observation_spec()))
show(env.reset())
for choice in (2, 1, 2, 0, 0):
    show(env.step(np.eye(3, dtype=np.int32)[choice]))
print(stats.episodes, stats.episode_steps, stats.total_steps, stats.resets)

pendulum = suite_gym.load("Pendulum-v1")
print(describe(pendulum.action_spec()))
print(describe(wrappers.ActionDiscretizeWrapper(pendulum, num_actions=5).action_spec()))

batch = BatchedPyEnvironment([Bucket(), Bucket()], multithreading=True)
tf_env = tf_py_environment.TFPyEnvironment(batch)
print(isinstance(tf_env, tf_environment.TFEnvironment), tf_env.batched, tf_env.batch_size)
for spec in (tf_env.action_spec(), *tf_env.time_step_spec()):
    print(describe(tensor_spec.from_spec(spec)))
show(tf_env.current_time_step())
step = tf.function(tf_env.step)
for _ in range(4):
    show(step(tf.constant([3, 2])))

limited = tf_py_environment.TFPyEnvironment(wrappers.TimeLimit(Bucket(), 2, True))
time_step = limited.reset()
while not time_step.is_last():
    show(time_step := limited.step(tf.constant([1])))


class Ladder(tf_environment.TFEnvironment):
    """Climbs by the action, and ends on rung 3."""

    def __init__(self):
        observation_spec = specs.TensorSpec((), tf.int32)
        action_spec = tensor_spec.BoundedTensorSpec((), tf.int32, 1, 2)
        super().__init__(ts.time_step_spec(observation_spec), action_spec)
        self._rung = tf.Variable([0])

    def _current_time_step(self):
        rung = self._rung.read_value()
        step_type = tf.where(rung == 0, 0, tf.where(rung < 3, 1, 2))
        return ts.TimeStep(step_type, tf.cast(rung, tf.float32), tf.ones([1]), rung)

    def _reset(self):
        self._rung.assign([0])
        return self._current_time_step()

    def _step(self, action):
        self._rung.assign(tf.where(self._rung < 3, self._rung + action, 0))
        return self._current_time_step()


ladder = Ladder()
print(describe(ladder.observation_spec()), describe(ladder.action_spec()))
show(ladder.reset())
for _ in range(3):
    show(ladder.step(tf.constant([2])))
