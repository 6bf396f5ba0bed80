"""TF-Agents' DQN loop, a step and an update at a time, with each library's own parts."""

import functools
import importlib
from typing import Any

from ..case import Case, Run
from ..peers import TF_AGENTS

TUTORIAL = Case("classic_dqn", "TF-Agents' DQN tutorial, 64x64", "iterations", size=300)
COMPILED = Case("classic_dqn_graph", "The same with the driver in a graph", "iterations", size=1000)


def loop(library: str, make_agent: Any, iterations: int, in_graph: bool) -> Run:
    """The tutorial steps the policy and the environment itself; its longer scripts use a driver."""
    import tensorflow as tf

    def part(name: str) -> Any:
        return importlib.import_module(f"{library}.{name}")

    cartpole = part("environments.suite_gym").load("CartPole-v1")
    env = part("environments.tf_py_environment").TFPyEnvironment(cartpole)
    agent = make_agent(env.time_step_spec(), env.action_spec())
    agent.initialize()
    replay = part("replay_buffers.tf_uniform_replay_buffer").TFUniformReplayBuffer(
        agent.collect_data_spec, batch_size=1, max_length=100_000
    )
    driver = part("drivers.dynamic_step_driver").DynamicStepDriver(
        env, agent.collect_policy, [replay.add_batch], num_steps=1
    )
    from_transition = part("trajectories.trajectory").from_transition

    def by_hand(time_step: Any) -> Any:
        step = agent.collect_policy.action(time_step)
        next_time_step = env.step(step.action)
        replay.add_batch(from_transition(time_step, step, next_time_step))
        return next_time_step, step.state

    collect = tf.function(driver.run, autograph=False) if in_graph else by_hand
    train = tf.function(agent.train, autograph=False)
    time_step = env.reset()
    for _ in range(100):
        time_step, _ = collect(time_step)
    batches = iter(replay.as_dataset(sample_batch_size=64, num_steps=2).prefetch(3))

    def run() -> int:
        nonlocal time_step
        for _ in range(iterations):
            time_step, _ = collect(time_step)
            train(next(batches)[0])
        return iterations

    return run


@TUTORIAL.contender("Drivetrain")
def ours(iterations: int, in_graph: bool = False) -> Run:
    from drivetrain import ClassicAgent, DQNAgent

    return loop(
        "drivetrain",
        lambda *specs: ClassicAgent(DQNAgent(*specs, hidden_sizes=(64, 64))),
        iterations,
        in_graph,
    )


@TUTORIAL.contender("TF-Agents", TF_AGENTS, at_least=2)
def theirs(iterations: int, in_graph: bool = False) -> Run:
    """Its agent is `DdqnAgent`, since ours is double too."""
    import tensorflow as tf
    from tf_agents.agents.dqn.dqn_agent import DdqnAgent
    from tf_agents.networks.q_network import QNetwork
    from tf_agents.utils import common

    def make_agent(time_step_spec: Any, action_spec: Any) -> Any:
        return DdqnAgent(
            time_step_spec,
            action_spec,
            QNetwork(time_step_spec.observation, action_spec, fc_layer_params=(64, 64)),
            tf.keras.optimizers.Adam(1e-3),
            td_errors_loss_fn=common.element_wise_squared_loss,
            target_update_period=128,
            gamma=0.99,
            gradient_clipping=10.0,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )

    return loop("tf_agents", make_agent, iterations, in_graph)


COMPILED.contender("Drivetrain")(functools.partial(ours, in_graph=True))
COMPILED.contender("TF-Agents", TF_AGENTS, at_least=2)(functools.partial(theirs, in_graph=True))
