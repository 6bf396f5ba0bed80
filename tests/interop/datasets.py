"""Recordings that every round trip must keep, and a comparison of two."""

import collections

import numpy as np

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


def assert_same_recording(actual, expected):
    assert actual.data_spec == expected.data_spec
    assert nest.structure(actual.data_spec) == nest.structure(expected.data_spec)
    for one, other in zip(actual.rlds_episodes(), expected.rlds_episodes(), strict=True):
        assert_same(one, other)
