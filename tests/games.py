"""Small games of several agents, on PettingZoo's own base classes."""

import functools

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

NEVER = 99


class Timetable(ParallelEnv):
    """Each agent has `(joins, leaves, terminates)`. It sees the time, its number and a draw.

    Its reward is 1 plus `pay` times its action.
    """

    metadata = {"name": "timetable", "render_fps": 4}  # noqa: RUF012
    state_space = spaces.Box(0, NEVER, (1,))

    def __init__(self, table=None, pay=0, render_mode=None):
        self.table = table or {"a": (0, 2, True), "b": (0, 4, False), "c": (2, 4, True)}
        self.possible_agents, self.pay, self.render_mode = list(self.table), pay, render_mode
        self.generator = np.random.default_rng()

    @functools.cache  # noqa: B019
    def observation_space(self, agent):
        return spaces.Box(0, NEVER, (3,))

    @functools.cache  # noqa: B019
    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agents):
        number = self.possible_agents.index
        return {x: np.float32([self.time, number(x), self.generator.random()]) for x in agents}

    def present(self):
        return [x for x, (joins, leaves, _) in self.table.items() if joins <= self.time < leaves]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.generator = np.random.default_rng(seed)
        self.time = 0
        self.agents = self.present()
        return self.observe(self.agents), {x: {"name": x} for x in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        self.time += 1
        self.agents = self.present()
        shown = [x for x in self.possible_agents if x in actions or x in self.agents]
        rewards = {x: 1.0 + self.pay * actions[x] if x in actions else 7.0 for x in shown}
        ends = [
            {x: x not in self.agents and self.table[x][2] == kind for x in shown}
            for kind in (True, False)
        ]
        return self.observe(shown), rewards, *ends, {x: {"name": x} for x in shown}

    def state(self):
        return np.float32([self.time])

    def render(self):
        return np.full((4, 4, 3), 50 * self.time, np.uint8)


def paying(render_mode=None):
    return Timetable(pay=1, render_mode=render_mode)


def endless():
    return Timetable({"a": (0, 2, True), "b": (0, NEVER, True), "never": (NEVER, NEVER, True)})
