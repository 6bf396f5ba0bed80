"""A PettingZoo parallel game as one environment, whose episode is the whole game.

Batches, workers and checkpoints handle it as they do any other. `AgentRows` then shows its agents.
"""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._runtime import check_flags
from ...specs import Array, ArraySpec, Nest, SpecError, conformer, conforming, nest
from ...specs.array_spec import add_outer_dims_nest
from ...trajectories import StepType, TimeStep
from .._core.end_flags import end_flag
from .._core.fixed_specs import FixedSpecs
from .agent_spaces import AgentSpaces

_ONE, _ZERO = np.float32(1), np.float32(0)


class Game(FixedSpecs):
    """Its action and reward are `[A, ...]`, by `possible_agents`, and so is each of these:

        observation["seen"]        what each agent observes; a blank for one that is not there
        observation["playing"]     whether it acts next
        observation["terminated"]  whether it has just terminated

    Attributes:
        spaces: The specs of one agent.
    """

    def __init__(
        self, env: Any, seed: int | None, *, agent_index: bool = False, observe_state: bool = False
    ) -> None:
        super().__init__()
        check_flags(agent_index=agent_index, observe_state=observe_state)
        self.env, self.next_seed = env, seed
        self.spaces = AgentSpaces(env, agent_index=agent_index, observe_state=observe_state)
        self._agents, size = self.spaces.agents, len(self.spaces.agents)
        flags = ArraySpec((size,), bool)
        seen = add_outer_dims_nest(self.spaces.observation_spec, (size,))
        self._observation_spec = {"seen": seen, "playing": flags, "terminated": flags}
        self._action_spec = add_outer_dims_nest(self.spaces.action_spec, (size,))
        self._reward_spec = ArraySpec((size,), np.float32, "reward")
        self._conform_action = conformer(self._action_spec, "action")
        self._infos: Mapping[Any, Any] = {}
        self._present = np.zeros(size, bool)

    @conforming
    def _reset(self) -> TimeStep:
        seed, self.next_seed = self.next_seed, None
        observations, self._infos = self.env.reset(seed=seed)
        nobody = np.zeros(len(self._agents), bool)
        playing = self._playing(observations, nobody)
        if not playing.any():
            raise ValueError("The game has no agents after its reset.")
        self._present = playing
        seen = self.spaces.observe(observations, playing, None)
        observation = {"seen": seen, "playing": playing, "terminated": nobody}
        return TimeStep(StepType.FIRST, nobody.astype(np.float32), _ONE, observation)

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        before = self.current_time_step().observation
        acted, action = before["playing"], self._conform_action(action)
        rows = acted.nonzero()[0].tolist()
        if isinstance(action, np.ndarray):
            actions = {self._agents[row]: action[row] for row in rows}
        else:
            actions = {self._agents[x]: nest.map_structure(lambda y: y[x], action) for x in rows}  # noqa: B023
        observations, rewards, terminations, truncations, self._infos = self.env.step(actions)

        terminated = self._flags(terminations, "terminated")
        playing = self._playing(observations, terminated | self._flags(truncations, "truncated"))
        self._present = acted | playing
        seen = self.spaces.observe(observations, self._present, before["seen"])
        observation = {"seen": seen, "playing": playing, "terminated": terminated}
        reward = self._rewards(rewards, rows)
        if playing.any():
            return TimeStep(StepType.MID, reward, _ONE, observation)
        return TimeStep(StepType.LAST, reward, _ZERO, observation)

    def _flags(self, by_agent: Mapping[Any, Any], name: str) -> Array:
        if not hasattr(by_agent, "get"):
            raise SpecError(name, "a dict by agent", reprlib.repr(by_agent))
        flags = np.zeros(len(self._agents), bool)
        for row, agent in enumerate(self._agents):
            if (flag := by_agent.get(agent, False)) is not False:
                flags[row] = end_flag(flag, f"{name} of {agent!r}")
        return flags

    def _playing(self, observations: Mapping[Any, Any], done: Array) -> Array:
        listed = set(self.env.agents)
        if unknown := listed.difference(self._agents):
            raise ValueError(f"The agent {unknown.pop()!r} plays, but is not in possible_agents.")
        playing: Array = np.array([agent in listed for agent in self._agents]) & ~done
        for agent in listed.difference(observations):
            if playing[self._agents.index(agent)]:
                raise ValueError(f"The agent {agent!r} is to act, but was given no observation.")
        return playing

    def _rewards(self, by_agent: Mapping[Any, Any], rows: list[int]) -> Array:
        rewards = np.zeros(len(self._agents), np.float32)
        for row in rows:
            reward = by_agent.get(agent := self._agents[row], 0.0)
            if not isinstance(reward, float) and np.size(reward) == 1:
                reward = np.asarray(reward).item()
            if not (isinstance(reward, int | float) and math.isfinite(reward)):
                raise SpecError(f"reward of {agent!r}", "one finite number", repr(reward))
            rewards[row] = reward
        return rewards

    def get_info(self) -> Nest:
        """Each agent's in a list, and none for one that waits."""
        pairs = zip(self._agents, self._present, strict=True)
        return {"agents": [self._infos.get(x, {}) if there else {} for x, there in pairs]}

    def seed(self, seed: int) -> None:
        self.next_seed = seed

    def render(self, mode: str = "rgb_array") -> Any:
        return rendered(self.env, mode)

    def close(self) -> None:
        self.env.close()


def rendered(env: Any, mode: str) -> Any:
    """PettingZoo fixes the mode when a game is built."""
    if getattr(env, "render_mode", None) != mode:
        raise NotImplementedError(f"Build the game with render_mode={mode!r}.")
    return env.render()
