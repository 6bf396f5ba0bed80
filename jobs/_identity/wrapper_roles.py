"""Sees which wrappers a policy depends on, and whether evaluation can get their state."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from ...environments._recovery import layers, objects, statistics
from ...environments._recovery.built_objects import BuiltObjects
from ...environments._recovery.checksums import checksum
from ...environments._recovery.job_rows import stacks_of, wrap_rows
from ...environments._recovery.scores import (
    is_training_only,
    reward_normalizer_in,
    with_result_hook,
)
from ...environments.py_environment import PyEnvironment
from ...environments.wrappers import ActionMaskWrapper, HistoryWrapper
from ...specs import Nest, nest
from ..errors import JobError

_UNDECLARED = (
    "The wrapper {} changes observations and carries state from one episode to the next, so the "
    "policy might be evaluated on other observations than it was trained on. Give it "
    "get_statistics() and set_statistics(statistics); if evaluation should start it as it was "
    "built, have the first return None. If only training needs it, set training_only = True."
)
_LEARNS_FOR_TRAINING = (
    "The wrapper {} is training_only, but what it learns changes the observations, so the policy "
    "would be evaluated on others than it was trained on. Remove training_only. If the policy does "
    "not depend on it, give it set_statistics and a get_statistics that returns None."
)
_TRANSFORMS_NORMALIZED = (
    "{} lies outside NormalizeReward, which scores leave out, so it would change the task's own "
    "rewards in every score. Move it inside NormalizeReward, or set training_only on it: True to "
    "leave it out of the scores, False to apply it to them."
)
_WITHIN_GAME = (
    "The wrapper {} only serves training, but lies within a game of several agents, where "
    "mean_return cannot leave it out. Use a training_only wrapper in env_wrappers instead."
)
_UNTRAINED = (
    "{} has the wrapper {}, which adapts the observations to those it has seen, and the policy was "
    "not trained inside it. Leave the wrapper out, or train a new policy inside it."
)
_REWARD_TRANSFORMS = gymnasium.wrappers.TransformReward, gymnasium.wrappers.vector.TransformReward
_CHANGE_OBSERVATIONS = ActionMaskWrapper, HistoryWrapper, *statistics.OBSERVATION_WRAPPERS


def require_trained_inside(
    examined: dict[str, Nest], learners: list[str] | None, subject: str, *settings: str
) -> None:
    """Refuses a normaliser that is not among a policy's `learners`, if those are known."""
    for name in examined.get("normalizers", ()):
        if learners is not None and name not in learners:
            raise JobError(_UNTRAINED.format(subject, name), *settings)


def require_same_learners(examined: dict[str, Nest], held_out: dict[str, Nest]) -> None:
    """Refuses an `eval_env` that lacks a normaliser of training, or has one of its own."""
    require_trained_inside(held_out, examined.get("learners"), "eval_env", "eval_env")
    for name in examined.get("normalizers", ()):
        if name not in held_out.get("learners", [name]):
            advice = "Wrap both alike: evaluation then gets training's statistics."
            raise JobError(f"The policy trains inside {name}, which eval_env lacks. {advice}")


class WrapperWatch:
    """Watches the wrappers of a new environment while it plays."""

    def __init__(self, env: PyEnvironment) -> None:
        self._stacks = stacks_of(env)
        self._watched = [
            _WatchedWrapper(stack, wrapper, inner)
            for stack in reversed(self._stacks)
            for inner, wrapper in itertools.pairwise(reversed(stack))
            if not layers.is_ours(wrapper)
            and (_may_learn(wrapper) or not is_training_only(wrapper))
        ]
        self._transforms = [
            _WatchedTransform(wrapper, normalizer)
            for wrapper in itertools.chain(*self._stacks)
            if type(wrapper) in _REWARD_TRANSFORMS
            and layers.own_attribute(wrapper, "training_only") is None
            and (normalizer := reward_normalizer_in(wrapper)) is not None
        ]
        self._policy_wrappers = [statistics.PolicyWrappers(stack) for stack in self._stacks]
        if env.batched:
            wrap_rows(env, lambda row, _: row)  # Makes the batch look up the rows' patched `step`.

    def findings(self, play_again: Callable[[], object]) -> dict[str, Nest]:
        """What the steps so far have shown. It may call `play_again` to repeat those steps.

        fault          what is wrong with one of the wrappers; empty if nothing
        doubt          a fault, or a possible one, that stops a new run but not a stored one
        learners       the names of the policy's wrappers that carry state across episodes
        normalizers    those of the learners whose state was seen to change the observations
        training_only  the names of the wrappers that evaluation leaves out
        is_foldable    whether the only learner is a normaliser whose output the policy sees
        follower       the name of a wrapper that may change that normaliser's output, or empty
        """
        fault, declared = "", set[str]()
        for state in [wrappers.get_state() for wrappers in self._policy_wrappers]:
            declared |= {name.partition("#")[0] for name in state if "statistics" in state[name]}
            try:
                statistics.require_plain_data(state)
            except statistics.StatisticsError as error:
                fault = str(error)
        changing = [x for x in self._watched if x.changes_observations or x.name in declared]
        suspects = [
            x for x in changing if _may_learn(x.wrapper) or not layers.is_bundled(x.wrapper)
        ]
        before = [watched.start_over() for watched in suspects]
        if suspects:
            play_again()
        carrying, normalizers, doubts = [], [], []
        for watched, (outputs, old_state) in zip(suspects, before, strict=True):
            new_outputs, new_state = watched.start_over()
            adapts = outputs != new_outputs
            if is_training_only(watched.wrapper):
                if adapts and not _declares_none(watched.wrapper):
                    doubts.append(_LEARNS_FOR_TRAINING.format(watched.name))
            elif adapts or old_state != new_state or watched.name in declared:
                carrying.append(watched)
                if not watched.is_part_of_policy:
                    doubts.append(_UNDECLARED.format(watched.name))
                    if adapts:
                        fault = fault or doubts[-1]
                elif adapts and not _declares_none(watched.wrapper):
                    normalizers.append(watched.name)
        everything = [layer for stack in reversed(self._stacks) for layer in reversed(stack)]
        is_normalized = len(carrying) == 1 and type(carrying[0].wrapper) in statistics.NORMALIZERS
        follower = _follower(carrying[0].wrapper, everything, changing) if is_normalized else ""
        return {
            "fault": fault,
            "doubt": next(itertools.chain(doubts, self._faults_of_scores()), ""),
            "learners": [x.name for x in carrying if x.is_part_of_policy],
            "normalizers": normalizers,
            "training_only": [type(x).__name__ for x in everything if is_training_only(x)],
            "is_foldable": is_normalized and not follower,
            "follower": follower,
        }

    def _faults_of_scores(self) -> Iterator[str]:
        for transform in self._transforms:
            if transform.changes_raw_rewards():
                yield _TRANSFORMS_NORMALIZED.format(transform.name)
        for stack in self._stacks:
            from_game = itertools.dropwhile(lambda layer: not layers.is_game(layer), stack)
            for wrapper in filter(is_training_only, from_game):
                yield _WITHIN_GAME.format(type(wrapper).__name__)


def _may_learn(wrapper: Any) -> bool:
    """Whether the wrapper is part of the policy, or would be if it were not training-only."""
    is_observation_wrapper = isinstance(wrapper, statistics.OBSERVATION_WRAPPERS)
    return is_observation_wrapper or statistics.declares_statistics(wrapper)


def _declares_none(wrapper: Any) -> bool:
    return statistics.declares_statistics(wrapper) and wrapper.get_statistics() is None


def _follower(normalizer: Any, inside_out: list[Any], changing: list["_WatchedWrapper"]) -> str:
    """Names the first wrapper outside `normalizer` that may change observations in evaluation."""
    _, *outside = itertools.dropwhile(lambda layer: layer is not normalizer, inside_out)
    for layer in itertools.filterfalse(is_training_only, outside):
        if isinstance(layer, _CHANGE_OBSERVATIONS) or any(x.wrapper is layer for x in changing):
            return type(layer).__name__
    return ""


class _WatchedTransform:
    """Keeps the raw rewards that evaluation would hand to a `TransformReward`."""

    def __init__(self, wrapper: Any, normalizer: Any) -> None:
        self.name, self._function = type(wrapper).__name__, wrapper.func
        self._rewards: list[Any] = []
        vars(normalizer.env)["step"] = with_result_hook(
            normalizer.env.step, lambda result: self._rewards.append(nest.copy(result[1]))
        )

    def changes_raw_rewards(self) -> bool:
        return not all(np.allclose(self._function(nest.copy(x)), x) for x in self._rewards)


class _WatchedWrapper:
    """Records a wrapper's observations. After `start_over` it is fed its first inputs again."""

    def __init__(self, stack: list[Any], wrapper: Any, inner: Any) -> None:
        self.wrapper, self.name, self.changes_observations = wrapper, type(wrapper).__name__, False
        self.is_part_of_policy = statistics.is_part_of_policy(wrapper)
        self._inputs: list[Any] = []
        self._outputs: list[int] = []
        self._calls = 0
        for method in "reset", "step":
            vars(inner)[method] = _with_result_mapped(
                getattr(inner, method), self._record_or_replay_input
            )
            vars(wrapper)[method] = _with_result_mapped(
                getattr(wrapper, method), self._record_output
            )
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


def _with_result_mapped(
    method: Callable[..., Any], hook: Callable[[Any], Any]
) -> Callable[..., Any]:
    return lambda *arguments, **keywords: hook(method(*arguments, **keywords))


def _observation_checksum(result: Nest) -> int:
    """A checksum of the observation in a time step, or in the result of a Gym-style call."""
    is_tuple = type(result) is tuple and len(result) > 1
    observation = result[0] if is_tuple else getattr(result, "observation", result)
    leaves = map(np.asarray, nest.flatten(observation))
    return checksum([x.astype(np.float32) if x.dtype.kind in "biuf" else 0 for x in leaves], {})
