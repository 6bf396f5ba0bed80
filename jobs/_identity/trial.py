"""Plays a short, fixed sequence of steps in an environment, to see how it behaves."""

import contextlib
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._runtime.randomness import OwnGlobalGenerators
from ..._runtime.user_code import package_of
from ...environments._core.random_play import RandomPlay
from ...environments._core.seeding import try_seed
from ...environments._recovery.job_rows import stacks_of
from ...environments.py_environment import PyEnvironment
from ...specs import Array, Nest, nest
from . import source_code
from .wrapper_roles import WrapperWatch

SEED = 2**20
"""The same in every run, so that runs can be compared with each other."""

_STEPS = 128
_MOST_COLUMNS = 32
_ROUNDING = 1e-5  # As a share of a column's largest value.
_GROWTH = 100  # How much one step may magnify the earlier differences.

Builder = Callable[[], PyEnvironment]


def examine(build: Builder) -> dict[str, Nest]:
    """What two environments from `build` show when they play. Any key may be missing.

    episode         the actions, and the observations, rewards and endings that they led to
    repeats         whether both played it alike
    draws_globally  whether they draw from `np.random` or `random`
    code            the checksums of their layers' source
    versions        those of their layers' packages
    fault           what is wrong with a wrapper

    An error ends this early, and is left for the job to meet and report.
    """
    found: dict[str, Nest] = {}
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        with OwnGlobalGenerators(SEED), build() as env:
            layers = [layer for stack in stacks_of(env) for layer in stack]
            found["code"], found["versions"] = source_code.checksums_of(layers), _versions(layers)
            with (generators := OwnGlobalGenerators(SEED)):
                episode = _play(env)
        with OwnGlobalGenerators(SEED), build() as env:
            watch = WrapperWatch(env)
            with OwnGlobalGenerators(SEED):
                repeats = not difference(episode, _play(env))
            found |= {"episode": episode, "repeats": repeats}
            found["draws_globally"] = generators.have_moved()
            with OwnGlobalGenerators(SEED):
                found["fault"] = watch.fault(lambda: (try_seed(env, SEED), _play(env)))
    return found


def _versions(layers: list[Any]) -> dict[str, str]:
    names = {package_of(kind) for layer in layers for kind in type(layer).__mro__}
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in names}
    return {name: version for name, version in versions.items() if isinstance(version, str)}


def _play(env: PyEnvironment) -> dict[str, Array]:
    """A table `[steps, columns]` for each part. Row t of "action" led to row t of the others."""
    policy, time_step = RandomPlay(env, SEED), env.reset()
    actions, steps = [], [time_step]
    for _ in range(_STEPS):
        actions.append(policy.action(steps[-1]).action)
        steps.append(env.step(actions[-1]))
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
            starts = np.arange(0, leaf.size, -(-leaf.size // _MOST_COLUMNS))
            columns.append(np.add.reduceat(np.nan_to_num(leaf.astype(np.float64)), starts))
    return np.concatenate(columns).astype(np.float32)


def difference(one: dict[str, Array], other: dict[str, Array]) -> str:
    """What first differs between two played episodes by more than rounding; empty if nothing.

    Another processor's rounding starts small and grows step by step. A changed task jumps.
    """
    errors = {}
    for name in one:
        old, new = np.nan_to_num(one[name]).astype(float), np.nan_to_num(other[name]).astype(float)
        if old.shape != new.shape:
            return f"the size of its {name}"
        scale = np.maximum(abs(old), abs(new)).max(axis=0, initial=1e-30)
        errors[name] = (abs(old - new) / scale).max(axis=1, initial=0)
    earlier = 0.0
    for step, row in enumerate(zip(*errors.values(), strict=True)):
        for name, error in zip(errors, row, strict=True):
            if error > _ROUNDING + _GROWTH * earlier:
                return f"its {name} at step {step}"
        earlier = max(earlier, *row)
    return ""
