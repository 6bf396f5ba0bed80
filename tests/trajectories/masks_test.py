import numpy as np
import pytest
import tensorflow as tf

from drivetrain.trajectories import masks
from drivetrain.trajectories.time_step import TimeStep


def steps(step_type):
    return TimeStep(step_type, (), (), ())


def types(*rows):
    return np.array([["FML".index(letter) for letter in row] for row in rows], np.int32)


def run(mode, step_type, partial):
    def mask(step_type):
        return masks.make_timestep_mask(steps(step_type), allow_partial_episodes=partial)

    if mode == "eager":
        return mask(step_type)
    signature = [tf.TensorSpec([None, None], tf.int32)]
    return tf.function(mask, input_signature=signature, jit_compile=mode == "xla")(step_type)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
@pytest.mark.parametrize(
    ("rows", "partial", "expected"),
    [
        (["MLFMM"], False, [[1, 1, 0, 0, 0]]),
        (["MLFMM"], True, [[1, 1, 0, 1, 1]]),
        (["MMM"], False, [[0, 0, 0]]),
        (["MMM"], True, [[1, 1, 1]]),
        (["FLFLF", "MMMML"], False, [[0, 1, 0, 1, 0], [1, 1, 1, 1, 1]]),
        (["L", "M", "F"], False, [[1], [0], [0]]),
    ],
)
def test_mask(mode, rows, partial, expected):
    mask = run(mode, types(*rows), partial)
    assert mask.dtype == tf.float32
    assert mask.numpy().tolist() == expected


@pytest.mark.parametrize("shape", [(), (3,), (2, 3, 1)])
def test_wrong_rank_is_refused(shape):
    with pytest.raises(ValueError, match=rf"must have rank 2.*has rank {len(shape)}"):
        masks.make_timestep_mask(steps(np.ones(shape, np.int32)))


def test_rank_is_checked_when_the_graph_runs_if_it_was_unknown():
    mask = tf.function(
        lambda x: masks.make_timestep_mask(steps(x)),
        input_signature=[tf.TensorSpec(None, tf.int32)],
    )
    assert mask(types("ML")).numpy().tolist() == [[1, 1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"rank 2|not compatible"):
        mask(np.ones(3, np.int32))


def test_varying_shapes_do_not_retrace(monkeypatch):
    masks.make_timestep_mask(steps(types("ML")))
    monkeypatch.setattr(tf, "range", None)  # Tracing again would call it.
    for size in range(1, 12):
        mask = masks.make_timestep_mask(steps(np.full((size, size + 1), 2, np.int32)))
        assert mask.numpy().sum() == size * (size + 1)


def test_mask_inlines_into_a_graph():
    mask = tf.function(lambda x: masks.make_timestep_mask(steps(x)))
    graph = mask.get_concrete_function(tf.TensorSpec([None, None], tf.int32)).graph
    assert not [op for op in graph.get_operations() if "Call" in op.type]


def test_large_masks_agree_with_numpy():
    step_type = np.random.default_rng(0).choice(3, (600, 500), p=[0.01, 0.98, 0.01])
    ends_later = np.cumsum((step_type == 2)[:, ::-1], axis=1)[:, ::-1] > 0
    mask = masks.make_timestep_mask(steps(step_type))
    np.testing.assert_array_equal(mask, ends_later & (step_type != 0))


def statistics(values, mask):
    functions = masks.masked_mean, masks.masked_variance, masks.masked_normalize
    return [function(values, mask) for function in functions]


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
@pytest.mark.parametrize("share_kept", [0, 0.6, 1])
def test_statistics_and_gradients_ignore_what_is_masked_out(mode, share_kept):
    def with_gradient(values, mask):
        with tf.GradientTape() as tape:
            tape.watch(values)
            results = statistics(values, mask)
            total = sum(tf.reduce_sum(tf.sin(result)) for result in results)
        return results, tape.gradient(total, values)

    if mode != "eager":
        signature = [tf.TensorSpec([None, None, 2]), tf.TensorSpec([None, None])]
        with_gradient = tf.function(with_gradient, signature, jit_compile=mode == "xla")
    rng = np.random.default_rng(0)
    values, keep = rng.normal(size=(3, 4, 2)).astype("f"), rng.random((3, 4)) < share_kept
    values[~keep] = np.nan, np.inf
    (mean, variance, normal), gradient = with_gradient(tf.constant(values), np.float32(keep))

    kept = values[keep] if keep.any() else np.zeros((1, 2))
    np.testing.assert_allclose(mean, kept.mean(0), atol=1e-6)
    np.testing.assert_allclose(variance, kept.var(0), atol=1e-6)
    np.testing.assert_allclose(normal[keep], (values[keep] - kept.mean(0)) / kept.std(0), atol=1e-5)
    assert not normal[~keep].numpy().any()
    assert not gradient[~keep].numpy().any()
    assert np.isfinite(gradient).all()
    assert gradient[keep].numpy().all()


def test_statistics_take_nests_of_any_dtype_and_check_shapes():
    mean = masks.masked_mean({"a": np.array([[1, 2, 9]])}, [[True, True, False]])
    assert mean["a"].numpy() == 1.5
    with pytest.raises(ValueError, match="values must start with the axes of mask"):
        masks.masked_mean(np.zeros((2, 1)), np.ones((2, 3)))
