"""Collects a training job's experience in Ray actors."""

from collections.abc import Mapping, Sequence

from ..agents.agent import Agent
from ..drivers.ray_batch import RayBatch
from ..drivers.ray_connection import import_ray
from ..drivers.ray_driver import RayDriver
from ..observers.plugins import Observer
from ..specs.configurable import configurable
from ..specs.nest import Nest
from ..trajectories.time_step import TimeStep
from ..trajectories.unroll import Unroll
from .collector import Loader
from .errors import JobError, blamed_on


@configurable
class RayCollector:
    """A `Collector` with a `RayDriver`. See `RayBatch` for the keyword arguments."""

    def __init__(
        self,
        env_name: str,
        load: Loader,
        num_envs: int,
        seed: int,
        *,
        num_actors: int = 2,
        address: str | None = None,
        cpus_per_actor: float = 1,
        max_restarts: int = 3,
        start_timeout: float = 300,
        timeout: float | None = None,
    ) -> None:
        try:
            import_ray()
        except ModuleNotFoundError as error:
            raise JobError(str(error)) from error
        load(1, seed).close()  # So that a mistake is reported plainly, before Ray starts.
        with blamed_on("Cannot start the Ray actors"):
            self._env = RayBatch(
                load,
                num_envs,
                num_actors=num_actors,
                seed=seed,
                address=address,
                cpus_per_actor=cpus_per_actor,
                max_restarts=max_restarts,
                start_timeout=start_timeout,
                timeout=timeout,
            )

    @property
    def batch_size(self) -> int:
        return self._env.batch_size

    def time_step_spec(self) -> TimeStep:
        return self._env.time_step_spec()

    def action_spec(self) -> Nest:
        return self._env.action_spec()

    def start(self, agent: Agent, observers: Sequence[Sequence[Observer]], length: int) -> None:
        on_trajectory, on_transition, on_info = observers
        if on_info:
            raise ValueError("Infos stay in the Ray actors, so there can be no info_observers.")
        if not hasattr(agent.collect_policy, "replica"):
            kind = type(agent.collect_policy).__name__
            raise TypeError(f"On Ray the agent's collect_policy must be a KerasPolicy, got {kind}.")
        self._driver = RayDriver(
            self._env,
            agent.collect_policy,
            on_trajectory,
            on_transition,
            max_steps=None,
            max_episodes=None,
            end_episode_on_boundary=True,
        )
        self._agent, self._length = agent, length
        self._env.reset()
        self._policy_state: Nest = ()

    def advance(self, progress: float) -> tuple[Unroll, Mapping[str, float]]:
        unroll, _, self._policy_state = self._driver.unroll(
            self._env.current_time_step(), self._policy_state, self._length
        )
        return unroll, self._agent.train(unroll, progress)

    def get_state(self) -> Nest:
        return {"env": self._env.get_state(), "policy_state": self._policy_state}

    def set_state(self, state: Nest) -> None:
        self._env.set_state(state["env"])
        self._policy_state = state["policy_state"]

    def close(self) -> None:
        self._env.close()
