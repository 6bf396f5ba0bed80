"""DQN on CartPole in a loop like TF-Agents', without TF-Agents: `python dqn.py FOLDER`.

Only the imports, `make_agent` and the export differ from the same script for that library. A second
call goes on from the checkpoint in the folder.
"""

import sys

import tensorflow as tf

from drivetrain import ClassicAgent, DQNAgent
from drivetrain.drivers import dynamic_step_driver
from drivetrain.environments import suite_gym, tf_py_environment
from drivetrain.eval import metric_utils
from drivetrain.metrics import tf_metrics
from drivetrain.policies import random_tf_policy
from drivetrain.policies.export import export_policy
from drivetrain.replay_buffers import tf_uniform_replay_buffer


def make_agent(env, iterations):
    learner = DQNAgent(env.time_step_spec(), env.action_spec(), n_steps=3, seed=0)
    return ClassicAgent(learner, schedule_steps=iterations)


def main(folder, iterations=10_000):
    env = tf_py_environment.TFPyEnvironment(suite_gym.load("CartPole-v0"))
    eval_env = tf_py_environment.TFPyEnvironment(suite_gym.load("CartPole-v0"))
    agent = make_agent(env, iterations)
    agent.initialize()
    replay = tf_uniform_replay_buffer.TFUniformReplayBuffer(
        agent.collect_data_spec, batch_size=env.batch_size, max_length=100_000
    )
    steps, average = tf_metrics.EnvironmentSteps(), tf_metrics.AverageReturnMetric()
    checkpoint = tf.train.Checkpoint(agent=agent, replay=replay, steps=steps)
    manager = tf.train.CheckpointManager(checkpoint, f"{folder}/checkpoints", max_to_keep=1)
    checkpoint.restore(manager.latest_checkpoint)

    def collector(policy, num_steps):
        observers = [replay.add_batch, steps]
        driver = dynamic_step_driver.DynamicStepDriver(env, policy, observers, num_steps=num_steps)
        return tf.function(driver.run)

    def evaluate():
        metric_utils.eager_compute([average], eval_env, agent.policy, num_episodes=10)
        return float(average.result())

    if not replay.num_frames():
        collector(random_tf_policy.RandomTFPolicy(env.time_step_spec(), env.action_spec()), 1000)()
    dataset = replay.as_dataset(sample_batch_size=64, num_steps=agent.train_sequence_length)
    batches = iter(dataset.prefetch(3))
    collect, train = collector(agent.collect_policy, 1), tf.function(agent.train)

    time_step = env.current_time_step()
    for iteration in range(int(agent.train_step_counter) + 1, iterations + 1):
        time_step, _ = collect(time_step)
        experience, _ = next(batches)
        loss = train(experience).loss
        if iteration % 2000 == 0:
            print(f"Iteration {iteration}: loss {loss:.3g}, return {evaluate():.1f}")

    manager.save()
    export_policy(agent.policy, f"{folder}/policy")
    score = evaluate()
    print(f"Return after {int(steps.result())} steps: {score:.1f}")
    return score


if __name__ == "__main__":
    main(sys.argv[1])
