"""The random policy of `check` and `collect`, which keeps to any mask that it finds."""

import math
import warnings

import numpy as np

from ...policies.action_masks import mask_columns, mask_width
from ...policies.py_policy import PyPolicy
from ...policies.random_py_policy import RandomPyPolicy
from ...specs import BoundedArraySpec, Nest, conforming, nest
from ...trajectories import PolicyStep, TimeStep
from ..py_environment import PyEnvironment
from . import masks


class RandomPlay(PyPolicy):
    """Acts at random on `env`'s current time step, and leaves its observations as they are.

    A mask has an entry for each value of each element of the action, or, as in bin packing, an
    axis for each element. One of any other size gets a warning, and is ignored.
    """

    def __init__(self, env: PyEnvironment, seed: int) -> None:
        super().__init__(env.time_step_spec(), env.action_spec(), (), (), None)
        self._read, self._seed = masks.reader(env), seed
        self._policy = self._random(self.action_spec, 0)
        self._looks_left = 2  # An info may have its mask only from the first step on.
        self._joint_shape: tuple[int, ...] = ()
        self._masked = False

    def _random(self, spec: Nest, width: int) -> RandomPyPolicy:
        def split(_: Nest) -> tuple[Nest, Nest]:
            step = self._time_step
            return (), masks.stacked(self._read(step), width, np.shape(step.step_type))

        return RandomPyPolicy(None, spec, (), (), self._seed, None, split if width else None)

    @conforming
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        if self._looks_left:
            self._looks_left -= 1
            if found := [mask for mask in self._read(time_step) if mask is not None]:
                self._looks_left = 0
                self._keep_to(found[0])
        if not self._masked:
            return self._policy._action(time_step, policy_state)
        self._time_step = time_step
        step = self._policy._action(time_step._replace(observation=()), policy_state)
        if not self._joint_shape:
            return step
        spec = self.action_spec
        values = np.stack(np.unravel_index(step.action, self._joint_shape), axis=-1)
        action = values.reshape(np.shape(step.action) + spec.shape) + spec.minimum
        return step._replace(action=action.astype(spec.dtype))

    def _keep_to(self, mask: Nest) -> None:
        spec, size = self.action_spec, masks.entries(mask).size
        if mask_columns(spec) is not None and size == mask_width(spec):
            self._policy, self._masked = self._random(spec, size), True
            return
        counts = getattr(spec, "num_values", None)
        shape = () if counts is None else tuple(counts.ravel().tolist())
        if len(shape) > 1 and nest.structure(mask).is_leaf() and size == math.prod(shape):
            whole = BoundedArraySpec((), np.int64, 0, size - 1, None)
            self._policy, self._masked, self._joint_shape = self._random(whole, size), True, shape
            return
        warnings.warn(
            f"The action mask is ignored: its {size} entries are not one for each action, nor one "
            f"for each value of each element, of {spec}.",
            stacklevel=1,
        )
