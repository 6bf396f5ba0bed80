"""Gymnasium's own two vector classes, driven row by row.

Their `step` moves every row. In SAME_STEP and DISABLED modes that leaves no room for a boundary,
on which one row restarts while the others act. So each row is adapted as a single environment.
"""

import contextlib
import copy
import pickle
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from ...specs import Array, Nest, conforming, nest
from ...trajectories import TimeStep
from .._core.end_flags import end_flag
from ..batched_py_environment import BatchedPyEnvironment
from ..py_environment import PyEnvironment
from .adapter import GymnasiumEnvironment

_PROBE_STEPS = 5


class _Rows(BatchedPyEnvironment):
    def __init__(self, vector: Any, rows: list[Any]) -> None:
        super().__init__([GymnasiumEnvironment(row) for row in rows])
        self._vector = vector

    @property
    def gym(self) -> Any:
        """The vector environment."""
        return self._vector

    def close(self) -> None:
        self._vector.close()


def _is_plain(env: Any, kind: Any) -> bool:
    """Whether going around `env` to its rows skips nothing that a subclass or wrapper adds."""
    methods = {"step", "reset", "step_async", "step_wait", "reset_async", "reset_wait"}
    return (
        isinstance(env, kind)
        and all(getattr(type(env), name, None) is getattr(kind, name, None) for name in methods)
        and env.observation_mode == "same"
    )


class SyncRows(_Rows):
    """A `SyncVectorEnv` in any mode."""

    def __init__(self, vector: Any) -> None:
        super().__init__(vector, vector.envs)

    @staticmethod
    def accepts(env: Any) -> bool:
        return _is_plain(env, SyncVectorEnv)


class AsyncRows(_Rows):
    """An `AsyncVectorEnv` in any mode. Its workers still step at the same time."""

    get_state, set_state = PyEnvironment.get_state, PyEnvironment.set_state  # It cannot save.

    def __init__(self, vector: Any) -> None:
        if vector.autoreset_mode is AutoresetMode.SAME_STEP:
            _require_final_observations(vector)
        self._workers = [_Worker(vector, row) for row in range(vector.num_envs)]
        super().__init__(vector, self._workers)

    @staticmethod
    def accepts(env: Any) -> bool:
        return _is_plain(env, AsyncVectorEnv) and env.worker is None

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        return self.step_rows(action, np.ones(self.batch_size, bool))

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        """Has the workers step at once, and then lets each row collect its worker's reply."""
        actions, running = self._split(action), ~self.current_time_step().is_last()
        commands = {
            row: ("step", self._workers[row].lend(actions[row]))
            for row in self._chosen(rows)
            if running[row]
        }
        for row, reply in ask_workers(self._vector, commands).items():
            with self._blame(row):
                self._workers[row].take_step(*reply)
        return super().step_rows(action, rows)

    def render(self, mode: str = "rgb_array") -> Any:
        for worker, picture in zip(self._workers, self._vector.render(), strict=True):
            worker.picture = picture
        return super().render(mode)


class _Worker(gymnasium.Env[Any, Any]):
    """One worker of an `AsyncVectorEnv`, as an environment that never resets by itself."""

    def __init__(self, vector: Any, row: int) -> None:
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self.render_mode = vector.render_mode
        self.picture: Any = None
        self._vector, self._row = vector, row
        self._result: Any = None
        self._early_start: tuple[Nest, dict[str, Any]] | None = None  # From a SAME_STEP reset.
        self._reset_is_due = False  # In NEXT_STEP mode.

    def lend(self, action: Nest) -> Nest:
        """The action as the environment expects it: a `Box` takes an array, even of shape ()."""
        return np.array(action) if isinstance(self.action_space, gymnasium.spaces.Box) else action

    def take_step(
        self, observation: Nest, reward: Any, terminated: bool, truncated: bool, info: Any
    ) -> None:
        """Keeps the worker's reply for `step`."""
        observation, mode = self._fetch(observation), self._vector.autoreset_mode
        over = end_flag(terminated, "terminated") or end_flag(truncated, "truncated")
        if over and mode is AutoresetMode.SAME_STEP:
            self._early_start = observation, info
            observation, info = info.pop("final_obs"), info.pop("final_info")
        self._reset_is_due = over and mode is AutoresetMode.NEXT_STEP
        self._result = observation, reward, terminated, truncated, info

    def step(self, action: Nest) -> Any:
        return self._result

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        start, self._early_start = self._early_start, None
        if self._reset_is_due:  # Without shared memory, only a step clears the worker's own flag.
            self._reset_is_due, start = False, self._start("step", None)
        if start is None or seed is not None:
            start = self._start("reset", {"seed": seed, "options": options})
        return start

    def render(self) -> Any:
        return self.picture

    def _start(self, *command: Any) -> tuple[Nest, dict[str, Any]]:
        observation, *_, info = ask_workers(self._vector, {self._row: command})[self._row]
        return self._fetch(observation), info

    def _fetch(self, sent: Nest) -> Nest:
        if not self._vector.shared_memory:
            return sent
        return nest.map_structure(lambda leaf: leaf[self._row], self._vector.observations)


def ask_workers(vector: Any, commands: Mapping[int, Any]) -> dict[int, Any]:
    """Sends commands to some workers of an `AsyncVectorEnv`, by row, and returns their replies.

    Its methods address every worker or none. So this speaks the messages that Gymnasium lays down
    for a custom `worker`.
    """
    pipes = vector.parent_pipes
    if any(pipe is None or pipe.closed for pipe in pipes):
        raise RuntimeError("This AsyncVectorEnv is closed, or a worker failed. Build a new one.")
    for row, command in commands.items():
        pipes[row].send(command)
    replies = {row: pipes[row].recv() for row in commands}
    failures = [vector.error_queue.get() for _, succeeded in replies.values() if not succeeded]
    for row, _, error, trace in failures:
        pipes[row].close()
        error.add_note(f"Raised by the environment in row {row}:\n{trace}")
    if failures:
        raise error
    return {row: reply for row, (reply, _) in replies.items()}


def _require_final_observations(vector: Any) -> None:
    """Tries a spare environment, since a SAME_STEP worker resets before it copies anything."""
    with vector.env_fns[0]() as env:
        observation, info = env.reset(seed=0)
        actions = copy.deepcopy(env.action_space)
        actions.seed(0)
        for _ in range(_PROBE_STEPS):
            with contextlib.suppress(Exception):  # A random action may be an illegal one.
                observation, _, terminated, truncated, info = env.step(actions.sample())
                if terminated or truncated:
                    break
        before, info_before = nest.copy(observation), pickle.dumps(info)
        env.reset()
        is_intact = nest.equal(before, observation)
        if not is_intact or pickle.dumps(info) != info_before:
            lost = "info" if is_intact else "observation"
            raise ValueError(
                f"This environment's reset overwrites its last {lost} in place, so an "
                "AsyncVectorEnv in SAME_STEP mode loses it. Use NEXT_STEP or DISABLED mode."
            )
