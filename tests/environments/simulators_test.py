"""Real simulators, by the names and recipes that the docs give."""

import functools
from pathlib import Path

import gin
import numpy as np
import pytest

from drivetrain import PyDriver, RandomPyPolicy, Recorder, Recording, TimeLimit, load, load_atari
from drivetrain.environments._gymnasium import atari
from drivetrain.environments.suite_dm_env import load_dm_control
from drivetrain.jobs._commands import cli
from drivetrain.jobs._loop.job_batches import load_batch
from drivetrain.jobs.errors import JobError
from drivetrain.recordings.audit import audit
from tests import fakes

RECIPES = Path(__file__).parents[2] / "examples" / "simulators"
HEAVY = {
    "simulators:lab2d": "dmlab2d",
    "simulators:moog": "moog",
    "gymnasium_robotics:AdroitHandDoor-v1": "gymnasium_robotics",
}
FAMILIES = ["ALE/Pong-v5", "MinAtar/Breakout-v1", "MiniGrid-DoorKey-5x5-v0", "Hopper-v5"]


@pytest.fixture(autouse=True)
def _recipes(monkeypatch):
    monkeypatch.syspath_prepend(RECIPES)


def random_policy(env):
    return RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)


@pytest.mark.parametrize("name", [*HEAVY, *FAMILIES])
def test_it_passes_the_check(name, capsys):
    pytest.importorskip(HEAVY.get(name, "gymnasium"))
    assert cli.run(["check", name, "--steps=60"]) == 0
    assert "no problems" in capsys.readouterr().out


@pytest.mark.parametrize("name", HEAVY)
def test_it_collects_in_workers_and_records(name, tmp_path):
    pytest.importorskip(HEAVY[name])
    with load_batch(name, [functools.partial(TimeLimit, duration=5)], 2, "collect", 2, 0) as env:
        assert env.num_workers == 2
        policy = random_policy(env)
        with Recorder(tmp_path, policy.trajectory_spec) as recorder:
            PyDriver(env, policy, [recorder], max_episodes=4).run(env.reset())
    found = audit(Recording(tmp_path))
    assert (found.problems, found.lengths.tolist()) == ([], [5] * 4)


@pytest.mark.parametrize("name", FAMILIES[1:3])
def test_an_episode_is_restored_exactly(name):
    env, other = load(name, batch_size=2, seed=0), load(name, batch_size=2, seed=7)
    fakes.unroll(env, random_policy(env), 37)
    other.restore(env.snapshot())
    actions = np.random.default_rng(0).integers(3, size=(60, 2))
    fakes.assert_same([*map(other.step, actions)], [*map(env.step, actions)])


@pytest.mark.parametrize("name", FAMILIES[1:3])
def test_a_job_s_rows_are_built_alike_so_that_any_checkpoint_fits(name, recwarn):
    env, other = (load_batch(name, (), 0, "collect", 16, 0) for _ in range(2))
    fakes.unroll(env, random_policy(env), 30)
    other.set_state(env.get_state())
    assert [str(x.message) for x in recwarn if "exactly" in str(x.message)] == []


def test_atari_plays_whole_games_with_unclipped_rewards():
    env = load_atari("ALE/SpaceInvaders-v5", seed=0)
    assert env.observation_spec().shape == (4, 84, 84)
    rewards, lives = [], []
    observers = [lambda step: rewards.append(step.reward[0])], [], [lives.append]
    PyDriver(env, random_policy(env), *observers, None, 1, False).run(env.reset())
    assert max(rewards) >= 5
    assert {info["lives"][0] for info in lives} == {3, 2, 1, 0}


def test_atari_resets_one_row_and_leaves_the_other():
    env, other = (load_atari("ALE/Pong-v5", batch_size=2, seed=0) for _ in range(2))
    for each in env, other:
        fakes.unroll(each, random_policy(each), 30)
    assert env.reset_rows(np.array([True, False])).step_type.tolist() == [fakes.F, fakes.M]
    steps = [each.step([2, 2]) for each in (env, other)]
    assert steps[0].step_type.tolist() == [fakes.M, fakes.M]
    assert list(map(np.array_equal, *(step.observation for step in steps))) == [False, True]


def test_bounds_that_stand_for_none_give_finite_updates():
    from drivetrain import PPOAgent, SACAgent

    pytest.importorskip("dm_control")
    env = load_dm_control("lqr", "lqr_2_1", seed=0)
    specs = env.time_step_spec(), env.action_spec()
    agent = PPOAgent(*specs, seed=0, epochs=1, jit_compile=False)
    unroll = fakes.unroll(env, agent.collect_policy, 20)
    assert np.abs(unroll.trajectory.action).max() < 10
    assert np.isfinite(list(agent.train(unroll).values())).all()
    with pytest.raises(ValueError, match="SAC needs one bounded"):
        SACAgent(*specs)


def test_lab2d_takes_its_level_from_gin():
    pytest.importorskip("dmlab2d")
    gin.parse_config(["import simulators", "lab2d.level = 'pushbox'"])
    with load_batch("simulators:lab2d", (), 0, "collect", 1, 0) as env:
        assert env.observation_spec()["WORLD.RGB"].shape == (80, 80, 3)


@pytest.mark.parametrize("ale_kwargs", [None, {"noop_max": 1}])
def test_atari_keeps_its_preprocessing_under_a_time_limit(ale_kwargs):
    gin.bind_parameter("drivetrain.load.max_episode_steps", 50)
    if ale_kwargs:
        gin.bind_parameter("drivetrain.load_atari.ale_kwargs", ale_kwargs)
    with load_batch("ALE/Pong-v5", (), 0, "collect", 1, 0) as env:
        assert env.reset().observation.shape == (1, 4, 84, 84)
        assert [env.step([0]).step_type[0] for _ in range(51)] == [1] * 49 + [2, 0]


def test_the_frame_size_holds_beside_other_arguments_for_ale():
    gin.bind_parameter("drivetrain.load_atari.frame_size", 42)
    gin.bind_parameter("collect/drivetrain.load_atari.ale_kwargs", {"episodic_life": True})
    for scope in "collect", "eval":
        with load_batch("ALE/Pong-v5", (), 0, scope, 1, 0) as env:
            assert env.reset().observation.shape == (1, 4, 42, 42)
    with pytest.raises(ValueError, match="frame_size"):
        load_atari("ALE/Pong-v5", frame_size=211)


def test_arguments_for_raw_atari_need_its_own_name():
    gin.bind_parameter("drivetrain.load_atari.frame_size", 42)
    gin.bind_parameter("drivetrain.load.gym_kwargs", {"obs_type": "ram"})
    with pytest.raises(JobError, match=r"load_atari\.ale_kwargs instead, or name ale_py:ALE/Pong"):
        load_batch("ALE/Pong-v5", (), 0, "eval", 1, 0)
    assert load_batch("ale_py:ALE/Pong-v5", (), 0, "eval", 1, 0).observation_spec().shape == (128,)


def test_the_longest_missions_fit():
    env = load("BabyAI-BossLevel-v0", seed=0)
    letters = [env.reset().observation[7 * 7 * 3 :].sum() for _ in range(30)]
    assert max(letters) > 96


@pytest.mark.parametrize("steps", [3, 27, 38])
def test_an_atari_batch_goes_on_exactly_from_the_games_since_its_last_seeds(monkeypatch, steps):
    monkeypatch.setattr(atari, "_STEPS_PER_SEED", 20)
    short = {"max_num_frames_per_episode": 80, "noop_max": 30}
    load = functools.partial(load_atari, "ALE/Pong-v5", batch_size=2, ale_kwargs=short)
    actions = np.random.default_rng(0).integers(6, size=(steps + 12, 2))
    with load(seed=1) as original, load(seed=2) as restored:
        original.reset()
        for time, action in enumerate(actions[:steps]):
            original.reset_rows(np.array([True, False])) if time == 7 else original.step(action)
        snapshot = original.snapshot()
        assert len(snapshot["state"]["actions"]) < 37
        restored.restore(snapshot)
        for action in actions[steps:]:
            fakes.assert_same(restored.step(action), original.step(action))
