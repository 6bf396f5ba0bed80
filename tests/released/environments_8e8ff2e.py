"""The environments that the runs in runs_8e8ff2e/ name. Those runs need them as they are.

Each pays what it has carried across episodes, whatever the actions, so the logged returns show
whether a resume restored it.
"""

import collections
import threading

import gymnasium
import numpy as np

from drivetrain.environments.wrappers import PyEnvironmentBaseWrapper


class _SevenSteps(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-10, 10, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.begin()
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        return self.observe(), float(self.pay()), self.t == 7, False, {}

    def observe(self):
        return np.float32([self.t, self.np_random.random()])


class Ledger:
    def __init__(self):
        self.total = 0


class Attributes(_SevenSteps):
    """Holds only plain data, of many kinds."""

    resets_of_all = 0

    def __init__(self):
        self.episodes = 0
        self.nested = {"levels": [{"visits": 0}], "name": "maze"}
        self.history = collections.defaultdict(list)
        self.ledger = None
        self.generator = np.random.default_rng(7)

    def begin(self):
        Attributes.resets_of_all += 1
        self.episodes += 1
        self.nested["levels"][0]["visits"] += 2
        self.history[self.episodes % 2].append(self.episodes)
        self.ledger = self.ledger or Ledger()
        self.ledger.total += 5
        self.luck = int(self.generator.integers(100))
        self.rank = Attributes.resets_of_all

    def pay(self):
        visits, odd = self.nested["levels"][0]["visits"], sum(self.history[1])
        return self.episodes + visits + odd + self.ledger.total + self.luck + self.rank


def normalized_attributes():
    return gymnasium.wrappers.NormalizeObservation(Attributes())


class Engine(_SevenSteps):
    """Holds an object that cannot be saved, so its episode is played again."""

    def __init__(self):
        self.lock = threading.Lock()
        self.episodes = 0

    def begin(self):
        self.episodes += 1

    def pay(self):
        with self.lock:
            return 10 * self.episodes + self.t


class StepBonus(PyEnvironmentBaseWrapper):
    """Adds the number of steps that it has ever seen to each reward."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = 0

    def _step(self, action):
        time_step = self._env.step(action)
        if time_step.is_first():
            return time_step
        self.steps += 1
        return time_step._replace(reward=time_step.reward + np.float32(self.steps))


class Corridor(_SevenSteps):
    """Pays its size."""

    def __init__(self, size=1):
        self.size = size

    def begin(self):
        pass

    def pay(self):
        return self.size


class OwnState(_SevenSteps):
    """Says what its state is."""

    def __init__(self):
        self.episodes = self.t = 0

    def begin(self):
        self.episodes += 1

    def pay(self):
        return 10 * self.episodes + self.t

    def get_state(self):
        return {"count": self.episodes, "step": self.t, "rng": self.np_random.bit_generator.state}

    def set_state(self, state):
        self.episodes, self.t = int(state["count"]), int(state["step"])
        self.np_random.bit_generator.state = state["rng"]


class Sights(gymnasium.Env):
    """Random pictures and categories, with a mask in the info, which that release did not use."""

    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self):
        picture = gymnasium.spaces.Box(0, 10, (8, 9, 12), np.uint8)
        self.observation_space = gymnasium.spaces.Dict(
            picture=picture, choices=gymnasium.spaces.MultiDiscrete([30])
        )

    def _seen(self):
        picture = self.np_random.integers(11, size=(8, 9, 12), dtype=np.uint8)
        return {"picture": picture, "choices": self.np_random.integers(30, size=1)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._seen(), {"action_mask": [1, 1, 0]}

    def step(self, action):
        is_over = self.np_random.random() < 0.2
        return self._seen(), float(action), is_over, False, {"action_mask": [1, 1, 0]}
