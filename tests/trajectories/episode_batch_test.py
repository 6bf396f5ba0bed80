import numpy as np
import pytest
from hypothesis import example, given, strategies as st

from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.specs import nest
from drivetrain.trajectories.episode_batch import EpisodeBatch
from tests.fakes import CountingPolicy, assert_same, batch_lasting, lasting, unroll

LENGTHS = st.lists(st.integers(1, 5), min_size=1, max_size=5)


def random_batch(lengths):
    rng, steps, count = np.random.default_rng(lengths), sum(lengths), len(lengths)

    def observations(size):
        return {"image": rng.integers(0, 255, (size, 2, 3), np.uint8), "arm": (rng.random(size),)}

    return EpisodeBatch(
        lengths=lengths,
        observations=observations(steps),
        last_observations=observations(count),
        actions=rng.integers(0, 9, steps),
        rewards=rng.random((steps, 2), np.float32),
        discounts=rng.choice(np.float32([0, 0.5, 1]), steps),
        env_infos={"deep": {"name": rng.choice(["a", "bc"], steps)}},
        agent_infos={"value": rng.random(steps)},
        step_infos={"bonus": rng.random(steps)},
        episode_infos={"skill": rng.integers(0, 9, (count, 2))},
    )


def two_episodes(**changes):
    fields = {
        "lengths": [2, 3],
        "observations": np.array([0, 1, 10, 11, 12]),
        "last_observations": np.array([2, 13]),
        "actions": np.arange(5),
        "rewards": np.float32([1, 2, 7, 8, 9]),
        "discounts": np.float32([1, 0, 1, 1, 1]),
    }
    return EpisodeBatch(**fields | changes)


def test_two_episodes_worked_by_hand():
    batch = two_episodes()
    assert batch.next_observations.tolist() == [1, 2, 11, 12, 13]
    assert batch.padded_next_observations.tolist() == [[1, 2, 0], [11, 12, 13]]
    assert batch.valids.tolist() == [[True, True, False], [True, True, True]]
    assert (batch.terminated.tolist(), batch.timed_out.tolist()) == ([True, False], [False, True])
    assert batch.terminals.tolist() == [0, 1, 0, 0, 0]
    assert batch.returns.tolist() == [3, 24]
    assert batch.repeat(np.array([4, 5])).tolist() == [4, 4, 5, 5, 5]
    assert batch.discounted_returns(0.5).tolist() == [2, 2, 13.25, 12.5, 9]
    assert batch.discounted_returns(0.5, np.array([np.nan, 6])).tolist() == [2, 2, 14, 14, 12]


@given(LENGTHS)
def test_split_gives_views_and_concatenate_undoes_it(lengths):
    batch = random_batch(lengths)
    episodes = batch.split()
    assert [episode.lengths.tolist() for episode in episodes] == [[n] for n in lengths]
    for episode in episodes:
        shared = nest.map_structure(np.shares_memory, episode.as_dict(), batch.as_dict())
        assert all(nest.flatten(shared))
    assert_same(EpisodeBatch.concatenate(batch[:0], *episodes).as_dict(), batch.as_dict())


@given(LENGTHS, st.data())
def test_indexing_picks_what_it_would_from_a_list(lengths, data):
    batch, count = random_batch(lengths), len(lengths)
    one = st.integers(-count, count - 1)
    mask = st.lists(st.booleans(), min_size=count, max_size=count).map(np.array)
    index = data.draw(one | st.slices(count) | st.lists(one) | mask)
    picked = [batch.split()[i] for i in np.atleast_1d(np.arange(count)[index])]
    assert_same(batch[index].as_dict(), EpisodeBatch.concatenate(batch[:0], *picked).as_dict())


@given(LENGTHS)
def test_derived_values_equal_a_plain_loop(lengths):
    batch = random_batch(lengths)
    values = np.random.default_rng(0).random((len(lengths), 2))
    discounted = batch.pad(batch.discounted_returns(0.9, values))
    for i, episode in enumerate(batch):
        images = [*episode.observations["image"], *episode.last_observations["image"]]
        padded = batch.padded_next_observations["image"][i]
        assert_same(padded[: lengths[i]], np.array(images[1:]))
        assert not padded[lengths[i] :].any()
        np.testing.assert_allclose(batch.returns[i], sum(episode.rewards), rtol=1e-5)
        total = values[i]
        for t in reversed(range(lengths[i])):
            total = episode.rewards[t] + 0.9 * episode.discounts[t] * total
            np.testing.assert_allclose(discounted[i, t], total, rtol=1e-5)
    for name in (
        "observations",
        "actions",
        "rewards",
        "discounts",
        "env_infos",
        "agent_infos",
        "step_infos",
    ):
        unpadded = nest.map_structure(lambda x: x[batch.valids], getattr(batch, f"padded_{name}"))
        assert_same(unpadded, getattr(batch, name))


@given(LENGTHS)
def test_a_batch_survives_the_trip_through_a_trajectory(lengths):
    batch = random_batch(lengths).replace(env_infos={}, step_infos={}, episode_infos={})
    assert_same(EpisodeBatch.from_trajectory(batch.to_trajectory()).as_dict(), batch.as_dict())


@given(LENGTHS, st.booleans())
def test_a_driver_s_stream_survives_but_for_ignored_actions(lengths, truncated):
    window = unroll(
        lasting(*lengths, truncated=truncated), CountingPolicy(), sum(lengths) + len(lengths)
    )
    stream = nest.map_structure(lambda x: x[0], window.trajectory)
    real = ~stream.is_boundary()
    expected = stream.replace(action=stream.action * real, policy_info=stream.policy_info * real)
    assert_same(EpisodeBatch.from_trajectory(stream).to_trajectory(), expected)


@given(st.lists(LENGTHS, min_size=1, max_size=3), st.integers(0, 3), st.integers(1, 15))
@example([[1]], 0, 1)
@example([[5], [5]], 0, 4)
@example([[1], [1]], 0, 5)
def test_from_trajectory_keeps_the_whole_episodes(rows, skip, width):
    env = BatchedPyEnvironment([lasting(*lengths) for lengths in rows])
    window = nest.map_structure(lambda x: x[:, skip:], unroll(env, CountingPolicy(), skip + width))
    sources = (
        [(window,), 0],
        [(window.trajectory, window.next_time_step), 0],
        [(window.trajectory,), 1],
    )
    for arguments, boundary in sources:
        expected = []
        for lengths in rows:
            start = 0
            for episode, length in enumerate(lengths * 9):
                if skip <= start and start + length + boundary <= skip + width:
                    expected.append([100 * episode + t for t in range(length + 1)])
                start += length + 1
        batch = EpisodeBatch.from_trajectory(
            *arguments, step_infos={"next": window.next_time_step.observation}
        )
        assert [[*e.observations, *e.last_observations] for e in batch] == expected
        assert_same(batch.step_infos["next"], batch.next_observations)


def test_eager_tensors_are_taken():
    import tensorflow as tf

    window = unroll(batch_lasting(2, 3), CountingPolicy(), 7)
    batch = EpisodeBatch.from_trajectory(nest.map_structure(tf.constant, window))
    assert batch.lengths.tolist() == [2, 2, 3, 3]
    assert_same(batch.as_dict(), EpisodeBatch.from_trajectory(window).as_dict())


def test_a_batch_of_no_episodes_keeps_its_shapes():
    empty = random_batch([2])[:0]
    assert empty.split() == []
    assert empty.padded_next_observations["image"].shape == (0, 0, 2, 3)
    assert empty.returns.shape == empty.discounted_returns(0.5).shape == (0, 2)
    assert EpisodeBatch.from_trajectory(empty.to_trajectory()).rewards.shape == (0, 2)


def test_a_last_observation_of_a_wider_dtype_is_not_clipped():
    batch = two_episodes(
        observations=np.array(list("abcde")), last_observations=np.array(["won", "lost"])
    )
    assert batch.next_observations.tolist() == ["b", "won", "d", "e", "lost"]
    assert batch.to_trajectory().observation.tolist() == ["a", "b", "won", "c", "d", "e", "lost"]


def test_env_infos_that_differ_are_joined_with_masks():
    first = two_episodes()[0].replace(env_infos={"k": np.array([0, 5]), "v": np.ones((2, 1))})
    second = two_episodes()[1].replace(env_infos={"v": np.ones((3, 2))})
    infos = EpisodeBatch.concatenate(first, second).env_infos
    assert (infos["k"].tolist(), infos["_k"].tolist()) == ([0, 5, 0, 0, 0], [1, 1, 0, 0, 0])
    assert [len(value) for value in infos["v"]] == [1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": np.zeros(4)}, r"rewards must .* steps .*\[5\], but has shape \[4\]"),
        ({"env_infos": {"a": {"b": np.zeros(6)}}}, r"env_infos\['a'\]\['b'\] must"),
        ({"step_infos": {"bonus": np.zeros(2)}}, r"step_infos\['bonus'\] must"),
        ({"episode_infos": {"skill": np.zeros(5)}}, r"episode_infos\['skill'\] must .*\[2\]"),
        ({"last_observations": np.zeros((2, 3))}, r"last_observations has entries of shape \[3\]"),
        ({"last_observations": {"a": np.zeros(2)}}, "last_observations must have the structure"),
        ({"discounts": np.zeros((5, 1))}, "discounts must be a vector"),
        ({"lengths": [5, 0]}, "lengths must"),
        ({"lengths": [2.5, 2.5]}, "lengths must"),
    ],
)
def test_inconsistent_fields_are_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        two_episodes(**changes)


def test_misuse_is_explained():
    batch = two_episodes()
    with pytest.raises(ValueError, match=r"batches\[1\].step_infos must have the structure"):
        EpisodeBatch.concatenate(batch, two_episodes(step_infos={"bonus": np.zeros(5)}))
    with pytest.raises(TypeError, match=r"concatenate\(\*batches\)"):
        EpisodeBatch.concatenate([batch])
    with pytest.raises(IndexError, match="no episode 2"):
        batch[2]
    with pytest.raises(ValueError, match="last_values has entries of shape"):
        batch.discounted_returns(0.5, np.zeros((2, 1)))
    stream = batch.to_trajectory()
    with pytest.raises(ValueError, match=r"trajectory\.reward must start"):
        EpisodeBatch.from_trajectory(stream.replace(reward=stream.reward[1:]))
    with pytest.raises(ValueError, match="step 1 of row 0, but no boundary"):
        EpisodeBatch.from_trajectory(nest.map_structure(lambda x: x[~stream.is_boundary()], stream))
