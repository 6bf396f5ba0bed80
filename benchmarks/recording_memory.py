"""Records a million CartPole steps. Exits with 1 if memory grows by 5% after the first tenth."""

import argparse
import resource
import sys
import tempfile

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.recordings.recorder import Recorder
from drivetrain.recordings.recording import Recording

LIMIT = 0.05
PARTS = 10


def peak_mebibytes() -> float:
    """The most resident memory that this process has had."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.recording_memory", description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--batch_size", type=int, default=16)
    args = parser.parse_args()

    env = suite_gymnasium.load("CartPole-v1", batch_size=args.batch_size, seed=0)
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        with Recorder(folder, policy.trajectory_spec, shard_bytes=4 * 2**20) as recorder:
            driver = PyDriver(env, policy, [], [recorder], max_steps=args.steps // PARTS)
            time_step = env.reset()
            while recorder.metrics()["recorded_steps"] < args.steps:
                time_step, _ = driver.run(time_step)
                peaks.append(peak_mebibytes())
        steps = sum(episode.length for episode in Recording(folder).rlds_episodes())

    growth = peaks[-1] / peaks[0] - 1
    met = growth < LIMIT and steps >= args.steps
    print(
        f"{steps:,} steps recorded and read back. Peak memory: {peaks[0]:.1f} MiB after warm-up, "
        f"{peaks[-1]:.1f} MiB at the end, {growth:+.2%} ({'met' if met else 'MISSED'})."
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
