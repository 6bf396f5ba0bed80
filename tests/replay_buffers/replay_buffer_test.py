import subprocess
import sys
import threading

import gin
import numpy as np
import pytest

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.replay_buffers.replay_buffer import ReplayBuffer
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, sample_spec_nest, zeros_nest
from drivetrain.specs.conform import SpecError
from drivetrain.trajectories import time_step as ts
from drivetrain.trajectories.policy_step import PolicyStep
from drivetrain.trajectories.trajectory import Transition, from_transition, to_n_step_transition
from tests import fakes
from tests.fakes import INTEGER, F, L, M, assert_same


def spec_of(observation=INTEGER, reward=None):
    time_step = ts.time_step_spec(observation, reward)
    return from_transition(time_step, PolicyStep(INTEGER), time_step)


def feed(buffer, *time_steps):
    for i in range(1, len(time_steps)):
        buffer(Transition(time_steps[i - 1], PolicyStep(0), time_steps[i]))
    return buffer


def counting(first, last):
    return [ts.restart(first), *(ts.transition(n, 1) for n in range(first + 1, last + 1))]


def collected(env, length, capacity=100_000, **options):
    buffer = ReplayBuffer(spec_of(), capacity, seed=0, **options)
    buffer.add_unroll(fakes.unroll(env, fakes.zero_policy(), length))
    return buffer


def pairs(data):
    return np.stack([data.time_step.observation, data.next_time_step.observation], -1).tolist()


def assert_frequencies(drawn, values, masses):
    """Each value's count is within 4.5 standard deviations, and no other value was drawn."""
    counts = np.array([np.count_nonzero(drawn == value) for value in values])
    assert counts.sum() == len(drawn)
    expected = len(drawn) * np.divide(masses, np.sum(masses))
    np.testing.assert_array_less(abs(counts - expected), 4.5 * np.sqrt(expected) + 1e-9)


def test_windows_in_a_ring_never_cross_the_write_position():
    buffer = feed(ReplayBuffer(spec_of(), 4, seed=0), *counting(1, 7))  # Steps from 1 to 6.
    windows = buffer.sample_sequences(200, 2).data.time_step.observation
    assert set(map(tuple, windows.tolist())) == {(3, 4), (4, 5), (5, 6)}
    assert buffer.gather_all().time_step.observation.tolist() == [3, 4, 5, 6]


@pytest.mark.parametrize(("end", "discount"), [(ts.truncation, 0.5), (ts.termination, 0)])
def test_n_steps_stop_at_an_episodes_end(end, discount):
    steps = ts.restart(10), ts.transition(11, 2), end(12, 4), ts.restart(50), ts.transition(51, 8)
    buffer = feed(ReplayBuffer(spec_of(), 10, seed=0), *steps)
    data = buffer.sample_transitions(50, n_steps=4, gamma=0.5).data
    index = data.time_step.observation.tolist().index(10)
    assert tuple(field[index] for field in data.next_time_step) == (L, 4, discount, 12)


def test_n_steps_of_integer_rewards_sum_to_a_float():
    spec = spec_of(reward=ArraySpec((), np.int64))
    steps = [ts.TimeStep(np.int32(t), np.int64(3), np.float32(1), np.int32(t)) for t in (F, M, L)]
    buffer = feed(ReplayBuffer(spec, 10, seed=0), *steps)
    data = buffer.sample_transitions(20, n_steps=2, gamma=0.5).data
    assert_same(data.next_time_step.reward, np.float32([4.5, 3])[data.time_step.observation])


def test_n_steps_agree_with_to_n_step_transition_on_nested_vector_rewards():
    reward_spec = {"a": ArraySpec((2, 3), np.float32), "b": ts.REWARD_SPEC}
    rng = np.random.default_rng(0)
    steps = [
        ts.TimeStep(
            np.int32(step_type),
            {"a": rng.random((2, 3), np.float32), "b": np.float32(rng.random())},
            np.float32(rng.random()),
            np.int32(i),
        )
        for i, step_type in enumerate([F, M, M, M, L, F, M, M])
    ]
    buffer = feed(ReplayBuffer(spec_of(reward=reward_spec), 10, seed=0), *steps[:5])
    data = buffer.sample_transitions(30, n_steps=3, gamma=0.9).data
    stream = from_transition(nest.stack(steps[:-1]), PolicyStep(()), nest.stack(steps[1:]))
    windows = data.time_step.observation[:, None] + np.arange(4)
    expected = to_n_step_transition(nest.map_structure(lambda x: x[windows], stream), 0.9)
    for actual, wanted in zip(*map(nest.flatten, (data[2], expected[2])), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        ({"max_steps": 1}, [[0, 1], [100, 101]]),
        (
            {"max_episodes": 1, "end_episode_on_boundary": False},
            [[0, 1], [1, 2], [100, 101], [101, 102]],
        ),
    ],
)
def test_a_reset_between_runs_keeps_the_last_observation(budget, expected):
    env, buffer = fakes.lasting(2), ReplayBuffer(spec_of(), 10, seed=0)
    driver = PyDriver(env, fakes.CountingPolicy(), [buffer], **budget)
    driver.run(env.reset())
    driver.run(env.reset())
    data = buffer.gather_all()
    assert pairs(data) == expected
    assert data.action_step.info == ()
    far = buffer.sample_transitions(50, n_steps=9).data
    assert_same(far.time_step.observation // 100, far.next_time_step.observation // 100)


def test_each_observation_is_stored_once_in_its_own_dtype():
    spec = {"image": ArraySpec((32, 32, 3), np.uint8), "arm": ArraySpec((2,), np.float64)}
    seen = [sample_spec_nest(spec, np.random.default_rng(i)) for i in range(11)]
    seen[4]["arm"][0] = np.nan
    steps = [ts.TimeStep(M, 0, 1, observation) for observation in seen]
    buffer = feed(ReplayBuffer(spec_of(spec), 1000), *steps)
    assert_same(buffer.get_state()["ring"]["frames"]["observation"], nest.stack(seen))
    assert_same(buffer.gather_all().next_time_step.observation, nest.stack(seen[1:]))


def test_text_is_kept_whole():
    steps = [ts.TimeStep(M, 0, 1, text) for text in ("go", "go north", "stop")]
    buffer = feed(ReplayBuffer(spec_of(ArraySpec((), str)), 10), *steps)
    assert pairs(buffer.gather_all()) == [["go", "go north"], ["go north", "stop"]]


def test_the_buffer_shares_no_memory_with_its_caller():
    buffer, reused = ReplayBuffer(spec_of(ArraySpec((1,), np.int32)), 10), np.zeros(1, np.int32)
    feed(buffer, ts.TimeStep(F, 0, 1, reused), ts.TimeStep(M, 1, 1, reused))
    reused += 1
    for leaf in nest.flatten((buffer.sample_transitions(2), buffer.get_state()["ring"])):
        leaf.fill(7)
    assert pairs(buffer.gather_all()) == [[[0, 0]]]


def test_uniform_sampling_is_even_over_rows_of_unequal_episodes():
    buffer = collected(fakes.batch_lasting(1, 3, 50), 40, capacity=45)
    keys = buffer.sample_transitions(100_000).keys
    assert len(np.unique(keys)) == len(buffer)
    assert_frequencies(keys, np.unique(keys), np.ones(len(buffer)))


@pytest.mark.parametrize("short_episodes", [1, 2000])
@pytest.mark.parametrize("alpha", [0, 1])
def test_sequences_are_exact_however_rare(short_episodes, alpha):
    env = fakes.lasting(5, *[1] * short_episodes)
    buffer = collected(env, 6 + 2 * short_episodes, priority_exponent=alpha)
    sample = buffer.sample_sequences(100, 3)
    buffer.update_priorities(sample.keys, 1 + sample.data.time_step.observation[:, 0])
    starts = buffer.sample_sequences(20_000, 3).data.time_step.observation[:, 0]
    assert_frequencies(starts, [0, 1, 2], np.array([1, 2, 3]) ** alpha)


@pytest.mark.parametrize("capacity", [50, 20_011])
def test_prioritised_frequencies_and_weights_match_their_formulas(capacity):
    alpha, beta = 0.6, 0.4
    buffer = ReplayBuffer(spec_of(), capacity, priority_exponent=alpha, seed=0)
    feed(buffer, *counting(0, capacity + 20))
    priority = np.random.default_rng(0).choice([0, 0.5, 2, 9], capacity + 20)
    sample = buffer.sample_transitions(20 * capacity)
    assert len(np.unique(sample.keys)) == capacity
    buffer.update_priorities(sample.keys, priority[sample.data.time_step.observation])

    sample = buffer.sample_transitions(200_000, importance_exponent=beta)
    drawn, stored = sample.data.time_step.observation, np.arange(20, capacity + 20)
    chance = priority**alpha / np.sum(priority[stored] ** alpha)
    for group in priority, np.arange(len(priority)) % 64, np.arange(len(priority)) // 500:
        values = np.unique(group[stored])
        masses = [chance[stored][group[stored] == value].sum() for value in values]
        assert_frequencies(group[drawn], values, masses)
    largest = (capacity * chance[stored][chance[stored] > 0].min()) ** -beta
    expected = (capacity * chance[drawn]) ** -beta / largest
    np.testing.assert_allclose(sample.weights, expected.astype(np.float32), rtol=1e-6, strict=True)


def test_a_huge_priority_leaves_no_rounding_error_behind():
    buffer = collected(fakes.lasting(9), 2, priority_exponent=1)
    keys = np.unique(buffer.sample_transitions(50).keys)
    for priorities in [1e30, 1], [3e-9, 1e-9]:
        buffer.update_priorities(keys, priorities)
        assert_frequencies(buffer.sample_transitions(5000).keys, keys, priorities)
    buffer.update_priorities(keys, [0, 0])
    with pytest.raises(ValueError, match="priority 0"):
        buffer.sample_transitions(1)


def test_a_capacity_beyond_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"frames of 28,238 bytes needs 282,380\.0 GB"):
        ReplayBuffer(spec_of(ArraySpec((84, 84, 4), np.uint8)), 10**10)


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr("drivetrain._runtime.memory._CONTAINER_LIMITS", [limit])
    limit.write_text("max\n")
    ReplayBuffer(spec_of(), 10**7)
    limit.write_text("100000000\n")
    with pytest.raises(MemoryError, match=r"needs 0\.2 GB, but there is 0\.1 GB"):
        ReplayBuffer(spec_of(), 10**7)


def other_state(spec=None, capacity=20, priority_exponent=1):
    spec = spec or spec_of()
    buffer = ReplayBuffer(spec, capacity, priority_exponent=priority_exponent)
    return feed(buffer, *[ts.TimeStep(M, 0, 1, zeros_nest(spec.observation))] * 2).get_state()


def two_rows():
    return fakes.unroll(fakes.batch_lasting(2, 2), fakes.zero_policy(), 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda b: feed(b, ts.restart(0), ts.transition(0.5, 1)), SpecError, "next_observation"),
        (lambda b: feed(b, ts.restart([1, 2]), ts.transition(1, 1)), SpecError, "shape"),
        (lambda b: feed(b, ts.restart(0), ts.TimeStep(M, np.nan, 1, 1)), SpecError, "reward"),
        (lambda b: b(two_rows().trajectory), TypeError, "got a Trajectory"),
        (lambda b: b.add_unroll(two_rows().trajectory), TypeError, "got a Trajectory"),
        (lambda b: b.add_unroll(two_rows()), ValueError, "holds 1 rows, but got a batch of 2"),
        (lambda b: b.sample_transitions(0), ValueError, "count must be"),
        (lambda b: b.sample_transitions(1, n_steps=1.5), ValueError, "n_steps must be"),
        (lambda b: b.sample_transitions(1, gamma=2), ValueError, "gamma must be"),
        (lambda b: b.sample_sequences(1, 2, importance_exponent=-1), ValueError, "importance_"),
        (lambda b: b.sample_sequences(1, 4), ValueError, "begins 4 in a row"),
        (lambda b: b.as_dataset(1, length=2, n_steps=2), ValueError, "not both"),
        (lambda b: b.update_priorities([0, 1], [5, np.nan]), ValueError, "got nan"),
        (lambda b: b.update_priorities([0, 1], [5, -1]), ValueError, "got -1"),
        (lambda b: b.update_priorities([0, 1], [5, 1e308]), ValueError, "too large"),
        (lambda b: b.update_priorities([0, 1], [[1], [2]]), ValueError, "keys have shape"),
        (lambda b: b.update_priorities([0.5], [1]), TypeError, "keys must be"),
        (lambda b: b.set_state(other_state(capacity=9)), ValueError, "saved capacity is 9"),
        (lambda b: b.set_state(other_state(priority_exponent=0)), ValueError, "saved priority_"),
        (lambda b: b.set_state(other_state(spec_of(ts.REWARD_SPEC))), ValueError, "observation"),
        (lambda b: b.set_state(other_state(spec_of({"a": INTEGER}))), ValueError, "observation"),
    ],
)
def test_a_refused_call_names_its_cause_and_changes_nothing(call, error, message):
    buffer = collected(fakes.lasting(3), 8, capacity=20, priority_exponent=1)
    before = buffer.get_state()
    with pytest.raises(error, match=message):
        call(buffer)
    assert_same(buffer.get_state(), before)


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="must be a Trajectory of specs"):
        ReplayBuffer(ts.time_step_spec(INTEGER), 10)
    with pytest.raises(ValueError, match="capacity must be an integer"):
        ReplayBuffer(spec_of(), 1.5)
    with pytest.raises(ValueError, match="each of 2 rows"):
        ReplayBuffer(spec_of(), 1).add_unroll(two_rows())


def test_threads_may_add_while_others_sample():
    buffer = feed(ReplayBuffer(spec_of(), 16, priority_exponent=1), *counting(0, 1))
    writer = threading.Thread(target=feed, args=(buffer, *counting(0, 20_000)))
    writer.start()
    while True:
        data = buffer.sample_transitions(2000, n_steps=3).data
        gap = data.next_time_step.observation - data.time_step.observation
        np.testing.assert_array_equal(gap, data.next_time_step.reward)
        if not writer.is_alive():
            break
    assert pairs(buffer.gather_all())[-1] == [19_999, 20_000]


def test_gin_binds_the_arguments():
    with gin.config_scope("replay_test"):
        gin.bind_parameter("replay_test/drivetrain.ReplayBuffer.capacity", 12)
        assert ReplayBuffer(spec_of()).capacity == 12
    gin.clear_config()


def test_replay_loads_without_tensorflow():
    code = "import sys, drivetrain.replay_buffers.replay_buffer; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("options", [{"n_steps": 2, "gamma": 0.5}, {"length": 2}])
def test_a_dataset_draws_what_a_direct_call_would_and_never_ahead(options):
    spec = spec_of({"b": INTEGER, "a": ArraySpec((2,), np.uint8)})
    buffer, twin = (ReplayBuffer(spec, 4, priority_exponent=1, seed=0) for _ in range(2))
    dataset = buffer.as_dataset(5, **options)
    assert dataset.element_spec.keys.shape == (5,)
    elements = iter(dataset)
    draw = twin.sample_sequences if "length" in options else twin.sample_transitions
    for start in range(0, 200, 10):
        steps = [ts.TimeStep(M, n, 1, {"b": n, "a": [n, 1]}) for n in range(start, start + 5)]
        feed(buffer, *steps)
        feed(twin, *steps)
        element, expected = next(elements), draw(5, **options)
        assert_same(element, expected)
        buffer.update_priorities(element.keys, element.weights)
        twin.update_priorities(expected.keys, expected.weights)
