"""A time limit, action repeat and running totals in one wrapper."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._runtime import checked_count, configurable
from ...specs import Leaf, Nest, conforming
from ...trajectories import TimeStep
from ...trajectories._episodes.totals import running_total
from .._core import infos
from .._core.pass_through import as_py_environment
from .._core.rows import choose, some
from . import _info_sums
from .action_repeat import ActionRepeat
from .early_endings import ERROR_FLAG
from .row_wrapper import RowWrapper
from .time_limit import TimeLimit


@configurable
class EpisodeWrapper(ActionRepeat):
    """Repeats actions, limits episodes, and reports each episode's totals so far.

    The info gains these entries, which on LAST describe the whole episode:

    * `steps`: the inner steps taken.
    * `truncation`: whether the episode was truncated, which it was not if it also terminated.
    * `episode_metrics`: `sum_reward`, `length` (in inner steps), and the float64 sum of each
      numeric info value over the inner steps. The info of a reset does not count.

    Args:
        env: The inner environment.
        episode_length: The most inner steps in an episode; the last repeat stops there.
        action_repeat: How often each action is applied.
    """

    def __init__(self, env: Any, episode_length: int, action_repeat: int = 1) -> None:
        episode_length = checked_count("episode_length", episode_length)
        action_repeat = checked_count("action_repeat", action_repeat)
        self._wrapped_env, self._env = env, as_py_environment(env)
        self._require_of_batch(self._env.can_reset_rows, "reset one row")
        self._require_of_batch(action_repeat == 1 or self._env.can_step_rows, "step some rows only")
        super().__init__(_Totals(TimeLimit(self._env, episode_length)), action_repeat)
        self._wrapped_env = env


class _Totals(RowWrapper):
    """Adds up each inner step. The totals of a row are cleared on its FIRST."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        steps = np.zeros(self._outer, np.int64)[()]
        self._memory = {"steps": steps, "truncation": ~self._all_rows, "sums": {}}

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        memory = self._memory
        starting = rows & time_step.is_first()
        stepping = rows & ~starting
        is_truncated = time_step.is_last() & (time_step.discount != 0)
        memory["steps"] = running_total(memory["steps"], 1, ~starting, stepping)[()]
        memory["truncation"] = choose(rows, is_truncated, memory["truncation"])
        if some(starting):
            _info_sums.clear(memory["sums"], starting)
        _info_sums.add(memory["sums"], {"sum_reward": _keyed(time_step.reward)}, rows, self._outer)
        if some(stepping):
            info = dict(infos.as_mapping(self._env.get_info()))
            for key in ("sum_reward", "_sum_reward", "length", "_length"):
                info.pop(key, None)
            failed = stepping & np.asarray(info.get(ERROR_FLAG, False), bool)
            _info_sums.add(memory["sums"], info, stepping & ~failed, self._outer)
            if some(failed):  # Such a step has no info of its own, only the flag.
                _info_sums.add(memory["sums"], {ERROR_FLAG: failed}, failed, self._outer)
        return time_step

    def get_info(self) -> Nest:
        memory, outer = self._memory, self._outer
        metrics = _info_sums.report(memory["sums"], outer)[0]
        additions = {
            "steps": memory["steps"].copy(),
            "truncation": memory["truncation"].copy(),
            "episode_metrics": infos.extended(metrics, {"length": memory["steps"].copy()}, outer),
        }
        return infos.extended(self._env.get_info(), additions, outer)


def _keyed(reward: Nest) -> Nest:
    """A reward with dicts for its tuples and lists, as infos are nested."""
    if isinstance(reward, tuple | list):
        reward = dict(zip(getattr(reward, "_fields", range(len(reward))), reward, strict=True))
    if isinstance(reward, Mapping):
        return {key: _keyed(value) for key, value in reward.items()}
    return reward
