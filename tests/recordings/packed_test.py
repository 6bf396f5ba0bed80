import runpy
from pathlib import Path

import numpy as np
import pytest

from drivetrain import ArraySpec, Recorder, Recording, StepType, TimeStep, Trajectory, Transition
from drivetrain.trajectories.policy_step import PolicyStep

LENGTHS = np.random.default_rng(0).integers(1, 12, 60).tolist()
EXAMPLE = Path(__file__).parents[2] / "examples/transformer_cloning/clone.py"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Its steps observe 1, 2, 3, ... as a number and as text."""
    folder, count = tmp_path_factory.mktemp("packed") / "recording", 0
    number, kind = ArraySpec((), np.float32), ArraySpec((), np.int32)
    observation = [ArraySpec((), np.int64), ArraySpec((), object)]
    spec = Trajectory(kind, observation, kind, (), kind, number, number)

    def time_step(step_type, n):
        seen = [np.int64(n), np.array(str(n), object)]
        return TimeStep(np.int32(step_type), np.float32(1), np.float32(1), seen)

    with Recorder(folder, spec, shard_bytes=2000) as recorder:
        for length in LENGTHS:
            types = [StepType.FIRST, *[StepType.MID] * (length - 1), StepType.LAST]
            for time in range(length):
                count += 1
                before, after = time_step(types[time], count), time_step(types[time + 1], count + 1)
                recorder(Transition(before, PolicyStep(np.int32(0), (), ()), after))
    return Recording(folder)


def observed(dataset):
    return np.concatenate([batch.trajectory.observation[0] for batch in dataset]).tolist()


@pytest.mark.parametrize("pool_rows", [None, 1, 5])
def test_a_pass_gives_every_step_once(recording, pool_rows):
    seen = []
    for batch in recording.packed(8, batch_size=4, seed=0, pool_rows=pool_rows).as_numpy_iterator():
        real, (numbers, texts) = batch.segment_ids > 0, batch.trajectory.observation
        assert texts.tolist() == np.where(real, numbers.astype(bytes), b"").tolist()
        assert (batch.next_observation[0] == (numbers + 1) * real).all()
        seen += numbers[real].tolist()
    assert sorted(seen) == list(range(1, sum(LENGTHS) + 1))


def test_a_seed_fixes_each_pass_and_passes_differ(recording):
    assert len(recording.shards) > 2
    one, same, other = (recording.packed(8, batch_size=4, seed=seed) for seed in (0, 0, 1))
    first, second = observed(one), observed(one)
    assert [first, second] == [observed(same), observed(same)]
    assert second != first != observed(other)
    plain = recording.packed(8, batch_size=4, shuffle=False)
    assert observed(plain) == observed(plain)


def test_only_a_pool_is_read_ahead(recording, monkeypatch):
    read, episodes = [], recording.episodes
    monkeypatch.setattr(
        recording, "episodes", lambda **x: (read.append(e) or e for e in episodes(**x))
    )
    next(iter(recording.packed(8, batch_size=1, pool_rows=3)))
    assert 0 < len(read) < len(LENGTHS) / 3


def test_the_example_clones_a_policy_that_needs_memory(tmp_path):
    assert runpy.run_path(str(EXAMPLE))["main"](tmp_path / "expert") >= 0.9
