"""Searches PPO's settings with Optuna, and gives up poor trials early.

Run `pip install optuna`, and then `python search.py FOLDER`. The study is stored in the folder, so
the same command adds trials to it, and `drivetrain compare FOLDER` lists those that finished.
"""

import argparse
import functools
from pathlib import Path

import optuna

from drivetrain import PPOAgent, train

EVALUATIONS = 5


def objective(trial, folder, env, steps):
    """Trains with the settings that Optuna suggests, and returns the final evaluation."""
    agent = functools.partial(
        PPOAgent,
        learning_rate=trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True),
        gamma=trial.suggest_categorical("gamma", [0.9, 0.98, 0.99]),
    )
    interval = max(1, steps // EVALUATIONS)

    def prune(line):
        # Trials are compared at equal steps, and an evaluation's exact step differs among them.
        trial.report(line["eval_mean_return"], line["env_steps"] // interval)
        if line["env_steps"] < steps and trial.should_prune():
            raise optuna.TrialPruned

    run = folder / f"trial_{trial.number}"
    result = train(
        run,
        env=env,
        agent=agent,
        steps=steps,
        unroll_length=32,
        eval_interval=interval,
        callbacks=[prune],
    )
    return result["eval_mean_return"]


def open_study(folder, unpruned_trials=3):
    """Once some trials have finished, it prunes one that falls below their median."""
    folder.mkdir(parents=True, exist_ok=True)
    return optuna.create_study(
        study_name="ppo",
        storage=f"sqlite:///{folder / 'study.db'}",
        load_if_exists=True,
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=unpruned_trials),
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("--steps", type=lambda text: int(float(text)), default=30_000)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--unpruned_trials", type=int, default=3)
    flags = parser.parse_args(argv)

    study = open_study(flags.folder, flags.unpruned_trials)
    # One trial at a time: jobs in one process share the global random generators.
    study.optimize(lambda x: objective(x, flags.folder, flags.env, flags.steps), flags.trials)
    best = study.best_trial
    print(f"Best: {best.value:g}, with {best.params}, in {flags.folder / f'trial_{best.number}'}")


if __name__ == "__main__":
    main()
