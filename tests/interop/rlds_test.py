import json
import re
import socket
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

from drivetrain.interop.rlds import export_to_rlds, import_from_rlds
from drivetrain.jobs._commands import cli
from drivetrain.recordings.audit import audit
from drivetrain.recordings.errors import RecordingError
from drivetrain.recordings.recording import Recording
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from tests.fakes import assert_same
from tests.interop.datasets import assert_same_recording, check_interruptions, record_mixed
from tests.recordings.samples import VERSION_1, files, record, transitions

FRAMES = np.random.default_rng(0).integers(0, 256, (4, 6, 5, 3), np.uint8)


@pytest.fixture(autouse=True, scope="module")
def _offline():
    """Fails before TFDS can name its bucket, or Python can look up or reach any host."""

    def refuse(*arguments, **more):
        pytest.fail(f"Tried to reach the network: {arguments}")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gcs_utils, "gcs_path", refuse)
        patch.setattr(socket, "getaddrinfo", refuse)
        patch.setattr(socket.socket, "connect", refuse)
        yield


def build(folder, features, file_format="tfrecord", **splits):
    """A dataset that TFDS's own builder writes, with its episodes in the given order."""

    class Robot(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("0.1.0")

        def _info(self):
            described = tfds.features.FeaturesDict(features)
            return tfds.core.DatasetInfo(builder=self, features=described, disable_shuffling=True)

        def _split_generators(self, manager):
            return {name: self._generate_examples(items) for name, items in splits.items()}

        def _generate_examples(self, episodes):
            yield from enumerate(episodes)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.DatasetInfo, "initialize_from_bucket", lambda self: None)
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        Robot(data_dir=folder, file_format=file_format).download_and_prepare(download_config=config)
    return folder


def imported(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        recording = import_from_rlds(*arguments, **options)
    return recording, "\n".join(str(w.message) for w in caught if w.category is UserWarning)


def demonstration(length, *, succeeds, marks_last=True):
    """As robot datasets have it: the last step holds an action, and the only reward."""
    steps = [
        {
            "observation": {"image": FRAMES[t], "state": np.float32([t, -t]), "task": "lift é"},
            "action": {"arm": {"move": np.float32([t + 1, 0.5])}, "gripper": t % 2},
            "reward": float(succeeds and t == length - 1),
            "is_first": t == 0,
            "is_last": marks_last and t == length - 1,
            "is_terminal": succeeds and t == length - 1,
            "language_instruction": "pick it up",
            "language_embedding": np.float32([t, 7]),
            "contacts": np.zeros(t, np.float32),
        }
        for t in range(length)
    ]
    return {"steps": steps, "episode_metadata": {"file_path": "a.npy"}, "success": succeeds}


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    pair = tfds.features.Tensor(shape=(2,), dtype=np.float32)
    step = {
        "observation": {
            "image": tfds.features.Image(encoding_format="png"),
            "state": pair,
            "task": tfds.features.Text(),
        },
        "action": {"arm": {"move": pair}, "gripper": tfds.features.ClassLabel(num_classes=2)},
        "reward": tfds.features.Scalar(np.float32),
        "language_instruction": tfds.features.Text(),
        "language_embedding": pair,
        "contacts": tfds.features.Sequence(np.float32),
    } | dict.fromkeys(("is_first", "is_last", "is_terminal"), np.bool_)
    features = {
        "steps": tfds.features.Dataset(step),
        "episode_metadata": {"file_path": tfds.features.Text()},
        "success": np.bool_,
    }
    train = [demonstration(4, succeeds=True), demonstration(3, succeeds=False, marks_last=False)]
    val = [demonstration(2, succeeds=False), demonstration(1, succeeds=True)]
    return build(tmp_path_factory.mktemp("tfds"), features, train=train, val=val)


def test_tfds_opens_an_export_and_the_way_back_changes_nothing(tmp_path):
    recording = record_mixed(tmp_path / "r")
    export_to_rlds(recording, tmp_path / "rlds")

    episodes = tfds.builder_from_directory(tmp_path / "rlds").as_dataset("train")
    for episode, expected in zip(episodes, recording.rlds_episodes(), strict=True):
        [steps] = episode["steps"].batch(9).as_numpy_iterator()
        assert_same(steps["observation"]["image"], expected.observation["image"])
        assert_same(steps["observation"]["arm joints"]["x"], expected.observation["arm joints"].x)
        for name in ("action", "reward", "discount", "is_first", "is_last", "is_terminal"):
            assert_same(steps[name], getattr(expected, name))

    back, said = imported(tmp_path / "rlds", tmp_path / "back")
    assert not said
    assert_same_recording(back, recording)
    assert files(tmp_path / "back").keys() == {"recording.json", "episodes-00000.tfrecord"}


def test_every_dtype_and_container_of_version_1_comes_back(tmp_path):
    export_to_rlds(VERSION_1, tmp_path / "rlds")
    back, said = imported(tmp_path / "rlds", tmp_path / "back")
    assert not said
    assert_same_recording(back, Recording(VERSION_1))


def test_long_episodes_in_several_shards_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr("drivetrain.interop.rlds.SHARD_BYTES", 1)
    episodes = [transitions(range(start, start + n)) for start, n in enumerate((300, 128, 2))]
    export_to_rlds(record(tmp_path / "r", *episodes), tmp_path / "rlds")
    assert len(files(tmp_path / "rlds", "*.tfrecord*")) == 3
    back = import_from_rlds(tmp_path / "rlds", tmp_path / "back", keep_last_action=True)
    assert_same_recording(back, Recording(tmp_path / "r"))


def test_a_robot_dataset_loses_nothing_unless_a_flag_says_so(robot, tmp_path, capsys):
    flags = []
    for cause, way_on in (
        ("several splits: train (2 episodes), val (2 episodes)", "--split=train+val"),
        ("steps/contacts (its shape varies)", "--drop=steps/contacts,steps/observation/task"),
        ("the last step holds an action and a reward", "--drop_last_action"),
    ):
        assert cli.run(["convert", f"rlds:{robot}", str(tmp_path / "r"), *flags]) == 1
        [line] = capsys.readouterr().err.splitlines()
        assert cause in line
        assert way_on in line
        assert not list(tmp_path.iterdir())
        flags.append(way_on)
    assert cli.run(["convert", f"rlds:{robot}", str(tmp_path / "r"), *flags]) == 0
    [line] = capsys.readouterr().err.splitlines()
    assert f"In 1 episode of {robot}, no action has an observation after it" in line
    recording = Recording(tmp_path / "r")
    found = audit(recording)
    assert (found.problems, found.lengths.tolist()) == ([], [3, 2, 1])
    assert found.terminated.tolist() == [True, False, False]
    assert recording.data_spec.action["gripper"] == BoundedArraySpec((), np.int64, 0, 1)
    first = next(recording.rlds_episodes())
    state = np.float32([[0, 0], [1, -1], [2, -2], [3, -3]])
    assert_same(first.observation, {"image": FRAMES, "state": state})
    assert first.action["arm"]["move"][:, 0].tolist() == [1, 2, 3, 0]
    assert first.policy_info["language_embedding"][:3].tolist() == [[0, 7], [1, 7], [2, 7]]
    assert first.policy_info["language_instruction"][:3].tolist() == ["pick it up"] * 3
    of_episode = first.policy_info["per_episode"]
    assert of_episode["episode_metadata"]["file_path"][:3].tolist() == ["a.npy"] * 3
    assert of_episode["success"][:3].tolist() == [True] * 3
    assert first.discount.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": ["steps/contact"]}, "--drop names steps/contact, but"),
        ({"keep_last_action": True, "drop_last_action": True}, "only one of"),
    ],
)
def test_options_that_cannot_be_followed_are_refused(robot, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        import_from_rlds(robot, tmp_path / "r", split="val", **options)


def test_invalid_episodes_are_counted_and_a_last_step_must_hold_nothing_new(tmp_path):
    def episode(start, invalid=False, **last):
        step = {"observation": start, "action": 1, "reward": 1, "is_last": False, "goal": 5}
        final = step | {"action": 0, "reward": 0, "is_last": True} | last
        return {"steps": [step, final], "invalid": invalid}

    step = dict.fromkeys(("observation", "action", "reward", "goal"), np.int32)
    features = {"steps": tfds.features.Dataset(step | {"is_last": np.bool_}), "invalid": np.bool_}
    episodes = [episode(0), episode(1, True, action=1), episode(2, goal=0), episode(3, True)]
    episodes += [episode(4, goal=6), episode(5, is_last=False)]
    source = build(tmp_path / "tfds", features, train=episodes)
    recording, said = imported(source, tmp_path / "r", split="train[:4]")
    assert recording.episode_batch().observations.tolist() == [0, 2]
    assert (
        said == f"In 2 episodes of {source}, the flag invalid is set, so the episode is left out."
    )
    for split, message in {
        "train[3:4]": "every episode .* invalid",
        "train[4:5]": "last step holds new values",
        "train[5:]": "last step is not marked is_last",
    }.items():
        with pytest.raises(ValueError, match=message):
            import_from_rlds(source, tmp_path / "other", split=split)


def test_the_command_keeps_text_and_last_actions_of_one_split(robot, tmp_path, capsys):
    flags = "--split=val", "--keep_text", "--keep_last_action", "--drop=steps/contacts"
    assert cli.run(["convert", f"rlds:{robot}", str(tmp_path / "r"), *flags]) == 0
    out, err = capsys.readouterr()
    assert "episodes: 2, steps: 3" in out
    assert not err
    failure, success = Recording(tmp_path / "r").rlds_episodes()
    assert_same(failure.observation["image"], FRAMES[[0, 1, 1]])
    assert failure.observation["task"].tolist() == ["lift é"] * 3
    assert failure.policy_info["language_instruction"][0] == "pick it up"
    assert (failure.reward.tolist(), failure.discount.tolist()) == ([0, 0, 0], [1, 1, 0])
    assert (success.reward.tolist(), success.discount.tolist()) == ([1, 0], [0, 0])

    assert cli.run(["convert", str(tmp_path / "r"), f"rlds:{tmp_path / 'out'}"]) == 0
    assert tfds.builder_from_directory(tmp_path / "out").info.splits["train"].num_examples == 2


def test_odd_episodes_are_audited_or_refused(tmp_path):
    def episode(observations, first=(0,), terminal=()):
        steps = [
            {"observation": x, "action": 0, "discount": 1.0}
            | {"is_first": t in first, "is_terminal": t in terminal}
            for t, x in enumerate(observations)
        ]
        return {"steps": steps}

    step = {"observation": np.float32, "action": np.int32, "discount": np.float32}
    step |= {"is_first": np.bool_, "is_terminal": np.bool_}
    source = build(
        tmp_path / "tfds",
        {"steps": tfds.features.Sequence(step)},
        odd=[episode([]), episode([1, np.nan, 3], terminal=[2])],
        joined=[episode([1, 2]), episode([1, 2, 3, 4], first=[0, 2])],
    )
    with pytest.raises(ValueError, match=r"have no reward.*--missing_reward=0"):
        import_from_rlds(source, tmp_path / "odd", split="odd")
    recording, said = imported(source, tmp_path / "odd", split="odd", missing_reward=-1)
    assert "step 1: observation holds nan" in said
    assert recording.episode_batch().rewards.tolist() == [-1, -1]
    assert "discount before a terminal step is not 0" in said
    assert "so the episode is left out" in said
    assert recording.data_spec.reward == ArraySpec((), np.float32)
    assert [steps.discount.tolist() for steps in recording.rlds_episodes()] == [[1, 0, 0]]

    with pytest.raises(ValueError, match=r"episode 1 of .*, is_first is true at step 2 of 4"):
        import_from_rlds(source, tmp_path / "joined", split="joined", missing_reward=0)
    assert not (tmp_path / "joined").exists()
    with pytest.raises(ValueError, match=r"split 'test'\. Its splits are: odd, joined"):
        import_from_rlds(source, tmp_path / "test", split="test")


def test_a_damaged_dataset_leaves_no_recording(tmp_path):
    source = tmp_path / "rlds"
    export_to_rlds(record(tmp_path / "r", transitions([1, 2]), transitions([3, 4])), source)
    [shard] = source.glob("*.tfrecord*")
    whole = shard.read_bytes()
    for kept in (whole[:-9], whole[: len(whole) // 2]):  # Within an episode, and between two.
        shard.write_bytes(kept)
        with pytest.raises(ValueError, match="Cannot read the episodes of"):
            import_from_rlds(source, tmp_path / "back")
    shard.unlink()
    with pytest.raises(FileNotFoundError, match=f"{shard.name} is missing"):
        import_from_rlds(source, tmp_path / "back")
    (source / "dataset_info.json").write_text(json.dumps([]))
    with pytest.raises(ValueError, match="TFDS cannot open"):
        import_from_rlds(source, tmp_path / "back")
    assert not (tmp_path / "back").exists()


def test_a_failed_export_leaves_nothing_and_overwrites_nothing(tmp_path):
    folder = record(tmp_path / "r", transitions([1, 2]), transitions([3, 4]), shard_bytes=1)
    with pytest.raises(FileExistsError, match="not an empty folder"):
        export_to_rlds(folder, folder)
    (folder / "episodes-00001.tfrecord").unlink()
    with pytest.raises(RecordingError, match="is missing"):
        export_to_rlds(folder, tmp_path / "rlds")
    with pytest.raises(ValueError, match="no episode"):
        export_to_rlds(record(tmp_path / "empty"), tmp_path / "rlds")
    assert not (tmp_path / "rlds").exists()


@pytest.mark.parametrize("exports", [True, False])
def test_a_conversion_survives_a_full_disk_and_a_kill(tmp_path, monkeypatch, capsys, exports):
    recording = record_mixed(tmp_path / "r")
    export_to_rlds(recording, tmp_path / "rlds")
    out = tmp_path / "out"
    arguments = (
        (tmp_path / "r", f"rlds:{out}/a") if exports else (f"rlds:{tmp_path}/rlds", out / "a")
    )
    check_interruptions(arguments, out, "a", [20_000], monkeypatch, capsys)
    back = import_from_rlds(out / "a", tmp_path / "back") if exports else Recording(out / "a")
    assert_same_recording(back, recording)


def test_the_pages_examples_give_back_the_same_shards(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "datasets.md").read_text(encoding="utf-8")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.chdir(tmp_path)
    assert cli.run(["collect", "CartPole-v1", "--episodes=2", "--root_dir=cartpole"]) == 0
    capsys.readouterr()
    for code in re.findall(r"(?s)```py\n(.*?)```", page):
        exec(code, {})
    returns = Recording("cartpole").episode_batch().returns.tolist()
    assert list(map(float, capsys.readouterr().out.split())) == returns
    for name in ("cartpole_again", "cartpole_back"):
        assert files(tmp_path / name, "*.tfrecord") == files(tmp_path / "cartpole", "*.tfrecord")


def test_only_a_local_dataset_is_a_source(tmp_path):
    with pytest.raises(FileNotFoundError, match="not a local folder"):
        import_from_rlds("robot/0.1.0", tmp_path / "r")
    with pytest.raises(FileNotFoundError, match=r"no dataset_info\.json"):
        import_from_rlds(tmp_path, tmp_path / "r")


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(ModuleNotFoundError, match='pip install "tensorflow-datasets"'):
        export_to_rlds(VERSION_1, tmp_path / "rlds")


def test_ends_that_contradict_is_terminal_are_named(tmp_path):
    def episode(discounts, terminal=()):
        steps = [
            {"observation": t, "action": 0, "discount": discount, "is_terminal": t in terminal}
            for t, discount in enumerate(discounts)
        ]
        return {"steps": steps}

    step = dict.fromkeys(("observation", "action", "discount"), np.int32)
    features = {"steps": tfds.features.Dataset(step | {"is_terminal": np.bool_})}
    episodes = [episode([1, 0, 0]), episode([1, 1, 0], [0]), episode([1, 0, 0], [2])]
    source = build(tmp_path / "tfds", features, train=episodes)
    recording, said = imported(source, tmp_path / "r", missing_reward=0)
    assert audit(recording).terminated.tolist() == [True, False, True]
    assert f"1 episode of {source}, the last action has a discount of 0, though" in said
    assert f"1 episode of {source}, the first step is terminal" in said
    _, said = imported(source, tmp_path / "kept", keep_last_action=True, missing_reward=0)
    assert f"2 episodes of {source}, the last action has a discount of 0, though" in said


def test_images_of_varying_size_are_refused_by_name(tmp_path, monkeypatch):
    def episode(*sizes):
        return {"steps": [{"observation": FRAMES[0, :size], "action": 0} for size in sizes]}

    monkeypatch.setattr("drivetrain.interop._datasets.rlds_folder._CHUNK", 2)
    step = {"observation": tfds.features.Image(), "action": np.int32}
    episodes = [episode(2, 3), episode(2, 2, 3), episode(2, 2), episode(3, 3)]
    source = build(tmp_path / "tfds", {"steps": tfds.features.Dataset(step)}, train=episodes)
    for split, message in {
        "train[:1]": "images of steps/observation change size",
        "train[1:2]": "images of steps/observation change size",
        "train[2:]": r"episode 1 .* observation has the shape \[2, 3, 5, 3\], not \[2, 2, 5, 3\]",
    }.items():
        with pytest.raises(ValueError, match=message):
            import_from_rlds(source, tmp_path / "r", split=split, missing_reward=0)
    assert not (tmp_path / "r").exists()


def test_array_record_files_are_refused(tmp_path):
    features = {"steps": tfds.features.Dataset({"observation": np.int32, "action": np.int32})}
    episodes = [{"steps": [{"observation": 1, "action": 0}] * 2}]
    source = build(tmp_path / "tfds", features, file_format="array_record", train=episodes)
    with pytest.raises(ValueError, match="stored as array_record; only tfrecord"):
        import_from_rlds(source, tmp_path / "r")


def test_the_command_expands_the_tilde_that_a_shell_leaves(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    record("r", transitions([1, 2]))
    assert cli.run(["convert", "r", "rlds:~/data"]) == 0
    assert (tmp_path / "home" / "data" / "dataset_info.json").is_file()
