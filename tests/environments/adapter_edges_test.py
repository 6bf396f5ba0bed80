"""Inputs that an adapter must get right, or refuse by naming the field."""

import contextlib

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from drivetrain.environments import suite_gym, suite_gymnasium, suite_pettingzoo, wrappers
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.checker import check_environment
from drivetrain.specs import SpecError


class Fixed(gymnasium.Env):
    observation_space, action_space = spaces.Box(-1, 1, (180,)), spaces.Discrete(2)

    def __init__(self, terminated=False, truncated=False, reward=0.0, seen=0.0):
        self.result, self.seen = (reward, terminated, truncated), seen

    def reset(self, *, seed=None, options=None):
        return np.zeros(180, np.float32), {}

    def step(self, action):
        observation = np.zeros(180, np.float32)
        observation[117] = self.seen
        return observation, *self.result, {}


class Old:
    def __init__(self, env):
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.reset, self.step = env.reset, env.step


ADAPTERS = {
    "single": suite_gymnasium.wrap,
    "batch": lambda env: BatchedPyEnvironment([suite_gymnasium.wrap(env)]),
    "vector": lambda env: suite_gymnasium.wrap(SyncVectorEnv([lambda: env])),
    "old": lambda env: suite_gymnasium.wrap(Old(env)),
    "suite_gym": suite_gym.wrap_env,
}


def first_step(env):
    env.reset()
    return env.step(np.zeros(env.batch_size or (), np.int64))


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("name", ["terminated", "truncated"])
def test_an_end_flag_must_be_one_bool(adapter, name):
    for flag in (False, False), [], np.zeros(2, bool), "False":
        with pytest.raises(SpecError, match=f"^{name}.*: expected one bool"):
            first_step(ADAPTERS[adapter](Fixed(**{name: flag})))
    for flag in np.False_, np.True_, 0, 1, np.array([False]), np.array([True]):
        assert first_step(ADAPTERS[adapter](Fixed(**{name: flag}))).is_last() == flag


def test_check_names_a_tuple_of_flags():
    (problem,) = check_environment(Fixed((False, False)))
    assert "terminated: expected one bool, got (False, False)" in problem.finding


def test_a_game_names_the_agent_whose_flag_is_wrong():
    task = pytest.importorskip("mpe2.simple_spread_v4")
    game, turns = task.parallel_env(), task.env()
    step, last = game.step, turns.last
    game.step = lambda actions: (*step(actions)[:2], {"agent_1": (False, False)}, {}, {})
    with pytest.raises(SpecError, match="terminated of 'agent_1'"):
        first_step(suite_pettingzoo.wrap(game))
    turns.last = lambda: (*last()[:2], (False, False), False, {})
    with pytest.raises(SpecError, match="terminated of 'agent_0'"):
        suite_pettingzoo.wrap_turn_based(turns, 0).reset()


def test_check_gives_the_index_and_the_bounds_of_a_stray_observation():
    (problem,) = check_environment(Fixed(seen=1.1), num_steps=2)
    expected = "At step 1, observation[117] holds 1.1, outside the bounds -1.0 to 1.0."
    assert problem.finding == expected


def test_a_crash_needs_a_reward_where_rewards_are_negative():
    def wrapped(paid, **arguments):
        env = suite_gymnasium.wrap(Fixed(reward=paid))
        return wrappers.EndOnExceptionWrapper(env, ArithmeticError, **arguments)

    with pytest.raises(ValueError, match="Give EndOnExceptionWrapper a reward"):
        first_step(wrapped(-1.0))
    assert first_step(wrapped(-1.0, reward=0)).reward == -1
    assert first_step(wrapped(1.0)).reward == 1


@pytest.mark.parametrize("batch_size", [None, 2])
def test_an_export_refuses_options_that_it_cannot_pass_on(batch_size):
    env = suite_gymnasium.to_gymnasium(suite_gymnasium.load("CartPole-v1", batch_size=batch_size))
    with pytest.raises(ValueError, match=r"takes no options, got \['low'\]"):
        env.reset(options={"low": 0.1})


@pytest.mark.parametrize("seed", [100, [100, 101], [7, 3]])
def test_a_masked_reset_seeds_only_its_rows(seed):
    def play(env):
        env.reset(seed=0)
        env.reset(seed=seed, options={"reset_mask": np.array([True, False])})
        return env.reset(options={"reset_mask": np.array([False, True])})[0]

    ours = suite_gymnasium.to_gymnasium(suite_gymnasium.load("CartPole-v1", batch_size=2))
    np.testing.assert_equal(play(ours), play(gymnasium.make_vec("CartPole-v1", 2, "sync")))


def test_what_ale_declares_holds_for_no_other_class():
    class Undeclared(VectorEnv):
        num_envs = 2
        single_observation_space = single_action_space = spaces.Discrete(2)

    pytest.importorskip("ale_py")
    with suite_gymnasium.load_atari("ALE/Pong-v5", batch_size=2) as atari:
        with pytest.raises(ValueError, match="Undeclared does not say how it resets"):
            suite_gymnasium.wrap(Undeclared())
        with pytest.raises(ValueError, match="cannot seed only some rows"):
            suite_gymnasium.to_gymnasium(atari).reset(
                seed=1, options={"reset_mask": np.array([True, False])}
            )


@pytest.mark.parametrize(("limit", "discount"), [(7, 1), (8, 0), (500, 0)])
def test_termination_wins_a_tie_with_envpools_limit(limit, discount):
    envpool = pytest.importorskip("envpool")
    pool = envpool.make_gymnasium("CartPole-v1", num_envs=1, seed=0, max_episode_steps=limit)
    with suite_gymnasium.wrap(pool) as env:
        env.reset()
        steps = [env.step([0]) for _ in range(min(limit, 8) + 1)]  # The pole falls at step 8.
    assert [step.step_type[0] for step in steps[-3:]] == [1, 2, 0]
    assert steps[-2].discount == discount


@pytest.mark.parametrize("task", ["CartPole-v1", "FrozenLake-v1", "LunarLander-v3", "Hopper-v4"])
def test_envpool_plays_the_same_episodes_with_the_limit_applied_outside(task):
    envpool = pytest.importorskip("envpool")
    plain, given = (
        envpool.make_gymnasium(task, num_envs=3, seed=1, max_episode_steps=10) for _ in range(2)
    )
    plain.action_space.seed(0)
    with suite_gymnasium.wrap(given) as env:
        np.testing.assert_equal(env.reset().observation, plain.reset()[0])
        for _ in range(50):
            action = np.array([plain.action_space.sample() for _ in range(3)])
            observation, _, terminated, truncated, _ = plain.step(action)
            step = env.step(action)
            np.testing.assert_equal(step.observation, observation)
            np.testing.assert_equal(step.is_last(), terminated | truncated)


def test_a_final_info_that_a_worker_would_overwrite_is_refused():
    class OneInfo(Fixed):
        def __init__(self):
            self.info = {}

        def reset(self, *, seed=None, options=None):
            self.info["won"] = False
            return np.zeros(180, np.float32), self.info

        def step(self, action):
            self.info["won"] = True
            return np.zeros(180, np.float32), 0.0, True, False, self.info

    vector = AsyncVectorEnv([OneInfo], autoreset_mode=AutoresetMode.SAME_STEP)
    with contextlib.closing(vector), pytest.raises(ValueError, match="its last info in place"):
        suite_gymnasium.wrap(vector)
