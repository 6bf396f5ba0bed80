"""Makes an agent of TF-Agents one of our `Agent`s."""

from .loader import tf, tf_agents  # First, since `agents` loads TensorFlow.

# isort: split

import functools
from collections.abc import Callable
from typing import Any

from ..._runtime import checked_count, configurable
from ..._runtime.quiet import without_logged_notices
from ..._runtime.xla import ordered_graph
from ...agents._parts.variables import get_values, set_values
from ...specs import Nest
from ...trajectories import StepType, TimeStep, Trajectory, Unroll
from ...trajectories.returns import generalized_advantages
from .policy import CompiledPolicy
from .records import to_tf_agents


@configurable
class TFAgentsAgent:
    """Trains a `TFAgent` on each unroll, or on samples from its own kind of replay buffer.

    Args:
        time_step_spec: The specs of one time step.
        action_spec: The specs of one action.
        build: Makes the `TFAgent` from these two specs, which it gets as TF-Agents' tensor specs.
        replay_capacity: Frames of replay, shared equally by the rows. With `None` the agent trains
            once on each whole unroll, as PPO does, and the next four settings do not apply.
        batch_size: The windows in a minibatch.
        sequence_length: The frames in a window; by default the agent's `train_sequence_length`.
        gradient_steps: The minibatches for each unroll.
        learning_starts: The frames stored before the first update.
        seed: Seeds the global generators, from which TF-Agents draws.

    Attributes:
        tf_agent: The `TFAgent`.
    """

    replay_is_optional = True

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        build: Callable[[Any, Any], Any] | None = None,
        replay_capacity: int | None = None,
        batch_size: int = 64,
        sequence_length: int | None = None,
        gradient_steps: int = 64,
        learning_starts: int = 1000,
        seed: int | None = None,
    ) -> None:
        if not callable(build):
            raise TypeError(f"build must be a function from two specs to a TFAgent, got {build!r}.")
        self._capacity, self._batch_size = replay_capacity, checked_count("batch_size", batch_size)
        self._gradient_steps = checked_count("gradient_steps", gradient_steps)
        self._learning_starts = checked_count("learning_starts", learning_starts)
        if seed is not None:
            tf.keras.utils.set_random_seed(seed)
        agent = self.tf_agent = build(*to_tf_agents((time_step_spec, action_spec), tensors=True))
        if not isinstance(agent, tf_agents.agents.TFAgent):
            raise TypeError(f"build must give a TFAgent, got {type(agent).__name__}.")
        agent.initialize()
        if isinstance(agent, tf_agents.agents.PPOAgent):
            agent.compute_return_and_advantage = functools.partial(_ppo_targets, agent)
        self.policy = CompiledPolicy(agent.policy)
        self.collect_policy = CompiledPolicy(agent.collect_policy)

        self._length = agent.train_sequence_length if sequence_length is None else sequence_length
        self._check_replay_settings()
        self._replay: _Replay | None = None

        # Tracing creates the optimisers' variables, so the state has one form from the start.
        outer = (None, None) if replay_capacity is None else (self._batch_size, self._length)
        spec = tf_agents.specs.tensor_spec.add_outer_dims_nest(agent.collect_data_spec, outer)
        self._update = _traced(self._update_graph, spec)
        self._variables = _variables_of(agent)

    def _check_replay_settings(self) -> None:
        name = type(self.tf_agent).__name__
        if self._capacity is None:
            if self.tf_agent.train_sequence_length is not None:
                raise ValueError(f"{name} trains on short windows: give it a replay_capacity.")
        elif self._length is None:
            raise ValueError(f"{name} takes windows of any length: replay needs a sequence_length.")
        else:
            self._length = checked_count("sequence_length", self._length)
            self._capacity = checked_count("replay_capacity", self._capacity, self._learning_starts)

    def train(self, unroll: Unroll, progress: float) -> dict[str, float]:
        """Learns from `[B, T]` steps. TF-Agents' schedules ignore `progress`, and count updates."""
        experience = to_tf_agents(unroll.trajectory, tensors=True)
        if self._capacity is None:
            return {"loss": float(self._update(experience))}
        rows = len(unroll.trajectory.step_type)
        self._replay = self._replay or self._new_replay(rows)
        if rows != self._replay.rows:
            raise ValueError(
                f"The replay holds {self._replay.rows} rows, but this unroll has {rows}."
            )
        self._replay.add(experience)
        if self._replay.frames() < max(self._learning_starts, self._replay.rows * self._length):
            return {}
        return {"loss": float(self._replay.learn())}

    def _update_graph(self, experience: Any) -> Any:
        weights = None
        if self.tf_agent.train_sequence_length is not None:
            # A window that starts on a boundary is no step, but SAC and TD3 would learn from it.
            # An n-step return stops at a termination, but would read on past a time limit.
            still_counts = tf.math.cumprod(experience.discount[:, :-1], axis=1, exclusive=True) > 0
            is_wrong = tf.reduce_any(experience.is_boundary()[:, :-1] & still_counts, axis=1)
            weights = tf.cast(~is_wrong, tf.float32)
        return self.tf_agent.train(experience, weights).loss

    def _new_replay(self, rows: int) -> "_Replay":
        frames_per_row = -(-(self._capacity or 0) // rows)
        if frames_per_row < self._length:
            raise ValueError(
                f"replay_capacity, {self._capacity}, must hold a window of {self._length} frames "
                f"for each of {rows} rows."
            )
        buffer = tf_agents.replay_buffers.TFUniformReplayBuffer(
            self.tf_agent.collect_data_spec, batch_size=rows, max_length=frames_per_row
        )

        def step() -> Any:
            return self._update(buffer.get_next(self._batch_size, self._length)[0])

        return _Replay(buffer, rows, step, self._gradient_steps)

    def get_state(self) -> Nest:
        """The networks, optimisers, counters and replay. TensorFlow's random streams are hidden."""
        return {
            "variables": get_values(self._variables),
            "replay_rows": self._replay.rows if self._replay else 0,
            "replay": get_values(self._replay.variables if self._replay else []),
        }

    def set_state(self, state: Nest) -> None:
        """Continues from the `get_state` of an agent that was built in the same way."""
        if state["replay"] is None:
            set_values(self._variables, state["variables"])
            return
        rows = int(state["replay_rows"])
        if rows and self._capacity is None:
            raise ValueError("The state holds replay, but this agent has no replay_capacity.")
        replay = self._new_replay(rows) if rows else None
        variables = [*self._variables, *(replay.variables if replay else [])]
        set_values(variables, [*state["variables"], *state["replay"]])
        self._replay = replay


def _ppo_targets(agent: Any, led_to: Any, values: Any) -> tuple[Any, Any]:
    """Returns and advantages by the agent's settings. Its own take a time limit for a termination.

    Args:
        led_to: The `[B, T]` time steps that the actions led to.
        values: `[B, T + 1]`.
    """
    reward = led_to.reward
    if normalizer := agent._reward_normalizer:
        reward = normalizer.normalize(
            reward, center_mean=False, clip_value=agent._reward_norm_clipping
        )
    step_type = tf.where(led_to.is_first(), StepType.LAST, StepType.MID)
    steps = Trajectory(step_type, (), (), (), led_to.step_type, reward, led_to.discount)
    advantages = functools.partial(
        generalized_advantages, steps, values[:, :-1], values[:, 1:], gamma=agent._discount_factor
    )
    advantage = whole = advantages(lam=1.0)
    if agent._use_gae:
        advantage = advantages(lam=agent._lambda)
    return values[:, :-1] + (advantage if agent._use_td_lambda_return else whole), advantage


class _Replay:
    """A `TFUniformReplayBuffer`, with compiled loops that fill it and learn from it."""

    def __init__(self, buffer: Any, rows: int, step: Callable[[], Any], steps: int) -> None:
        self.rows, self.variables = rows, _variables_of(buffer)
        self._buffer, self._step, self._steps = buffer, step, steps
        self.add = ordered_graph(self._add)
        self.learn = _traced(self._learn)

    def frames(self) -> int:
        return int(self._buffer.num_frames())

    def _add(self, experience: Any) -> None:
        """Stores `[B, T]` frames."""

        def add_column(time: Any) -> list[Any]:
            self._buffer.add_batch(tf.nest.map_structure(lambda x: x[:, time], experience))
            return [time + 1]

        length = experience.step_type.shape[1]
        tf.while_loop(lambda time: time < length, add_column, [0], parallel_iterations=1)

    def _learn(self) -> Any:
        """Takes the gradient steps, and gives their mean loss."""
        _, total = tf.while_loop(
            lambda done, _: done < self._steps,
            lambda done, total: (done + 1, total + self._step()),
            (0, 0.0),
            parallel_iterations=1,
        )
        return total / self._steps


def _traced(function: Callable[..., Any], *specs: Nest) -> Any:
    with without_logged_notices():
        return ordered_graph(function).get_concrete_function(*specs)


def _variables_of(root: Any) -> list[Any]:
    """All that `tf.train.Checkpoint` would save; `root.variables` leaves out the optimisers."""
    found = []
    for child in tf.train.TrackableView(root).descendants():
        if isinstance(child, tf.Variable):
            found.append(child)
        elif isinstance(child, tf.keras.optimizers.legacy.Optimizer | tf.compat.v1.train.Optimizer):
            found.extend(child.variables())  # These keep their slots apart.
    return list({id(variable): variable for variable in found}.values())
