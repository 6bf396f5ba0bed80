"""Teams behind Gymnasium's interface, as real packages give them."""

import gin
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from benchmarks.kills import read_log
from drivetrain.environments import suite_gymnasium, suite_pettingzoo
from drivetrain.jobs._commands import cli
from drivetrain.jobs._loop.job_batches import load_batch
from drivetrain.jobs.errors import JobError
from drivetrain.jobs.train import train
from drivetrain.specs import SpecError
from tests.fakes import assert_same
from tests.jobs.scripted import Digest

LITTLE_TRAFFIC = {"initial_vehicle_count": 1, "simulation_frequency": 2, "duration": 3}
LITTLE_TRAFFIC["spawn_probability"] = 0


class Pair(gymnasium.Env):
    observation_space = action_space = spaces.Tuple([spaces.Discrete(9)] * 2)

    def __init__(self, reward=(1.0, 2.0)):
        self.reward, self.steps = reward, 0

    def reset(self, *, seed=None, options=None):
        return (self.steps, self.steps), {}

    def step(self, action):
        assert type(action) is tuple
        self.steps += 1
        return action, self.reward, False, False, {}


@pytest.mark.filterwarnings("error::UserWarning", "ignore:.*WARN")
@pytest.mark.parametrize(
    ("package", "env"),
    [
        ("lbforaging", "lbforaging:Foraging-5x5-2p-1f-v3"),
        ("rware", "rware:rware-tiny-2ag-v2"),
    ],
)
def test_a_job_under_a_time_limit_continues_exactly(tmp_path, package, env):
    pytest.importorskip(package)

    def run(folder, steps):
        gin.clear_config()
        gin.bind_parameter("drivetrain.load.max_episode_steps", 4)
        small = {"num_envs": 1, "unroll_length": 3, "eval_episodes": 1, "eval_interval": 10**6}
        small |= {"log_interval": 1, "schedule_steps": 100}
        train(tmp_path / folder, env=env, agent=Digest, steps=steps, **small)
        return read_log(tmp_path / folder)

    whole = run("whole", 18)
    run("broken", 6)
    broken = run("broken", 18)
    assert [line["weight"] for line in broken] == [line["weight"] for line in whole]
    assert broken[-1] == whole[-1]


@pytest.mark.filterwarnings("error::drivetrain._runtime.exactness.InexactWarning")
def test_highways_game_lasts_despite_its_tuple_of_flags_and_is_restored_exactly():
    pytest.importorskip("highway_env")
    gin.bind_parameter("drivetrain.load.gym_kwargs", {"config": LITTLE_TRAFFIC})
    name = "highway_env:intersection-multi-agent-v1"
    env, restored = (load_batch(name, (), 0, "collect", 1, 0) for _ in range(2))
    env.reset()
    steps = [env.step([1, 1])]
    restored.restore(env.snapshot())
    for _ in range(3):
        steps.append(env.step([1, 1]))
        assert_same(restored.step([1, 1]), steps[-1])
    assert [step.step_type.tolist() for step in steps] == [[1, 1], [1, 1], [2, 2], [0, 0]]
    assert steps[2].discount.tolist() == [1, 1]


def test_check_takes_a_team(capsys):
    pytest.importorskip("rware")
    assert cli.run(["check", "rware:rware-tiny-2ag-v2", "--steps", "20"]) == 0


def test_each_agent_is_a_row_with_its_own_reward():
    with load_batch(Pair, (), 0, "collect", 2, 0) as env:
        assert env.reset().observation.tolist() == [0] * 4
        time_step = env.step([3, 4, 5, 6])
    assert time_step.observation.tolist() == [3, 4, 5, 6]
    assert time_step.reward.tolist() == [1, 2, 1, 2]


def test_one_reward_means_one_agent_which_has_not_been_stepped():
    with load_batch(lambda: Pair(1.0), (), 0, "collect", 1, 0) as env:
        np.testing.assert_equal(env.reset().observation, ([0], [0]))


@pytest.mark.parametrize(
    ("wrap", "reward", "action", "message"),
    [
        (suite_gymnasium.wrap, (1, 2), (0, 0), r"reward: .* use suite_pettingzoo\.wrap"),
        (suite_pettingzoo.wrap, (1, 2, 3), [0, 0], "reward: expected one for each of 2 agents"),
    ],
)
def test_rewards_that_do_not_fit_are_named(wrap, reward, action, message):
    env = wrap(Pair(reward))
    env.reset()
    with pytest.raises(SpecError, match=message):
        env.step(action)


def test_supersuits_vector_environments_are_refused_and_its_games_are_taken():
    supersuit = pytest.importorskip("supersuit")
    game = supersuit.frame_stack_v2(
        pytest.importorskip("mpe2.simple_spread_v4").parallel_env(), stack_size=2
    )
    assert suite_pettingzoo.wrap(game).reset().observation.shape == (3, 36)
    vector = supersuit.pettingzoo_env_to_vec_env_v1(game)
    with pytest.raises(JobError, match="Pass the game itself"):
        load_batch(lambda: vector, (), 0, "collect", 1, 0)
    for wrap in suite_gymnasium.wrap, suite_pettingzoo.wrap:
        with pytest.raises(TypeError, match="Pass the game itself"):
            wrap(supersuit.concat_vec_envs_v1(vector, 2))
