"""A `KerasPolicy`'s stand-in for another process."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from ...specs import Array, Nest, conforming
from ...trajectories import PolicyStep, TimeStep
from ..py_policy import PyPolicy
from .programs import Program
from .stepper import Stepper, build_stepper


class Replica(PyPolicy):
    """The compiled form of a policy for one batch size. It can be pickled until it is first used.

    It has no weights and no randomness of its own: `supply` brings both from the original. So
    replicas that share out a batch act as the original would on the whole of it.

    Args:
        original: Gives the specs, and is not kept.
        load: Loads the program; see `build_stepper`.
        batch_size: The program's rows.
    """

    def __init__(self, original: PyPolicy, load: Callable[[], Program], batch_size: int) -> None:
        super().__init__(original.time_step_spec, *original.policy_step_spec)
        self._load, self._batch_size = load, batch_size
        self._masked = original.observation_and_action_constraint_splitter is not None
        self._noise: Iterator[Array | None] = itertools.repeat(None)

    def supply(self, weights: Sequence[Array], noise: Array | None) -> None:
        """Takes `KerasPolicy.weights_and_noise`, with only its rows of noise: `[T, rows, N]`."""
        self._program.load_weights(weights)
        self._noise = itertools.repeat(None) if noise is None else iter(noise)

    @functools.cached_property
    def _program(self) -> Program:
        return self._load()

    @functools.cached_property
    def _stepper(self) -> Stepper:
        return build_stepper(self, self._program, self._batch_size, masked=self._masked)

    @conforming
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        return self._stepper(time_step, policy_state, next(self._noise))
