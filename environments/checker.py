"""Finds the mistakes that environments tend to have, and says how to fix each."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple
from unittest import mock

import numpy as np

from .._runtime import checked_count, configurable
from .._runtime.blame import describe
from ..specs import Array, Nest, SpecError, array_spec, nest
from ..trajectories import StepType, TimeStep
from ._adapt import adapt
from ._core.pass_through import ForeignPyEnvironment
from ._core.random_play import RandomPlay
from ._core.seeding import try_seed
from ._dm_env.adapter import DmEnvironment
from ._gymnasium.adapter import GymnasiumEnvironment
from ._gymnasium.envpool import is_envpool
from .batched_py_environment import BatchedPyEnvironment
from .py_environment import PyEnvironment
from .wrappers.base import PyEnvironmentBaseWrapper

__all__ = ["Problem", "check_environment"]

Kind = Literal["spec", "non-finite", "protocol", "reused array", "seed", "exception"]

_FIXES: dict[Kind, str] = {
    "spec": "Return values of the declared structure, shape, dtype and bounds, or change the spec.",
    "non-finite": "Clip the value, or end the episode before the simulation diverges.",
    "protocol": (
        "Return restart() from a reset and only then, with reward 0; end each episode with "
        "termination() or truncation(); keep discounts from 0 to 1."
    ),
    "reused array": (
        "Return a copy. Drivetrain makes its own, but other code that keeps the array will see it "
        "change."
    ),
    "seed": (
        "Draw all randomness from one generator that seed() replaces (in Gymnasium: np_random, "
        "after super().reset(seed=seed)), and keep nothing else from earlier episodes."
    ),
    "exception": (
        "Mend the code that raised. The environment must take any action within its spec, or mask "
        "those it cannot."
    ),
}
_MASK_FIX = "Keep a mask's size, and allow a value of every element until the episode has ended."
_PORT_FIX = "Write both reset() and step() as Gymnasium does."


class Problem(NamedTuple):
    """One mistake: its kind, what was seen, and what to do about it."""

    kind: Kind
    finding: str
    fix: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.finding}\n  Fix: {self.fix}"


@configurable
def check_environment(env: Any, *, num_steps: int = 1000, seed: int = 0) -> list[Problem]:
    """Plays the same random actions twice from the same seed, and returns what was wrong.

    Args:
        env: Ours, TF-Agents', Gymnasium's or dm_env's. It is reset and stepped, but not closed. If
            it has `action_masks()`, or an "action_mask" in its observations or infos, only allowed
            actions are played.
        num_steps: The length of each play.
        seed: For the environment and the actions.

    Returns:
        The first sighting of each problem. One that stops the play can hide others.
    """
    adapted = adapt(env)
    check = _Check(adapted, checked_count("num_steps", num_steps), seed)
    with contextlib.ExitStack() as stack:
        for source in _sources(adapted):
            spec = array_spec.as_array_specs(source.observation_spec())
            stack.enter_context(_watching(source, functools.partial(check.inspect_raw, spec, [])))
        first = check.play()
    can_replay = not is_envpool(env)  # A pool takes its seed once, when it is made.
    if first is not None and can_replay and (second := check.play()) is not None:
        check.compare(first, second)
    return list(check.problems.values())


class _Check:
    def __init__(self, env: PyEnvironment, num_steps: int, seed: int) -> None:
        self.problems: dict[tuple[Kind, str], Problem] = {}
        self._env, self._num_steps, self._seed = env, num_steps, seed
        self._spec = array_spec.as_array_specs(env.observation_spec())
        self._time = 0
        self._takes_seed = True

    def _report(self, kind: Kind, subject: str, finding: str) -> None:
        fix = _PORT_FIX if subject.endswith("()") else _FIXES[kind]
        fix = _MASK_FIX if subject == "action mask" else fix
        problem = Problem(kind, f"At step {self._time}, {finding}", fix)
        self.problems.setdefault((kind, subject), problem)

    def play(self) -> list[TimeStep] | None:
        """The time steps of one play, or `None` if an error ended it."""
        env, self._time = self._env, 0
        policy = RandomPlay(env, self._seed)
        try:
            self._takes_seed = try_seed(env, self._seed)
            steps = [self._inspect(env.reset())]
            while self._time < self._num_steps:
                self._time += 1
                steps.append(self._inspect(env.step(policy.action(steps[-1]).action)))
        except SpecError as error:
            kind: Kind = "non-finite" if "finite" in error.expected else "spec"
            is_protocol = error.path in ("step_type", "time step") or (
                error.path == "discount" and "0 to 1" in error.expected
            )
            self._report("protocol" if is_protocol else kind, error.path, str(error))
        except Exception as error:
            self._report("exception", "", f"it raised {describe(error)}")
        else:
            return steps
        return None

    def _inspect(self, time_step: TimeStep) -> TimeStep:
        """Looks for what the step protocol's own guard lets through."""
        values = nest.structure(self._spec).flatten_up_to(time_step.observation)
        for (path, spec), leaf in zip(self._named_specs, values, strict=True):
            value = np.asarray(leaf)
            if array_spec.is_continuous(spec) and not np.isfinite(value).all():
                index, place = _first_of(~np.isfinite(value), path)
                self._report("non-finite", path, f"{place} holds {value[index]}.")
            elif array_spec.is_bounded(spec):
                outside = (value < spec.minimum) | (value > spec.maximum)
                if outside.any():
                    index, place = _first_of(outside, path)
                    low, high = (
                        np.broadcast_to(x, value.shape)[index] for x in (spec.minimum, spec.maximum)
                    )
                    bounds = f"the bounds {low!s} to {high!s}"
                    finding = f"{place} holds {value[index]!s}, outside {bounds}."
                    self._report("spec", f"bounds of {path}", finding)
        if np.any((time_step.discount < 0) | (time_step.discount > 1)):
            self._report("protocol", "discount", f"the discount is {time_step.discount}.")
        return time_step

    @functools.cached_property
    def _named_specs(self) -> list[tuple[str, Nest]]:
        return nest.named_leaves(self._spec, "observation")

    def inspect_raw(self, specs: Nest, lent: list[tuple[str, Array, Array]], result: Any) -> None:
        """Looks for what copying and casting would hide, in a result of the user's own code.

        `specs` describe its observations; `lent` keeps its latest arrays, with paths and copies.
        """
        for path, array, copy in lent:
            if array.tobytes() != copy.tobytes():
                self._report("reused array", path, f"the {path} returned earlier has changed.")
        is_gym = type(result) is tuple and len(result) >= 2
        observation = result[0] if is_gym else getattr(result, "observation", result)
        named = nest.named_leaves(observation, "observation")
        arrays = [(path, x, x.copy()) for path, x in named if isinstance(x, np.ndarray)]
        lent[:] = lent[-4 * len(arrays) :] + arrays
        declared = {path: spec.dtype for path, spec in nest.named_leaves(specs, "observation")}
        for path, array, _ in arrays:
            if array.dtype != declared.get(path, array.dtype):
                finding = f"{path} is {array.dtype}, but its spec says {declared[path]}."
                self._report("spec", f"dtype of {path}", finding)
        if isinstance(result, TimeStep) and np.all(result.step_type == StepType.FIRST):
            rewarded = any(np.any(reward) for reward in nest.flatten(result.reward))
            if rewarded or np.any(result.discount != 1):
                finding = f"FIRST has reward {result.reward} and discount {result.discount}."
                self._report("protocol", "FIRST", finding)

    def compare(self, first: list[TimeStep], second: list[TimeStep]) -> None:
        """Reports the first step at which two plays part."""
        for time, pair in enumerate(zip(first, second, strict=True)):
            self._time = time
            if not nest.equal(*pair):
                cause = "the same seed" if self._takes_seed else "no seed() to call"
                finding = f"two plays with the same actions and {cause} gave different data."
                self._report("seed", "", finding)
                return


def _first_of(faults: Array, path: str) -> tuple[tuple[int, ...], str]:
    """The index of the first true element, and `path` with that index."""
    index = np.argwhere(faults)[0].tolist()
    return tuple(index), f"{path}{index or ''}"


def _sources(env: PyEnvironment) -> Iterator[PyEnvironment]:
    """The innermost environments that we can watch."""
    if isinstance(env, PyEnvironmentBaseWrapper):
        yield from _sources(env._env)
    elif isinstance(env, BatchedPyEnvironment):
        for row in env.envs:
            yield from _sources(row)
    else:
        yield env


def _own_methods(env: Any) -> list[tuple[Any, str]]:
    """The attributes through which `env` calls the reset and the step that the user wrote."""
    if isinstance(env, GymnasiumEnvironment):
        return [(env.gym, "reset"), (env._stepper.inner, "step")]
    if isinstance(env, DmEnvironment | ForeignPyEnvironment):
        return [(env._env, "reset"), (env._env, "step")]
    if hasattr(type(env), "gym"):
        return [(env.gym, "reset"), (env.gym, "step")]
    return [(env, "_reset"), (env, "_step")]


@contextlib.contextmanager
def _watching(source: PyEnvironment, inspect: Callable[[Any], None]) -> Iterator[None]:
    """Shows `inspect` each result of the source's reset and step."""

    def watched(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            result = method(*arguments, **keywords)
            inspect(result)
            return result

        return call

    with contextlib.ExitStack() as stack:
        for owner, name in _own_methods(source):
            stack.enter_context(mock.patch.object(owner, name, watched(getattr(owner, name))))
        yield
