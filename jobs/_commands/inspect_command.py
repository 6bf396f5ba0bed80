"""Shows a recording's specs, counts and returns, and audits it.

Usage: drivetrain inspect DIRECTORY

The exit status is 1 if a shard is damaged or the data breaks the step protocol.
"""

from collections.abc import Iterator

import numpy as np
from absl import flags as absl_flags

from ...recordings.audit import Audit, audit
from ...recordings.recording import Recording
from ...specs import Array, ArraySpec, BoundedArraySpec, nest
from ...specs.array_spec import dtype_limits, is_continuous
from ..errors import JobError
from . import console


def define_flags(flags: absl_flags.FlagValues) -> None:
    """This command has no flags of its own."""


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    """Prints a summary, and then each problem."""
    if len(arguments) != 1:
        raise JobError(f"inspect takes one recording's folder; got {arguments or 'none'}.")
    (directory,) = arguments
    recording = Recording(directory)
    console.announce(f"Auditing {directory}", flags)
    found = audit(recording)
    rows = [*_counts(recording, found), *_statistics(found), *_specs(recording)]
    width = max(len(label) for label, _ in rows)
    for label, text in rows:
        print(f"{label:<{width}}  {text}")
    print()
    for problem in found.problems:
        print(f"{problem.kind} ({_counted(problem.episodes, 'episode')}): {problem.message}")
    if found.problems:
        raise JobError(f"{directory} has {_counted(len(found.problems), 'problem')}.")
    print("No problems.")


def _counts(recording: Recording, found: Audit) -> Iterator[tuple[str, str]]:
    size = sum(shard.bytes for shard in recording.shards)
    shards = _counted(len(recording.shards), "shard")
    yield "format", f"version {recording.version}, {shards}, {size:,} bytes"
    endings = f"{found.terminated.sum():,} terminated, {(~found.terminated).sum():,} truncated"
    if unread := max(0, recording.num_episodes - len(found.lengths)):
        endings += f", {unread:,} unreadable"
    yield "episodes", f"{recording.num_episodes:,}: {endings}"
    yield "steps", f"{recording.num_steps:,}"


def _statistics(found: Audit) -> Iterator[tuple[str, str]]:
    if not len(found.lengths):
        return
    yield "length", _spread(found.lengths)
    for path, returns in found.returns.items():
        for index in np.ndindex(returns.shape[1:]):
            label = "return" + path.removeprefix("reward") + "".join(f"[{i}]" for i in index)
            yield label, _spread(returns[:, *index])


def _spread(values: Array) -> str:
    measures = {"mean": np.mean, "std": np.std, "min": np.min, "median": np.median, "max": np.max}
    with np.errstate(invalid="ignore"):
        return ", ".join(f"{name} {measure(values):.6g}" for name, measure in measures.items())  # type: ignore[operator]


def _specs(recording: Recording) -> Iterator[tuple[str, str]]:
    for field in ("observation", "action", "policy_info", "reward"):
        for path, spec in nest.named_leaves(getattr(recording.data_spec, field), field):
            yield path, f"{spec.dtype} {list(spec.shape)}{_bounds(spec)}"


def _bounds(spec: ArraySpec) -> str:
    if not isinstance(spec, BoundedArraySpec) or 0 in spec.shape:
        return ""
    low, high = spec.minimum.min(), spec.maximum.max()
    if is_continuous(spec):
        lowest, highest = dtype_limits(spec.dtype)
        low, high = -np.inf if low == lowest else low, np.inf if high == highest else high
    return f", within {low!s} to {high!s}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
