"""The checks that stand between an environment's own code and its callers."""

import numpy as np

from ...specs import Leaf, Nest, SpecError, _array_ops, array_spec, conformer, nest
from ...trajectories import StepType, TimeStep
from ...trajectories.time_step import DISCOUNT_SPEC, time_step_spec
from .rows import every

_NAMES = {0: "FIRST", 1: "MID", 2: "LAST"}


class TimeStepGuard:
    """Copies an environment's time steps, casts them to its specs, and refuses broken ones."""

    def __init__(self, spec: TimeStep, batch_size: int | None) -> None:
        spec = time_step_spec(*array_spec.as_array_specs((spec.observation, spec.reward)))
        self._outer = () if batch_size is None else (batch_size,)
        self._no_reward = array_spec.zeros_nest(spec.reward, self._outer)
        self._step_type = conformer(spec.step_type, "step_type", batch_size=batch_size)
        self._reward = conformer(spec.reward, "reward", batch_size=batch_size, finite=True)
        self._discount = conformer(DISCOUNT_SPEC, "discount", batch_size=batch_size, finite=True)
        self._observation = conformer(spec.observation, "observation", batch_size=batch_size)

    def conform(self, time_step: TimeStep) -> TimeStep:
        """A private copy of any time step. FIRST always has reward 0 and discount 1."""
        try:
            step_type, reward, discount = time_step.step_type, time_step.reward, time_step.discount
        except AttributeError:
            raise SpecError("time step", "a TimeStep", type(time_step).__name__) from None
        try:
            step_type = self._step_type(step_type)
        except SpecError:
            self._blame_reward(step_type, reward)
            raise
        self._require((step_type >= 0) & (step_type <= 2), step_type, "FIRST, MID or LAST")
        starting = step_type == StepType.FIRST
        if every(starting):
            reward, discount = self._no_reward, 1.0
        if self._outer and np.ndim(discount) == 0:
            discount = np.full(self._outer, discount)
        reward, discount = self._reward(reward), self._discount(discount)
        if self._outer and starting.any():
            reward = _array_ops.select(starting, self._no_reward, reward)
            discount[starting] = 1
        return TimeStep(step_type, reward, discount, self._observation(time_step.observation))

    def _blame_reward(self, step_type: Leaf, reward: Nest) -> None:
        """`transition` and its kin take their outer axes from the reward, so look there first."""
        shape, leaves = np.shape(step_type), nest.flatten(reward)
        if shape == self._outer or np.any(step_type == StepType.FIRST):
            return
        if leaves and np.shape(leaves[0]) == shape:
            self._reward(reward)
            expected = f"outer_dims={self._outer} with it in transition, termination and truncation"
            raise SpecError("reward", expected, f"outer axes {shape}") from None

    def first(self, time_step: TimeStep) -> TimeStep:
        """`conform`, for the result of a reset."""
        time_step = self.conform(time_step)
        self._require(time_step.is_first(), time_step.step_type, "FIRST from a reset")
        return time_step

    def after(self, previous: TimeStep, time_step: TimeStep, rows: Leaf = None) -> TimeStep:
        """`conform`, for the result of a step from `previous`, by all rows or the mask `rows`."""
        time_step = self.conform(time_step)
        step_type = time_step.step_type
        starting = step_type == StepType.FIRST
        in_order = (previous.step_type == StepType.LAST) == starting
        if rows is not None:
            in_order = in_order | ~rows
        if not every(in_order) and not every(waiting := starting & previous.is_first()):
            in_order = in_order | waiting  # A row may wait for others that play.
        self._require(in_order, step_type, "FIRST after LAST and nowhere else")
        return time_step

    def _require(self, good: Leaf, step_type: Leaf, expected: str) -> None:
        if not every(good):
            row = int(np.argmin(good)) if self._outer else None
            got = int(step_type if row is None else step_type[row])
            raise SpecError("step_type", expected, _NAMES.get(got, str(got)), row)
