"""The driver that steps a policy in an environment inside one graph."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from .._runtime import configurable
from .._runtime.memory import keep_freed_memory
from .._runtime.xla import FlatFunction, ordered_graph
from ..environments.tf_environment import TFEnvironment
from ..observers._plugins import Observer
from ..policies.py_policy import PyPolicy
from ..policies.tf_policy import TFPolicy
from ..specs import Nest, nest
from ..specs._tf_rows import swap_axes
from ..trajectories import TimeStep, Unroll
from ..trajectories.trajectory import from_transition
from ._budget import Budget
from ._foreign_tf import PythonPolicy, as_tf_environment, as_tf_policy
from ._tf_loop import Carry, TFLoop, in_turn
from ._unroll_size import checked_length

__all__ = ["TFDriver"]

_Entry = Callable[..., Nest]
"""Takes a time step and a policy state, whose shapes never vary, and then any constants."""


@configurable
class TFDriver:
    """Runs policy, environment and observers in one `tf.function`, by `PyDriver`'s protocol.

    `run` and `unroll` take arrays or tensors and return tensors. Both may be called inside another
    `tf.function`. The budgets are those of `PyDriver`. TF-Agents' own TF environments and policies
    run too.

    Args:
        env: The environment; `TFPyEnvironment` makes one of a Python environment.
        policy: Any policy, a Python one too. A row's state is reset at each boundary.
        observers: Traced with a `Trajectory` of `[B]` tensors; their ops run on every step.
        transition_observers: Likewise, and first, with each `Transition`.
        disable_tf_function: Whether to run eagerly, for debugging.
        jit_compile: Whether XLA compiles the loop.
    """

    def __init__(
        self,
        env: TFEnvironment,
        policy: TFPolicy | PyPolicy,
        observers: Sequence[Observer] | None,
        transition_observers: Sequence[Observer] | None = None,
        max_steps: float | None = None,
        max_episodes: float | None = None,
        disable_tf_function: bool = False,
        *,
        end_episode_on_boundary: bool = True,
        jit_compile: bool = False,
    ) -> None:
        env, given = as_tf_environment(env), policy
        policy = as_tf_policy(given, env)
        if jit_compile and (not env.is_pure or isinstance(policy, PythonPolicy)):
            culprit = type(given if env.is_pure else env).__name__
            raise ValueError(f"XLA cannot compile {culprit}: use jit_compile=False.")
        self.env, self.policy = env, policy
        self._loop = TFLoop(
            env,
            policy,
            observers,
            transition_observers,
            end_episode_on_boundary=end_episode_on_boundary,
            jit_compile=jit_compile,
        )
        self._budget = Budget.of(max_steps, max_episodes)
        self._run: _Entry = self._run_graph
        self._unroll: _Entry = self._unroll_graph
        self._spend: Callable[..., Carry] = self._spend_budget
        self._record: Callable[..., tuple[Nest, Carry]] = self._loop.record
        if not disable_tf_function:
            self._run, self._unroll = _entry_graph(self._run), _entry_graph(self._unroll)
            if jit_compile:
                self._spend = FlatFunction(self._spend, xla=True)
                self._record = FlatFunction(self._record, xla=True)

    def run(self, time_step: TimeStep, policy_state: Nest = ()) -> tuple[TimeStep, Nest]:
        """Steps until a budget is used up; see `PyDriver.run`."""
        self._budget.for_run()  # Raises plainly, which it would not do while tracing.
        time_step, policy_state = self._run(*self._inputs(time_step, policy_state))
        return in_turn(self.env, time_step), policy_state

    def unroll(
        self, time_step: TimeStep, policy_state: Nest, length: int
    ) -> tuple[Unroll, TimeStep, Nest]:
        """Steps every row exactly `length` times; see `PyDriver.unroll`. Each length is traced."""
        length = checked_length("length", length, self.env)
        keep_freed_memory()
        unroll, time_step, state = self._unroll(*self._inputs(time_step, policy_state), length)
        return unroll, in_turn(self.env, time_step), state

    def _inputs(self, time_step: TimeStep, policy_state: Nest) -> tuple[TimeStep, Nest]:
        state = self.policy.starting_state(policy_state, self.env.batch_size)
        return in_turn(self.env, self.env.conform(time_step)), state

    def _run_graph(self, time_step: TimeStep, state: Nest) -> tuple[TimeStep, Nest]:
        return self._loop.end(self._spend(self._loop.begin(time_step, state)))

    def _unroll_graph(
        self, time_step: TimeStep, state: Nest, length: int
    ) -> tuple[Unroll, TimeStep, Nest]:
        start = self._loop.begin(time_step, state)
        recorded, end = self._record(start, length)
        # Outside XLA, which would transpose slowly and copy each tensor that is returned twice.
        steps, after = nest.map_structure(swap_axes, recorded)
        # Each time step is recorded once: those before the actions are those after, shifted.
        before = nest.map_structure(
            lambda first, later: tf.concat([first[:, None], later[:, :-1]], axis=1),
            start.time_step,
            after,
        )
        return Unroll(from_transition(before, steps, after), after, steps.state), *self._loop.end(
            end
        )

    def _spend_budget(self, carry: Carry) -> Carry:
        return self._loop.spend(carry, *self._budget.for_run())


def _entry_graph(function: _Entry) -> _Entry:
    """A `tf.function` whose eager calls skip the search for a trace, which takes 0.5 ms."""
    graph = ordered_graph(function)
    traces: dict[tuple[int, ...], _Entry] = {}

    def call(time_step: TimeStep, state: Nest, *constants: int) -> Nest:
        if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
            return graph(time_step, state, *constants)
        if constants not in traces:
            traces[constants] = graph.get_concrete_function(time_step, state, *constants)
        return traces[constants](time_step, state, *constants)

    return call
