"""Small environments and policies whose every value can be worked out by hand."""

import gymnasium
import numpy as np

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.policies.py_policy import PyPolicy
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from drivetrain.trajectories.policy_step import PolicyStep

F, M, L = 0, 1, 2
INTEGER = ArraySpec((), np.int32)
ACTION = BoundedArraySpec((), np.int32, 0, 1000)


class Episodes(PyEnvironment):
    """Plays episodes, given as lists of rewards, in a cycle.

    The observation is `100 * episodes before this one + actions taken`. Like the environment of
    TF-Agents' tutorial, this one never calls `super().__init__`.
    """

    def __init__(self, *rewards, truncated=False):
        self._rewards, self._end = rewards, ts.truncation if truncated else ts.termination
        self._episode, self._time = -1, 0
        self.actions = []
        self.closed = False

    def observation_spec(self):
        return INTEGER

    def action_spec(self):
        return ACTION

    def _reset(self):
        self._episode, self._time = self._episode + 1, 0
        return ts.restart(100 * self._episode)

    def _step(self, action):
        self.actions.append(action)
        rewards = self._rewards[self._episode % len(self._rewards)]
        self._time += 1
        build = self._end if self._time == len(rewards) else ts.transition
        return build(100 * self._episode + self._time, rewards[self._time - 1])

    def get_state(self):
        return np.array([self._episode, self._time])

    def set_state(self, state):
        self._episode, self._time = map(int, state)

    def close(self):
        self.closed = True


def lasting(*lengths, truncated=False):
    """An environment with episodes of these lengths and a reward of 1 a step."""
    return Episodes(*([1] * length for length in lengths), truncated=truncated)


def batch_lasting(*lengths):
    """A batch with a row for each length, which all of that row's episodes have."""
    return BatchedPyEnvironment([lasting(length) for length in lengths])


class Playback(PyEnvironment):
    """Returns the given time steps in turn, however broken they are."""

    def __init__(self, *steps, observation_spec=INTEGER, reward_spec=ts.REWARD_SPEC, rows=None):
        super().__init__(handle_auto_reset=False)
        self._steps, self._rows = iter(steps), rows
        self._observation_spec, self._reward_spec = observation_spec, reward_spec

    @property
    def batched(self):
        return self._rows is not None

    @property
    def batch_size(self):
        return self._rows

    def observation_spec(self):
        return self._observation_spec

    def action_spec(self):
        return ACTION

    def reward_spec(self):
        return self._reward_spec

    def _reset(self):
        return next(self._steps)

    def _step(self, action):
        return next(self._steps)


class GymCounter(gymnasium.Env):
    """Adds 1 to one array in place, and reuses one info dict. It terminates at `length`."""

    observation_space = gymnasium.spaces.Box(0, 1000, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=1000, reward=1.0):
        self._length, self._reward = length, reward
        self._count = np.zeros(1, np.float32)
        self._info = {"count": self._count}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._count[:] = 0
        return self._count, self._info

    def step(self, action):
        self._count += 1
        return self._count, self._reward, self._count[0] == self._length, False, self._info


class CountingPolicy(PyPolicy):
    """Its state counts its calls from 0. The action is that count, and the info twice that."""

    def __init__(self):
        super().__init__(None, ACTION, policy_state_spec=INTEGER, info_spec=INTEGER)

    def _action(self, time_step, policy_state):
        return PolicyStep(policy_state, policy_state + 1, 2 * policy_state)


class FunctionPolicy(PyPolicy):
    """Calls `function(time_step, policy_state)`."""

    def __init__(self, function, **specs):
        super().__init__(None, ACTION, **specs)
        self._function = function

    def _action(self, time_step, policy_state):
        return self._function(time_step, policy_state)


def zero_policy():
    """A stateless policy whose action is always 0."""
    return FunctionPolicy(lambda time_step, _: PolicyStep(np.zeros_like(time_step.step_type)))


def unroll(env, policy, length, observers=()):
    """The first `length` steps after a reset, as an `Unroll`."""
    return PyDriver(env, policy, observers).unroll(env.reset(), (), length)[0]


def assert_same(actual, expected):
    """Checks that two nests have the same structure, shapes, dtypes and values."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_same(actual[key], expected[key])
    elif isinstance(expected, tuple | list):
        assert type(actual) is type(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)


def variables_of(agent):
    """The arrays of a Keras agent's networks, normalisers and optimisers."""
    state = agent.get_state()
    return nest.flatten([state[kind] for kind in ("networks", "normalizers", "optimizers")])
