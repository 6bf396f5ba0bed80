"""SAC on Pendulum in a loop like TF-Agents', without TF-Agents: `python sac.py FOLDER`.

Only the imports, `make_agent` and the export differ from the same script for that library. It
collects with `PyDriver`, and a second call goes on from the checkpoint in the folder.
"""

import sys

import tensorflow as tf

from drivetrain import ClassicAgent, SACAgent
from drivetrain.drivers import py_driver
from drivetrain.environments import batched_py_environment, suite_gym
from drivetrain.eval import metric_utils
from drivetrain.metrics import py_metrics
from drivetrain.policies import py_tf_eager_policy, random_py_policy
from drivetrain.policies.export import export_policy
from drivetrain.replay_buffers import tf_uniform_replay_buffer


def make_agent(env):
    return ClassicAgent(SACAgent(env.time_step_spec(), env.action_spec(), seed=0))


def main(folder, iterations=8000):
    env = batched_py_environment.BatchedPyEnvironment([suite_gym.load("Pendulum-v1")])
    agent = make_agent(env)
    agent.initialize()
    replay = tf_uniform_replay_buffer.TFUniformReplayBuffer(
        agent.collect_data_spec, batch_size=1, max_length=100_000
    )
    checkpoint = tf.train.Checkpoint(agent=agent, replay=replay)
    manager = tf.train.CheckpointManager(checkpoint, f"{folder}/checkpoints", max_to_keep=1)
    checkpoint.restore(manager.latest_checkpoint)

    time_step = env.reset()
    if not replay.num_frames():
        random = random_py_policy.RandomPyPolicy(env.time_step_spec(), env.action_spec())
        time_step, _ = py_driver.PyDriver(env, random, [replay.add_batch], max_steps=1000).run(
            time_step
        )
    explorer = py_tf_eager_policy.PyTFEagerPolicy(
        agent.collect_policy, use_tf_function=True, batch_time_steps=False
    )
    driver = py_driver.PyDriver(env, explorer, [replay.add_batch], max_steps=1)
    batches = iter(replay.as_dataset(sample_batch_size=128, num_steps=2).prefetch(3))
    train = tf.function(agent.train)

    for _ in range(int(agent.train_step_counter), iterations):
        time_step, _ = driver.run(time_step)
        experience, _ = next(batches)
        train(experience)

    manager.save()
    export_policy(agent.policy, f"{folder}/policy")
    greedy = py_tf_eager_policy.PyTFEagerPolicy(agent.policy, use_tf_function=True)
    average = py_metrics.AverageReturnMetric(buffer_size=20)
    metric_utils.compute([average], suite_gym.load("Pendulum-v1"), greedy, num_episodes=20)
    print(f"Return after {int(agent.train_step_counter)} updates: {average.result():.1f}")
    return float(average.result())


if __name__ == "__main__":
    main(sys.argv[1])
