"""How each peer collects `[rows, length]` steps of CartPole with a 64x64 tanh policy.

Each samples its actions and stores the steps. Every policy starts near uniform, so episodes are
equally long.
"""

from typing import Any

from .case import Run


def cartpole() -> Any:
    import gymnasium

    return gymnasium.make("CartPole-v1", disable_env_checker=True)


def bare(rows: int, length: int) -> Run:
    """The limit: no policy and no storage, only `step` and `reset` with actions drawn ahead.

    Actions stay NumPy's integers, which Gymnasium checks faster than Python's.
    """
    import numpy as np

    envs = [cartpole() for _ in range(rows)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    turns = envs * length
    rng = np.random.default_rng(0)

    def run() -> int:
        for env, action in zip(turns, rng.integers(2, size=len(turns)), strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(turns)

    return run


def sb3(rows: int, length: int) -> Run:
    """`collect_rollouts` always runs a critic, so it gets the smallest: one layer."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import DummyVecEnv

    env = DummyVecEnv([cartpole] * rows)
    architecture = {"net_arch": {"pi": [64, 64], "vf": []}}
    model = PPO("MlpPolicy", env, n_steps=length, policy_kwargs=architecture, seed=0)
    model.set_logger(Logger(None, []))
    _, callback = model._setup_learn(length)

    def run() -> int:
        before = model.num_timesteps
        model.collect_rollouts(env, callback, model.rollout_buffer, length)
        return int(model.num_timesteps - before)

    return run


def torch_network() -> Any:
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.distributions.Distribution.set_default_validate_args(False)
    logits = nn.Linear(64, 2)
    nn.init.orthogonal_(logits.weight, gain=0.01)
    nn.init.zeros_(logits.bias)
    return nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), logits)


def torchrl(rows: int, length: int) -> Run:
    """A batch is one wrapped vector environment, which is quicker than its `SerialEnv`."""
    from gymnasium.vector import AutoresetMode, SyncVectorEnv
    from tensordict.nn import TensorDictModule
    from torch.distributions import Categorical
    from torchrl.collectors import Collector
    from torchrl.envs import GymWrapper
    from torchrl.modules import ProbabilisticActor

    batch = SyncVectorEnv([cartpole] * rows, autoreset_mode=AutoresetMode.SAME_STEP)
    env = GymWrapper(batch if rows > 1 else cartpole(), categorical_action_encoding=True)
    env.set_seed(0)
    policy = ProbabilisticActor(
        TensorDictModule(torch_network(), ["observation"], ["logits"]),
        in_keys=["logits"],
        distribution_class=Categorical,
        return_log_prob=True,
    )
    batches = iter(Collector(env, policy, frames_per_batch=rows * length, total_frames=-1))
    return lambda: int(next(batches).numel())


def tianshou(rows: int, length: int) -> Run:
    import torch
    from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv

    class Actor(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = torch_network()

        def forward(self, observation: Any, state: Any = None, info: Any = None) -> Any:
            return self.network(torch.as_tensor(observation)), state

    policy = ProbabilisticActorPolicy(
        actor=Actor(),
        dist_fn=lambda logits: torch.distributions.Categorical(logits=logits),
        action_space=cartpole().action_space,
        action_scaling=False,
    )
    env = DummyVectorEnv([cartpole] * rows)
    env.seed(0)
    collector = Collector(policy, env, VectorReplayBuffer(rows * length, rows))
    collector.reset()

    def run() -> int:
        collector.reset_buffer(keep_statistics=True)
        return int(collector.collect(n_step=rows * length).n_collected_steps)

    return run
