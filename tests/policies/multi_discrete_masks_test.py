"""Every policy keeps to a mask with an entry for each value of each element of the action."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.policies.random_tf_policy import RandomTFPolicy
from drivetrain.policies.tf_keras_policy import TFKerasPolicy
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.specs.conform import SpecError
from drivetrain.trajectories import time_step as ts

ROWS = 300
ACTION = BoundedArraySpec((2,), np.int32, [0, 5], [1, 7])
MASK = ArraySpec((2,), np.int8), ArraySpec((3,), bool)
SPEC = ts.time_step_spec({"x": ArraySpec((1,), np.float32), "mask": MASK})


@pytest.fixture(scope="module", params=[RandomPyPolicy, RandomTFPolicy, KerasPolicy, TFKerasPolicy])
def policy(request):
    arguments = [SPEC, ACTION]
    if request.param in (KerasPolicy, TFKerasPolicy):
        arguments.append(keras.Sequential([keras.Input((1,)), keras.layers.Dense(5)]))
    return request.param(
        *arguments,
        seed=0,
        observation_and_action_constraint_splitter=lambda seen: (seen["x"], seen["mask"]),
    )


@pytest.fixture
def time_step():
    mask = np.tile(np.int8([0, 1]), (ROWS, 1)), np.tile([True, False, True], (ROWS, 1))
    return ts.restart({"x": np.zeros((ROWS, 1), np.float32), "mask": mask}, ROWS)


def test_every_allowed_action_is_taken_and_no_other(policy, time_step):
    actions, counts = np.unique(policy.action(time_step).action, axis=0, return_counts=True)
    assert actions.tolist() == [[1, 5], [1, 7]]
    assert counts.min() > ROWS / 3


def test_an_element_without_a_choice_is_refused_unless_the_episode_is_over(policy, time_step):
    time_step.observation["mask"][1][7] = False
    with pytest.raises((SpecError, tf.errors.InvalidArgumentError), match=r"row\W+7"):
        policy.action(time_step)
    time_step.step_type[7] = ts.StepType.LAST
    assert policy.action(time_step).action.shape == (ROWS, 2)
