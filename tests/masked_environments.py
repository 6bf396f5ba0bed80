"""Gymnasium environments with each kind of action mask. A forbidden action costs 100."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """A sound one, with episodes of 6 steps."""

    observation_space = spaces.Box(-9, 9, (2,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), self.describe()

    def step(self, action):
        reward = self.pay(action)
        self.time += 1
        return self.observe(), reward, self.time == 6, False, self.describe()

    def observe(self):
        return np.full(2, self.time, np.float32)

    def describe(self):
        return {}

    def pay(self, action):
        return 1.0


class Forbids(Walk):
    """Allows one action at each step, and tells nobody."""

    def allowed(self):
        return np.arange(3) == self.time % 3

    def pay(self, action):
        return float(self.allowed()[action]) or -100.0


class MaskMethod(Forbids):
    def action_masks(self):
        return self.allowed().tolist()


class MaskInInfo(Forbids):
    def describe(self):
        return {"action_mask": self.allowed().astype(np.int8)}


class MaskOnlyWhenNeeded(Forbids):
    def allowed(self):
        return super().allowed() | (self.time != 4)

    def describe(self):
        return {"action_mask": self.allowed()} if self.time == 4 else {}


class WideMaskInInfo(Walk):
    def describe(self):
        return {"action_mask": np.ones(8)}


class MaskInObservation(Forbids):
    observation_space = spaces.Dict(x=Walk.observation_space, action_mask=spaces.MultiBinary(3))

    def observe(self):
        return {"x": super().observe(), "action_mask": self.allowed().astype(np.int8)}


class TwoDials(Walk):
    """Allows one value of each of an action's two elements."""

    action_space = spaces.MultiDiscrete([2, 3])

    def parts(self):
        return np.arange(2) == self.time % 2, np.arange(3) == self.time % 3

    def pay(self, action):
        return 1.0 if action.tolist() == [self.time % 2, self.time % 3] else -100.0


class DialsByMethod(TwoDials):
    def action_masks(self):
        return np.concatenate(self.parts())


class DialsInInfo(TwoDials):
    def describe(self):
        return {"action_mask": tuple(part.astype(np.int8) for part in self.parts())}


class DialsInObservation(TwoDials):
    observation_space = spaces.Dict(x=Walk.observation_space, action_mask=spaces.MultiBinary(5))

    def observe(self):
        return {"x": super().observe(), "action_mask": np.concatenate(self.parts()).astype(np.int8)}


class StuckDial(DialsInObservation):
    def parts(self):
        first, second = super().parts()
        return first, second & (self.time != 2)


class Packing(TwoDials):
    """Its mask has an entry for each pair of a space and an item."""

    observation_space = spaces.Dict(
        x=Walk.observation_space, action_mask=spaces.MultiBinary((2, 3))
    )

    def observe(self):
        return {"x": super().observe(), "action_mask": np.outer(*self.parts()).astype(np.int8)}


class MaskOfOtherThings(Walk):
    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(7))

    def observe(self):
        return {"action_mask": np.ones(7, np.int8)}
