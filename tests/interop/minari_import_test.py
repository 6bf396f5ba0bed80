import importlib.util
import json
import sys
import types
import warnings

import gymnasium
import minari
import numpy as np
import optree
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from drivetrain.environments._gymnasium.spaces import spec_from_space
from drivetrain.interop.minari_export import export_to_minari
from drivetrain.interop.minari_import import import_from_minari
from drivetrain.jobs._commands import cli
from drivetrain.recordings.recording import Recording
from tests.fakes import assert_same
from tests.interop.datasets import assert_same_recording, check_interruptions, record_mixed
from tests.recordings.samples import data_spec, files, record, transitions

pytestmark = pytest.mark.filterwarnings("ignore:.* is (set to )?None")

NUMBERS = {
    "bits": spaces.MultiBinary(3),
    "dice": spaces.MultiDiscrete([6, 6], np.int32, start=[1, 1]),
    "cell": spaces.Box(0, 4, (2,), np.int64),
    "pair": spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-np.inf, 9, (2,), np.float64)]),
    "image": spaces.Box(0, 255, (32, 32, 3), np.uint8),
}


class Sampler(gymnasium.Env):
    """Its episodes last 1, 2, 3... steps. Those of odd length terminate."""

    def __init__(self, first_reward=1.0, **more):
        self.observation_space = spaces.Dict(NUMBERS | more, seed=0)
        self.action_space = spaces.Box(-2, 2, (2,), np.int64, seed=0)
        self.length, self.first_reward = 0, first_reward

    def reset(self, *, seed=None, options=None):
        self.length, self.time = self.length + 1, 0
        return self.observation_space.sample(), {"time": 0}

    def step(self, action):
        self.time += 1
        ends, odd = self.time == self.length, self.length % 2 == 1
        reward = self.first_reward if self.length == 1 else 0.1
        seen = self.observation_space.sample()
        return seen, reward, ends and odd, ends and not odd, {"time": self.time}


@pytest.fixture(autouse=True)
def _own_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def collect(monkeypatch):
    """Plays three episodes into Minari's `DataCollector`, which wants JAX only for `tree_map`."""
    if importlib.util.find_spec("jax") is None:
        monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(tree_util=optree))
        monkeypatch.setitem(sys.modules, "jax.tree_util", optree)

    def play(env, dataset_id, **options):
        collector = minari.DataCollector(env, **options)
        collector.action_space.seed(0)
        for seed in range(3):
            collector.reset(seed=seed)
            while not any(collector.step(collector.action_space.sample())[2:4]):
                pass
        dataset = collector.create_dataset(dataset_id)
        collector.close()
        return dataset

    return play


def imported(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        recording = import_from_minari(*arguments, **options)
    return recording, "\n".join(str(w.message) for w in caught if w.category is UserWarning)


def from_buffers(*episodes):
    """Each episode is its observations and its terminations."""
    buffers = [
        EpisodeBuffer(
            observations=np.array(observations),
            actions=np.ones(len(ends), np.int64),
            rewards=np.arange(len(ends)) + 1.0,
            terminations=np.array(ends, bool),
            truncations=np.zeros(len(ends), bool),
        )
        for observations, ends in episodes
    ]
    minari.create_dataset_from_buffers(
        "made-v0",
        buffers,
        observation_space=spaces.Box(-np.inf, 9, (), np.float32),
        action_space=spaces.Discrete(2),
    )
    return "made-v0"


def test_the_way_there_and_back_changes_nothing():
    recording = record_mixed("r")
    export_to_minari(recording, "mixed-v0")
    back, said = imported("mixed-v0", "back")
    assert not said
    assert_same_recording(back, recording)


def test_an_export_without_our_description_keeps_its_discounts_and_infos(tmp_path):
    recording = record_mixed("r")
    path = export_to_minari("r", "mixed-v0").storage.data_path / "metadata.json"
    metadata = json.loads(path.read_text())
    del metadata["drivetrain"]
    path.write_text(json.dumps(metadata))
    back, said = imported("mixed-v0", "back")
    assert not said
    for one, other in zip(back.rlds_episodes(), recording.rlds_episodes(), strict=True):
        assert_same((one.discount, one.reward), (other.discount, other.reward))
        assert_same(one.policy_info["_index_1"], other.policy_info[1])


# HDF5 stores the first episode's rewards as integers, and the others' as floats.
@pytest.mark.parametrize(("data_format", "reward"), [("hdf5", 1), ("arrow", 1.0)])
def test_what_the_data_collector_wrote_imports_and_keeps_its_spaces(collect, data_format, reward):
    env = Sampler(reward, mission=spaces.Text(5))
    source = collect(env, "sampler-v0", record_infos=True, data_format=data_format)
    with pytest.raises(ValueError, match=r"\(text\).* pass --drop=observations/mission$"):
        import_from_minari("sampler-v0", "r")
    recording, said = imported("sampler-v0", "r", drop=["observations/mission"])
    assert not said
    *_, info = (steps.policy_info for steps in recording.rlds_episodes())
    assert info["time"][:-1].tolist() == [1, 2, 3]
    assert info["per_episode"]["reset_infos"]["time"][:-1].tolist() == [0] * 3
    assert info["per_episode"]["seed"][:-1].tolist() == [2] * 3
    discounts = [steps.discount[:-1].tolist() for steps in recording.rlds_episodes()]
    assert discounts == [[0], [1, 1], [1, 1, 0]]

    again = export_to_minari(recording, "again-v0")
    assert again.observation_space == spaces.Dict(NUMBERS)
    assert again.action_space == env.action_space
    for one, other in zip(again, source, strict=True):
        del other.observations["mission"]
        for name in ("observations", "actions", "rewards", "terminations", "truncations"):
            np.testing.assert_equal(getattr(one, name), getattr(other, name))


def test_the_command_goes_both_ways_and_keeps_the_environment(collect, capsys):
    source = collect(gymnasium.make("CartPole-v1"), "cartpole/random-v0")
    assert cli.run(["convert", "minari:cartpole/random-v0", "r"]) == 0
    assert f"episodes: 3, steps: {source.total_steps}" in capsys.readouterr().out
    assert cli.run(["convert", "r", "minari:again-v0"]) == 0
    again = minari.load_dataset("again-v0")
    assert again.recover_environment().spec.id == "CartPole-v1"
    assert again.observation_space == source.observation_space
    assert_same(again[2].observations, source[2].observations)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["r"], "takes a source and a target"),
        (["r", "s"], "must be a recording's folder, and the other rlds:"),
        (["r", "rlds:"], "needs a folder"),
        (["minari:a-v0", "s", "--split=train"], "--split does not apply from minari"),
        (["minari:a-v0", "s"], "nothing is downloaded"),
        (["r", "minari:a"], "needs a version, as in a-v0"),
        (["r", "minari:a-v0", "--env=Absent-v0"], "Cannot make --env Absent-v0"),
    ],
)
def test_the_command_names_a_mistake_in_one_line(arguments, message, capsys):
    record("r", transitions([1, 2]))
    assert cli.run(["convert", *arguments]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_recording_of_an_environment_gets_that_environments_spaces():
    env = Sampler()
    spec = data_spec(*(spec_from_space(s, "x") for s in (env.observation_space, env.action_space)))
    seen = [env.observation_space.sample() for _ in range(2)]
    record("r", transitions(seen, action=[1, 2]), spec=spec)
    both = {"observation_space": env.observation_space, "action_space": env.action_space}
    for name, options in {"env-v0": {"env": env}, "spaces-v0": both}.items():
        dataset = export_to_minari("r", name, **options)
        assert (dataset.observation_space, dataset.action_space) == tuple(both.values())
    guessed = export_to_minari("r", "guessed-v0").observation_space
    assert guessed == env.observation_space
    with pytest.raises(ValueError, match=r"action_space is Discrete\(2\), which does not fit"):
        export_to_minari("r", "wrong-v0", action_space=spaces.Discrete(2))
    with pytest.raises(ValueError, match=r"observation_space of env is Box.*Leave out --env"):
        export_to_minari("r", "other-v0", env="CartPole-v1")


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 5, (2,), np.int64),
        spaces.Box(0, 5, (), np.int32),
        spaces.Box(0, 1, (2,), np.int8),
        spaces.MultiDiscrete([2, 2], np.int8),
        spaces.MultiDiscrete([3, 4], start=[-1, 2]),
        spaces.MultiBinary(2),
        spaces.Discrete(3, start=-1),
    ],
    ids=str,
)
def test_integer_spaces_keep_their_kind_with_no_environment_at_hand(space):
    spec, value = data_spec(*[spec_from_space(space, "x")] * 2), space.sample()
    record("r", transitions([value, value], action=value), spec=spec)
    dataset = export_to_minari("r", "kinds-v0")
    assert dataset.observation_space == dataset.action_space == space


def test_a_missing_final_observation_needs_a_choice():
    source = from_buffers(([1.0, 2.0, 3.0], [0, 0, 1]))
    with pytest.raises(ValueError, match=r"--keep_last_action .* or --drop_last_action"):
        import_from_minari(source, "dropped")
    recording = import_from_minari(source, "dropped", drop_last_action=True)
    [steps] = recording.rlds_episodes()
    assert (steps.reward.tolist(), steps.is_terminal.any()) == ([1, 2, 0], False)
    recording, said = imported(source, "kept", keep_last_action=True)
    [steps] = recording.rlds_episodes()
    assert (steps.observation.tolist(), steps.reward.tolist()) == ([1, 2, 3, 3], [1, 2, 3, 0])
    assert (steps.is_terminal[-1], said) == (True, "")


def test_values_that_their_space_does_not_hold_are_kept_and_audited():
    recording, said = imported(from_buffers(([1.0, 2.0], [1]), ([0.1, -1e300, 10], [1, 0])), "r")
    _, second = recording.rlds_episodes()
    assert second.observation.tolist() == [0.1, -1e300, 10]
    assert second.discount.tolist() == [0, 1, 0]
    assert "episode 1, step 2: observation holds 10.0, outside" in said
    assert "a step before the last is terminal" in said


def test_a_failed_import_leaves_its_folder_as_it_was(tmp_path):
    source = from_buffers(([1.0, 2.0], [1]), ([1.0, 2.0, 3.0, 4.0], [1]))
    (tmp_path / "empty").mkdir()
    for folder in ("absent", "empty"):
        with pytest.raises(ValueError, match=r"episode 1 .* has the shape \[4\], not \[2\]"):
            import_from_minari(source, folder)
    assert not (tmp_path / "absent").exists()
    assert not list((tmp_path / "empty").iterdir())
    before = files(record(tmp_path / "taken", transitions([1, 2])))
    with pytest.raises(FileExistsError, match="not an empty folder"):
        import_from_minari(source, "taken")
    assert files(tmp_path / "taken") == before
    (tmp_path / "minari/made-v0/data/main_data.hdf5").write_bytes(b"damaged")
    with pytest.raises(ValueError, match=r"Cannot read .*made-v0"):
        import_from_minari(source, "absent")


def test_an_import_survives_a_full_disk_and_a_kill(tmp_path, monkeypatch, capsys):
    recording = record_mixed("r")
    export_to_minari(recording, "mixed-v0")
    arguments = "minari:mixed-v0", "out/a"
    check_interruptions(arguments, tmp_path / "out", "a", [20_000], monkeypatch, capsys)
    assert_same_recording(Recording("out/a"), recording)


def test_an_empty_folder_keeps_its_permissions_and_the_working_one_is_refused(
    tmp_path, monkeypatch
):
    source = from_buffers(([1.0, 2.0], [1]))
    (tmp_path / "private").mkdir(0o700)
    monkeypatch.chdir("private")
    with pytest.raises(FileExistsError, match="Name a new folder inside it"):
        import_from_minari(source, ".")
    monkeypatch.chdir(tmp_path)
    assert import_from_minari(source, "private").num_steps == 1
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o700


def test_infos_are_kept_and_those_of_no_fixed_form_must_be_dropped_by_name():
    def episode(truncations, **infos):
        infos |= {"success": [False, False, True], "phase": ["a", "é"]}
        steps = {"actions": [0, 1], "rewards": [0.0, 1.0], "terminations": [False, True]}
        return EpisodeBuffer(observations=[0, 1, 0], truncations=truncations, infos=infos, **steps)

    two = spaces.Discrete(2)
    first = episode([False, False], rare=[1, 2, 3], hits=np.zeros((3, 1)), short=[1])
    second = episode([True, False], hits=np.zeros((3, 2)), short=[1])
    minari.create_dataset_from_buffers(
        "a-v0", [first, second], observation_space=two, action_space=two
    )
    with pytest.raises(ValueError, match="--drop=") as raised:
        import_from_minari("a-v0", "r")
    drop = str(raised.value).rpartition("=")[2].split(",")
    assert {"infos/rare", "infos/hits", "infos/short", "truncations"} == set(drop)
    for steps in import_from_minari("a-v0", "r", drop=drop).rlds_episodes():
        assert steps.policy_info["success"][:-1].tolist() == [False, True]
        assert steps.policy_info["phase"][:-1].tolist() == ["a", "é"]


def test_an_export_refuses_a_relative_datasets_path(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", "datasets")
    with pytest.raises(ValueError, match="MINARI_DATASETS_PATH must be absolute"):
        export_to_minari(record("r", transitions([1, 2])), "a-v0")


def test_an_episode_that_lacks_a_key_of_its_space_is_named():
    two = spaces.Discrete(2)
    steps = {"actions": [0], "rewards": [1.0], "terminations": [True], "truncations": [False]}
    minari.create_dataset_from_buffers(
        "a-v0",
        [EpisodeBuffer(observations={"a": [0, 1]}, **steps)],
        observation_space=spaces.Dict(a=two, b=two),
        action_space=two,
    )
    with pytest.raises(ValueError, match="Episode 0 of a-v0 lacks a part of its spaces: 'b'"):
        import_from_minari("a-v0", "r")
