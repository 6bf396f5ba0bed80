"""An agent whose scores are given beforehand, and its task."""

import gymnasium
import numpy as np

from drivetrain import PolicyStep
from drivetrain.policies.py_policy import PyPolicy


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
