import collections

import gin
import numpy as np
import pytest

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.observers.episode_collector import EpisodeCollector
from drivetrain.recordings._format import tfrecord
from drivetrain.recordings.errors import RecordingError
from drivetrain.recordings.recorder import Recorder
from drivetrain.recordings.recording import Recording
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec
from drivetrain.specs.conform import SpecError
from tests.fakes import INTEGER, CountingPolicy, Episodes, assert_same, lasting
from tests.recordings.samples import (
    VARIED_SPEC,
    data_spec,
    feed,
    files,
    record,
    transitions,
    varied,
)

SPEC = data_spec(info=INTEGER)


def three_rows():
    return BatchedPyEnvironment([lasting(1, 4), Episodes([5, 1]), lasting(7, truncated=True)])


def stream(env, steps):
    seen = []
    PyDriver(env, CountingPolicy(), [], [seen.append], max_steps=steps).run(env.reset())
    return seen


def observations(directory):
    return [steps.observation.tolist() for steps in Recording(directory).rlds_episodes()]


@pytest.mark.parametrize("env", [three_rows, lambda: lasting(3, 1, 2)])
@pytest.mark.parametrize("shard_bytes", [1, 900, 10**6])
def test_it_holds_what_a_collector_does(tmp_path, env, shard_bytes):
    seen, collector = stream(env(), 60), EpisodeCollector()
    feed(collector, seen)
    record(tmp_path, seen, spec=SPEC, shard_bytes=shard_bytes, drop_partial=True)
    recording = Recording(tmp_path)
    assert recording.num_episodes == len(collector.result()) > 10
    assert_same(recording.episode_batch().as_dict(), collector.result().as_dict())
    assert all(shard.bytes <= shard_bytes or shard.episodes == 1 for shard in recording.shards)


def test_steps_have_the_rlds_fields(tmp_path):
    record(tmp_path, transitions([7, 8, 9], reward=2), transitions([1, 2], last_discount=1))
    ended, truncated = Recording(tmp_path).rlds_episodes()
    assert nest.map_structure(np.ndarray.tolist, ended._asdict()) == {
        "observation": [7, 8, 9],
        "action": [1, 1, 0],
        "policy_info": (),
        "reward": [2, 2, 0],
        "discount": [1, 0, 0],
        "is_first": [True, False, False],
        "is_last": [False, False, True],
        "is_terminal": [False, False, True],
    }
    assert truncated.is_terminal.tolist() == [False, False]


def test_only_flushed_episodes_are_reported(tmp_path):
    gin.bind_parameter("drivetrain.Recorder.flush_steps", 4)
    with Recorder(tmp_path, data_spec()) as recorder:
        for expected in (0, 2, 2):
            feed(recorder, transitions([0, 1, 2]))
            assert recorder.num_episodes == Recording(tmp_path).num_episodes == expected
        size = (tmp_path / "episodes-00000.tfrecord").stat().st_size
        counts = {"recorded_episodes": 3, "recorded_steps": 6, "recorded_bytes": size}
        assert recorder.metrics() == counts


def test_a_recording_of_nothing_keeps_its_shapes(tmp_path):
    record(tmp_path, spec=data_spec(ArraySpec((2,), np.uint8)))
    assert_same(Recording(tmp_path).episode_batch().observations, np.zeros((0, 2), np.uint8))


@pytest.mark.parametrize("shard_bytes", [900, 10**6])
@pytest.mark.parametrize("saved_at", [0, 1, 6, 13])
def test_resuming_gives_the_bytes_of_an_unbroken_run(tmp_path, saved_at, shard_bytes):
    seen = stream(three_rows(), 60)
    whole = record(tmp_path / "whole", seen[:17], spec=SPEC, shard_bytes=shard_bytes)
    with Recorder(tmp_path / "broken", SPEC, shard_bytes=shard_bytes) as recorder:
        feed(recorder, seen[:saved_at])
        state, count = recorder.get_state(), recorder.num_episodes
        feed(recorder, seen[saved_at:])
    assert all(leaf.dtype.kind in "iu" for leaf in nest.flatten(state))
    with Recorder(tmp_path / "broken", SPEC, shard_bytes=shard_bytes) as recorder:
        recorder.set_state(state)
        assert recorder.num_episodes == Recording(tmp_path / "broken").num_episodes == count
        feed(recorder, seen[saved_at:17])
    assert files(tmp_path / "broken", "*.tfrecord") == files(whole, "*.tfrecord")
    assert Recording(tmp_path / "broken").shards == Recording(whole).shards


def test_every_dtype_resumes_in_mid_episode(tmp_path):
    episode = transitions([varied(t) for t in range(4)], action=[0, 0], info={"log_probability": 0})
    with Recorder(tmp_path / "a", VARIED_SPEC) as recorder:
        feed(recorder, episode[:2])
    with Recorder(tmp_path / "a", VARIED_SPEC) as resumed:
        resumed.set_state(recorder.get_state())
        feed(resumed, episode[2:])
    whole = record(tmp_path / "b", episode, spec=VARIED_SPEC)
    assert files(tmp_path / "a", "*.tfrecord") == files(whole, "*.tfrecord") != {}


@pytest.mark.parametrize("lost", [[], ["recording.json"]])
@pytest.mark.parametrize(
    "use", [Recorder.close, Recorder.get_state, lambda r: feed(r, transitions([5, 6]))]
)
def test_an_occupied_folder_is_refused_and_untouched(tmp_path, use, lost):
    record(tmp_path, transitions([0, 1]))
    for name in lost:
        (tmp_path / name).unlink()
    before, recorder = files(tmp_path), Recorder(tmp_path, data_spec())
    with pytest.raises(RecordingError, match="already holds a recording"):
        use(recorder)
    recorder.close()
    assert files(tmp_path) == before


def test_a_state_that_does_not_belong_changes_nothing(tmp_path):
    with Recorder(tmp_path / "other", data_spec()) as other:
        foreign = other.get_state()
    with Recorder(tmp_path / "own", data_spec()) as recorder:
        feed(recorder, transitions([0, 1]))
        early = recorder.get_state()
        feed(recorder, transitions([2, 3]))
        late = recorder.get_state()

    def refused(state, message, spec=None):
        before = files(tmp_path / "own")
        with Recorder(tmp_path / "own", spec or data_spec()) as resumed:  # noqa: SIM117
            with pytest.raises(RecordingError, match=message):
                resumed.set_state(state)
        assert files(tmp_path / "own") == before

    refused(foreign, "another recording")
    refused(early, "another data_spec", SPEC)
    with recorder:
        recorder.set_state(early)
    refused(late, "holds 1 episodes, and the saved state follows episode 2")
    with recorder:
        recorder.set_state(early)
        feed(recorder, transitions([4, 5]))
    refused(late, "episodes-00000.tfrecord is damaged")


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    with Recorder(tmp_path, data_spec()) as first:
        state = first.get_state()
        with pytest.raises(RecordingError, match="Another recorder is writing"):
            Recorder(tmp_path, data_spec()).set_state(state)
        feed(first, transitions([0, 1]))
    assert observations(tmp_path) == [[0, 1]]
    with pytest.raises(RecordingError, match="closed"):
        feed(first, transitions([0, 1]))


def test_a_step_that_does_not_fit_is_named_and_loses_nothing(tmp_path):
    episode = transitions([0, 1, 2])
    with Recorder(tmp_path, data_spec()) as recorder:
        recorder(episode[0])
        with pytest.raises(SpecError, match=r"observation: expected a value that fits int32"):
            feed(recorder, transitions([0.5, 1]))
        recorder(episode[1])
    assert observations(tmp_path) == [[0, 1, 2]]


def test_episodes_that_cannot_be_stored_are_refused_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(tfrecord, "MAX_EXAMPLE_BYTES", 1000)
    with Recorder(tmp_path, data_spec(ArraySpec((), object))) as recorder:
        with pytest.raises(RecordingError, match="steps/observation, an object array must hold"):
            feed(recorder, transitions([None, "a"]))
        with pytest.raises(RecordingError, match="at most 2 GiB"):
            feed(recorder, transitions(["a" * 1000, "a"]))
        feed(recorder, transitions([np.array(b"a\0", object), "text", np.array("\0", object)]))
    assert observations(tmp_path) == [[b"a\0", "text", "\0"]]


def test_keys_that_print_alike_stay_apart(tmp_path):
    spec = data_spec({0: INTEGER, "0": INTEGER})
    record(tmp_path, transitions([{"0": 1, 0: 2}] * 2), spec=spec)
    assert_same(
        Recording(tmp_path).episode_batch().observations, {"0": np.int32([1]), 0: np.int32([2])}
    )


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        (INTEGER, {}, "policy.trajectory_spec"),
        (data_spec(ArraySpec((), "datetime64[s]")), {}, "steps/observation has the dtype"),
        (data_spec({(1, 2): INTEGER}), {}, "strings or integers"),
        (data_spec(collections.deque([INTEGER])), {}, "must be a spec, dict, tuple or list"),
        (SPEC, {"shard_bytes": 0}, "shard_bytes must be at least 1"),
    ],
)
def test_bad_arguments_are_refused_at_once(tmp_path, spec, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Recorder(tmp_path, spec, **options)
