"""The source of experience that runs in a graph."""

from collections.abc import Callable

import gin

from .._runtime import check_flags, configurable
from .._runtime.xla import ordered_graph
from ..agents.agent import GraphAgent
from ..drivers.tf_driver import TFDriver
from ..environments import suite_gymnasium
from ..environments._recovery.restartable_batch import RestartableBatch
from ..environments.tf_environment import TFEnvironment
from ..environments.tf_py_environment import TFPyEnvironment
from ..observers import unroll_playback
from ..policies.py_policy import PyPolicy
from ..policies.tf_keras_policy import TFKerasPolicy
from ..specs import Nest, nest
from ..trajectories import Unroll
from .errors import JobError, blamed_on
from .experience_source import Loader, ObserverLists

__all__ = ["CompiledCollector", "GraphAgent"]


@configurable
class CompiledCollector:
    """Collects with a `TFDriver`. A job lets a `GraphAgent`, such as PPO, learn in the same call.

    The job's observers get each unroll's steps afterwards.

    Args:
        env_name: See `ExperienceSource`, as for `load`, `num_envs` and `seed`.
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
            shared = _settings_shared_with_evaluation(getattr(load, "wrappers", ()))
            with blamed_on(
                "drivetrain.CompiledCollector.suite (None would bridge the environment)"
            ):
                self.env = suite(env_name, batch_size=num_envs, seed=seed, **shared)
        self._seed, self._jit_compile = seed, jit_compile and self.env.is_pure

    def prepare(self, policy: PyPolicy, observers: ObserverLists, length: int) -> None:
        self._on_trajectory, self._on_transition, on_info = observers
        unroll_playback.require_no_infos(self._on_trajectory, on_info)
        self._policy, self._length = TFKerasPolicy.like(policy, seed=self._seed), length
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
        self._collect = self.fused(lambda unroll, plan: ())
        self.env.reset()
        self._policy_state = self._policy.get_initial_state(self.env.batch_size)

    def collect(self) -> Unroll:
        return self._collect(())[0]

    def fused(
        self, update: Callable[[Unroll, Nest], Nest]
    ) -> Callable[[Nest], tuple[Unroll, Nest]]:
        """Compiles collecting and `update` together, as `plan -> (unroll, update's result)`."""

        def graph(policy_state: Nest, plan: Nest) -> Nest:
            start = self.env.current_time_step()
            unroll, _, policy_state = self._driver.unroll(start, policy_state, self._length)
            return (start, unroll), policy_state, update(unroll, plan)

        compiled = ordered_graph(graph)

        def collect(plan: Nest) -> tuple[Unroll, Nest]:
            steps, self._policy_state, result = compiled(self._policy_state, plan)
            start, unroll = nest.map_structure(lambda tensor: tensor.numpy(), steps)
            unroll_playback.play(unroll, self._on_trajectory, self._on_transition, start=start)
            return unroll, result

        return collect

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


def _settings_shared_with_evaluation(wrappers: object) -> dict[str, int]:
    """The time limit that is bound for Python environments, as keywords for `suite`.

    Wrappers and `gym_kwargs` are refused: they would apply to evaluation only, so the agent would
    be scored on another task.
    """
    with gin.config_scope("collect"):
        bound = gin.get_bindings(suite_gymnasium.load) | {"env_wrappers": wrappers}
    for name in "env_wrappers", "gym_kwargs":
        if bound.get(name):
            raise JobError(
                f"{name} cannot change a TensorFlow environment. "
                "Bind drivetrain.CompiledCollector.suite = None to use the Python one.",
                name,
            )
    limit = bound.get("max_episode_steps")
    return {} if limit is None else {"max_episode_steps": limit}
