"""Trains each agent with no setting but the environment and the steps, beside Stable-Baselines3.

Every final greedy policy, and each task's rule, is scored on the same episodes, which no training
saw. It exits with 1 if an aim is missed.
"""

import argparse
import functools
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from . import peers, raw_tasks
from .report import markdown_table
from .runner import last_line_of

SEEDS, EPISODES, LARGE_SCALE = 3, 100, 1000.0
RAW_TASKS = {x.__name__: x for x in (raw_tasks.Inventory, raw_tasks.Heating, raw_tasks.Servers)}


class Row(NamedTuple):
    """A line of the table. Its aim is `score`, or else this `share` of the rule's score."""

    task: str
    agent: str
    steps: int = 100_000
    score: float | None = None
    share: float = 1.0


ROWS = [
    *(Row("Inventory", "PPO"), Row("Inventory", "DQN", share=0.9), Row("Inventory", "SAC")),
    *(Row(task, agent) for task in ("Heating", "Servers") for agent in ("PPO", "DQN", "SAC")),
    *(Row("CartPole-v1", agent, score=475) for agent in ("PPO", "DQN")),
    Row("Pendulum-v1", "SAC", steps=20_000, score=-200),
]


def make(task: str, agent: str, scale: float = 1.0) -> gymnasium.Env[Any, Any]:
    """DQN gets a task's action as a choice of levels."""
    return RAW_TASKS[task](agent == "DQN", scale) if task in RAW_TASKS else gymnasium.make(task)


def mean_return(env: gymnasium.Env[Any, Any], act: Callable[[Any], Any]) -> float:
    total = 0.0
    for episode in range(EPISODES):
        (observation, _), is_over = env.reset(seed=10**6 + episode), False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, is_over = total + float(reward), terminated or truncated
    return total / EPISODES


def rule_score(task: str) -> float:
    env = RAW_TASKS[task]()
    return mean_return(env, lambda _: np.clip([env.rule()], *env.levels[[0, -1]]))


def train_ours(build: Callable[[], Any], agent: str, steps: int, seed: int) -> Callable[[Any], Any]:
    import drivetrain
    from drivetrain.trajectories import restart

    with tempfile.TemporaryDirectory() as folder:
        factory = getattr(drivetrain, f"{agent}Agent")
        drivetrain.train(folder, env=build, agent=factory, steps=steps, seed=seed)
        policy = drivetrain.load_run(folder).policy
    return lambda observation: policy.action(restart(observation)).action


def train_peer(build: Callable[[], Any], agent: str, steps: int, seed: int) -> Callable[[Any], Any]:
    import stable_baselines3

    is_dict = isinstance((env := build()).observation_space, gymnasium.spaces.Dict)
    policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
    model = getattr(stable_baselines3, agent)(policy, env, seed=seed).learn(steps)
    return lambda observation: model.predict(observation, deterministic=True)[0]


def run_here(is_peer: bool, task: str, agent: str, steps: int, seed: int, scale: float) -> None:
    """Prints the score in the task's own units."""
    build = functools.partial(make, task, agent, scale)
    act = (train_peer if is_peer else train_ours)(build, agent, steps, seed)
    print(mean_return(build(), act) / scale)


def run(python: Path | None, row: Row, seed: int, scale: float = 1.0) -> float:
    """Trains in a process with one thread: under the peer's `python`, or else Drivetrain."""
    arguments = json.dumps([python is not None, *row[:3], seed, scale])
    command = python or sys.executable, "benchmarks.defaults", "--run_here", arguments
    score = float(last_line_of(*command, one_thread=True))
    print(f"{arguments}: {score:.6g}", file=sys.stderr, flush=True)
    return score


def summarise(
    row: Row, scores: Sequence[float], scaled: Sequence[float], peer: float | None
) -> dict[str, str]:
    """The scaled median must lie no further from the plain one than the seeds lie apart."""
    rule = rule_score(row.task) if row.task in RAW_TASKS else None
    aim = row.score if rule is None else row.share * rule
    median = statistics.median(scores)
    is_met = aim is not None and median >= aim
    is_met &= not scaled or abs(statistics.median(scaled) - median) <= max(scores) - min(scores)
    return {
        "Task": row.task,
        "Agent": row.agent,
        "Steps": f"{row.steps:,}",
        "Rule": "" if rule is None else _text(rule),
        "Drivetrain": "; ".join(map(_text, scores)),
        f"In units ×{LARGE_SCALE:,.0f}": "; ".join(map(_text, scaled)),
        "Stable-Baselines3": "" if peer is None else _text(peer),
        "Aim": "met" if is_met else "MISSED",
    }


def _text(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3g}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defaults", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="TASK_OR_AGENT", help="keep the rows that have all of these")
    add("--jobs", type=int, default=1, help="runs at a time (default: 1)")
    add("--no_peer", action="store_true", help="leave out Stable-Baselines3, which takes longest")
    add("--cache", type=Path, default=peers.CACHE, help="where the peer is installed")
    add("--run_here", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run_here:
        run_here(*args.run_here)
        return 0
    if not (rows := [row for row in ROWS if set(args.names) <= {row.task, row.agent}]):
        parser.error(f"no row has {' and '.join(args.names)}")

    python = None if args.no_peer else peers.SB3.install(args.cache)
    with ThreadPoolExecutor(args.jobs) as pool:
        start = functools.partial(pool.submit, run)
        ours = {row: [start(None, row, seed) for seed in range(SEEDS)] for row in rows}
        scaled = {
            row: [start(None, row, seed, LARGE_SCALE) for seed in range(SEEDS)]
            for row in rows
            if row.task in RAW_TASKS
        }
        theirs = {row: start(python, row, 0) for row in rows if python}
        try:
            table = [
                summarise(
                    row,
                    [x.result() for x in ours[row]],
                    [x.result() for x in scaled.get(row, ())],
                    theirs[row].result() if python else None,
                )
                for row in rows
            ]
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C must not start the next run.
    print(markdown_table(table))
    return int(any(line["Aim"] == "MISSED" for line in table))


if __name__ == "__main__":
    sys.exit(main())
