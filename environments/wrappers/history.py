"""Frame stacking."""

from typing import Any

import numpy as np

from ..._runtime import checked_count, configurable
from ...specs import Leaf, Nest, array_spec, conforming, nest
from ...trajectories import TimeStep
from .._core.rows import choose, every, some
from .row_wrapper import RowWrapper


@configurable
class HistoryWrapper(RowWrapper):
    """Stacks the latest observations: `[...]` becomes `[history_length, ...]`, oldest first.

    An "action_mask" in a dict observation is not stacked: the latest stays at the top level.

    Args:
        env: The inner environment.
        history_length: How many observations are stacked.
        include_actions: Whether to give a dict of "observation" and "action", where each action is
            the one that led to its observation, or 0.
        tile_first_step_obs: Whether the time before an episode holds its first observation rather
            than zeros. Bounds are widened to include any zeros.
        handle_auto_reset: Makes no difference.
    """

    def __init__(
        self,
        env: Any,
        history_length: int = 3,
        include_actions: bool = False,
        tile_first_step_obs: bool = False,
        handle_auto_reset: bool = True,
    ) -> None:
        self._length = checked_count("history_length", history_length)
        super().__init__(env)
        self._include_actions, self._tile = include_actions, tile_first_step_obs
        self._no_action = self._action = array_spec.zeros_nest(self.action_spec(), self._outer)
        frame_spec, mask_spec = _without_mask(super().observation_spec())
        history_spec = self._frame(
            self._stacked_spec(frame_spec, has_zeros=not self._tile),
            self._stacked_spec(self.action_spec(), has_zeros=True),
        )
        self._observation_spec = history_spec | mask_spec if mask_spec else history_spec
        self._memory = array_spec.zeros_nest(history_spec, self._outer)

    def observation_spec(self) -> Nest:
        return self._observation_spec

    def _frame(self, observation: Nest, action: Nest) -> Nest:
        if self._include_actions:
            return {"observation": observation, "action": action}
        return observation

    def _stacked_spec(self, specs: Nest, has_zeros: bool) -> Nest:
        def stack(frame: Leaf) -> Leaf:
            spec = frame.replace(shape=(self._length, *frame.shape))
            if has_zeros and array_spec.is_bounded(spec):
                zero = spec.dtype.type(0)
                spec = spec.replace(
                    minimum=np.minimum(spec.minimum, zero), maximum=np.maximum(spec.maximum, zero)
                )
            spec.space = "MultiDiscrete" if frame.space == "Discrete" else frame.space
            spec.stacked = frame.stacked + 1
            return spec

        return nest.map_structure(stack, array_spec.as_array_specs(specs))

    @conforming
    def _move(self, action: Nest, rows: Leaf) -> TimeStep:
        if self._include_actions:
            self._action = self._conform_action(action)
        return super()._move(action, rows)

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        past, action = self._memory, self._action
        observation, mask = _without_mask(time_step.observation)
        starting = rows & time_step.is_first()
        if some(starting):
            action = choose(starting, self._no_action, action)
            padding = self._frame(observation, self._no_action)
            past = choose(starting, nest.map_structure(self._pad, past, padding), past)
        history = nest.map_structure(self._push, past, self._frame(observation, action))
        self._memory = history if every(rows) else choose(rows, history, self._memory)
        shown = nest.copy(self._memory)
        return TimeStep(*time_step[:3], shown | mask if mask else shown)

    def _pad(self, history: Leaf, first: Leaf) -> Leaf:
        if not self._tile:
            return np.zeros_like(history)
        return np.broadcast_to(np.expand_dims(first, len(self._outer)), history.shape)

    def _push(self, history: Leaf, newest: Leaf) -> Leaf:
        axis = len(self._outer)
        kept = history[:, 1:] if axis else history[1:]
        return np.concatenate([kept, np.expand_dims(newest, axis)], axis)


def _without_mask(observation: Nest) -> tuple[Nest, dict[str, Leaf]]:
    """The rest of an observation, and a dict of its action mask that is empty if it has none."""
    if not (isinstance(observation, dict) and "action_mask" in observation):
        return observation, {}
    rest = dict(observation)
    return rest, {"action_mask": rest.pop("action_mask")}
