"""DQN and SAC with Stable-Baselines3's tuned settings on both sides.

Times include building and compiling, and leave out imports and evaluation.
"""

import itertools
import time
from collections.abc import Callable
from typing import Any

from ..case import Case, Run, Sample
from ..peers import SB3
from ..train_command import train


def ours(config: str, steps: int, *bindings: str) -> Run:
    seeds = itertools.count()
    flags = [f"--gin_param={binding}" for binding in ("Mlp.hidden_sizes = (256, 256)", *bindings)]

    def run() -> Sample:
        result = train(config, f"--steps={steps}", *flags, seed=next(seeds))
        return Sample(result["env_steps"], result["train_seconds"])

    return run


def theirs(build: Callable[[int], Any], steps: int) -> Run:
    import torch

    # The first optimiser imports much of PyTorch, and imports are not timed.
    torch.optim.Adam([torch.zeros(1)])
    seeds = itertools.count()

    def run() -> Sample:
        start = time.perf_counter()
        model = build(next(seeds)).learn(steps)
        return Sample(model.num_timesteps, time.perf_counter() - start)

    return run


DQN = Case("train_dqn", "DQN on CartPole", "steps", size=20_000, repeats=3, warm_up=False)


@DQN.contender("Drivetrain")
def drivetrain_dqn(steps: int) -> Run:
    environment = "train.num_envs = 1", "train.unroll_length = 256"
    plain = "DQNAgent.n_steps = 1", "DQNAgent.double = False", "DQNAgent.anneal = False"
    rates = "DQNAgent.target_update_period = 128", "DQNAgent.huber_delta = 1"
    return ours("dqn_cartpole", steps, *environment, *plain, *rates)


@DQN.contender("Stable-Baselines3", SB3, at_least=2)
def sb3_dqn(steps: int) -> Run:
    import stable_baselines3

    def build(seed: int) -> Any:
        return stable_baselines3.DQN(
            "MlpPolicy",
            "CartPole-v1",
            learning_rate=2.3e-3,
            batch_size=64,
            buffer_size=100_000,
            learning_starts=1000,
            target_update_interval=256,
            train_freq=256,
            gradient_steps=128,
            exploration_fraction=0.16,
            exploration_final_eps=0.04,
            policy_kwargs={"net_arch": [256, 256]},
            seed=seed,
        )

    return theirs(build, steps)


SAC = Case("train_sac", "SAC on Pendulum", "steps", size=3000, repeats=3, warm_up=False)


@SAC.contender("Drivetrain")
def drivetrain_sac(steps: int) -> Run:
    return ours("sac_pendulum", steps)


@SAC.contender("Stable-Baselines3", SB3, at_least=2)
def sb3_sac(steps: int) -> Run:
    import stable_baselines3

    def build(seed: int) -> Any:
        settings = {"learning_rate": 1e-3, "train_freq": 50, "gradient_steps": 50}
        return stable_baselines3.SAC("MlpPolicy", "Pendulum-v1", seed=seed, **settings)

    return theirs(build, steps)
