"""Turns a flat log, with a row for each step, into a recording."""

import itertools
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from .._runtime import check_flags
from ..environments._gymnasium.spaces import spec_from_space
from ..specs import Array, ArraySpec, BoundedArraySpec, Nest, as_array_specs, nest
from ..specs.array_spec import is_continuous
from ..trajectories import Trajectory
from ..trajectories.time_step import time_step_spec
from ._format.layout import Layout
from ._format.new_folder import new_folder
from ._format.shard_writer import writing_whole
from .recording import Recording

INFERRED = "inferred_observation"
"""The name of a spec that was read off the data, so that its bounds and precision are unknown."""


def from_arrays(
    folder: str | os.PathLike[str],
    observations: Nest,
    actions: Nest,
    rewards: Any,
    terminated: Any,
    truncated: Any,
    next_observations: Nest = None,
    *,
    action_spec: Nest,
    observation_spec: Nest = None,
    drop_last_action: bool = False,
) -> Recording:
    """Writes N steps, in the order in which they were taken, as a recording in a new folder.

    Each argument is an array, a list, or a pandas column or table with N rows; observations and
    actions may be nests of those. Steps after the last end form a truncated episode.

    Args:
        observations: What each action was chosen on.
        rewards: What each action earned.
        terminated: Whether it ended its episode for good. `None` means never.
        truncated: Whether a time limit or the like cut the episode off after it; likewise.
        next_observations: What each action led to. Without them, that is the next row's.
        action_spec: A spec or a Gymnasium space, whose bounds a policy needs.
        observation_spec: Likewise. By default every number counts as a quantity without bounds.
        drop_last_action: Whether to leave out an action that no observation follows, unless it
            terminated. Its observation then ends the episode.
    """
    check_flags(drop_last_action=drop_last_action)
    action_spec = _as_specs(action_spec, "action")
    if observation_spec is None:
        observation_spec = _inferred(observations)
    observation_spec = _as_specs(observation_spec, "observation")
    step_type, reward_spec, discount_spec, _ = time_step_spec(observation_spec)
    reward = _columns(rewards, reward_spec, "rewards", None)["rewards"]
    size = len(reward)
    seen = _columns(observations, observation_spec, "observations", size)
    acted = _columns(actions, action_spec, "actions", size)
    is_terminal = _flags(terminated, "terminated", size)
    ends = is_terminal | _flags(truncated, "truncated", size)
    ends[-1] = True
    for spec, (path, column) in zip(nest.flatten(observation_spec), seen.items(), strict=True):
        _require_fit(column, spec, path, True, within_bounds=not is_continuous(spec))

    # Where an episode's final observation is not known, its last row stands in for it.
    led_to, is_known = seen, np.zeros(size, bool)
    if next_observations is not None:
        led_to = _columns(next_observations, observation_spec, "next_observations", size)
        is_known = ~np.all([_each_row(np.isnan(x), np.all) for x in led_to.values()], axis=0)
        for spec, (path, column) in zip(
            nest.flatten(observation_spec), led_to.items(), strict=True
        ):
            _require_fit(column, spec, path, is_known, within_bounds=not is_continuous(spec))
        follows = _follows(seen, led_to)
        _refuse_false_ends(follows, ends, is_terminal)
        ends |= _unflagged_ends(is_known & ~follows & ~ends)
    is_dropped = ends & ~is_known & ~is_terminal
    if is_dropped.any() and not drop_last_action:
        raise ValueError(
            f"No observation follows the action in row {is_dropped.argmax()}, where an episode is "
            "cut off. Pass next_observations, or drop_last_action=True to leave such actions out."
        )
    for spec, (path, column) in zip(nest.flatten(action_spec), acted.items(), strict=True):
        _require_fit(column, spec, path, ~is_dropped, within_bounds=True)
    _require_fit(reward, reward_spec, "rewards", ~is_dropped, within_bounds=False)
    if is_dropped.all():
        raise ValueError("No action of the log has an observation after it.")

    layout = Layout.of(
        Trajectory(
            step_type, observation_spec, action_spec, (), step_type, reward_spec, discount_spec
        )
    )

    def records() -> Iterator[tuple[bytes, int]]:
        others = [*acted.values(), reward, ~is_terminal]
        dtypes = [spec.dtype for spec in layout.features.values()]
        for start, stop in itertools.pairwise([0, *(np.flatnonzero(ends) + 1).tolist()]):
            last, kept = slice(stop - 1, stop), slice(start, stop - int(is_dropped[stop - 1]))
            if length := kept.stop - start:
                final = (led_to if is_known[stop - 1] else seen).values()
                pairs = zip(seen.values(), final, strict=True)
                leaves = [np.concatenate([x[kept], y[last]]) for x, y in pairs]
                leaves += [column[kept] for column in others]
                cast = [x.astype(dtype) for x, dtype in zip(leaves, dtypes, strict=False)]
                yield layout.encode(cast[: len(seen)], cast[len(seen) :]), length

    with new_folder(folder) as partial, writing_whole(partial, layout) as writer:
        for record in records():
            writer.append(*record)
    return Recording(folder, named_tuples=())


def _as_specs(given: Nest, name: str) -> Nest:
    is_space = isinstance(given, gymnasium.Space)
    return spec_from_space(given, name) if is_space else as_array_specs(given)


def _inferred(observations: Nest) -> Nest:
    if isinstance(observations, Mapping):
        return {key: _inferred(value) for key, value in observations.items()}
    column = _numbers(observations, "observations")
    return ArraySpec(column.shape[1:], column.dtype, INFERRED)


def _numbers(value: Any, path: str) -> Array:
    """An array of numbers. Pandas gives objects for a column of arrays, or one with gaps."""
    try:
        column = np.asarray(value)
        if column.dtype == object:
            gaps = np.asarray(value.isna()) if hasattr(value, "isna") else False
            column = np.array(np.where(gaps, np.nan, column).tolist(), np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} must be numbers, of one shape in every row: {error}") from None
    if column.dtype.kind not in "biuf" or not column.ndim or not len(column):
        raise ValueError(
            f"{path} must have numbers for each step, got {column.dtype} {list(column.shape)}."
        )
    return column


def _columns(given: Nest, spec: Nest, name: str, size: int | None) -> dict[str, Array]:
    """Each leaf by its path, as `[N, ...]`. A table's columns serve as the keys of a dict."""
    if isinstance(spec, Mapping) and hasattr(given, "columns"):
        given = dict(given.items())
    try:
        values = nest.structure(spec).flatten_up_to(given)
    except ValueError:
        wanted = ", ".join(path for path, _ in nest.named_leaves(spec, name))
        raise ValueError(f"{name} must be nested as its spec is, with just {wanted}.") from None
    columns = {}
    for (path, leaf), value in zip(nest.named_leaves(spec, name), values, strict=True):
        column = _numbers(value, path)
        if size is not None and len(column) != size:
            advice = " Pass its later rows as next_observations." * (
                name == "observations" and len(column) == size + 1
            )
            raise ValueError(f"{path} has {len(column):,} rows, and rewards {size:,}.{advice}")
        if [x for x in column.shape[1:] if x != 1] != [x for x in leaf.shape if x != 1]:
            shapes = f"{list(column.shape[1:])}, and its spec {list(leaf.shape)}"
            raise ValueError(f"A row of {path} has the shape {shapes}.")
        columns[path] = column.reshape(len(column), *leaf.shape)
    return columns


def _flags(given: Any, name: str, size: int) -> Array:
    if given is None:
        return np.zeros(size, bool)
    column = _columns(given, spec := ArraySpec((), bool, None), name, size)[name]
    _require_fit(column, spec, name, True, within_bounds=False)
    return column.astype(bool)


def _each_row(values: Array, reduce: Any) -> Array:
    result: Array = reduce(values.reshape(len(values), -1), axis=1)
    return result


def _require_fit(
    column: Array, spec: ArraySpec, path: str, rows: Array | bool, *, within_bounds: bool
) -> None:
    """Refuses a value in these rows that is not finite, or that the spec cannot hold."""
    with np.errstate(all="ignore"):
        cast = column.astype(spec.dtype, copy=False)
    fits = np.isfinite(cast) if is_continuous(spec) else cast == column
    wanted = "a finite number" if is_continuous(spec) else f"a value of {spec.dtype}"
    if within_bounds and isinstance(spec, BoundedArraySpec):
        fits &= (spec.minimum <= cast) & (cast <= spec.maximum)
        wanted += f" from {spec.minimum.min():g} to {spec.maximum.max():g}, within its spec"
    if (bad := ~_each_row(fits, np.all) & rows).any():
        row = int(bad.argmax())
        value = np.ravel(column[row])[~np.ravel(fits[row])][0]
        count = f" {np.count_nonzero(bad):,} rows have such a value." * bool(bad.sum() > 1)
        raise ValueError(f"{path} has {value} in row {row:,}, where it needs {wanted}.{count}")


def _follows(seen: Mapping[str, Array], led_to: Mapping[str, Array]) -> Array:
    """For each row, whether its next observation is the next row's."""
    pairs = zip(seen.values(), led_to.values(), strict=True)
    same = [_each_row(np.roll(x, -1, 0).astype("f") == y.astype("f"), np.all) for x, y in pairs]
    follows: Array = np.all(same, axis=0)
    follows[-1] = False
    return follows


def _refuse_false_ends(follows: Array, ends: Array, is_terminal: Array) -> None:
    """Refuses two common mistakes, after which flagged ends lead straight on to the next row."""
    if np.mean(is_terminal & follows) > 0.5 and not is_terminal.all():
        raise ValueError(
            "terminated is true in most rows, although their episodes go on. If it is a mask or a "
            "discount, pass its opposite."
        )
    if (cut := (ends & ~is_terminal)[:-1]).any() and follows[:-1][cut].all():
        raise ValueError(
            "Each truncated episode ends on the next one's first observation. If next_observations "
            "is the column shifted by a row, leave it out and pass drop_last_action=True. If the "
            "log is of one process that was cut into pieces, pass truncated=None."
        )


def _unflagged_ends(jumps: Array) -> Array:
    if jumps.any():
        warnings.warn(
            f"In {np.count_nonzero(jumps):,} rows, first in row {jumps.argmax():,}, the next "
            "observation is not that of the next row. An episode is truncated after each.",
            stacklevel=3,
        )
    return jumps
