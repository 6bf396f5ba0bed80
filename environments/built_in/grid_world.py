"""Foraging in a grid world that is drawn as text."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._runtime import checked_count, checked_number, configurable, randomness
from ...specs import Array, BoundedArraySpec, Nest
from ...trajectories import time_step as ts
from ._base import SeededEnvironment, checked_choice
from ._grid_map import FLOOR, parse_map, read_map

_WALL, _AGENT = "#", "A"
_MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)

_DEFAULT_LAYOUT = """
    #########
    #a..#..a#
    #...#.x.#
    #...A...#
    #.x.#...#
    #a..#..a#
    #########
"""
_DEFAULT_OBJECTS = {
    "a": {"reward": 1.0, "respawn_probability": 0.05},
    "x": {"reward": -1.0, "respawn_probability": 0.1, "end_probability": 0.5},
}


class _Kind(NamedTuple):
    reward: float = 0.0
    respawn_probability: float = 0.0
    end_probability: float = 0.0


@configurable
class GridWorld(SeededEnvironment):
    """The agent moves up (0), right (1), down (2) or left (3), and collects what it steps on.

    Walls and the map's edge block a move. The observation, `[H, W, 2 + K]`, has a plane for the
    agent, one for the walls, and one for each of the K kinds of object, sorted by symbol.

    Args:
        layout: The map: "#" is a wall, "." floor, and "A" a start, of which each episode draws one.
        path: A file that holds the map, in place of `layout`.
        objects: For each further symbol, a dict of "reward" for collecting it, "end_probability"
            that this ends the episode, and "respawn_probability" that it comes back on each later
            step on which its cell is free. All three default to 0.
        max_steps: Where episodes are truncated.
        seed: Fixes the starts, the endings and the respawns.
    """

    def __init__(
        self,
        layout: str | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        objects: Mapping[str, Mapping[str, float]] | None = None,
        max_steps: int = 100,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        self._max_steps = checked_count("max_steps", max_steps)
        self._kinds = _parse_objects(_DEFAULT_OBJECTS if objects is None else objects)
        self._map = _load_map(layout, path, [_WALL, FLOOR, _AGENT, *self._kinds])
        self._starts = np.argwhere(self._map == _AGENT).tolist()
        if not self._starts:
            raise ValueError(f"{path or 'layout'}: the map has no start. Mark one with {_AGENT!r}.")
        self._planes = self._map[..., None] == np.array([_AGENT, _WALL, *self._kinds])
        self._planes[..., 0] = False
        respawn = [kind.respawn_probability for kind in self._kinds.values()]
        self._respawn_probability = self._planes[..., 2:] @ np.array(respawn)
        self._collected = np.zeros(self._map.shape, bool)
        self._position, self._time = tuple(self._starts[0]), 0

    def observation_spec(self) -> Nest:
        return BoundedArraySpec(self._planes.shape, np.uint8, 0, 1, "planes")

    def action_spec(self) -> Nest:
        return BoundedArraySpec((), np.int64, 0, len(_MOVES) - 1, "direction")

    def _reset(self) -> ts.TimeStep:
        self._position = tuple(self._starts[self._generator.integers(len(self._starts))])
        self._collected[:] = False
        self._time = 0
        return ts.restart(self._observe())

    def _step(self, action: Nest) -> ts.TimeStep:
        self._move(*_MOVES[checked_choice("The action", action, len(_MOVES))])
        self._time += 1
        found = self._collect()
        self._respawn()
        if self._generator.random() < found.end_probability:
            return ts.termination(self._observe(), found.reward)
        if self._time == self._max_steps:
            return ts.truncation(self._observe(), found.reward)
        return ts.transition(self._observe(), found.reward)

    def _move(self, down: int, right: int) -> None:
        row, column = self._position[0] + down, self._position[1] + right
        height, width = self._map.shape
        if 0 <= row < height and 0 <= column < width and self._map[row, column] != _WALL:
            self._position = row, column

    def _collect(self) -> _Kind:
        symbol = self._map[self._position]
        if symbol not in self._kinds or self._collected[self._position]:
            return _Kind()
        self._collected[self._position] = True
        return self._kinds[symbol]

    def _respawn(self) -> None:
        returning = self._generator.random(self._map.shape) < self._respawn_probability
        returning[self._position] = False
        self._collected[returning] = False

    def _observe(self) -> Array:
        planes: Array = self._planes.astype(np.uint8)
        planes[self._collected] = 0
        planes[(*self._position, 0)] = 1
        return planes

    def render(self, mode: str = "ansi") -> str:
        """The map as it stands now."""
        cells = np.where(self._collected | (self._map == _AGENT), FLOOR, self._map)
        cells[self._position] = _AGENT
        return "\n".join(map("".join, cells))

    def get_state(self) -> Nest:
        return {
            "position": np.array(self._position),
            "collected": self._collected.copy(),
            "time": np.int64(self._time),
            "generator": randomness.get_generator_state(self._generator),
        }

    def set_state(self, state: Nest) -> None:
        self._position, self._time = tuple(map(int, state["position"])), int(state["time"])
        self._collected = np.array(state["collected"])
        randomness.set_generator_state(self._generator, state["generator"])


def _load_map(layout: str | None, path: str | os.PathLike[str] | None, symbols: list[str]) -> Array:
    if path is not None:
        if layout is not None:
            raise ValueError("Give the map as layout or as path, not both.")
        return read_map(path, symbols)
    layout = _DEFAULT_LAYOUT if layout is None else layout
    if not isinstance(layout, str) or os.path.isfile(layout):  # noqa: PTH113 - Takes any length.
        raise ValueError(f"layout must be the map's text, got {layout!r}. Pass a file as path.")
    return parse_map(layout, symbols, "layout")


def _parse_objects(objects: Mapping[str, Mapping[str, float]]) -> dict[str, _Kind]:
    if not isinstance(objects, Mapping):
        raise ValueError(f"objects must be a dict from symbols to dicts, got {objects!r}.")
    kinds = {}
    for symbol, fields in objects.items():
        name = f"objects[{symbol!r}]"
        is_character = isinstance(symbol, str) and len(symbol) == 1 and symbol.isprintable()
        if not is_character or symbol in (_WALL, FLOOR, _AGENT, " "):
            raise ValueError(f"{name}: a symbol is one visible character, and not '#', '.' or 'A'.")
        if not isinstance(fields, Mapping) or not set(fields) <= set(_Kind._fields):
            raise ValueError(f"{name} must be a dict with keys in {_Kind._fields}, got {fields!r}.")
        given = _Kind(**fields)
        kinds[symbol] = _Kind(
            checked_number(f"{name}['reward']", given.reward),
            checked_number(f"{name}['respawn_probability']", given.respawn_probability, 0, 1),
            checked_number(f"{name}['end_probability']", given.end_probability, 0, 1),
        )
    return dict(sorted(kinds.items()))
