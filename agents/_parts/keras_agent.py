"""What our agents share: two policies of one model, and variables that make up the state."""

import abc
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from ..._runtime.randomness import get_generator_state, set_generator_state
from ..._runtime.registration import RemembersArguments
from ...policies._keras.layers import adaptable_layers, changed_by, constants_of
from ...policies.distributions import Distribution
from ...policies.keras_policy import KerasPolicy
from ...policies.py_policy import Splitter
from ...specs import Nest
from ...trajectories import TimeStep
from .models import PolicyModel
from .variables import get_values, set_values


class KerasAgent(RemembersArguments, abc.ABC):
    """An `Agent`, once a subclass adds `train`.

    Args:
        time_step_spec: The environment's.
        action_spec: The environment's.
        model: What both policies run.
        seed: Fixes the collecting policy's samples.
        splitter: Finds the action mask in an observation.
        exploration: The collecting policy's distribution, if not that of the action spec.

    Attributes:
        policy: The greedy policy.
        collect_policy: The one that samples.
        schedules: Each setting that follows the progress, as a function of that.
        training_arguments: Those of the constructor that the greedy policy does not depend on.
    """

    schedules: Mapping[str, Callable[[float], float]] = types.MappingProxyType({})
    training_arguments = "optimizer", "learning_rate", "clip_range", "entropy_coefficient"
    _seeds: Sequence[keras.Variable] = ()
    _generator: np.random.Generator  # A subclass that needs one sets it, and it is saved.

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        model: PolicyModel,
        seed: int,
        splitter: Splitter | None = None,
        exploration: Distribution | None = None,
    ) -> None:
        self.policy, self.collect_policy = self._policies = tuple(
            KerasPolicy(
                time_step_spec,
                action_spec,
                model,
                greedy=greedy,
                seed=seed,
                observation_and_action_constraint_splitter=splitter,
                policy_state_spec=model.state_spec,
                distribution=None if greedy else exploration,
            )
            for greedy in (True, False)
        )
        self._saved_parts: dict[str, Any] = {"collect_policy": self.collect_policy}
        self._adaptable = adaptable_layers(model)
        self._compiled_with: list[bytes] | None = None

    def _before_update(self) -> None:
        """Refuses statistics that have changed since the update took them in as constants."""
        constants = constants_of(self._adaptable)
        if self._compiled_with not in (None, constants):
            raise ValueError(
                "A Normalization layer's statistics have changed since the first update. Call "
                "adapt or set_state before training, or build the agent anew."
            )
        self._compiled_with = constants

    def _after_update(self) -> None:
        """Has both policies act on the new weights, also where no driver refreshes them."""
        for policy in self._policies:
            policy.mark_stale()

    def _save_seeds_of(self, forward: Callable[[], object]) -> None:
        """Adds to the state the seeds of the random layers that a pass of training runs."""
        weights = set(map(id, self._variables()))
        self._seeds = [variable for variable in changed_by(forward) if id(variable) not in weights]

    @abc.abstractmethod
    def _variables(self) -> list[keras.Variable]:
        """All that training changes: the networks' weights, then the optimisers, then the rest."""

    def get_state(self) -> Nest:
        """Everything that training changes, random streams and any replay included."""
        state = {name: part.get_state() for name, part in self._saved_parts.items()}
        if hasattr(self, "_generator"):
            state["generator"] = get_generator_state(self._generator)
        if self._seeds:
            state["seeds"] = get_values(self._seeds)
        return {"variables": get_values(self._variables()), **state}

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`, in which "replay" may have been set to `None`."""
        set_values(self._variables(), state["variables"])
        if "seeds" in state:
            set_values(self._seeds, state["seeds"])
        for name, part in self._saved_parts.items():
            if name != "replay" or state.get(name) is not None:
                part.set_state(state[name])
        if hasattr(self, "_generator"):
            set_generator_state(self._generator, state["generator"])
        self._after_assigning()

    def init_from(self, state: Nest) -> None:
        """Takes the weights and normalisers of a `get_state`. All else stays as it is."""
        set_values(_before_optimizers(self._variables()), _before_optimizers(state["variables"]))
        self._after_assigning()

    def _after_assigning(self) -> None:
        for layer in self._adaptable:
            layer.finalize_state()  # It computes with copies of its weights.
        self.collect_policy.refresh()
        self.policy.refresh()


def _before_optimizers(variables: Sequence[Any]) -> list[Any]:
    """An optimiser's variables start with its count of steps, the first scalar integer."""
    is_count = [len(x.shape) == 0 and "int" in str(x.dtype) for x in variables]
    return list(variables[: is_count.index(True)])


def check_scalar_reward(algorithm: str, reward_spec: object) -> None:
    """The environment's reward must be one number."""
    if getattr(reward_spec, "shape", None) != ():
        raise ValueError(f"{algorithm} needs a scalar reward, got {reward_spec}.")
