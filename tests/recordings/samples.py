"""Small recordings whose every value is known."""

import collections
import itertools
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

from drivetrain.recordings.recorder import Recorder
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from drivetrain.trajectories.policy_step import PolicyStep
from drivetrain.trajectories.trajectory import Transition, from_transition
from tests.fakes import ACTION, INTEGER, F, L, M

VERSION_1 = Path(__file__).parent / "version_1"


class Pose(NamedTuple):
    x: object
    y: object


def data_spec(observation=INTEGER, action=ACTION, info=(), reward=ts.REWARD_SPEC):
    step = ts.time_step_spec(observation, reward)
    return from_transition(step, PolicyStep(action, (), info), step)


def transitions(observations, *, action=1, info=(), reward=1.0, discount=1.0, last_discount=0.0):
    """One episode through these observations."""
    types = [F] + [M] * (len(observations) - 2) + [L]
    steps = [
        ts.TimeStep(np.int32(kind), reward, last_discount if kind == L else discount, observation)
        for kind, observation in zip(types, observations, strict=True)
    ]
    return [Transition(a, PolicyStep(action, (), info), b) for a, b in itertools.pairwise(steps)]


def feed(recorder, *episodes):
    for episode in episodes:
        for transition in episode:
            recorder(transition)


def record(directory, *episodes, spec=None, **options):
    with Recorder(directory, spec or data_spec(), **options) as recorder:
        feed(recorder, *episodes)
    return directory


def files(directory, pattern="*"):
    return {path.name: path.read_bytes() for path in directory.glob(pattern)}


def varied(t):
    """An observation with every dtype and container. The version 1 recording holds it."""
    integers = [np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)]
    others = [bool, np.float16, np.float32, np.float64, ml_dtypes.bfloat16]
    return {
        "integers": [np.array([np.iinfo(d).min + t, np.iinfo(d).max - t], d) for d in integers],
        "others": tuple(np.array([t / 3, -0.0]).astype(dtype) for dtype in others),
        "complex": Pose(np.complex64(t + 1j), np.array([[t - 2j]])),
        "strings": collections.OrderedDict(
            text=np.array(["é🙂" * t, ""], "U9"),
            bytes=np.array(b"\xff" * t, "S4"),
            mixed=np.array([b"a\0" * t, "ü" * t], object),
        ),
        "a/b": {0: np.int8(t), 1: ()},
        "a": {"b": {"0": np.zeros((2, 0), np.float32)}},
    }


VARIED_SPEC = data_spec(
    nest.map_structure(ArraySpec.from_array, varied(0)),
    BoundedArraySpec((2,), np.float32, [-0.1, 0], 2.5, "force"),
    {"log_probability": ArraySpec((), np.float32)},
)


def record_varied(directory):
    """Two shards: steps 0, 1, 2, terminated; and 3, 4, truncated."""
    same = {"action": [0.5, 2], "info": {"log_probability": -0.25}, "reward": 1.5}
    first = transitions([varied(t) for t in (0, 1, 2)], discount=0.5, **same)
    second = transitions([varied(t) for t in (3, 4)], last_discount=1.0, **same)
    return record(directory, first, second, spec=VARIED_SPEC, shard_bytes=1)
