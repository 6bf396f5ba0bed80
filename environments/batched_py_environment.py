"""Several environments stepped as one batch, in this process."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any

import numpy as np

from .._runtime import configurable
from .._runtime.arguments import check_flags
from ..specs import Array, Nest, SpecError, as_array_specs, conformer, conforming, nest
from ..trajectories import TimeStep
from ._core.fixed_specs import FixedBatch, already_batched, check_same_specs, stack_pictures
from ._core.infos import stack_infos
from ._core.pass_through import as_py_environment
from ._core.rows import check_row_mask, row_seeds
from ._gymnasium.batch_stepper import BatchStepper
from ._recovery.rows_together import rows_together
from .py_environment import PyEnvironment

__all__ = ["BatchedPyEnvironment"]


@configurable
class BatchedPyEnvironment(FixedBatch):
    """A batch in which each row gives the same data as its environment would alone.

    Args:
        envs: Separate, unbatched environments with equal specs. Closing the batch closes them.
        multithreading: Whether `step` gives each row a thread, which helps those that mostly wait.
            They must then share nothing, not even a global random generator.
    """

    can_step_rows = can_reset_rows = True
    _first_row = 0  # In a worker, where its rows start in the whole batch.

    def __init__(self, envs: Sequence[PyEnvironment], multithreading: bool = False) -> None:
        super().__init__(len(envs))
        check_flags(multithreading=multithreading)
        self._multithreading = multithreading and len(envs) > 1
        self._envs = [as_py_environment(env) for env in envs]
        if batches := [row for row, env in enumerate(self._envs) if env.batched]:
            raise already_batched(batches[0])
        specs = [(env.action_spec(), env.time_step_spec()) for env in self._envs]
        check_same_specs(specs, specs[0])
        self._action_spec, (_, self._reward_spec, _, self._observation_spec) = specs[0]
        if len({id(env) for env in envs}) < len(envs):
            raise ValueError("The same environment stands in several rows: build one for each.")
        self._find_step_functions()
        action_spec = as_array_specs(self.action_spec())
        self._conform_action = conformer(action_spec, "action", batch_size=len(envs))
        self._action_structure = nest.structure(action_spec)

    def _find_step_functions(self) -> None:
        self._step_functions = [env.step_function() for env in self._envs]
        steppers = BatchStepper.steppers_behind(self._step_functions)
        self._batch_stepper = BatchStepper(steppers, self._blame) if steppers else None

    @property
    def envs(self) -> list[PyEnvironment]:
        """The environment of each row."""
        return self._envs

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        if self._multithreading:
            return self._step_in_threads(self._split(action))
        if self._batch_stepper:
            return self._batch_stepper.step(self._conform_action(action))
        actions = self._split(action)
        steps: list[TimeStep] = []
        try:
            for step, row_action in zip(self._step_functions, actions, strict=True):
                steps.append(step(row_action))
        except Exception:
            with self._blame(len(steps)):
                raise
        return _stack(steps)

    def _step_in_threads(self, actions: Sequence[Nest]) -> TimeStep:
        def step(row: int) -> TimeStep:
            with self._blame(row):
                return self._step_functions[row](actions[row])

        running = [self._threads.submit(step, row) for row in range(self._size)]
        futures.wait(running)  # No row may still be stepping when an error is raised.
        return _stack([row.result() for row in running])

    @functools.cached_property
    def _threads(self) -> futures.ThreadPoolExecutor:
        return futures.ThreadPoolExecutor(self._size)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_threads"}

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        actions = self._split(action)
        for row in self._chosen(rows):
            with self._blame(row):
                self._envs[row].step(actions[row])
        return self._gather()

    def reset_rows(self, rows: Array) -> TimeStep:
        for row in (chosen := self._chosen(rows)):
            with self._blame(row):
                self._envs[row].reset()
        if len(chosen) == self._size:
            self._find_step_functions()
        return self._gather()

    @contextlib.contextmanager
    def _blame(self, row: int) -> Iterator[None]:
        """Names the row in any error raised within."""
        try:
            yield
        except SpecError as error:
            raise error.in_row(self._first_row + row).with_traceback(error.__traceback__) from None
        except Exception as error:
            error.add_note(f"Raised by the environment in row {self._first_row + row}.")
            raise

    def _split(self, action: Nest) -> Sequence[Nest]:
        action = self._conform_action(action)
        if self._action_structure.is_leaf():
            return list(action)
        return unstack_actions(action) or [action] * self._size  # An action may have no leaves.

    def _chosen(self, rows: Array) -> list[int]:
        return np.flatnonzero(check_row_mask(rows, self.batch_size)).tolist()

    def _gather(self) -> TimeStep:
        self._current_time_step = _stack([env.current_time_step() for env in self._envs])
        return self._current_time_step

    def get_info(self) -> Nest:
        """The rows' infos as one dict of arrays; see `stack_infos`."""
        return stack_infos([env.get_info() for env in self._envs])

    def seed(self, seed: int | Sequence[int]) -> None:
        """Seeds row i with `seed + i`, or with `seed[i]`."""
        for env, own in zip(self._envs, row_seeds(seed, self._size), strict=True):
            env.seed(own)

    def render(self, mode: str = "rgb_array") -> Any:
        """Each row's picture: images as one `[B, ...]` array, anything else as a list."""
        return stack_pictures([env.render(mode) for env in self._envs])

    @conforming
    def get_state(self) -> Nest:
        with rows_together():
            return [env.snapshot() for env in self._envs]

    def set_state(self, state: Nest) -> None:
        if len(state) != self.batch_size:
            raise ValueError(f"The state has {len(state)} rows and the batch {self.batch_size}.")
        with rows_together():
            for env, snapshot in zip(self._envs, state, strict=True):
                env.restore(snapshot)
        self._find_step_functions()
        self._current_time_step = None
        if all(snapshot["time_step"] for snapshot in state):
            self._gather()

    def close(self) -> None:
        if threads := vars(self).pop("_threads", None):
            threads.shutdown()
        with contextlib.ExitStack() as stack:  # Closes them all, even if one raises.
            for env in self._envs:
                stack.callback(env.close)


def unstack_actions(batched_actions: Nest) -> list[Nest]:
    """Each row of a nest of `[B, ...]` arrays."""
    unflatten = nest.structure(batched_actions).unflatten
    return [unflatten(row) for row in zip(*nest.flatten(batched_actions), strict=True)]


def _stack(steps: Sequence[TimeStep]) -> TimeStep:
    return TimeStep(*[_stack_field(rows) for rows in zip(*steps, strict=True)])


def _stack_field(rows: Sequence[Nest]) -> Nest:
    if isinstance(rows[0], np.ndarray | np.generic):
        return np.array(rows)
    return nest.map_structure(lambda *leaves: np.array(leaves), *rows)
