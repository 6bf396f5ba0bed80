"""Reads a whole recording, for its statistics and for breaks of the step protocol."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..specs import Array, BoundedArraySpec, Leaf, nest
from ..specs.array_spec import dtype_limits
from ..trajectories import Trajectory
from ._format import features
from ._format.layout import Steps
from .errors import RecordingError
from .recording import Recording

__all__ = ["Audit", "audit"]


@dataclasses.dataclass
class Problem:
    """One kind of fault in one field, described where it first appears.

    Attributes:
        kind: "shard", "empty", "flags", "not finite", "discount" or "bounds".
        message: The place, and what is wrong there.
        episodes: How many episodes it affects.
    """

    kind: str
    message: str
    episodes: int = 1


class Audit(NamedTuple):
    """What was found in the N episodes that could be read.

    Attributes:
        problems: Empty if the recording is sound.
        lengths: `[N]`.
        terminated: Bool `[N]`; the others were truncated.
        returns: Float64 `[N, ...]` for each leaf of the reward, by its path.
    """

    problems: list[Problem]
    lengths: Array
    terminated: Array
    returns: dict[str, Array]


class _Break(NamedTuple):
    kind: str
    field: str
    step: int
    detail: str


def audit(recording: Recording) -> Audit:
    """Checks every episode. A shard that cannot be read is one more problem, and no error."""
    spec = recording.data_spec
    problems: dict[tuple[str, str], Problem] = {}
    lengths, terminated = [], []
    returns: dict[str, list[Leaf]] = {p: [] for p, _ in nest.named_leaves(spec.reward, "reward")}
    first = 0
    for shard in recording.shards:
        try:
            for index, steps in enumerate(recording.rlds_episodes(shards=[shard]), first):
                for kind, field, step, detail in _breaks(steps, spec):
                    message = f"episode {index}, step {step}: {field} {detail}."
                    problems.setdefault((kind, field), Problem(kind, message, 0)).episodes += 1
                lengths.append(steps.length)
                terminated.append(steps.is_terminal[-1:].any())
                for totals, rewards in zip(
                    returns.values(), nest.flatten(steps.reward), strict=True
                ):
                    with np.errstate(invalid="ignore"):
                        totals.append(rewards[:-1].sum(0, np.float64))
        except RecordingError as error:
            problems["shard", shard.file] = Problem("shard", str(error), shard.episodes)
        first += shard.episodes
    return Audit(
        list(problems.values()),
        np.array(lengths, np.int64),
        np.array(terminated, bool),
        {path: np.array(totals, np.float64) for path, totals in returns.items()},
    )


def _breaks(steps: Steps, spec: Trajectory) -> Iterator[_Break]:
    """The first break of each kind in each field of one episode."""
    if steps.length < 1:
        yield _Break("empty", "the episode", 0, "has no action")
        return
    time = np.arange(steps.length + 1)
    is_last, discount = time == steps.length, steps.discount[:-1]
    for name, expected, rule in (
        ("is_first", time == 0, "on the first step"),
        ("is_last", is_last, "on the last step"),
        ("is_terminal", is_last & (discount[-1] == 0), "on a last step after a discount of 0"),
    ):
        flags = getattr(steps, name)
        yield from _first("flags", name, flags, flags != expected, f"but belongs {rule} only")
    in_range = (discount >= 0) & (discount <= 1)
    yield from _first("discount", "discount", discount, ~in_range, "outside 0 to 1")
    for name in ("observation", "action", "reward"):
        leaves = nest.named_leaves(getattr(steps, name), name)
        for (path, leaf), leaf_spec in zip(leaves, nest.flatten(getattr(spec, name)), strict=True):
            values = leaf if name == "observation" else leaf[:-1]
            yield from _bad_values(path, values, leaf_spec, may_be_infinite=name != "reward")


def _bad_values(path: str, values: Array, spec: Leaf, may_be_infinite: bool) -> Iterator[_Break]:
    if features.is_string(spec):
        return
    bad = np.isnan(values) if may_be_infinite else ~np.isfinite(values)
    yield from _first("not finite", path, values, bad, "not a finite number")
    if isinstance(spec, BoundedArraySpec):
        lowest, highest = dtype_limits(spec.dtype)  # A bound at the dtype's limit stands for none.
        below = (values < spec.minimum) & (spec.minimum != lowest)
        above = (values > spec.maximum) & (spec.maximum != highest)
        yield from _first("bounds", path, values, below | above, "outside its spec's bounds")


def _first(kind: str, field: str, values: Array, bad: Array, why: str) -> Iterator[_Break]:
    if bad.any():
        index = np.unravel_index(bad.argmax(), bad.shape)
        yield _Break(kind, field, int(index[0]), f"holds {values[index]!s}, {why}")
