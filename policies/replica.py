"""A `KerasPolicy`'s stand-in for another process."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..specs import nest
from ..specs.conform import conforming
from ..specs.nest import Array, Nest
from ..trajectories.policy_step import PolicyStep
from ..trajectories.time_step import TimeStep
from .action_masks import require_a_choice
from .programs import Program
from .py_policy import PyPolicy


class Replica(PyPolicy):
    """The compiled form of a policy for one batch size. It can be pickled until it is first used.

    It has no weights and no randomness of its own: `supply` brings both from the original. So
    replicas that share out a batch act as the original would on the whole of it.

    Args:
        original: Gives the specs, and is not kept.
        load: Loads the program, from observations, state and noise to the policy step's leaves.
        dtypes: In which the program takes the leaves of the observation and the state.
    """

    def __init__(
        self, original: PyPolicy, load: Callable[[], Program], dtypes: list[np.dtype[np.generic]]
    ) -> None:
        super().__init__(original.time_step_spec, *original.policy_step_spec)
        self._load, self._dtypes = load, dtypes
        self._masked = original.observation_and_action_constraint_splitter is not None
        self._noise: Iterator[Array] | None = None

    def supply(self, weights: Sequence[Array], noise: Array | None) -> None:
        """Takes `KerasPolicy.supplies`, with this replica's rows of the noise: `[T, rows, N]`."""
        self._program.load_weights(weights)
        self._noise = None if noise is None else iter(np.ascontiguousarray(noise))

    @functools.cached_property
    def _program(self) -> Program:
        return self._load()

    @functools.cached_property
    def _structures(self) -> tuple[nest.Structure, nest.Structure]:
        arguments = self.time_step_spec.observation, self.policy_state_spec
        return nest.structure(arguments), nest.structure(self.policy_step_spec)

    @conforming
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        arguments, results = self._structures
        given: Nest = time_step.observation, policy_state
        inputs = list(map(np.asarray, arguments.flatten_up_to(given), self._dtypes))
        if self._noise is not None:
            inputs.append(next(self._noise))
        outputs = self._program(inputs, results.num_leaves + self._masked)
        if self._masked:
            require_a_choice(outputs.pop(), time_step.step_type)
        step: Nest = results.unflatten(outputs)
        return PolicyStep(*step)
