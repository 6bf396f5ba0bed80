"""Evaluation that does not favour short episodes."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._runtime import checked_count, configurable
from .._runtime.arguments import MAX_COUNT
from ..environments._core.pass_through import as_py_environment
from ..environments._games.agent_rows import agent_rows_in
from ..environments._recovery.figures import EpisodeFigures, mean_figures
from ..environments.py_environment import PyEnvironment
from ..policies.py_policy import PyPolicy
from ..specs import Array, Nest
from ..trajectories import Trajectory
from ..trajectories._episodes.totals import EpisodeTotals
from .py_driver import PyDriver

__all__ = ["Evaluation", "evaluate"]


class Evaluation(NamedTuple):
    """The episodes of an evaluation, ordered by row and then by time.

    Attributes:
        returns: float32 `[num_episodes]`, undiscounted. Vector and nested rewards keep their form.
        lengths: int64 `[num_episodes]`, the number of actions.
    """

    returns: Nest
    lengths: Array


@configurable
def evaluate(env: PyEnvironment, policy: PyPolicy, num_episodes: int) -> Evaluation:
    """Resets `env` and plays exactly `num_episodes` whole episodes.

    Taking the first episodes to finish in a batch would favour short ones. So each row has a quota,
    fixed in advance and differing by at most one, and what it plays beyond that is dropped.

    Where rows are the agents of games, it plays so many whole games. A game's return is the mean of
    its agents' returns, and its length the steps until the last has left.
    """
    return play_episodes(env, policy, num_episodes)[0]


def play_episodes(
    env: PyEnvironment, policy: PyPolicy, num_episodes: int, figures: EpisodeFigures | None = None
) -> tuple[Evaluation, Array, Array]:
    """The result of `evaluate`, a mask of the episodes that were truncated, and their `figures`."""
    num_episodes = checked_count("num_episodes", num_episodes, maximum=MAX_COUNT)
    env = as_py_environment(env)
    rows = agent_rows_in(env)
    quotas = _GameQuotas(num_episodes, rows.games) if rows else _Quotas(num_episodes, env)
    time_step, policy_state = env.reset(), ()
    if figures is not None:
        quotas.figures_of = functools.partial(figures.observe, env)
        quotas.figures_of(time_step.step_type)
    while quotas.missing:
        # A row that fills its quota may stop the run early, but the run cannot stop late.
        driver = PyDriver(env, policy, [quotas], None, None, None, quotas.missing, False)
        time_step, policy_state = driver.run(time_step, policy_state)
    return quotas.result()


def quotas_for(num_episodes: int, num_rows: int) -> list[int]:
    """How many of the episodes each row plays."""
    return [len(range(row, num_episodes, num_rows)) for row in range(num_rows)]


class _Quotas:
    """An observer that keeps the first few episodes of each row."""

    def __init__(self, num_episodes: int, env: PyEnvironment) -> None:
        self.missing, rows = num_episodes, (env.batch_size if env.batched else None) or 1
        self._quotas = quotas_for(num_episodes, rows)
        self._episodes: list[list[tuple[Any, ...]]] = [[] for _ in range(rows)]
        self._returns, self._lengths = EpisodeTotals(), EpisodeTotals()
        self.figures_of: Callable[[Array], dict[int, list[float]]] = lambda step_type: {}

    def __call__(self, trajectory: Trajectory) -> None:
        returns = self._returns.add(trajectory, trajectory.reward)
        lengths = self._lengths.add(trajectory, np.float32(1))
        figures = self.figures_of(trajectory.next_step_type)
        for (row, total), (_, length) in zip(returns, lengths, strict=True):
            self._keep(row, total, length, trajectory.discount, figures.get(row, []))

    def _keep(self, row: int, total: Any, length: Any, discounts: Array, figures: Any) -> None:
        if len(self._episodes[row]) < self._quotas[row]:
            self._episodes[row].append((total, length, bool(np.ravel(discounts)[row]), figures))
            self.missing -= 1

    def result(self) -> tuple[Evaluation, Array, Array]:
        episodes = (episode for row in self._episodes for episode in row)
        returns, lengths, truncated, figures = zip(*episodes, strict=True)
        returns = self._returns.unflatten(np.array(returns), (len(returns),))
        evaluation = Evaluation(returns, np.array(lengths, np.int64))
        return evaluation, np.array(truncated), np.array(figures)


class _GameQuotas(_Quotas):
    """Keeps the first few games of each row of `games`, from the steps of their agents."""

    def __init__(self, num_games: int, games: PyEnvironment) -> None:
        super().__init__(num_games, games)
        self._games, self._steps = games, np.zeros(len(self._quotas), int)
        self._finished: list[list[Any]] = [[] for _ in self._quotas]

    def __call__(self, trajectory: Trajectory) -> None:
        agents = len(trajectory.step_type) // len(self._quotas)
        figures = self.figures_of(trajectory.next_step_type)
        for row, total in self._returns.add(trajectory, trajectory.reward):
            self._finished[row // agents].append((total, figures.get(row, [])))
        games = self._games.current_time_step()
        self._steps = (self._steps + 1) * ~games.is_first()
        for game in np.flatnonzero(games.is_last()).tolist():
            totals, of_agents = zip(*self._finished[game], strict=True)
            means = mean_figures(np.array(of_agents))
            self._keep(game, np.mean(totals, axis=0), self._steps[game], games.discount, means)
            self._finished[game].clear()
