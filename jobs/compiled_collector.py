"""Collection and learning in one compiled call."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Protocol, runtime_checkable

import gin
import tensorflow as tf

from .._runtime.arguments import check_flags
from .._runtime.configurable import configurable
from ..agents.agent import Agent
from ..drivers.tf_driver import TFDriver
from ..environments import suite_gymnasium
from ..environments._recovery.restartable_batch import RestartableBatch
from ..environments.tf_environment import TFEnvironment
from ..environments.tf_py_environment import TFPyEnvironment
from ..observers import unroll_playback
from ..observers._plugins import name_of
from ..policies.tf_keras_policy import TFKerasPolicy
from ..specs import nest
from ..specs.nest import Nest
from ..trajectories.unroll import Unroll
from .collector import Loader, ObserverLists
from .errors import JobError, blamed_on


@runtime_checkable
class GraphAgent(Protocol):
    """An agent whose `train` comes in three parts, of which the second can join another graph."""

    def plan_update(self, rows: int, length: int, progress: float) -> Nest:
        """The arrays that `update` needs besides a `[rows, length]` unroll."""

    def update(self, unroll: Unroll, plan: Nest) -> Nest:
        """Learns, in TensorFlow ops."""

    def finish_update(self, result: Nest) -> Mapping[str, float]:
        """Takes what `update` returned, and gives the figures to log."""


@configurable
class CompiledCollector:
    """Collects with a `TFDriver`. A `GraphAgent`, such as PPO, learns within the same call.

    The job's observers get each unroll's steps afterwards.

    Args:
        env_name: See `Collector`, as for `load`, `num_envs` and `seed`.
        suite: Builds the training batch as `suite(env_name, batch_size=, seed=)`, as
            `suite_tf.load` does, with `max_episode_steps=` if that is bound for `load`. By default
            the job's Python batch is bridged into the graph. Evaluation always uses the Python one.
        jit_compile: Whether XLA compiles the driver's loop, unless the batch is bridged.
    """

    def __init__(
        self,
        env_name: str,
        load: Loader,
        num_envs: int,
        seed: int,
        *,
        suite: Callable[..., TFEnvironment] | None = None,
        jit_compile: bool = True,
    ) -> None:
        with blamed_on("drivetrain.CompiledCollector"):
            check_flags(jit_compile=jit_compile)
        if suite is None:
            self.env: TFEnvironment = TFPyEnvironment(RestartableBatch(load(num_envs, seed), seed))
        else:
            shared = _settings_shared_with_evaluation()
            with blamed_on(
                "drivetrain.CompiledCollector.suite (None would bridge the environment)"
            ):
                self.env = suite(env_name, batch_size=num_envs, seed=seed, **shared)
        self._seed, self._jit_compile = seed, jit_compile and self.env.is_pure

    def start(self, agent: Agent, observers: ObserverLists, length: int) -> None:
        self._on_trajectory, self._on_transition, on_info = observers
        if on_info:
            raise ValueError(f"{name_of(on_info[0])} observes infos, which only PyDriver gives.")
        unroll_playback.require_no_infos(self._on_trajectory)
        self._agent, self._length = agent, length
        self._learner = agent if isinstance(agent, GraphAgent) else None
        self._policy = TFKerasPolicy.like(agent.collect_policy, seed=self._seed)
        self._driver = TFDriver(
            self.env,
            self._policy,
            observers=None,
            transition_observers=None,
            max_steps=None,
            max_episodes=None,
            disable_tf_function=False,
            end_episode_on_boundary=True,
            jit_compile=self._jit_compile,
        )
        self._cycle = tf.function(self._cycle_graph, autograph=False)
        self.env.reset()
        self._policy_state = self._policy.get_initial_state(self.env.batch_size)

    def _cycle_graph(self, policy_state: Nest, plan: Nest) -> Nest:
        start = self.env.current_time_step()
        unroll, _, policy_state = self._driver.unroll(start, policy_state, self._length)
        result = self._learner.update(unroll, plan) if self._learner else ()
        return (start, unroll), policy_state, result

    def advance(self, progress: float) -> tuple[Unroll, Mapping[str, float]]:
        learner = self._learner
        plan = learner.plan_update(self.env.batch_size, self._length, progress) if learner else ()
        steps, self._policy_state, result = self._cycle(self._policy_state, plan)
        start, unroll = nest.map_structure(lambda tensor: tensor.numpy(), steps)
        unroll_playback.play(unroll, self._on_trajectory, self._on_transition, start=start)
        figures = learner.finish_update(result) if learner else self._agent.train(unroll, progress)
        return unroll, figures

    def get_state(self) -> Nest:
        return {
            "env": self.env.get_state(),
            "policy": self._policy.get_state(),
            "policy_state": nest.copy(self._policy_state),
        }

    def set_state(self, state: Nest) -> None:
        self.env.set_state(state["env"])
        self._policy.set_state(state["policy"])
        self._policy_state = self._policy.starting_state(state["policy_state"], self.env.batch_size)


def _settings_shared_with_evaluation() -> dict[str, int]:
    """The time limit bound for Python environments. Other changes to them are refused.

    They would apply to evaluation only, so the agent would be scored on another task.
    """
    with gin.config_scope("collect"):
        bound = gin.get_bindings(suite_gymnasium.load)
    with contextlib.suppress(ValueError):  # Nothing is bound.
        bound["env_wrappers"] = gin.query_parameter("drivetrain.train.env_wrappers")
    for name in "env_wrappers", "gym_kwargs":
        if bound.get(name):
            raise JobError(
                f"{name} cannot change a TensorFlow environment. "
                "Bind drivetrain.CompiledCollector.suite = None to use the Python one.",
                name,
            )
    limit = bound.get("max_episode_steps")
    return {} if limit is None else {"max_episode_steps": limit}
