"""The base of wrappers whose logic is written once for one environment and for a batch."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...specs import Array, Leaf, Nest, conformer, conforming
from ...specs.conform import Conformer
from ...trajectories import TimeStep
from .._core.rows import check_row_mask, choose, every
from ..py_environment import PyEnvironment
from .base import PyEnvironmentBaseWrapper


class RowWrapper(PyEnvironmentBaseWrapper):
    """Derives `step`, `reset`, `step_rows` and `reset_rows` from two hooks.

    `_move` takes an action to the inner environment, and `_observe` brings its time step back.
    Whatever a subclass remembers between steps goes in `_memory`, a nest that the state includes.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env, False)
        self._outer: tuple[int, ...] = (self.batch_size or 0,) if self.batched else ()
        self._handle_auto_reset = not self._outer  # A batch restarts row by row.
        self._all_rows: Leaf = np.ones(self._outer, bool)[()]
        self._memory: Nest = ()

    def _move(self, action: Nest, rows: Leaf) -> TimeStep:
        """Steps `rows` of the inner environment. The result's other rows are ignored."""
        if every(rows):
            return self._env.step(action)
        return self._env.step_rows(action, rows)

    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        """Translates a step or reset of `rows`. The other rows' `_memory` must stay as it is."""
        return time_step

    @conforming
    def _reset(self) -> TimeStep:
        return self._observe(self._env.reset(), self._all_rows)

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        return self._observe(self._move(action, self._all_rows), self._all_rows)

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        if not self.can_step_rows:
            return PyEnvironment.step_rows(self, action, rows)
        return self._on_rows(rows, lambda: self.step(action), functools.partial(self._move, action))

    def reset_rows(self, rows: Array) -> TimeStep:
        if not self.can_reset_rows:
            return PyEnvironment.reset_rows(self, rows)
        return self._on_rows(rows, self.reset, self._env.reset_rows)

    def _on_rows(
        self, rows: Array, on_all: Callable[[], TimeStep], on_some: Callable[[Array], TimeStep]
    ) -> TimeStep:
        rows = check_row_mask(rows, *self._outer)
        if rows.all():
            return on_all()
        time_step = self.current_time_step()
        if rows.any():
            time_step = choose(rows, self._observe(on_some(rows), rows), time_step)
        self._current_time_step = time_step
        return time_step

    def _require_of_batch(self, is_able: bool, ability: str) -> None:
        if self.batched and not is_able:
            raise ValueError(
                f"{type(self).__name__} needs a batch that can {ability}, and this "
                f"{type(self._wrapped_env).__name__} cannot. Wrap each environment instead."
            )

    @functools.cached_property
    def _conform_action(self) -> Conformer:
        batch_size = self.batch_size if self.batched else None
        return conformer(self.action_spec(), "action", batch_size=batch_size)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_conform_action"}

    def get_state(self) -> Nest:
        return {
            "env": self._env.snapshot(),
            "memory": copy.deepcopy(self._memory),
            "time_step": tuple(self._current_time_step or ()),
        }

    def set_state(self, state: Nest) -> None:
        self._env.restore(state["env"])
        self._memory = copy.deepcopy(state["memory"])
        self._restore_time_step(state["time_step"])
