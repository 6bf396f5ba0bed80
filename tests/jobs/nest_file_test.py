import collections
import zipfile

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from drivetrain.jobs._run_folder import nest_file
from drivetrain.observers.episode_collector import EpisodeCollector
from drivetrain.specs import nest
from drivetrain.trajectories import time_step as ts
from drivetrain.trajectories.policy_step import PolicyStep

STATE = {
    "record": PolicyStep(np.int32(1), [np.arange(3.0), np.array(True)], ()),
    7: (None, 1.5, "é", b"\0raw", np.array(["a", "bc"]), np.uint64(2**64 - 1)),
    "objects": np.array([None, {"k": np.zeros(0)}], object),
    "ordered": collections.OrderedDict(z=1, a=2),
}


def test_round_trip_keeps_types_and_values(tmp_path):
    nest_file.save(tmp_path / "a.zip", STATE)
    assert repr(nest_file.load(tmp_path / "a.zip")) == repr(STATE)
    assert type(nest_file.load(tmp_path / "a.zip")["record"]) is PolicyStep


LEAVES = st.one_of(
    st.sampled_from(
        [None, True, 1, 2**70, 0.5, "a", b"b", np.float32(2), np.int8(1), np.str_("s")]
    ),
    arrays(st.sampled_from([np.int16, bool, ">f4"]), array_shapes(min_dims=0, min_side=0)),
    st.just(np.asfortranarray(np.eye(2, 3))),
)
NESTS = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["a", "b", 1, 1.0]), inner, max_size=2)
    ),
    max_leaves=5,
)


@given(NESTS, NESTS, st.integers(0, 2))
def test_a_long_list_of_like_or_unlike_rows_comes_back_the_same(tmp_path_factory, row, other, odd):
    path, rows = tmp_path_factory.getbasetemp() / "rows.zip", [row] * 16 + [other] * odd
    nest_file.save(path, rows)
    assert repr(nest_file.load(path)) == repr(rows)


def test_an_unknown_named_tuple_keeps_its_fields(tmp_path):
    nest_file.save(tmp_path / "a.zip", collections.namedtuple("Local", "x")(1))
    assert nest_file.load(tmp_path / "a.zip").x == 1


def test_unknown_named_tuples_of_one_class_still_match_each_other(tmp_path):
    local = collections.namedtuple("Local", ["x", "class"], rename=True)
    nest_file.save(tmp_path / "a.zip", [local(1, 2), local(3, 4)])
    assert nest.map_structure(max, *nest_file.load(tmp_path / "a.zip")) == (3, 4)


def test_an_episode_of_ordered_observations_goes_on_after_a_checkpoint(tmp_path):
    seen = [collections.OrderedDict(z=np.int64(time), a=np.int64(-time)) for time in range(3)]
    steps = ts.restart(seen[0]), ts.transition(seen[1], 1.0), ts.termination(seen[2], 1.0)
    before, after = EpisodeCollector(), EpisodeCollector()
    before((steps[0], PolicyStep(0), steps[1]))
    nest_file.save(tmp_path / "a.zip", before.get_state())
    after.set_state(nest_file.load(tmp_path / "a.zip"))
    after((steps[1], PolicyStep(0), steps[2]))
    observations = after.result().observations
    assert (observations["z"].tolist(), observations["a"].tolist()) == ([0, 1], [0, -1])


def test_other_objects_are_refused_and_the_old_file_stays(tmp_path):
    nest_file.save(tmp_path / "a.zip", 1)
    with pytest.raises(TypeError, match="holds a set"):
        nest_file.save(tmp_path / "a.zip", {"x": {1}})
    assert nest_file.load(tmp_path / "a.zip") == 1


def test_no_changed_byte_gives_other_data(tmp_path):
    path = tmp_path / "a.zip"
    nest_file.save(path, {"x": np.arange(4)})
    whole, noticed = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            assert nest_file.load(path)["x"].tolist() == [0, 1, 2, 3]
        except nest_file.DamagedFileError:
            noticed += 1
    assert noticed > len(whole) / 2


def test_a_newer_version_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("nest.json", '{"version": 99, "nest": 1}')
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        nest_file.load(tmp_path / "a.zip")
