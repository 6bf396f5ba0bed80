"""The seconds until an evaluation first reaches a score, for a bundled config or for a peer.

Times include building and compiling, and leave out imports and evaluation. A score counts once it
is confirmed on fresh episodes. Each run has a new process. Run nothing beside it.
"""

import argparse
import importlib
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from . import peers
from .report import markdown_table

SCORES = {
    "sac_mujoco": {"HalfCheetah-v5": 6000, "Hopper-v5": 3000, "Walker2d-v5": 4000},
    "ppo_mujoco": {"Hopper-v5": 2500},
}
INTERVAL, EPISODES, CONFIRMING_EPISODES = 10_000, 4, 16
PEERS = {"sbx": (peers.SBX, "sbx"), "sb3": (peers.SB3, "stable_baselines3")}
Act = Callable[[np.ndarray], np.ndarray]


class Judge:
    """Evaluates every contender on the same episodes, which no training plays."""

    def __init__(self, task: str, score: float, most_seconds: float) -> None:
        self._task, self._score, self._most_seconds = task, score, most_seconds
        self._next_seed = 10**6
        self.outcome: dict[str, Any] = {"seconds": math.inf, "steps": None, "returns": []}

    def _mean_return(self, act: Act, episodes: int) -> float:
        envs = gymnasium.make_vec(self._task, episodes, "sync")
        observations, _ = envs.reset(seed=self._next_seed)
        self._next_seed += episodes
        returns, is_playing = np.zeros(episodes), np.ones(episodes, bool)
        while is_playing.any():
            observations, rewards, terminated, truncated, _ = envs.step(act(observations))
            returns += rewards * is_playing
            is_playing &= ~(terminated | truncated)
        return float(returns.mean())

    def ends(self, act: Act, steps: int, seconds: float) -> bool:
        """Whether the run is over, as it has reached the score or used up its time."""
        self.outcome["returns"].append(round(mean := self._mean_return(act, EPISODES)))
        if mean >= self._score and self._mean_return(act, CONFIRMING_EPISODES) >= self._score:
            self.outcome |= {"seconds": seconds, "steps": steps}
            return True
        return seconds >= self._most_seconds


def train_ours(config: str, task: str, seed: int, judge: Judge, bindings: list[str]) -> None:
    import gin

    from drivetrain import configs, train
    from drivetrain.jobs._gin import config_files
    from drivetrain.trajectories import restart

    config_files.parse([configs.bundled()[config]], bindings)
    make_agent, agents = gin.get_bindings(train)["agent"], []

    def build(*specs: Any, seed: int) -> Any:
        agents.append(make_agent(*specs, seed=seed))
        return agents[-1]

    def act(observations: np.ndarray) -> np.ndarray:
        return agents[0].policy.action(restart(observations, len(observations))).action

    def callback(line: dict[str, Any]) -> bool:
        return judge.ends(act, line["env_steps"], line["train_seconds"])

    unscored = {"eval_episodes": 1, "eval_max_episode_steps": 1, "eval_interval": INTERVAL}
    with tempfile.TemporaryDirectory() as folder:
        train(folder, env=task, agent=build, seed=seed, callbacks=[callback], **unscored)


def train_peer(module: str, task: str, seed: int, judge: Judge) -> None:
    """SAC with the published settings: the defaults, after 10,000 random steps."""
    import torch

    library = importlib.import_module(module)
    torch.optim.Adam([torch.zeros(1)])  # The first optimiser imports much of PyTorch.
    start = time.perf_counter()
    model = library.SAC("MlpPolicy", task, learning_starts=10_000, seed=seed)

    def goes_on(*_: Any) -> bool:
        nonlocal start
        if model.num_timesteps % INTERVAL:
            return True
        seconds = time.perf_counter() - start
        is_over = judge.ends(
            lambda x: model.predict(x, deterministic=True)[0], model.num_timesteps, seconds
        )
        start = time.perf_counter() - seconds
        return not is_over

    model.learn(1_000_000, goes_on)


def run_here(
    contender: str, config: str, task: str, seed: int, most_seconds: float, bindings: list[str]
) -> None:
    judge = Judge(task, SCORES[config][task], most_seconds)
    if contender in PEERS:
        train_peer(PEERS[contender][1], task, seed, judge)
    else:
        train_ours(config, task, seed, judge, bindings)
    print(json.dumps(judge.outcome))


def run(contender: str, *arguments: Any) -> dict[str, Any]:
    python = PEERS[contender][0].install(peers.CACHE) if contender in PEERS else sys.executable
    order = json.dumps([contender, *arguments])
    command = [python, "-m", __spec__.name, "--run_here", order]
    process = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{order} failed: {process.stderr[-2000:]}")
    print(order, last := process.stdout.splitlines()[-1], file=sys.stderr, flush=True)
    return json.loads(last)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.time_to_score", description=__doc__)
    add = parser.add_argument
    add("config", nargs="?", choices=SCORES, default="sac_mujoco")
    add("--task", action="append", help="may be repeated (default: all of the config's)")
    add("--seeds", type=int, nargs="+", default=range(5))
    add("--peer", choices=PEERS, help="also run its SAC on one seed, for ten times our time")
    add("--most_seconds", type=float, default=600, help="when to give our run up (default: 600)")
    add("--gin_param", action="append", default=[])
    add("--run_here", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run_here:
        run_here(*args.run_here)
        return
    scores, table = SCORES[args.config], []
    if unknown := set(args.task or ()) - scores.keys():
        parser.error(f"{args.config} has no score for {min(unknown)}")
    if args.peer and args.config != "sac_mujoco":
        parser.error("only sac_mujoco has a peer")
    for task in args.task or scores:
        job = args.config, task
        runs = [run("ours", *job, seed, args.most_seconds, args.gin_param) for seed in args.seeds]
        ours = statistics.median(times := [x["seconds"] for x in runs])
        row = {"Task": task, "Score": f"{scores[task]:,}", "Median seconds": _text(ours)}
        row["Each seed"] = "; ".join(map(_text, times))
        if args.peer:
            theirs = run(args.peer, *job, 0, 10 * min(ours, args.most_seconds), [])["seconds"]
            ratio = "more than 10×" if theirs > 10 * ours else f"{theirs / ours:.1f}×"
            row[f"Sooner than {args.peer}"] = ratio if math.isfinite(ours) else ""
        table.append(row)
    print(markdown_table(table))


def _text(seconds: float) -> str:
    return f"{seconds:,.0f}" if math.isfinite(seconds) else "never"


if __name__ == "__main__":
    main()
