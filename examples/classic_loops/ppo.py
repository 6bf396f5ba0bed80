"""PPO on CartPole in a loop like TF-Agents', without TF-Agents: `python ppo.py FOLDER`.

Only the imports, `make_agent` and the export differ from the same script for that library. A second
call goes on from the checkpoint in the folder.
"""

import sys

import tensorflow as tf

from drivetrain import ClassicAgent, PPOAgent
from drivetrain.drivers import dynamic_episode_driver
from drivetrain.environments import suite_gym, tf_py_environment
from drivetrain.eval import metric_utils
from drivetrain.metrics import tf_metrics
from drivetrain.policies.export import export_policy
from drivetrain.replay_buffers import tf_uniform_replay_buffer


def make_agent(env):
    return ClassicAgent(PPOAgent(env.time_step_spec(), env.action_spec(), seed=0))


def main(folder, iterations=25):
    env = tf_py_environment.TFPyEnvironment(suite_gym.load("CartPole-v0"))
    eval_env = tf_py_environment.TFPyEnvironment(suite_gym.load("CartPole-v0"))
    agent = make_agent(env)
    agent.initialize()
    buffer = tf_uniform_replay_buffer.TFUniformReplayBuffer(
        agent.collect_data_spec, batch_size=env.batch_size, max_length=2010
    )
    steps, average = tf_metrics.EnvironmentSteps(), tf_metrics.AverageReturnMetric()
    checkpoint = tf.train.Checkpoint(agent=agent, steps=steps)
    manager = tf.train.CheckpointManager(checkpoint, f"{folder}/checkpoints", max_to_keep=1)
    checkpoint.restore(manager.latest_checkpoint)
    driver = dynamic_episode_driver.DynamicEpisodeDriver(
        env, agent.collect_policy, [buffer.add_batch, steps], num_episodes=10
    )

    @tf.function
    def collect_and_train():
        driver.run()
        loss = agent.train(buffer.gather_all()).loss
        buffer.clear()
        return loss

    while agent.train_step_counter < iterations:
        collect_and_train()

    manager.save()
    export_policy(agent.policy, f"{folder}/policy")
    metric_utils.eager_compute([average], eval_env, agent.policy, num_episodes=10)
    print(f"Return after {int(steps.result())} steps: {float(average.result()):.1f}")
    return float(average.result())


if __name__ == "__main__":
    main(sys.argv[1])
