"""Collecting experience from one CartPole. Boundaries do not count as steps."""

from ..case import NOISY_REPEATS, Case, Run
from ..collectors import cartpole
from ..peers import TF_AGENTS
from .batches import collecting, enter_collectors

ENV = "CartPole-v1"

RANDOM = Case(
    "collect_random",
    "One CartPole, random policy, return metric",
    "steps",
    size=1000,
    repeats=NOISY_REPEATS,
)


@RANDOM.contender("Drivetrain")
def drivetrain_random(steps: int) -> Run:
    from drivetrain.drivers.py_driver import PyDriver
    from drivetrain.environments import suite_gymnasium
    from drivetrain.observers.py_metrics import AverageReturnMetric
    from drivetrain.policies.random_py_policy import RandomPyPolicy

    env = suite_gymnasium.load(ENV, seed=0)
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    driver = PyDriver(env, policy, [AverageReturnMetric()], max_steps=steps)

    def run() -> int:
        driver.run(env.reset())
        return steps

    return run


@RANDOM.contender("TF-Agents", TF_AGENTS, at_least=25)
def tf_agents_random(steps: int) -> Run:
    from tf_agents.drivers.py_driver import PyDriver
    from tf_agents.environments import suite_gym
    from tf_agents.metrics.py_metrics import AverageReturnMetric
    from tf_agents.policies.random_py_policy import RandomPyPolicy

    env = suite_gym.load(ENV)
    env.seed(0)
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    driver = PyDriver(env, policy, [AverageReturnMetric()], max_steps=steps)

    def run() -> int:
        driver.run(env.reset())
        return steps

    return run


@RANDOM.contender("Bare Gymnasium loop", at_least=0.5)
def bare_random(steps: int) -> Run:
    """The limit: actions are drawn in one call, and only returns are kept."""
    import gymnasium
    import numpy as np

    env = gymnasium.make(ENV)
    env.reset(seed=0)
    rng = np.random.default_rng(0)

    def run() -> int:
        env.reset()
        returns = [0.0]
        for action in rng.integers(2, size=steps):
            _, reward, terminated, truncated, _ = env.step(action)
            returns[-1] += float(reward)
            if terminated or truncated:
                env.reset()
                returns.append(0.0)
        return steps

    return run


NETWORK = Case(
    "collect_network",
    "One CartPole, 64x64 tanh policy, stored",
    "steps",
    size=1024,
    repeats=NOISY_REPEATS,
)


@NETWORK.contender("Drivetrain")
def drivetrain_network(steps: int) -> Run:
    from drivetrain.environments import suite_gymnasium

    return collecting(suite_gymnasium.wrap(cartpole()), steps)


enter_collectors(NETWORK, rows=1, over_peers=15)
