"""The base class of environments, which holds every subclass to the step protocol."""

import abc
import copy
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._runtime import Closeable
from .._runtime.graphs import is_tracing, without_autograph
from ..specs import Array, Nest, nest
from ..specs._faults import blame_observation
from ..specs.array_spec import add_outer_dims_nest
from ..specs.conform import is_conforming
from ..trajectories import TimeStep, time_step as ts
from ._core.time_step_guard import TimeStepGuard

__all__ = ["PyEnvironment"]

_LAST = ts.StepType.LAST


class _OwnRow:
    """`envs` of a single environment is `[itself]`, since TF-Agents' `pyenv` is always a batch."""

    def __get__(self, env: Any, owner: type | None = None) -> Any:
        if env is not None and env.batched:
            raise AttributeError(f"{type(env).__name__} has no attribute 'envs'.")
        return self if env is None else [env]


class PyEnvironment(Closeable, abc.ABC):
    """An environment written in Python, alone or as a batch of rows.

    Implement `observation_spec`, `action_spec`, `_reset` and `_step`. Callers use `reset` and
    `step`, which give these guarantees whatever the subclass does:

    * A step after LAST, or before any reset, ignores the action and gives FIRST.
    * FIRST has reward 0 and discount 1. It comes nowhere else, except that a row of a batch may
      *wait* for others, by repeating FIRST.
    * A result matches `time_step_spec()`, or `SpecError` says where it does not.
    * A result never changes, and neither does the action: the subclass may reuse its arrays.

    A batched subclass overrides `batched` and `batch_size`, gives specs without the batch axis, and
    restarts each row by itself on the step after that row's LAST.

    Args:
        handle_auto_reset: Whether a step after LAST calls `_reset`. If false, `_step` is called and
            must restart the episode.
    """

    # Defaults stand on the class, since subclasses need not call `__init__`.
    _handle_auto_reset = True
    envs: Any = _OwnRow()
    _current_time_step: TimeStep | None = None

    def __init__(self, handle_auto_reset: bool = True) -> None:
        self._handle_auto_reset = handle_auto_reset

    @abc.abstractmethod
    def observation_spec(self) -> Nest:
        """The specs of one observation."""

    @abc.abstractmethod
    def action_spec(self) -> Nest:
        """The specs of one action."""

    @abc.abstractmethod
    def _reset(self) -> TimeStep:
        """Starts an episode."""

    @abc.abstractmethod
    def _step(self, action: Nest) -> TimeStep:
        """Applies an action."""

    def reward_spec(self) -> Nest:
        """The specs of one reward: by default a float32 scalar."""
        return ts.REWARD_SPEC

    def discount_spec(self) -> Nest:
        """The spec of one discount."""
        return ts.DISCOUNT_SPEC

    def time_step_spec(self) -> TimeStep:
        """The specs of one time step."""
        return ts.time_step_spec(self.observation_spec(), self.reward_spec())

    @property
    def batched(self) -> bool:
        """Whether time steps and actions have a leading batch axis."""
        return False

    @property
    def batch_size(self) -> int | None:
        """The number of rows, or `None` if not batched."""
        if self.batched:
            raise NotImplementedError(f"{type(self).__name__} is batched: define its batch_size.")
        return None

    @without_autograph
    def reset(self) -> TimeStep:
        """Starts a new episode in every row. In a `tf.function` it does so on each call of that."""
        if is_tracing():
            from ..specs._python_call import call_python  # Not earlier: it loads TensorFlow.

            outer = (self.batch_size or 0,) if self.batched else ()
            spec = add_outer_dims_nest(self.time_step_spec(), outer)
            return TimeStep(*call_python(lambda: PyEnvironment.reset(self), (), spec))
        time_step = self._reset()
        if not is_conforming(self._reset):
            time_step = self._time_step_guard.first(time_step)
        self._current_time_step = time_step
        return time_step

    def step(self, action: Nest) -> TimeStep:
        """Applies an action, or starts a new episode if the last one is over."""
        current = self._current_time_step
        if current is None or (self._handle_auto_reset and self.should_reset(current)):
            return self.reset()
        try:
            time_step = self._current_time_step = self._safe_step(self, action)
        except Exception as error:
            blame_observation(error, current.observation, self.batched)
            raise
        return time_step

    def step_function(self) -> Callable[[Nest], TimeStep]:
        """What a tight loop should call: `step`, or a quicker way to do exactly the same.

        Ask for it again after `set_state`.
        """
        return self.step

    def should_reset(self, current_time_step: TimeStep) -> bool:
        """Whether the next `step` calls `reset`: when auto-reset is on and every row is at LAST."""
        over = current_time_step.step_type == _LAST
        return self._handle_auto_reset and bool(over.all() if over.ndim else over)

    def current_time_step(self) -> TimeStep:
        """The latest result of `reset` or `step`."""
        if self._current_time_step is None:
            raise ValueError(f"{type(self).__name__} has no time step yet: call reset() first.")
        return self._current_time_step

    @property
    def can_step_rows(self) -> bool:
        """Whether this batch offers `step_rows`."""
        return False

    @property
    def can_reset_rows(self) -> bool:
        """Whether this batch offers `reset_rows`."""
        return False

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        """Like `step`, for the rows where the bool `[B]` mask `rows` is set.

        `action` and the result cover the whole batch. Other rows repeat their current time step.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot step chosen rows.")

    def reset_rows(self, rows: Array) -> TimeStep:
        """Like `reset`, for the rows where `rows` is set. Other rows repeat their time step."""
        raise NotImplementedError(f"{type(self).__name__} cannot reset chosen rows.")

    def get_info(self) -> Nest:
        """Side information about the latest time step."""
        return {}

    def seed(self, seed: int) -> Any:
        """Fixes the randomness of the episodes that start from now on."""
        raise NotImplementedError(f"{type(self).__name__} does not define seed().")

    def render(self, mode: str = "rgb_array") -> Any:
        """A picture of the current state: an image for "rgb_array", text for "ansi"."""
        raise NotImplementedError(f"{type(self).__name__} does not define render().")

    def get_state(self) -> Nest:
        """A snapshot, as a nest of arrays, from which `set_state` continues exactly."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_state().")

    def set_state(self, state: Nest) -> None:
        """Goes back to a snapshot. `restore` also brings back the current time step."""
        raise NotImplementedError(f"{type(self).__name__} does not define set_state().")

    def snapshot(self) -> Nest:
        """A copy of `get_state()` with the current time step, for `restore`."""
        state = self.get_state()
        private = state if is_conforming(self.get_state) else copy.deepcopy(state)
        return {"state": private, "time_step": tuple(self._current_time_step or ())}

    def restore(self, snapshot: Nest) -> None:
        """Continues from a `snapshot` of an environment that was built in the same way."""
        self.set_state(copy.deepcopy(snapshot["state"]))
        self._restore_time_step(snapshot["time_step"])

    def _restore_time_step(self, fields: Nest) -> None:
        self._current_time_step = (
            self._time_step_guard.conform(TimeStep(*fields)) if fields else None
        )

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_time_step_guard", "_safe_step")}

    @functools.cached_property
    def _time_step_guard(self) -> TimeStepGuard:
        return TimeStepGuard(self.time_step_spec(), self.batch_size if self.batched else None)

    @functools.cached_property
    def _safe_step(self) -> Callable[[Self, Nest], TimeStep]:
        step = type(self)._step
        return step if is_conforming(step) else PyEnvironment._guarded_step

    def _guarded_step(self, action: Nest) -> TimeStep:
        previous = self.current_time_step()
        private = action if isinstance(action, np.generic | int) else nest.copy(action)
        return self._time_step_guard.after(previous, self._step(private))
