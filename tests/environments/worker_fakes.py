"""Environments that misbehave on command, for tests of worker processes."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts

FINE, RAISE, KILL, SEGFAULT, EXIT, SLEEP, HOLD_THE_GIL, NAN, ODD_ERROR, FORK_AND_DIE = range(10)


class OddError(Exception):
    """Pickles, but does not unpickle."""

    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


class Faulty(PyEnvironment):
    """Counts its steps up to `length`. The action names a way to fail.

    Given a `folder`, it leaves files there when it hangs and when it is closed.
    """

    def __init__(self, length=100, folder=None, helper=False):
        self._length, self._folder = length, folder
        self._helper = subprocess.Popen(["sleep", "60"]) if helper else None

    def observation_spec(self):
        return ArraySpec((), np.int32)

    def action_spec(self):
        return BoundedArraySpec((), np.int32, 0, 9)

    def _reset(self):
        self._time = 0
        return ts.restart(0)

    def _step(self, action):
        self._misbehave(action)
        self._time += 1
        build = ts.termination if self._time == self._length else ts.transition
        return build(self._time, np.nan if action == NAN else 1.0)

    def _misbehave(self, action):
        if action in (SLEEP, HOLD_THE_GIL):
            self._leave("hung")
        if action == RAISE:
            raise KeyError("the simulator broke")
        if action == ODD_ERROR:
            raise OddError("this", "that")
        if action == KILL or (action == FORK_AND_DIE and os.fork()):
            os.kill(os.getpid(), signal.SIGKILL)
        if action == SEGFAULT:
            ctypes.string_at(0)
        if action == EXIT:
            sys.exit(3)
        if action in (SLEEP, FORK_AND_DIE):
            time.sleep(60)
        if action == HOLD_THE_GIL:
            ctypes.PyDLL(None).sleep(60)

    def _leave(self, name):
        if self._folder:
            Path(self._folder, name).touch()

    def get_info(self):
        return {
            "pid": os.getpid(),
            "group": os.getpgrp(),
            "helper": self._helper.pid if self._helper else os.getpid(),
            "lock": threading.Lock(),
        }

    def get_state(self):
        return np.int64(self._time)

    def set_state(self, state):
        self._time = int(state)

    def close(self):
        self._leave("closed")


class Wanderer(PyEnvironment):
    """Random in all things, with nested specs and an info whose keys come and go."""

    def __init__(self, seed=None):
        self.seed(seed)

    def observation_spec(self):
        return {"image": ArraySpec((3, 2), np.uint8), "pair": (ArraySpec((), np.float64), ())}

    def action_spec(self):
        return {"push": ArraySpec((2,), np.float32), "jump": ArraySpec((), bool)}

    def reward_spec(self):
        return ArraySpec((2,), np.float32)

    def seed(self, seed):
        self._seed, self._draws, self._number = seed, 0, 0.0

    def _draw(self):
        self._draws += 1
        rng = np.random.default_rng([self._seed or 0, self._draws])
        self._number = rng.random()
        return {"image": rng.integers(256, size=(3, 2)), "pair": (self._number, ())}

    def _reset(self):
        return ts.restart(self._draw())

    def _step(self, action):
        observation = self._draw()
        build = ts.transition if self._number > 0.3 else ts.termination
        build = ts.truncation if self._number > 0.9 else build
        return build(observation, action["push"] + action["jump"], outer_dims=())

    def get_info(self):
        if self._number < 0.4:
            return {}
        return {"nested": {"draws": self._draws}} if self._number < 0.7 else {"x": self._number}

    def render(self, mode="rgb_array"):
        return f"{self._number}" if mode == "ansi" else np.full((2, 2, 3), self._number)

    def get_state(self):
        return self._seed, self._draws, self._number

    def set_state(self, state):
        self._seed, self._draws, self._number = state


def process_ids(env):
    """The workers of a batch of `Faulty`, their guards and their helpers."""
    info = env.get_info()
    return {int(pid) for key in ("pid", "group", "helper") for pid in info[key]}


def is_running(pid):
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except ProcessLookupError:
        return False
    except FileNotFoundError:
        return sys.platform != "linux"


def eventually(condition):
    """Whether `condition()` comes true, given ample time."""
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def all_end(pids):
    return eventually(lambda: not any(map(is_running, pids)))
