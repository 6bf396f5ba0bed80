"""Collects with the Python driver and both dynamic ones, into lists and metrics."""

import numpy as np
import tensorflow as tf
from tf_agents.drivers import dynamic_episode_driver, dynamic_step_driver, py_driver
from tf_agents.environments import py_environment, suite_gym, tf_py_environment
from tf_agents.eval import metric_utils
from tf_agents.metrics import py_metrics, tf_metrics
from tf_agents.policies import random_py_policy, random_tf_policy
from tf_agents.specs import array_spec
from tf_agents.trajectories import time_step as ts


class Stairs(py_environment.PyEnvironment):
    """Three steps, whatever the actions; each pays its height."""

    def __init__(self):
        super().__init__(handle_auto_reset=True)

    def observation_spec(self):
        return array_spec.ArraySpec((), np.int32)

    def action_spec(self):
        return array_spec.BoundedArraySpec((), np.int32, 0, 1)

    def _reset(self):
        self._height = 0
        return ts.restart(np.array(0, np.int32))

    def _step(self, action):
        self._height += 1
        make = ts.termination if self._height == 3 else ts.transition
        return make(np.array(self._height, np.int32), float(self._height))


class TopReward(py_metrics.StreamingMetric):
    def _reset(self, batch_size):
        self._top = np.zeros(batch_size)

    def _batched_call(self, trajectory):
        self._top = np.maximum(self._top * ~trajectory.is_first(), trajectory.reward)
        self.add_to_buffer(self._top[trajectory.is_last()])


def show(metrics):
    print({metric.name: float(metric.result()) for metric in metrics})


env = Stairs()
policy = random_py_policy.RandomPyPolicy(env.time_step_spec(), env.action_spec())
steps, metrics = [], [py_metrics.AverageReturnMetric(), TopReward("TopReward")]
driver = py_driver.PyDriver(env, policy, [steps.append, *metrics], max_steps=20, max_episodes=2)
driver.run(env.reset())
print([(int(step.step_type), float(step.reward)) for step in steps])
show(metrics)
metrics.append(py_metrics.EnvironmentSteps())
print({k: float(x) for k, x in metric_utils.compute(metrics, env, policy, 4).items()})

env = tf_py_environment.TFPyEnvironment(Stairs())
policy = random_tf_policy.RandomTFPolicy(env.time_step_spec(), env.action_spec())
metrics = [
    tf_metrics.NumberOfEpisodes(),
    tf_metrics.EnvironmentSteps(),
    tf_metrics.AverageReturnMetric(),
    tf_metrics.AverageEpisodeLengthMetric(),
]
driver = dynamic_episode_driver.DynamicEpisodeDriver(env, policy, metrics, num_episodes=2)
time_step, policy_state = driver.run()
print(time_step.step_type.numpy(), time_step.observation.numpy(), policy_state)
show(metrics)
driver.run(time_step, policy_state, num_episodes=1)
show(metrics)

run = tf.function(dynamic_step_driver.DynamicStepDriver(env, policy, metrics, num_steps=4).run)
for _ in range(2):
    print(run()[0].observation.numpy())
    show(metrics)
print({k: float(x) for k, x in metric_utils.eager_compute(metrics, env, policy, 3).items()})

# No pole falls within five steps.
env = tf_py_environment.TFPyEnvironment(suite_gym.load("CartPole-v1", max_episode_steps=5))
policy = random_tf_policy.RandomTFPolicy(env.time_step_spec(), env.action_spec())
for metric in metrics:
    metric.reset()
dynamic_episode_driver.DynamicEpisodeDriver(env, policy, metrics, num_episodes=2).run()
show(metrics)
