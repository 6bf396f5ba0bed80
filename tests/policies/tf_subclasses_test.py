"""Subclasses of the TF base classes are told from those written TF-Agents' way."""

import numpy as np
import pytest
import tensorflow as tf

from drivetrain.environments.tf_environment import TFEnvironment
from drivetrain.metrics import py_metrics
from drivetrain.policies.random_tf_policy import RandomTFPolicy
from drivetrain.policies.tf_policy import TFPolicy
from drivetrain.specs import ArraySpec, BoundedArraySpec, array_spec, tensor_spec
from drivetrain.trajectories import PolicyStep, time_step as ts

SPEC = ts.time_step_spec(ArraySpec((), np.float32))
ACTION = BoundedArraySpec((), np.int32, 0, 9)
STEP = ts.restart(np.zeros(2, np.float32), 2)


def width_of(noise):
    return PolicyStep(tf.fill([2], noise.shape[1]))


class Mixin:
    def _action(self, time_step, policy_state, noise):
        return width_of(noise)


class Mixed(Mixin, TFPolicy):
    pass


class Forwarding(Mixed):
    def _action(self, *arguments, **keywords):
        return super()._action(*arguments, **keywords)


class Starred(TFPolicy):
    def _action(self, *arguments):
        return width_of(arguments[2])


class WithOptions(TFPolicy):
    def _action(self, time_step, policy_state, noise, **options):
        return width_of(noise)


class NoiseCalledSeed(TFPolicy):
    def _action(self, time_step, policy_state, seed):
        return width_of(seed)


@pytest.mark.parametrize(
    ("kind", "size"),
    [(Mixed, 0), (Forwarding, 0), (Starred, 0), (WithOptions, 0), (NoiseCalledSeed, 3)],
)
def test_these_get_noise_and_array_specs(kind, size):
    policy = kind(SPEC, ACTION, noise_size=size)
    assert policy.action(STEP).action.numpy().tolist() == [size, size]
    assert policy.action_spec.num_values == 10


def test_a_seed_is_passed_by_keyword():
    class Theirs(TFPolicy):
        def _action(self, time_step, policy_state, **keywords):
            return PolicyStep(tf.fill([2], keywords["seed"]))

    assert Theirs(SPEC, ACTION).action(STEP, seed=7).action.numpy().tolist() == [7, 7]


@pytest.mark.parametrize(
    "name", ["name", "trainable_variables", "submodules", "collect_data_spec", "_action_spec"]
)
def test_a_subclass_may_have_its_own_attributes(name):
    policy = Mixed(tuple(SPEC), ACTION, noise_size=1)
    setattr(policy, name, "my own")
    assert policy.action(STEP).action.numpy().tolist() == [1, 1]
    assert getattr(policy, name) == "my own"


def test_a_random_policy_turns_tensor_specs_into_array_specs():
    policy = RandomTFPolicy(*tensor_spec.from_spec((SPEC, ACTION)), seed=0)
    assert policy.action_spec.num_values == 10
    assert isinstance(policy.trajectory_spec.observation, ArraySpec)
    assert policy.collect_data_spec.action == tensor_spec.from_spec(ACTION)


def test_the_functions_of_array_specs_take_tensor_specs():
    spec = tensor_spec.BoundedTensorSpec((2,), tf.int32, 4, 4)
    assert array_spec.is_bounded(spec)
    assert array_spec.is_discrete(spec)
    assert not array_spec.is_continuous(spec)
    assert array_spec.zeros_nest(spec).dtype == np.int32
    assert array_spec.sample_bounded_spec(spec, np.random.default_rng(0)).tolist() == [4, 4]


def test_a_pure_environment_may_have_a_helper_named_current_time_step():
    class Counter(TFEnvironment):
        def _reset(self, noise):
            return tf.zeros([1]), tf.zeros([1])

        def _step(self, state, action, noise):
            return state + 1, self._current_time_step(state + 1)

        def _current_time_step(self, state):
            return ts.transition(state, state)

    env = Counter(SPEC, ACTION)
    env.reset()
    assert env.is_pure
    assert env.step([0]).observation.numpy().tolist() == [1]


def test_a_batched_call_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="subclass StreamingMetric"):
        type("Own", (py_metrics.AverageReturnMetric,), {"_batched_call": print})
