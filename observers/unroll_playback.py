"""Hands steps that were taken elsewhere to Python observers."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from ..specs import nest
from ..trajectories import PolicyStep, TimeStep, Transition, Unroll
from ._plugins import Observer, name_of, notify, observing

__all__ = ["play"]


def play(
    unroll: Unroll,
    observers: Sequence[Observer],
    transition_observers: Sequence[Observer] = (),
    *,
    start: TimeStep | None = None,
) -> None:
    """Calls observers with each `[B]` step of an unroll of arrays, in `PyDriver`'s order.

    Args:
        unroll: `[B, T]`. Observers cannot change it, or what other observers see.
        observers: Called with each `Trajectory`, or `Transition` if that is what they observe.
            An unroll holds no infos, so an observer of those is refused.
        transition_observers: Called first, with each `Transition`.
        start: The `[B]` time step that the unroll began at. An unroll lacks that step's reward and
            discount, so without it the first transition's `time_step` shows 0 and 1.
    """
    require_no_infos(observers)
    on_trajectory = observing("trajectories", observers)
    on_transition = [*transition_observers, *observing("transitions", observers)]
    if not (on_trajectory or on_transition):
        return
    time_step = start
    for time in range(unroll.trajectory.step_type.shape[1]):
        step = nest.map_structure(itemgetter(np.s_[:, time]), unroll)
        trajectory, next_time_step, state = step
        if time_step is None:
            reward = nest.map_structure(np.zeros_like, trajectory.reward)
            discount = np.ones_like(trajectory.discount)
            time_step = TimeStep(trajectory.step_type, reward, discount, trajectory.observation)
        action_step = PolicyStep(trajectory.action, state, trajectory.policy_info)
        notify(on_transition, Transition(time_step, action_step, next_time_step))
        notify(on_trajectory, trajectory)
        time_step = next_time_step


def require_no_infos(
    observers: Sequence[Observer], info_observers: Sequence[Observer] = ()
) -> None:
    """Refuses an observer that asks for the environment's infos."""
    if asking := [*info_observers, *observing("infos", observers)]:
        raise ValueError(f"{name_of(asking[0])} observes infos, which only PyDriver gives.")
