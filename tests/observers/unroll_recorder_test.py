import numpy as np
import pytest

from drivetrain.observers._unroll_recorder import UnrollRecorder
from drivetrain.trajectories.policy_step import PolicyStep
from drivetrain.trajectories.time_step import restart
from drivetrain.trajectories.trajectory import Transition


@pytest.mark.parametrize("rows", [1, 3, 1024])
@pytest.mark.parametrize("shape", [(), (0,), (4,), (3, 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, object])
def test_small_and_large_batches_stack_alike(rows, shape, dtype):
    seen = np.random.default_rng(0).integers(200, size=(38, rows, *shape)).astype(dtype)
    steps = [restart(0, rows)._replace(observation={"x": np.asfortranarray(x)}) for x in seen]
    recorder = UnrollRecorder()
    for time in range(37):
        recorder(Transition(steps[time], PolicyStep(seen[time]), steps[time + 1]))
    unroll = recorder.result()
    for actual, expected in (
        (unroll.trajectory.observation["x"], seen[:-1]),
        (unroll.trajectory.action, seen[:-1]),
        (unroll.next_time_step.observation["x"], seen[1:]),
    ):
        np.testing.assert_array_equal(actual, expected.swapaxes(0, 1), strict=True)
        assert actual.flags.c_contiguous


def test_transitions_need_not_follow_each_other():
    recorder = UnrollRecorder()
    for before, after in ((1, 2), (7, 8)):
        recorder(Transition(restart(before), PolicyStep(0), restart(after)))
    unroll = recorder.result()
    assert unroll.trajectory.observation.tolist() == [[1, 7]]
    assert unroll.next_time_step.observation.tolist() == [[2, 8]]


@pytest.mark.parametrize("length", [3, 400])
def test_an_info_that_starts_as_an_integer_is_not_rounded(length):
    recorder, time_step = UnrollRecorder(), restart(np.zeros(64), 64)
    for value in [0] + [0.5] * length:
        recorder(Transition(time_step, PolicyStep((), (), np.full(64, value)), time_step))
    assert recorder.result().trajectory.policy_info[0].tolist() == [0] + [0.5] * length
