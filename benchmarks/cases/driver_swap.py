"""What swapping only the driver gains: the environment, policy and metric stay TF-Agents'."""

import importlib

from ..case import Case, Run

RANDOM = Case("swap_driver", "TF-Agents' CartPole, random policy and metric", "steps", size=1000)
NETWORK = Case(
    "swap_driver_network", "TF-Agents' CartPole, 64x64 Q policy and metric", "steps", size=500
)


def collect(library: str, steps: int, network: bool) -> Run:
    """Both contenders run in this environment, which has TF-Agents among its test packages."""
    importlib.import_module("drivetrain.interop.tf_agents")  # Sets the legacy-Keras switch.
    import tensorflow as tf
    from tf_agents import specs
    from tf_agents.environments import suite_gym
    from tf_agents.metrics.py_metrics import AverageReturnMetric
    from tf_agents.networks.q_network import QNetwork
    from tf_agents.policies import PyTFEagerPolicy, q_policy, random_py_policy

    env = suite_gym.load("CartPole-v1")
    env.seed(0)
    if network:
        tf.keras.utils.set_random_seed(0)
        time_step, action = specs.from_spec((env.time_step_spec(), env.action_spec()))
        q_network = QNetwork(time_step.observation, action, fc_layer_params=(64, 64))
        policy = PyTFEagerPolicy(q_policy.QPolicy(time_step, action, q_network), True)
    else:
        policy = random_py_policy.RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    py_driver = importlib.import_module(f"{library}.drivers.py_driver")
    driver = py_driver.PyDriver(env, policy, [AverageReturnMetric()], max_steps=steps)

    def run() -> int:
        driver.run(env.reset())
        return steps

    return run


@RANDOM.contender("Drivetrain's PyDriver")
def ours_random(steps: int) -> Run:
    return collect("drivetrain", steps, network=False)


@RANDOM.contender("TF-Agents' PyDriver")
def theirs_random(steps: int) -> Run:
    return collect("tf_agents", steps, network=False)


@NETWORK.contender("Drivetrain's PyDriver")
def ours_network(steps: int) -> Run:
    return collect("drivetrain", steps, network=True)


@NETWORK.contender("TF-Agents' PyDriver")
def theirs_network(steps: int) -> Run:
    return collect("tf_agents", steps, network=True)
