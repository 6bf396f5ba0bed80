import numpy as np
import pytest
import tensorflow as tf

from drivetrain.specs.array_spec import ArraySpec
from drivetrain.specs.conform import SpecError
from drivetrain.trajectories import time_step as ts
from tests import fakes
from tests.fakes import F, L, M

LATER_STEPS = [(ts.transition, M, 1), (ts.termination, L, 0), (ts.truncation, L, 1)]


def record(step_type, reward, discount, observation):
    return ts.TimeStep(np.int32(step_type), np.float32(reward), np.float32(discount), observation)


@pytest.mark.parametrize(("build", "step_type", "discount"), LATER_STEPS)
def test_later_steps_take_their_outer_axes_from_the_reward(build, step_type, discount):
    seen = np.arange(2)
    fakes.assert_same(build(seen, 3), record(step_type, 3, discount, seen))
    batch = record([step_type] * 2, [3, 4], [discount] * 2, {"x": seen})
    fakes.assert_same(build({"x": seen}, np.array([3, 4])), batch)


@pytest.mark.parametrize(("build", "step_type", "discount"), LATER_STEPS)
@pytest.mark.parametrize("convert", [np.array, tf.constant])
def test_a_vector_reward_has_a_scalar_step_type(build, step_type, discount, convert):
    time_step = build(0, convert([1, -2]), outer_dims=())
    fakes.assert_same(time_step, record(step_type, [1, -2], discount, 0))


@pytest.mark.parametrize(("build", "step_type", "discount"), LATER_STEPS)
def test_later_steps_in_a_graph_of_unknown_batch_size(build, step_type, discount):
    graph = tf.function(lambda x: build(x, x), input_signature=[tf.TensorSpec([None], tf.float64)])
    for x in np.ones(1), np.arange(3.0):
        fakes.assert_same(graph(x), record([step_type] * len(x), x, [discount] * len(x), x))


def test_restart():
    fakes.assert_same(ts.restart(7), record(F, 0, 1, 7))
    batch = ts.restart(7, 2, ArraySpec((3,), np.float32))
    fakes.assert_same(batch, record([F, F], np.zeros((2, 3)), [1, 1], 7))


@pytest.mark.parametrize("size", [lambda x: tf.shape(x)[0], tf.shape], ids=["scalar", "vector"])
def test_restart_in_a_graph_of_unknown_batch_size(size):
    signature = [tf.TensorSpec([None], tf.float64)]
    graph = tf.function(lambda x: ts.restart(x, size(x)), input_signature=signature)
    fakes.assert_same(graph(np.ones(2)), record([F, F], [0, 0], [1, 1], np.ones(2)))


@pytest.mark.parametrize("convert", [np.int32, tf.constant])
def test_predicates(convert):
    step = ts.TimeStep(convert([F, M, L]), (), (), ())
    np.testing.assert_array_equal([step.is_first(), step.is_mid(), step.is_last()], np.eye(3))


@pytest.mark.parametrize("reward", [None, np.nan, np.inf, 1e300])
def test_a_reward_must_be_a_finite_number(reward):
    with pytest.raises(SpecError, match=r"^reward: expected"):
        ts.transition(np.zeros(1), reward)
    with pytest.raises(SpecError, match=r"^reward in row 1: expected"):
        ts.transition(np.zeros(2), np.array([0, reward]))


@pytest.mark.parametrize("kind", [ArraySpec, tf.TensorSpec])
def test_time_step_spec_is_of_the_observation_spec_s_kind(kind):
    spec = ts.time_step_spec(kind((2,), np.uint8))
    assert all(isinstance(field, kind) for field in spec)
    assert [field.dtype for field in spec] == [np.int32, np.float32, np.float32, np.uint8]
