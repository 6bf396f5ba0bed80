"""Searches a bundled config's settings with Optuna, for the best score within a fixed time.

A trial trains once on each task, on a seed of its own from 1,000 on, so `time_to_score` reports on
seeds that no search saw. Several processes may share a journal, if each has cores of its own.
"""

import argparse
import math
import statistics
import sys

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage

from .time_to_score import SCORES, Race, run

FIRST_SEED = 1000
SPACES = {
    "sac_mujoco": {
        "SACAgent.actor_delay": IntDistribution(2, 3),
        "LinearSchedule.start": FloatDistribution(1.5e-3, 4e-3, log=True),
        "SACAgent.tau": FloatDistribution(0.02, 0.06, log=True),
        "SACAgent.gamma": FloatDistribution(0.982, 0.992),
        "SACAgent.initial_temperature": FloatDistribution(0.03, 0.3, log=True),
    },
    "ppo_mujoco": {
        "train.unroll_length": CategoricalDistribution([16, 32, 64]),
        "PPOAgent.minibatch_size": CategoricalDistribution([64, 128, 256]),
        "PPOAgent.epochs": IntDistribution(4, 16, step=2),
        "LinearSchedule.start": FloatDistribution(2e-4, 1e-3, log=True),
        "PPOAgent.clip_range": FloatDistribution(0.1, 0.3),
        "PPOAgent.gamma": FloatDistribution(0.99, 0.995),
        "PPOAgent.lam": FloatDistribution(0.8, 0.95),
        "PPOAgent.initial_action_std": FloatDistribution(0.5, 1),
        "entropy/LinearSchedule.start": FloatDistribution(0, 0.03),
        "Mlp.activation": CategoricalDistribution(["'tanh'", "'relu'"]),
    },
}
"""The gin bindings to search. A choice is written as it would be in a gin file."""
TASKS = {"sac_mujoco": ["HalfCheetah-v5", "Hopper-v5"], "ppo_mujoco": ["Hopper-v5"]}
"""The tasks of a search. On each, the return in `SCORES` counts as 1."""


def score(config: str, task: str, seed: int, seconds: float, bindings: list[str]) -> float:
    """The mean of the learning curve over the last third of the time: one evaluation is noisy."""
    race = Race(config, task, seed, math.inf, seconds, 20_000)
    _, times, returns = np.transpose(run("ours", race, bindings)["curve"])
    late = np.interp(np.linspace(2 / 3 * seconds, seconds), times, returns, left=0)
    return float(late.mean()) / SCORES[config][task]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    add = parser.add_argument
    add("config", choices=SPACES)
    add("journal", help="the file that keeps the trials; a later search goes on from them")
    add("--trials", type=int, default=20, help="(default: 20)")
    add("--seconds", type=float, default=20, help="of training, on each task (default: 20)")
    add("--gin_param", action="append", default=[], help="a binding for every trial")
    args = parser.parse_args()
    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(args.journal)),
        study_name=args.config,
        direction="maximize",
        load_if_exists=True,
    )
    for _ in range(args.trials):
        trial = study.ask(SPACES[args.config])
        bindings = [*args.gin_param, *(f"{x} = {y}" for x, y in trial.params.items())]
        job = FIRST_SEED + trial.number, args.seconds, bindings
        try:
            scores = {task: score(args.config, task, *job) for task in TASKS[args.config]}
        except RuntimeError as error:  # Such as a loss that became NaN.
            print(error, file=sys.stderr)
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            continue
        trial.set_user_attr("scores", scores)
        study.tell(trial, statistics.mean(scores.values()))
    print(f"The best trial scored {study.best_value:.2f}:")
    print("\n".join(f"{name} = {value}" for name, value in study.best_params.items()))


if __name__ == "__main__":
    main()
