"""A policy that plays a fixed list of actions."""

from collections.abc import Sequence

import numpy as np

from .._runtime import configurable
from ..specs import ArraySpec, Nest, SpecError, conformer, conforming, nest
from ..specs._checkpointable import Checkpointable
from ..specs.array_spec import check_arrays_nest
from ..trajectories import PolicyStep, StepType, TimeStep
from .py_policy import PyPolicy

__all__ = ["ScriptedPyPolicy"]


@configurable
class ScriptedPyPolicy(PyPolicy, Checkpointable):
    """Plays a script from its start in every episode; the state counts the actions played.

    Args:
        action_script: Pairs of a repeat count and an action: `[(2, left), (1, right)]` plays
            left, left, right. An episode that outlasts it raises `ValueError`.
    """

    def __init__(
        self,
        time_step_spec: TimeStep | None,
        action_spec: Nest,
        action_script: Sequence[tuple[int, Nest]],
    ) -> None:
        super().__init__(time_step_spec, action_spec, ArraySpec((), np.int64, "actions_played"))
        counts = [count for count, _ in action_script]
        if not counts or min(counts) < 0 or max(counts) == 0:
            raise ValueError(f"action_script needs counts of 0 or more, not all 0; got {counts}.")
        actions = []
        for index, (_, given) in enumerate(action_script):
            name = f"action_script[{index}]"
            actions.append(conformer(self.action_spec, name)(given))
            if not check_arrays_nest(actions[-1], self.action_spec):
                raise SpecError(name, f"an action within {self.action_spec}", repr(given))
        self._actions = nest.stack(actions)
        self._ends = np.cumsum(counts)

    @conforming
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        step_type = StepType.MID if time_step is None else time_step.step_type
        played = policy_state
        if played is None or isinstance(played, tuple):
            played = np.zeros(np.shape(step_type), np.int64)
        length = self._ends[-1]
        if np.any((played >= length) & (step_type != StepType.LAST)):
            raise ValueError(f"The episode is longer than the script's {length} actions.")
        entry = np.searchsorted(self._ends, np.minimum(played, length - 1), side="right")
        action = nest.map_structure(lambda actions: actions.take(entry, axis=0), self._actions)
        return PolicyStep(action, played + 1)
