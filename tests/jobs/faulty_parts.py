"""Environments, wrappers and observers as users write them, mistakes included."""

import os

import gin
import gymnasium
import numpy as np
from gymnasium import spaces

from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.environments.wrappers import PyEnvironmentBaseWrapper
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from tests.masked_environments import Walk


@gin.configurable
class Aimless:
    """An agent that needs no network."""

    def __init__(self, time_step_spec, action_spec, *, seed):
        self.policy = self.collect_policy = RandomPyPolicy(time_step_spec, action_spec, seed=seed)

    def train(self, unroll, progress):
        return {}

    def get_state(self):
        return self.policy.get_state()

    def set_state(self, state):
        self.policy.set_state(state)


class ArrayReward(PyEnvironment):
    def observation_spec(self):
        return ArraySpec((2,), "float32")

    def action_spec(self):
        return BoundedArraySpec((), "int32", 0, 1)

    def _reset(self):
        return ts.restart(np.zeros(2, np.float32))

    def _step(self, action):
        return ts.transition(np.zeros(2, np.float32), np.ones(1, np.float32))


class OldStep(Walk):
    def step(self, action):
        observation, reward, done, _, info = super().step(action)
        return observation, reward, done, info


class OldReset(Walk):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class OldWideReset(OldReset):
    observation_space = spaces.Box(-9, 9, (3,))

    def observe(self):
        return np.zeros(3, np.float32)


class SeedlessReset(Walk):
    def reset(self):
        return super().reset()


class Diverges(Walk):
    def observe(self):
        return np.full(2, np.nan if self.time == 2 else 0, np.float32)

    def pay(self, action):
        return float(self.observe()[0])


class OffByOne(Walk):
    observation_space = spaces.Discrete(4)

    def observe(self):
        return min(self.time, 4)


class LosesDevice(Walk):
    def pay(self, action):
        raise OSError("the device is gone")  # <LosesDevice>


class CannotReset(Walk):
    def describe(self):
        return {}["level"]  # <CannotReset>


class CannotStart(Walk):
    def __init__(self):
        raise RuntimeError("no licence")  # <CannotStart>


class RefusesSeed(Walk):
    def reset(self, *, seed=None, options=None):
        raise ValueError("bad seed")  # <RefusesSeed>


class Unpicklable(Walk):
    def pay(self, action):
        class OwnError(Exception):
            def __reduce__(self):
                raise TypeError

        raise OwnError("first line\nsecond line")  # <Unpicklable>


class Crashes(Walk):
    def pay(self, action):
        os.abort()  # <Crashes>


class Bonus(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward / 0  # <Bonus>


def with_bonus():
    return Bonus(Walk())


def sound_wrapper_on_lost_device():
    return gymnasium.wrappers.RecordEpisodeStatistics(LosesDevice())


@gin.configurable
class Shaping(PyEnvironmentBaseWrapper):
    def _step(self, action):
        return self._env.step(action).observation[5]  # <Shaping>


class Plotter:
    def __call__(self, trajectory):
        raise OSError("no display")  # <Plotter>


Spaß = Walk
gymnasium.register("OldStep-v0", OldStep)
gymnasium.register("OldReset-v0", OldReset)
gymnasium.register("SeedlessReset-v0", SeedlessReset)
