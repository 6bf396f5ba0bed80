"""The rows of a job's batches. No two of them may be the same environment."""

import weakref
from collections.abc import Callable

from ...specs import Nest, conforming
from ...trajectories import TimeStep
from ..py_environment import PyEnvironment
from ..wrappers.base import PyEnvironmentBaseWrapper
from . import layers
from .built_objects import BuiltObjects

_OPEN_ROWS_BY_CORE_ID: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


class SameEnvironmentError(ValueError):
    """The same environment object was about to be used for two rows."""


class SingleRow(PyEnvironmentBaseWrapper):
    """Wraps an unbatched environment, and keeps other rows from using it until it is closed."""

    def __init__(self, env: PyEnvironment) -> None:
        super().__init__(env, False)
        core = layers.layers_of(self._env)[-1]
        self._core_id = id(core)
        if _OPEN_ROWS_BY_CORE_ID.setdefault(self._core_id, self) is not self:
            raise SameEnvironmentError(
                f"It gives the same {type(core).__name__} each time, which all rows and the "
                "evaluations would step. Build a new one in each call."
            )

    def close(self) -> None:
        _OPEN_ROWS_BY_CORE_ID.pop(self._core_id, None)
        self._env.close()


class GuestRow(SingleRow):
    """A temporary row, as in an evaluation, that may share objects with the training rows.

    Args:
        env: An environment that has just been built.
        undone: Changes to objects of these classes are undone when the row is closed.

    Attributes:
        built: The objects that the environment was built with. They are tracked only with `undone`.
    """

    def __init__(self, env: PyEnvironment, undone: tuple[type, ...]) -> None:
        super().__init__(env)
        stack = layers.layers_of(self._env)
        followed = [x for x in stack if undone and not layers.is_ours(x)]
        self._undone, self.built = undone, BuiltObjects(stack, followed)

    @property
    def _current_time_step(self) -> TimeStep | None:
        return self._env._current_time_step

    @_current_time_step.setter
    def _current_time_step(self, time_step: TimeStep | None) -> None:
        """Does nothing: the inner environment holds the time step."""

    @conforming
    def _reset(self) -> TimeStep:
        return self._env.reset()

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        return self._env.step(action)

    def step_function(self) -> Callable[[Nest], TimeStep]:
        return self._env.step_function()

    def close(self) -> None:
        changes, self._undone = self.built.changes_to(self._undone), ()
        super().close()  # Changes made by closing, as to a count of open instances, are kept.
        for change in changes:
            self.built.undo(change)
