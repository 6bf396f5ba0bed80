"""Shows each agent of some games as a row of a batch.

a leaves after 2 steps, and c joins then    a  F M L F F F
                                            b  F M M M L F
                                            c  F F F M L F
"""

from typing import Any

import numpy as np

from ...specs import Array, Nest, conformer, conforming, nest
from ...trajectories import StepType, TimeStep
from .._core.fixed_specs import FixedBatch
from .._core.infos import stack_infos
from .._core.rows import some
from .._recovery.layers import layers_of
from ..py_environment import PyEnvironment
from .agent_spaces import AgentSpaces


class AgentRows(FixedBatch):
    """Row `g * A + a` is agent a of game g. A row waits at FIRST while its agent is not playing.

    Attributes:
        games: One `Game` or a batch of them, with any wrappers. Their episodes are whole games.
        possible_agents: The A agents of each game.
    """

    def __init__(self, games: PyEnvironment, spaces: AgentSpaces) -> None:
        self.games, self.possible_agents, self._spaces = games, spaces.agents, spaces
        self._outer: tuple[int, ...] = (games.batch_size or 1,) if games.batched else ()
        self._shape = *self._outer, len(spaces.agents)
        super().__init__(int(np.prod(self._shape)))
        self._observation_spec, self._action_spec = spaces.observation_spec, spaces.action_spec
        self._conform_action = conformer(self._action_spec, "action", batch_size=self._size)

    @conforming
    def _reset(self) -> TimeStep:
        return self._rows(self.games.reset(), np.zeros(self._shape, bool))

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        acted = _acting(self.games.current_time_step())
        action = self._conform_action(action)
        if self._outer:
            action = nest.map_structure(lambda x: x.reshape(*self._shape, *x.shape[1:]), action)
        return self._rows(self.games.step(action), acted)

    def _rows(self, games: TimeStep, acted: Array) -> TimeStep:
        """A game that a time limit or a crash has ended truncates all who were playing."""
        ended = acted & ~_acting(games)
        step_type = acted.astype(np.int32) + ended  # FIRST is 0, MID 1 and LAST 2.
        discount = (~(ended & games.observation["terminated"])).astype(np.float32)
        seen = games.observation["seen"]
        if some(over := games.is_last()):  # A lost game repeats what those who had left saw last.
            seen = self._spaces.blanked(seen, over[..., None] & ~acted)
        rows = TimeStep(step_type, games.reward * acted, discount, seen)
        if self._outer:
            rows = nest.map_structure(lambda x: x.reshape(self._size, *x.shape[2:]), rows)
        return rows

    def get_info(self) -> Nest:
        """The agents' infos as one dict of arrays; see `stack_infos`."""
        infos = self.games.get_info().get("agents", [None] * (self.games.batch_size or 1))
        blank = [None] * len(self.possible_agents)  # A worker that was lost has none.
        return stack_infos(
            [x for game in (infos if self._outer else [infos]) for x in game or blank]
        )

    def state(self) -> Nest:
        """The global `state()` of each row's game, `[B, ...]`."""
        games: Any = getattr(self.games, "envs", None) if self._outer else [self.games]
        if games is None:
            raise NotImplementedError("Games in workers give their state with observe_state=True.")
        states = [game.env.state() for game in games]
        return nest.stack([state for state in states for _ in self.possible_agents])

    def seed(self, seed: int) -> None:
        """Seeds game g with `seed + g`."""
        self.games.seed(seed)

    def render(self, mode: str = "rgb_array") -> Any:
        """A picture of each game."""
        pictures = self.games.render(mode)
        return pictures if self._outer else [pictures]

    def get_state(self) -> Nest:
        return self.games.snapshot()

    def set_state(self, state: Nest) -> None:
        self.games.restore(state)

    def close(self) -> None:
        self.games.close()


def agent_rows_in(env: PyEnvironment) -> AgentRows | None:
    """The one inside its wrappers, if its rows are agents."""
    core = layers_of(env)[-1]
    return core if isinstance(core, AgentRows) else None


def _acting(games: TimeStep) -> Array:
    acting: Array = games.observation["playing"] & (games.step_type != StepType.LAST)[..., None]
    return acting
