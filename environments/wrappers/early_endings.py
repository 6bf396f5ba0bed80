"""Ending an episode on success, or when the simulator fails."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._runtime import checked_number, configurable
from ...specs import Leaf, Nest, SpecError, conformer, conforming, nest
from ...trajectories import StepType, TimeStep
from ...trajectories._episodes.sparse_infos import row_info
from .._core import infos
from .._core.rows import choose, some
from ..batched_py_environment import BatchedPyEnvironment
from .base import PyEnvironmentBaseWrapper
from .time_limit import EndingWrapper

_log = logging.getLogger(__name__)

ExceptionKind = type[Exception] | str

ERROR_FLAG = "simulator_error"
"""The info key that marks a failed step. The rest of that info is left over from the one before."""


@configurable
class EndOnSuccessWrapper(EndingWrapper):
    """Terminates an episode on the step that passes a test. The info gains a bool `is_success`.

    Args:
        env: The inner environment.
        is_success: A function of one row's time step and info, or an info key whose value is true
            on success. It is not asked on FIRST.
    """

    def __init__(self, env: Any, is_success: Callable[[TimeStep, Nest], Any] | str) -> None:
        if not (callable(is_success) or isinstance(is_success, str)):
            raise TypeError(f"is_success must be a function or an info key, got {is_success!r}.")
        super().__init__(env)
        self._is_success = is_success
        self._memory = ~self._all_rows  # Whether the latest step succeeded.

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        passed = self._passed(time_step, rows & ~time_step.is_first())
        self._memory = choose(rows, passed, self._memory)
        return time_step._replace(
            step_type=choose(passed, StepType.LAST, time_step.step_type),
            discount=choose(passed, np.float32(0), time_step.discount),
        )

    def _passed(self, time_step: TimeStep, rows: Leaf) -> Leaf:
        info = infos.as_mapping(self._env.get_info())
        if not self._outer:
            return np.bool_(rows and self._test(time_step, info))
        passed = np.zeros(self._outer, bool)
        structure, leaves = nest.structure(time_step), nest.flatten(time_step)
        for row in np.flatnonzero(rows).tolist():
            row_step = structure.unflatten([leaf[row] for leaf in leaves])
            passed[row] = self._test(row_step, row_info(info, row, *self._outer))
        return passed

    def _test(self, time_step: Nest, info: Nest) -> bool:
        if isinstance(self._is_success, str):
            return bool(info.get(self._is_success, False))
        return bool(self._is_success(time_step, info))

    def get_info(self) -> Nest:
        additions = {"is_success": self._memory.copy()}
        return infos.extended(self._env.get_info(), additions, self._outer)


@configurable
class EndOnExceptionWrapper(EndingWrapper):
    """Ends an episode, repeating its last good observation, when a step raises a named exception.

    The exception is logged, and the info gains a bool `simulator_error`. Exceptions from a reset,
    and `SpecError`, are never caught. A batch is stepped one row at a time, to know which row
    failed, so it is quicker to wrap each environment.

    Args:
        env: One environment, or a `BatchedPyEnvironment` with any wrappers around it.
        exceptions: Exception classes or their names, such as "PhysicsError". Subclasses count.
        reward: The reward of the failed step. A number fills every element of the reward. Without
            one it is 0, and a negative reward is an error: ending early would then pay.
        discount: Its discount: 0 terminates the episode, and 1 truncates it.
    """

    def __init__(
        self,
        env: Any,
        exceptions: ExceptionKind | Sequence[ExceptionKind],
        *,
        reward: Nest = None,
        discount: float = 0.0,
    ) -> None:
        super().__init__(env)
        self._require_of_batch(self._env.can_step_rows, "step some rows only")
        self._require_of_batch(_is_in_process(self._env), "go on after one row has raised")
        self._kinds = _exception_kinds(exceptions)
        spec = self.reward_spec()
        self._has_reward = reward is not None
        reward = reward if self._has_reward else 0.0
        if np.isscalar(reward):
            reward = nest.map_structure(lambda leaf: np.full(leaf.shape, reward), spec)
        self._reward = conformer(spec, "reward", finite=True)(reward)
        self._discount = np.float32(checked_number("discount", discount, 0, 1))
        self._memory = ~self._all_rows  # Whether the latest step failed.

    @conforming
    def _move(self, action: Nest, rows: Leaf) -> TimeStep:
        before = self.current_time_step()
        failed = ~self._all_rows
        starting = rows & before.is_last()
        if some(starting):
            super()._move(action, starting)
        for index in np.flatnonzero(rows & ~starting):
            row = np.arange(*self._outer) == index if self._outer else rows
            try:
                super()._move(action, row)
            except Exception as error:
                if not self._catches(error):
                    raise
                _log.warning("Ending an episode after %r.", error)
                failed = failed | row
        self._memory = choose(rows, failed, self._memory)
        if not some(failed):
            return self._env.current_time_step()
        ending = TimeStep(StepType.LAST, self._reward, self._discount, before.observation)
        time_step: TimeStep = choose(failed, nest.copy(ending), self._env.current_time_step())
        return time_step

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        self._memory = self._memory & ~(rows & time_step.is_first())
        if not self._has_reward and any(np.any(x < 0) for x in nest.flatten(time_step.reward)):
            raise ValueError(
                "This environment has negative rewards, so ending with 0 would pay for a crash. "
                "Give EndOnExceptionWrapper a reward, no higher than the return of playing on."
            )
        return time_step

    def _catches(self, error: Exception) -> bool:
        is_named = any({cls, cls.__name__} & self._kinds for cls in type(error).__mro__)
        return is_named and not isinstance(error, SpecError)

    def get_info(self) -> Nest:
        additions = {ERROR_FLAG: self._memory.copy()}
        return infos.extended(self._env.get_info(), additions, self._outer)


def _is_in_process(env: Any) -> bool:
    while isinstance(env, PyEnvironmentBaseWrapper):
        env = env.wrapped_env()
    return isinstance(env, BatchedPyEnvironment)


def _exception_kinds(exceptions: Any) -> set[ExceptionKind]:
    kinds = set(exceptions) if isinstance(exceptions, tuple | list | set) else {exceptions}
    for kind in kinds or [exceptions]:
        is_class = isinstance(kind, type) and issubclass(kind, Exception)
        if not (is_class or (isinstance(kind, str) and kind.isidentifier())):
            raise ValueError(f"exceptions must be exception classes or bare names, got {kind!r}.")
    return kinds
