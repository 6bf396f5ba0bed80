"""Environments that show where they run, and that fail on cue."""

import os
import time
from pathlib import Path

import numpy as np

from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.trajectories.policy_step import PolicyStep
from tests.fakes import INTEGER, CountingPolicy, Episodes, FunctionPolicy


class Fragile(Episodes):
    """Episodes of one length. On a step, it does what a file named `cue` says, and removes it."""

    def __init__(self, length, cue):
        super().__init__([1] * length)
        self._cue = cue

    def _step(self, action):
        if self._cue.exists():
            order = self._cue.read_text()
            if order != "always die":
                self._cue.unlink()
            if order == "raise":
                raise KeyError("no such move")
            if order == "hang":
                time.sleep(600)
            os._exit(1)
        return super()._step(action)


def fragile(folder):
    """A `load` for two rows an actor, with episodes of 2 and 3 steps. Row i's cue is `folder/i`."""
    return lambda rows, seed: BatchedPyEnvironment(
        [Fragile(2 + row, Path(folder, str(min(seed + row, 3)))) for row in range(rows)]
    )


def counting(time_step_spec, action_spec, *, seed):
    return CountingPolicy()


def reporting(function):
    """Builds a policy whose info is the integer that `function` gives in the actor."""

    def act(time_step, state):
        zeros = np.zeros_like(time_step.step_type)
        return PolicyStep(zeros, (), zeros + function())

    return lambda *specs, seed: FunctionPolicy(act, info_spec=INTEGER)
