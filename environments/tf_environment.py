"""The base class of environments that run inside a graph."""

import abc
import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import tensorflow as tf

from .._runtime import Closeable, checked_count
from .._runtime.tf_noise import NoiseStream
from ..specs import Nest, SpecError, as_array_specs, nest, tensor_spec
from ..specs._array_ops import select
from ..specs._tf_rows import assign_all, conform_rows, zero_rows
from ..specs.array_spec import has_tensor_specs
from ..trajectories import StepType, TimeStep

__all__ = ["TFEnvironment"]


class TFEnvironment(Closeable, abc.ABC):
    """A batch of environments written in TensorFlow ops.

    Implement `_reset` and `_step` as pure functions of all B rows. This class keeps the state
    between calls, draws the noise, checks results against the specs, and restarts each row by
    itself: a step after LAST, or before any reset, ignores the action and gives FIRST.

    Or write it TF-Agents' way, with `_current_time_step()`, `_reset()` and `_step(action)`, which
    each return a time step. Such a subclass keeps its own state, and restarts its own rows.

    Args:
        time_step_spec: The specs of one row's time step. Tensor specs stay so if the subclass is
            written TF-Agents' way, and otherwise become array specs.
        action_spec: The specs of one row's action.
        batch_size: B.
        noise_size: N, how many random numbers a row needs to start an episode or take a step.
        seed: Fixes those numbers.
    """

    batched = True
    is_pure = True
    """Whether `_reset` and `_step` are free of side effects, and so may be compiled by XLA."""
    _keeps_own_state = False
    _current_time_step: Callable[[], TimeStep]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if hasattr(cls, "_current_time_step") and not _needs_noise(cls._reset):
            cls._keeps_own_state, cls.is_pure = True, False

    def __init__(
        self,
        time_step_spec: TimeStep | None,
        action_spec: Nest,
        batch_size: int = 1,
        *,
        noise_size: int = 0,
        seed: int | None = None,
    ) -> None:
        specs = time_step_spec and TimeStep(*time_step_spec), action_spec
        if not self._keeps_own_state:
            specs = as_array_specs(specs)
        elif time_step_spec and has_tensor_specs(time_step_spec):
            specs = tensor_spec.from_spec(specs[0]), action_spec
        self._time_step_spec: Any = specs[0]
        self._action_spec = specs[1]
        self._batch_size = checked_count("batch_size", batch_size)
        self.noise = NoiseStream(seed, "environment", checked_count("noise_size", noise_size, 0))

    @abc.abstractmethod
    def _reset(self, noise: tf.Tensor) -> tuple[Nest, Nest]:
        """The state and the observation, each a nest of `[B, ...]`, with which episodes start.

        `noise` is `[B, N]`, uniform in [0, 1).
        """

    @abc.abstractmethod
    def _step(self, state: Nest, action: Nest, noise: tf.Tensor) -> tuple[Nest, TimeStep]:
        """The next state, and a MID or LAST step. What it gives for an ended row is dropped."""

    @functools.cached_property
    def batch_size(self) -> int:
        return self._batch_size

    def time_step_spec(self) -> TimeStep:
        spec: TimeStep = self._time_step_spec
        return spec

    def observation_spec(self) -> Nest:
        return self.time_step_spec().observation

    def reward_spec(self) -> Nest:
        return self.time_step_spec().reward

    def action_spec(self) -> Nest:
        return self._action_spec

    def reset(self) -> TimeStep:
        """Starts a new episode in every row."""
        if self._keeps_own_state:
            return cast(TimeStep, cast(Any, self)._reset())
        state, time_step = self._first(self.noise.take(1, self.batch_size)[0])
        self.write(state, time_step)
        return time_step

    def step(self, action: Nest) -> TimeStep:
        """Applies an action `[B, ...]`; rows whose episode is over start a new one instead."""
        if self._keeps_own_state:
            return cast(TimeStep, cast(Any, self)._step(action))
        action = conform_rows(self._action_spec, action, "action", self.batch_size)
        noise = self.noise.take(1, self.batch_size)[0]
        state, time_step = self.advance(*self.read(), action, noise)
        self.write(state, time_step)
        return time_step

    def current_time_step(self) -> TimeStep:
        """The latest time step. Before any reset, a pure environment's is LAST, with zeros."""
        return self._current_time_step() if self._keeps_own_state else self.read()[1]

    def render(self) -> Any:
        """A picture of each row."""
        raise NotImplementedError(f"{type(self).__name__} does not define render().")

    def read(self) -> tuple[Nest, TimeStep]:
        """The state and the time step, as tensors. A loop reads, advances, and finally writes."""
        if self._keeps_own_state:
            return (), self.conform(self.current_time_step())
        state, time_step = nest.map_structure(lambda x: x.read_value(), self._variables)
        return state, time_step

    def advance(
        self, state: Nest, time_step: TimeStep, action: Nest, noise: tf.Tensor
    ) -> tuple[Nest, TimeStep]:
        """`step` as a pure function, unless the subclass keeps its own state."""
        if self._keeps_own_state:
            return (), self.conform(self.step(action))
        state, stepped = self._step(state, action, noise)
        later = state, self.conform(stepped)
        state, time_step = select(time_step.is_last(), self._first(noise), later)
        return state, time_step

    def write(self, state: Nest, time_step: TimeStep) -> None:
        """The inverse of `read`."""
        if not self._keeps_own_state:
            nest.map_structure(
                lambda x, value: x.assign(value), self._variables, (state, time_step)
            )

    def conform(self, time_step: TimeStep) -> TimeStep:
        """A time step of arrays or tensors, as tensors that match the specs."""
        if getattr(time_step, "_fields", None) != TimeStep._fields:
            raise SpecError("time step", "a TimeStep", type(time_step).__name__)
        fields = zip(self.time_step_spec(), time_step, TimeStep._fields, strict=True)
        return TimeStep(*(conform_rows(*field, self.batch_size) for field in fields))

    def seed(self, seed: int) -> None:
        """Fixes the randomness from now on."""
        self.noise.seed(seed)

    def get_state(self) -> Nest:
        """A snapshot, as a nest of arrays, from which `set_state` continues exactly."""
        values = [x.numpy() for x in nest.flatten(self._variables)]
        return {"variables": values, "noise": self.noise.get_state()}

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`. If it does not fit, nothing changes."""
        assign_all(nest.flatten(self._variables), state["variables"])
        self.noise.set_state(state["noise"])

    def _first(self, noise: tf.Tensor) -> tuple[Nest, TimeStep]:
        state, observation = self._reset(noise)
        rows = self.batch_size
        reward = zero_rows(self.reward_spec(), rows)
        first = TimeStep(tf.fill([rows], StepType.FIRST), reward, tf.ones([rows]), observation)
        return state, self.conform(first)

    @functools.cached_property
    def _variables(self) -> Nest:
        if self._keeps_own_state:
            raise NotImplementedError(
                f"{type(self).__name__} keeps its own state: define get_state() and set_state()."
            )
        rows = self.batch_size
        with tf.init_scope():
            state = self._reset(tf.zeros([rows, self.noise.size]))[0] if self.is_pure else ()
            for path, leaf in nest.named_leaves(state, "state"):
                if not tf.is_tensor(leaf) or leaf.shape[:1] != [rows]:
                    raise SpecError(path, f"a tensor with a leading axis of {rows}", repr(leaf))
            blank = zero_rows(self._time_step_spec, rows)
            ended = blank._replace(step_type=tf.fill([rows], StepType.LAST))
            return nest.map_structure(lambda x: tf.Variable(x, trainable=False), (state, ended))


def _needs_noise(reset: Callable[..., Any]) -> bool:
    try:
        inspect.signature(reset).bind("self")
    except TypeError:
        return True
    return False
