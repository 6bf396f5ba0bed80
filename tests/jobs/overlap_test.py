"""Jobs that collect the next unroll while the agent trains."""

import functools
import itertools
import os
import signal
import sys
import threading
import time

import gin
import numpy as np
import pytest

from benchmarks import kills
from drivetrain import DQNAgent, PolicyStep, PyCollector, load_run, train
from drivetrain.jobs._commands import cli
from drivetrain.jobs._loop.stop_signals import Stopped
from drivetrain.jobs._run_folder.run_folder import read_log
from drivetrain.jobs.errors import JobError
from drivetrain.policies.py_policy import PyPolicy
from drivetrain.specs import nest
from tests.jobs.scripted import Digest, Paid

PATIENCE = 30
OFF_POLICY = "learning_starts = 50", "gradient_steps = 2", "jit_compile = False"


class Versioned(PyPolicy):
    """Plays the number of its updates, and keeps a list of what it was trained on."""

    def __init__(self, time_step_spec, action_spec, seed):
        super().__init__(time_step_spec, action_spec)
        self.policy = self.collect_policy = self
        self.seen = []

    def _action(self, time_step, policy_state):
        action = np.full(time_step.step_type.shape, len(self.seen), self.action_spec.dtype)
        return PolicyStep(action, (), ())

    def train(self, unroll, progress):
        (version,) = np.unique(unroll.trajectory.action).tolist()
        self.seen.append(version)
        return {"version": version, "progress": progress}

    def get_state(self):
        return {"seen": self.seen}

    def set_state(self, state):
        self.seen = state["seen"]


def job(folder, agent=Versioned, **settings):
    usual = {"env": Paid, "steps": 80, "num_envs": 2, "unroll_length": 5, "overlap": True}
    usual |= {"eval_episodes": 1, "eval_max_episode_steps": 1, "eval_interval": 80}
    train(folder, agent=agent, **usual | {"log_interval": 10} | settings)
    return read_log(folder)


def column(log, name):
    return [line[name] for line in log]


@pytest.mark.parametrize("pauses", [{}, {"checkpoint_seconds": 0}, {"eval_interval": 30}])
def test_the_policy_is_always_one_update_old_and_every_step_is_learned(tmp_path, pauses):
    log = job(tmp_path, observers=["drivetrain:EnvironmentSteps"], **pauses)
    assert column(log, "version") == [0, 0, 1, 2, 3, 4, 5, 6]
    assert column(log, "progress") == [step / 8 for step in range(8)]
    assert column(log, "env_steps") == column(log, "EnvironmentSteps") == [*range(10, 90, 10)]
    assert log[-1]["eval_mean_return"] == 8


def test_collecting_and_learning_really_run_side_by_side(tmp_path):
    meeting, unrolls = threading.Barrier(2, timeout=PATIENCE), itertools.count()

    class Source(PyCollector):
        def collect(self):
            if next(unrolls) >= 2:
                meeting.wait()
            assert threading.current_thread() is threading.main_thread()
            return super().collect()

    class Agent(Versioned):
        def train(self, unroll, progress):
            if 1 <= len(self.seen) < 7:
                meeting.wait()
            return super().train(unroll, progress)

    last = job(tmp_path, Agent, collector=Source)[-1]
    assert last["version"] == 6
    for name in "collect_seconds", "learn_seconds", "wait_seconds":
        assert 0 < last[name] < last["train_seconds"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has SCHED_BATCH.")
def test_workers_preempt_only_in_unrolls_that_overlap(tmp_path):
    class PaidToPreempt(Paid):
        def step(self, action):
            return super().step(os.sched_getscheduler(0) == os.SCHED_OTHER)

    class Agent(Versioned):
        def train(self, unroll, progress):
            return {"preempted": unroll.trajectory.reward.mean()}

    log = job(tmp_path, Agent, env=PaidToPreempt, num_workers=2, eval_interval=50)
    assert column(log, "preempted") == [0, 0, 1, 1, 1, 0, 1, 1]


def test_a_job_without_overlap_tells_its_times_but_keeps_them_out_of_the_log(tmp_path, capsys):
    log = job(tmp_path, overlap=False)
    assert column(log, "version") == [*range(8)]
    assert [name for name in log[-1] if "seconds" in name] == ["train_seconds"]
    assert "s collecting, " in capsys.readouterr().out


def test_the_first_reset_counts_as_training_time(tmp_path, monkeypatch):
    resets, clock = [], time.perf_counter

    class Source(PyCollector):
        def prepare(self, *arguments):
            resets.append(super().prepare(*arguments))

    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 1000 * len(resets))
    assert job(tmp_path, collector=Source)[0]["train_seconds"] > 1000


def test_a_user_s_policy_keeps_its_random_stream_through_pauses_workers_and_resumes(tmp_path):
    run = functools.partial(
        job, agent=Digest, env="Pendulum-v1", eval_interval=40, schedule_steps=80
    )
    actions = []
    run(tmp_path / "seen", observers=[lambda step: actions.append(step.action[0, 0])])
    assert len(set(actions)) == len(actions) == 40
    run(tmp_path / "whole")
    run(tmp_path / "parts", steps=40, checkpoint_seconds=0)
    run(tmp_path / "parts", num_workers=2)
    assert kills.differences(tmp_path / "whole", tmp_path / "parts") == []


def test_a_signal_while_it_is_ahead_loses_no_unroll(tmp_path):
    steps = itertools.count()

    def interrupt(trajectory):
        if next(steps) == 17:  # In the fourth unroll, while the third is learned.
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(Stopped, match="Saved at step 40"):
        job(tmp_path, observers=[interrupt])
    assert column(job(tmp_path, observers=[interrupt]), "version") == [0, 0, 1, 2, 3, 4, 5, 6]


def test_an_error_of_the_learner_ends_the_job(tmp_path):
    class Failing(Versioned):
        def train(self, unroll, progress):
            return {"third": 1 / (2 - len(self.seen))} | super().train(unroll, progress)

    with pytest.raises(ZeroDivisionError):
        job(tmp_path, Failing)


def test_an_agent_that_draws_from_the_global_generators_takes_turns(tmp_path):
    unrolls = []

    class Drawing(Versioned):
        def train(self, unroll, progress):
            np.random.random()  # noqa: NPY002
            assert len(unrolls) == 5 * (len(self.seen) + 1)
            return super().train(unroll, progress)

    with pytest.warns(UserWarning, match="Drawing.train draws from np.random"):
        log = job(tmp_path, Drawing, observers=[unrolls.append])
    assert column(log, "version") == [0, 0, 1, 2, 3, 4, 5, 6]


def test_what_cannot_overlap_is_refused(tmp_path):
    class Fusing(PyCollector):
        def fused(self, update):
            raise AssertionError

    with pytest.raises(JobError, match="overlap cannot be used with Fusing"):
        job(tmp_path, collector=Fusing)
    built = []

    def only_one(*specs, seed):
        built.append(Versioned(*specs, seed))
        return built[0]

    with pytest.raises(JobError, match="training the first has changed that too"):
        job(tmp_path, only_one)
    with pytest.raises(JobError, match="overlap must be True or False"):
        job(tmp_path, overlap="yes")


def test_a_run_whose_flags_were_given_as_numbers_loads(tmp_path):
    settings = {"steps": 16, "num_envs": 1, "unroll_length": 8, "eval_episodes": 1}
    train(tmp_path, env="CartPole-v1", agent=DQNAgent, overlap=1, checkpoint_replay=0, **settings)
    assert "wait_seconds" in load_run(tmp_path).metrics[-1]


@pytest.mark.parametrize(
    ("config", "agent"),
    [
        ("ppo_pendulum", ["PPOAgent.epochs = 2", "PPOAgent.jit_compile = False"]),
        ("dqn_cartpole", [f"DQNAgent.{x}" for x in (*OFF_POLICY, "exploration_fraction = 1")]),
        ("sac_pendulum", [f"SACAgent.{x}" for x in OFF_POLICY]),
    ],
)
def test_our_agents_give_one_run_however_it_is_paused_and_continued(tmp_path, config, agent):
    def run(name, steps, *settings):
        usual = ["train.num_envs = 2", "train.unroll_length = 10", "train.eval_episodes = 1"]
        usual += [
            "train.schedule_steps = 200",
            "train.eval_interval = 100",
            "train.log_interval = 1",
        ]
        usual += ["train.eval_max_episode_steps = 5"]
        flags = [f"--gin_param={x}" for x in (*usual, *agent, *settings)]
        gin.clear_config()
        folder = f"--root_dir={tmp_path / name}"
        assert cli.run(["train", config, folder, f"--steps={steps}", "--overlap", *flags]) == 0

    run("whole", 200)
    run("parts", 100, "train.checkpoint_seconds = 0")
    run("parts", 200, "train.checkpoint_seconds = 0")
    assert kills.differences(tmp_path / "whole", tmp_path / "parts") == []


def test_draws_that_begin_late_are_noticed_at_once(tmp_path):
    class Late(Versioned):
        def train(self, unroll, progress):
            np.random.random(int(len(self.seen) >= 3))  # noqa: NPY002
            assert len(self.seen) != 5 or caught
            return super().train(unroll, progress)

    with pytest.warns(UserWarning, match="Late.train draws .* not repeatable") as caught:
        job(tmp_path, Late)


def test_a_part_that_both_acting_and_training_change_stops_the_job(tmp_path):
    class Nested(Digest):
        def get_state(self):
            return {"all": super().get_state()}

        def set_state(self, state):
            super().set_state(state["all"])

    with pytest.raises(JobError, match="acting and training change the part 'all'"):
        job(tmp_path, Nested, env="Pendulum-v1")


def test_a_model_instance_and_actions_taken_in_train_leave_the_run_repeatable(tmp_path):
    import keras

    from drivetrain import PPOAgent

    class Sampling(PPOAgent):
        def train(self, unroll, progress):
            self.collect_policy.action(nest.map_structure(lambda x: x[0], unroll.next_time_step))
            return super().train(unroll, progress)

    for name, seconds in ("paused", 0), ("flowing", 999):
        keras.utils.set_random_seed(0)
        layers = keras.layers.Normalization(mean=0.5, variance=2.0), keras.layers.Dense(4)
        model = keras.Sequential([keras.Input((3,)), *layers])
        agent = functools.partial(Sampling, encoder=model, epochs=1, jit_compile=False)
        job(tmp_path / name, agent, env="Pendulum-v1", checkpoint_seconds=seconds)
    assert kills.differences(tmp_path / "paused", tmp_path / "flowing") == []
