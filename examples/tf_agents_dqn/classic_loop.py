"""TF-Agents' DqnAgent learns CartPole in its classic loop: collect a few steps, then update once.

python classic_loop.py [ITERATIONS [SEED]]

The agent and its network are TF-Agents'. The environments, driver, replay buffer and metrics are
Drivetrain's, at the same paths.
"""

import sys
import time

import drivetrain.interop.tf_agents  # noqa: F401 - It must come before TensorFlow.

# isort: split
import tensorflow as tf
from tf_agents.agents.dqn import dqn_agent
from tf_agents.networks import q_network
from tf_agents.utils import common

from drivetrain.drivers import dynamic_step_driver
from drivetrain.environments import suite_gym, tf_py_environment
from drivetrain.eval import metric_utils
from drivetrain.metrics import tf_metrics
from drivetrain.replay_buffers import tf_uniform_replay_buffer

SOLVED = 195


def make_env(seed):
    env = suite_gym.load("CartPole-v0")  # An episode lasts at most 200 steps.
    env.seed(seed)
    return tf_py_environment.TFPyEnvironment(env)


def make_agent(env, iterations):
    step = tf.Variable(0, dtype=tf.int64)
    schedules = tf.keras.optimizers.schedules
    epsilon = schedules.PolynomialDecay(1.0, max(iterations // 5, 1), 0.05)
    agent = dqn_agent.DqnAgent(
        env.time_step_spec(),
        env.action_spec(),
        q_network.QNetwork(env.observation_spec(), env.action_spec(), fc_layer_params=(64, 64)),
        tf.keras.optimizers.Adam(schedules.PolynomialDecay(2e-3, iterations, 1e-5)),
        epsilon_greedy=lambda: epsilon(step),
        n_step_update=10,
        target_update_period=32,
        td_errors_loss_fn=common.element_wise_huber_loss,
        gamma=0.99,
        reward_scale_factor=0.05,  # Or the Huber loss would treat each fall as an outlier.
        train_step_counter=step,
    )
    agent.initialize()
    return agent


def main(iterations=5000, seed=0, first_runs=250, episodes=10):
    """Trains until it is solved; returns the frames in replay and the greedy average return."""
    tf.keras.utils.set_random_seed(seed)
    env = make_env(seed)
    agent = make_agent(env, iterations)
    replay = tf_uniform_replay_buffer.TFUniformReplayBuffer(
        agent.collect_data_spec, batch_size=env.batch_size, max_length=100_000
    )
    metrics = [tf_metrics.EnvironmentSteps(), tf_metrics.AverageReturnMetric()]
    driver = dynamic_step_driver.DynamicStepDriver(
        env, agent.collect_policy, observers=[replay.add_batch, *metrics], num_steps=4
    )
    collect, train = common.function(driver.run), common.function(agent.train)

    time_step, policy_state = env.reset(), ()
    for _ in range(first_runs):
        time_step, policy_state = collect(time_step, policy_state)
    dataset = replay.as_dataset(sample_batch_size=128, num_steps=agent.train_sequence_length)
    batches = iter(dataset.prefetch(3))

    eval_env, average = make_env(seed + 1000), tf_metrics.AverageReturnMetric(buffer_size=episodes)

    def evaluate():
        metric_utils.eager_compute([average], eval_env, agent.policy, episodes)
        return float(average.result())

    seconds = 0.0
    for iteration in range(1, iterations + 1):
        start = time.perf_counter()
        time_step, policy_state = collect(time_step, policy_state)
        experience, _ = next(batches)
        train(experience)
        seconds += time.perf_counter() - start
        if iteration % 500 == 0:
            score = evaluate()
            print(*(f"{x.name}: {x.result():.0f}" for x in metrics), f"Greedy: {score:.1f}")
            if score >= SOLVED:
                break

    score = evaluate()
    print(f"Iterations a second: {iteration / seconds:.0f}")
    print(f"Average return of {episodes} new greedy episodes: {score:.1f}")
    return int(replay.num_frames()), score


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
