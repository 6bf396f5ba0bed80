import json

import gin
import pytest

from drivetrain.jobs._commands import cli
from drivetrain.jobs._loop.job_batches import load_batch
from drivetrain.jobs.errors import JobError
from drivetrain.policies.random_py_policy import RandomPyPolicy
from tests import fakes

MODULE = """
import gymnasium

def plain():
    return gymnasium.make("CartPole-v1")

def vector():
    return gymnasium.make_vec("CartPole-v1", 5, vectorization_mode="sync")

def out_of_bounds():
    space = gymnasium.spaces.Box(-1, 1, (4,))
    return gymnasium.wrappers.TransformObservation(plain(), lambda x: x + 9, space)

def no_environment():
    return 3
"""


@pytest.fixture(autouse=True)
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_envs.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)


def play(name, num_workers=0, seed=3, wrappers=()):
    with load_batch(name, wrappers, num_workers, "collect", 2, seed) as env:
        policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
        return fakes.unroll(env, policy, 30).trajectory


@pytest.mark.parametrize(
    "name",
    [
        "CartPole-v1",
        "bsuite:catch/0",
        "dm_control:cartpole/balance",
        "cue_recall",
        "own_envs:plain",
    ],
)
def test_each_kind_of_name_gives_seeded_rows_with_or_without_workers(name):
    if name.startswith(("bsuite", "dm_control")):
        pytest.importorskip(name.partition(":")[0])
    here = play(name)
    fakes.assert_same(play(name, num_workers=2), here)
    with pytest.raises(AssertionError):
        fakes.assert_same(play(name, seed=40).observation, here.observation)


def test_a_callable_may_return_a_batch():
    assert play("own_envs:vector").step_type.shape == (5, 30)


def test_bindings_scopes_and_wrappers_reach_the_workers():
    gin.parse_config("""
        import drivetrain.environments.wrappers
        collect/drivetrain.CueRecall.delay = 5
        drivetrain.ActionRepeat.times = 3
    """)
    wrappers = [gin.get_configurable("drivetrain.ActionRepeat")]
    trajectory = play("cue_recall", num_workers=1, wrappers=wrappers)
    assert trajectory.step_type[0, :4].tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("connect_4", "Did you mean 'connect_four'?"),
        ("own_envs:plane", "Did you mean 'plain'?"),
        ("own_envs:no_environment", "got int"),
        ("bsuite:cartpol/0", "cartpol"),
        ("dm_control:cartpole/swing", "swing"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(JobError) as error:
        play(name)
    assert message in str(error.value)


def test_check_reports_and_sets_the_exit_status(capsys):
    assert cli.run(["check", "connect_four", "--steps", "50"]) == 0
    assert "no problems in 50 steps" in capsys.readouterr().out
    assert cli.run(["check", "own_envs:out_of_bounds"]) == 1
    printed = capsys.readouterr()
    assert "outside the bounds" in printed.out
    assert "Fix: " in printed.out
    assert printed.err == "drivetrain: own_envs:out_of_bounds has 1 problem.\n"


def test_a_job_with_workers_ends_on_an_environment_whose_episodes_do_not(tmp_path):
    settings = ["train.eval_max_episode_steps = 7", "PPOAgent.jit_compile = False"]
    command = ["train", "ppo_cartpole", "--env", "CliffWalking-v1", "--num_workers", "2"]
    command += [
        "--steps",
        "1",
        "--root_dir",
        str(tmp_path),
        *(f"--gin_param={s}" for s in settings),
    ]
    assert cli.run(command) == 0
    assert json.loads((tmp_path / "result.json").read_text())["eval_mean_length"] == 7
