"""Finds the whole episodes in a stored stream of steps."""

from typing import NamedTuple

import numpy as np

from ...specs import Array
from ..time_step import StepType
from ..trajectory import Trajectory
from .cutter import EpisodeCutter


class EpisodePlaces(NamedTuple):
    """Where N episodes of S steps in all lie in a stream whose rows are laid end to end.

    Attributes:
        steps: `[S]`, the position of each step.
        ends: `[N]`, the position of each episode's last step.
        lengths: `[N]`.
    """

    steps: Array
    ends: Array
    lengths: Array


def find_episodes(stream: Trajectory, *, needs_boundary: bool) -> EpisodePlaces:
    """Locates the whole episodes of a `[T]` or `[B, T]` stream, by row and then time.

    With `needs_boundary`, final observations are to come from the boundaries, so an episode that
    ends on its row's last step is left out.
    """
    types, next_types = np.atleast_2d(stream.step_type, stream.next_step_type)
    positions = np.arange(types.size).reshape(types.shape)
    if needs_boundary:
        _check_boundaries(types, next_types)
        types, next_types, positions = types[:, :-1], next_types[:, :-1], positions[:, :-1]
    found = [episode.steps for episode in EpisodeCutter().add(types, next_types, positions, ())]
    steps = np.concatenate([np.zeros(0, np.intp), *found])
    lengths = np.array([len(episode) for episode in found], np.int64)
    return EpisodePlaces(steps, steps[np.cumsum(lengths) - 1], lengths)


def _check_boundaries(types: Array, next_types: Array) -> None:
    missing = (next_types[:, :-1] == StepType.LAST) & (types[:, 1:] != StepType.LAST)
    if missing.any():
        row, time = np.argwhere(missing)[0]
        raise ValueError(
            f"An episode ends at step {time} of row {row}, but no boundary follows with its final "
            "observation. Pass next_time_step or an Unroll, or gather with an EpisodeCollector."
        )
