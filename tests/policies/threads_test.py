"""Policies that several threads call at once."""

import sys
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest

from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts

SPECS = ts.time_step_spec(ArraySpec((4,), np.float32)), BoundedArraySpec((), np.int32, 0, 3)


@pytest.fixture(autouse=True)
def _frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


def in_threads(function):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, range(4)))


@pytest.mark.parametrize(("backend", "calls"), [("litert", 2000), ("function", 100)])
def test_each_thread_gets_the_action_for_its_own_observation(backend, calls):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4, use_bias=False)])
    model.set_weights([100 * np.eye(4)])
    policy = KerasPolicy(*SPECS, model, seed=0, backend=backend)

    def actions(thread):
        step = ts.restart(np.eye(4, dtype=np.float32)[thread])
        return {int(policy.action(step).action) for _ in range(calls)}

    assert in_threads(actions) == [{0}, {1}, {2}, {3}]


def test_each_thread_gets_random_actions_for_its_own_batch_size():
    policy = RandomPyPolicy(*SPECS, seed=0)

    def shapes(thread):
        rows = 1 + thread % 2
        step = ts.restart(np.zeros((rows, 4), np.float32), rows)
        return {policy.action(step).action.shape for _ in range(3000)}

    assert in_threads(shapes) == [{(1,)}, {(2,)}, {(1,)}, {(2,)}]
