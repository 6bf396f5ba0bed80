"""Contenders that train from start to end, with a new seed for each repeat.

Times include building and compiling, and leave out imports and evaluation. Each run has a new
process, so that none finds anything compiled.
"""

import functools
import importlib
import itertools
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from .case import Case, Run, Sample
from .peers import SB3, SBX
from .train_command import train

Build = Callable[[Any, int], Any]
"""Given the module `stable_baselines3` or `sbx`, which share an interface, and a seed."""
Score = Callable[[Any, int], float]

NO_SCORE = "train.eval_episodes = 1", "train.eval_max_episode_steps = 1"


def unnormalized(agent: str) -> tuple[str, str]:
    """The bindings for equal settings with a peer that normalises nothing."""
    return f"{agent}.normalize_observations = False", f"{agent}.normalize_rewards = False"


def enter_ours(case: Case, config: str, *bindings: str, name: str = "Drivetrain") -> None:
    """Enters a config. Its return is noted unless the bindings hold `NO_SCORE`."""
    flags = [f"--gin_param={binding}" for binding in bindings]

    @case.contender(name)
    def set_up(steps: int) -> Run:
        seeds = itertools.count()

        def run() -> Sample:
            result = train(config, f"--steps={steps}", *flags, seed=next(seeds))
            notes = {} if NO_SCORE[1] in bindings else {"return": result["eval_mean_return"]}
            return Sample(result["env_steps"], result["train_seconds"], notes)

        return run


def enter_peers(
    case: Case, build: Build, at_least: float, score: Score | None = None, *, sbx: bool = True
) -> None:
    """Enters Stable-Baselines3 and SBX, with one target for both."""
    peers = [("Stable-Baselines3", SB3, "stable_baselines3"), *[("SBX", SBX, "sbx")] * sbx]
    for name, peer, module in peers:
        set_up = functools.partial(_theirs, module, build, score)
        case.contender(name, peer, at_least=at_least)(set_up)


def _theirs(module: str, build: Build, score: Score | None, steps: int) -> Run:
    seeds = itertools.count()

    def run() -> Sample:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_their_run, module, build, score, steps, next(seeds)).result()

    return run


def _their_run(module: str, build: Build, score: Score | None, steps: int, seed: int) -> Sample:
    import torch

    library = importlib.import_module(module)
    torch.optim.Adam([torch.zeros(1)])  # The first optimiser imports much of PyTorch.
    start = time.perf_counter()
    model = build(library, seed).learn(steps)
    seconds = time.perf_counter() - start
    return Sample(model.num_timesteps, seconds, {"return": score(model, seed)} if score else {})
