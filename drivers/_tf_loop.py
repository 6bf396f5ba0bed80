"""The loop that steps a policy in an environment with TensorFlow ops, eagerly or in a graph."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..environments.tf_environment import TFEnvironment
from ..observers._plugins import Observer, checked_observers, notify, observing
from ..observers.unroll_playback import require_no_infos
from ..policies.tf_policy import TFPolicy
from ..specs import Leaf, Nest, nest
from ..specs._array_ops import select
from ..specs._tf_rows import conform_rows, require_rows
from ..trajectories import PolicyStep, TimeStep, Transition
from ..trajectories.trajectory import from_transition

_ADVICE = (
    " TFDriver's observers must be made of TensorFlow ops; unroll_playback.play hands an unroll to "
    "Python ones."
)


class Carry(NamedTuple):
    """What one step hands to the next. XLA drops assertions, so faults are carried out of it."""

    env_state: Nest
    time_step: TimeStep
    policy_state: Nest
    rewards_finite: tf.Tensor
    had_choice: tf.Tensor


class TFLoop:
    """Call `begin`, then `spend` or `record`, then `end`. The arguments are `TFDriver`'s."""

    def __init__(
        self,
        env: TFEnvironment,
        policy: TFPolicy,
        observers: Sequence[Observer] | None,
        transition_observers: Sequence[Observer] | None,
        *,
        end_episode_on_boundary: bool = True,
        jit_compile: bool = False,
    ) -> None:
        self.env, self.policy = env, policy
        listed = checked_observers("observers", observers)
        require_no_infos(listed)
        self._on_trajectory = observing("trajectories", listed)
        self._on_transition = checked_observers("transition_observers", transition_observers)
        self._on_transition += observing("transitions", listed)
        self._end_episode_on_boundary = end_episode_on_boundary
        self._jit_compile = jit_compile

    def begin(self, time_step: TimeStep, state: Nest) -> Carry:
        """Takes up the environment's state."""
        env_state = ()
        if self.env.is_pure:  # Even a stale time step must not make an ended episode go on.
            env_state, current = self.env.read()
            time_step = time_step._replace(step_type=current.step_type)
        good = tf.ones([self.env.batch_size], tf.bool)
        return Carry(env_state, time_step, state, good, good)

    def end(self, carry: Carry) -> tuple[TimeStep, Nest]:
        """Puts the environment's state back, and raises any fault that the loop met."""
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

    def spend(
        self, carry: Carry, steps: Leaf, episodes: Leaf, iterations: Leaf | None = None
    ) -> Carry:
        """Steps until one of the budgets, each a number or a scalar tensor, is used up."""

        def count(rows: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(tf.cast(rows, tf.float64))

        def body(carry: Carry, steps: tf.Tensor, episodes: tf.Tensor) -> Nest:
            after, _ = self._step(carry, *self._next_noise())
            ended = (carry if self._end_episode_on_boundary else after).time_step.is_last()
            taken = count(~after.time_step.is_first())
            return self._before_next(after), steps - taken, episodes - count(ended)

        left = [
            tf.cast(x if tf.is_tensor(x) else np.float64(x), tf.float64) for x in (steps, episodes)
        ]
        end: Carry = _while(lambda _, x, y: (x > 0) & (y > 0), body, (carry, *left), iterations)[0]
        return end

    def _before_next(self, carry: Carry) -> Carry:
        """What `spend` goes on from, once a step has been counted."""
        return carry

    def record(self, start: Carry, length: int) -> tuple[Nest, Carry]:
        """The policy steps and the time steps that they led to, `[T, B, ...]`; and the end."""
        policy, rows = self.policy, self.env.batch_size
        # XLA makes noise where it is used. A plain graph pays for each op, so it draws all at once.
        ahead = None if self._jit_compile else self._noise(length)
        step_spec = PolicyStep(self.env.action_spec(), policy.policy_state_spec, policy.info_spec)
        specs = step_spec, self.env.time_step_spec()
        structure: Any = nest.structure(specs)

        def body(time: tf.Tensor, carry: Carry, tapes: list[tf.TensorArray]) -> Nest:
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
        self, carry: Carry, policy_noise: tf.Tensor, env_noise: tf.Tensor
    ) -> tuple[Carry, PolicyStep]:
        """One step of every row, and the policy's step with the state before the action."""
        env, policy, rows = self.env, self.policy, self.env.batch_size
        env_state, time_step, state, finite, had_choice = carry
        action, next_state, info = policy.decide(time_step, state, policy_noise)
        step = PolicyStep(conform_rows(env.action_spec(), action, "action", rows), state, info)
        # The action may not depend on the time step, which must still be read before the next.
        with tf.control_dependencies([] if env.is_pure else [time_step.step_type]):
            env_state, next_time_step = env.advance(env_state, time_step, step.action, env_noise)
        self._notify(Transition(time_step, step, next_time_step), next_state)

        next_state = select(next_time_step.is_first(), policy.starting_state((), rows), next_state)
        for reward in nest.flatten(next_time_step.reward):
            if reward.dtype.is_floating:
                finite &= tf.reduce_all(
                    tf.math.is_finite(reward), list(range(1, len(reward.shape)))
                )
        if policy.observation_and_action_constraint_splitter is not None:
            had_choice &= policy.has_choice(time_step)
        return Carry(env_state, next_time_step, next_state, finite, had_choice), step

    def _notify(self, transition: Transition, next_state: Nest) -> None:
        notify(self._on_transition, transition, _ADVICE)
        notify(self._on_trajectory, from_transition(*transition), _ADVICE)


def in_turn(env: TFEnvironment, time_step: TimeStep) -> TimeStep:
    """A time step going into or out of a loop, in order with the caller's own uses of `env`.

    A graph orders the stateful ops that use no variable, such as calls into Python, only among
    themselves, and a loop that uses variables is not one of them. Reading the clock is.
    """
    if env.is_pure or tf.executing_eagerly():
        return time_step
    with tf.control_dependencies([time_step.step_type]):
        turn = tf.timestamp()
    with tf.control_dependencies([turn]):
        return time_step._replace(step_type=tf.identity(time_step.step_type))


def _while(
    condition: Callable[..., tf.Tensor], body: Callable[..., Nest], start: Nest, limit: Leaf = None
) -> Nest:
    return tf.while_loop(condition, body, start, parallel_iterations=1, maximum_iterations=limit)
