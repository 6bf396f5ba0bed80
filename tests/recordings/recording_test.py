import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from drivetrain.recordings.errors import RecordingError
from drivetrain.recordings.recording import Recording
from drivetrain.specs import nest
from tests.fakes import F, L, M, assert_same
from tests.recordings import samples
from tests.recordings.samples import Pose, files, record, record_varied, transitions, varied


def stacked(*times):
    return nest.stack([varied(t) for t in times])


@pytest.mark.parametrize("source", [record_varied, lambda _: samples.VERSION_1], ids=["new", "v1"])
def test_every_dtype_and_nest_comes_back(tmp_path, source):
    recording = Recording(source(tmp_path), named_tuples=[Pose])
    batch = recording.episode_batch()
    assert recording.data_spec == samples.VARIED_SPEC
    assert recording.data_spec.action.name == "force"
    assert_same(batch.observations, stacked(0, 1, 3))
    assert_same(batch.last_observations, stacked(2, 4))
    assert list(batch.observations["strings"]) == ["text", "bytes", "mixed"]
    assert_same(batch.actions, np.float32([[0.5, 2]] * 3))
    assert_same(batch.agent_infos, {"log_probability": np.float32([-0.25] * 3)})
    assert_same(batch.discounts, np.float32([0.5, 0, 1]))
    assert batch.returns.tolist() == [3, 1.5]


def test_todays_writer_still_writes_version_1(tmp_path):
    assert files(record_varied(tmp_path), "*.tfrecord") == files(samples.VERSION_1, "*.tfrecord")


def test_named_tuples_keep_their_names_without_their_class():
    first, second = (Recording(samples.VERSION_1).data_spec.observation["complex"] for _ in "12")
    assert (type(first).__name__, first._fields) == ("Pose", ("x", "y"))
    assert type(first) is type(second)


def test_the_manuals_plain_tf_data_reads_every_dtype_without_drivetrain(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "recordings.md").read_text(encoding="utf-8")
    example = re.search(r"(?s)### Without Drivetrain\s+```python\n(.*?)```", page)[1]
    record_varied(tmp_path / "cartpole")
    with (tmp_path / "cartpole" / "episodes-00001.tfrecord").open("ab") as file:
        file.write(b"as a killed writer leaves it")
    script = f"""import sys; sys.modules["drivetrain"] = None\n{example}
first = next(iter(episodes))
for key in "integers/7", "strings/text", "complex/x", "others/0":
    print(ascii(first["steps/observation/" + key].numpy().tolist()))"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    expected = stacked(0, 1, 2)
    leaves = expected["integers"][7], np.char.encode(expected["strings"]["text"], "utf-8")
    leaves += expected["complex"].x, expected["others"][0]
    assert done.stdout.splitlines() == ["[3, 1]", *(ascii(x.tolist()) for x in leaves)], done.stderr


def test_windows_are_padded_and_masked(tmp_path):
    record(tmp_path, transitions(range(1, 9)), transitions([50, 51], last_discount=1))
    full, rest = Recording(tmp_path).windows(3, stride=3, batch_size=3).as_numpy_iterator()
    assert full.trajectory.observation.tolist() == [[1, 2, 3], [4, 5, 6], [7, 0, 0]]
    assert full.next_observation.tolist() == [[2, 3, 4], [5, 6, 7], [8, 0, 0]]
    assert full.mask.tolist() == [[1, 1, 1], [1, 1, 1], [1, 0, 0]]
    assert full.trajectory.step_type[:, 0].tolist() == [F, M, M]
    assert full.trajectory.next_step_type[:, 0].tolist() == [M, M, L]
    assert full.trajectory.discount.tolist() == [[1, 1, 1], [1, 1, 1], [0, 0, 0]]
    assert rest.trajectory.observation.tolist() == [[50, 0, 0]]
    assert rest.trajectory.discount.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize(
    ("length", "stride", "expected"),
    [
        (3, 1, [[1, 2, 3], [2, 3, 4]]),
        (3, 2, [[1, 2, 3], [3, 4, 0]]),
        (2, None, [[1, 2], [3, 4]]),
        (1, 2, [[1], [3]]),
        (5, 1, [[1, 2, 3, 4, 0]]),
    ],
)
def test_strides(tmp_path, length, stride, expected):
    recording = Recording(record(tmp_path, transitions(range(1, 6))))
    [window] = recording.windows(length, stride=stride, batch_size=9).as_numpy_iterator()
    assert window.trajectory.observation.tolist() == expected


def test_a_long_episode_gives_each_window_once(tmp_path):
    recording = Recording(record(tmp_path, transitions(range(201))))
    [window] = recording.windows(100, stride=1, batch_size=999).as_numpy_iterator()
    assert window.trajectory.observation.tolist() == [list(range(n, n + 100)) for n in range(101)]


def test_windows_hold_every_dtype():
    [window] = Recording(samples.VERSION_1).windows(2, batch_size=2)
    observation = window.next_observation
    assert observation["strings"]["mixed"][1].numpy().tolist() == [
        [b"a\0" * 4, "üüüü".encode()],
        [b"", b""],
    ]
    assert_same(observation["integers"][7][0].numpy(), stacked(1, 2)["integers"][7])
    assert observation["others"][4].dtype == tf.bfloat16


def test_a_seed_fixes_the_shuffling(tmp_path):
    episodes = (transitions([n, n]) for n in range(30))
    recording = Recording(record(tmp_path, *episodes, shard_bytes=1000))

    def two_passes(seed):
        dataset = recording.windows(1, batch_size=30, shuffle_buffer=4, seed=seed).repeat(2)
        return [window.trajectory.observation[:, 0].numpy().tolist() for window in dataset]

    first, second = two_passes(0)
    assert sorted(first) == sorted(second) == list(range(30))
    assert first != second
    assert two_passes(0) == [first, second] != two_passes(1)


def test_windows_name_a_bad_shard(tmp_path):
    recording = Recording(record(tmp_path, transitions([0, 1])))
    shard = tmp_path / "episodes-00000.tfrecord"
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(tf.errors.OpError, match=f"{shard.name} is damaged"):
        list(recording.windows(2, batch_size=1))
    shard.unlink()
    with pytest.raises(RecordingError, match=f"{shard.name} is missing"):
        recording.windows(2, batch_size=1)
    with pytest.raises(ValueError, match="stride must be an integer of at least 1"):
        recording.windows(2, batch_size=1, stride=0)
