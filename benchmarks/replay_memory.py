"""Fills replay with 100,000 steps of Pong, saves it, and checks the memory that both take.

python -m benchmarks.replay_memory
"""

import resource
import sys
import tempfile
from pathlib import Path

from drivetrain import PyDriver, RandomPyPolicy, ReplayBuffer, load_atari
from drivetrain.jobs._run_folder import nest_file
from drivetrain.replay_buffers._storage.lending import lending

STEPS, MOST_MIB = 100_000, 800


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> int:
    with load_atari("ALE/Pong-v5", batch_size=8, seed=0) as env:
        policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
        time_step, before = env.reset(), peak_mib()
        replay = ReplayBuffer(policy.trajectory_spec, STEPS)
        PyDriver(env, policy, [replay], max_steps=STEPS).run(time_step)
    stored, filled = len(replay), peak_mib() - before
    with tempfile.TemporaryDirectory() as folder, lending():
        nest_file.save(Path(folder, "replay.zip"), replay.get_state())
    saved = peak_mib() - before
    print(f"{stored:,} steps take {filled:.0f} MiB, and {saved:.0f} MiB while they are saved.")
    return int(saved > MOST_MIB)


if __name__ == "__main__":
    sys.exit(main())
