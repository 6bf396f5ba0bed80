"""Collects a training job's experience in Ray actors."""

from .._runtime import configurable
from ..drivers._ray.batch import RayBatch
from ..drivers._ray.connection import import_ray
from ..drivers.ray_driver import RayDriver
from ..policies.py_policy import PyPolicy
from .collector import DriverSource
from .errors import JobError, blamed_on
from .experience_source import Loader, ObserverLists

__all__ = ["RayCollector"]


@configurable
class RayCollector(DriverSource):
    """An `ExperienceSource` with a `RayDriver`. See `RayBatch` for the keyword arguments."""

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
            self.env = RayBatch(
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

    def _new_driver(self, policy: PyPolicy, observers: ObserverLists) -> RayDriver:
        on_trajectory, on_transition, on_info = observers
        if on_info:
            raise ValueError("Infos stay in the Ray actors, so there can be no info_observers.")
        if not hasattr(policy, "replica"):
            kind = type(policy).__name__
            raise TypeError(f"On Ray the agent's collect_policy must be a KerasPolicy, got {kind}.")
        return RayDriver(
            self.env,
            policy,
            on_trajectory,
            on_transition,
            max_steps=None,
            max_episodes=None,
            end_episode_on_boundary=True,
        )
