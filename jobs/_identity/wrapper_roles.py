"""Sees which wrappers a policy depends on, and whether evaluation can get their state."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...environments._recovery import layers, objects, statistics
from ...environments._recovery.built_objects import BuiltObjects
from ...environments._recovery.checksums import checksum
from ...environments._recovery.job_rows import stacks_of, wrap_rows
from ...environments._recovery.scores import is_training_only
from ...environments.py_environment import PyEnvironment
from ...environments.wrappers import ActionMaskWrapper, HistoryWrapper
from ...environments.wrappers.observations import ObservationWrapper
from ...specs import Nest, nest

_UNDECLARED = (
    "The wrapper {} changes observations and carries state from one episode to the next, so the "
    "policy might be evaluated on other observations than it was trained on. Give it "
    "get_statistics() and set_statistics(statistics); if evaluation should start it as it was "
    "built, have the first return None. If only training needs it, set training_only = True."
)


class WrapperWatch:
    """Watches the wrappers of a new environment while it plays."""

    def __init__(self, env: PyEnvironment) -> None:
        self._stacks = stacks_of(env)
        self._watched = [
            _WatchedWrapper(stack, wrapper, inner)
            for stack in reversed(self._stacks)
            for inner, wrapper in itertools.pairwise(reversed(stack))
            if not (layers.is_ours(wrapper) or is_training_only(wrapper))
        ]
        self._policy_wrappers = [statistics.PolicyWrappers(stack) for stack in self._stacks]
        if env.batched:
            wrap_rows(env, lambda row, _: row)  # Makes the batch look up the rows' patched `step`.

    def findings(self, play_again: Callable[[], object]) -> dict[str, Nest]:
        """What the steps so far have shown. It may call `play_again` to repeat those steps.

        fault          what is wrong with one of the wrappers; empty if nothing
        doubt          a possible fault: a wrapper keeps state, but no effect of that was seen
        learners       the names of the policy's wrappers that carry state across episodes
        training_only  the names of the wrappers that evaluation leaves out
        is_foldable    whether the only learner is a normaliser whose output the policy sees
        """
        fault, declared = "", set[str]()
        for state in [wrappers.get_state() for wrappers in self._policy_wrappers]:
            declared |= {name.partition("#")[0] for name in state if "statistics" in state[name]}
            try:
                statistics.require_plain_data(state)
            except statistics.StatisticsError as error:
                fault = str(error)
        changing = [x for x in self._watched if x.changes_observations or x.name in declared]
        suspects = [x for x in changing if x.is_part_of_policy or not layers.is_bundled(x.wrapper)]
        before = [watched.start_over() for watched in suspects]
        if suspects:
            play_again()
        carrying, doubt = [], ""
        for watched, (outputs, old_state) in zip(suspects, before, strict=True):
            new_outputs, new_state = watched.start_over()
            if (outputs, old_state) != (new_outputs, new_state) or watched.name in declared:
                carrying.append(watched)
                if not watched.is_part_of_policy:
                    doubt = doubt or _UNDECLARED.format(watched.name)
                    fault = fault or doubt * (outputs != new_outputs)
        everything = [layer for stack in reversed(self._stacks) for layer in reversed(stack)]
        return {
            "fault": fault,
            "doubt": doubt,
            "learners": [x.name for x in carrying if x.is_part_of_policy],
            "training_only": [type(x).__name__ for x in everything if is_training_only(x)],
            "is_foldable": len(carrying) == 1
            and carrying[0] is changing[-1]
            and _is_last_normalizer(carrying[0].wrapper, everything),
        }


def _is_last_normalizer(wrapper: Any, inside_out: list[Any]) -> bool:
    """Whether `wrapper` is Gymnasium's normaliser, with no observation wrapper of ours outside."""
    outer = itertools.dropwhile(lambda layer: layer is not wrapper, inside_out)
    changing = ActionMaskWrapper, HistoryWrapper, ObservationWrapper
    return type(wrapper) in statistics.NORMALIZERS and not any(
        isinstance(x, changing) for x in outer
    )


class _WatchedWrapper:
    """Records a wrapper's observations. After `start_over` it is fed its first inputs again."""

    def __init__(self, stack: list[Any], wrapper: Any, inner: Any) -> None:
        self.wrapper, self.name, self.changes_observations = wrapper, type(wrapper).__name__, False
        self.is_part_of_policy = statistics.is_part_of_policy(wrapper)
        self._inputs: list[Any] = []
        self._outputs: list[int] = []
        self._calls = 0
        for method in "reset", "step":
            vars(inner)[method] = _with_result_hook(
                getattr(inner, method), self._record_or_replay_input
            )
            vars(wrapper)[method] = _with_result_hook(getattr(wrapper, method), self._record_output)
        self._built = BuiltObjects(stack, [wrapper], own_only=True)

    def _record_or_replay_input(self, result: Any) -> Any:
        if self._calls == len(self._inputs):
            self._inputs.append(nest.copy(result))
        self._calls += 1
        return nest.copy(self._inputs[self._calls - 1])

    def _record_output(self, result: Any) -> Any:
        self._outputs.append(_observation_checksum(result))
        if self._calls and self._outputs[-1] != _observation_checksum(
            self._inputs[self._calls - 1]
        ):
            self.changes_observations = True
        return result

    def start_over(self) -> tuple[list[int], int]:
        """Starts a new pass. Returns checksums of the last one's observations and of the state.

        The wrapper's generators are rewound first, so that random draws do not count as state.
        """
        built, outputs = self._built, self._outputs
        for change in built.changes_to(objects.GENERATORS):
            built.undo(change)
        state = [change[:3] for change in built.changes()], built.opaque_changes()
        self._outputs, self._calls = [], 0
        return outputs, checksum(state, built.paths)


def _with_result_hook(method: Callable[..., Any], hook: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda *arguments, **keywords: hook(method(*arguments, **keywords))


def _observation_checksum(result: Nest) -> int:
    """A checksum of the observation in a time step, or in the result of a Gym-style call."""
    is_tuple = type(result) is tuple and len(result) > 1
    observation = result[0] if is_tuple else getattr(result, "observation", result)
    leaves = map(np.asarray, nest.flatten(observation))
    return checksum([x.astype(np.float32) if x.dtype.kind in "biuf" else 0 for x in leaves], {})
