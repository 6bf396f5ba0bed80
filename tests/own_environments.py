"""Environments as people write them, with state in all the places where they keep it."""

import collections
import random
import threading

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from drivetrain.environments.wrappers import PyEnvironmentBaseWrapper

SHARED = np.random.default_rng(0)
TOTAL = 0


class Walk(gymnasium.Env):
    """Episodes of 7 steps, whose rewards come from `pay`."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)
    length = 7

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.place = 0, self.np_random.random(1, np.float32)
        return self.place, {}

    def step(self, action):
        self.time += 1
        self.place = self.place + np.float32(action)
        return self.place, float(self.pay()), self.time == self.length, False, {}

    def pay(self):
        return self.place[0]


class Endless(Walk):
    length = None


class CountsEpisodes(Walk):
    episodes = 0

    def reset(self, **arguments):
        self.episodes += 1
        return super().reset(**arguments)

    def pay(self):
        return self.episodes


class DrawsGlobally(Walk):
    def __init__(self):
        self.offset = np.random.rand()  # noqa: NPY002

    def pay(self):
        return self.offset + np.random.randn() + random.random()  # noqa: NPY002


class Twister(Walk):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.np_random = np.random.Generator(np.random.MT19937(seed))
        return super().reset()

    def pay(self):
        return self.np_random.random()


class DrawsFromModule(Walk):
    def pay(self):
        return SHARED.random()


class CountsInModule(Walk):
    def pay(self):
        global TOTAL
        TOTAL += 1
        return TOTAL


class Simulated(CountsEpisodes):
    """Its engine hides its state, and starts each episode from the curriculum and from chance."""

    def __init__(self):
        self.lock = threading.Lock()

    def reset(self, **arguments):
        result = super().reset(**arguments)
        self.engine = iter(range(self.episodes * random.randrange(1, 100), 10**9))
        return result

    def pay(self):
        return next(self.engine) + np.random.rand()  # noqa: NPY002


class VisitBonus(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.visits = collections.defaultdict(int)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.visits[int(observation[0]), int(action)] += 1
        return observation, reward + 1 / self.visits[int(observation[0]), int(action)], *rest


class RunningMean(PyEnvironmentBaseWrapper):
    """Takes its mean off the reward, of one environment or of a batch."""

    def __init__(self, env, mean=0.0):
        super().__init__(env, False)
        self.mean = mean

    def _step(self, action):
        time_step = self._env.step(action)
        self.mean += 0.01 * (float(time_step.reward.mean()) - self.mean)
        centered = (time_step.reward - self.mean) * ~time_step.is_first()
        return time_step._replace(reward=centered)


class PaysObservation(gymnasium.Wrapper):
    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, float(observation[0]), *rest


class OnlyOne(Walk):
    is_open = False

    def __init__(self):
        if OnlyOne.is_open:
            raise RuntimeError("The licence allows one instance.")
        OnlyOne.is_open = True

    def close(self):
        OnlyOne.is_open = False


def normalized_pendulum():
    return NormalizeReward(NormalizeObservation(gymnasium.make("Pendulum-v1", max_episode_steps=9)))


def normalized_hopper():
    return NormalizeObservation(gymnasium.make("Hopper-v5"))


def normalized_rows():
    return gymnasium.vector.SyncVectorEnv([normalized_walk] * 2)


def normalized_vector():
    rows = gymnasium.wrappers.vector.NormalizeObservation(
        gymnasium.vector.SyncVectorEnv([Walk] * 2)
    )
    return gymnasium.wrappers.vector.TransformReward(
        rows, lambda _: rows.obs_rms.count * np.ones(2)
    )


def normalized_walk():
    """Action 1 stands still here, which a new normaliser would turn into zeros."""
    walk = gymnasium.wrappers.TransformAction(Walk(), lambda action: 1 - action, None)
    return PaysObservation(NormalizeObservation(walk))


def with_bonus():
    return VisitBonus(Walk())


def small_highway():
    """It draws its first road without a seed, and makes new spaces at each reset."""
    config = {
        "vehicles_count": 1,
        "simulation_frequency": 1,
        "observation": {"type": "TimeToCollision"},
    }
    return gymnasium.make("highway_env:highway-fast-v0", config=config)


def sticky_pong():
    import ale_py  # noqa: F401

    return gymnasium.make("ALE/Pong-v5", obs_type="ram", max_episode_steps=23)


_ONE = Walk()


def always_the_same():
    return _ONE


def limited():
    return gymnasium.wrappers.TimeLimit(Endless(), 120)


def normalized_cartpole():
    return gymnasium.wrappers.NormalizeReward(gymnasium.make("CartPole-v1"))
