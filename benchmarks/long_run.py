"""Trains DQN for ten times its usual length, and checks that memory and speed hold.

python -m benchmarks.long_run
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS = 500_000
REPLAY_FULL = 120_000
"""Replay holds 100,000 frames; the margin lets a checkpoint of the full buffer be saved."""
MOST_GROWTH, LEAST_SPEED = 0.05, 0.9


def resident_mib(process_id: int) -> float:
    """Linux only."""
    pages = int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def main() -> int:
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--steps={STEPS}", f"--root_dir={folder}"]
        flags += ["--gin_param=train.checkpoint_seconds = 10"]
        log = Path(folder, "metrics.jsonl")
        with subprocess.Popen(
            [sys.executable, "-m", "drivetrain", "train", "dqn_cartpole", *flags]
        ) as job:
            while job.poll() is None:
                lines = log.read_text().split("\n")[:-1] if log.exists() else []
                if lines and REPLAY_FULL <= (line := json.loads(lines[-1]))["env_steps"] < STEPS:
                    samples.append(
                        (line["env_steps"], line["train_seconds"], resident_mib(job.pid))
                    )
                time.sleep(0.5)
    if job.returncode:
        return job.returncode

    third = len(samples) // 3
    early, late = samples[:third], samples[-third:]
    speeds = [(part[-1][0] - part[0][0]) / (part[-1][1] - part[0][1]) for part in (early, late)]
    sizes = [sorted(size for *_, size in part)[third // 2] for part in (early, late)]
    print(f"Memory: {sizes[0]:.0f} to {sizes[1]:.0f} MiB ({sizes[1] / sizes[0] - 1:+.1%}).")
    print(f"Speed: {speeds[0]:,.0f} to {speeds[1]:,.0f} steps/s ({speeds[1] / speeds[0]:.2f}x).")
    return int(sizes[1] > sizes[0] * (1 + MOST_GROWTH) or speeds[1] < LEAST_SPEED * speeds[0])


if __name__ == "__main__":
    sys.exit(main())
