"""Collecting experience from one CartPole. Boundaries do not count as steps."""

import functools
from typing import Any

from ..case import Case, Run
from ..peers import SB3, TF_AGENTS

ENV = "CartPole-v1"

RANDOM = Case("collect_random", "One CartPole, random policy, return metric", "steps", size=1000)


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


@RANDOM.contender("Bare Gymnasium loop")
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
        for action in rng.integers(2, size=steps).tolist():
            _, reward, terminated, truncated, _ = env.step(action)
            returns[-1] += float(reward)
            if terminated or truncated:
                env.reset()
                returns.append(0.0)
        return steps

    return run


NETWORK = Case("collect_network", "One CartPole, 64x64 tanh policy, stored", "steps", size=2048)


@NETWORK.contender("Drivetrain")
def drivetrain_network(steps: int) -> Run:
    import keras
    import numpy as np

    from drivetrain.drivers.py_driver import PyDriver
    from drivetrain.environments import suite_gymnasium
    from drivetrain.policies.keras_policy import KerasPolicy

    keras.utils.set_random_seed(0)
    env = suite_gymnasium.load(ENV, seed=0)
    # A small last layer, as in SB3: both sides start near uniform, so their
    # episodes are equally long.
    small = keras.initializers.Orthogonal(gain=0.01)
    model = keras.Sequential(
        [
            keras.Input((4,)),
            keras.layers.Dense(64, "tanh"),
            keras.layers.Dense(64, "tanh"),
            keras.layers.Dense(2, kernel_initializer=small),
        ]
    )

    @functools.cache  # Built in the first call, so conversion counts as compiling.
    def driver() -> Any:
        policy = KerasPolicy(env.time_step_spec(), env.action_spec(), model, seed=0)
        return PyDriver(env, policy, [])

    def run() -> int:
        unroll, _, _ = driver().unroll(env.reset(), (), steps)
        return int(np.count_nonzero(~unroll.trajectory.is_boundary()))

    return run


@NETWORK.contender("Stable-Baselines3", SB3, at_least=10)
def sb3_network(steps: int) -> Run:
    """`collect_rollouts` always runs a critic, so it gets the smallest: one layer."""
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    env = DummyVecEnv([lambda: gymnasium.make(ENV)])
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=steps,
        policy_kwargs={"net_arch": {"pi": [64, 64], "vf": []}},
        seed=0,
    )
    _, callback = model._setup_learn(steps)

    def run() -> int:
        before = model.num_timesteps
        model.collect_rollouts(env, callback, model.rollout_buffer, steps)
        return int(model.num_timesteps - before)

    return run
