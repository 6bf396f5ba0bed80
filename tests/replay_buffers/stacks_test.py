"""Replay keeps each image of a stack once, and gives back exactly what it was given."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from drivetrain import (
    ArraySpec,
    BatchedPyEnvironment,
    BoundedArraySpec,
    PyDriver,
    PyEnvironment,
    RandomPyPolicy,
    ReplayBuffer,
)
from drivetrain.jobs._run_folder import nest_file
from drivetrain.replay_buffers._storage import memory
from drivetrain.replay_buffers._storage.lending import lending
from drivetrain.specs import nest
from drivetrain.trajectories import time_step as ts
from tests.fakes import assert_same

LAYOUTS = {
    "first": lambda frames: np.stack(frames)[..., 0],
    "last": lambda frames: np.stack(frames, -1)[:, :, 0],
    "colour": np.stack,
    "colour, last": lambda frames: np.concatenate(frames, -1),
    "colour, first": lambda frames: np.concatenate(frames, -1).transpose(2, 0, 1),
}


class Camera(PyEnvironment):
    """Stacks random images, and keeps in `shown` each observation by the number beside it."""

    def __init__(self, shown, layout="first", padding="tile", ending=0.2, glitch=0.0, side=20):
        super().__init__()
        self._shown, self._layout, self._padding = shown, LAYOUTS[layout], padding
        self._ending, self._glitch, self._side = ending, glitch, side
        self._rng = np.random.default_rng(len(shown))
        shown.append(None)

    def _image(self):
        return self._rng.integers(256, size=(self._side, self._side, 3), dtype=np.uint8)

    def observation_spec(self):
        shape = self._layout([self._image()] * 4).shape
        return {"pixels": ArraySpec(shape, np.uint8), "number": ArraySpec((), np.int64)}

    def action_spec(self):
        return BoundedArraySpec((), np.int64, 0, 1)

    def _observe(self):
        self._shown.append(self._layout(self._frames))
        return {"pixels": self._shown[-1], "number": len(self._shown) - 1}

    def _reset(self):
        first = self._image()
        pad = {"tile": lambda: first, "zeros": lambda: 0 * first, "noise": self._image}
        self._frames, self._time = [*(pad[self._padding]() for _ in range(3)), first], 0
        return ts.restart(self._observe())

    def _step(self, action):
        self._frames, self._time = [*self._frames[1:], self._image()], self._time + 1
        if len(self._shown) > 50 and self._rng.random() < self._glitch:
            self._frames[0] = self._image()
        end = (ts.termination, ts.truncation)[action]
        return (end if self._rng.random() < self._ending else ts.transition)(self._observe(), 1.0)


def setting(rows, capacity, shown, **camera):
    env = BatchedPyEnvironment([Camera(shown, **camera) for _ in range(rows)])
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    return env, policy, ReplayBuffer(policy.trajectory_spec, capacity, seed=0)


@settings(max_examples=60)
@given(
    rows=st.integers(1, 3),
    capacity=st.integers(6, 40),
    lengths=st.lists(st.integers(0, 30), min_size=1, max_size=5),
    layout=st.sampled_from(list(LAYOUTS)),
    padding=st.sampled_from(["tile", "zeros", "noise"]),
    glitch=st.sampled_from([0, 0.3]),
)
def test_samples_are_what_the_policy_saw(rows, capacity, lengths, glitch, **camera):
    shown = []
    env, policy, buffer = setting(rows, capacity, shown, glitch=glitch, **camera)
    time_step, _ = PyDriver(env, policy, [buffer], max_steps=2).run(env.reset())
    assert buffer.get_state()["ring"]["stacks"]
    for length in lengths:
        if length:
            unroll, time_step, _ = PyDriver(env, policy, []).unroll(time_step, (), length)
            buffer.add_unroll(unroll)
        else:  # The episodes are abandoned.
            time_step, _ = PyDriver(env, policy, [buffer], max_steps=1).run(env.reset())
        restored = ReplayBuffer(policy.trajectory_spec, capacity)
        restored.set_state(buffer.get_state())
        assert_same(restored.gather_all(), buffer.gather_all())
        buffer = restored
        samples = buffer.sample_transitions(9, n_steps=3).data, buffer.sample_sequences(3, 1).data
        for start, _, end in (buffer.gather_all(), *samples):
            for seen in start.observation, end.observation:
                expected = [shown[number] for number in seen["number"].ravel()]
                assert np.array_equal(seen["pixels"].ravel(), np.ravel(expected))


def filled(side, steps):
    env, policy, buffer = setting(1, steps, [], ending=0.005, side=side)
    PyDriver(env, policy, [buffer], max_steps=steps).run(env.reset())
    return buffer


def test_a_step_of_atari_takes_one_image():
    state = filled(84, 600).get_state()
    assert 7056 < sum(np.asarray(x).nbytes for x in nest.flatten(state)) / 600 < 7200


def test_saving_copies_no_frames_and_loading_can_skip_them(tmp_path):
    buffer = filled(200, 1500)
    len(buffer)
    tracemalloc.start()
    with lending():
        nest_file.save(tmp_path / "a.zip", {"agent": {"replay": buffer.get_state(), "rest": 1}})
    loaded = nest_file.load(tmp_path / "a.zip", ("agent", "replay"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert loaded == {"agent": {"replay": None, "rest": 1}}
    assert peak < 0.6 * (tmp_path / "a.zip").stat().st_size  # NumPy writes 16 MiB at a time.
    assert_same(nest_file.load(tmp_path / "a.zip")["agent"]["replay"], buffer.get_state())


def test_a_capacity_that_fits_only_as_stacks_is_refused_at_a_first_step_that_is_none(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1000 * 800)
    env, policy, buffer = setting(1, 1000, [None] * 99, glitch=1)
    with pytest.raises(MemoryError, match="frames of 1,626 bytes"):
        PyDriver(env, policy, [buffer], max_steps=1).run(env.reset())
    env, policy, buffer = setting(1, 1000, [])
    PyDriver(env, policy, [buffer], max_steps=1).run(env.reset())
    assert len(buffer) == 1


class Dark(Camera):
    """Its first images are black."""

    def _image(self):
        return super()._image() * np.uint8(len(self._shown) > 6)


@pytest.mark.parametrize("layout", ["colour, last", "colour, first"])
def test_blank_first_frames_do_not_settle_how_images_are_stacked(layout):
    shown = []
    env = Dark(shown, layout, ending=0)
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    buffer = ReplayBuffer(policy.trajectory_spec, 99, priority_exponent=1)
    PyDriver(env, policy, [buffer, lambda _: len(buffer)], max_steps=20).run(env.reset())
    (stack,) = buffer.get_state()["ring"]["stacks"].values()
    assert (stack["stacking"][0], len(stack["slots"])) == (4, 1)
    np.testing.assert_array_equal(buffer.gather_all().time_step.observation["pixels"], shown[1:-1])
    assert len(set(buffer.sample_transitions(999).keys)) == 20
