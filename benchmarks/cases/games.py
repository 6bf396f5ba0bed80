"""Collecting from PettingZoo games with random actions. Rates count the steps of single agents.

Both sides play the same number of whole games from the same seeds, and keep each agent's return.
"""

import functools
import importlib
from typing import Any

from ..case import NOISY_REPEATS, Case, Run

SPREAD = Case("game_spread", "simple_spread: 3 agents", "steps", size=8, repeats=NOISY_REPEATS)
ZOMBIES = Case(
    "game_zombies",
    "knights_archers_zombies: 4 agents, who die one by one",
    "steps",
    size=2,
    repeats=NOISY_REPEATS,
)


def game(module: str) -> Any:
    return importlib.import_module(module).parallel_env()


def drivetrain_rows(module: str, games: int) -> Run:
    from drivetrain import AverageReturnMetric, EnvironmentSteps, PyDriver, RandomPyPolicy
    from drivetrain.environments import suite_pettingzoo

    env, steps = suite_pettingzoo.wrap(game(module)), EnvironmentSteps()
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    observers = [AverageReturnMetric(), steps]
    driver = PyDriver(env, policy, observers, None, None, None, games * env.batch_size, False)

    def run() -> int:
        steps.reset()
        env.seed(0)
        driver.run(env.reset())
        return int(steps.result())

    return run


def bare_loop(module: str, games: int) -> Run:
    """The limit: each step's actions are drawn in one call."""
    import numpy as np

    env, rng = game(module), np.random.default_rng(0)
    choices = env.action_space(env.possible_agents[0]).n

    def run() -> int:
        steps = 0
        for number in range(games):
            env.reset(seed=None if number else 0)
            returns = dict.fromkeys(env.possible_agents, 0.0)
            while agents := env.agents:
                steps += len(agents)
                actions = dict(zip(agents, rng.integers(choices, size=len(agents)), strict=True))
                for agent, reward in env.step(actions)[1].items():
                    returns[agent] += reward
        return steps

    return run


for case, module in [
    (SPREAD, "mpe2.simple_spread_v4"),
    (ZOMBIES, "pettingzoo.butterfly.knights_archers_zombies_v11"),
]:
    case.contender("Drivetrain")(functools.partial(drivetrain_rows, module))
    case.contender("Bare PettingZoo loop", at_least=0.8)(functools.partial(bare_loop, module))
