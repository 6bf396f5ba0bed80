"""Recordings that every round trip must keep, a comparison of two, and failed conversions."""

import collections
import resource
import shutil

import numpy as np

from drivetrain.jobs._commands import cli
from drivetrain.recordings._format import new_folder
from drivetrain.recordings.recording import Recording
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec, sample_spec_nest
from tests.fakes import assert_same
from tests.recordings.samples import Pose, data_spec, record, transitions

DOUBLE = ArraySpec((), np.float64)
OBSERVATION = {
    "image": BoundedArraySpec((48, 48, 3), np.uint8, 0, 255),
    "arm joints": Pose(BoundedArraySpec((2,), np.float64, -1, 1), [ArraySpec((3,), bool)]),
    "counts": collections.OrderedDict(b=ArraySpec((), np.int16), a=ArraySpec((1,), np.uint64)),
}


def record_mixed(folder):
    """A terminated and a truncated episode of three steps, and the same of one."""
    rng = np.random.default_rng(0)
    episodes = [
        transitions(
            [sample_spec_nest(OBSERVATION, rng) for _ in range(length + 1)],
            action={"force": rng.random(2), "grip": length},
            info=(rng.random(), {"value": rng.random()}),
            reward=rng.random(),
            discount=0.9,
            last_discount=last_discount,
        )
        for length in (3, 1)
        for last_discount in (0.0, 0.5)
    ]
    action = {"force": ArraySpec((2,), np.float64), "grip": BoundedArraySpec((), np.int32, 1, 3)}
    spec = data_spec(OBSERVATION, action, (DOUBLE, {"value": DOUBLE}), DOUBLE)
    return Recording(record(folder, *episodes, spec=spec, shard_bytes=30_000))


def check_interruptions(arguments, root, name, limits, monkeypatch, capsys):
    """Converts to `root / name` with files limited to each size, then as if killed, then whole."""
    command = ["convert", *map(str, arguments)]
    root.mkdir(exist_ok=True)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for limit in limits:
        capsys.readouterr()
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
        try:
            status = cli.run(command)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        [line] = capsys.readouterr().err.splitlines()
        assert f"Cannot write {root / name}: File too large. Nothing of it is kept" in line
        assert (status, list(root.iterdir())) == (1, [])

    def die(partial):
        """Copies what a process would leave that is killed just before it is done."""
        shutil.copytree(root, root.with_name("killed"))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(new_folder, "_sync", die)
        assert cli.run(command) == 130
    shutil.rmtree(root)
    root.with_name("killed").replace(root)
    assert not (root / name).exists()
    assert cli.run(command) == 0
    assert not list(root.rglob(".*"))


def assert_same_recording(actual, expected):
    assert actual.data_spec == expected.data_spec
    assert nest.structure(actual.data_spec) == nest.structure(expected.data_spec)
    for one, other in zip(actual.rlds_episodes(), expected.rlds_episodes(), strict=True):
        assert_same(one, other)
