"""Gathers whole episodes from a driver."""

import collections
from typing import Any

import numpy as np

from .._runtime import checked_count, configurable
from .._runtime.read_only import read_only
from ..environments._core.infos import stack_infos
from ..specs import Nest, nest
from ..trajectories import Transition
from ..trajectories._episodes.sparse_infos import unstack_infos
from ..trajectories.episode_batch import EpisodeBatch
from ..trajectories.episode_cutter import Episode, EpisodeCutter

__all__ = ["EpisodeCollector"]

_WIRING = (
    "To fill env_infos, build EpisodeCollector(env_infos=True) and give the driver both "
    "observers=[collector] and info_observers=[collector.observe_info]."
)


@read_only
@configurable
class EpisodeCollector:
    """A transition observer that keeps whole episodes, single or batched, across runs.

    It drops an episode whose start it did not see, and one that `env.reset()` abandoned.

    Args:
        buffer_size: How many of the latest episodes to keep; by default all.
        env_infos: Whether to keep the environment's infos. If so, `observe_info` must stand in the
            driver's `info_observers`.
    """

    observes = "transitions"

    def __init__(self, *, buffer_size: int | None = None, env_infos: bool = False) -> None:
        if buffer_size is not None:
            buffer_size = checked_count("buffer_size", buffer_size)
        self._keeps_infos = env_infos
        self._cutter = EpisodeCutter()
        self._finished: collections.deque[EpisodeBatch] = collections.deque(maxlen=buffer_size)
        self._empty: EpisodeBatch | None = None  # Has the shapes of the steps seen.
        self._awaiting_info: Transition | None = None

    def __call__(self, transition: Transition) -> None:
        if len(transition) != len(Transition._fields):
            raise TypeError(f"Expected a Transition, got a {type(transition).__name__}.")
        self._check_info_came()
        if self._keeps_infos:
            self._awaiting_info = transition
        else:
            self._add(transition, ())

    def observe_info(self, info: Nest) -> None:
        """The info observer: takes `env.get_info()` for the transition just seen."""
        transition, self._awaiting_info = self._awaiting_info, None
        if transition is None:
            raise ValueError(f"An info came that no transition was waiting for. {_WIRING}")
        outer = np.shape(transition[0].step_type)
        infos = unstack_infos(info, *outer) if outer else np.fromiter([info], object).reshape(())
        self._add(transition, infos)

    def _check_info_came(self) -> None:
        if self._awaiting_info is not None:
            raise ValueError(f"No info followed the last transition. {_WIRING}")

    def _add(self, transition: Transition, infos: Nest) -> None:
        time_step, policy_step, next_time_step = transition
        steps = {
            "observations": time_step.observation,
            "actions": policy_step.action,
            "rewards": next_time_step.reward,
            "discounts": next_time_step.discount,
            "agent_infos": policy_step.info,
            "env_infos": infos,
        }
        ended = self._cutter.add(
            time_step.step_type, next_time_step.step_type, steps, next_time_step.observation
        )
        self._finished.extend(map(_as_batch, ended))
        if self._empty is None:
            self._empty = _no_episodes(steps, np.ndim(time_step.step_type))

    def result(self) -> EpisodeBatch:
        """The episodes that have ended, in the order in which they did; ties go by row."""
        self._check_info_came()
        return EpisodeBatch.concatenate(*self._finished or [self._shapes()])

    def _shapes(self) -> EpisodeBatch:
        if self._empty is not None:
            return self._empty
        fields = "observations", "actions", "rewards", "discounts"
        return _no_episodes(dict.fromkeys(fields, np.float32(0)), 0)

    def reset(self) -> None:
        """Forgets finished episodes. Those in progress are still kept in full when they end."""
        self._finished.clear()

    def get_state(self) -> Nest:
        """The finished episodes and the unfinished ones."""
        unfinished = self._cutter.get_state()
        for steps in unfinished["steps"]:
            steps["env_infos"] = stack_infos(steps["env_infos"])
        return {"finished": self.result().as_dict(), "unfinished": unfinished}

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        state = nest.copy(state)
        finished = EpisodeBatch(**state["finished"])
        for steps in state["unfinished"]["steps"]:
            size = len(steps["discounts"])
            steps["env_infos"] = (
                unstack_infos(steps["env_infos"], size) if self._keeps_infos else ()
            )
        self._cutter.set_state(state["unfinished"])
        self._finished.clear()
        self._finished.extend(finished)
        self._empty = (
            finished[:0].replace(env_infos={}) if state["unfinished"]["batch_size"] else None
        )
        self._awaiting_info = None


def _as_batch(episode: Episode) -> EpisodeBatch:
    return EpisodeBatch(
        **episode.steps | {"env_infos": stack_infos(episode.steps["env_infos"])},
        lengths=np.array([len(episode.steps["discounts"])]),
        last_observations=nest.map_structure(lambda x: np.array([x]), episode.last_observation),
    )


def _no_episodes(steps: dict[str, Any], outer_rank: int) -> EpisodeBatch:
    """A batch of no episodes, with the shapes and dtypes of `steps`."""
    fields = nest.map_structure(
        lambda x: np.zeros((0, *np.shape(x)[outer_rank:]), np.asarray(x).dtype),
        steps | {"env_infos": {}},
    )
    return EpisodeBatch(**fields, lengths=np.zeros(0), last_observations=fields["observations"])
