"""What a run records about its task, its agent and its machine, and how two such records differ."""

import contextlib
import dataclasses
import math
import platform
import sys
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from ... import __version__
from ..._runtime import machine
from ...agents.agent import ScheduledAgent
from ...specs import Array, Nest, nest
from . import source_code, trial

_PACKAGES = "numpy", "tensorflow", "keras", "gymnasium", "mujoco"
_PROGRESS = 0.0, 0.25, 0.5, 0.75, 1.0
_TOLERANCE = 1e-4


@dataclasses.dataclass(frozen=True)
class Identity:
    """A run's code, behaviour and versions. A comparison skips the fields that either run lacks.

    Attributes:
        code: Checksums of the user's source, by the name of the module or the definition.
        episode: What the environment played in a `trial`.
        tables: A checksum of each array, table and long list that the environment only reads.
        repeats: Whether a second environment played the same.
        draws_globally: Whether they drew from `np.random` or `random`.
        learners: The wrappers that are part of the policy and were seen to carry state over.
        is_foldable: Whether an export can hold their statistics.
        follower: The wrapper that rules that out, as it lies outside the normaliser; or empty.
        schedules: The values of each of the agent's schedules, at a few fixed points.
        first_weights: A summary of each array of floats in the new agent's state.
        versions: Those of Python and the packages, and the kind of processor.
        held_out: The fields of the identity of a job's `eval_env`, if it has one.
        data: A checksum of the job's `data`, if it has any.
    """

    code: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    episode: dict[str, Array] | None = None
    tables: dict[str, int] = dataclasses.field(default_factory=dict)
    repeats: bool = False
    draws_globally: bool = False
    learners: list[str] | None = None
    is_foldable: bool = False
    follower: str = ""
    schedules: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    first_weights: Array | None = None
    versions: dict[str, str] = dataclasses.field(default_factory=dict)
    held_out: dict[str, Any] | None = None
    data: int | None = None

    @classmethod
    def of(
        cls, examined: dict[str, Nest], parts: Iterable[Any], agent: Any = None, state: Nest = None
    ) -> Self:
        """That of a job.

        Args:
            examined: A result of `trial.examine`.
            parts: The functions and objects that the job was given.
            agent: As it was built, with its `state`.
        """
        schedules = agent.schedules if isinstance(agent, ScheduledAgent) else {}
        return cls(
            code=examined.get("code", {}) | source_code.checksums_of([*parts, agent]),
            episode=examined.get("episode"),
            tables=examined.get("tables", {}),
            repeats=examined.get("repeats", False),
            draws_globally=examined.get("draws_globally", False),
            learners=examined.get("learners"),
            is_foldable=examined.get("is_foldable", False),
            follower=examined.get("follower", ""),
            schedules={x: [_value(schedules[x], at) for at in _PROGRESS] for x in schedules},
            first_weights=summary_of(state),
            versions=examined.get("versions", {}) | _versions(),
            held_out=examined.get("held_out"),
        )

    def changed_code(self, now: Self) -> list[str]:
        """The names of the modules and definitions that differ."""
        if self.versions.get("Python") != now.versions.get("Python"):  # It parses differently.
            return []
        return [name for name, sums in self.code.items() if now.code.get(name, sums) != sums]

    def changed_episode(self, now: Self) -> str | None:
        """What the environment first does differently: empty if nothing, `None` if unknown."""
        if not (self.repeats and now.repeats and self.episode and now.episode):
            return None
        return trial.difference(self.episode, now.episode)

    def changed_tables(self, now: Self) -> list[str]:
        """The places of the tables that differ. Another machine may round them otherwise."""
        differing = [
            name for name, total in self.tables.items() if now.tables.get(name, total) != total
        ]
        return [] if self.changed_versions(now) else differing

    def changed_held_out(self, now: Self) -> list[str]:
        """A sentence for each way in which the `eval_env` differs."""
        if self.held_out is None or now.held_out is None:
            return []
        old, new = type(self)(**self.held_out), type(self)(**now.held_out)
        changes = [f"The source of {name} has changed." for name in old.changed_code(new)]
        if difference := old.changed_episode(new):
            changes.append(f"eval_env behaves differently, first in {difference}.")
        return changes + [f"In eval_env, {x} holds other data." for x in old.changed_tables(new)]

    def changed_schedules(self, now: Self) -> list[str]:
        """The names of the agent's schedules that differ."""
        return [
            name
            for name, values in self.schedules.items()
            if not np.allclose(values, now.schedules.get(name, values), atol=0, equal_nan=True)
        ]

    def changed_versions(self, now: Self) -> list[str]:
        """A phrase for each package that differs, and for the processor."""
        return [
            f"{name} was {version} and is {now.versions[name]}"
            for name, version in self.versions.items()
            if now.versions.get(name, version) != version
        ]


def _versions() -> dict[str, str]:
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in _PACKAGES}
    return {name: str(version) for name, version in found.items() if version} | {
        "drivetrain": __version__,
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "the processor": machine.processor() + " with a GPU" * machine.uses_gpu(),
        "TF_ENABLE_ONEDNN_OPTS": machine.onednn_setting(),
    }


def _value(schedule: Callable[[float], float], progress: float) -> float:
    with contextlib.suppress(ArithmeticError, ValueError):  # A job may never come this far.
        return float(schedule(progress))
    return math.nan


def summary_of(state: Nest) -> Array:
    """`[arrays, 2]`: the norm of each array of floats, and its product with a fixed vector."""
    rows = []
    for leaf in nest.flatten(state):
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f":
            sample = np.nan_to_num(leaf.reshape(-1)[:: leaf.size // 2**16 + 1].astype(np.float64))
            rows.append((np.linalg.norm(sample), sample @ np.cos(np.arange(sample.size))))
    return np.array(rows).reshape(-1, 2)


def differing_arrays(one: Array, other: Array) -> Array:
    """The mask of the rows of two summaries that differ by more than rounding."""
    return np.asarray(abs(one - other).max(axis=1) > _TOLERANCE * np.maximum(one, other)[:, 0])
