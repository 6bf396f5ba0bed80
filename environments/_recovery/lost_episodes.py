"""What callers see of an episode that a crash or a checkpoint has lost.

last seen   MID  or FIRST
then        LAST    the same observation, reward 0 and discount 1: a truncation
then        FIRST   of a new episode
"""

import numpy as np

from ...specs import Leaf, nest
from ...trajectories import StepType, TimeStep
from .._core.rows import choose


def end_lost_episodes(
    lost: Leaf, previous: TimeStep, actual: TimeStep, stepped: Leaf = np.True_
) -> tuple[TimeStep, Leaf]:
    """The time step to show after one step, and the mask of the rows that are still lost.

    Args:
        lost: The mask of the rows whose episode is gone.
        previous: The time step that the caller saw last.
        actual: The environment's real time step. A lost row that was at LAST starts a new episode
            from this observation.
        stepped: The mask of the rows that were stepped. Other lost rows repeat `previous`.
    """
    starting = lost & stepped & previous.is_last()
    ending = choose(stepped, truncated(previous), previous)
    first = truncated(actual)._replace(step_type=np.full_like(actual.step_type, StepType.FIRST)[()])
    shown = choose(lost, choose(starting, first, ending), actual)
    return shown, lost & (~starting | actual.is_last())


def truncated(time_step: TimeStep) -> TimeStep:
    """LAST with the same observation, reward 0 and discount 1."""
    return time_step._replace(
        step_type=np.full_like(time_step.step_type, StepType.LAST)[()],
        reward=nest.map_structure(lambda leaf: np.zeros_like(leaf)[()], time_step.reward),
        discount=np.ones_like(time_step.discount)[()],
    )
