import sys

import minari
import numpy as np
import pytest

from drivetrain.interop.minari_export import export_to_minari
from drivetrain.recordings.errors import RecordingError
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec, sample_spec_nest
from tests.fakes import INTEGER, assert_same
from tests.interop.datasets import check_interruptions, record_mixed
from tests.recordings.samples import Pose, data_spec, record, transitions

FLOAT = ArraySpec((), np.float32)


@pytest.fixture(autouse=True)
def _own_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


@pytest.mark.filterwarnings("error")
def test_minari_loads_equal_data(tmp_path):
    spec = {
        "image": BoundedArraySpec((48, 48, 3), np.uint8, 0, 255),
        "pose": Pose(ArraySpec((2,), np.float64), [ArraySpec((3,), bool), INTEGER]),
    }
    rng = np.random.default_rng(0)
    seen = [sample_spec_nest(spec, rng) for _ in range(5)]
    ended = transitions(seen[:3], action=7, info={"value": 0.5}, reward=0.1, discount=0.9)
    truncated = transitions(seen[3:], info={"value": 2}, last_discount=1)
    record(tmp_path / "r", ended, truncated, spec=data_spec(spec, info={"value": FLOAT}))

    export_to_minari(tmp_path / "r", "test/noise-v0", description="Noise.")
    dataset = minari.load_dataset("test/noise-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (2, 3)
    assert dataset.storage.metadata["description"] == "Noise."
    assert dataset.action_space.n == 1001
    first, second = dataset.iterate_episodes()
    for episode, expected in ((first, nest.stack(seen[:3])), (second, nest.stack(seen[3:]))):
        x, y = expected["pose"]
        assert_same(episode.observations, expected | {"pose": (x, tuple(y))})
    assert_same(first.actions, np.int32([7, 7]))
    assert_same(first.rewards, np.float32([0.1, 0.1]))
    infos = {
        "discount": np.float32([0.9, 0, 0]),
        "policy_info": {"value": np.float32([0.5, 0.5, 0])},
    }
    assert_same(first.infos, infos)
    assert (first.terminations.tolist(), first.truncations.tolist()) == ([0, 1], [0, 0])
    assert (second.terminations.tolist(), second.truncations.tolist()) == ([0], [1])


def test_the_environment_can_be_recovered(tmp_path):
    spec = data_spec(ArraySpec((4,), np.float32), BoundedArraySpec((), np.int64, 0, 1))
    record(tmp_path / "r", transitions(np.eye(4)), spec=spec)
    dataset = export_to_minari(tmp_path / "r", "cartpole/random-v0", env="CartPole-v1")
    assert dataset.recover_environment().spec.id == "CartPole-v1"


def test_an_existing_dataset_is_kept(tmp_path):
    export_to_minari(record(tmp_path / "a", transitions([1, 2])), "taken-v0")
    with pytest.raises(FileExistsError, match="taken-v0"):
        export_to_minari(record(tmp_path / "b", transitions([3, 4])), "taken-v0")
    assert minari.load_dataset("taken-v0")[0].observations.tolist() == [1, 2]


def test_a_damaged_recording_leaves_no_dataset(tmp_path):
    record(tmp_path / "r", transitions([1, 2]), transitions([3, 4]), shard_bytes=1)
    (tmp_path / "r" / "episodes-00001.tfrecord").unlink()
    with pytest.raises(RecordingError, match=r"00001\.tfrecord is missing"):
        export_to_minari(tmp_path / "r", "half-v0")
    assert list((tmp_path / "minari").iterdir()) == []


@pytest.mark.filterwarnings("error")
def test_an_export_survives_a_full_disk_and_a_kill(tmp_path, monkeypatch, capsys):
    record_mixed(tmp_path / "r")
    arguments, limits = (tmp_path / "r", "minari:a/b/mine-v0"), [100, 30_000, 150_000]
    check_interruptions(arguments, tmp_path / "minari", "a/b/mine-v0", limits, monkeypatch, capsys)
    assert list(minari.list_local_datasets()) == ["a/b/mine-v0"]
    assert minari.namespace.list_local_namespaces() == ["a", "a/b"]
    dataset = minari.load_dataset("a/b/mine-v0")
    assert [len(episode) for episode in dataset] == [3, 3, 1, 1]


@pytest.mark.parametrize(
    ("spec", "dataset_id", "message"),
    [
        (data_spec(reward={"a": FLOAT}), "a-v0", "one array of rewards"),
        (data_spec({"a/b": FLOAT}), "a-v0", "observation has the key 'a/b'"),
        (data_spec(info=ArraySpec((), str)), "a-v0", "policy_info is"),
        (data_spec(), "not an id", "not an id"),
    ],
)
def test_what_minari_cannot_hold_is_refused(tmp_path, spec, dataset_id, message):
    with pytest.raises(ValueError, match=message):
        export_to_minari(record(tmp_path / "r", spec=spec), dataset_id)


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "minari\[hdf5\]" "pillow"'):
        export_to_minari(tmp_path, "a-v0")
