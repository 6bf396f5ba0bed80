"""Acts on plain observations, for `Run.predict`."""

import numpy as np

from ...environments._core import masks
from ...policies.action_masks import observation_with_mask, observation_without_mask
from ...policies.py_policy import PyPolicy
from ...specs import Leaf, Nest, SpecError, conformer, nest
from ...specs._faults import ChoiceCheck
from ...specs.array_spec import zeros_nest
from ...trajectories import StepType, TimeStep


class Predictor:
    """Checks the inputs against the policy's specs, and puts them into a time step.

    Args:
        takes_mask: Whether a job has added the action mask to the policy's observations.
    """

    def __init__(self, policy: PyPolicy, *, takes_mask: bool) -> None:
        self._policy, spec = policy, policy.time_step_spec.observation
        specs: Nest = observation_without_mask(spec) if takes_mask else (spec, None)
        self._spec, self._mask_spec = specs
        self._check_choices = ChoiceCheck(self._spec)

    def __call__(self, observation: Nest, state: Nest, mask: Nest) -> tuple[Nest, Nest]:
        observation = _with_tuples(self._spec, observation)
        policy, rows = self._policy, self._rows(observation)
        outer = () if rows is None else (rows,)
        observation = conformer(self._spec, "observation", batch_size=rows, finite=True)(
            observation
        )
        self._check_choices(observation)
        if self._mask_spec is not None:
            allowed = self._allowed(mask, outer)
            observation = observation_with_mask(
                observation, allowed, policy.time_step_spec.observation
            )
        elif mask is not None:
            raise ValueError(
                "This policy takes no action_mask: it was trained without one, or with one inside "
                "its observation."
            )
        step_type = StepType.FIRST if state is None else StepType.MID
        if state is None:
            state = policy.get_initial_state(rows)
        else:
            state = conformer(policy.policy_state_spec, "state", batch_size=rows)(state)
        reward = zeros_nest(policy.time_step_spec.reward, outer)
        fields = np.full(outer, step_type)[()], reward, np.ones(outer, np.float32)[()], observation
        action, state, _ = policy.action(TimeStep(*fields), state)
        return action, state if nest.flatten(state) else None

    def _rows(self, observation: Nest) -> int | None:
        """B if the first leaf has one more axis than its spec. Any mismatch is reported later."""
        try:
            first: Leaf = nest.structure(self._spec).flatten_up_to(observation)[0]
            shape: tuple[int, ...] = np.shape(first)
        except ValueError:
            return None
        if len(shape) <= len(nest.flatten(self._spec)[0].shape):
            return None
        if not shape[0]:
            raise SpecError("observation", "at least one row", f"shape {shape}")
        return shape[0]

    def _allowed(self, mask: Nest, outer: tuple[int, ...]) -> Leaf:
        if mask is None:
            raise ValueError(
                "This policy was trained with an action mask, from the environment's info or its "
                "action_masks(). Pass it as action_mask=."
            )
        if outer and len(mask) != outer[0]:
            raise SpecError("action_mask", f"one for each of {outer[0]} rows", str(len(mask)))
        return masks.stacked(list(mask) if outer else [mask], self._mask_spec.shape[0], outer)


def _with_tuples(spec: Nest, value: Nest) -> Nest:
    """Where the spec has a tuple, a list serves too, since JSON has no tuples."""
    if isinstance(spec, tuple) and isinstance(value, list | tuple) and len(spec) == len(value):
        return nest.like(spec, map(_with_tuples, spec, value))
    if isinstance(spec, dict) and isinstance(value, dict):
        return {key: _with_tuples(spec.get(key), item) for key, item in value.items()}
    return value
