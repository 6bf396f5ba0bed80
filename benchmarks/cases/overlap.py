"""PPO with `overlap` and without, on environments that wait for as long as an update takes."""

import functools
from typing import Any

from ..case import Case, Run, Sample
from ..train_command import train
from ..whole_runs import NO_SCORE
from .ray import GUARD

ROWS, LENGTH = 2, 32
"""Few steps to an update, so that the matching pause is milliseconds and a step mostly waits."""
FIRST_GUESS = 0.005
TRIAL_UNROLLS = 24
BINDINGS = (
    *(f"train.num_envs = {ROWS}", f"train.unroll_length = {LENGTH}", *NO_SCORE),
    *("Mlp.hidden_sizes = (256, 256)", "PPOAgent.epochs = 160", "PPOAgent.minibatch_size = 64"),
    *("train.env = 'benchmarks.waiting:Waiting-v0'", "train.eval_interval = 1e9"),
    "train.log_interval = 1",
)


def job(
    where: str, guard: tuple[str, ...], pause: float, steps: int, overlap: bool
) -> dict[str, Any]:
    bindings = *BINDINGS, f"train.overlap = {overlap}", f"load.gym_kwargs = {{'seconds': {pause}}}"
    flags = [f"--gin_param={binding}" for binding in bindings]
    return train("ppo_pendulum", where, f"--steps={steps}", *flags, seed=0, prefix=guard)


@functools.cache
def matching_pause(where: str, guard: tuple[str, ...]) -> float:
    """From a short trial, less the unrolls that compile."""
    log = job(where, guard, FIRST_GUESS, TRIAL_UNROLLS * ROWS * LENGTH, True)["log"]
    learn, collect = (log[-1][x] - log[1][x] for x in ("learn_seconds", "collect_seconds"))
    return max(0, FIRST_GUESS + (learn - collect) / (len(log) - 2) / LENGTH)


def contender(where: str, guard: tuple[str, ...], overlap: bool, steps: int) -> Run:
    def run() -> Sample:
        pause = matching_pause(where, guard)
        result = job(where, guard, pause, steps, overlap)
        last = result["log"][-1]
        notes = {f"{x} s": last[f"{x}_seconds"] for x in ("collect", "learn") if overlap}
        return Sample(
            result["env_steps"], result["train_seconds"], notes | {"pause ms": 1e3 * pause}
        )

    return run


def comparison(name: str, title: str, where: str, guard: tuple[str, ...]) -> Case:
    case = Case(name, title, "steps", size=18_000, repeats=1, warm_up=False, threads=(1,))
    case.contender("Drivetrain, overlap")(functools.partial(contender, where, guard, True))
    case.contender("Drivetrain, in turn", at_least=1.7)(
        functools.partial(contender, where, guard, False)
    )
    return case


WORKERS = comparison("overlap_workers", "PPO, waiting for two workers", "--num_workers=2", ())
RAY = comparison("overlap_ray", "PPO, waiting for two Ray actors", "--gin_file=ray", (str(GUARD),))
