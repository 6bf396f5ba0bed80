"""A batch of environments whose rows live in Ray actors."""

import contextlib
import itertools
import math
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime import (
    Closeable,
    checked_count,
    checked_number,
    configurable,
    exactness,
    spawn_seeds,
)
from ...environments._workers.pickling import Pickled
from ...environments._workers.process_setup import ProcessSetup
from ...environments.parallel_py_environment import WorkerError
from ...specs import Nest, nest
from ...trajectories import TimeStep
from .actor import ActorSetup, RayActor
from .connection import connected, import_ray

_CLOSE_SECONDS = 5
_STEPS_TO_RECOVER = 3  # A replacement truncates an episode, crosses the boundary, and then steps.


@configurable
class RayBatch(Closeable):
    """Environments for a `RayDriver`, shared out among actors in blocks of rows.

    An actor that dies, loses its node or times out is replaced, with a warning. Whatever it had
    not delivered is dropped, its episodes are truncated, and its rows get new seeds.

    Args:
        load: Given a number of rows and the first one's seed, builds a batch. It runs in the
            actors, with this process's gin bindings and Gymnasium registry.
        batch_size: B, the rows in all.
        num_actors: At most B.
        seed: Row i is seeded `seed + i`.
        address: The cluster to join, unless this process has joined one. By default that in
            `RAY_ADDRESS`, or else a new one on loopback, which `close` stops.
        cpus_per_actor: What each actor reserves.
        max_restarts: How often in a row an actor may be replaced before a `WorkerError`. The count
            starts over once a replacement has delivered a step of every row's own environment.
        start_timeout: The seconds that an actor may take to find room and build its rows.
        timeout: The seconds after which an actor that has not answered counts as lost.

    Attributes:
        blocks: The rows of each actor.
        restarts: How many actors have been replaced.
    """

    def __init__(
        self,
        load: Callable[[int, int], Any],
        batch_size: int,
        *,
        num_actors: int = 2,
        seed: int = 0,
        address: str | None = None,
        cpus_per_actor: float = 1,
        max_restarts: int = 3,
        start_timeout: float = 300,
        timeout: float | None = None,
    ) -> None:
        batch_size, seed = checked_count("batch_size", batch_size), checked_count("seed", seed, 0)
        num_actors = checked_count("num_actors", num_actors)
        cpus_per_actor = checked_number("cpus_per_actor", cpus_per_actor, 0)
        if num_actors > batch_size:
            raise ValueError(f"num_actors must be at most the {batch_size} rows, got {num_actors}.")
        folders = [str(Path(folder).resolve()) for folder in sys.path]
        pickled_load = Pickled(load, "The function `load`")
        pickled_load.check()
        edges = [batch_size * index // num_actors for index in range(num_actors + 1)]
        self.blocks = [slice(*pair) for pair in itertools.pairwise(edges)]
        self.batch_size, self.restarts = batch_size, 0
        self._seed, self._max_restarts = seed, checked_count("max_restarts", max_restarts, 0)
        self._start_timeout = checked_number("start_timeout", start_timeout, 0, math.inf)
        self._timeout = checked_number("timeout", timeout or 0, 0, math.inf)  # 0 is no limit.
        self._time_step: TimeStep | None = None
        self._ray = import_ray()
        self._actors: dict[int, Any] = {}
        self._starting: dict[int, Any] = {}  # The promise of each unfinished `build`.
        self._restarts_in_a_row = [0] * num_actors
        self._steps_delivered = [0] * num_actors  # Since each actor started.
        with contextlib.ExitStack() as stack:
            cpus = math.ceil(num_actors * cpus_per_actor)
            variables = stack.enter_context(connected(address, cpus))
            self._setup = ActorSetup(pickled_load, ProcessSetup(), folders, variables, {})
            stack.callback(self._stop_actors)
            options = {"num_cpus": cpus_per_actor, "scheduling_strategy": "SPREAD"}
            self._actor_class = self._ray.remote(**options)(RayActor)
            for index, block in enumerate(self.blocks):
                self._start(index, seed + block.start)
            self._specs, *others = self._ask("specs", [()] * num_actors)
            if different := [specs for specs in others if specs != self._specs]:
                raise ValueError(f"The actors' specs differ: {self._specs} and {different[0]}.")
            self._cleanup = stack.pop_all()

    def time_step_spec(self) -> TimeStep:
        return TimeStep(*self._specs[0])

    def action_spec(self) -> Nest:
        return self._specs[1]

    def watch_infos(self, keys: Mapping[str, str]) -> None:
        """For a job: has the actors keep each episode's figures of these `info_keys`."""
        self._setup = self._setup._replace(info_keys=keys)
        self._ask("watch_infos", [(keys,)] * len(self.blocks))

    def episode_figures(self) -> list[Nest]:
        """For a job: what each actor has kept."""
        return [x for kept in self._ask("episode_figures", [()] * len(self.blocks)) for x in kept]

    def reset(self) -> TimeStep:
        """Starts a new episode in every row."""
        self._time_step = None
        self._time_step = _joined(self._ask("reset", [()] * len(self.blocks)))
        return self.current_time_step()

    def current_time_step(self) -> TimeStep:
        """Where the latest `reset`, unroll or `set_state` left the rows."""
        if self._time_step is None:
            raise ValueError("Call reset() first, and again after an unroll that failed.")
        return self._time_step

    def get_state(self) -> Nest:
        """The rows in mid-episode, as far as they can save that, and the actors' own policies."""
        time_step = tuple(self.current_time_step())
        actors = self._ask("get_state", [()] * len(self.blocks))
        return {"actors": actors, "time_step": time_step, "restarts": self.restarts}

    def set_state(self, state: Nest) -> None:
        """Continues from `get_state`. Episodes that could not be saved are truncated."""
        time_step = TimeStep(*state["time_step"])
        saved, own = (len(state["actors"]), len(time_step.step_type)), len(self.blocks)
        if saved != (own, self.batch_size):
            raise ValueError(
                f"The state is of {saved[0]} actors with {saved[1]} rows, "
                f"but here are {own} with {self.batch_size}."
            )
        self._time_step, self.restarts = time_step, int(state["restarts"])
        answers = self._ask("set_state", [(actor,) for actor in state["actors"]])
        exactness.repeat(itertools.chain(*answers))

    def close(self) -> None:
        """Closes the environments and ends the actors, and Ray if it was started for them."""
        self._cleanup.close()

    def _unroll(
        self, policies: Sequence[tuple[Any, ...]], time_step: TimeStep, state: Nest, length: int
    ) -> Nest:
        """For `RayDriver`: joins every actor's `unroll`, whose first arguments are `policies`."""
        self.current_time_step()
        arguments = [
            (*policy, _rows(time_step, block), _rows(state, block), length)
            for policy, block in zip(policies, self.blocks, strict=True)
        ]
        try:
            unroll, self._time_step, state = _joined(self._ask("unroll", arguments))
        except BaseException:
            self._time_step = None  # Some actors have moved on, and no one saw their steps.
            raise
        for index in range(len(self.blocks)):
            self._steps_delivered[index] += length
            if self._steps_delivered[index] >= _STEPS_TO_RECOVER:
                self._restarts_in_a_row[index] = 0
        return unroll, self._time_step, state

    def _ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Exactly one answer from each actor, or from its replacement."""
        if not self._actors:
            raise ValueError("This RayBatch is closed.")

        def send(index: int) -> Any:
            return getattr(self._actors[index], method).remote(*arguments[index])

        promises = {index: send(index) for index in range(len(self.blocks))}
        answers = {}
        while promises:
            self._await_starts()
            deadline = self._timeout and time.monotonic() + self._timeout
            losses = {}
            for index, promise in promises.items():
                try:
                    answers[index] = self._get(index, promise, deadline)
                except self._losses as error:
                    losses[index] = type(error).__name__
                    if (restarts := self._restarts_in_a_row[index]) >= self._max_restarts:
                        self._restarts_in_a_row[index] = 0  # A `reset` may try again.
                        raise self._failure(
                            index,
                            f"was lost ({losses[index]}) after {restarts} restarts in a row, "
                            "the most that max_restarts allows.",
                        ) from error
            for index, cause in losses.items():
                self._replace(index, cause)
            promises = {index: send(index) for index in losses}
        return [answers[index] for index in sorted(answers)]

    @property
    def _losses(self) -> tuple[type[Exception], ...]:
        errors = self._ray.exceptions
        dead = errors.RayActorError, errors.NodeDiedError, errors.OutOfMemoryError
        return *dead, errors.ObjectLostError, errors.GetTimeoutError

    def _get(self, index: int, promise: Any, deadline: float | None) -> Any:
        # Even a finished answer takes a moment to fetch.
        timeout = max(1, deadline - time.monotonic()) if deadline else None
        try:
            return self._ray.get(promise, timeout=timeout)
        except self._ray.exceptions.RayTaskError as error:
            raised, there = error.cause, RuntimeError(str(error))
        raised.add_note(f"{self._name(index)} raised this; it numbers them from 0.")
        raise raised from there

    def _start(self, index: int, seed: int) -> None:
        block = self.blocks[index]
        lost_at = self._time_step and _rows(self._time_step, block)
        actor = self._actors[index] = self._actor_class.remote()
        rows = block.stop - block.start
        self._starting[index] = actor.build.remote(self._setup, rows, seed, lost_at)

    def _await_starts(self) -> None:
        deadline = time.monotonic() + self._start_timeout
        for index in list(self._starting):
            try:
                self._get(index, self._starting[index], deadline)
            except self._ray.exceptions.GetTimeoutError:
                free = self._ray.available_resources().get("CPU", 0)
                raise self._failure(
                    index,
                    f"did not start within {self._start_timeout:g} s. The cluster has {free:g} "
                    "free CPUs: see cpus_per_actor and start_timeout.",
                ) from None
            except self._losses:
                pass  # Its next answer is lost too, and that replaces it.
            del self._starting[index]

    def _replace(self, index: int, cause: str) -> None:
        warnings.warn(
            f"{self._name(index)} was lost ({cause}) and is replaced. Its episodes are truncated.",
            stacklevel=2,
        )
        self._ray.kill(self._actors[index])
        self.restarts += 1
        self._restarts_in_a_row[index] += 1
        self._steps_delivered[index] = 0
        self._start(index, spawn_seeds([self._seed, self.restarts], 1)[0] // 2)

    def _stop_actors(self) -> None:
        actors, self._actors = self._actors, {}
        if actors and self._ray.is_initialized():
            built = [actor for index, actor in actors.items() if index not in self._starting]
            if closing := [actor.close.remote() for actor in built]:
                self._ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_SECONDS)
            for actor in actors.values():
                self._ray.kill(actor)

    def _failure(self, index: int, text: str) -> WorkerError:
        error = WorkerError(f"{self._name(index)} {text}")
        error.worker, error.rows = index, range(self.batch_size)[self.blocks[index]]
        return error

    def _name(self, index: int) -> str:
        block = self.blocks[index]
        return f"The Ray actor of rows {block.start} to {block.stop - 1}"


def _rows(value: Nest, block: slice) -> Nest:
    return nest.map_structure(lambda leaf: leaf[block], value)


def _joined(blocks: Sequence[Nest]) -> Nest:
    return nest.map_structure(lambda *leaves: np.concatenate(leaves), *blocks)
