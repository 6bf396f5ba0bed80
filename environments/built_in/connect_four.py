"""Connect Four against an opponent that is part of the environment."""

import numpy as np

from ..._runtime import configurable, randomness
from ...policies.py_policy import PyPolicy
from ...specs import ArraySpec, BoundedArraySpec, Nest, conforming
from ...trajectories import StepType, TimeStep
from ._base import SeededEnvironment, checked_choice

_ROWS, _COLUMNS = 6, 7
_AGENT, _OPPONENT = 0, 1
_ZERO, _ONE = np.float32(0), np.float32(1)

# A player's discs are the bits of one integer: a byte for each column, filled from the lowest bit.
# The two spare bits of each byte keep a line from running on into the next column.
_TOP_CELLS = [1 << 8 * column + _ROWS - 1 for column in range(_COLUMNS)]
_PLAYER_BITS = 8 * _COLUMNS
_BIT_OF_CELL = np.fromfunction(
    lambda row, column, player: _PLAYER_BITS * player + 8 * column + _ROWS - 1 - row,
    (_ROWS, _COLUMNS, 2),
    dtype=np.intp,
)


@configurable
class ConnectFour(SeededEnvironment):
    """A step is the agent's move and the opponent's reply. A win pays 1, a loss −1 and a draw 0.

    The observation holds "board", `[6, 7, 2]`, top row first, with the discs of whoever is to move
    in plane 0; and "action_mask", `[7]`, the columns with room. Any other move raises `ValueError`.
    The agent starts the first game after seeding, and from then on the starts alternate.

    Args:
        opponent: A policy with this environment's specs; by default, uniform over the legal moves.
            It is refreshed before each game, and keeps its own random stream.
        seed: Fixes the default opponent's moves.
    """

    def __init__(self, opponent: PyPolicy | None = None, *, seed: int | None = None) -> None:
        super().__init__(seed)
        if opponent is not None and not isinstance(opponent, PyPolicy):
            raise TypeError(f"opponent must be an instance of PyPolicy or None, got {opponent!r}.")
        self._opponent = opponent
        self._opponent_state = () if opponent is None else opponent.get_initial_state(None)
        self._discs = [0, 0]
        self._agent_started = True

    def observation_spec(self) -> Nest:
        return {
            "action_mask": ArraySpec((_COLUMNS,), np.bool_, "action_mask"),
            "board": BoundedArraySpec((_ROWS, _COLUMNS, 2), np.uint8, 0, 1, "board"),
        }

    def action_spec(self) -> Nest:
        return BoundedArraySpec((), np.int64, 0, _COLUMNS - 1, "column")

    @conforming
    def _reset(self) -> TimeStep:
        self._discs = [0, 0]
        self._agent_started = self._agent_starts_next
        self._agent_starts_next: bool = not self._agent_started
        if self._opponent is not None:
            self._opponent.refresh()
            self._opponent_state = self._opponent.get_initial_state(None)
        if not self._agent_started:
            self._reply()
        return TimeStep(StepType.FIRST, _ZERO, _ONE, self._observe(_AGENT))

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        self._drop(_AGENT, checked_choice("The action", action, _COLUMNS))
        if (outcome := self._outcome(_AGENT)) is None:
            self._reply()
            outcome = self._outcome(_OPPONENT)
        if outcome is None:
            return TimeStep(StepType.MID, _ZERO, _ONE, self._observe(_AGENT))
        return TimeStep(StepType.LAST, np.float32(outcome), _ZERO, self._observe(_AGENT))

    def _reply(self) -> None:
        if self._opponent is None:
            legal = [column for column, has_room in enumerate(self._room()) if has_room]
            column = legal[int(self._generator.random() * len(legal))]
        else:
            step_type = StepType.MID if self._discs[_OPPONENT] else StepType.FIRST
            time_step = TimeStep(step_type, _ZERO, _ONE, self._observe(_OPPONENT))
            action, self._opponent_state, _ = self._opponent.action(time_step, self._opponent_state)
            column = checked_choice("The opponent's action", action, _COLUMNS)
        self._drop(_OPPONENT, column)

    def _drop(self, player: int, column: int) -> None:
        filled = self._discs[_AGENT] | self._discs[_OPPONENT]
        if filled & _TOP_CELLS[column]:
            raise ValueError(
                f"The {('agent', 'opponent')[player]} played column {column}, which is full. "
                "Choose among those that observation['action_mask'] allows."
            )
        # Adding a column's lowest bit carries up to its first free cell.
        self._discs[player] |= (filled + (1 << 8 * column)) & ~filled

    def _room(self) -> list[bool]:
        filled = self._discs[_AGENT] | self._discs[_OPPONENT]
        return [not filled & top for top in _TOP_CELLS]

    def _outcome(self, mover: int) -> int | None:
        """The agent's reward if the game ended with `mover`'s disc, or else `None`."""
        if _has_four(self._discs[mover]):
            return 1 if mover == _AGENT else -1
        return 0 if sum(self._discs).bit_count() == _ROWS * _COLUMNS else None

    def _observe(self, player: int) -> Nest:
        both = self._discs[player] | self._discs[1 - player] << _PLAYER_BITS
        columns = np.frombuffer(both.to_bytes(2 * _COLUMNS, "little"), np.uint8)
        board = np.unpackbits(columns, bitorder="little").take(_BIT_OF_CELL)
        return {"action_mask": np.array(self._room()), "board": board}

    def get_info(self) -> Nest:
        """Once a game is over, "outcome" (1, 0 or −1) and "agent_started"; before that, nothing."""
        outcome = self._outcome(_OPPONENT if _has_four(self._discs[_OPPONENT]) else _AGENT)
        return {} if outcome is None else {"outcome": outcome, "agent_started": self._agent_started}

    def render(self, mode: str = "ansi") -> str:
        """The board, with X for the agent and O for the opponent."""
        cells = self._observe(_AGENT)["board"] @ [1, 2]
        rows = [" ".join(".XO"[cell] for cell in row) for row in cells]
        return "\n".join([*rows, " ".join(map(str, range(_COLUMNS)))])

    def seed(self, seed: int | None) -> None:
        super().seed(seed)
        self._agent_starts_next = True

    def get_state(self) -> Nest:
        return {
            "discs": np.array(self._discs, np.int64),
            "starts": np.array([self._agent_started, self._agent_starts_next]),
            "generator": randomness.get_generator_state(self._generator),
            "opponent": () if self._opponent is None else self._opponent.get_state(),
            "opponent_state": self._opponent_state,
        }

    def set_state(self, state: Nest) -> None:
        self._discs = [int(discs) for discs in state["discs"]]
        self._agent_started, self._agent_starts_next = map(bool, state["starts"])
        randomness.set_generator_state(self._generator, state["generator"])
        self._opponent_state = state["opponent_state"]
        if self._opponent is not None:
            self._opponent.set_state(state["opponent"])


def _has_four(discs: int) -> bool:
    for stride in (1, 7, 8, 9):  # Up, falling, across and rising.
        pairs = discs & discs >> stride
        if pairs & pairs >> 2 * stride:
            return True
    return False
