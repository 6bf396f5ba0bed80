"""Runs from Python: recorded settings, loading, the best policy, callbacks and `init_from`."""

import dataclasses
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import gin
import gymnasium
import keras
import numpy as np
import pytest

from benchmarks import kills
from benchmarks.kills import read_log
from drivetrain import (
    ActionRepeat,
    DQNAgent,
    LinearSchedule,
    Mlp,
    PPOAgent,
    SACAgent,
    StopAtReturn,
    StopWithoutImprovement,
    train,
)
from drivetrain.jobs._commands import cli
from drivetrain.jobs._loop.stop_signals import Stopped
from drivetrain.jobs._run_folder import checkpoints
from drivetrain.jobs.errors import JobError
from drivetrain.jobs.runs import load_run as load_untrusted
from drivetrain.specs import nest
from tests import own_environments as own
from tests.jobs.scripted import Paid, Scripted

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SMALL = {"num_envs": 2, "unroll_length": 5, "eval_episodes": 1, "eval_max_episode_steps": 9}
TINY = {"actor_torso": Mlp((3,)), "critic_torso": Mlp((3,)), "epochs": 1, "jit_compile": False}
STORED = Path(__file__).parents[1] / "released/runs_8fca6db"

load_run = partial(load_untrusted, trust_code=True)


def scripted(folder, scores=(1, 5, 2, 5, 3, 0), steps=None, **settings):
    """A job of 10 steps an update, whose evaluations give these scores in turn."""
    usual = {"env": Paid, "agent": partial(Scripted, scores=scores), "eval_interval": 10}
    usual |= {"steps": steps or 10 * len(scores), "schedule_steps": 1000, "log_interval": 10}
    return train(folder, **SMALL | usual | settings)


def scores_of(folder):
    return [line["eval_mean_return"] / 9 for line in read_log(folder)]


def action_of(run):
    with run.make_env() as env:
        return run.policy.action(env.reset()).action


@pytest.fixture(scope="module")
def ppo_run(tmp_path_factory):
    folder, rate = tmp_path_factory.mktemp("ppo"), LinearSchedule(1e-3, end=1e-4)
    settings = TINY | {"normalize_observations": True, "normalize_rewards": True}
    train(
        folder,
        env=own.normalized_pendulum,
        agent=lambda *specs, seed: PPOAgent(*specs, seed=seed, learning_rate=rate, **settings),
        env_wrappers=[partial(ActionRepeat, times=2)],
        steps=2e1,
        **SMALL,
    )
    return folder


def test_another_process_loads_a_run_that_a_lambda_built_and_the_command_extends_it(ppo_run):
    script = """if True:
        import shutil, sys
        from drivetrain import load_run
        from drivetrain.jobs._commands import cli
        run = load_run(sys.argv[1], trust_code=True)
        print(run.policy.action(run.make_env().reset()).action.tolist(), run.result["env_steps"])
        copy = shutil.copytree(sys.argv[1], sys.argv[1] + "_copy")
        sys.exit(cli.run(["train", f"{copy}/operative_config.gin", "--root_dir", copy]))
    """
    done = subprocess.run([sys.executable, "-c", script, ppo_run], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    acted, extended = done.stdout.splitlines()[:2]
    assert acted == f"{action_of(load_run(ppo_run)).tolist()} {read_log(ppo_run)[-1]['env_steps']}"
    assert "has finished" in done.stdout + extended


def test_loading_leaves_bindings_and_generators_alone(ppo_run):
    gin.bind_parameter("drivetrain.Mlp.activation", "no such")
    before = gin.config_str(), np.random.get_state()[1].tolist()  # noqa: NPY002
    run = load_run(ppo_run)
    with run.make_env(batch_size=3) as env:
        assert run.policy.action(env.reset()).action.shape == (3, 1)
    assert (gin.config_str(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
    assert run.metrics[-1]["eval_mean_return"] == run.result["eval_mean_return"]


@pytest.mark.parametrize(
    "built",
    [
        lambda rate: partial(PPOAgent, learning_rate=rate, **TINY),
        lambda rate: lambda *specs, seed: PPOAgent(*specs, seed=seed, learning_rate=rate, **TINY),
    ],
)
def test_another_learning_rate_is_refused_by_name(tmp_path, built):
    def stop(trajectory):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        train(tmp_path, agent=built(1e-3), observers=[stop], **SMALL)
    with pytest.raises(
        JobError, match=r"s: drivetrain.PPOAgent.learning_rate was 0.001 and is 0.5"
    ):
        train(tmp_path, agent=built(0.5), observers=[stop], **SMALL)
    with pytest.raises(InterruptedError):
        train(tmp_path, agent=built(1e-3), observers=[stop], **SMALL)


@dataclasses.dataclass
class Size:
    scale: float
    unread: int = 0


def closing_over(size):
    return lambda: Paid(size.scale)


@pytest.mark.parametrize(
    ("one", "other", "named"),
    [
        ({"env": Paid}, {"env": partial(Paid, scale=2)}, "scale was unbound and is 2"),
        ({"env": partial(Paid, 2)}, {"env": partial(Paid, 3)}, r"was \[2\] and is \[3\]"),
        (
            {"env": lambda: Paid(scale=2)},
            {"env": lambda: Paid(scale=3)},
            "source of .*<lambda> has changed",
        ),
        (
            {"env": closing_over(Size(2))},
            {"env": closing_over(Size(3))},
            "behaves differently, first in its reward",
        ),
        ({"env": partial(Paid, np.array(2))}, {"env": partial(Paid, np.array(3))}, "3, 'int64'"),
        ({}, {"agent": partial(Scripted, scores=(2,))}, "scores was"),
        ({}, {"env_wrappers": [partial(ActionRepeat, times=1)]}, "env_wrappers was"),
        ({"seed": 1}, {}, "seed was 1 and is 0"),
    ],
)
def test_settings_are_compared_however_they_were_given(tmp_path, one, other, named):
    result = scripted(tmp_path, (1,), **one)
    assert scripted(tmp_path, (1,), **one) == result
    with pytest.raises(JobError, match=named):
        scripted(tmp_path, (1,), **other)


def test_what_cannot_change_the_result_may_change(tmp_path):
    scripted(tmp_path / "lambda", steps=20, env=closing_over(Size(1, unread=1)))
    scripted(tmp_path / "lambda", steps=4e1, env=closing_over(Size(1, unread=2)), eval_interval=1e1)
    assert scores_of(tmp_path / "lambda") == [1, 5, 2, 5]
    scripted(tmp_path, steps=30)
    scripted(tmp_path, steps=40, num_workers=1, checkpoint_seconds=1)
    assert scores_of(tmp_path) == [1, 5, 2, 5]


def test_an_earlier_call_leaves_nothing_in_a_later_run(tmp_path):
    scripted(tmp_path / "first", (1,))
    scripted(tmp_path / "second", (1,), seed=3, env_wrappers=[partial(ActionRepeat, times=1)])
    scripted(tmp_path / "third", (1,))
    second, third = (
        (tmp_path / x / "operative_config.gin").read_text() for x in ("second", "third")
    )
    assert "train.seed = 3" in second
    assert "times = 1" in second
    assert "train.seed = 0" in third
    assert "times = 1" not in third


def test_what_cannot_be_imported_is_asked_for(tmp_path, capsys):
    scripted(tmp_path, (4,), env=lambda: Paid(), observers=[lambda trajectory: None])
    with pytest.raises(JobError, match=r"<lambda>> cannot be imported.*load_run\(root_dir, env="):
        load_run(tmp_path).make_env()
    assert action_of(load_run(tmp_path, env=Paid)) == 4
    flags = "--episodes=1", "--env=tests.jobs.scripted:Paid", "--trust_code"
    assert cli.run(["evaluate", str(tmp_path), *flags]) == 0
    assert "Mean return 36 " in capsys.readouterr().out


def test_an_encoder_that_cannot_be_imported_is_asked_for(tmp_path):
    agent = partial(PPOAgent, encoder=lambda x: keras.layers.Dense(2)(x), **TINY)
    train(tmp_path, agent=agent, steps=1, **SMALL)
    with pytest.raises(JobError, match=r"load_run\(root_dir, agent="):
        _ = load_run(tmp_path).policy
    assert action_of(load_run(tmp_path, agent=agent)) in (0, 1)


def test_an_instance_is_no_env(tmp_path):
    with pytest.raises(JobError, match="builds a new environment each time"):
        scripted(tmp_path, env=gymnasium.make("CartPole-v1"))


def test_best_is_the_peak(tmp_path):
    result = scripted(tmp_path, (1, 5, 2, 5, 3, 0, 0, 0), checkpoint_seconds=0)
    assert (result["best_env_steps"], result["best_eval_mean_return"]) == (40, 45)
    assert [action_of(load_run(tmp_path, x)) for x in ("best", "latest", 70, 40)] == [5, 0, 0, 5]
    assert [path.name for path in tmp_path.glob("best/*")] == ["step-000000000000040.zip"]
    scripted(tmp_path / "next", (1, 5, 2, 5, 7), 10, init_from=tmp_path / "best")
    assert scores_of(tmp_path / "next") == [7]
    with pytest.raises(JobError, match="one of 40, 60, 70, 80; got 50"):
        load_run(tmp_path, 50)


class Dies:
    def __init__(self, at):
        self.at = at

    def __call__(self, line):
        if line["env_steps"] == self.at:
            raise KeyboardInterrupt


@pytest.mark.parametrize(("steps", "best"), [(30, 3), (60, 9)])
def test_best_goes_back_with_a_run_that_was_killed(tmp_path, steps, best):
    scores = 3, 1, 2, 9, 1, 1
    scripted(tmp_path, scores, 20)
    with pytest.raises(KeyboardInterrupt):
        scripted(tmp_path, scores, 60, callbacks=[Dies(50)])
    assert action_of(load_run(tmp_path, "best")) == 9
    scripted(tmp_path, scores, steps)
    assert action_of(load_run(tmp_path, "best")) == best


def test_a_callback_ends_a_run_until_it_changes(tmp_path):
    result = scripted(tmp_path, (1, 4, 2, 6, 0), callbacks=[StopAtReturn(36)])
    assert (result["env_steps"], result["stopped_by"]) == (20, "StopAtReturn")
    assert scripted(tmp_path, (1, 4, 2, 6, 0), callbacks=[StopAtReturn(36)]) == result
    (tmp_path / "result.json").unlink()
    assert scripted(tmp_path, (1, 4, 2, 6, 0), callbacks=[StopAtReturn(36)]) == result
    assert scripted(tmp_path, (1, 4, 2, 6, 0), callbacks=[StopAtReturn(50)])["env_steps"] == 40


def test_a_signal_in_the_last_update_finishes_the_run_and_still_stops_the_script(tmp_path):
    with pytest.raises(Stopped, match="had finished"):
        scripted(tmp_path, (1,), callbacks=[lambda line: signal.raise_signal(signal.SIGTERM)])
    assert load_run(tmp_path).result["env_steps"] == 10


def test_patience_survives_a_kill_and_does_not_reach_another_run(tmp_path):
    scores, patience = (1, 5, 2, 5, 3, 9), StopWithoutImprovement(3)
    with pytest.raises(KeyboardInterrupt):
        scripted(tmp_path / "a", scores, callbacks=[patience, Dies(40)], checkpoint_seconds=0)
    scripted(tmp_path / "a", scores, callbacks=[StopWithoutImprovement(3)])
    scripted(tmp_path / "b", scores, callbacks=[patience])
    assert scores_of(tmp_path / "a") == scores_of(tmp_path / "b") == [1, 5, 2, 5, 3]


def test_init_from_takes_weights_and_normalisers_and_no_optimiser(ppo_run, tmp_path):
    first = shutil.copytree(ppo_run, tmp_path / "first")
    agent = partial(PPOAgent, normalize_observations=True, normalize_rewards=True, **TINY)
    settings = SMALL | {"agent": partial(agent, optimizer="sgd"), "init_from": first}
    settings |= {"env": own.normalized_pendulum, "schedule_steps": 100, "seed": 1}
    train(tmp_path / "new", steps=10, **settings)
    before = checkpoints.load(first, "latest")["agent"]
    start = checkpoints.load(tmp_path / "new", 0)["agent"]
    assert set(start["normalizers"]) == {"observations", "rewards"}
    assert all(nest.equal(before[kind], start[kind]) for kind in ("networks", "normalizers"))
    assert start["optimizers"]["all"][0] == 0 < before["optimizers"]["all"][0]

    def count(folder, checkpoint):
        with load_run(folder, checkpoint).make_env() as env:
            return env.gym.get_wrapper_attr("obs_rms").count

    assert count(first, "latest") < count(tmp_path / "new", 0) < count(tmp_path / "new", 10)
    shutil.rmtree(first)
    assert train(tmp_path / "new", steps=20, **settings)["env_steps"] >= 20


@pytest.mark.parametrize(("name", "kind"), [("sac", SACAgent), ("dqn_prioritised", DQNAgent)])
def test_a_released_run_loads_and_gives_its_weights(name, kind):
    run = load_run(STORED / name)
    assert type(run.agent) is kind
    with run.make_env() as env:
        time_step = env.reset()
    state, action = run.agent.get_state(), run.policy.action(time_step).action
    run.agent.init_from(nest.map_structure(np.zeros_like, state))
    after = run.agent.get_state()
    assert not any(x.any() for x in nest.flatten(after["networks"]))
    assert all(nest.equal(after[kind], state[kind]) for kind in ("optimizers", "other_variables"))
    run.agent.init_from(state)
    assert run.policy.action(time_step).action == action


def test_init_from_refuses_other_networks_before_it_writes(ppo_run, tmp_path):
    agent, env = partial(PPOAgent, **TINY, normalize_observations=False), own.normalized_pendulum
    with pytest.raises(JobError, match="does not fit this one"):
        train(tmp_path / "new", env=env, agent=agent, init_from=ppo_run, **SMALL)
    assert not (tmp_path / "new").exists()


def test_a_mask_from_the_info_is_used_in_training_resuming_evaluating_and_exports(tmp_path):
    """In Taxi, a forbidden action is one that leaves the state as it is, or is fined 10."""

    def encoder(state):
        return keras.layers.Embedding(500, 2)(state)

    seen, agent = [], partial(PPOAgent, **TINY, encoder=encoder)
    job = SMALL | {"env": "Taxi-v4", "agent": agent, "schedule_steps": 96, "eval_interval": 48}
    for name, steps in ("whole", 96), ("parts", 48), ("parts", 96):
        train(tmp_path / name, steps=steps, observers=[seen.append], **job)
    assert kills.differences(tmp_path / "whole", tmp_path / "parts") == []
    assert {float(x) for step in seen for x in step.reward} <= {-1, 0, 20}
    run = load_run(tmp_path / "whole", agent=agent)
    assert run.result["eval_mean_return"] == -run.result["eval_mean_length"]
    first = run.make_env().reset()
    assert first.observation["action_mask"][run.policy.action(first).action]
