"""The default encoder and `Cnn` follow the observation's spec."""

import gin
import gymnasium
import keras
import numpy as np
import pytest
from gymnasium import spaces

from drivetrain import ArraySpec, BoundedArraySpec, Cnn, HistoryWrapper, wrap
from drivetrain.agents.networks import encoding_for
from drivetrain.policies._keras.layers import all_layers
from drivetrain.specs import array_spec, nest


class Shows(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}


def spec_of(space, history=0):
    env = wrap(Shows(space))
    return (HistoryWrapper(env, history) if history else env).observation_spec()


def image(*shape, dtype=np.uint8, high=255):
    return spaces.Box(0, high, shape, dtype)


def convolved_shapes(encoding):
    """The height, width and channels of each image, as its first convolution gets them."""
    layers = all_layers(encoding)
    return sorted(x.target_shape for x in layers if isinstance(x, keras.layers.Reshape))


def features(encoding, *observations):
    rows = nest.map_structure(lambda *x: np.stack(x), *observations)
    return np.asarray(encoding(encoding.leaves_of(rows)))


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (image(84, 84, 3), [(84, 84, 3)]),
        (image(4, 84, 84), [(84, 84, 4)]),
        (image(210, 160), [(210, 160, 1)]),
        (image(6, 96, 128), [(96, 128, 6)]),
        (image(10, 10, 4, dtype=bool, high=1), [(10, 10, 4)]),
        (image(48, 48, 1, dtype=np.float32, high=1), [(48, 48, 1)]),
        (image(6, 7, 12), []),
        (image(9, 5, 26), []),
        (spaces.Box(-np.inf, np.inf, (50, 30)), []),  # A window of prices.
        (spaces.Box(0, 1e4, (30, 30)), []),
        (spaces.MultiDiscrete(np.full((30, 30), 3)), []),
    ],
)
def test_the_default_encoder_convolves_images_and_nothing_else(space, expected):
    encoding = encoding_for(spec_of(space), None, 0)
    assert convolved_shapes(encoding) == expected
    assert sum(np.prod(x.shape) for x in encoding.weights) < 1_000_000


@pytest.mark.parametrize("encoder", [None, Cnn()], ids=["default", "Cnn"])
def test_stacked_vectors_and_tables_beside_an_image_stay_what_they_are(encoder):
    parts = {"image": image(40, 40, 3), "vector": image(50), "table": image(5, 5)}
    encoding = encoding_for(spec_of(spaces.Dict(parts), 40), encoder, 0, normalize=None)
    assert convolved_shapes(encoding) == [(40, 40, 120)]
    assert encoding.normalizers()["observations"].mean.shape == (40 * (50 + 25),)


@pytest.mark.parametrize("shape", [(6, 7, 12), (9, 5, 26)])
def test_a_board_whose_channels_could_be_at_either_end_needs_channel_axis(shape):
    def built(**axis):
        return encoding_for(spec_of(image(*shape)), Cnn((2,), (3,), (1,), (), **axis), 0)

    with pytest.raises(ValueError, match=r"first or last.*channel_axis=-1 for last"):
        built()
    assert convolved_shapes(built(channel_axis=-1)) == [shape]
    assert convolved_shapes(built(channel_axis=0)) == [(*shape[1:], shape[0])]
    with pytest.raises(ValueError, match=r"channel_axis must be 0 \(first\) or -1"):
        built(channel_axis=1)


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [(np.uint16, 0, 65535), (np.uint16, 0, 4000), (np.float32, 900, 1100)]
)
def test_images_are_scaled_by_their_bounds(dtype, low, high):
    lit = np.random.default_rng(0).integers(2, size=(12, 12, 1))
    cnn = Cnn((2,), (3,), (1,), ())
    plain = encoding_for(spec_of(image(12, 12, 1)), cnn, 0)
    other = encoding_for(spec_of(spaces.Box(low, high, lit.shape, dtype)), cnn, 0)
    expected = features(plain, np.uint8(255 * lit))
    assert expected.std() > 0
    np.testing.assert_allclose(
        features(other, dtype(low + (high - low) * lit)), expected, atol=1e-4
    )


def test_an_image_without_bounds_is_standardised_instead():
    spec = ArraySpec((70, 70, 1), np.float32)
    encoding = encoding_for(spec, None, 0, normalize=None)
    assert convolved_shapes(encoding) == [spec.shape]
    assert list(encoding.normalizers()) == ["images_0"]


@pytest.mark.parametrize(
    ("space", "history", "value", "ones"),
    [
        (spaces.MultiDiscrete([30]), 0, [7], [7]),
        (spaces.MultiDiscrete([2, 3], start=[5, -1]), 0, [6, 0], [1, 3]),
        (spaces.Discrete(30), 2, [4, 29], [4, 59]),
        (spaces.Discrete(3, start=-1), 0, 1, [2]),
    ],
)
def test_categories_are_one_hot_and_are_not_standardised(space, history, value, ones):
    encoding = encoding_for(spec_of(space, history), None, 0, normalize=None)
    assert not encoding.normalizers()
    row = features(encoding, np.array(value))[0]
    assert row.nonzero()[0].tolist() == ones
    assert row.sum() == len(ones)


@pytest.mark.parametrize(
    "spec", [spec_of(spaces.Discrete(1025)), BoundedArraySpec((), np.int32, 0, 1024)]
)
def test_many_categories_each_have_a_vector_that_a_copy_trains_apart(spec):
    encoding = encoding_for(spec, None, 0)
    rows = features(encoding, *np.arange(1025, dtype=spec.dtype))
    assert np.linalg.matrix_rank(rows) == 33
    assert rows[[0, 512, 1024], -1] == pytest.approx([-1, 0, 1])
    copy = encoding.own_copy()
    encoding.set_weights([np.zeros((1025, 32))])
    np.testing.assert_array_equal(features(copy, spec.dtype.type(7))[0], rows[7])


def test_more_categories_than_fit_in_memory_are_refused():
    with pytest.raises((MemoryError, ValueError), match="1,099,511,627,776 categories"):
        encoding_for(spec_of(spaces.Discrete(2**40)), None, 0)


def test_integers_in_a_box_are_quantities():
    encoding = encoding_for(spec_of(spaces.Box(0, 9, (), np.int64)), None, 0)
    assert features(encoding, np.int64(7)).tolist() == [[7]]


def test_an_own_encoder_gets_values_at_their_own_scale():
    spec = {"price": ArraySpec((1,), np.float32)}
    encoding = encoding_for(spec, lambda seen: seen["price"] * 1, 0, normalize=None)
    assert not encoding.normalizers()
    assert features(encoding, {"price": np.float32([5000])}).tolist() == [[5000]]


def test_the_first_rules_flatten_images_and_count_stacked_categories():
    gin.bind_parameter("drivetrain.network_rules.version", 1)
    spec = spec_of(spaces.Dict(a=spaces.MultiDiscrete([30]), b=image(40, 40)))
    seen = array_spec.zeros_nest(spec) | {"a": np.array([7])}
    assert features(encoding_for(spec, None, 0), seen).tolist() == [[7] + [0] * 1600]
