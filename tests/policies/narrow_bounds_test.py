"""Actions whose float64 bounds have no float32 between them."""

import keras
import numpy as np
import pytest

from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts

ACTION = BoundedArraySpec((3,), np.float64, [0.3, 0.7, -1], [0.3, 0.7 + 1e-12, 1])
STEP = ts.time_step_spec(ArraySpec((2,), np.float32))


def network_policy():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(6)])
    return KerasPolicy(STEP, ACTION, model, backend="litert")


@pytest.mark.parametrize("make", [network_policy, lambda: RandomPyPolicy(STEP, ACTION)])
def test_an_action_keeps_to_the_narrowest_bounds(make):
    action = make().action(ts.restart(np.ones((8, 2), np.float32), 8)).action
    assert action[:, 0].tolist() == [0.3] * 8
    assert ((action >= ACTION.minimum) & (action <= ACTION.maximum)).all()
    assert np.ptp(action[:, 2]) > 0
