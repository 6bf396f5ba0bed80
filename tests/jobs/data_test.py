"""Jobs that learn from a recording, or from hindsight."""

import json
import shutil
import tracemalloc
from functools import partial

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from drivetrain import (
    ActionRepeat,
    BCAgent,
    BitFlip,
    DQNAgent,
    Hindsight,
    IQLAgent,
    Mlp,
    PPOAgent,
    PyDriver,
    SACAgent,
    load_run,
    recordings,
    train,
)
from drivetrain.environments import suite_gymnasium
from drivetrain.environments.wrappers import PyEnvironmentBaseWrapper
from drivetrain.jobs._commands import cli
from drivetrain.jobs._data.dataset import Dataset
from drivetrain.jobs._run_folder import checkpoints
from drivetrain.jobs.errors import JobError
from drivetrain.specs import nest
from drivetrain.trajectories import restart
from tests.masked_environments import MaskInInfo

SMALL = {"hidden_sizes": (16,), "batch_size": 32, "jit_compile": False}
CLONE = partial(BCAgent, learning_rate=1e-2, **SMALL)
JOB = {"num_envs": 2, "unroll_length": 16, "eval_episodes": 8, "schedule_steps": 10_000}


class Dosing(gymnasium.Env):
    """One step, in large units. The best dose is a tenth of the weight."""

    observation_space, action_space = spaces.Box(0, 2000, (1,)), spaces.Box(0, 200, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.weight = self.np_random.uniform(500, 1500, 1).astype(np.float32)
        return self.weight, {}

    def step(self, action):
        return self.weight, -abs(float(action[0] - self.weight[0] / 10)), True, False, {}


def heavier():
    return gymnasium.wrappers.TransformObservation(Dosing(), lambda x: x + 500, None)


def logged(folder, doses, size=400, **spaces_given):
    random = np.random.default_rng(0)
    weights = random.uniform(500, 1500, (size, 1))
    actions = doses(weights, random)
    rewards = -abs(actions - weights / 10).reshape(size, -1)[:, 0]
    specs = {"action_spec": Dosing.action_space} | spaces_given
    recordings.from_arrays(folder, weights, actions, rewards, np.ones(size), None, **specs)
    return folder


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    return logged(tmp_path_factory.mktemp("data") / "expert", lambda weights, _: weights / 10)


@pytest.fixture(scope="module")
def clone(expert, tmp_path_factory):
    """A run without an environment."""
    folder = tmp_path_factory.mktemp("clone")
    train(folder, data=expert, agent=CLONE, steps=500, **JOB)
    return folder


def agent_in(folder):
    return checkpoints.load_newest(folder)["agent"]


def test_a_run_without_an_environment_reports_held_out_losses(clone, tmp_path, capsys):
    run = load_run(clone)
    losses = {x["env_steps"]: x["eval_loss"] for x in run.metrics if "eval_loss" in x}
    assert (run.env_steps, run.result["eval_mean_return"]) == (500, None)
    assert run.result["best_env_steps"] == min(losses, key=losses.get)
    assert run.predict([[600], [1400]])[0].ravel() == pytest.approx([60, 140], abs=4)

    assert cli.run(["evaluate", str(clone)]) == 1
    assert "trained without an environment" in capsys.readouterr().err
    assert cli.run(["evaluate", str(clone), f"--env={__name__}:Dosing", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] > -3
    assert cli.run(["export", str(clone), f"--output_dir={tmp_path}"]) == 0
    assert cli.run(["compare", str(clone), f"--plot={tmp_path}/losses.png"]) == 0
    assert f"{losses[500]:,.5g}" in capsys.readouterr().out


def test_held_out_episodes_are_never_trained_on(expert):
    dataset = Dataset(expert)
    parts = dataset.load(dataset.specs, holds_out=True, adds_mask=False)
    kept, held_out = ({*x.gather_all().time_step.observation.ravel()} for x in parts)
    assert (len(kept), len(held_out), kept & held_out) == (360, 40, set())


def test_memory_holds_the_data_once(tmp_path):
    size, width = 20_000, 400
    seen, ends = np.zeros((size, width), np.float32), np.arange(size) % 100 == 99
    recordings.from_arrays(
        tmp_path / "x", seen, ends, ends, ends, None, action_spec=spaces.Discrete(2)
    )
    dataset = Dataset(tmp_path / "x")
    tracemalloc.start()
    dataset.load(dataset.specs, holds_out=False, adds_mask=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert seen.nbytes < peak < 1.6 * seen.nbytes


def test_iql_beats_its_data_and_resumes_exactly_with_the_same_data_only(tmp_path, expert):
    data = logged(tmp_path / "data", lambda x, random: random.uniform(0, 200, x.shape))
    job = partial(train, env=Dosing, agent=partial(IQLAgent, learning_rate=1e-2, **SMALL), **JOB)
    job = partial(job, eval_interval=10_000, log_interval=400)
    assert job(tmp_path / "whole", data=data, steps=800)["eval_mean_return"] > -12  # The data: -54.
    job(tmp_path / "parts", data=data, steps=400)
    with pytest.raises(JobError, match="data is not that of the run"):
        job(tmp_path / "parts", data=expert, steps=800)
    assert job(tmp_path / "parts", data=shutil.move(data, tmp_path / "moved"), steps=800)["exact"]
    assert nest.equal(*(agent_in(tmp_path / x)["networks"] for x in ("whole", "parts")))


@pytest.mark.parametrize("agent", [CLONE, partial(IQLAgent, learning_rate=1e-2, **SMALL)])
def test_discrete_actions_are_learned_and_keep_to_a_mask_that_the_data_lacks(tmp_path, agent):
    times = np.tile(np.arange(6), 20)
    actions = times // 2  # The environment forbids some of these.
    log = np.c_[times, times], actions, times * 0 + 1, times == 5, None
    recordings.from_arrays(tmp_path / "data", *log, action_spec=spaces.Discrete(3))
    result = train(
        tmp_path / "run", env=MaskInInfo, data=tmp_path / "data", agent=agent, steps=300, **JOB
    )
    assert result["eval_mean_return"] == 6
    unmasked, _ = load_run(tmp_path / "run").predict(log[0][:6], action_mask=np.ones((6, 3)))
    assert unmasked.tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(JobError, match="has action masks, and the data none"):
        train(tmp_path / "dqn", env=MaskInInfo, data=tmp_path / "data", agent=DQNAgent)


def test_unbounded_actions_are_cloned_in_their_own_units(tmp_path):
    data = logged(
        tmp_path / "data", lambda x, _: 30 * x, action_spec=spaces.Box(-np.inf, np.inf, (1,))
    )
    train(tmp_path / "run", data=data, agent=CLONE, steps=500, **JOB)
    assert load_run(tmp_path / "run").predict([700])[0] == pytest.approx(21_000, rel=0.05)


@pytest.mark.parametrize(
    "agent", [partial(PPOAgent, epochs=2, jit_compile=False), partial(SACAgent, jit_compile=False)]
)
def test_a_clone_is_taken_over_and_stands_still_until_the_critic_has_warmed_up(
    clone, tmp_path, agent
):
    job = partial(
        train, tmp_path, env=heavier, agent=partial(agent, warmup_steps=150), init_from=clone, **JOB
    )
    weights = np.float32([[600], [1400]])
    expected = load_run(clone).predict(weights)[0]
    job(steps=60)
    assert load_run(tmp_path).predict(weights)[0] == pytest.approx(expected, rel=1e-5)
    before = agent_in(tmp_path)["networks"]["actor"]
    np.testing.assert_equal(before[0], agent_in(clone)["networks"]["actor"][0])
    assert job(steps=300)["exact"]
    assert not np.array_equal(agent_in(tmp_path)["networks"]["actor"][0], before[0])


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (
            partial(PPOAgent, actor_torso=Mlp((16,), "tanh")),
            r"acts differently.*Mlp\(\(16,\), 'relu'\)",
        ),
        (partial(SACAgent, actor_torso=Mlp((8,), "relu")), r"shape.*Mlp\(\(16,\), 'relu'\)"),
    ],
)
def test_other_layers_cannot_take_a_clone_over(clone, tmp_path, agent, cause):
    with pytest.raises(JobError, match=cause):
        train(tmp_path, env=Dosing, agent=agent, init_from=clone)


def test_a_bundled_config_takes_a_clone_over_once_it_names_no_torso(clone, tmp_path):
    flags = [f"--init_from={clone}", f"--env={__name__}:Dosing", f"--root_dir={tmp_path}"]
    flags += ["--gin_param=SACAgent.actor_torso = None", "--steps=10"]
    assert cli.run(["train", "sac_pendulum", *flags]) == 0
    assert load_run(tmp_path).result["eval_mean_return"] > -3


def test_a_policy_that_was_cloned_by_hand_outlasts_ppo_s_first_update():
    env = suite_gymnasium.wrap(Dosing(), seed=0)
    torso = Mlp((), "relu")
    agent = PPOAgent(
        env.time_step_spec(),
        env.action_spec(),
        actor_torso=torso,
        learning_rate=0.0,
        epochs=1,
        jit_compile=False,
    )
    kernel, bias, _ = agent.policy.actor.model.trainable_weights
    kernel.assign([[1e-3]])
    bias.assign([-1])
    time_step = restart(np.float32([[600], [1400]]), batch_size=2)
    cloned = agent.policy.action(time_step).action
    assert cloned.ravel() == pytest.approx([62, 138], abs=0.1)
    with pytest.warns(UserWarning, match="stay unscaled"):
        agent.train(PyDriver(env, agent.collect_policy, []).unroll(env.reset(), (), 32)[0])
    np.testing.assert_allclose(agent.policy.action(time_step).action, cloned, rtol=1e-6)


class Watching(SACAgent):
    """Logs how many of its samples earned 0, as all of the expert's do and none of its own."""

    def gradient_step(self, batch):
        return {"share": tf.reduce_mean(tf.cast(abs(batch.reward) < 1e-6, "float32"))}, batch.reward


def test_data_is_half_of_each_minibatch_however_often_replay_is_overwritten(expert, tmp_path):
    agent = partial(
        Watching, replay_capacity=120, learning_starts=60, priority_exponent=0.5, **SMALL
    )
    train(
        tmp_path,
        env=Dosing,
        data=expert,
        agent=agent,
        steps=400,
        log_interval=1,
        **JOB | {"num_envs": 3},
    )
    shares = [line["share"] for line in load_run(tmp_path).metrics]
    assert (shares[0], set(shares[2:])) == (1, {0.5})


def normalised():
    return gymnasium.wrappers.NormalizeObservation(Dosing())


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"data": None}, "BCAgent learns from a recording"),
        ({"data": np.zeros(3)}, "see recordings.from_arrays"),
        ({"agent": PPOAgent, "env": Dosing}, "PPOAgent cannot learn from data"),
        ({"agent": SACAgent}, "SACAgent needs an environment"),
        ({"agent": SACAgent, "eval_env": Dosing}, "SACAgent needs an environment"),
        ({"env": "CartPole-v1"}, r"observation has the shape \[1\] in the data and \[4\] here"),
        ({"env": lambda: gymnasium.wrappers.RescaleAction(Dosing(), -1, 1)}, "minimum of action"),
        ({"env": normalised}, "NormalizeObservation would change"),
        ({"observers": ["recorder"]}, "observers has no use"),
    ],
)
def test_what_cannot_work_stops_before_a_file_is_made(expert, tmp_path, job, cause):
    with pytest.raises(JobError, match=cause):
        train(tmp_path / "run", **{"data": expert, "agent": CLONE} | job)
    assert not (tmp_path / "run").exists()


def test_hindsight_takes_the_environments_reward_and_resumes_exactly(tmp_path):
    agent = partial(
        DQNAgent,
        hindsight=Hindsight(),
        n_steps=2,
        gamma=0.9,
        learning_starts=50,
        learning_rate=3e-3,
        hidden_sizes=(64,),
        batch_size=64,
    )
    job = {"env": partial(BitFlip, 5), "agent": agent, "unroll_length": 32, "schedule_steps": 4000}
    job |= {"eval_interval": 4000, "log_interval": 4000}
    assert train(tmp_path / "whole", steps=4000, **job)["eval_success_rate"] >= 0.9
    for steps in 1000, 4000:
        train(tmp_path / "parts", steps=steps, **job)
    assert nest.equal(*(agent_in(tmp_path / x)["networks"] for x in ("whole", "parts")))


def test_hindsight_refuses_data_without_final_observations(tmp_path):
    env, seen = (
        BitFlip(2),
        {"achieved_goal": np.zeros((3, 2)), "desired_goal": np.eye(2)[[0, 0, 1]]},
    )
    specs = {"action_spec": env.action_spec(), "observation_spec": env.observation_spec()}
    recordings.from_arrays(tmp_path / "data", seen, [0, 0, 1], [0, 0, 0], [1, 1, 1], None, **specs)
    agent = partial(DQNAgent, hindsight=Hindsight())
    with pytest.raises(JobError, match="give from_arrays the next_observations"):
        train(tmp_path / "run", env=partial(BitFlip, 2), agent=agent, data=tmp_path / "data")


class Cheaper(PyEnvironmentBaseWrapper):
    def _step(self, action):
        time_step = self._env.step(action)
        return time_step._replace(reward=time_step.reward / 10)


class Inverted(PyEnvironmentBaseWrapper):
    def _step(self, action):
        time_step = self._env.step(action)
        return time_step._replace(observation={x: 1 - y for x, y in time_step.observation.items()})


class Unrewarded(BitFlip):
    compute_reward = None


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"env": "CartPole-v1"}, "Hindsight needs observations that are dicts"),
        ({"env": Unrewarded}, "has no compute_reward"),
        ({"env": BitFlip, "env_wrappers": [Cheaper]}, "A wrapper may change the rewards"),
        ({"env": BitFlip, "env_wrappers": [Inverted]}, "A wrapper may change the goals"),
        (
            {"env": BitFlip, "env_wrappers": [partial(ActionRepeat, times=2)]},
            "ActionRepeat may change",
        ),
    ],
)
def test_hindsight_stops_without_a_reward_that_fits(tmp_path, job, cause):
    with pytest.raises(JobError, match=cause):
        train(tmp_path, agent=partial(DQNAgent, hindsight=Hindsight()), **job)
