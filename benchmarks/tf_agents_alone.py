"""Trains the agent of a bundled `tf_agents_` config in TF-Agents' own loop, for comparison.

python -m benchmarks.tf_agents_alone CONFIG SEED... [-- BINDING...]

The environments, the driver, replay and evaluation are TF-Agents'. Drivetrain only reads the
settings and calls the agent's constructor.
"""

import drivetrain.interop.tf_agents  # noqa: F401 - It must come before TensorFlow.

# isort: split

import sys

import gin
import tensorflow as tf
from tf_agents.drivers.dynamic_episode_driver import DynamicEpisodeDriver
from tf_agents.environments import BatchedPyEnvironment, TFPyEnvironment, suite_gym
from tf_agents.metrics.tf_metrics import AverageReturnMetric
from tf_agents.replay_buffers import TFUniformReplayBuffer
from tf_agents.trajectories import from_transition

from drivetrain import configs


def batch(name: str, rows: int, seed: int) -> TFPyEnvironment:
    envs = [suite_gym.load(name) for _ in range(rows)]
    for row, env in enumerate(envs):
        env.seed(seed * 1000 + row)
    return TFPyEnvironment(BatchedPyEnvironment(envs, multithreading=False))


def score(seed: int) -> float:
    """The final greedy policy's mean return over 20 episodes."""
    job, bridge = (gin.get_bindings(f"drivetrain.{x}") for x in ("train", "TFAgentsAgent"))
    tf.keras.utils.set_random_seed(seed)
    rows, length = job["num_envs"], job["unroll_length"]
    env = batch(job["env"], rows, seed)
    agent = bridge["build"](env.time_step_spec(), env.action_spec())
    agent.initialize()
    capacity = bridge.get("replay_capacity")
    frames = capacity // rows if capacity else length
    replay = TFUniformReplayBuffer(agent.collect_data_spec, rows, frames)

    @tf.function
    def collect():
        time_step = env.current_time_step()
        step = agent.collect_policy.action(time_step)
        replay.add_batch(from_transition(time_step, step, env.step(step.action)))

    @tf.function
    def learn():
        if not capacity:
            agent.train(replay.gather_all())
            replay.clear()
        elif replay.num_frames() >= bridge.get("learning_starts", 1000):
            for _ in tf.range(bridge["gradient_steps"]):
                agent.train(replay.get_next(bridge["batch_size"], agent.train_sequence_length)[0])

    env.reset()
    for _ in range(-(-job["steps"] // (rows * length))):
        for _ in range(length):
            collect()
        learn()
    mean = AverageReturnMetric(buffer_size=20)
    driver = DynamicEpisodeDriver(batch(job["env"], 1, seed + 1), agent.policy, [mean], None, 20)
    tf.function(driver.run)()
    return float(mean.result())


if __name__ == "__main__":
    config, *rest = sys.argv[1:]
    split = [*rest, "--"].index("--")
    gin.parse_config_files_and_bindings(
        [str(configs.FOLDER / f"{config}.gin")], rest[split + 1 :], False
    )
    for seed in rest[:split]:
        print(f"{config}, seed {seed}: {score(int(seed)):.1f}", flush=True)
