import numpy as np
import pytest
import tensorflow as tf

from drivetrain.replay_buffers.py_uniform_replay_buffer import PyUniformReplayBuffer
from drivetrain.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from drivetrain.specs import ArraySpec, SpecError

NUMBER = ArraySpec((), np.int32)


def lapped(**options):
    """Two rows of 4, which hold 3 to 6 and 13 to 16."""
    buffer = TFUniformReplayBuffer(NUMBER, 2, 4, **options)
    for item in range(1, 7):
        buffer.add_batch(np.int32([item, 10 + item]))
    return buffer


def test_windows_are_uniform_and_never_span_the_newest_and_the_oldest():
    buffer = lapped(seed=0)
    windows, info = next(iter(buffer.as_dataset(6000, 2)))
    found, counts = np.unique(windows, axis=0, return_counts=True)
    assert found.tolist() == [[3, 4], [4, 5], [5, 6], [13, 14], [14, 15], [15, 16]]
    np.testing.assert_allclose(counts, 1000, rtol=0.1)
    np.testing.assert_allclose(info.probabilities, 1 / 6)
    np.testing.assert_array_equal(info.ids, windows % 10 - 1)
    (first, second), _ = buffer.get_next(5, 2, time_stacked=False)
    assert (second - first).numpy().tolist() == [1] * 5


@pytest.mark.parametrize(
    ("options", "sizes", "expected"),
    [
        ({}, (None, None), [3, 4, 5, 6, 13, 14, 15, 16]),
        ({}, (None, 3), [[3, 4, 5], [6], [13, 14, 15], [16]]),
        ({"dataset_drop_remainder": True}, (None, 3), [[3, 4, 5], [13, 14, 15]]),
        (
            {"dataset_window_shift": 1},
            (2, 3),
            [[[3, 4, 5], [13, 14, 15]], [[4, 5, 6], [14, 15, 16]]],
        ),
    ],
)
def test_a_single_pass_is_in_order_after_a_lap(options, sizes, expected):
    dataset = lapped(**options).as_dataset(*sizes, single_deterministic_pass=True)
    assert [items.numpy().tolist() for items, _ in dataset] == expected


def test_a_checkpoint_and_a_state_each_hold_the_items_and_the_random_stream(tmp_path):
    buffer = lapped(seed=1)
    restored, set_anew = (TFUniformReplayBuffer(NUMBER, 2, 4) for _ in range(2))
    path = tf.train.Checkpoint(replay=buffer).save(tmp_path / "replay")
    tf.train.Checkpoint(replay=restored).restore(path).assert_consumed()
    set_anew.set_state(buffer.get_state())
    expected = buffer.get_next(20)[0]
    for other in restored, set_anew:
        assert other.gather_all().numpy().tolist() == [[3, 4, 5, 6], [13, 14, 15, 16]]
        np.testing.assert_array_equal(other.get_next(20)[0], expected)


def test_threads_that_draw_ahead_never_see_half_an_item():
    buffer = TFUniformReplayBuffer({"parts": [NUMBER] * 3}, 1, 2)

    def add(number):
        buffer.add_batch({"parts": [np.int32([number])] * 3})

    add(0), add(1)
    samples = iter(buffer.as_dataset(4, 2, num_parallel_calls=3).prefetch(3))
    for number in range(2, 80):
        add(number)
        parts = np.array(next(samples)[0]["parts"])
        assert (parts == parts[0, :, :1] + np.arange(2)).all()


def test_the_python_buffer_gives_arrays_of_what_it_holds():
    buffer = PyUniformReplayBuffer({"x": NUMBER}, 4, seed=0)
    for item in range(1, 7):
        buffer.add_batch({"x": np.array([item])})
        assert buffer.gather_all()["x"].tolist() == [list(range(1, item + 1))[-4:]]
    assert buffer.size == buffer.num_frames() == 4
    assert {*map(tuple, buffer.get_next(99, 2)["x"].tolist())} == {(3, 4), (4, 5), (5, 6)}
    assert next(iter(buffer.as_dataset(3, 2)))["x"].shape == (3, 2)
    buffer.clear()
    with pytest.raises(ValueError, match="holds 0"):
        buffer.get_next()


def test_bad_input_is_named_and_changes_nothing():
    buffer = lapped()
    for call, error, message in [
        (lambda: buffer.add_batch(np.int32([1])), SpecError, "a batch of 2"),
        (lambda: buffer.add_batch(tf.zeros(2)), SpecError, "dtype int32"),
        (lambda: buffer.add_batch({"x": np.int32([1, 2])}), SpecError, "the leaves"),
        (lambda: buffer.get_next(0), ValueError, "sample_batch_size must be"),
        (lambda: buffer.get_next(1, 5), tf.errors.InvalidArgumentError, r"row:\] \[5\] \[held"),
        (lambda: buffer.set_state([]), SpecError, "state"),
        (lambda: TFUniformReplayBuffer(NUMBER, 0), ValueError, "batch_size must be"),
        (lambda: TFUniformReplayBuffer(3, 1), TypeError, "nest of specs"),
        (lambda: TFUniformReplayBuffer(tf.TensorSpec([None]), 1), ValueError, "every size"),
        (lambda: TFUniformReplayBuffer(NUMBER, 1, 10**15), MemoryError, "Lower the capacity"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert buffer.gather_all().numpy().tolist() == [[3, 4, 5, 6], [13, 14, 15, 16]]
