"""Plays a short, fixed sequence of steps in an environment, to see how it behaves."""

import contextlib
import functools
import inspect
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._runtime.randomness import OwnGlobalGenerators
from ..._runtime.user_code import package_of
from ...environments._adapt import adapt
from ...environments._core import masks
from ...environments._core.random_play import RandomPlay
from ...environments._core.seeding import try_seed
from ...environments._recovery.built_objects import BuiltObjects
from ...environments._recovery.job_rows import hidden_row_maker, stacks_of
from ...environments._recovery.single_row import GuestRow
from ...environments.py_environment import PyEnvironment
from ...environments.wrappers import ActionRepeat
from ...specs import Array, Nest, nest
from ...trajectories import TimeStep
from . import source_code
from .wrapper_roles import WrapperWatch

SEED = 2**20
"""The trial's seed. It is the same in every run, so that runs can be compared with each other."""

_MIN_STEPS, _MAX_STEPS = 128, 1000
_WAIT_SECONDS = 1  # How long a trial plays on in the hope of seeing an episode end.
_MAX_COLUMNS = 32
_ROUNDING_TOLERANCE = 1e-5  # As a share of a column's largest value.
_MAX_ERROR_GROWTH = 100  # How much one step may magnify the earlier differences.
HIDDEN = (
    "The wrapper {} is inside a batch whose rows the job cannot reach, so the scores would be "
    "wrong. Have env give one environment, and set num_envs and num_workers."
)

Builder = Callable[[], PyEnvironment]


def examine(build: Builder) -> dict[str, Nest]:
    """Plays the trial in two environments from `build`. Any key of the result may be missing.

    episode         the actions, and the observations, rewards and endings that they led to
    repeats         whether both played it alike
    draws_globally  whether they draw from `np.random` or `random`
    offers_mask     whether they give an action mask
    skips_infos     whether a wrapper takes several steps, and passes on only the last one's info
    code            the checksums of the source of their layers, and of what those call
    versions        the versions of their layers' packages
    tables          a checksum of each table that both are built with, and that playing leaves alone
    fault and more  see `WrapperWatch.findings`

    An error ends the trial early and is suppressed: the job will hit it again and report it.
    """
    found: dict[str, Nest] = {}
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        with OwnGlobalGenerators(SEED), build() as env:
            layers = [layer for stack in stacks_of(env) for layer in stack]
            reached = [x for built in _built(env) for x in built.known.values() if _is_code(x)]
            found["code"] = source_code.checksums_of(layers + reached)
            found["skips_infos"] = any(isinstance(layer, ActionRepeat) for layer in layers)
            found["versions"] = _versions(layers)
            tables = _tables(env)
            with (generators := OwnGlobalGenerators(SEED)):
                episode = _play(env, watch=functools.partial(_note_mask, masks.reader(env), found))
            steps = len(episode["reward"]) - 1
        with OwnGlobalGenerators(SEED), build() as env:
            watch = WrapperWatch(env)
            with OwnGlobalGenerators(SEED):
                repeats = not difference(episode, _play(env, steps))
            found |= {"episode": episode, "repeats": repeats, "tables": dict(tables & _tables(env))}
            found["draws_globally"] = generators.have_moved()
            found |= _findings(watch, env, steps)
            make_row = hidden_row_maker(env)
        if make_row:
            with OwnGlobalGenerators(SEED), adapt(make_row()) as row:
                watch = WrapperWatch(row)
                try_seed(row, SEED)
                _play(row, _MIN_STEPS)
                hidden = _findings(watch, row, _MIN_STEPS)
            faults = map(HIDDEN.format, hidden["learners"] + hidden["training_only"])
            found["fault"] = found["fault"] or hidden["fault"] or next(faults, "")
            found["normalizers"] += hidden["normalizers"]
    return found


def _note_mask(
    read: Callable[[TimeStep], list[Nest | None]], found: dict[str, Nest], time_step: TimeStep
) -> None:
    if not found.get("offers_mask"):
        found["offers_mask"] = any(mask is not None for mask in read(time_step))


def _findings(watch: WrapperWatch, env: PyEnvironment, steps: int) -> dict[str, Nest]:
    with OwnGlobalGenerators(SEED):
        return watch.findings(lambda: (try_seed(env, SEED), _play(env, steps)))


def _built(env: PyEnvironment) -> list[BuiltObjects]:
    return [x.built for stack in stacks_of(env) for x in stack if isinstance(x, GuestRow)]


def _is_code(thing: object) -> bool:
    return inspect.isfunction(thing) or inspect.isclass(thing)


def _tables(env: PyEnvironment) -> set[tuple[str, int]]:
    return {pair for built in _built(env) for pair in built.tables().items()}


def _versions(layers: list[Any]) -> dict[str, str]:
    names = {package_of(kind) for layer in layers for kind in type(layer).__mro__}
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in names}
    return {name: version for name, version in versions.items() if isinstance(version, str)}


def _play(
    env: PyEnvironment, count: int | None = None, watch: Callable[[TimeStep], None] | None = None
) -> dict[str, Array]:
    """Plays random actions. Returns a `[steps, columns]` table for each part of the episode.

    Row t of "action" led to row t of the other tables. Without a `count` of steps, it tries to
    reach the end of an episode, where much of the reward may lie.
    """
    policy, deadline, has_ended = RandomPlay(env, SEED), time.monotonic() + _WAIT_SECONDS, False
    actions, steps = list[Nest](), [env.reset()]
    while len(actions) < (count or _MAX_STEPS):
        if watch is not None:
            watch(steps[-1])
        actions.append(policy.action(steps[-1]).action)
        step = env.step(actions[-1])
        has_ended |= bool(np.any(step.is_last()))
        steps.append(step)
        if not count and len(actions) >= _MIN_STEPS and (has_ended or time.monotonic() > deadline):
            break
    parts = {
        "action": [actions[0], *actions],
        "observation": [x.observation for x in steps],
        "reward": [x.reward for x in steps],
        "end of the episode": [(x.step_type, x.discount) for x in steps],
    }
    return {name: np.stack(list(map(_columns, rows))) for name, rows in parts.items()}


def _columns(value: Nest) -> Array:
    """The numbers in a nest. A large array, such as an image, gives the sums of equal pieces."""
    columns = [np.zeros(0)]
    for leaf in map(np.ravel, nest.flatten(value)):
        if leaf.dtype.kind in "biuf" and leaf.size:
            starts = np.arange(0, leaf.size, -(-leaf.size // _MAX_COLUMNS))
            columns.append(np.add.reduceat(np.nan_to_num(leaf.astype(np.float64)), starts))
    return np.concatenate(columns).astype(np.float32)


def difference(one: dict[str, Array], other: dict[str, Array]) -> str:
    """What first differs between two played episodes by more than rounding; empty if nothing.

    Rounding errors start small and grow step by step, while a changed task differs abruptly.
    """
    errors = {}
    for name in one:
        steps = min(len(one[name]), len(other[name]))
        old, new = (np.nan_to_num(x[name][:steps]).astype(float) for x in (one, other))
        if old.shape != new.shape:
            return f"the size of its {name}"
        scale = np.maximum(abs(old), abs(new)).max(axis=0, initial=1e-30)
        errors[name] = (abs(old - new) / scale).max(axis=1, initial=0)
    earlier = 0.0
    for step, row in enumerate(zip(*errors.values(), strict=True)):
        for name, error in zip(errors, row, strict=True):
            if error > _ROUNDING_TOLERANCE + _MAX_ERROR_GROWTH * earlier:
                return f"its {name} at step {step}"
        earlier = max(earlier, *row)
    return ""
