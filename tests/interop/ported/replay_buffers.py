"""Fills both uniform buffers, by hand and from a driver, and reads them in every way."""

import numpy as np
import tensorflow as tf
from tf_agents import specs
from tf_agents.drivers import dynamic_step_driver
from tf_agents.environments import suite_gym, tf_py_environment
from tf_agents.policies import random_tf_policy
from tf_agents.replay_buffers import py_uniform_replay_buffer, tf_uniform_replay_buffer
from tf_agents.specs import tensor_spec


def shapes(items):
    return tf.nest.map_structure(lambda x: str(tuple(x.shape)), items)


spec = (
    tf.TensorSpec([], tf.int32, "time"),
    (tf.TensorSpec([2], tf.float32, "sonar"), tf.TensorSpec([2, 3], tf.float32, "picture")),
)
buffer = tf_uniform_replay_buffer.TFUniformReplayBuffer(spec, batch_size=3, max_length=4)
print(buffer.capacity.numpy(), buffer.data_spec == spec)
for time in range(4):
    buffer.add_batch((10 * tf.range(3) + time, (tf.ones([3, 2]), tf.zeros([3, 2, 3]))))
print(buffer.num_frames().numpy(), buffer.gather_all()[0].numpy().tolist())

items, info = buffer.get_next(sample_batch_size=5, num_steps=2)
print(shapes(items), np.diff(items[0]).ravel(), info.probabilities.numpy())
for items, _ in buffer.as_dataset(sample_batch_size=2, num_steps=3).take(2):
    print(shapes(items), np.diff(items[0]).ravel())
for sizes in (None, None), (2, None), (None, 3), (2, 2):
    one_pass = buffer.as_dataset(*sizes, single_deterministic_pass=True)
    print([(x[0].numpy().tolist(), info.ids.numpy().tolist()) for x, info in one_pass])
buffer.clear()
print(buffer.num_frames().numpy(), shapes(buffer.gather_all()))

arrays = py_uniform_replay_buffer.PyUniformReplayBuffer(tensor_spec.to_nest_array_spec(spec), 3)
for time in range(3):
    arrays.add_batch((np.array([time]), (np.ones([1, 2]), np.zeros([1, 2, 3]))))
print(arrays.size, arrays.gather_all()[0], arrays.get_next(num_steps=3)[0])
print(shapes(arrays.get_next(4, 2)), shapes(next(iter(arrays.as_dataset(4, 2)))))
print(isinstance(arrays.data_spec[0], specs.ArraySpec))

# No pole falls within three steps.
env = tf_py_environment.TFPyEnvironment(suite_gym.load("CartPole-v1", max_episode_steps=3))
policy = random_tf_policy.RandomTFPolicy(env.time_step_spec(), env.action_spec())
replay = tf_uniform_replay_buffer.TFUniformReplayBuffer(policy.trajectory_spec, env.batch_size)
dynamic_step_driver.DynamicStepDriver(env, policy, [replay.add_batch], num_steps=7).run()
steps = replay.gather_all()
print(steps.step_type.numpy(), steps.reward.numpy(), steps.discount.numpy())
experience, _ = next(iter(replay.as_dataset(4, 2, num_parallel_calls=2).prefetch(1)))
print(type(experience).__name__, experience.observation.shape, experience.is_boundary().shape)
