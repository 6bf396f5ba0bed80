import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from drivetrain.specs import nest
from drivetrain.trajectories import returns
from drivetrain.trajectories.trajectory import Trajectory

GAMMA, LAM = 0.9, 0.7
GOES_ON, TERMINATES, CUT_SHORT = range(3)
patterns = arrays(
    int, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.sampled_from([0, 0, 1, 2])
)


def with_edge_cases(test):
    for shape, ending in [((1, 1), 0), ((1, 1), 2), ((3, 1), 1), ((2, 5), 0), ((2, 5), 2)]:
        test = example(np.full(shape, ending))(test)
    return settings(max_examples=25)(given(patterns)(test))


def window(endings):
    """Random data whose steps end as `endings` says, unless they are boundaries."""
    rng = np.random.default_rng(endings.size)
    rows, length = endings.shape
    types = np.zeros((rows, length + 1), np.int32)
    types[:, 0] = np.arange(rows) % 3
    for time in range(length):
        types[:, time + 1] = np.where(types[:, time] == 2, 0, 1 + (endings[:, time] != GOES_ON))
    reward, log_ratios = rng.normal(size=(2, rows, length)).astype("f")
    discount = (rng.uniform(0.5, 1, endings.shape) * (endings != TERMINATES)).astype("f")
    values = rng.normal(size=types.shape).astype("f")
    trajectory = Trajectory(types[:, :-1], (), (), (), types[:, 1:], reward, discount)
    return trajectory, values[:, :-1].copy(), values[:, 1:].copy(), log_ratios


def estimates(trajectory, values, next_values, log_ratios, lam=LAM):
    factors = {"gamma": GAMMA, "lam": lam}
    corrected = returns.vtrace(trajectory, values, next_values, log_ratios, max_rho=1.5, **factors)
    return {
        "plain": returns.discounted_returns(trajectory, gamma=GAMMA),
        "bootstrapped": returns.discounted_returns(trajectory, next_values, gamma=GAMMA),
        "lambda": returns.lambda_returns(trajectory, next_values, **factors),
        "gae": returns.generalized_advantages(trajectory, values, next_values, **factors),
        "targets": corrected.targets,
        "advantages": corrected.advantages,
        "retrace": returns.retrace(trajectory, values, next_values, log_ratios, **factors),
    }


def episodes(trajectory):
    """The row and the times of each episode's steps."""
    for row, next_types in enumerate(trajectory.next_step_type):
        for times in np.split(np.arange(len(next_types)), np.flatnonzero(next_types == 0)):
            if (steps := times[next_types[times] != 0]).size:
                yield row, steps


def by_definition(r, d, v, next_v, ratio):
    """One episode's estimates, as forward sums rather than recurrences."""
    g, count = GAMMA * d, len(r)
    delta, rho, c = r + g * next_v - v, np.minimum(1.5, ratio), LAM * np.minimum(1, ratio)

    def total(terms, decay, start, stop=count):
        return sum(np.prod(decay[start:k]) * terms[k] for k in range(start, stop))

    def n_step(start, stop):
        return total(r, g, start, stop) + np.prod(g[start:stop]) * next_v[stop - 1]

    for t in range(count):
        shorter = sum(LAM ** (n - t - 1) * n_step(t, n) for n in range(t + 1, count))
        later = total(rho * delta, g * c, t + 1)
        yield {
            "plain": total(r, g, t),
            "bootstrapped": n_step(t, count),
            "lambda": (1 - LAM) * shorter + LAM ** (count - t - 1) * n_step(t, count),
            "gae": total(delta, g * LAM, t),
            "targets": v[t] + total(rho * delta, g * c, t),
            "advantages": rho[t] * (r[t] + g[t] * (next_v[t] + LAM * later) - v[t]),
            "retrace": v[t] + total(delta, g * np.roll(c, -1), t),
        }


def assert_close(actual, expected):
    nest.map_structure(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), actual, expected)


@with_edge_cases
def test_each_estimator_equals_a_loop_over_episodes(endings):
    trajectory, values, next_values, log_ratios = data = window(endings)
    actual = estimates(*data)
    expected = {name: np.zeros(endings.shape) for name in actual}
    columns = trajectory.reward, trajectory.discount, values, next_values, np.exp(log_ratios)
    for row, times in episodes(trajectory):
        for time, step in zip(times, by_definition(*(x[row, times] for x in columns)), strict=True):
            for name, value in step.items():
                expected[name][row, time] = value
    assert_close(actual, expected)


@with_edge_cases
def test_estimators_reduce_to_simpler_ones(endings):
    trajectory, values, next_values, log_ratios = window(endings)
    baseline = values * ~trajectory.is_boundary()
    on_policy = trajectory, values, next_values, 0 * log_ratios
    whole, mixed = estimates(*on_policy, lam=1.0), estimates(*on_policy)
    assert_close(whole["gae"] + baseline, whole["bootstrapped"])
    assert_close(whole["targets"], whole["bootstrapped"])
    assert_close(mixed["gae"] + baseline, mixed["lambda"])
    assert_close((mixed["targets"], mixed["advantages"]), (mixed["lambda"], mixed["gae"]))
    assert_close((whole["retrace"], mixed["retrace"]), (whole["bootstrapped"], mixed["lambda"]))


@with_edge_cases
def test_retrace_without_traces_is_one_step_and_with_the_target_probability_is_tree_backup(endings):
    trajectory, q, next_values, log_ratios = window(endings)
    one_step = returns.lambda_returns(trajectory, next_values, gamma=GAMMA, lam=0)
    for logs, lam in (log_ratios, 0), (np.full_like(q, -np.inf), 1):
        assert_close(
            returns.retrace(trajectory, q, next_values, logs, gamma=GAMMA, lam=lam), one_step
        )

    pi, expected = np.exp(-np.abs(log_ratios)), np.array(one_step)
    for row, times in episodes(trajectory):
        for t in times[-2::-1]:  # The action taken has its return in place of its Q.
            change = pi[row, t + 1] * (expected[row, t + 1] - q[row, t + 1])
            expected[row, t] += GAMMA * trajectory.discount[row, t] * change
    assert_close(returns.retrace(trajectory, q, next_values, np.log(pi), gamma=GAMMA), expected)


@with_edge_cases
def test_nothing_outside_an_episode_changes_its_targets(endings):
    trajectory, *others = window(endings)
    before = estimates(trajectory, *others)
    for row, times in list(episodes(trajectory))[1::3][:2]:
        inside = np.zeros(endings.shape, bool)
        inside[row, times] = True
        floats = trajectory.reward, trajectory.discount, *others
        reward, discount, *spoiled = (np.where(inside, x, np.nan) for x in floats)
        after = estimates(trajectory.replace(reward=reward, discount=discount), *spoiled)
        for name, value in after.items():
            np.testing.assert_array_equal(value[inside], before[name][inside])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_graphs_with_unknown_sizes_agree_with_eager(jit_compile):
    template = window(np.zeros((1, 1)))
    signature = nest.map_structure(lambda x: tf.TensorSpec([None, None], x.dtype), template)
    graph = tf.function(lambda *x: estimates(*x), signature, jit_compile=jit_compile)
    rng = np.random.default_rng(0)
    for endings in (
        np.ones((1, 1)),
        np.zeros((3, 4)),
        np.ones((3, 4)),
        rng.integers(3, size=(3, 4)),
    ):
        assert_close(graph(*window(endings)), estimates(*window(endings)))


@pytest.mark.parametrize(("discount", "advantage"), [(1, 2), (0, -1)])
def test_the_last_step_bootstraps_only_if_truncated(discount, advantage):
    rows = [[1, 2, 0]], [[2, 0, 1]], [[1, 0, 99]], [[discount, 1, 1]], [[2, 6, 50]], [[6, 50, 70]]
    step_type, next_type, reward, discounts, values, next_values = map(np.array, rows)
    trajectory = Trajectory(step_type, (), (), (), next_type, reward, discounts)
    result = returns.generalized_advantages(trajectory, values, next_values, gamma=0.5, lam=0.9)
    assert result.numpy()[0, :2].tolist() == [advantage, 0]


def test_an_episode_that_a_reset_abandoned_is_truncated():
    ones = np.ones((1, 3), "f")
    trajectory = Trajectory(np.int32([[0, 1, 0]]), (), (), (), np.int32([[1, 1, 1]]), ones, ones)
    assert returns.discounted_returns(trajectory, gamma=0.5).numpy().tolist() == [[1.5, 1, 1]]


def test_nested_and_vector_rewards_keep_their_form():
    trajectory, values, next_values, log_ratios = window(np.array([[0, 2, 0, 0], [0, 0, 1, 0]]))

    def widen(x):
        return {"pair": np.stack([x, 2 * x], -1), "precise": np.float64(x)}

    wide = trajectory.replace(reward=widen(trajectory.reward)), widen(values), widen(next_values)
    expected = estimates(trajectory, values, next_values, log_ratios)
    for name, result in estimates(*wide, log_ratios).items():
        assert_close(result, widen(expected[name]))
        assert (result["pair"].dtype, result["precise"].dtype) == (tf.float32, tf.float64)


def test_bad_arguments_are_refused_by_name():
    trajectory, values, next_values, log_ratios = window(np.zeros((2, 3)))
    with pytest.raises(ValueError, match=r"next_values must have the shape.*but has \[2, 3, 1\]"):
        estimates(trajectory, values, next_values[..., None], log_ratios)
    with pytest.raises(ValueError, match="log_ratios must start with the axes"):
        estimates(trajectory, values, next_values, log_ratios.T)
    with pytest.raises(ValueError, match="lam must be from 0 to 1"):
        estimates(trajectory, values, next_values, log_ratios, lam=95)
    graph = tf.function(
        lambda x: returns.discounted_returns(trajectory, x, gamma=0.5),
        [tf.TensorSpec([None, None])],
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="next_values must start with"):
        graph(next_values[:, :1])
