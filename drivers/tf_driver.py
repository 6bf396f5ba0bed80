"""The loop that steps a policy in an environment inside one graph."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from .._runtime import configurable
from .._runtime.xla import XlaFunction
from ..environments.tf_environment import TFEnvironment
from ..observers._plugins import Observer, checked_observers, notify, observing
from ..observers.unroll_playback import require_no_infos
from ..policies.tf_policy import TFPolicy
from ..specs import Nest, nest
from ..specs._array_ops import select
from ..specs._tf_rows import conform_rows, require_rows, swap_axes
from ..trajectories import PolicyStep, TimeStep, Transition, Unroll
from ..trajectories.trajectory import from_transition
from ._budget import Budget
from ._unroll_size import checked_length

__all__ = ["TFDriver"]

_ADVICE = (
    " TFDriver's observers must be made of TensorFlow ops; unroll_playback.play hands an unroll to "
    "Python ones."
)
_Entry = Callable[..., Nest]
"""Takes a time step and a policy state, whose shapes never vary, and then any constants."""


class _Carry(NamedTuple):
    """What one step hands to the next. XLA drops assertions, so faults are carried out of it."""

    env_state: Nest
    time_step: TimeStep
    policy_state: Nest
    rewards_finite: tf.Tensor
    had_choice: tf.Tensor


@configurable
class TFDriver:
    """Runs policy, environment and observers in one `tf.function`, by `PyDriver`'s protocol.

    `run` and `unroll` take arrays or tensors and return tensors. Both may be called inside another
    `tf.function`. The budgets are those of `PyDriver`.

    Args:
        env: The environment; `TFPyEnvironment` makes one of a Python environment.
        policy: The policy. A row's state is reset whenever that row crosses a boundary.
        observers: Traced with a `Trajectory` of `[B]` tensors; their ops run on every step.
        transition_observers: Likewise, and first, with each `Transition`.
        disable_tf_function: Whether to run eagerly, for debugging.
        jit_compile: Whether XLA compiles the loop.
    """

    def __init__(
        self,
        env: TFEnvironment,
        policy: TFPolicy,
        observers: Sequence[Observer] | None,
        transition_observers: Sequence[Observer] | None = None,
        max_steps: float | None = None,
        max_episodes: float | None = None,
        disable_tf_function: bool = False,
        *,
        end_episode_on_boundary: bool = True,
        jit_compile: bool = False,
    ) -> None:
        if not isinstance(env, TFEnvironment):
            raise TypeError(
                f"Expected a TFEnvironment, got {type(env).__name__}. "
                "Wrap a Python environment in TFPyEnvironment."
            )
        if not isinstance(policy, TFPolicy):
            raise TypeError(
                f"Expected a TFPolicy, such as TFKerasPolicy, got {type(policy).__name__}."
            )
        if jit_compile and not env.is_pure:
            raise ValueError(f"XLA cannot compile {type(env).__name__}: use jit_compile=False.")
        self.env, self.policy = env, policy
        listed = checked_observers("observers", observers)
        require_no_infos(listed)
        self._on_trajectory = observing("trajectories", listed)
        self._on_transition = checked_observers("transition_observers", transition_observers)
        self._on_transition += observing("transitions", listed)
        self._budget = Budget.of(max_steps, max_episodes)
        self._end_episode_on_boundary = end_episode_on_boundary
        self._jit_compile = jit_compile
        self._run: _Entry = self._run_graph
        self._unroll: _Entry = self._unroll_graph
        self._spend: Callable[..., _Carry] = self._budget_loop
        self._record: Callable[..., tuple[Nest, _Carry]] = self._record_loop
        if not disable_tf_function:
            self._run, self._unroll = _entry_graph(self._run), _entry_graph(self._unroll)
            if jit_compile:
                self._spend, self._record = XlaFunction(self._spend), XlaFunction(self._record)

    def run(self, time_step: TimeStep, policy_state: Nest = ()) -> tuple[TimeStep, Nest]:
        """Steps until a budget is used up; see `PyDriver.run`."""
        self._budget.for_run()  # Raises plainly, which it would not do while tracing.
        time_step, policy_state = self._run(*self._inputs(time_step, policy_state))
        return time_step, policy_state

    def unroll(
        self, time_step: TimeStep, policy_state: Nest, length: int
    ) -> tuple[Unroll, TimeStep, Nest]:
        """Steps every row exactly `length` times; see `PyDriver.unroll`. Each length is traced."""
        length = checked_length("length", length, self.env)
        unroll, time_step, state = self._unroll(*self._inputs(time_step, policy_state), length)
        return unroll, time_step, state

    def _inputs(self, time_step: TimeStep, policy_state: Nest) -> tuple[TimeStep, Nest]:
        state = self.policy.starting_state(policy_state, self.env.batch_size)
        return self.env.conform(time_step), state

    def _run_graph(self, time_step: TimeStep, state: Nest) -> tuple[TimeStep, Nest]:
        return self._end(self._spend(self._begin(time_step, state)))

    def _unroll_graph(
        self, time_step: TimeStep, state: Nest, length: int
    ) -> tuple[Unroll, TimeStep, Nest]:
        start = self._begin(time_step, state)
        recorded, end = self._record(start, length)
        # Outside XLA, which would transpose slowly and copy each tensor that is returned twice.
        steps, after = nest.map_structure(swap_axes, recorded)
        # Each time step is recorded once: those before the actions are those after, shifted.
        before = nest.map_structure(
            lambda first, later: tf.concat([first[:, None], later[:, :-1]], axis=1),
            start.time_step,
            after,
        )
        return Unroll(from_transition(before, steps, after), after, steps.state), *self._end(end)

    def _begin(self, time_step: TimeStep, state: Nest) -> _Carry:
        env_state, current = self.env.read()
        if self.env.is_pure:  # Even a stale time step must not make an ended episode go on.
            time_step = time_step._replace(step_type=current.step_type)
        good = tf.ones([self.env.batch_size], tf.bool)
        return _Carry(env_state, time_step, state, good, good)

    def _end(self, carry: _Carry) -> tuple[TimeStep, Nest]:
        self.env.write(carry.env_state, carry.time_step)
        require_rows(carry.rewards_finite, "reward", "a finite number")
        if self.policy.observation_and_action_constraint_splitter is not None:
            require_rows(carry.had_choice, "action mask", "an allowed action")
        return carry.time_step, carry.policy_state

    def _noise(self, steps: int) -> tuple[tf.Tensor, tf.Tensor]:
        rows = self.env.batch_size
        return self.policy.draw_noise(steps, rows), self.env.noise.take(steps, rows)

    def _next_noise(self) -> list[tf.Tensor]:
        return [noise[0] for noise in self._noise(1)]

    def _budget_loop(self, carry: _Carry) -> _Carry:
        def count(rows: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(tf.cast(rows, tf.float64))

        def body(carry: _Carry, steps: tf.Tensor, episodes: tf.Tensor) -> Nest:
            after, _ = self._step(carry, *self._next_noise())
            boundaries = carry.time_step.is_last()
            ended = boundaries if self._end_episode_on_boundary else after.time_step.is_last()
            return after, steps - count(~boundaries), episodes - count(ended)

        left = (tf.constant(x, tf.float64) for x in self._budget.for_run())
        end: _Carry = _while(lambda _, x, y: (x > 0) & (y > 0), body, (carry, *left))[0]
        return end

    def _record_loop(self, start: _Carry, length: int) -> tuple[Nest, _Carry]:
        """The policy steps and the time steps that they led to, `[T, B, ...]`; and the end."""
        policy, rows = self.policy, self.env.batch_size
        # XLA makes noise where it is used. A plain graph pays for each op, so it draws all at once.
        ahead = None if self._jit_compile else self._noise(length)
        step_spec = PolicyStep(self.env.action_spec(), policy.policy_state_spec, policy.info_spec)
        specs = step_spec, self.env.time_step_spec()
        structure: Any = nest.structure(specs)

        def body(time: tf.Tensor, carry: _Carry, tapes: list[tf.TensorArray]) -> Nest:
            noise = [tf.gather(x, time) for x in ahead] if ahead else self._next_noise()
            carry, step = self._step(carry, *noise)
            leaves = structure.flatten_up_to((step, carry.time_step))
            return time + 1, carry, [t.write(time, x) for t, x in zip(tapes, leaves, strict=True)]

        tapes = [
            tf.TensorArray(spec.dtype, length, element_shape=(rows, *spec.shape))
            for spec in nest.flatten(specs)
        ]
        _, end, tapes = _while(lambda time, *_: time < length, body, (0, start, tapes))
        stacked = [tf.ensure_shape(tape.stack(), [length, *tape.element_shape]) for tape in tapes]
        return structure.unflatten(stacked), end

    def _step(
        self, carry: _Carry, policy_noise: tf.Tensor, env_noise: tf.Tensor
    ) -> tuple[_Carry, PolicyStep]:
        """One step of every row, and the policy's step with the state before the action."""
        env, policy, rows = self.env, self.policy, self.env.batch_size
        env_state, time_step, state, finite, had_choice = carry
        action, next_state, info = policy.decide(time_step, state, policy_noise)
        step = PolicyStep(conform_rows(env.action_spec(), action, "action", rows), state, info)
        env_state, next_time_step = env.advance(env_state, time_step, step.action, env_noise)
        notify(self._on_transition, Transition(time_step, step, next_time_step), _ADVICE)
        notify(self._on_trajectory, from_transition(time_step, step, next_time_step), _ADVICE)

        next_state = select(time_step.is_last(), policy.starting_state((), rows), next_state)
        for reward in nest.flatten(next_time_step.reward):
            if reward.dtype.is_floating:
                finite &= tf.reduce_all(
                    tf.math.is_finite(reward), list(range(1, len(reward.shape)))
                )
        if policy.observation_and_action_constraint_splitter is not None:
            had_choice &= policy.has_choice(time_step)
        return _Carry(env_state, next_time_step, next_state, finite, had_choice), step


def _entry_graph(function: _Entry) -> _Entry:
    """A `tf.function` whose eager calls skip the search for a trace, which takes 0.5 ms."""
    graph = tf.function(function, autograph=False)
    traces: dict[tuple[int, ...], _Entry] = {}

    def call(time_step: TimeStep, state: Nest, *constants: int) -> Nest:
        if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
            return graph(time_step, state, *constants)
        if constants not in traces:
            traces[constants] = graph.get_concrete_function(time_step, state, *constants)
        return traces[constants](time_step, state, *constants)

    return call


def _while(condition: Callable[..., tf.Tensor], body: Callable[..., Nest], start: Nest) -> Nest:
    return tf.while_loop(condition, body, start, parallel_iterations=1)
