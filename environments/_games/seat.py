"""One seat of a turn-based PettingZoo game as an ordinary environment."""

import copy
from typing import Any

import numpy as np

from ..._runtime import spawn_seeds
from ...specs import Nest, conformer
from ...trajectories import StepType, TimeStep
from .._core import masks
from .._core.end_flags import end_flag
from .._core.fixed_specs import FixedSpecs
from .._gymnasium.spaces import spec_from_space
from .agent_spaces import possible_agents
from .game import rendered

_MOST_GAMES_WITHOUT_A_TURN = 1000


class Seat(FixedSpecs):
    """A step plays the seat's move, and then the others' until it is the seat's turn again.

    Attributes:
        opponent: The policy of all other seats, or `None` for random legal moves. A new one takes
            over with the next game.
    """

    def __init__(self, env: Any, seat: Any, opponent: Any, seed: int | None) -> None:
        super().__init__()
        agents = possible_agents(env)
        is_position = isinstance(seat, int | np.integer) and 0 <= seat < len(agents)
        if not (seat in agents or is_position):
            raise ValueError(f"seat must be one of {agents}, or a position there; got {seat!r}.")
        if opponent is not None and not hasattr(opponent, "get_initial_state"):
            raise TypeError(f"opponent must be a PyPolicy or None, got {type(opponent).__name__}.")
        self.env, self.opponent = env, opponent
        self._seat = seat if seat in agents else agents[seat]
        specs = {x: spec_from_space(env.observation_space(x), "observation") for x in agents}
        self._conformers = {
            x: conformer(spec, f"observation of {x!r}") for x, spec in specs.items()
        }
        self._observation_spec = specs[self._seat]
        self._action_spec = spec_from_space(env.action_space(self._seat), "action")
        self._conform_action = conformer(self._action_spec, "action")
        self._samplers = {x: copy.deepcopy(env.action_space(x)) for x in agents if x != self._seat}
        self._info: Nest = {}
        self.seed(seed)

    def seed(self, seed: int | None) -> None:
        self.next_seed = seed
        seeds = spawn_seeds(seed, len(self._samplers))
        for space, own in zip(self._samplers.values(), seeds, strict=True):
            space.seed(own)

    def _reset(self) -> TimeStep:
        self._player = self.opponent
        getattr(self._player, "refresh", lambda: None)()
        for _ in range(_MOST_GAMES_WITHOUT_A_TURN):
            seed, self.next_seed = self.next_seed, None
            self.env.reset(seed=seed)
            self._states: dict[Any, Nest] = {}
            if (turn := self._next_turn()) is not None and not turn.is_last():
                self._owed = turn.reward  # FIRST has no reward, so the first move gets this too.
                return turn._replace(step_type=StepType.FIRST, reward=0.0)
        raise ValueError(f"{self._seat!r} had no move in {_MOST_GAMES_WITHOUT_A_TURN} games.")

    def _step(self, action: Nest) -> TimeStep:
        self.env.step(self._conform_action(action))
        if (turn := self._next_turn()) is None:
            raise ValueError(f"{self._seat!r} left the game without the last turn that ends it.")
        owed, self._owed = self._owed, 0.0
        return turn._replace(reward=turn.reward + owed)

    def _next_turn(self) -> TimeStep | None:
        """Plays the other seats. `None` if the game is over before the seat's turn comes."""
        while self.env.agents:
            agent = self.env.agent_selection
            observation, reward, terminated, truncated, info = self.env.last()
            terminated = end_flag(terminated, f"terminated of {agent!r}")
            truncated = end_flag(truncated, f"truncated of {agent!r}")
            step_type = StepType.LAST if terminated or truncated else StepType.MID
            turn = TimeStep(step_type, reward, np.float32(not terminated), observation)
            if agent == self._seat:
                self._info = info
                return turn
            self.env.step(None if turn.is_last() else self._move(agent, turn, info))
        return None

    def _move(self, agent: Any, turn: TimeStep, info: Nest) -> Nest:
        if self._player is None:
            holder = turn.observation if masks.has_mask_key(turn.observation) else info
            mask = holder[masks.KEY] if masks.has_mask_key(holder) else None
            is_flat = isinstance(mask, np.ndarray | list)
            return self._samplers[agent].sample(np.asarray(mask, np.int8) if is_flat else mask)
        observation = self._conformers[agent](turn.observation)
        turn = turn._replace(reward=np.float32(turn.reward), observation=observation)
        if agent not in self._states:
            self._states[agent] = self._player.get_initial_state(None)
            turn = turn._replace(step_type=StepType.FIRST, reward=np.float32(0))
        action, self._states[agent], _ = self._player.action(turn, self._states[agent])
        return action

    def get_info(self) -> Nest:
        return self._info

    def render(self, mode: str = "rgb_array") -> Any:
        return rendered(self.env, mode)

    def close(self) -> None:
        self.env.close()
