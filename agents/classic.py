"""TF-Agents' interface of an agent, for a training loop that was written for that library."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._runtime.xla import FlatFunction, ordered_graph
from ..policies._keras.layers import adaptable_layers, constants_of
from ..policies.tf_keras_policy import TFKerasPolicy
from ..specs import Array, ArraySpec, Nest, nest, tensor_spec
from ..specs._checkpointable import Checkpointable
from ..specs._python_call import call_python
from ..trajectories import PolicyStep, StepType, TimeStep, Trajectory, Unroll
from .off_policy import OffPolicyAgent
from .ppo import PPOAgent
from .settings import checked_count, configurable

__all__ = ["ClassicAgent", "LossInfo"]

_STATE = "policy_state"
_SCHEDULE_PERIOD = 50
"""An off-policy agent's schedules move once in so many steps, as a call into Python is slow."""


class LossInfo(NamedTuple):
    """The loss of a call of `train`, and all of the agent's metrics by name."""

    loss: tf.Tensor
    extra: dict[str, tf.Tensor]


@configurable
class ClassicAgent(Checkpointable, tf.Module):  # type: ignore[misc]
    """Has `PPOAgent`, `DQNAgent`, `SACAgent` or any `OffPolicyAgent` learn from your own buffer.

    A `tf.train.Checkpoint` saves it whole.

    Args:
        agent: The learner. Its settings of replay, such as `batch_size`, do not apply.
        train_step_counter: An integer variable to count the calls of `train` in.
        schedule_steps: The count at which the agent's schedules end. Without it they stay at their
            start, and DQN's ε falls over `exploration_steps` calls.

    Attributes:
        policy: The greedy `TFPolicy`.
        collect_policy: The `TFPolicy` that explores.
        train_sequence_length: The `num_steps` to sample; `None` for PPO, which takes any.
    """

    agent: PPOAgent | OffPolicyAgent

    def __init__(
        self,
        agent: PPOAgent | OffPolicyAgent,
        *,
        train_step_counter: tf.Variable | None = None,
        schedule_steps: int | None = None,
    ) -> None:
        if not isinstance(agent, PPOAgent | OffPolicyAgent):
            raise TypeError(f"agent must be a PPOAgent, DQNAgent or SACAgent, got {agent!r}.")
        super().__init__()
        self.__dict__["agent"] = agent  # Not a child: its state is saved as this object's own.
        if train_step_counter is None:
            train_step_counter = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.train_step_counter = train_step_counter
        if schedule_steps is not None:
            schedule_steps = checked_count("schedule_steps", schedule_steps)
        self._schedule_steps = schedule_steps
        is_on_policy = isinstance(agent, PPOAgent)
        self.policy = ClassicPolicy.like(agent.policy)
        self.collect_policy = (ClassicPPOPolicy if is_on_policy else ClassicPolicy).like(
            agent.collect_policy
        )
        self.train_sequence_length = None if isinstance(agent, PPOAgent) else agent.n_steps + 1
        train = self._train_on_policy if is_on_policy else self._train_off_policy
        self.__dict__["_train"] = ordered_graph(train, reduce_retracing=is_on_policy)

    @property
    def collect_data_spec(self) -> Trajectory:
        """The tensor specs of what `collect_policy` gives observers, and of what `train` takes."""
        spec: Trajectory = self.collect_policy.collect_data_spec
        return spec

    training_data_spec = collect_data_spec

    @property
    def time_step_spec(self) -> TimeStep:
        return TimeStep(*tensor_spec.from_spec(self.policy.time_step_spec))

    @property
    def action_spec(self) -> Nest:
        return self.collect_data_spec.action

    @property
    def trainable_variables(self) -> list[tf.Variable]:
        return [variable.value for variable in self.agent.trainable_variables]

    def get_state(self) -> Nest:
        """The agent's."""
        return self.agent.get_state()

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        self.agent.set_state(state)

    def initialize(self) -> None:
        """Does nothing, since the agent is ready when it is built."""

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def train(self, experience: Trajectory, weights: tf.Tensor | None = None) -> LossInfo:
        """Learns from `[B, T]` frames, eagerly or inside a `tf.function`.

        DQN and SAC take one gradient step, and PPO runs all of its epochs. The last frame of a row
        gives only its observation.

        Args:
            experience: As a `TFUniformReplayBuffer` gives it, boundaries included.
            weights: A scalar, `[B]` or `[B, T]`, on each step's loss. SAC's actor is not weighted.
                PPO takes only 0 and 1.
        """
        experience = Trajectory(
            *nest.map_structure(tf.convert_to_tensor, nest.untracked(experience))
        )
        shape, length = experience.step_type.shape, self.train_sequence_length
        if shape.rank != 2 or (length and shape[1] != length):
            raise ValueError(
                f"experience must be [B, {length or 'T'}], got {shape}. Sample it with "
                "num_steps=agent.train_sequence_length, or for PPO take gather_all()."
            )
        result: LossInfo = self._train(
            experience, tf.cast(1 if weights is None else weights, "float32")
        )
        return result

    def _progress(self, count: int) -> float | None:
        return None if self._schedule_steps is None else min(1.0, count / self._schedule_steps)

    def _train_off_policy(self, experience: Trajectory, weights: tf.Tensor) -> LossInfo:
        agent: Any = self.agent

        def follow_schedules(count: int) -> Nest:
            agent.follow_schedules(self._progress(count), _SCHEDULE_PERIOD * bool(count))
            return ()

        count = self.train_step_counter.read_value()
        tf.cond(
            count % _SCHEDULE_PERIOD == 0,
            lambda: call_python(follow_schedules, (count,), ()),
            lambda: (),
        )
        weights = _for_each_frame(weights, experience)[:, 0]
        metrics, errors = agent.train_on_windows(_with_gaps_closed(experience), weights)
        self.train_step_counter.assign_add(1)
        return LossInfo(metrics.get("loss", tf.zeros(())), metrics | {"td_error": errors})

    def _train_on_policy(self, experience: Trajectory, weights: tf.Tensor) -> LossInfo:
        agent: Any = self.agent

        def train(frames: Trajectory, weights: Array, count: int) -> Nest:
            if not np.isin(weights, (0, 1)).all():
                raise ValueError("PPO's weights may only keep a step with 1, or drop it with 0.")
            unroll = _as_unroll(frames, agent.sequence_length or 1)
            shape, used = unroll.trajectory.step_type.shape, frames.step_type.shape[1] - 1
            plan = agent.plan_update(*shape, self._progress(count) or 0.0, used=used)
            metrics = agent.finish_update(agent.update(unroll, plan))
            return {name: metrics[name] for name in agent.metric_names}

        weights = _for_each_frame(weights, experience)
        arguments = (
            _with_gaps_closed(experience, weights == 0),
            weights,
            self.train_step_counter + 0,
        )
        spec = dict.fromkeys(agent.metric_names, ArraySpec((), np.float32, None))
        metrics = call_python(train, arguments, spec)
        self.train_step_counter.assign_add(1)
        return LossInfo(metrics["loss"], metrics)


class _GraphPolicy(TFKerasPolicy):
    """Acts through a graph even when it is called eagerly, as TF-Agents' tutorials call theirs."""

    def action(
        self, time_step: TimeStep, policy_state: Nest = (), seed: int | None = None
    ) -> PolicyStep:
        if seed is not None:  # A seed restarts the stream, which takes eager ops.
            return super().action(time_step, policy_state, seed)
        return self._through_graph(TFKerasPolicy.action, time_step, policy_state)

    def decide(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        return self._through_graph(TFKerasPolicy.decide, time_step, policy_state, noise)

    @functools.cached_property
    def _adaptable(self) -> list[Any]:
        return adaptable_layers(self.actor.model)

    @functools.cached_property
    def _graphs(self) -> dict[object, FlatFunction]:
        return {}

    def _through_graph(self, method: Callable[..., PolicyStep], *arguments: Nest) -> PolicyStep:
        if not tf.executing_eagerly():
            return method(self, *arguments)
        key = method, *constants_of(self._adaptable)
        if key not in self._graphs:
            self._graphs[key] = FlatFunction(functools.partial(method, self), xla=False)
        step: PolicyStep = self._graphs[key](*arguments)
        return step


class ClassicPolicy(_GraphPolicy):
    """Its trajectories fit one buffer with those of a random policy."""

    def _info_spec_for(self, info_spec: Nest, state_spec: Nest) -> Nest:
        return ()

    def _action(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        return super()._action(time_step, policy_state, noise).replace(info=())


class ClassicPPOPolicy(_GraphPolicy):
    """Its info also holds the state before the action, from which PPO plays sequences again."""

    def _info_spec_for(self, info_spec: Nest, state_spec: Nest) -> Nest:
        return info_spec | {_STATE: state_spec}

    def _action(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        step = super()._action(time_step, policy_state, noise)
        return step.replace(info=step.info | {_STATE: policy_state})


def _for_each_frame(weights: tf.Tensor, experience: Trajectory) -> tf.Tensor:
    weights = weights[:, None] if weights.shape.rank == 1 else weights
    return tf.broadcast_to(weights, tf.shape(experience.step_type))


def _with_gaps_closed(frames: Trajectory, dropped: tf.Tensor | bool = False) -> Trajectory:
    """Makes a boundary of each step that is dropped, or whose next observation was never stored.

    A reset between two runs of a driver leaves such a step. Its episode then counts as truncated on
    reaching it. A termination needs no next observation, and stays.
    """
    follows = tf.equal(frames.next_step_type[:, :-1], frames.step_type[:, 1:])
    lost = dropped | (
        ~tf.pad(follows, [[0, 0], [0, 1]], constant_values=True) & (frames.discount != 0)
    )
    before_lost = tf.pad(lost[:, 1:], [[0, 0], [0, 1]]) & (frames.next_step_type == StepType.MID)
    next_step_type = tf.where(before_lost, StepType.LAST, frames.next_step_type)
    return frames.replace(
        step_type=tf.where(lost, StepType.LAST, frames.step_type),
        next_step_type=tf.where(lost, StepType.FIRST, next_step_type),
    )


def _as_unroll(frames: Trajectory, span: int) -> Unroll:
    """The steps, padded with boundaries to `span` times a power of two, as each length compiles."""
    if (length := frames.step_type.shape[1] - 1) < 1:
        raise ValueError(f"PPO needs at least 2 frames in each row, got {length + 1}.")
    padded = span << (-(-length // span) - 1).bit_length()
    places = np.minimum(np.arange(padded), length - 1)
    steps: Trajectory = nest.map_structure(lambda x: x[:, places], frames)
    is_padding = np.arange(padded) >= length
    ends_here = (np.arange(padded) == length - 1) & (steps.next_step_type == StepType.MID)
    next_step_type = np.where(ends_here, StepType.LAST, steps.next_step_type)
    steps = steps.replace(
        step_type=np.where(is_padding, StepType.LAST, steps.step_type).astype(np.int32),
        next_step_type=np.where(is_padding, StepType.FIRST, next_step_type).astype(np.int32),
    )
    next_observation = nest.map_structure(lambda x: x[:, places + 1], frames.observation)
    led_to = TimeStep(steps.next_step_type, steps.reward, steps.discount, next_observation)
    return Unroll(steps, led_to, steps.policy_info[_STATE])
