import numpy as np
import pytest

from drivetrain.jobs._commands import cli
from drivetrain.recordings._format import features
from drivetrain.recordings._format.layout import Layout
from drivetrain.recordings._format.shard_writer import ShardWriter
from drivetrain.recordings.recording import Recording
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from tests.recordings.samples import data_spec, record, record_varied, transitions

SPEC = data_spec(BoundedArraySpec((), np.float32, 0, np.inf))


@pytest.fixture
def inspect(capsys):
    def run(*arguments):
        status = cli.run(["inspect", *map(str, arguments)])
        printed = capsys.readouterr()
        return status, [" ".join(line.split()) for line in (printed.out + printed.err).splitlines()]

    return run


def test_a_sound_recording(tmp_path, inspect):
    truncated = transitions([0, 1, np.inf, 3], reward=2, last_discount=1)
    status, lines = inspect(record(tmp_path, transitions([0, 1]), truncated, spec=SPEC))
    assert status == 0
    assert lines[0] == f"Auditing {tmp_path}..."
    assert lines[2:] == [
        "episodes 2: 1 terminated, 1 truncated",
        "steps 4",
        "length mean 2, std 1, min 1, median 2, max 3",
        "return mean 3.5, std 2.5, min 1, median 3.5, max 6",
        "observation float32 [], within 0.0 to inf",
        "action int32 [], within 0 to 1000",
        "reward float32 []",
        "",
        "No problems.",
    ]


def test_empty_varied_and_nested_recordings_are_sound(tmp_path, inspect):
    assert inspect(record(tmp_path / "empty"))[0] == 0
    assert inspect(record_varied(tmp_path / "varied"))[0] == 0
    spec = data_spec(
        action=BoundedArraySpec((), np.int32, 1, 2), reward={"a": ArraySpec((2,), np.float32)}
    )
    status, lines = inspect(
        record(tmp_path / "r", transitions([0, 1, 2], reward={"a": [1, -2]}), spec=spec)
    )
    assert status == 0
    assert "return['a'][1] mean -4, std 0, min -4, median -4, max -4" in lines


@pytest.mark.parametrize(
    ("observations", "options", "kind", "message"),
    [
        ([0, 1, -2], {}, "bounds", "step 2: observation holds -2.0"),
        ([0, 1], {"action": 1001}, "bounds", "step 0: action holds 1001"),
        ([0, np.nan, 2], {}, "not finite", "step 1: observation holds nan"),
        ([0, 1], {"reward": np.inf}, "not finite", "step 0: reward holds inf"),
        ([0, 1, 2], {"discount": 1.5}, "discount", "step 0: discount holds 1.5"),
        ([0, 1, 2], {"last_discount": np.nan}, "discount", "step 1: discount holds nan"),
    ],
)
def test_bad_values_are_found(tmp_path, inspect, observations, options, kind, message):
    bad = transitions(observations, **options)
    status, lines = inspect(
        record(tmp_path, transitions([0, 1]), bad, bad, spec=SPEC, shard_bytes=1)
    )
    assert status == 1
    assert lines[-2].startswith(f"{kind} (2 episodes): episode 1, {message}")
    assert lines[-1] == f"drivetrain: {tmp_path} has 1 problem."


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s._replace(is_first=np.bool_([0, 0, 0])), "step 0: is_first holds False"),
        (lambda s: s._replace(is_first=np.bool_([1, 1, 0])), "step 1: is_first holds True"),
        (lambda s: s._replace(is_last=np.bool_([0, 1, 1])), "step 1: is_last holds True"),
        (lambda s: s._replace(is_last=np.bool_([0, 0, 0])), "step 2: is_last holds False"),
        (lambda s: s._replace(is_terminal=np.bool_([0, 0, 0])), "step 2: is_terminal holds False"),
        (lambda s: s._replace(discount=np.ones(3)), "step 2: is_terminal holds True"),
        (lambda s: nest.map_structure(lambda x: x[:1], s), "step 0: the episode has no action"),
    ],
)
def test_another_writers_mistakes_are_found(tmp_path, inspect, edit, message):
    [steps] = Recording(record(tmp_path / "good", transitions([0, 1, 2]))).rlds_episodes()
    layout, steps = Layout.of(data_spec()), edit(steps)
    writer = ShardWriter(tmp_path / "bad", layout, 1)
    writer.create()
    writer.append(features.encode(layout.features, nest.flatten(steps)), steps.length)
    writer.commit()
    status, lines = inspect(tmp_path / "bad")
    assert status == 1
    assert f"(1 episode): episode 0, {message}" in lines[-2]


def test_each_bad_shard_is_named_and_the_rest_is_audited(tmp_path, inspect):
    record(tmp_path, *[transitions([0, 1], action=-1)] * 4, shard_bytes=1)
    missing, truncated, damaged, _ = sorted(tmp_path.glob("*.tfrecord"))
    missing.unlink()
    truncated.write_bytes(b"")
    damaged.write_bytes(damaged.read_bytes()[::-1])
    status, lines = inspect(tmp_path)
    assert status == 1
    assert "episodes 4: 1 terminated, 0 truncated, 3 unreadable" in lines
    expected = (
        f"{missing} is missing",
        f"{truncated} is truncated",
        f"{damaged} is damaged",
        "episode 3,",
    )
    for line, text in zip(lines[-5:-1], expected, strict=True):
        assert text in line


def test_mistakes_take_one_line(tmp_path, inspect):
    assert inspect() == (1, ["drivetrain: inspect takes one recording's folder; got none."])
    assert inspect(tmp_path) == (
        1,
        [f"drivetrain: {tmp_path} is not a recording: it has no recording.json."],
    )
