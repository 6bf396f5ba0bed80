"""A team in Gymnasium's or the old Gym's style, behind PettingZoo's parallel interface."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ...specs import Nest, SpecError
from .._gymnasium.old_gym import ALL, Modernized, ending_of


class OldGymGame:
    """Adapts an object that gives lists of rewards or dones, or dicts by agent as RLlib's do.

    With lists, the spaces are lists or `Tuple`s, the agents are 0, 1, ..., and one that is done
    repeats its last action. With dicts, a space is either by agent or the same for all.
    """

    def __init__(self, old: Any) -> None:
        self._old, self._modern = old, Modernized(old)
        is_current = isinstance(old, gymnasium.Env)  # Only the old Gym takes a mode when it draws.
        self.render_mode = old.render_mode if is_current else "rgb_array"
        self._is_listed = isinstance(self._modern.action_space, spaces.Tuple) and not _named(old)
        if self._is_listed:
            self.possible_agents = list(range(len(old.action_space)))
        elif isinstance(self._modern.action_space, spaces.Dict) and not _named(old):
            self.possible_agents = list(getattr(old.action_space, "spaces", old.action_space))
        elif not (names := _named(old)):
            raise TypeError(
                f"Cannot tell the agents of {type(old).__name__}. Give it possible_agents, or an "
                "action_space that is a list, or a dict by agent."
            )
        else:
            self.possible_agents = names
        self.agents: list[Any] = []
        self._actions: dict[Any, Nest] = {}
        self._left: set[Any] = set()

    def observation_space(self, agent: Any) -> spaces.Space[Any]:
        return self._own(self._modern.observation_space, agent)

    def action_space(self, agent: Any) -> spaces.Space[Any]:
        return self._own(self._modern.action_space, agent)

    def _own(self, space: Any, agent: Any) -> spaces.Space[Any]:
        is_listed = self._is_listed and isinstance(space, spaces.Tuple)
        own: spaces.Space[Any] = space[agent] if is_listed or agent in _keys(space) else space
        return own

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        observations, info = self._modern.reset(seed=seed)
        if seed is not None and isinstance(self._old, gymnasium.Env):
            # highway-env makes a new space in each reset, and draws from it without a seed.
            self._old.unwrapped.action_space.seed(seed)
        observations = self._by_agent(observations, "observation")
        self.agents, self._left = [x for x in self.possible_agents if x in observations], set()
        return observations, self._infos(info)

    def step(self, actions: Mapping[Any, Nest]) -> tuple[Any, ...]:
        self._actions.update(actions)
        given: Any = actions
        if self._is_listed:
            container = tuple if hasattr(self._old.action_space, "spaces") else list
            given = container(self._actions[x] for x in self.possible_agents)
        observations, rewards, dones, *rest = self._old.step(given)
        observations = self._by_agent(observations, "observation")
        rewards, dones = self._by_agent(rewards, "reward"), self._by_agent(dones, "terminated")
        cuts = self._by_agent(len(rest) > 1 and rest[0], "truncated")
        infos = self._infos(rest and rest[-1])
        endings = {}
        for agent, info in infos.items():
            own = ending_of(dones.get(agent), cuts.get(agent), info)
            endings[agent] = ending_of(dones.get(ALL), cuts.get(ALL), info) if own is None else own
        present = {*self.agents, *observations}  # Some games call an agent done until it joins.
        self._left |= {agent for agent in present if endings.get(agent) is not None}
        self.agents = list(present - self._left)
        flags = ({x: ending is kind for x, ending in endings.items()} for kind in (True, False))
        return observations, rewards, *flags, infos

    def _by_agent(self, values: Any, name: str) -> Mapping[Any, Any]:
        """One value, such as a team's reward, holds for all."""
        if isinstance(values, Mapping):
            return values
        if isinstance(values, list | tuple) or np.ndim(values):
            if len(values) != (count := len(self.possible_agents)):
                raise SpecError(name, f"one for each of {count} agents", str(len(values)))
            return dict(zip(self.possible_agents, values, strict=True))
        return dict.fromkeys(self.possible_agents, values)

    def _infos(self, info: Any) -> dict[Any, Mapping[Any, Any]]:
        """Each agent's own entries, over those that are for all."""
        by_agent = self._by_agent(info or {}, "info")
        shared = {key: x for key, x in by_agent.items() if key not in self.possible_agents}
        return {x: {**shared, **(by_agent.get(x) or {})} for x in self.possible_agents}

    def render(self) -> Any:
        is_modern = getattr(self._old, "render_mode", None) == self.render_mode
        return self._old.render() if is_modern else self._old.render(mode=self.render_mode)

    def close(self) -> None:
        self._modern.close()


def _named(old: Any) -> list[Any]:
    """The agents that it lists, in an order that is the same in every process."""
    if names := getattr(old, "possible_agents", None):
        return list(names)
    return sorted(getattr(old, "get_agent_ids", list)())


def _keys(space: Any) -> Any:
    return space.keys() if isinstance(space, spaces.Dict) else ()
