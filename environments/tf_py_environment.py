"""The bridge that runs a Python environment inside a graph."""

import functools
import math
import sys
from collections.abc import Callable
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime import configurable
from ..specs import Array, Nest, nest, tensor_spec
from ..specs._tf_rows import conform_rows
from ..trajectories import TimeStep
from ._core.pass_through import ForwardsAttributes, as_py_environment
from .py_environment import PyEnvironment
from .tf_environment import TFEnvironment

__all__ = ["TFPyEnvironment"]


@configurable
class TFPyEnvironment(TFEnvironment, ForwardsAttributes):
    """Calls back into Python on each step, which XLA cannot do. A single environment has B = 1.

    It starts where the environment stands, and public attributes that it lacks are the
    environment's. Its specs are array specs, or in a program that has imported TF-Agents, whose
    networks and agents take no others, tensor specs.

    Args:
        environment: A Python environment, or a function that builds one.
        check_dims: Whether to refuse a scalar action for a batch of one.
        isolation: Whether one thread of its own builds and runs the environment, as some renderers
            need; or the `ThreadPool` that does.
    """

    def __init__(
        self, environment: Any, check_dims: bool = False, isolation: bool | ThreadPool = False
    ) -> None:
        if not isinstance(isolation, bool | ThreadPool | None):
            raise TypeError(f"isolation must be True, False or a ThreadPool, got {isolation!r}.")
        self._owns_pool = isolation is True
        self._pool = ThreadPool(1) if isolation is True else isolation or None
        if isinstance(environment, type) or (
            callable(environment) and not hasattr(environment, "step")
        ):
            environment = self._run(environment)
        env = self._env = as_py_environment(environment)
        spec = TimeStep(*env.time_step_spec())
        rows = env.batch_size if env.batched else None
        convert = tensor_spec.from_spec if "tf_agents" in sys.modules else tensor_spec.to_array_spec
        super().__init__(convert(spec), convert(env.action_spec()), rows or 1)
        self._check_dims = check_dims
        self._actions = nest.structure(self._action_spec)
        self._time_steps: Any = nest.structure(tensor_spec.to_array_spec(spec))

    @property
    def pyenv(self) -> PyEnvironment:
        """The Python environment, batched or not."""
        env: PyEnvironment = self._env
        return env

    @property
    def envs(self) -> list[PyEnvironment]:
        """The environment of each row."""
        return list(self._env.envs)

    def _current_time_step(self) -> TimeStep:
        return self._call(self._current_or_first, [])

    def _current_or_first(self) -> TimeStep:
        try:
            return self.pyenv.current_time_step()
        except ValueError:
            return self.pyenv.reset()

    def _reset(self) -> TimeStep:  # type: ignore[override]
        return self._call(self.pyenv.reset, [])

    def _step(self, action: Nest) -> TimeStep:  # type: ignore[override]
        def step(*leaves: Array) -> TimeStep:
            own = [np.array(x) if self.pyenv.batched else np.array(x)[0] for x in leaves]
            return self.pyenv.step(self._actions.unflatten(own))

        return self._call(step, nest.flatten(self._conform_action(action)))

    def _conform_action(self, action: Nest) -> Nest:
        spec, rows = self._action_spec, self.batch_size
        if rows == 1 and not self._check_dims and self._actions.is_leaf():
            action = tf.convert_to_tensor(action, dtype_hint=spec.dtype)
            if action.shape.num_elements() == math.prod(spec.shape):
                action = tf.reshape(action, [1, *spec.shape])
        # Python checks each value, so an integer of any width will do.
        return conform_rows(spec, action, "action", rows, keep_integers=True)

    def _call(self, function: Callable[..., TimeStep], inputs: list[tf.Tensor]) -> TimeStep:
        def flat(*arrays: Array) -> list[Array]:
            leaves = self._time_steps.flatten_up_to(self._run(function, *arrays))
            return [np.array(x if self.pyenv.batched else [x]) for x in leaves]

        specs = nest.flatten(self._time_step_spec)
        if tf.executing_eagerly():  # Errors then keep their class.
            arrays = flat(*(x.numpy() for x in inputs))
            leaves = [tf.constant(x, spec.dtype) for x, spec in zip(arrays, specs, strict=True)]
        else:
            leaves = tf.numpy_function(flat, inputs, [tf.as_dtype(spec.dtype) for spec in specs])
            for leaf, spec in zip(leaves, specs, strict=True):
                leaf.set_shape([self.batch_size, *spec.shape])
        time_step: TimeStep = self._time_steps.unflatten(leaves)
        return time_step

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._pool.apply(function, arguments) if self._pool else function(*arguments)

    def render(self, mode: str = "rgb_array") -> tf.Tensor:
        """Each row's image, uint8 `[B, H, W, C]`. A mode that gives none, as "human", gives 0s."""

        def draw() -> Array:
            images = self._run(self._images, mode)
            return images if images.ndim > 1 else np.zeros(self._image_shape, np.uint8)

        if tf.executing_eagerly():
            return tf.constant(draw())
        return tf.ensure_shape(tf.numpy_function(draw, [], tf.uint8), self._image_shape)

    def _images(self, mode: str) -> Array:
        self._current_or_first()
        drawn = self.pyenv.render(mode)
        images = np.asarray(drawn if self.pyenv.batched else [drawn])
        return images.astype(np.uint8) if images.ndim > 1 else images

    @functools.cached_property
    def _image_shape(self) -> tuple[int, ...]:
        return tuple(self._run(self._images, "rgb_array").shape)

    def seed(self, seed: int) -> None:
        self._run(self.pyenv.seed, seed)

    def get_state(self) -> Nest:
        return {"python": self._run(self.pyenv.snapshot)}

    def set_state(self, state: Nest) -> None:
        self._run(self.pyenv.restore, state["python"])

    def close(self) -> None:
        self._run(self.pyenv.close)
        if self._pool and self._owns_pool:
            self._pool.close()
        self._pool = None
