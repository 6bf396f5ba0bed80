"""Keeps the wrappers that only serve training, such as reward normalisers, out of every score."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium
import numpy as np

from ...specs import Array, Nest, nest
from ...trajectories import TimeStep
from . import layers

KEPT_EPISODES = 20
"""How many of the latest episodes a job's mean return covers."""

_NORMALIZERS = gymnasium.wrappers.NormalizeReward, gymnasium.wrappers.vector.NormalizeReward
_CLIPS = gymnasium.wrappers.ClipReward, gymnasium.wrappers.vector.ClipReward


def is_training_only(layer: object) -> bool:
    """Whether the layer's `training_only` is true.

    The default is true for Gymnasium's `NormalizeReward`, and for a `ClipReward` outside one.
    """
    if (declared := layers.own_attribute(layer, "training_only")) is not None:
        return bool(declared)
    if type(layer) in _CLIPS:
        return reward_normalizer_in(layer) is not None
    return isinstance(layer, _NORMALIZERS)


def reward_normalizer_in(wrapper: object) -> Any:
    """The nearest `NormalizeReward` inside the wrapper that evaluation bypasses, or `None`."""
    inner = layers.layers_of(wrapper)[1:]
    return next((x for x in inner if isinstance(x, _NORMALIZERS) and is_training_only(x)), None)


def bypass_training_wrappers(stack: Sequence[Any]) -> None:
    """Makes each training-only wrapper pass steps and resets through unchanged."""
    for inner, wrapper in itertools.pairwise(reversed(stack)):
        for name in ("reset", "step", "reset_rows", "step_rows"):
            if is_training_only(wrapper) and hasattr(type(inner), name):
                method = getattr(inner, name)
                if hasattr(type(wrapper), "_restore_time_step"):  # Ours keep their latest result.
                    method = with_result_hook(method, wrapper._restore_time_step)
                vars(wrapper)[name] = method


def with_result_hook(
    method: Callable[..., Any], hook: Callable[[Any], object]
) -> Callable[..., Any]:
    """`method`, which also shows each of its results to `hook`."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        hook(result := method(*arguments, **keywords))
        return result

    return call


class ScoreKeeper:
    """Sums each training episode's rewards as they enter the innermost training-only wrapper.

    Each Gymnasium `RewardWrapper` further out is applied to them, as it would be in an evaluation.
    """

    def __init__(self, inner: Any, outer: Sequence[Any], rows: int) -> None:
        self._maps: list[Any] = [x.reward for x in outer if isinstance(x, gymnasium.RewardWrapper)]
        self._maps += [
            x.rewards for x in outer if isinstance(x, gymnasium.vector.VectorRewardWrapper)
        ]
        self._rows = rows
        self._running: Array = np.zeros(rows)
        self._time, self._latest = 0, np.zeros((0, 2))
        self._is_stepping = False
        vars(inner)["step"] = self._counted(inner.step)
        if rows > 1 and hasattr(type(inner), "step_rows"):
            vars(inner)["step_rows"] = self._counted(inner.step_rows)

    @classmethod
    def of(cls, stack: Sequence[Any], rows: int) -> Self | None:
        """A keeper for these layers; `None` if none is training-only, or one is within a game."""
        for depth in reversed(range(len(stack) - 1)):
            if is_training_only(stack[depth]):
                if any(map(layers.is_game, stack[: depth + 2])):
                    return None
                outer = [x for x in reversed(stack[:depth]) if not is_training_only(x)]
                return cls(stack[depth + 1], outer, rows)
        return None

    def _counted(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """A `step` or `step_rows` that adds up its rewards, once even if one calls the other."""

        def step(action: Nest, rows: Array | None = None) -> Any:
            is_nested, self._is_stepping = self._is_stepping, True
            try:
                result = method(action) if rows is None else method(action, rows)
            finally:
                self._is_stepping = is_nested
            if not is_nested:
                self._add(result, True if rows is None else rows)
            return result

        return step

    def _add(self, result: Any, rows: Array | bool) -> None:
        reward = result[1]  # The reward is second in a time step and in Gymnasium's tuple.
        for reward_map in self._maps:
            reward = reward_map(nest.copy(reward))  # Some work in place.
        for leaf in nest.flatten(reward):
            self._running += np.reshape(leaf, (self._rows, -1)).sum(axis=1) * rows

    def observe(self, time_step: TimeStep) -> TimeStep:
        """Records a time step of the outermost layer, and returns it unchanged."""
        self._time += 1
        if (ended := np.ravel(time_step.is_last())).any():
            found = [(self._time, total) for total in self._running[ended] if not np.isnan(total)]
            self._latest = np.concatenate([self._latest, np.reshape(found, (-1, 2))])[
                -KEPT_EPISODES:
            ]
        self._running[np.ravel(time_step.is_first())] = 0
        return time_step

    def get_state(self) -> dict[str, Any]:
        """The state, in which "latest" is `[N, 2]`: each recent episode's end time and return."""
        return {"running": self._running.copy(), "time": self._time, "latest": self._latest}

    def set_state(self, state: Nest) -> None:
        """Restores a state. With `None`, the episodes in progress get no score."""
        state = state or {"running": np.full(self._rows, np.nan), "time": 0, "latest": self._latest}
        self._running = np.array(state["running"])
        self._time, self._latest = state["time"], state["latest"]
