"""Kills training runs at random moments, and compares how they end with an uninterrupted run.

python -m benchmarks.kills [JOB...] [--kills N]
"""

import argparse
import contextlib
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from drivetrain.jobs._run_folder import checkpoints
from drivetrain.specs import nest

OFTEN = ["--gin_param=train.checkpoint_seconds = 0", "--gin_param=train.eval_episodes = 4"]
SELDOM = ["--gin_param=train.checkpoint_seconds = 0.3"]  # A job does not overlap into a save.
TIMINGS = dict.fromkeys(f"{x}_seconds" for x in ("train", "collect", "learn", "wait"))
JOBS = {
    "ppo": ["ppo_pendulum", "--steps=30000"],
    "recurrent_ppo": ["ppo_rnn_memory", "--steps=20000"],
    "dqn": ["dqn_cartpole", "--steps=8000", "--gin_param=DQNAgent.priority_exponent = 0.5"],
    "sac": ["sac_pendulum", "--steps=1500"],
    "workers": ["ppo_cartpole", "--steps=8000", "--num_workers=2", "--observer=recorder"],
    "wrappers": [
        *("ppo_pendulum", "--steps=12000", "--num_workers=2"),
        "--env=benchmarks.stateful:pendulum",
    ],
    "overlap": ["ppo_pendulum", "--steps=60000", "--num_workers=2", "--overlap"],
    "compiled": ["ppo_cartpole_compiled", "--steps=20000"],
}


def command(job: list[str], folder: Path) -> list[str]:
    return [sys.executable, "-m", "drivetrain", "train", *job, f"--root_dir={folder}"]


def finish(job: list[str], folder: Path) -> None:
    """Runs the job to its end."""
    subprocess.run(command(job, folder), check=True, stdout=subprocess.DEVNULL)


def kill(job: list[str], folder: Path, share: float, rng: random.Random, during_save: bool) -> bool:
    """Sends SIGKILL soon after the job has done a `share` of its steps; false if it ended first."""
    steps = int([flag for flag in job if flag.startswith("--steps=")][-1].partition("=")[2])
    saved = folder / checkpoints.FOLDER
    with subprocess.Popen(command(job, folder), stdout=subprocess.DEVNULL) as process:

        def wait_for(condition: Any) -> None:
            while process.poll() is None and not condition():
                time.sleep(0.001)

        start = time.time()

        def fresh(pattern: str) -> list[Path]:
            with contextlib.suppress(FileNotFoundError):
                return [path for path in saved.glob(pattern) if path.stat().st_mtime > start]
            return []

        wait_for(lambda: any(int(path.stem[5:]) >= share * steps for path in fresh("*.zip")))
        if during_save:
            wait_for(lambda: fresh("*.partial"))
        else:
            time.sleep(rng.uniform(0, 0.1))
        process.kill()
    return process.returncode == -9


def read_log(folder: Path) -> list[dict[str, Any]]:
    """The metrics, without timings."""
    lines = (folder / "metrics.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) | TIMINGS for line in lines]


def differences(expected: Path, actual: Path) -> list[str]:
    """Which of the result, the metrics and the agent's state are not exactly the same."""

    def outcome(folder: Path) -> dict[str, Any]:
        result = json.loads((folder / "result.json").read_text(encoding="utf-8"))
        state: Any = checkpoints.load_newest(folder)
        learned = state["agent"], state.get("held", ())
        agent = [np.asarray(leaf).tobytes() for leaf in nest.flatten(learned)]
        return {"result": result | TIMINGS, "log": read_log(folder), "agent": agent}

    one, other = outcome(expected), outcome(actual)
    return [name for name in one if one[name] != other[name]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--kills", type=int, default=5, help="for each job")
    options = parser.parse_args()
    failed = False
    for name in options.jobs:
        job, rng = [*JOBS[name], *OFTEN, *SELDOM * ("--overlap" in JOBS[name])], random.Random(name)
        with tempfile.TemporaryDirectory() as scratch:
            whole, killed = Path(scratch, "whole"), Path(scratch, "killed")
            finish(job, whole)
            landed = in_saves = 0
            for index, share in enumerate(
                sorted(rng.uniform(0, 0.7) for _ in range(options.kills))
            ):
                landed += kill(job, killed, share, rng, during_save=index % 2 == 1)
                in_saves += any((killed / checkpoints.FOLDER).glob("*.partial"))
            finish(job, killed)
            found = differences(whole, killed)
        verdict = f"DIFFERS in {', '.join(found)}" if found else "identical"
        print(f"{name}: {landed} kills, {in_saves} left a half-written checkpoint: {verdict}")
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
