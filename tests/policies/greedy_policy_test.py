"""Policies written TF-Agents' way, and the wrappers that take them."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

from drivetrain import policies
from drivetrain.drivers.tf_driver import TFDriver
from drivetrain.environments import TFPyEnvironment
from drivetrain.policies.action_masks import MaskFromKey
from drivetrain.policies.random_tf_policy import RandomTFPolicy
from drivetrain.specs import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import PolicyStep, time_step as ts
from tests.fakes import lasting

ROWS = 20_000
CHOICE = BoundedArraySpec((), np.int32, 0, 2)
SPEC = ts.time_step_spec({"action_mask": ArraySpec((3,), bool)})
STEP = ts.restart({"action_mask": np.tile([True, False, True], (ROWS, 1))}, ROWS)


class Counting(policies.TFPolicy):
    """The likeliest action is the number of steps so far."""

    def __init__(self, time_step_spec, action_spec=CHOICE, **options):
        super().__init__(time_step_spec, action_spec, {"steps": action_spec}, **options)

    def _distribution(self, time_step, policy_state):
        steps = policy_state["steps"]
        return PolicyStep(SimpleNamespace(mode=lambda: steps), {"steps": steps + 1})


def test_a_greedy_policy_runs_in_the_compiled_driver_and_in_python():
    env = TFPyEnvironment(lasting(2))
    policy = policies.GreedyPolicy(Counting(env.time_step_spec()))
    unroll, _, _ = TFDriver(env, policy, []).unroll(env.reset(), (), 5)
    assert unroll.trajectory.action.numpy().tolist() == [[0, 1, 2, 0, 1]]
    in_python, single = policies.PyTFEagerPolicy(policy, use_tf_function=True), lasting(3)
    step = in_python.action(single.reset())
    assert in_python.action(single.step(0), step.state) == (1, {"steps": 2}, ())


def test_exploration_has_its_rate_and_obeys_the_mask():
    options = {"observation_and_action_constraint_splitter": MaskFromKey()}
    tf.random.set_seed(0)
    policy = policies.EpsilonGreedyPolicy(Counting(SPEC, emit_log_probability=True, **options), 0.4)
    action, _, info = policy.action(STEP)
    tf.random.set_seed(None)
    assert np.bincount(action) / ROWS == pytest.approx([0.8, 0, 0.2], abs=0.015)
    assert np.unique(np.exp(info.log_probability)) == pytest.approx([0.2, 0.6])


@pytest.mark.parametrize("xla", [False, True])
def test_random_integers_may_have_any_range(xla):
    policy = RandomTFPolicy(SPEC, BoundedArraySpec((), np.int32), seed=0)
    action = tf.function(lambda: policy.action(STEP).action, jit_compile=xla)().numpy()
    assert np.quantile(action / 2**31, [0, 0.25, 1]) == pytest.approx([-1, -0.5, 1], abs=0.03)
    assert np.mean(action % 2) == pytest.approx(0.5, abs=0.02)


def test_update_reaches_the_variables_of_keras_layers():
    one, other = Counting(SPEC), Counting(SPEC)
    for policy, value in (one, 1.0), (other, 5.0):
        policy.layer = keras.layers.Dense(1, use_bias=False)
        policy.layer.build((1,))
        policy.layer.kernel.assign([[value]])
    one.update(other, tau=0.25)
    assert [x.numpy().item() for x in one.variables()] == [2]


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="epsilon"):
        policies.EpsilonGreedyPolicy(Counting(SPEC), 1.5)
    with pytest.raises(ValueError, match="stationary_mask: expected 3 entries"):
        policies.EpsilonGreedyPolicy(Counting(SPEC), 0.5, exploration_mask=[0, 0, 0])
    with pytest.raises(NotImplementedError, match="RandomTFPolicy does not define _distribution"):
        policies.GreedyPolicy(RandomTFPolicy(SPEC, CHOICE)).action(STEP)
