"""Several environments stepped as one batch, in this process."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._runtime.configurable import configurable
from ..specs import nest
from ..specs.array_spec import as_array_specs
from ..specs.conform import SpecError, conformer, conforming
from ..specs.nest import Array, Nest
from ..trajectories.time_step import TimeStep
from ._core.infos import stack_infos
from ._core.pass_through import as_py_environment
from ._gymnasium.batch_stepper import BatchStepper
from .py_environment import PyEnvironment


@configurable
class BatchedPyEnvironment(PyEnvironment):
    """A batch in which each row gives the same data as its environment would alone.

    Args:
        envs: Separate, unbatched environments with equal specs. Closing the batch closes them.
    """

    def __init__(self, envs: Sequence[PyEnvironment]) -> None:
        super().__init__(handle_auto_reset=False)
        self._envs = [as_py_environment(env) for env in envs]
        _check_rows(self._envs)
        if len({id(env) for env in envs}) < len(envs):
            raise ValueError("The same environment stands in several rows: build one for each.")
        self._find_step_functions()
        action_spec = as_array_specs(self.action_spec())
        self._conform_action = conformer(action_spec, "action", batch_size=len(envs))
        self._action_structure = nest.structure(action_spec)

    def _find_step_functions(self) -> None:
        self._step_functions = [env.step_function() for env in self._envs]
        players = BatchStepper.players_behind(self._step_functions)
        self._lockstep = BatchStepper(players, _blame) if players else None

    @property
    def envs(self) -> list[PyEnvironment]:
        """The environment of each row."""
        return self._envs

    @property
    def batched(self) -> bool:
        return True

    @property
    def batch_size(self) -> int:
        return len(self._envs)

    @property
    def can_step_rows(self) -> bool:
        return True

    @property
    def can_reset_rows(self) -> bool:
        return True

    def observation_spec(self) -> Nest:
        return self._envs[0].observation_spec()

    def action_spec(self) -> Nest:
        return self._envs[0].action_spec()

    def reward_spec(self) -> Nest:
        return self._envs[0].time_step_spec().reward

    @conforming
    def _reset(self) -> TimeStep:
        return self.reset_rows(np.ones(self.batch_size, bool))

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        if self._lockstep:
            return self._lockstep.step(self._conform_action(action))
        actions = self._split(action)
        steps: list[TimeStep] = []
        try:
            for step, row_action in zip(self._step_functions, actions, strict=True):
                steps.append(step(row_action))
        except Exception:
            with _blame(len(steps)):
                raise
        return _stack(steps)

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        actions = self._split(action)
        for row in self._chosen(rows):
            with _blame(row):
                self._envs[row].step(actions[row])
        return self._gather()

    def reset_rows(self, rows: Array) -> TimeStep:
        for row in self._chosen(rows):
            with _blame(row):
                self._envs[row].reset()
        return self._gather()

    def _split(self, action: Nest) -> Sequence[Nest]:
        action = self._conform_action(action)
        if self._action_structure.is_leaf():
            return list(action)
        leaves, unflatten = nest.flatten(action), self._action_structure.unflatten
        return [unflatten([leaf[row] for leaf in leaves]) for row in range(self.batch_size)]

    def _chosen(self, rows: Array) -> list[int]:
        return np.flatnonzero(check_row_mask(rows, self.batch_size)).tolist()

    def _gather(self) -> TimeStep:
        self._current_time_step = _stack([env.current_time_step() for env in self._envs])
        return self._current_time_step

    def get_info(self) -> Nest:
        """The rows' infos as one dict of arrays; see `stack_infos`."""
        return stack_infos([env.get_info() for env in self._envs])

    def seed(self, seed: int) -> None:
        """Seeds row i with `seed + i`."""
        for row, env in enumerate(self._envs):
            env.seed(seed + row)

    def render(self, mode: str = "rgb_array") -> Any:
        """Each row's picture: images as one `[B, ...]` array, anything else as a list."""
        pictures = [env.render(mode) for env in self._envs]
        return np.stack(pictures) if isinstance(pictures[0], np.ndarray) else pictures

    def get_state(self) -> Nest:
        return [env.snapshot() for env in self._envs]

    def set_state(self, state: Nest) -> None:
        if len(state) != self.batch_size:
            raise ValueError(f"The state has {len(state)} rows and the batch {self.batch_size}.")
        for env, snapshot in zip(self._envs, state, strict=True):
            env.restore(snapshot)
        self._find_step_functions()
        self._current_time_step = None
        if all(snapshot["time_step"] for snapshot in state):
            self._gather()

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # Closes them all, even if one raises.
            for env in self._envs:
                stack.callback(env.close)


def check_row_mask(rows: Array, batch_size: int) -> Array:
    """The `rows` argument of `step_rows` or `reset_rows`, as a bool `[B]` array."""
    mask = np.asarray(rows)
    if mask.dtype != bool or mask.shape != (batch_size,):
        raise ValueError(
            f"rows must be a bool mask of shape ({batch_size},), got {mask.dtype} {mask.shape}."
        )
    return mask


def _check_rows(envs: Sequence[PyEnvironment]) -> None:
    if not envs:
        raise ValueError("A batch needs at least one environment.")
    for row, env in enumerate(envs):
        if env.batched:
            raise ValueError(f"The environment in row {row} is already batched.")
        for name in ("action_spec", "time_step_spec"):
            expected, got = getattr(envs[0], name)(), getattr(env, name)()
            if got != expected:
                raise ValueError(f"Row {row} has the {name} {got}, but row 0 has {expected}.")


def _stack(steps: Sequence[TimeStep]) -> TimeStep:
    return TimeStep(*[_stack_field(rows) for rows in zip(*steps, strict=True)])


def _stack_field(rows: Sequence[Nest]) -> Nest:
    if isinstance(rows[0], np.ndarray | np.generic):
        return np.array(rows)
    return nest.map_structure(lambda *leaves: np.array(leaves), *rows)


@contextlib.contextmanager
def _blame(row: int) -> Iterator[None]:
    """Names the row in any error raised within."""
    try:
        yield
    except SpecError as error:
        raise error.in_row(row).with_traceback(error.__traceback__) from None
    except Exception as error:
        error.add_note(f"Raised by the environment in row {row}.")
        raise
