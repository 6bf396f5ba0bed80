"""Collecting in Ray actors. Ray runs in a child process, under `tools/loopback_only`."""

import dataclasses
import functools
import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..case import NOISY_REPEATS, Case, Run, Sample
from .batches import LOOPS_IN_A_MILLISECOND, ROWS, batch_of, synthetic

GUARD = Path(__file__).parents[2] / "tools" / "loopback_only"
UNROLLS_IN_A_SAMPLE = 2


@functools.cache
def server() -> "subprocess.Popen[str]":
    """It ends when this process does, which closes its input."""
    if subprocess.run([GUARD, "true"]).returncode:
        raise RuntimeError(f"Ray is not started, because {GUARD} cannot be set up here.")
    command = [GUARD, sys.executable, "-m", __name__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def on_ray(actors: int, rows: int, loops: int, length: int) -> Run:
    process = server()

    def run() -> Sample:
        print(json.dumps([actors, rows, loops, length]), file=process.stdin, flush=True)
        if not (reply := process.stdout.readline()):
            raise RuntimeError(f"The process with Ray ended with status {process.wait()}.")
        return Sample(**json.loads(reply))

    return run


def bare_steps(count: int) -> int:
    env = synthetic((4,), LOOPS_IN_A_MILLISECOND)
    env.reset()
    for _ in range(count):
        if env.step(0)[3]:
            env.reset()
    return count


def bare_processes(length: int) -> Run:
    """The limit for two actors: their steps alone, with a wait for both after each unroll."""
    pool = multiprocessing.get_context("spawn").Pool(2)
    halves = [ROWS // 2 * length] * 2
    return lambda: sum(sum(pool.map(bare_steps, halves, 1)) for _ in range(UNROLLS_IN_A_SAMPLE))


SLOW = Case(
    "ray_slow",
    "16 environments of about 1 ms a step, 64x64 policy",
    "steps",
    size=64,
    repeats=NOISY_REPEATS,
)
slow = ROWS, LOOPS_IN_A_MILLISECOND
SLOW.contender("Drivetrain, two Ray actors")(functools.partial(on_ray, 2, *slow))
SLOW.contender("Drivetrain, one Ray actor", at_least=1.6)(functools.partial(on_ray, 1, *slow))
SLOW.contender("Bare loop in two processes")(bare_processes)

COST = Case(
    "ray_cost",
    "The learner's cost for each Ray actor of 8 free rows",
    "steps",
    size=64,
    is_contest=False,
)
for count in (8, 2):
    COST.contender(f"Drivetrain, {count} Ray actors")(
        functools.partial(on_ray, count, 8 * count, 0)
    )


def collecting(actors: int, rows: int, loops: int, length: int) -> Callable[[], Sample]:
    """Beside the rate, notes an unroll's size and the processor time that it costs the learner."""
    import keras
    import numpy as np

    from drivetrain.drivers.ray_driver import RayBatch, RayDriver
    from drivetrain.policies.keras_policy import KerasPolicy
    from drivetrain.specs import nest

    def load(rows: int, seed: int) -> Any:
        return batch_of(functools.partial(synthetic, (4,), loops), rows, workers=0)

    # They reserve nothing, because the other contender's idle actors share the cluster.
    env = RayBatch(load, rows, num_actors=actors, address="local", cpus_per_actor=0)
    hidden = [keras.layers.Dense(64, "tanh") for _ in range(2)]
    model = keras.Sequential([keras.Input((4,)), *hidden, keras.layers.Dense(2)])
    driver = RayDriver(env, KerasPolicy(env.time_step_spec(), env.action_spec(), model, seed=0), [])
    env.reset()

    def sample() -> Sample:
        count = UNROLLS_IN_A_SAMPLE if loops else 25 * UNROLLS_IN_A_SAMPLE
        start, busy = time.perf_counter(), time.process_time()
        unrolls = [driver.unroll(env.current_time_step(), (), length)[0] for _ in range(count)]
        seconds, busy = time.perf_counter() - start, time.process_time() - busy
        notes = {
            "kB an unroll": sum(leaf.nbytes for leaf in nest.flatten(unrolls[0])) / 1e3,
            "learner ms an unroll": 1e3 * busy / count,
        }
        steps = sum(np.count_nonzero(~unroll.trajectory.is_boundary()) for unroll in unrolls)
        return Sample(int(steps), seconds, notes)

    return sample


def serve() -> None:
    if not os.environ.get("DRIVETRAIN_LOOPBACK_ONLY"):
        sys.exit(f"This starts Ray, so it runs only under {GUARD}.")
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sampler = functools.cache(collecting)
    for request in sys.stdin:
        print(json.dumps(dataclasses.asdict(sampler(*json.loads(request))())), file=replies)


if __name__ == "__main__":
    serve()
