"""Trains configs on several seeds. Exits with 1 on a failure or a missed target."""

import argparse
import math
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .report import markdown_table
from .train_command import TrainingError, train


@dataclass(frozen=True)
class Target:
    """A final score to reach within `steps`, on every seed or on their median."""

    score: float
    steps: int
    seeds: int = 3
    every_seed: bool = False

    def __str__(self) -> str:
        rule = "each" if self.every_seed else "median"
        return f"{self.score:g} in {self.steps:,} steps, {rule} of {self.seeds} seeds"

    def verdict(self, outcomes: Sequence["Outcome"]) -> str:
        if len(outcomes) < self.seeds:
            return "too few seeds"
        scores = [outcome.score for outcome in outcomes]
        score = min(scores) if self.every_seed else statistics.median(scores)
        in_time = all(outcome.steps <= self.steps for outcome in outcomes)
        return "met" if score >= self.score and in_time else "MISSED"


TARGETS = {
    "ppo_cartpole": Target(475, steps=100_000, seeds=5, every_seed=True),
    "ppo_cartpole_compiled": Target(475, steps=100_000, seeds=5, every_seed=True),
    "ppo_acrobot": Target(-100, steps=300_000),
    "ppo_pendulum": Target(-250, steps=300_000),
    "dqn_cartpole": Target(475, steps=100_000),
    "sac_pendulum": Target(-200, steps=20_000),
    "ppo_rnn_memory": Target(0.95, steps=100_000, every_seed=True),
    "ppo_connect_four": Target(0.94, steps=750_000, every_seed=True),
    "tf_agents_dqn_cartpole": Target(150, steps=30_000, seeds=5, every_seed=True),
    "tf_agents_ppo_pendulum": Target(-250, steps=100_000),
    "ppo_mujoco": Target(2400, steps=1_000_000),
    "sac_mujoco": Target(9000, steps=1_000_000),
    "ppo_simple_spread": Target(-19, steps=600_000),
    "ppo_minatar": Target(9, steps=1_000_000),
    "ppo_minigrid": Target(0.9, steps=100_000, every_seed=True),
}


@dataclass(frozen=True)
class Outcome:
    score: float
    steps: int


def learn(config: str, seed: int, overlap: bool) -> Outcome:
    """Trains with the config's own budget. A failed run scores minus infinity."""
    name, _, env = config.partition(":")
    try:
        result = train(name, *[f"--env={env}"] * bool(env), *["--overlap"] * overlap, seed=seed)
    except TrainingError as error:
        print(error, file=sys.stderr)
        return Outcome(-math.inf, 0)
    score, steps = result["eval_mean_return"], result["env_steps"]
    took = f"{steps:,} steps and {result['train_seconds']:.1f} s"
    print(f"{config}, seed {seed}: {score} after {took}", file=sys.stderr)
    return Outcome(-math.inf if score is None else score, steps)


def summarise(config: str, outcomes: Sequence[Outcome]) -> dict[str, str]:
    scores = [outcome.score for outcome in outcomes]
    target = TARGETS.get(config)
    verdict = target.verdict(outcomes) if target else ""
    return {
        "Config": config,
        "Score by seed": ", ".join(f"{score:.4g}" for score in scores),
        "Steps by seed": ", ".join(str(outcome.steps) for outcome in outcomes),
        "Median": f"{statistics.median(scores):.4g}",
        "Target": str(target or ""),
        "Verdict": "FAILED" if -math.inf in scores else verdict,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    add = parser.add_argument
    add("configs", nargs="*", metavar="CONFIG[:ENV]", help=f"default: {' '.join(TARGETS)}")
    add("--seeds", type=int, help="default: as many as the target asks for, or 3")
    add("--jobs", type=int, default=1, help="runs at a time (default: 1)")
    add("--overlap", action="store_true", help="train with overlap")
    args = parser.parse_args()
    if args.jobs < 1 or (args.seeds is not None and args.seeds < 1):
        parser.error("--seeds and --jobs must be positive")

    with ThreadPoolExecutor(args.jobs) as pool:
        runs = {}
        for config in args.configs or TARGETS:
            seeds = args.seeds or (TARGETS[config].seeds if config in TARGETS else 3)
            runs[config] = [pool.submit(learn, config, seed, args.overlap) for seed in range(seeds)]
        try:
            rows = [summarise(c, [run.result() for run in runs[c]]) for c in runs]
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C must not start the next run.
    print(markdown_table(rows))
    return int(any(row["Verdict"] in ("MISSED", "FAILED") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
