import collections
import zipfile

import numpy as np
import pytest

from drivetrain.jobs import nest_file
from drivetrain.trajectories.policy_step import PolicyStep

STATE = {
    "record": PolicyStep(np.int32(1), [np.arange(3.0), np.array(True)], ()),
    7: (None, 1.5, "é", b"\0raw", np.array(["a", "bc"]), np.uint64(2**64 - 1)),
    "objects": np.array([None, {"k": np.zeros(0)}], object),
}


def test_round_trip_keeps_types_and_values(tmp_path):
    nest_file.save(tmp_path / "a.zip", STATE)
    assert repr(nest_file.load(tmp_path / "a.zip")) == repr(STATE)
    assert type(nest_file.load(tmp_path / "a.zip")["record"]) is PolicyStep


def test_an_unknown_named_tuple_keeps_its_fields(tmp_path):
    nest_file.save(tmp_path / "a.zip", collections.namedtuple("Local", "x")(1))
    assert nest_file.load(tmp_path / "a.zip").x == 1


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
