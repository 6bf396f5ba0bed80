"""Scores are in the task's own units, on episodes and specs that make them fair."""

import json
import shutil
from functools import partial

import envpool
import gin
import gymnasium
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import (
    ClipAction,
    FlattenObservation,
    NormalizeObservation,
    NormalizeReward,
    TimeLimit,
    TransformObservation,
)

from drivetrain import Mlp, PPOAgent, SACAgent, load_run, train
from drivetrain.environments.wrappers import PyEnvironmentBaseWrapper
from drivetrain.jobs._commands import cli
from drivetrain.jobs._loop import assembly
from drivetrain.jobs.errors import JobError
from drivetrain.recordings.recording import Recording
from tests.jobs.scripted import Digest, Paid, Scripted
from tests.own_environments import Endless, Walk, normalized_cartpole

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*precision lowered")

TINY_PPO = partial(
    PPOAgent, actor_torso=Mlp((8,)), critic_torso=Mlp((8,)), epochs=1, jit_compile=False
)


def job(folder, env, **settings):
    small = {"agent": Digest, "steps": 200, "num_envs": 2, "unroll_length": 25, "eval_episodes": 2}
    small |= {"eval_interval": 50, "log_interval": 1, "schedule_steps": 10**6}
    return train(folder, env=env, **small | settings)


def command(*arguments):
    gin.clear_config()
    return cli.run([str(argument) for argument in arguments])


def cartpole():
    return gymnasium.make("CartPole-v1")


class Shaped(PyEnvironmentBaseWrapper):
    training_only = True

    def _step(self, action):
        time_step = self._env.step(action)
        return time_step._replace(reward=time_step.reward * 0.1)


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def normalized_vector():
    return gymnasium.wrappers.vector.NormalizeReward(SyncVectorEnv([cartpole] * 2))


@pytest.mark.parametrize(
    ("env", "settings", "each_step"),
    [
        (lambda: NormalizeReward(cartpole()), {}, 1),
        (normalized_cartpole, {"num_workers": 1, "eval_interval": 200}, 1),
        (lambda: NormalizeReward(cartpole()), {"overlap": True}, 1),
        (lambda: Doubled(NormalizeReward(cartpole())), {}, 2),
        (lambda: SyncVectorEnv([lambda: NormalizeReward(cartpole())] * 2), {}, 1),
        (normalized_vector, {}, 1),
        (cartpole, {"env_wrappers": [Shaped]}, 1),
    ],
)
def test_no_logged_return_is_in_the_units_of_a_training_wrapper(tmp_path, env, settings, each_step):
    seen = []
    job(tmp_path, env, observers=[lambda step: seen.append(step.reward)], **settings)
    log = load_run(tmp_path).metrics
    assert not np.isin(seen, (0, each_step)).all()  # The agent does learn from other rewards.
    for prefix in "", "eval_":
        lines = [x for x in log if x.get(f"{prefix}mean_return") is not None]
        assert lines
        for line in lines:
            expected = each_step * line[f"{prefix}mean_length"]
            assert line[f"{prefix}mean_return"] == pytest.approx(expected)


def test_the_returns_beneath_a_normaliser_go_on_after_a_resume(tmp_path):
    for folder, steps in ("whole", 200), ("parts", 100), ("parts", 200):
        job(tmp_path / folder, lambda: NormalizeReward(cartpole()), steps=steps)
    whole, parts = (load_run(tmp_path / x).metrics for x in ("whole", "parts"))
    assert [x["mean_return"] for x in parts] == [x["mean_return"] for x in whole]


def test_the_best_policy_under_a_normaliser_is_the_one_that_earns_most(tmp_path):
    def env():
        return NormalizeReward(TimeLimit(Paid(), 5))

    agent = partial(Scripted, scores=(1, 9, 8, 2))
    result = job(tmp_path, env, agent=agent, steps=160, unroll_length=24, eval_interval=1)
    assert (result["best_env_steps"], result["best_eval_mean_return"]) == (80, 45)


class Noise(Paid):
    """Pays noise with mean 0, which depends on both the seed and the action."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        return super().reset()

    def step(self, action):
        reward = self.np_random.normal(size=10)[action]
        return np.zeros(1, np.float32), reward, True, False, {}


def test_the_best_score_comes_from_fresh_episodes(tmp_path):
    small = {"agent": partial(Scripted, scores=range(10)), "steps": 20, "unroll_length": 2}
    luckiest, reported = [], []
    for seed in range(6):
        folder = tmp_path / str(seed)
        result = job(folder, Noise, seed=seed, eval_interval=1, eval_episodes=16, **small)
        luckiest.append(max(x["eval_mean_return"] for x in load_run(folder).metrics))
        reported.append(result["best_eval_mean_return"])
    assert abs(np.mean(reported)) < 0.2 < 0.3 < np.mean(luckiest)  # The standard error is 0.1.


@pytest.mark.parametrize(("env", "length"), [("limited", 120), ("Endless", 100)])
def test_the_default_cap_is_only_for_an_environment_without_a_limit(
    tmp_path, capsys, monkeypatch, env, length
):
    monkeypatch.setattr(assembly, "MAX_EPISODE_STEPS", 100)
    name, run = f"tests.own_environments:{env}", tmp_path / "run"
    result = job(run, name, steps=1, num_workers=int(env == "limited"))
    assert (result["eval_mean_length"], result["eval_capped_episodes"]) == (
        length,
        2 * (length < 120),
    )
    capsys.readouterr()
    assert command("evaluate", run, "--episodes=1", "--json", "--trust_code") == 0
    assert json.loads(capsys.readouterr().out)["mean_length"] == length
    for source in run, name:
        recording = tmp_path / str(source == run)
        assert (
            command("collect", source, "--episodes=1", "--root_dir", recording, "--trust_code") == 0
        )
        assert Recording(recording).num_steps == length


def test_an_environment_whose_own_limit_is_12000_steps_plays_them_all(tmp_path):
    result = job(tmp_path, lambda: TimeLimit(Endless(), 12_000), steps=1, eval_episodes=1)
    assert result["eval_mean_length"] == 12_000


def test_an_envpool_must_take_the_jobs_seed(tmp_path):
    pool = partial(envpool.make_gymnasium, "CartPole-v1", num_envs=2)
    for factory in (lambda: pool(), lambda seed: pool(seed=0)):
        with pytest.raises(JobError, match="EnvPool does not get the job's seed"):
            job(tmp_path, factory)
    assert job(tmp_path, lambda seed: pool(seed=seed), steps=1)["eval_capped_episodes"] == 0


@pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward])
def test_a_normaliser_in_rows_that_are_out_of_reach_stops_the_job(tmp_path, wrapper):
    def env():
        return AsyncVectorEnv([lambda: wrapper(Walk())], context="fork")

    with pytest.raises(JobError, match=f"{wrapper.__name__} is inside a batch"):
        job(tmp_path / "run", env)
    assert not (tmp_path / "run").exists()


def test_a_wrapper_without_state_may_be_out_of_reach(tmp_path):
    def env():
        return AsyncVectorEnv([lambda: FlattenObservation(Walk())], context="fork")

    assert job(tmp_path, env, steps=1)["eval_mean_length"] == 7


class Arm(gymnasium.Env):
    def __init__(self, key="angle", reach=1):
        self.key, self.action_space = key, Box(-reach, reach, (1,))
        self.observation_space = Dict({key: Box(0, 1, (1,))})

    def reset(self, *, seed=None, options=None):
        return {self.key: np.zeros(1, np.float32)}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


renamed, longer = partial(Arm, key="joint"), partial(Arm, reach=10)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ("renamed", "it lacks observation['angle'], and has observation['joint']"),
        ("longer", "the minimum of action[0] was -1 and is -10"),
    ],
)
def test_a_policy_is_never_put_on_other_specs(tmp_path, capsys, other, named):
    run, name = tmp_path / "run", f"{__name__}:{other}"
    job(run, Arm, steps=1)
    for attempt in (
        lambda: job(tmp_path / "new", name, init_from=run),
        lambda: load_run(run, env=name).make_env(),
    ):
        with pytest.raises(JobError) as error:
            attempt()
        assert named in str(error.value)
    assert command("evaluate", run, "--trust_code", "--env", name) == 1
    assert named in capsys.readouterr().err


def test_a_run_and_its_copy_are_counted_once(tmp_path, capsys):
    job(tmp_path / "a", Walk, steps=1)
    job(tmp_path / "other", Walk, steps=1, seed=1)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    capsys.readouterr()
    with pytest.warns(UserWarning, match="the seed and the results of"):
        assert cli.COMMANDS["compare"].read([tmp_path])[1].keys() == {tmp_path / "b"}


def labelled(label):
    return Walk()


def test_settings_are_shown_as_typed_and_escape_codes_are_escaped(tmp_path, capsys):
    for folder, label in ("red\x1b[31m", "v@2"), ("plain", "drivetrain.it's"):
        job(tmp_path / folder, partial(labelled, label=label), steps=1)
    assert command("compare", tmp_path) == 0
    assert command("evaluate", tmp_path / "red\x1b[31m" / "absent") == 1
    output = "".join(capsys.readouterr())
    assert "\x1b" not in output
    assert all(text in output for text in ("red\\x1b[31m", "v@2 ", "drivetrain.it's "))


def normalized():
    return NormalizeObservation(gymnasium.make("Pendulum-v1", max_episode_steps=20))


def clipped():
    env = normalized()
    return TransformObservation(env, partial(np.clip, a_min=-1, a_max=1), env.observation_space)


def test_an_export_holds_a_normalisers_statistics_if_asked_to(tmp_path, capsys):
    job(tmp_path, normalized, agent=TINY_PPO, steps=50, num_envs=1, eval_interval=10**6)
    assert command("export", tmp_path) == 1
    assert "--statistics include" in capsys.readouterr().err
    assert not (tmp_path / "export").exists()
    run = load_run(tmp_path, trust_code=True)
    with run.make_env(seed=3) as env:
        seen = env.reset()
        expected = run.policy.action(seen).action
    raw, _ = gymnasium.make("Pendulum-v1").reset(seed=3)
    for choice, observation in ("include", raw), ("omit", seen.observation):
        assert (
            command("export", tmp_path, "--statistics", choice, "--output_dir", tmp_path / choice)
            == 0
        )
        act = Interpreter(str(tmp_path / choice / "policy.tflite")).get_signature_runner()
        np.testing.assert_allclose(
            act(observation=observation[None])["action"][0], expected, rtol=1e-3
        )


def test_statistics_that_an_export_cannot_hold_are_refused(tmp_path, capsys):
    job(tmp_path, clipped, steps=1)
    assert command("export", tmp_path, "--statistics=include") == 1
    assert "cannot hold what NormalizeObservation learned" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("env", "agent", "named"),
    [
        (lambda: ClipAction(gymnasium.make("Pendulum-v1")), SACAgent, "ClipAction"),
        ("Pendulum-v1", partial(SACAgent, lerning_rate=1), "'lerning_rate'. Did you mean 'learn"),
        ("Pendulum-v1", lambda *specs, seed: Mlp((4,) * 20_000), "at most 100 layers"),
    ],
)
def test_an_agent_that_cannot_be_built_stops_at_once(tmp_path, env, agent, named):
    with pytest.raises(JobError, match=named):
        job(tmp_path / "run", env, agent=agent)
    assert not (tmp_path / "run").exists()
