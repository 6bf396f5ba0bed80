"""Writers that are killed or run out of room, and files that are damaged afterwards."""

import json
import os
import signal
import subprocess
import sys

import pytest

from drivetrain.recordings.errors import RecordingError
from drivetrain.recordings.recorder import Recorder
from drivetrain.recordings.recording import Recording
from tests.recordings.samples import data_spec, feed, record, transitions

NOTHING = {"type": "tuple", "items": []}
WRITER = """
import itertools, resource, sys
from drivetrain.recordings.errors import RecordingError
from tests.recordings.samples import Recorder, data_spec, feed, transitions

shard_bytes, flush_steps, file_limit = map(int, sys.argv[2:])
if file_limit:
    resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
with Recorder(sys.argv[1], data_spec(), shard_bytes=shard_bytes, flush_steps=flush_steps) as r:
    try:
        for n in itertools.count():
            feed(r, transitions([n, n + 1, n + 2]))
            print(r.num_episodes, flush=True)
    except RecordingError as error:
        print(error)
assert "tensorflow" not in sys.modules
print(r.num_episodes)
"""


def start_writer(directory, shard_bytes, flush_steps, file_limit=0):
    numbers = map(str, (shard_bytes, flush_steps, file_limit))
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", WRITER, directory, *numbers]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)


def episodes_read(directory):
    found = [steps.observation.tolist() for steps in Recording(directory).rlds_episodes()]
    assert found == [[n, n + 1, n + 2] for n in range(len(found))]
    return len(found)


@pytest.mark.parametrize(("shard_bytes", "flush_steps"), [(1000, 1), (10**6, 14)])
def test_a_killed_writer_keeps_what_it_reported(tmp_path, shard_bytes, flush_steps):
    with start_writer(tmp_path, shard_bytes, flush_steps) as writer:
        reported = next(int(line) for line in writer.stdout if int(line) >= 20)
        writer.kill()
        reported = max([reported, *map(int, writer.stdout)])
    assert writer.returncode == -signal.SIGKILL
    assert episodes_read(tmp_path) >= reported


@pytest.mark.parametrize("shard_bytes", [10**6, 1], ids=["in a shard", "in the description"])
def test_a_failed_write_keeps_what_it_reported(tmp_path, shard_bytes):
    with start_writer(tmp_path, shard_bytes, 10**6, file_limit=4000) as writer:
        *_, message, reported = writer.stdout.read().splitlines()
    assert writer.returncode == 0
    assert f"Cannot write to {tmp_path}: File too large. The {reported} episodes" in message
    assert episodes_read(tmp_path) == int(reported) > 5


def test_a_torn_record_is_ignored_and_then_cut_off(tmp_path):
    with Recorder(tmp_path, data_spec()) as recorder:
        feed(recorder, transitions([0, 1, 2]))
    with (tmp_path / "episodes-00000.tfrecord").open("ab") as file:
        file.write(b"torn" * 500)
    assert episodes_read(tmp_path) == 1
    with Recorder(tmp_path, data_spec()) as resumed:
        resumed.set_state(recorder.get_state())
        feed(resumed, transitions([1, 2, 3]))
    assert episodes_read(tmp_path) == 2
    assert b"torn" not in (tmp_path / "episodes-00000.tfrecord").read_bytes()


@pytest.fixture
def middle_shard(tmp_path):
    record(tmp_path, *(transitions([n, n + 1]) for n in range(3)), shard_bytes=1)
    return tmp_path / "episodes-00001.tfrecord"


@pytest.mark.parametrize(
    ("harm", "word"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: os.truncate(path, 0), "truncated"),
        (lambda path: os.truncate(path, path.stat().st_size - 1), "truncated"),
        (lambda path: path.with_stem("episodes-00000").replace(path), "damaged"),
    ],
)
def test_a_bad_shard_is_named_and_the_others_still_read(middle_shard, harm, word):
    harm(middle_shard)
    recording = Recording(middle_shard.parent)
    with pytest.raises(RecordingError, match=f"{middle_shard.name} is {word}"):
        next(recording.episodes(shards=recording.shards[1:]))
    assert recording.episode_batch(shards=recording.shards[2:]).observations.tolist() == [2]


def test_a_change_to_any_byte_is_noticed(middle_shard):
    data, recording = middle_shard.read_bytes(), Recording(middle_shard.parent)
    for index, byte in enumerate(data):
        middle_shard.write_bytes(data[:index] + bytes([byte ^ 1]) + data[index + 1 :])
        with pytest.raises(RecordingError, match=f"{middle_shard.name} is damaged"):
            recording.episode_batch()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(version=2, shards=None), "version 2.*up to version 1. Upgrade"),
        (lambda d: d.update(format="other"), "does not describe a Drivetrain recording"),
        (lambda d: d.pop("steps"), "recording.json is damaged: no entry for 'steps'"),
        (lambda d: d["shards"][1].update(file="../a"), "outside the folder"),
        (lambda d: d["shards"][1].update(bytes="9"), "whole numbers"),
        (
            lambda d: d["shards"][1].update(episodes=2),
            "with episodes-00001.tfrecord: it lists 2 ep",
        ),
        (
            lambda d: d["shards"][1].update(steps=5),
            "1 episodes of 5 steps, and the shard holds 1 of 1",
        ),
        (lambda d: d["shards"][1].update(bytes=9), "size and checksum"),
        (lambda d: d["shards"][1].update(bytes=10**6), "lists 1,000,000"),
        (lambda d: d["shards"].append(d["shards"][0]), "a shard twice"),
        (lambda d: d["features"]["steps/reward"].update(shape=[3]), "steps/reward has 2 values"),
        (lambda d: d["features"]["steps/reward"].update(shape=[-1]), "not a shape"),
        (lambda d: d["features"]["steps/reward"].update(dtype="float64"), "has 1 values"),
        (lambda d: d["features"]["steps/reward"].update(dtype="V4"), "no dtype 'V4'"),
        (lambda d: d["features"]["steps/discount"].update(shape=[1]), "must be a scalar"),
        (lambda d: d["features"]["steps/is_last"].update(shape=[1]), "one bool"),
        (lambda d: d["steps"].update(action=NOTHING), "no step field holds the feature steps/act"),
        (
            lambda d: (d["steps"].update(action=NOTHING), d["features"].pop("steps/action")),
            "further",
        ),
    ],
)
def test_a_bad_description_is_explained(middle_shard, edit, message):
    path = middle_shard.with_name("recording.json")
    description = json.loads(path.read_text())
    edit(description)
    path.write_text(json.dumps(description))
    with pytest.raises(RecordingError, match=message) as raised:
        Recording(path.parent).episode_batch()
    assert "recording.json" in str(raised.value).splitlines()[0]


def test_folders_that_are_no_recording(tmp_path):
    with pytest.raises(RecordingError, match="no such folder"):
        Recording(tmp_path / "absent")
    with pytest.raises(RecordingError, match=r"has no recording\.json"):
        Recording(tmp_path)
    (tmp_path / "recording.json").write_text('{"format": ')
    with pytest.raises(RecordingError, match=r"recording\.json is damaged"):
        Recording(tmp_path)
    with pytest.raises(RecordingError, match="Cannot write to"):
        record(tmp_path / "recording.json")
