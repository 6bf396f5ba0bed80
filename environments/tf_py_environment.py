"""The bridge that runs a Python environment inside a graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime import configurable
from ..specs import Array, Nest, nest
from ..trajectories import TimeStep
from ._core.pass_through import as_py_environment
from .tf_environment import TFEnvironment

__all__ = ["TFPyEnvironment"]


@configurable
class TFPyEnvironment(TFEnvironment):
    """Calls back into Python on each step, which XLA cannot do. A single environment has B = 1.

    It starts where the environment stands. From then on, step and reset only through the bridge.

    Attributes:
        pyenv: The Python environment.
    """

    is_pure = False

    def __init__(self, environment: Any) -> None:
        env = self.pyenv = as_py_environment(environment)
        rows = env.batch_size if env.batched else None
        super().__init__(env.time_step_spec(), env.action_spec(), rows or 1)
        self._actions = nest.structure(self._action_spec)
        self._time_steps: Any = nest.structure(self._time_step_spec)
        try:
            current = env.current_time_step()
        except ValueError:  # It has not been reset, so its next step gives FIRST.
            return
        with tf.init_scope():
            self.write((), self._call(lambda: current, []))

    def _reset(self, noise: tf.Tensor) -> tuple[Nest, Nest]:
        return (), self._call(self.pyenv.reset, []).observation

    def _step(self, state: Nest, action: Nest, noise: tf.Tensor) -> tuple[Nest, TimeStep]:
        def step(*leaves: Array) -> TimeStep:
            own = [np.array(x) if self.pyenv.batched else np.array(x)[0] for x in leaves]
            return self.pyenv.step(self._actions.unflatten(own))

        return (), self._call(step, self._actions.flatten_up_to(action))

    def advance(
        self, state: Nest, time_step: TimeStep, action: Nest, noise: tf.Tensor
    ) -> tuple[Nest, TimeStep]:
        """The Python environment restarts its rows itself."""
        return self._step(state, action, noise)

    def _call(self, function: Callable[..., TimeStep], inputs: list[tf.Tensor]) -> TimeStep:
        def flat(*arrays: Array) -> list[Array]:
            leaves = self._time_steps.flatten_up_to(function(*arrays))
            return [np.array(x if self.pyenv.batched else [x]) for x in leaves]

        dtypes = [tf.as_dtype(spec.dtype) for spec in nest.flatten(self._time_step_spec)]
        return self.conform(self._time_steps.unflatten(tf.numpy_function(flat, inputs, dtypes)))

    def seed(self, seed: int) -> None:
        self.pyenv.seed(seed)

    def get_state(self) -> Nest:
        return {"graph": super().get_state(), "python": self.pyenv.snapshot()}

    def set_state(self, state: Nest) -> None:
        super().set_state(state["graph"])
        self.pyenv.restore(state["python"])

    def close(self) -> None:
        self.pyenv.close()
