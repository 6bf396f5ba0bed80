"""The base class of policies that run inside a graph."""

import abc

import tensorflow as tf

from .._runtime.tf_noise import NoiseStream
from ..specs import Nest, SpecError, as_array_specs
from ..specs._tf_rows import conform_rows, require_rows, zero_rows
from ..trajectories import PolicyStep, TimeStep
from .py_policy import DerivedSpecs, Splitter

__all__ = ["TFPolicy"]


class TFPolicy(DerivedSpecs, abc.ABC):
    """Maps batched time steps to actions. Subclasses implement `_action`, as a pure function.

    The specs and the splitter are those of `PyPolicy`.

    Args:
        noise_size: N, how many random numbers one action needs.
        seed: Fixes those numbers.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        policy_state_spec: Nest = (),
        info_spec: Nest = (),
        *,
        noise_size: int = 0,
        seed: int | None = None,
        observation_and_action_constraint_splitter: Splitter | None = None,
    ) -> None:
        self.time_step_spec = TimeStep(*as_array_specs(tuple(time_step_spec)))
        self.action_spec = as_array_specs(action_spec)
        self.policy_state_spec = as_array_specs(policy_state_spec)
        self.info_spec = as_array_specs(info_spec)
        self.observation_and_action_constraint_splitter = observation_and_action_constraint_splitter
        self._noise = NoiseStream(seed, "policy", noise_size)

    @abc.abstractmethod
    def _action(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        """Chooses an action for each row. `noise` is one step of `draw_noise`, `[B, N]`."""

    def draw_noise(self, steps: int, rows: int) -> tf.Tensor:
        """The next random numbers, `[steps, rows, N]`: by default, uniform in [0, 1)."""
        return self._noise.take(steps, rows)

    def action(self, time_step: TimeStep, policy_state: Nest = ()) -> PolicyStep:
        """Chooses actions for a `[B]` time step. `()` means the initial state."""
        shape = tf.convert_to_tensor(time_step.step_type).shape
        if shape.rank != 1 or shape[0] is None:
            raise SpecError("step_type", "a batch of known size, [B]", f"shape {shape}")
        rows = shape[0]
        time_step = conform_rows(self.time_step_spec, TimeStep(*time_step), "time_step", rows)
        if self.observation_and_action_constraint_splitter is not None:
            require_rows(self.has_choice(time_step), "action mask", "an allowed action")
        state = self.starting_state(policy_state, rows)
        return self.decide(time_step, state, self.draw_noise(1, rows)[0])

    def decide(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        """`action` as a pure function."""
        step = self._action(time_step, policy_state, noise)
        if getattr(step, "_fields", None) != PolicyStep._fields:
            raise SpecError("policy's result", "a PolicyStep", type(step).__name__)
        names = "action", "policy_state", "policy_info"
        fields = zip(self.policy_step_spec, step, names, strict=True)
        return PolicyStep(*(conform_rows(*field, noise.shape[0]) for field in fields))

    def has_choice(self, time_step: TimeStep) -> tf.Tensor:
        """bool `[B]`: whether the mask, if any, allows an action or the episode is over."""
        rows = time_step.step_type.shape[0]
        if self.observation_and_action_constraint_splitter is None:
            return tf.ones([rows], tf.bool)
        _, mask = self.observation_and_action_constraint_splitter(time_step.observation)
        return (
            tf.reduce_any(tf.reshape(tf.cast(mask, tf.bool), [rows, -1]), 1) | time_step.is_last()
        )

    def get_initial_state(self, batch_size: int) -> Nest:
        """The state at the start of an episode, `[B, ...]`: by default, zeros."""
        return zero_rows(self.policy_state_spec, batch_size)

    def starting_state(self, policy_state: Nest, rows: int) -> Nest:
        """`policy_state` as tensors that match the specs, or the initial state if it is `()`."""
        if policy_state is None or (type(policy_state) is tuple and not policy_state):
            policy_state = self.get_initial_state(rows)
        return conform_rows(self.policy_state_spec, policy_state, "policy_state", rows)

    def get_state(self) -> Nest:
        """The random stream. Any weights belong to the model."""
        return self._noise.get_state()

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        self._noise.set_state(state)
