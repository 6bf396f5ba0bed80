"""Episodes whose start or end a recorder does not see."""

import os
import signal

import numpy as np
import pytest

from drivetrain import train
from drivetrain.jobs._loop.stop_signals import Stopped
from drivetrain.recordings.audit import audit
from drivetrain.recordings.recorder import Recorder
from drivetrain.recordings.recording import Recording
from drivetrain.trajectories.episode_cutter import EpisodeCutter
from tests.fakes import F, L, M
from tests.jobs.scripted import Digest
from tests.recordings.samples import (
    VARIED_SPEC,
    data_spec,
    feed,
    files,
    record,
    transitions,
    varied,
)


def observations(folder):
    return [steps.observation.tolist() for steps in Recording(folder).rlds_episodes()]


def test_partial_episodes_are_written_as_truncated_unless_they_are_dropped(tmp_path):
    late, abandoned = transitions([0, 1, 2, 3])[1:], transitions([4, 5, 6])[:1]
    episodes = late, abandoned, transitions([7, 8]), transitions([9, 10, 11, 12])[:2]
    record(tmp_path / "all", *episodes)
    assert observations(tmp_path / "all") == [[1, 2, 3], [4, 5], [7, 8], [9, 10, 11]]
    found = audit(Recording(tmp_path / "all"))
    assert (found.problems, found.terminated.tolist()) == ([], [True, False, True, False])
    assert observations(record(tmp_path / "whole", *episodes, drop_partial=True)) == [[7, 8]]


def test_closing_right_after_a_piece_adds_no_empty_episode(tmp_path):
    record(tmp_path, transitions(range(5))[:2], max_episode_steps=2)
    assert observations(tmp_path) == [[0, 1, 2]]


def test_a_recorder_that_resumes_and_sees_no_step_writes_the_same_again(tmp_path):
    episode = transitions([varied(t) for t in range(4)], action=[0, 0], info={"log_probability": 0})
    with Recorder(tmp_path, VARIED_SPEC) as first:
        feed(first, episode[:2])
        state = first.get_state()
    before = files(tmp_path)
    with Recorder(tmp_path, VARIED_SPEC) as second:
        second.set_state(state)
        assert second.num_episodes == 0
    assert (files(tmp_path), Recording(tmp_path).num_steps) == (before, 2)


def test_an_episode_that_is_reset_after_a_resume_keeps_its_last_observation(tmp_path):
    with Recorder(tmp_path, data_spec()) as recorder:
        feed(recorder, transitions([0, 1, 2])[:1])
    with Recorder(tmp_path, data_spec()) as resumed:
        resumed.set_state(recorder.get_state())
        feed(resumed, transitions([5, 6]))
    assert observations(tmp_path) == [[0, 1], [5, 6]]


def test_the_cutter_keeps_partial_episodes_of_a_window_and_of_an_earlier_batch_size():
    cutter, time = EpisodeCutter(keep_partial=True), np.arange(6)[None]
    found = cutter.add([[M, L, F, M, F, M]], [[L, F, M, F, M, M]], time, time + 1)
    found += cutter.add([F, F], [M, M], np.zeros(2, int), np.ones(2, int))
    pairs = [(episode.steps.tolist(), episode.last_observation) for episode in found]
    assert pairs == [([0], 1), ([2], 3), ([4, 5], 6)]


def test_a_job_records_each_step_once_however_it_ends(tmp_path):
    plan = {}

    def interrupt(trajectory):
        plan["calls"] += 1
        if plan["calls"] == 6:
            plan["then"]()

    def job(steps, then=lambda: None):
        plan.update(calls=0, then=then)
        sizes = {"num_envs": 2, "unroll_length": 4, "eval_episodes": 1, "schedule_steps": 40}
        observers = ["recorder", interrupt]
        train(
            tmp_path, env="MountainCar-v0", agent=Digest, steps=steps, observers=observers, **sizes
        )

    def recorded():
        found = audit(Recording(tmp_path / "recording"))
        assert (found.problems, found.terminated.any()) == ([], False)
        return found.lengths.tolist()

    with pytest.raises(Exception, match="division by zero"):
        job(40, lambda: 1 / 0)
    assert recorded() == [6, 6]
    with pytest.raises(Stopped):
        job(40, lambda: os.kill(os.getpid(), signal.SIGTERM))
    stopped = observations(tmp_path / "recording")
    assert recorded() == [8, 8]
    job(40)
    assert recorded() == [20, 20]
    assert [seen[:9] for seen in observations(tmp_path / "recording")] == stopped
