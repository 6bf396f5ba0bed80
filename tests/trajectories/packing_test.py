import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings, strategies as st

from drivetrain import (
    EpisodeBatch,
    TimeStep,
    discounted_returns,
    episode_segments,
    make_attention_mask,
    make_timestep_mask,
    pack_episodes,
)
from tests.fakes import F, L, M

LENGTHS = st.lists(st.integers(1, 20), max_size=12)


def numbered(lengths):
    """Steps observe 1, 2, 3, ... and the final observation of episode e is -e - 1."""
    steps = np.arange(1, sum(lengths) + 1)
    discounts = np.ones(len(steps), np.float32)
    discounts[np.cumsum(lengths, dtype=int)[::2] - 1] = 0
    return EpisodeBatch(
        lengths=lengths,
        observations={"n": steps, "image": np.zeros((len(steps), 2, 3), np.uint8)},
        last_observations={
            "n": -1 - np.arange(len(lengths)),
            "image": np.zeros((len(lengths), 2, 3), np.uint8),
        },
        actions=2 * steps,
        rewards=(steps % 3).astype(np.float32),
        discounts=discounts,
        agent_infos=(3.0 * steps,),
    )


def segments_of(*rows):
    return episode_segments(TimeStep(np.array(rows), (), (), ()))


@pytest.mark.parametrize(
    ("types", "ids", "positions"),
    [
        ([M, L, F, M, M], [1, 1, 0, 2, 2], [0, 1, 0, 0, 1]),
        ([F, L, F, L], [0, 1, 0, 2], [0, 0, 0, 0]),
        ([L, L, M, L, F, F], [1, 2, 3, 3, 0, 0], [0, 0, 0, 1, 0, 0]),
        ([], [], []),
    ],
)
def test_segments(types, ids, positions):
    assert [x.numpy().tolist() for x in segments_of(types, types)] == [[ids] * 2, [positions] * 2]


def test_the_attention_mask():
    mask = make_attention_mask(np.array([[1, 1, 0, 2, 2], [0, 0, 0, 1, 1]]))
    assert mask.dtype == tf.bool
    first, second = (["".join(map(str, row)) for row in x] for x in mask.numpy().astype(int))
    assert first == ["10000", "11000", "00100", "00010", "00011"]
    assert second == ["10000", "01000", "00100", "00010", "00011"]


@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("shape", [(None, None), None])
def test_a_graph_takes_any_size_with_one_trace(xla, shape):
    @tf.function(input_signature=[tf.TensorSpec(shape, tf.int32)], jit_compile=xla)
    def graph(types):
        ids, positions = episode_segments(TimeStep(types, (), (), ()))
        return ids, positions, make_attention_mask(ids)

    for types in np.int32([[M, L, F, M, M]]), np.int32([[F, L, F], [M, M, L]]):
        ids, positions = segments_of(*types)
        for got, expected in zip(
            graph(types), (ids, positions, make_attention_mask(ids)), strict=True
        ):
            np.testing.assert_array_equal(got, expected)
    assert graph.experimental_get_tracing_count() == 1


def test_a_functional_model_makes_the_mask_and_is_saved_with_it(tmp_path):
    ids, symbol = np.int32([[1, 1, 0, 2, 2], [0, 1, 1, 1, 0]]), keras.Input((None,), dtype="int32")
    keras.Model(symbol, make_attention_mask(symbol)).save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(model(ids), make_attention_mask(ids), strict=True)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="segment_ids must have rank 2"):
        make_attention_mask(np.array([1, 1]))
    with pytest.raises(ValueError, match="segment_ids must be integers, got float32"):
        make_attention_mask(np.ones((1, 2), np.float32))
    with pytest.raises(ValueError, match="length must be an integer of at least 1"):
        pack_episodes(numbered([1]), 0)
    with pytest.raises(TypeError, match="must be an EpisodeBatch, got a list"):
        pack_episodes([numbered([1])], 4)


def test_five_episodes_fill_two_rows():
    packed = pack_episodes(numbered([5, 3, 4, 2, 2]), 8)
    assert packed.segment_ids.tolist() == [[1, 1, 1, 1, 1, 2, 2, 2], [1, 1, 1, 1, 2, 2, 3, 3]]


def test_a_long_episode_is_cut():
    packed = pack_episodes(numbered([11]), 8)
    assert packed.trajectory.step_type.tolist() == [[F] + [M] * 7, [M] * 3 + [L] * 5]
    assert packed.trajectory.next_step_type.tolist() == [[M] * 8, [M, M, L] + [F] * 5]
    assert packed.next_observation["n"].tolist() == [[*range(2, 10)], [10, 11, -1, 0, 0, 0, 0, 0]]


@given(LENGTHS, st.integers(1, 12))
@example([], 3)
def test_no_step_is_lost_or_repeated(lengths, length):
    batch = numbered(lengths)
    steps, next_observation, ids, positions = packed = pack_episodes(batch, length)
    assert steps.observation["image"].shape == (len(ids), length, 2, 3)
    assert {x.dtype.name for x in (steps.step_type, steps.next_step_type, ids, positions)} == {
        "int32"
    }
    real = ids > 0
    index = steps.observation["n"][real] - 1
    assert sorted(index) == list(range(sum(lengths)))
    for got, source in [
        (steps.action, batch.actions),
        (steps.reward, batch.rewards),
        (steps.discount, batch.discounts),
        (steps.policy_info[0], batch.agent_infos[0]),
        (next_observation["n"], batch.next_observations["n"]),
    ]:
        np.testing.assert_array_equal(got[real], source[index], strict=True)
        assert not got[~real].any()
    assert (np.diff(steps.observation["n"])[positions[:, 1:] > 0] == 1).all()
    assert ids.max(axis=1).sum() == sum(-(-n // length) for n in lengths)
    np.testing.assert_array_equal(episode_segments(packed.next_time_step), (ids, positions))
    np.testing.assert_array_equal(make_timestep_mask(packed.next_time_step, True), real)


@settings(max_examples=25)
@given(LENGTHS.filter(len))
def test_returns_on_packed_rows_are_each_episodes_own(lengths):
    batch = numbered(lengths)
    steps, _, ids, _ = pack_episodes(batch, 20)
    expected = batch.discounted_returns(0.5)[steps.observation["n"][ids > 0] - 1]
    np.testing.assert_allclose(discounted_returns(steps, gamma=0.5)[ids > 0], expected, rtol=1e-5)


def test_attention_on_packed_rows_gives_each_episode_what_it_gets_alone():
    keras.utils.set_random_seed(0)
    rng, attention = np.random.default_rng(0), keras.layers.MultiHeadAttention(2, 4)
    tokens, places = rng.normal(size=(2, 200, 6)).astype(np.float32)
    for _ in range(8):
        batch = numbered(rng.integers(1, 13, rng.integers(1, 8)).tolist())
        steps, _, ids, positions = pack_episodes(batch, 12)
        x = tokens[steps.observation["n"]] + places[positions]
        together = attention(x, x, attention_mask=make_attention_mask(ids)).numpy()
        assert np.isfinite(together).all()
        for episode in batch:
            numbers = episode.observations["n"]
            x = (tokens[numbers] + places[: len(numbers)])[None]
            alone = attention(x, x, use_causal_mask=True)[0]
            own = together[np.isin(steps.observation["n"], numbers)]
            np.testing.assert_allclose(own, alone, atol=1e-5)


def test_rows_of_256_are_under_two_percent_padding():
    lengths = np.random.default_rng(0).integers(1, 201, 10_000)
    ones = np.ones(lengths.sum(), bool)
    fields = {"observations": (), "last_observations": (), "actions": (), "rewards": ()}
    packed = pack_episodes(EpisodeBatch(lengths=lengths, discounts=ones, **fields), 256)
    assert (packed.segment_ids == 0).mean() < 0.02
