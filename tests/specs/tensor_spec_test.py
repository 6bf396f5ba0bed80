import numpy as np
import pytest
import tensorflow as tf

from drivetrain import specs
from drivetrain.specs import ArraySpec, BoundedArraySpec, tensor_spec
from drivetrain.trajectories import PolicyInfo, policy_step, time_step as ts

NEST = {"a": ArraySpec((2,), np.float32, "a"), "b": (BoundedArraySpec((), np.uint8, 1, 3),)}


def test_specs_survive_tensors_and_a_file(tmp_path):
    assert specs.from_spec(NEST)["b"] == (specs.BoundedTensorSpec((), tf.uint8, 1, 3),)
    tensor_spec.to_pbtxt_file(path := tmp_path / "new/specs.pbtxt", NEST)
    assert tensor_spec.to_array_spec(tensor_spec.from_pbtxt_file(path)) == NEST
    wider = tensor_spec.add_outer_dims_nest(NEST, (None, 4))
    assert tensor_spec.remove_outer_dims_nest(wider, 2) == specs.from_spec(NEST)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_samples_reach_both_bounds_at_either_end_of_a_dtype(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    bounds = np.array([[low, high - 2], [low + 1, high]], dtype)
    spec = specs.from_spec(BoundedArraySpec((2,), dtype, *bounds))
    drawn = specs.sample_spec_nest(spec, seed=0, outer_dims=(100,)).numpy()
    np.testing.assert_array_equal([drawn.min(0), drawn.max(0)], bounds, strict=True)


@pytest.mark.parametrize("convert", [np.asarray, tf.constant])
def test_vector_rewards_take_their_outer_axes_from_the_discount(convert):
    reward = {"a": convert(np.ones((3, 2))), "b": convert(np.ones((3, 2)))}
    step = ts.transition(convert([0, 1, 2]), reward, convert([0.5, 1.0, 0.0]))
    assert np.array(step.step_type).tolist() == [1, 1, 1]
    assert np.array(step.discount).tolist() == [0.5, 1, 0]
    assert np.array(step.reward["a"]).dtype == np.float32
    assert ts.termination((), reward | {"c": convert(np.ones(3))}).discount.shape == (3,)
    with pytest.raises(specs.SpecError, match=r"reward: expected the discount's outer axes \(3,"):
        ts.truncation((), 1.0, convert([0.5, 1.0, 0.0]))


def test_a_log_probability_is_set_on_a_copy():
    assert policy_step.set_log_probability((), -1) == PolicyInfo(-1)
    assert policy_step.set_log_probability(PolicyInfo(0), -1) == PolicyInfo(-1)
    assert policy_step.set_log_probability(info := {"a": 1}, -1) == {"a": 1, "log_probability": -1}
    assert info == {"a": 1}
