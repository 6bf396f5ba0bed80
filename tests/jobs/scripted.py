"""Stand-in agents, which need no TensorFlow, and a task for them."""

import zlib

import gin
import gymnasium
import numpy as np

from drivetrain import PolicyStep, RandomPyPolicy
from drivetrain.policies.py_policy import PyPolicy
from drivetrain.specs import nest


class Paid(gymnasium.Env):
    """Pays the action, and never ends."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(10)

    def __init__(self, scale=1):
        self.scale = scale

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(self.scale * action), False, False, {}


class Scripted(PyPolicy):
    """After its n-th update, it always plays the n-th score."""

    def __init__(self, time_step_spec, action_spec, seed, scores):
        super().__init__(time_step_spec, action_spec)
        self.policy = self.collect_policy = self
        self.actions, self.updates = (0, *scores), 0

    def _action(self, time_step, policy_state):
        action = self.actions[self.updates]
        return PolicyStep(
            np.full(time_step.step_type.shape, action, self.action_spec.dtype), (), ()
        )

    def train(self, unroll, progress):
        self.updates += 1
        return {}

    def get_state(self):
        return self.updates

    def set_state(self, state):
        self.updates = state


class Ones(PyPolicy):
    def _action(self, time_step, policy_state):
        spec = self.action_spec
        return PolicyStep(np.ones((*time_step.step_type.shape, *spec.shape), spec.dtype), (), ())


@gin.configurable
class Digest:
    """An agent whose one weight depends on every bit that it has been trained on."""

    def __init__(self, time_step_spec, action_spec, seed):
        self.policy = Ones(time_step_spec, action_spec)
        self.collect_policy = RandomPyPolicy(time_step_spec, action_spec, seed=seed)
        self.weight = 0

    def train(self, unroll, progress):
        for leaf in nest.flatten(unroll):
            self.weight = zlib.crc32(np.ascontiguousarray(leaf), self.weight)
        rewards = unroll.trajectory.reward
        return {"weight": self.weight, "rows_differ": (rewards[0] != rewards[-1]).any()}

    def get_state(self):
        return self.weight, self.collect_policy.get_state()

    def set_state(self, state):
        self.weight = state[0]
        self.collect_policy.set_state(state[1])
