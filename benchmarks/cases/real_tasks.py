"""Whole runs on MuJoCo and Atari, with equal settings, beside the environments alone."""

import functools
from typing import Any

from ..case import Case, Run
from ..whole_runs import NO_SCORE, enter_ours, enter_peers, unnormalized

_whole_run = functools.partial(Case, unit="steps", repeats=3, warm_up=False)
CHEETAH = _whole_run("train_halfcheetah", "PPO on HalfCheetah", size=100_000)
HOPPER = _whole_run("train_hopper", "SAC on Hopper", size=7000)
PONG = _whole_run("train_pong", "PPO with the Nature CNN on Pong", size=10_000)

GAMES = 8


def their_cheetah(library: Any, seed: int) -> Any:
    """Their defaults are 2,048 steps, 10 epochs in minibatches of 64, and 64×64 tanh layers."""
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env = VecNormalize(make_vec_env("HalfCheetah-v5", seed=seed))
    return library.PPO("MlpPolicy", env, learning_rate=3e-4, seed=seed)


def their_hopper(library: Any, seed: int) -> Any:
    """Their defaults are batches of 256, and 256×256 ReLU layers."""
    settings = {"learning_starts": 1000, "train_freq": 50, "gradient_steps": 50}
    return library.SAC("MlpPolicy", "Hopper-v5", learning_rate=1e-3, seed=seed, **settings)


def their_pong(library: Any, seed: int) -> Any:
    settings = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "clip_range": 0.1}
    settings |= {"learning_rate": 2.5e-4, "ent_coef": 0.01}
    return library.PPO("CnnPolicy", their_games(seed), seed=seed, **settings)


def games(**settings: Any) -> Any:
    """ALE's own batch, which Drivetrain uses too. It is faster than the peers' wrappers."""
    import ale_py  # noqa: F401 - It registers the games.
    import gymnasium

    return gymnasium.make_vec("ALE/Pong-v5", GAMES, "vector_entry_point", **settings)


def their_games(seed: int) -> Any:
    from stable_baselines3.common.vec_env import VecEnv

    env = games(autoreset_mode="SameStep")

    class Games(VecEnv):
        def reset(self) -> Any:
            return env.reset(seed=seed)[0]

        def step_async(self, actions: Any) -> None:
            self.actions = actions

        def step_wait(self) -> Any:
            observation, reward, terminated, truncated, _ = env.step(self.actions)
            return observation, reward, terminated | truncated, [{} for _ in reward]

        def get_attr(self, *_: Any) -> list[None]:
            return [None] * GAMES

        set_attr = env_method = env_is_wrapped = get_attr
        close = env.close

    return Games(GAMES, env.single_observation_space, env.single_action_space)


def bare_games(steps: int) -> Run:
    env = games()
    env.action_space.seed(0)
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(-(-steps // GAMES))]

    def run() -> int:
        for action in actions:
            env.step(action)
        return len(actions) * GAMES

    return run


def bare_mujoco(name: str, steps: int) -> Run:
    import gymnasium

    env = gymnasium.make(name, disable_env_checker=True)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]

    def run() -> int:
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return steps

    return run


enter_ours(
    CHEETAH,
    "ppo_base",
    *("train.env = 'HalfCheetah-v5'", "train.num_envs = 1", "train.unroll_length = 2048"),
    *("PPOAgent.learning_rate = 3e-4", "PPOAgent.minibatch_size = 64"),
    *("PPOAgent.anneal = False", *NO_SCORE),
)
enter_peers(CHEETAH, their_cheetah, at_least=5.5)
CHEETAH.contender("Bare environment")(functools.partial(bare_mujoco, "HalfCheetah-v5"))

enter_ours(
    HOPPER,
    "sac_pendulum",
    *("train.env = 'Hopper-v5'", "Mlp.hidden_sizes = (256, 256)", "SACAgent.batch_size = 256"),
    *("SACAgent.gradient_steps = 50", "SACAgent.learning_starts = 1000"),
    *("SACAgent.initial_temperature = 1", *unnormalized("SACAgent"), *NO_SCORE),
)
enter_peers(HOPPER, their_hopper, at_least=2)
HOPPER.contender("Bare environment")(functools.partial(bare_mujoco, "Hopper-v5"))

enter_ours(
    PONG,
    "ppo_base",
    *("train.env = 'ALE/Pong-v5'", "PPOAgent.encoder = @Cnn()", "Mlp.hidden_sizes = ()"),
    *("PPOAgent.learning_rate = 2.5e-4", "PPOAgent.clip_range = 0.1", "PPOAgent.epochs = 4"),
    *("PPOAgent.entropy_coefficient = 0.01", "PPOAgent.anneal = False", *NO_SCORE),
    *unnormalized("PPOAgent"),
)
# SBX cannot share one CNN between actor and critic, so it cannot have equal settings.
enter_peers(PONG, their_pong, at_least=1.8, sbx=False)
PONG.contender("Bare environment")(bare_games)
