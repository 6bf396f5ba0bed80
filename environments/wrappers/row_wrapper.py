"""The base of wrappers whose logic is written once for one environment and for a batch."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._runtime import configurable
from ...specs import Array, Leaf, Nest, conformer, conforming, nest
from ...specs.conform import Conformer, is_conforming
from ...trajectories import TimeStep
from .._core.rows import check_row_mask, choose, every
from ..py_environment import PyEnvironment
from .base import PyEnvironmentBaseWrapper


@configurable
class RowWrapper(PyEnvironmentBaseWrapper):
    """A wrapper whose logic is written once, for one environment and for a batch.

    Override `_move` to change actions, `_observe` to change time steps, and any spec that changes.
    `step`, `reset`, `step_rows` and `reset_rows` all go through these two hooks, so the wrapper
    can stand anywhere in a stack. What they return is copied and checked against your specs, and
    FIRST always gets reward 0 and discount 1.

    Each array has the *outer shape* in front: `(B,)` around a batch, and `()` around one
    environment. Both hooks get `rows`, a NumPy bool mask of that shape, which says which rows take
    part in this call. Code that uses `np.where` rather than `if` serves both cases.

    Args:
        env: One of our environments or one of TF-Agents'. Closing the wrapper closes it.

    Attributes:
        _outer: The outer shape.
        _memory: Whatever the subclass remembers between steps, as a nest of arrays. Set it after
            `super().__init__`. `get_state` and `set_state` include it.
    """

    _hooks_conform = True

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._hooks_conform = is_conforming(cls._move) and is_conforming(cls._observe)

    def __init__(self, env: Any) -> None:
        super().__init__(env, False)
        self._outer: tuple[int, ...] = (self.batch_size or 0,) if self.batched else ()
        self._handle_auto_reset = not self._outer  # A batch restarts row by row.
        self._all_rows: Leaf = np.ones(self._outer, bool)[()]
        self._memory: Nest = ()

    @conforming
    def _move(self, action: Nest, rows: Leaf) -> TimeStep:
        """Steps `rows` of the inner environment, and returns its time step.

        An override passes the inner environment's action to `super()._move(action, rows)`. The
        action covers the whole batch. It is ignored outside `rows`, and in a row that restarts
        after LAST; a single environment restarts without this call.
        """
        if every(rows):
            return self._env.step(action)
        return self._env.step_rows(action, rows)

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        """Returns the wrapper's time step for the inner one, after a step or a reset of `rows`.

        An episode starts where `rows & time_step.is_first()`. Outside `rows`, the result is ignored
        and `_memory` must stay as it is. The arrays belong to the inner environment: build new
        ones, rather than change them in place. Leave the step type as it is.
        """
        return time_step

    @conforming
    def _reset(self) -> TimeStep:
        time_step = self._observe(self._env.reset(), self._all_rows)
        return time_step if self._hooks_conform else self._time_step_guard.first(time_step)

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        return self._step_some(action, self._all_rows)

    def _step_some(self, action: Nest, rows: Leaf) -> TimeStep:
        if self._hooks_conform:
            return self._observe(self._move(action, rows), rows)
        previous = self.current_time_step()
        private = action if isinstance(action, np.generic | int) else nest.copy(action)
        time_step = self._observe(self._move(private, rows), rows)
        return self._time_step_guard.after(previous, time_step, rows)

    def _reset_some(self, rows: Array) -> TimeStep:
        time_step = self._observe(self._env.reset_rows(rows), rows)
        return time_step if self._hooks_conform else self._time_step_guard.conform(time_step)

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        if not self.can_step_rows:
            return PyEnvironment.step_rows(self, action, rows)
        return self._on_rows(
            rows, lambda: self.step(action), functools.partial(self._step_some, action)
        )

    def reset_rows(self, rows: Array) -> TimeStep:
        if not self.can_reset_rows:
            return PyEnvironment.reset_rows(self, rows)
        return self._on_rows(rows, self.reset, self._reset_some)

    def _on_rows(
        self, rows: Array, on_all: Callable[[], TimeStep], on_some: Callable[[Array], TimeStep]
    ) -> TimeStep:
        rows = check_row_mask(rows, *self._outer)
        if rows.all():
            return on_all()
        time_step = self.current_time_step()
        if rows.any():
            time_step = choose(rows, on_some(rows), time_step)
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
