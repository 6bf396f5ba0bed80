import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from drivetrain.specs import nest
from drivetrain.trajectories.padding import (
    initial_states,
    split_and_pad_trajectories,
    unpad_trajectories,
)
from tests import fakes


def as_numpy(tensors):
    return nest.map_structure(lambda tensor: tensor.numpy(), tensors)


def plain_pieces(values, dones):
    pieces = []
    for row, row_dones in zip(values, dones, strict=True):
        pieces += [p for p in np.split(row, np.flatnonzero(row_dones) + 1) if len(p)]
    return pieces


def everything(values, dones, time_major=False):
    padded, mask = split_and_pad_trajectories(values, dones, time_major=time_major)
    starts = initial_states(values, dones, time_major=time_major)
    return padded, mask, starts, unpad_trajectories(padded, mask, time_major=time_major)


SIGNATURE = [
    {"f": tf.TensorSpec([None, None, 2], tf.float32), "b": tf.TensorSpec([None, None], tf.bool)},
    tf.TensorSpec([None, None], tf.bool),
]
GRAPHS = {
    False: tf.function(lambda v, d: everything(v, d), input_signature=SIGNATURE),
    True: tf.function(lambda v, d: everything(v, d, True), input_signature=SIGNATURE),
}


def test_one_row():
    padded, mask, _, restored = as_numpy(everything(np.array([[1, 2, 3, 4]]), [[0, 1, 0, 0]]))
    assert padded.tolist() == [[1, 2, 0, 0], [3, 4, 0, 0]]
    fakes.assert_same(mask, np.array([[1, 1, 0, 0]] * 2, bool))
    assert restored.tolist() == [[1, 2, 3, 4]]


def test_pieces_are_ordered_by_row_and_then_time():
    values = np.array([[f"{row}{time}" for time in range(1, 7)] for row in "ab"])
    dones = [[0, 0, 0, 1, 0, 0], [0, 1, 0, 0, 1, 0]]
    padded, mask, starts, _ = as_numpy(everything(values, dones))
    assert mask.sum(axis=1).tolist() == [4, 2, 2, 3, 1]
    assert padded[:, 0].tolist() == starts.tolist() == [b"a1", b"a5", b"b1", b"b3", b"b6"]


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=6)), st.booleans())
@example(np.zeros((1, 1), bool), False)
@example(np.zeros((3, 4), bool), True)
@example(np.ones((3, 4), bool), True)
@example(np.ones((3, 1), bool), False)
def test_against_a_plain_loop_eagerly_and_in_a_graph(dones, time_major):
    def arrange(tree):
        return nest.map_structure(lambda x: x.swapaxes(0, 1) if time_major else x, tree)

    floats = np.random.default_rng(0).normal(size=(*dones.shape, 2)).astype("f")
    values = {"f": floats, "b": floats[..., 0] > 0}
    eager = as_numpy(everything(arrange(values), arrange(dones), time_major))
    fakes.assert_same(as_numpy(GRAPHS[time_major](arrange(values), arrange(dones))), eager)

    padded, mask, starts, restored = eager
    padded, mask = arrange((padded, mask))
    fakes.assert_same(arrange(restored), values)
    pieces = plain_pieces(floats, dones)
    assert mask.shape == (len(pieces), dones.shape[1])
    for index, piece in enumerate(pieces):
        fakes.assert_same(padded["f"][index, : len(piece)], piece)
        fakes.assert_same(starts["f"][index], piece[0])
        assert mask[index].tolist() == [time < len(piece) for time in range(dones.shape[1])]
    assert not padded["f"][~mask].any()


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("shape", [(1, 3), (1, 3, 1)])
def test_forms_of_dones_which_stay_unchanged(dtype, shape):
    dones = np.array([1, 0, 0], dtype).reshape(shape)
    padded, _ = split_and_pad_trajectories(np.array([[1, 2, 3]]), dones)
    assert padded.numpy().tolist() == [[1, 0, 0], [2, 3, 0]]
    assert dones.ravel().tolist() == [1, 0, 0]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.float16, np.complex64])
def test_dtypes_survive(dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    fakes.assert_same(everything(values, [[1, 0, 0], [0, 1, 1]])[3].numpy(), values)


def test_gradients_flow_through_both():
    values = tf.Variable([[1.0, 2.0, 3.0, 4.0, 5.0]])
    with tf.GradientTape() as tape:
        padded, mask = split_and_pad_trajectories(values, [[0, 1, 0, 0, 0]])
        running_sums = unpad_trajectories(tf.cumsum(padded, axis=1), mask)
    assert running_sums.numpy().tolist() == [[1, 3, 3, 7, 12]]
    assert tape.gradient(running_sums, values).numpy().tolist() == [[2, 1, 3, 2, 1]]


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match=r"values\['x'\] must start with the axes of dones"):
        split_and_pad_trajectories({"x": np.zeros((3, 2))}, np.zeros((2, 3)))
    with pytest.raises(ValueError, match="dones must have rank 2"):
        split_and_pad_trajectories(np.zeros((2, 3)), np.zeros((2, 3, 2)))
    with pytest.raises(ValueError, match="do not fill whole rows"):
        unpad_trajectories(np.zeros((2, 3)), [[True, True, False], [True, True, False]])
    values = {"f": np.zeros((2, 3, 2), "f"), "b": np.zeros((2, 4), bool)}
    with pytest.raises(tf.errors.InvalidArgumentError):
        GRAPHS[False](values, np.zeros((2, 3), bool))
