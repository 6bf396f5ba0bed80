"""Whole runs on CartPole and Pendulum, with Stable-Baselines3's tuned settings on all sides."""

from typing import Any

from ..case import Case
from ..whole_runs import NO_SCORE, enter_ours, enter_peers, unnormalized

PPO = Case("train_ppo", "PPO on CartPole", "steps", size=100_000, repeats=3, warm_up=False)
DQN = Case("train_dqn", "DQN on CartPole", "steps", size=20_000, repeats=3, warm_up=False)
SAC = Case("train_sac", "SAC on Pendulum", "steps", size=3000, repeats=3, warm_up=False)


def their_ppo(library: Any, seed: int) -> Any:
    from stable_baselines3.common.env_util import make_vec_env

    return library.PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", n_envs=8, seed=seed),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        learning_rate=lambda remaining: 1e-3 * remaining,
        clip_range=lambda remaining: 0.2 * remaining,
        seed=seed,
    )


def their_return(model: Any, seed: int) -> float:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    unseen = make_vec_env("CartPole-v1", n_envs=20, seed=10_000 + seed)
    return float(evaluate_policy(model, unseen, n_eval_episodes=20)[0])


def their_dqn(library: Any, seed: int) -> Any:
    return library.DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=2.3e-3,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1000,
        target_update_interval=256,
        train_freq=256,
        gradient_steps=128,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        policy_kwargs={"net_arch": [256, 256]},
        seed=seed,
    )


def their_sac(library: Any, seed: int) -> Any:
    settings = {"learning_rate": 1e-3, "train_freq": 50, "gradient_steps": 50}
    return library.SAC("MlpPolicy", "Pendulum-v1", seed=seed, **settings)


enter_ours(PPO, "ppo_cartpole")
enter_ours(PPO, "ppo_cartpole_compiled", name="Drivetrain, compiled collection")
enter_peers(PPO, their_ppo, at_least=4, score=their_return)

enter_ours(
    DQN,
    "dqn_cartpole",
    *("Mlp.hidden_sizes = (256, 256)", "train.num_envs = 1", "train.unroll_length = 256"),
    *("DQNAgent.n_steps = 1", "DQNAgent.double = False", "DQNAgent.anneal = False"),
    *("DQNAgent.target_update_period = 128", "DQNAgent.huber_delta = 1", *NO_SCORE),
    *("DQNAgent.gradient_steps = 128", *unnormalized("DQNAgent")),
)
enter_peers(DQN, their_dqn, at_least=2)

enter_ours(
    SAC,
    "sac_pendulum",
    *("Mlp.hidden_sizes = (256, 256)", "SACAgent.batch_size = 256", "SACAgent.gradient_steps = 50"),
    *("SACAgent.initial_temperature = 1", *unnormalized("SACAgent"), *NO_SCORE),
)
enter_peers(SAC, their_sac, at_least=2)
