"""Calls a function in a worker process, which has this one's gin bindings and registry."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...specs import ArraySpec, Nest
from ...trajectories import TimeStep, time_step as ts
from .._core.fixed_specs import FixedSpecs
from ..parallel_py_environment import ParallelPyEnvironment


class _Errand(FixedSpecs):
    """An environment whose reset makes the call, so that a bound `step_timeout` limits that."""

    _observation_spec = _action_spec = ArraySpec((), np.float32, None)

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function

    def _reset(self) -> TimeStep:
        self._result = self._function()
        return ts.restart(np.float32(0))

    def _step(self, action: Nest) -> TimeStep:
        raise NotImplementedError("It only resets.")

    def get_state(self) -> Nest:
        return self._result


def call_apart(function: Callable[[], Any]) -> Any:
    """Its result. A `WorkerError` says that it raised, crashed or ran out of time."""
    errand = functools.partial(_Errand, function)
    with ParallelPyEnvironment([errand], num_workers=1, max_restarts=0) as worker:
        worker.reset()
        return worker.get_state()[0]["state"]
