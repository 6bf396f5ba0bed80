"""Finds a wrapper on which a policy would depend, and whose state evaluation would not get."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...environments._recovery import layers, objects, statistics
from ...environments._recovery.built_objects import BuiltObjects
from ...environments._recovery.checksums import checksum
from ...environments._recovery.job_rows import stacks_of, wrap_rows
from ...environments.py_environment import PyEnvironment
from ...specs import Nest, nest

_UNDECLARED = (
    "The wrapper {} changes observations and carries state from one episode to the next, so the "
    "policy would be evaluated on other observations than it was trained on. Give it "
    "get_statistics() and set_statistics(statistics); if evaluation should start it as it was "
    "built, have the first return None."
)


class WrapperWatch:
    """Watches the wrappers of a new environment while it plays."""

    def __init__(self, env: PyEnvironment) -> None:
        stacks = stacks_of(env)
        self._watched = [
            _Watched(stack, wrapper, inner)
            for stack in stacks
            for inner, wrapper in itertools.pairwise(reversed(stack))
            if not (layers.is_bundled(wrapper) or statistics.is_part_of_policy(wrapper))
        ]
        self._policy_wrappers = [statistics.PolicyWrappers(stack) for stack in stacks]
        if env.batched:
            wrap_rows(env, lambda row, _: row)  # It looks up the rows' `step` again.

    def fault(self, play_again: Callable[[], object]) -> str:
        """What is wrong with one of them; empty if nothing. It may have the same steps played."""
        try:
            for wrappers in self._policy_wrappers:
                statistics.require_plain_data(wrappers.get_state())
        except statistics.StatisticsError as error:
            return str(error)
        suspects = [watched for watched in self._watched if watched.changes_observations]
        before = [watched.start_over() for watched in suspects]
        if suspects:
            play_again()
        carrying = [x for x, old in zip(suspects, before, strict=True) if x.start_over() != old]
        return _UNDECLARED.format(carrying[0].name) if carrying else ""


class _Watched:
    """Notes what a wrapper gives. After `start_over` it gets the same input as the first time."""

    def __init__(self, stack: list[Any], wrapper: Any, inner: Any) -> None:
        self.name, self.changes_observations = type(wrapper).__name__, False
        self._inputs: list[Any] = []
        self._outputs: list[int] = []
        self._calls = 0
        for method in "reset", "step":
            vars(inner)[method] = _through(getattr(inner, method), self._take)
            vars(wrapper)[method] = _through(getattr(wrapper, method), self._give)
        self._built = BuiltObjects(stack, [wrapper], own_only=True)

    def _take(self, result: Any) -> Any:
        if self._calls == len(self._inputs):
            self._inputs.append(nest.copy(result))
        self._calls += 1
        return nest.copy(self._inputs[self._calls - 1])

    def _give(self, result: Any) -> Any:
        self._outputs.append(_observation_in(result))
        if self._calls and self._outputs[-1] != _observation_in(self._inputs[self._calls - 1]):
            self.changes_observations = True
        return result

    def start_over(self) -> tuple[list[int], int]:
        """Returns the observations that it has given, and a checksum of its state but for draws."""
        built, outputs = self._built, self._outputs
        for change in built.changes_to(objects.GENERATORS):
            built.undo(change)
        state = [change[:3] for change in built.changes()], built.opaque_changes()
        self._outputs, self._calls = [], 0
        return outputs, checksum(state, built.paths)


def _through(method: Callable[..., Any], note: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda *arguments, **keywords: note(method(*arguments, **keywords))


def _observation_in(result: Nest) -> int:
    """A checksum of the observation in a time step, or in the result of a Gym-style call."""
    is_tuple = type(result) is tuple and len(result) > 1
    observation = result[0] if is_tuple else getattr(result, "observation", result)
    leaves = map(np.asarray, nest.flatten(observation))
    return checksum([x.astype(np.float32) if x.dtype.kind in "biuf" else 0 for x in leaves], {})
