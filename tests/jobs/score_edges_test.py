"""Stacks of wrappers, limits and flags under which a score is either right or refused."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import (
    ClipReward,
    NormalizeObservation,
    NormalizeReward,
    TimeLimit,
    TransformObservation,
    TransformReward,
    vector,
)

from drivetrain import load_run
from drivetrain.environments import suite_gymnasium, wrappers
from drivetrain.jobs._commands import cli
from drivetrain.jobs._loop import assembly
from drivetrain.jobs.errors import JobError
from drivetrain.recordings.recording import Recording
from drivetrain.specs import SpecError
from tests.jobs.scores_test import command, job

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Pays(gymnasium.Env):
    """Pays 100 for each of `length` steps."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def __init__(self, length=10, flag=bool):
        self.length, self.flag = length, flag

    def seen(self):
        return self.np_random.random(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.seen(), {}

    def step(self, action):
        self.steps += 1
        return self.seen(), 100.0, self.flag(self.steps >= self.length), False, {}


ENDLESS = 10**9


def last_line(folder, env, **settings):
    job(folder, env, **{"steps": 40, "eval_interval": 10**6} | settings)
    return load_run(folder).metrics[-1]


def declared(wrapper, value=True):
    wrapper.training_only = value
    return wrapper


def normalized_reward():
    return NormalizeReward(Pays())


def clipped_reward(limit):
    return TransformReward(normalized_reward(), lambda reward: np.clip(reward, -limit, limit))


@pytest.mark.parametrize(
    ("env", "score"),
    [
        (lambda: ClipReward(normalized_reward(), -10, 10), 1000),
        (lambda: vector.ClipReward(vector.NormalizeReward(SyncVectorEnv([Pays] * 2)), -9, 9), 1000),
        (lambda: NormalizeReward(ClipReward(Pays(), -10, 10)), 100),
        (lambda: clipped_reward(500), 1000),
        (lambda: declared(clipped_reward(10), 1), 1000),
        (lambda: declared(clipped_reward(10), False), 100),
    ],
)
def test_a_clip_of_normalised_rewards_is_not_applied_to_raw_ones(tmp_path, env, score):
    line = last_line(tmp_path, env)
    assert line["mean_return"] == line["eval_mean_return"] == score


class Team(gymnasium.Env):
    observation_space, action_space = Tuple([Discrete(2)] * 2), Tuple([Discrete(2)] * 2)

    def __init__(self, rewards=2):
        self.rewards = rewards

    def reset(self, *, seed=None, options=None):
        return (0, 0), {}

    def step(self, action):
        return (0, 0), [1.0] * self.rewards, True, False, {}


@pytest.mark.parametrize(
    ("env", "settings", "named"),
    [
        (lambda: clipped_reward(10), {}, "TransformReward lies outside NormalizeReward"),
        (lambda: declared(TransformReward(Team(), list)), {}, "TransformReward .* within a game"),
        (lambda: declared(NormalizeObservation(Pays())), {}, "NormalizeObservation is training_o"),
        (normalized_reward, {"observers": ["average_return"]}, "mean_return already has the score"),
    ],
)
def test_a_job_whose_numbers_would_be_wrong_does_not_start(tmp_path, env, settings, named):
    with pytest.raises(JobError, match=named):
        job(tmp_path / "run", env, **settings)
    assert not (tmp_path / "run").exists()


def test_a_team_is_told_that_its_rewards_are_too_many(tmp_path):
    with pytest.raises(SpecError, match="one for each of 2 agents, got 3"):
        job(tmp_path, partial(Team, 3))


class Counts(gymnasium.Wrapper):
    """Keeps a count that has no effect on the observations."""

    count = 0

    def step(self, action):
        self.count += 1
        observation, *rest = self.env.step(action)
        return observation + 1, *rest


class Drifts(Counts):
    def step(self, action):
        observation, *rest = super().step(action)
        return observation + self.count, *rest


def test_the_wrapper_that_is_named_is_the_one_at_fault(tmp_path):
    with pytest.raises(JobError, match="The wrapper Drifts changes"):
        job(tmp_path, lambda: Drifts(Counts(Pays())))


def normalized():
    return NormalizeObservation(Pays())


def test_a_policy_is_not_put_inside_a_normaliser_that_is_new_to_it(tmp_path, capsys):
    run, name = tmp_path / "run", f"{__name__}:normalized"
    last_line(run, Pays)
    for attempt in (
        lambda: job(tmp_path / "new", name, init_from=run),
        lambda: job(tmp_path / "new", name, init_from=run / "best"),
        lambda: load_run(run, env=name).make_env(),
    ):
        with pytest.raises(JobError, match=r"NormalizeObservation.* not trained inside it"):
            attempt()
    with pytest.raises(JobError, match="The wrapper Drifts changes"):
        load_run(run, env=lambda: Drifts(Pays())).make_env()
    for words in ["evaluate"], ["collect", "--root_dir", tmp_path / "recording"]:
        assert command(*words, run, "--trust_code", "--env", name) == 1
        assert "not trained inside it" in capsys.readouterr().err


def test_an_export_names_an_idle_wrapper_outside_the_normaliser(tmp_path, capsys):
    last_line(tmp_path, lambda: TransformObservation(normalized(), lambda x: x.clip(-99, 99), None))
    assert command("export", tmp_path, "--statistics=include") == 1
    assert "would leave out TransformObservation" in capsys.readouterr().err


def normalized_vector(*lengths):
    return vector.NormalizeReward(SyncVectorEnv([partial(Pays, x) for x in lengths or [10]]))


def hidden():
    return AsyncVectorEnv([normalized_reward], context="fork")


@pytest.mark.parametrize("env", ["normalized_reward", "normalized_vector"])
def test_a_random_policy_is_recorded_in_the_tasks_own_units(tmp_path, capsys, env):
    assert command("collect", f"{__name__}:{env}", "--episodes=2", "--root_dir", tmp_path) == 0
    assert "mean return 1,000," in capsys.readouterr().out


def test_collect_refuses_a_normaliser_that_it_cannot_reach(tmp_path, capsys):
    assert command("collect", f"{__name__}:hidden", "--root_dir", tmp_path) == 1
    assert "NormalizeReward is inside a batch" in capsys.readouterr().err


class Limited(Pays):
    def __init__(self):
        super().__init__(30)

    @property
    def max_episode_steps(self):
        return np.int64(self.length)


@pytest.mark.parametrize(
    ("env", "cap", "length", "capped"),
    [
        (lambda: declared(TimeLimit(Pays(ENDLESS), 5)), None, 20, 4),
        (lambda: normalized_vector(ENDLESS, ENDLESS), None, 20, 4),
        (lambda: normalized_vector(10, 10), 5, 5, 4),
        (lambda: normalized_vector(3, ENDLESS), 5, 4, 2),
        (lambda: normalized_vector(5, 5), 5, 5, 0),
        (Pays, 10, 10, 0),
        (Limited, None, 30, 0),
    ],
)
def test_the_cap_applies_to_any_batch_and_counts_only_what_it_cut(
    tmp_path, monkeypatch, env, cap, length, capped
):
    monkeypatch.setattr(assembly, "MAX_EPISODE_STEPS", 20)
    line = last_line(tmp_path, env, eval_max_episode_steps=cap, eval_episodes=4)
    assert (line["eval_mean_length"], line["eval_capped_episodes"]) == (length, capped)
    assert line["eval_mean_return"] == 100 * length


class Halved(wrappers.RowWrapper):
    training_only = True

    def _observe(self, time_step, rows):
        return time_step._replace(reward=time_step.reward / 2)


def test_a_training_wrapper_is_left_out_when_only_some_rows_step(tmp_path):
    def env():
        rows = suite_gymnasium.wrap(SyncVectorEnv([partial(Pays, 3), partial(Pays, ENDLESS)]))
        return wrappers.TimeLimit(Halved(rows), 5)

    line = last_line(tmp_path, env, eval_episodes=8)
    for prefix in "", "eval_":
        assert line[f"{prefix}mean_return"] == pytest.approx(100 * line[f"{prefix}mean_length"])


@pytest.mark.parametrize("value", [0.5, float("nan"), 2, np.array([-1])])
def test_a_flag_that_is_neither_0_nor_1_is_refused(value):
    env = suite_gymnasium.wrap(Pays(flag=lambda _: value))
    env.reset()
    with pytest.raises(SpecError, match="terminated"):
        env.step(0)


def test_the_log_counts_the_steps_that_end_up_recorded(tmp_path):
    line = last_line(tmp_path, partial(Pays, 100), observers=["recorder"])
    recording = Recording(tmp_path / "recording")
    assert line["Recorder/recorded_steps"] == recording.num_steps == 50
    assert line["Recorder/recorded_episodes"] == recording.num_episodes == 2


def test_the_log_interval_neither_splits_a_group_nor_hides_a_copy(tmp_path):
    for folder, seed, interval in ("a", 0, 1), ("b", 0, 100), ("c", 1, 100):
        last_line(tmp_path / folder, Pays, steps=120, seed=seed, log_interval=interval)
    with pytest.warns(UserWarning, match="the seed and the results of"):
        groups, left_out = cli.COMMANDS["compare"].read([tmp_path])
    assert (len(groups), list(left_out)) == (1, [tmp_path / "b"])
