"""A recorder on a task whose episodes never end."""

import numpy as np
import pytest

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.recordings import recorder as recorder_module
from drivetrain.recordings._format import tfrecord
from drivetrain.recordings.audit import audit
from drivetrain.recordings.recorder import Recorder
from drivetrain.recordings.recording import Recording
from drivetrain.specs.array_spec import ArraySpec
from tests import fakes
from tests.recordings.samples import data_spec, feed, files, record, transitions


def observations(folder):
    return [steps.observation.tolist() for steps in Recording(folder).rlds_episodes()]


@pytest.mark.filterwarnings("error")
def test_pieces_are_truncated_episodes_that_lose_no_step(tmp_path):
    record(tmp_path, transitions(range(8)), transitions(range(4)), max_episode_steps=3)
    assert observations(tmp_path) == [[0, 1, 2, 3], [3, 4, 5, 6], [6, 7], [0, 1, 2, 3]]
    found = audit(Recording(tmp_path))
    assert found.terminated.tolist() == [False, False, True, True]
    assert not found.problems


def test_it_writes_as_it_goes_and_holds_less_than_a_piece(tmp_path):
    env, policy = fakes.batch_lasting(10**6, 10**6), fakes.zero_policy()
    spec = data_spec(env.observation_spec())
    with Recorder(tmp_path, spec, max_episode_steps=300, flush_steps=1) as recorder:
        PyDriver(env, policy, [recorder]).unroll(env.reset(), (), 600)
        assert Recording(tmp_path).episode_batch().lengths.tolist() == [300] * 4
        assert sum(held.size for held in recorder.get_state()["unfinished"]["steps"]) < 400
    first, _, second, _ = observations(tmp_path)
    assert np.diff(first + second[1:]).tolist() == [1] * 600


@pytest.mark.parametrize("stop", range(1, 7))
def test_pieces_resume_byte_for_byte(tmp_path, stop):
    steps = transitions(range(8))
    whole = record(tmp_path / "whole", steps, max_episode_steps=3)
    with Recorder(tmp_path / "broken", data_spec(), max_episode_steps=3) as first:
        feed(first, steps[:stop])
        state = first.get_state()
    with Recorder(tmp_path / "broken", data_spec(), max_episode_steps=3) as second:
        second.set_state(state)
        feed(second, steps[stop:])
    assert files(tmp_path / "broken", "*.tfrecord") == files(whole, "*.tfrecord")


def test_by_default_a_very_long_episode_is_cut_with_one_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "_MAX_STEPS", 4)
    with pytest.warns(UserWarning, match="has reached 4 steps.*max_episode_steps") as caught:
        record(tmp_path, transitions(range(11)))
    assert len(caught) == 1
    assert Recording(tmp_path).episode_batch().lengths.tolist() == [4, 4, 2]


def test_an_episode_too_large_for_a_record_is_cut_to_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(tfrecord, "MAX_EXAMPLE_BYTES", 4500)
    images = [np.full(1000, t, np.uint8) for t in range(8)]
    with pytest.warns(UserWarning, match="has reached 3 steps"):
        record(tmp_path, transitions(images), spec=data_spec(ArraySpec((1000,), np.uint8)))
    assert Recording(tmp_path).episode_batch().lengths.tolist() == [3, 3, 1]
