"""Several environments stepped as one batch, in worker processes."""

import math
import numbers
import pickle
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._runtime import checked_count, configurable, exactness
from .._runtime.arguments import check_flags
from .._runtime.machine import count_cores
from ..specs import Array, Nest, SpecError, conformer, conforming
from ..trajectories import TimeStep
from ._core.fixed_specs import FixedBatch, stack_pictures
from ._core.rows import check_row_mask, row_seeds
from ._core.seeding import seed_from
from ._workers.lost_rows import LostRows
from ._workers.pool import ADVANCE, WorkerPool, request
from ._workers.process import WorkerError
from ._workers.shared_batch import KEEP, RESET, STEP
from .py_environment import PyEnvironment

__all__ = ["ParallelPyEnvironment", "WorkerError"]

_CLOSE_SECONDS = 10
_ABORT_SECONDS = 1


@configurable
class ParallelPyEnvironment(FixedBatch):
    """A batch that gives the same data as `BatchedPyEnvironment`, using several processes.

    Workers are fresh interpreters that never run the main script. They get this process's
    `sys.path`, arguments, working folder, gin bindings and Gymnasium registry as they are now.

    A worker that raises, dies or runs out of time gives a `WorkerError` and closes the batch, as
    does Ctrl-C during a call. While restarts remain, it is replaced instead, with a warning. Its
    unfinished episodes are then truncated, repeating the last observation with reward 0, and
    the info has `worker_restarted` set for its rows.

    Args:
        env_constructors: For each row, a function without arguments that builds an unbatched
            environment. Lambdas and classes from the main script will do.
        start_serially: Whether a worker builds its environments only once the one before it has.
        blocking: Whether workers likewise step in turn, rather than all at once.
        flatten: Makes no difference: time steps and actions always travel flat, in shared memory.
        num_workers: How many processes share the rows; by default one per core. There are never
            more than rows.
        step_timeout: The seconds that a worker may take to step or reset all its rows.
        max_restarts: How many times in all a failed worker is replaced.
    """

    can_step_rows = can_reset_rows = True

    def __init__(
        self,
        env_constructors: Sequence[Callable[[], PyEnvironment]],
        start_serially: bool = False,
        blocking: bool = False,
        flatten: bool = False,
        *,
        num_workers: int | None = None,
        step_timeout: float | None = None,
        max_restarts: int = 0,
    ) -> None:
        constructors = _checked_constructors(env_constructors)
        super().__init__(len(constructors))
        num_workers = checked_count(
            "num_workers", count_cores() if num_workers is None else num_workers
        )
        if step_timeout is not None and not (
            isinstance(step_timeout, numbers.Real) and 0 < step_timeout <= math.inf
        ):
            raise ValueError(f"step_timeout must be positive or None, got {step_timeout!r}.")
        check_flags(start_serially=start_serially, blocking=blocking, flatten=flatten)
        self._timeout, self._blocking = step_timeout, blocking
        self._max_restarts = checked_count("max_restarts", max_restarts, minimum=0)
        self._restarts = 0
        self._seed: int | None = None
        self._lost = LostRows(self._size)
        self._step_all = np.full(self._size, STEP, np.int8)
        self._closed_by: str | None = None
        self._final_keys: list[set[str] | None] = []
        self._pool = WorkerPool(constructors, min(num_workers, self._size))
        self._finalizer = weakref.finalize(self, self._pool.close, _CLOSE_SECONDS)
        try:
            self._pool.start(start_serially)
        except BaseException as error:
            self._abort(error)
        self._action_spec, (_, self._reward_spec, _, self._observation_spec) = self._pool.specs
        self._conform_action = conformer(self.action_spec(), "action", batch_size=self._size)

    @property
    def num_workers(self) -> int:
        """How many processes step the rows."""
        return len(self._pool.workers)

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        self._check_open()
        self._pool.shared.action.write(self._conform_action(action))
        return self._advance(self._step_all)

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        self._check_open()
        if self._current_time_step is None:
            return self.reset_rows(rows)
        self._pool.shared.action.write(self._conform_action(action))
        return self._advance(np.where(check_row_mask(rows, self._size), STEP, KEEP))

    def reset_rows(self, rows: Array) -> TimeStep:
        self._check_open()
        mask = check_row_mask(rows, self._size)
        if not mask.all():
            self.current_time_step()  # The other rows need one to repeat.
        return self._advance(np.where(mask, RESET, KEEP))

    def get_info(self) -> Nest:
        """The rows' infos as one dict of arrays, fetched on request; see `stack_infos`."""
        replies = self._ask(lambda _: request("get_info"), self._timeout)
        return self._lost.stack_infos([info for reply in replies for info in pickle.loads(reply)])

    def _ended_with(self, key: str) -> bool:
        """Whether a row that has just ended has this key in its info. It asks no worker."""
        return any(key in keys for keys in self._final_keys if keys)

    @property
    def has_action_masks(self) -> bool:
        """Whether the rows' environments define `action_masks()`."""
        return all(self._ask(lambda _: request("has_action_masks"), self._timeout))

    def action_masks(self) -> list[Nest]:
        """Each row's `action_masks()`, or `None` for one that has just terminated."""
        replies = self._ask(lambda _: request("action_masks"), self._timeout)
        return [mask for reply in replies for mask in reply]

    def seed(self, seed: int | Sequence[int]) -> None:
        """Seeds row i with `seed + i`, or with `seed[i]`."""
        seeds = row_seeds(seed, self._size)
        self._seed = seeds[0]
        if np.ndim(seed):
            self.seed_rows(seeds)
        else:
            self._ask(lambda _: request("seed", self._seed))

    def seed_rows(self, seeds: Sequence[int | None]) -> None:
        """Seeds each row with its own entry, unless that is `None`."""
        self._ask(lambda rows: request("seed_rows", [seeds[row] for row in rows]))

    def render(self, mode: str = "rgb_array") -> Any:
        """Each row's picture: images as one `[B, ...]` array, anything else as a list."""
        replies = self._ask(lambda _: request("render", mode))
        return stack_pictures([row for reply in replies for row in reply])

    def get_state(self) -> Nest:
        """A snapshot of each row, which fits any number of workers, and `BatchedPyEnvironment`."""
        state = [row for reply in self._ask(lambda _: request("get_state")) for row in reply]
        if self._current_time_step is not None:
            self._lost.save(state, self._current_time_step)
        return state

    def set_state(self, state: Nest) -> None:
        if len(state) != self._size:
            raise ValueError(f"The state has {len(state)} rows and the batch {self._size}.")
        self._current_time_step = None
        replies = self._ask(lambda rows: request("set_state", [state[row] for row in rows]))
        self._lost = LostRows(self._size)
        if all(snapshot["time_step"] for snapshot in state):
            time_step = self._current_time_step = self._pool.shared.time_step.read()
            self._lost.load(state, time_step)
        exactness.repeat(warning for reply in replies for warning in reply)

    def close(self) -> None:
        """Closes the environments and ends the workers, by force if that takes over 10 s."""
        self._closed_by = self._closed_by or "close()"
        self._finalizer()

    def __getstate__(self) -> NoReturn:
        raise TypeError("A ParallelPyEnvironment cannot be copied or pickled: use snapshot().")

    def _advance(self, orders: Array) -> TimeStep:
        """Has each row keep its time step, step or reset, as `orders` `[B]` says."""
        previous, shared, lost = self._current_time_step, self._pool.shared, self._lost

        def give_orders(rows: range) -> bytes:
            if lost.active:
                shared.orders.write(lost.orders_for_workers(orders, previous))
            return ADVANCE

        shared.orders.write(orders)
        try:
            self._final_keys = self._exchange(give_orders, self._timeout, replace_on_raise=True)
            time_step: TimeStep = shared.time_step.read()
            if lost.active:
                time_step = lost.patch(orders, previous, time_step)
            self._current_time_step = time_step
        except BaseException as error:
            self._abort(error)
        return time_step

    def _ask(self, question: Callable[[range], bytes], timeout: float | None = None) -> list[Any]:
        """Each worker's answer. What an environment raises is raised here, and closes nothing."""
        self._check_open()
        requests = {worker.rows: question(worker.rows) for worker in self._pool.workers}
        try:
            replies = self._exchange(requests.__getitem__, timeout, replace_on_raise=False)
        except BaseException as error:
            self._abort(error)
        for reply in replies:
            if isinstance(reply, WorkerError):
                raise _original(reply)
        return replies

    def _exchange(
        self, question: Callable[[range], bytes], timeout: float | None, replace_on_raise: bool
    ) -> list[Any]:
        """Asks all workers at once, given their rows, then any replacements in their turn."""
        workers = self._pool.workers
        replies: list[Any] = []
        for worker in workers:
            worker.send(question(worker.rows))
            if self._blocking:
                replies.append(worker.receive(timeout))
        replies += [worker.receive(timeout) for worker in workers[len(replies) :]]
        for number, reply in enumerate(replies):
            while isinstance(reply, WorkerError) and (
                replace_on_raise or not workers[number].running
            ):
                self._replace(reply)
                workers[number].send(question(workers[number].rows))
                reply = replies[number] = workers[number].receive(timeout)
        return replies

    def _replace(self, failure: WorkerError) -> None:
        if isinstance(failure.__cause__, SpecError):  # A bug, which a new worker would repeat.
            raise _original(failure)
        if self._restarts == self._max_restarts:
            if self._restarts:
                failure.add_note(f"No restarts are left: max_restarts is {self._max_restarts}.")
            raise failure
        self._restarts += 1
        message = f"Restart {self._restarts} of {self._max_restarts}: {failure}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        self._lost.add(failure.rows)
        seed = seed_from(self._current_time_step, self._seed, self._restarts)
        try:
            self._pool.replace(failure.worker, seed, self._timeout)
        except WorkerError as error:
            self._replace(error)

    def _check_open(self) -> None:
        if self._closed_by:
            raise ValueError(f"This ParallelPyEnvironment was closed by {self._closed_by}.")

    def _abort(self, error: BaseException) -> NoReturn:
        """Closes the batch, whose rows may be out of step with each other."""
        self._closed_by = f"an earlier {type(error).__name__}"
        self._finalizer.detach()
        self._pool.close(_ABORT_SECONDS)
        raise error


def _original(failure: WorkerError) -> BaseException:
    """The exception that the worker raised, with a note of where, if it could be unpacked."""
    if failure.__cause__ is None:
        return failure
    failure.__cause__.add_note(str(failure))
    return failure.__cause__


def _checked_constructors(constructors: Any) -> list[Callable[[], PyEnvironment]]:
    if callable(constructors):
        raise TypeError("env_constructors needs one function for each row, as in [make] * 8.")
    rows = list(constructors)
    for row, constructor in enumerate(rows):
        if not callable(constructor):
            raise TypeError(
                f"Row {row} has a {type(constructor).__name__}, not a function that builds an "
                "environment. Pass `lambda: make(...)` in place of `make(...)`."
            )
    return rows
