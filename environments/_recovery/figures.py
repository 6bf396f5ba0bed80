"""Each episode's figures from an environment's infos, such as its profit or its success."""

import collections
import contextlib
import decimal
import math
import numbers
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...specs import Array, Nest, SpecError
from ...trajectories import StepType
from ...trajectories._episodes.sparse_infos import row_info
from .._core.infos import as_mapping
from ..batched_py_environment import BatchedPyEnvironment
from ..parallel_py_environment import ParallelPyEnvironment
from ..py_environment import PyEnvironment
from .scores import KEPT_EPISODES

SUCCESS = "is_success"
MODES = "sum", "mean", "last"

_FIRST, _LAST = int(StepType.FIRST), int(StepType.LAST)
_MAX_SEEN = 200
_ABSENT = object()
Info = Mapping[Any, Any]


class EpisodeFigures:
    """Follows the episodes of a batch. Without keys, it reads infos only where an episode ends.

    An episode's *figures* are a number for each key, and then 1 or 0 for its success. It succeeded
    if the info of its last step has a true "is_success". Steps that lack a key are left out of that
    key's figure, which for an episode without any is 0 as a sum and otherwise NaN.

    Args:
        keys: One of `MODES` for each key. `a/b` is the key `b` of the dict under `a`.

    Attributes:
        seen: The keys that infos had. It is complete only while one of `keys` is missing from it.
    """

    def __init__(self, rows: int, keys: Mapping[str, str]) -> None:
        self.keys, self.seen = dict(keys), set[str]()
        self._outermost = {SUCCESS, *keys, *(key.partition("/")[0] for key in keys)}
        self._totals = np.zeros((rows, len(keys), 2))  # Each sum, and how many steps it has.
        self._is_whole = np.ones(rows, bool)
        self._time = 0
        self._latest: collections.deque[list[float]] = collections.deque(maxlen=KEPT_EPISODES)

    def observe(self, env: PyEnvironment, step_type: Array) -> dict[int, list[float]]:
        """Takes in the latest reset or step of `env`. Returns each ended row's figures."""
        self._time += 1
        if self.keys:
            return self._observe_keys(env, np.ravel(step_type).tolist())
        ended = {}
        if _LAST in step_type.tobytes():
            rows = (step_type.ravel() == _LAST).nonzero()[0].tolist()
            for row, info in zip(rows, self._infos(env, rows, whole=False), strict=True):
                ended[row] = [success := self._success(info, row) if info else 0.0]
                self._latest.append([self._time, success])
        return ended

    def _observe_keys(self, env: PyEnvironment, types: list[int]) -> dict[int, list[float]]:
        is_searching, ended = not self.seen.issuperset(self.keys), {}
        for row, info in enumerate(self._infos(env, range(len(types)), whole=is_searching)):
            if is_searching and len(self.seen) < _MAX_SEEN:
                self.seen.update(set(_names(info)) - {SUCCESS})
            self._add(row, info, types[row] == _FIRST)
            if types[row] == _LAST:
                ended[row] = [*self._figures(row), self._success(info, row)]
                if self._is_whole[row]:
                    self._latest.append([self._time, *ended[row]])
        return ended

    def _success(self, info: Info, row: int) -> float:
        try:
            return float(SUCCESS in info and (self._number(info, SUCCESS, row) or 0) > 0)
        except SpecError:  # Nobody has asked for it, so what is no number is no figure.
            return 0.0

    def _infos(self, env: PyEnvironment, rows: Sequence[int], *, whole: bool) -> list[Info]:
        """The infos of these rows; unless `whole`, perhaps with only the keys that are needed."""
        info: Info = {}
        try:
            if type(env) is BatchedPyEnvironment:
                return [as_mapping(env.envs[row].get_info()) for row in rows]
            if self.keys or type(env) is not ParallelPyEnvironment or env._ended_with(SUCCESS):
                info = as_mapping(env.get_info())
        except NotImplementedError:
            pass
        if info and not whole:
            wanted = [x for key in self._outermost for x in (key, f"_{key}")]
            info = {key: info[key] for key in wanted if key in info}
        return [
            row_info(info, row, len(self._totals)) if info and env.batched else info for row in rows
        ]

    def _add(self, row: int, info: Info, is_first: bool) -> None:
        totals = self._totals[row]
        if is_first:
            totals[:], self._is_whole[row] = 0, True
            return
        for index, (key, mode) in enumerate(self.keys.items()):
            if (number := self._number(info, key, row)) is not None:
                total, count = (0, 0) if mode == "last" else totals[index].tolist()
                totals[index] = total + number, count + 1

    def _figures(self, row: int) -> Iterator[float]:
        for index, mode in enumerate(self.keys.values()):
            total, count = self._totals[row, index].tolist()
            yield total if mode == "sum" else total / count if count else math.nan

    def _number(self, info: Info, key: str, row: int) -> float | None:
        if (value := info.get(key, _ABSENT)) is _ABSENT:
            value = info
            for part in key.split("/"):
                value = value.get(part, _ABSENT) if isinstance(value, Mapping) else _ABSENT
            if value is _ABSENT:
                return None
        with contextlib.suppress(ValueError):  # It has no single item.
            is_plain = value is None or isinstance(value, numbers.Real)
            number = value if is_plain else np.asarray(value).item()
            if number is None or isinstance(number, numbers.Real | decimal.Decimal):
                self.seen.add(key)
                return None if number is None else float(number)
        got = f"a dict of {list(value)}" if isinstance(value, Mapping) else type(value).__name__
        raise SpecError(f"info[{key!r}]", "one number", got, row)

    def get_state(self) -> Nest:
        """The state, in which "latest" has each recent episode's end time and then its figures."""
        return {
            "keys": list(self.keys.items()),
            "seen": sorted(self.seen),
            "totals": self._totals.copy(),
            "is_whole": self._is_whole.copy(),
            "time": self._time,
            "latest": np.array(self._latest).reshape(-1, len(self.keys) + 2),
        }

    def set_state(self, state: Nest) -> None:
        """Restores a state. With `None` or other keys, the episodes in progress get no figures."""
        self._latest.clear()
        if state is None or dict(state["keys"]) != self.keys:
            self._is_whole[:] = False
            return
        self._totals, self._is_whole = np.array(state["totals"]), np.array(state["is_whole"])
        self.seen, self._time = set(state["seen"]), state["time"]
        self._latest.extend(state["latest"].tolist())


def _names(info: Info) -> Iterator[str]:
    for key, value in info.items():
        if isinstance(value, Mapping):
            yield from (f"{key}/{name}" for name in _names(value))
        else:
            yield str(key)


def latest_figures(states: Sequence[Nest]) -> tuple[Array, set[str]]:
    """From the states of several batches: the latest episodes' figures, and the keys seen."""
    table = np.concatenate([state["latest"] for state in states])
    latest = table[np.argsort(table[:, 0], kind="stable")][-KEPT_EPISODES:, 1:]
    return latest, {key for state in states for key in state["seen"]}


def mean_figures(table: Array) -> list[float]:
    """The mean of each column, over the episodes that have a number in it."""
    with np.errstate(invalid="ignore"):
        means: list[float] = (np.nansum(table, 0) / np.sum(~np.isnan(table), 0)).tolist()
    return means


def figure_metrics(keys: Collection[str], figures: Array, seen: set[str]) -> dict[str, float]:
    """The means by their names in a log, for the keys that were `seen`."""
    *means, success = mean_figures(figures)
    named = {f"info_{key}": mean for key, mean in zip(keys, means, strict=True) if key in seen}
    return named | ({"success_rate": success} if SUCCESS in seen else {})
