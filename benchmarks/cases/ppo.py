"""A whole PPO run, with a new seed for each repeat.

Both sides' times include building and compiling, and leave out imports and
evaluation.
"""

import functools
import itertools
import time

from ..case import Case, Run, Sample
from ..peers import SB3
from ..train_command import train

TRAINING = Case(
    "train_ppo",
    "PPO on CartPole for 100,000 steps",
    "steps",
    size=100_000,
    repeats=3,
    warm_up=False,
)


def drivetrain_ppo(config: str, steps: int) -> Run:
    seeds = itertools.count()

    def run() -> Sample:
        result = train(config, f"--steps={steps}", seed=next(seeds))
        notes = {"return": result["eval_mean_return"]}
        return Sample(result["env_steps"], result["train_seconds"], notes)

    return run


TRAINING.contender("Drivetrain")(functools.partial(drivetrain_ppo, "ppo_cartpole"))
TRAINING.contender("Drivetrain, compiled collection")(
    functools.partial(drivetrain_ppo, "ppo_cartpole_compiled")
)


@TRAINING.contender("Stable-Baselines3", SB3, at_least=3.5)
def sb3_ppo(steps: int) -> Run:
    """SB3's own tuned settings, which `ppo_cartpole` shares."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    # The first optimiser imports much of PyTorch, and imports are not timed.
    torch.optim.Adam([torch.zeros(1)])
    seeds = itertools.count()

    def run() -> Sample:
        seed = next(seeds)
        start = time.perf_counter()
        model = PPO(
            "MlpPolicy",
            make_vec_env("CartPole-v1", n_envs=8, seed=seed),
            n_steps=32,
            batch_size=256,
            n_epochs=20,
            gamma=0.98,
            gae_lambda=0.8,
            learning_rate=lambda remaining: 1e-3 * remaining,
            clip_range=lambda remaining: 0.2 * remaining,
            seed=seed,
        ).learn(steps)
        seconds = time.perf_counter() - start
        unseen = make_vec_env("CartPole-v1", n_envs=20, seed=10_000 + seed)
        score, _ = evaluate_policy(model, unseen, n_eval_episodes=20)
        return Sample(model.num_timesteps, seconds, {"return": float(score)})

    return run
