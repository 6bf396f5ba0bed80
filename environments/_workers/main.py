"""The program of a worker process: it holds some rows of a batch and answers requests.

A request is the pickled name and arguments of a method of `Rows`, and the reply its pickled result
or a `Raised`. The common case skips pickling: an empty request means `advance`, and an empty
reply `None`.
"""

import contextlib
import faulthandler
import os
import pickle
import signal
import traceback
import warnings
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import gin

from ..._runtime import blame, exactness, randomness
from ...specs import Nest, as_array_specs
from ...trajectories import StepType
from .._core import masks
from .._core.fixed_specs import already_batched
from .._core.infos import as_mapping
from .._core.pass_through import as_py_environment
from .._core.seeding import try_seed
from ..batched_py_environment import BatchedPyEnvironment
from ..py_environment import PyEnvironment
from .pickling import Pickled, dumps
from .process_setup import ProcessSetup
from .shared_batch import RESET, STEP, SharedBatch, Specs

_GENERATORS = "global_generators"
_REGROUPED = (
    "The environments draw from np.random or random, and were saved with another number of "
    "workers, so they do not go on exactly. Use that num_workers again."
)

_LAST = int(StepType.LAST)


class Raised(NamedTuple):
    """An exception in a worker, with its text in case it cannot be unpacked."""

    error: Pickled
    summary: str
    traceback: str


class Rows:
    """A worker's environments. Its public methods are the requests."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._envs: list[PyEnvironment] = []
        self._first = 0
        self._cleanup = contextlib.ExitStack()

    def build(self, setup: ProcessSetup, constructors: list[Pickled], first: int) -> list[Specs]:
        """Builds the rows from `first` on."""
        self._first = first
        setup.adopt()
        for row, constructor in enumerate(constructors, first):
            with gin.config_scope(setup.gin_scope):
                env = as_py_environment(constructor())
            self._cleanup.callback(env.close)
            if env.batched:
                raise already_batched(row)
            self._envs.append(env)
        return [as_array_specs(Specs(e.action_spec(), e.time_step_spec())) for e in self._envs]

    def attach(self, specs: Specs, batch_size: int) -> None:
        """Joins the batch, once the parent has found that all rows agree."""
        rows = slice(self._first, self._first + len(self._envs))
        self._batch = BatchedPyEnvironment(self._envs)
        self._batch._first_row = self._first
        self._undrawn = randomness.get_global_state()
        self._shared = SharedBatch(self._memory, specs, batch_size, rows)
        self._orders, self._action = self._shared.orders.view(), self._shared.action.view()

    def advance(self) -> set[str] | None:
        """Carries out the orders in shared memory. Returns any keys of the ended rows' infos."""
        orders = set(self._orders.tolist())
        if orders == {STEP}:
            self._batch.step(self._action)
        else:
            if RESET in orders:
                self._batch.reset_rows(self._orders == RESET)
            if STEP in orders:
                self._batch.step_rows(self._action, self._orders == STEP)
        self._shared.time_step.write(time_step := self._batch.current_time_step())
        if _LAST not in time_step.step_type.tobytes():
            return None
        ended = (time_step.step_type == _LAST).nonzero()[0].tolist()
        try:
            return {str(x) for row in ended for x in as_mapping(self._envs[row].get_info())} or None
        except Exception:  # A request for the infos would report it.
            return None

    def start_afresh(self, seed: int) -> None:
        """Leaves behind any seed that the constructors gave, and resets."""
        self._seed_globals(seed)
        for row, env in enumerate(self._envs):
            try_seed(env, seed + row)
        self._batch.reset()

    def _seed_globals(self, seed: int) -> None:
        randomness.seed_global_generators(seed)
        self._undrawn = randomness.get_global_state()

    def seed(self, seed: int) -> None:
        self._seed_globals(seed + self._first)
        self._batch.seed(seed + self._first)

    def seed_rows(self, seeds: list[int | None]) -> None:
        if given := [seed for seed in seeds if seed is not None]:
            self._seed_globals(given[0])
        for env, seed in zip(self._envs, seeds, strict=True):
            if seed is not None:
                env.seed(seed)

    def get_info(self) -> bytes:
        """Each row's info, pickled."""
        infos = [env.get_info() for env in self._envs]
        try:
            return dumps(infos)
        except Exception:
            return dumps([_picklable(info) for info in infos])

    def has_action_masks(self) -> bool:
        return masks.has_mask_method(self._batch)

    def action_masks(self) -> list[Nest]:
        return masks.from_method(self._batch, self._batch.current_time_step())

    def render(self, mode: str) -> list[Any]:
        return [env.render(mode) for env in self._envs]

    def get_state(self) -> Nest:
        """The first row's snapshot also holds the global generators, if they are in use."""
        state, generators = self._batch.get_state(), randomness.get_global_state()
        if not randomness.is_same_global_state(generators, self._undrawn):
            state[0][_GENERATORS] = len(state), generators
        return state

    def set_state(self, state: Nest) -> exactness.Warned:
        """Returns any warnings, for the parent to show."""
        with exactness.gathered() as warned:
            self._batch.set_state(state)
            sharers, generators = state[0].get(_GENERATORS, (0, None))
            if sharers == len(state):
                randomness.set_global_state(generators)
            elif any(_GENERATORS in snapshot for snapshot in state):
                warnings.warn(_REGROUPED, exactness.RegroupedWarning, stacklevel=1)
        if all(snapshot["time_step"] for snapshot in state):
            self._shared.time_step.write(self._batch.current_time_step())
        return warned

    def answer(self, request: bytes) -> bytes:
        """Serves one request."""
        try:
            name, arguments = pickle.loads(request) if request else ("advance", ())
            result = getattr(self, name)(*arguments)
            return b"" if result is None else dumps(result)
        except Exception as error:
            summary = blame.describe(error)
            text = "".join(traceback.format_exception(error)).rstrip()
            return dumps(Raised(Pickled(error, "The exception"), summary, text))

    def close(self) -> None:
        self._cleanup.close()


def _picklable(info: Nest) -> Nest:
    """`info`, with its `repr` in place of any value that cannot leave this process."""
    if isinstance(info, Mapping):
        return {key: _picklable(value) for key, value in info.items()}
    try:
        dumps(info)
    except Exception:
        return repr(info)
    return info


def main(channel: int, memory: int, last_words: int) -> None:
    """Serves requests until the parent hangs up. The arguments are file descriptors."""
    for descriptor in (channel, memory, last_words):
        os.set_inheritable(descriptor, False)
    faulthandler.enable(last_words)
    faulthandler.register(signal.SIGUSR2, last_words, chain=True)
    connection = Connection(channel)
    with contextlib.closing(Rows(memory)) as rows, contextlib.suppress(EOFError, OSError):
        while True:
            connection.send_bytes(rows.answer(connection.recv_bytes()))
