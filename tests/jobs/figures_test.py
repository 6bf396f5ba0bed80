"""Figures from infos, and evaluation in another environment."""

import json
import re
from functools import partial

import gin
import gymnasium
import numpy as np
import pytest

from drivetrain import ActionRepeat, load_run, train
from drivetrain.jobs._commands import cli
from drivetrain.jobs.errors import JobError
from drivetrain.specs import SpecError
from tests.games import Timetable
from tests.jobs.scripted import Digest, Paid, Scripted

JOB = {"agent": Digest, "num_envs": 2, "unroll_length": 7, "log_interval": 1, "eval_episodes": 4}
JOB |= {"steps": 70, "schedule_steps": 999, "eval_interval": 40}
KEYS = {"profit": "sum", "stock": "mean", "level": "last", "parts/tax": "sum", "late": "sum"}
FIGURES = {
    "info_profit": 10,
    "info_stock": 30,
    "info_level": 3,
    "info_parts/tax": 2,
    "info_late": 0,
}


class Ledger(gymnasium.Env):
    """Episodes of 4 steps, of which every other succeeds. A failure says nothing."""

    observation_space, action_space = Paid.observation_space, Paid.action_space

    def __init__(self, scale=1):
        self.scale, self.episode = scale, 0

    def reset(self, *, seed=None, options=None):
        self.time, self.episode = 0, self.episode + 1
        return np.zeros(1, np.float32), {"profit": 1000}

    def step(self, action):
        self.time = time = self.time + 1
        info = {"profit": time * self.scale, "parts": {"tax": 0.5}, "late": None, "note": "text"}
        info |= {"level": np.float32([time])} if time % 2 else {"stock": 10 * time}
        info |= {"is_success": np.True_} if time == 4 and self.episode % 2 else {}
        return np.zeros(1, np.float32), float(self.scale), time == 4, False, info


def doubled():
    return Ledger(2)


def vector():
    return gymnasium.vector.SyncVectorEnv([Ledger] * 2, autoreset_mode="SameStep")


def figures(line, prefix=""):
    names = [x for x in line if x.startswith((f"{prefix}info_", f"{prefix}success"))]
    return {name.removeprefix(prefix): line[name] for name in names}


@pytest.mark.parametrize(
    "where", [{"env": Ledger}, {"env": Ledger, "num_workers": 1, "overlap": True}, {"env": vector}]
)
def test_training_and_evaluation_log_each_kind_of_figure(tmp_path, where):
    result = train(tmp_path, info_keys=KEYS, **JOB | where)
    last = load_run(tmp_path).metrics[-1]
    assert last["episodes"] == 20
    for found in figures(last), figures(last, "eval_"), figures(result, "eval_"):
        assert found == FIGURES | {"success_rate": 0.5}


@pytest.mark.parametrize("num_workers", [0, 1])
def test_success_needs_no_setting(tmp_path, num_workers):
    train(tmp_path, env=Ledger, num_workers=num_workers, **JOB)
    last = load_run(tmp_path).metrics[-1]
    assert figures(last) == figures(last, "eval_") == {"success_rate": 0.5}


def test_figures_go_on_in_mid_episode_and_other_keys_skip_it(tmp_path):
    for steps, keys in (10, KEYS), (20, KEYS), (30, {"profit": "mean"}):
        train(tmp_path, env=Ledger, info_keys=keys, **JOB | {"steps": steps})
    _, second, third = load_run(tmp_path).metrics
    assert figures(second) == FIGURES | {"success_rate": pytest.approx(2 / 3)}
    assert third["info_profit"] == 2.5


def test_a_key_that_never_appears_stops_the_job_and_loses_nothing(tmp_path):
    listed = r"'proft'. Did you mean 'profit'\? .* 'note', 'parts/tax', 'profit', 'stock'"
    with pytest.raises(JobError, match=listed):
        train(tmp_path, env=Ledger, info_keys=["proft"], **JOB)
    assert load_run(tmp_path).env_steps == 46
    assert train(tmp_path, env=Ledger, info_keys=["profit"], **JOB)["eval_info_profit"] == 4


@pytest.mark.parametrize(
    ("keys", "error", "cause"),
    [
        ("profit", JobError, "must be a list"),
        ({"profit": "total"}, JobError, "'sum', 'mean' or 'last'"),
        (["note"], SpecError, "one number.*str"),
        (["parts"], SpecError, r"a dict of \['tax'\]"),
    ],
)
def test_keys_that_give_no_figure_are_refused(tmp_path, keys, error, cause):
    with pytest.raises(error, match=cause):
        train(tmp_path, env=Ledger, info_keys=keys, **JOB)


def test_a_sum_is_refused_where_infos_are_skipped(tmp_path):
    with pytest.raises(JobError, match="ActionRepeat passes on only"):
        train(
            tmp_path,
            env=Ledger,
            env_wrappers=[partial(ActionRepeat, times=2)],
            info_keys=KEYS,
            **JOB,
        )


class Claiming(gymnasium.Wrapper):
    def __init__(self, success):
        super().__init__(Ledger())
        self.success = success

    def step(self, action):
        return *self.env.step(action)[:4], {"is_success": self.success}


@pytest.mark.parametrize(("success", "rate"), [(np.nan, 0), ([True, False], None), ([1.0], 1)])
def test_only_a_true_number_is_a_success(tmp_path, success, rate):
    assert train(tmp_path, env=lambda: Claiming(success), **JOB).get("eval_success_rate") == rate


def test_a_held_out_environment_without_the_keys_has_no_figures(tmp_path):
    job = JOB | {"eval_max_episode_steps": 2, "info_keys": KEYS}
    assert figures(train(tmp_path, env=Ledger, eval_env=Paid, **job), "eval_") == {}


class Reporting(Timetable):
    def step(self, actions):
        *results, infos = super().step(actions)
        return *results, {agent: {"turns": 1} for agent in infos}


def test_a_games_figure_is_the_mean_over_its_agents(tmp_path):
    train(tmp_path, env=Reporting, info_keys={"turns": "sum"}, **JOB)
    last = load_run(tmp_path).metrics[-1]
    assert last["info_turns"] == last["mean_length"]
    assert 1 < last["eval_info_turns"] < last["eval_mean_length"]


def test_the_commands_use_the_held_out_environment_and_show_its_figures(tmp_path, capsys):
    train(tmp_path / "a", env=Ledger, eval_env=doubled, info_keys={"profit": "sum"}, **JOB)
    last = load_run(tmp_path / "a").metrics[-1]
    assert (last["info_profit"], last["eval_info_profit"], last["eval_mean_return"]) == (10, 20, 8)

    def printed(*arguments, status=0):
        capsys.readouterr()
        assert cli.run(list(map(str, arguments))) == status
        gin.clear_config()
        return "".join(capsys.readouterr())

    evaluate = partial(printed, "evaluate", tmp_path / "a", "--episodes=16")
    assert "for its eval_env" in evaluate(status=1)
    assert "figures are profit 20, success_rate 0.5." in evaluate("--trust_code")
    other = "--trust_code", f"--env={__name__}:Ledger", "--info_keys=level, stock = mean"
    assert "level 3, stock 30, " in evaluate(*other)
    assert "No info had the key 'x'" in evaluate("--trust_code", "--info_keys=x", status=1)

    train(tmp_path / "b", env=Ledger, **JOB)
    assert re.search(r"\nprofit +20 +-\nsuccess_rate +0.5 +0.5\n", printed("compare", tmp_path))
    groups = json.loads(printed("compare", tmp_path / "a", "--json").splitlines()[0])["groups"]
    assert groups[0]["figures"] == {"eval_info_profit": 20, "eval_success_rate": 0.5}


def test_the_best_agent_is_chosen_in_the_held_out_environment(tmp_path):
    job = {"num_envs": 1, "unroll_length": 5, "steps": 15, "eval_interval": 5}
    job |= {"agent": partial(Scripted, scores=(5, 2, 7)), "eval_max_episode_steps": 1}
    result = train(tmp_path, env=Paid, eval_env=partial(Paid, -1), **job)
    assert (result["best_env_steps"], result["best_eval_mean_return"]) == (10, -2)


def test_a_run_keeps_to_its_held_out_environment(tmp_path):
    scales = [2]
    job = partial(train, tmp_path, env=Ledger, **JOB)
    job(eval_env=lambda: Ledger(scales[0]))
    with pytest.raises(JobError, match=r"eval_env was .* and is None"):
        job(steps=90)
    scales[0] = 3
    with pytest.raises(JobError, match="eval_env behaves differently, first in its reward"):
        job(steps=90, eval_env=lambda: Ledger(scales[0]))


def normalised():
    return gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize(
    ("env", "eval_env", "cause"),
    [
        (Ledger, "CartPole-v1", "evaluation has other specs"),
        (Ledger, Ledger(), "eval_env must be a name"),
        (normalised, "CartPole-v1", "NormalizeObservation, which eval_env lacks"),
        ("CartPole-v1", normalised, "eval_env has the wrapper NormalizeObservation"),
    ],
)
def test_a_held_out_environment_that_does_not_fit_stops_the_job(tmp_path, env, eval_env, cause):
    with pytest.raises(JobError, match=cause):
        train(tmp_path / "run", env=env, eval_env=eval_env, **JOB)
    assert not (tmp_path / "run").exists()
