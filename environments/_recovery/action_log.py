"""Brings an environment that has no snapshots back to mid-episode, by playing the actions again."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from ...specs import Nest, nest
from ...specs.conform import Conformer
from ...trajectories import TimeStep

MAX_REPLAY_STEPS = 100_000
"""The longest episode that can be replayed. It bounds the memory that endless episodes take."""


class ActionLog:
    """The actions of the episode in progress.

    Attributes:
        actions: Always the same list, so a tight loop may append to it and `trim` now and then.
        dropped: How many earlier actions were discarded because the episode is too long to replay.
    """

    def __init__(self) -> None:
        self.actions: list[Nest] = []
        self.dropped = 0

    def clear(self) -> None:
        """Starts an episode."""
        self.actions.clear()
        self.dropped = 0

    def give_up(self) -> None:
        """Marks the episode as one that cannot be played again."""
        self.dropped = MAX_REPLAY_STEPS + 1

    def add(self, action: Nest) -> None:
        """Keeps an action, which must not change afterwards."""
        self.actions.append(action)
        self.trim()

    def trim(self) -> None:
        """Discards the actions if there are more than `MAX_REPLAY_STEPS`."""
        if len(self.actions) > MAX_REPLAY_STEPS:
            self.dropped += len(self.actions)
            self.actions.clear()

    def saved(self, latest: TimeStep | None, conform: Conformer = nest.copy) -> dict[str, Nest]:
        """The input of `play_again`: the actions, and the `latest` time step they led to."""
        steps = self.dropped + len(self.actions)
        return episode_so_far([*map(conform, self.actions)], latest, steps)

    def restore(self, episode: Nest, steps: int) -> None:
        """Reloads the actions of a `saved` episode that has run for `steps` steps in all."""
        self.actions[:] = _actions_of(episode)
        self.dropped = steps - len(self.actions)


def _actions_of(episode: Nest) -> list[Nest]:
    times = map(operator.itemgetter, range(episode["length"]))
    return [nest.map_structure(at_time, episode["actions"]) for at_time in times]


def episode_so_far(actions: Sequence[Nest], latest: TimeStep | None, steps: int) -> dict[str, Nest]:
    """Packs the actions and the time step they led to. Raises if there are too many `steps`."""
    if steps > MAX_REPLAY_STEPS:
        raise NotImplementedError(
            f"The episode is over {MAX_REPLAY_STEPS} steps long, too long to play again."
        )
    are_arrays = bool(actions) and isinstance(actions[0], np.ndarray | np.generic)
    return {
        "actions": np.array(actions) if are_arrays else nest.stack(actions) if actions else (),
        "length": np.int64(-1 if latest is None else steps),
        "reached": tuple(latest or ()),
    }


def play_again(
    episode: Nest, reset: Callable[[], TimeStep], step: Callable[[Nest], TimeStep]
) -> None:
    """Replays a `saved` episode, if one had begun. The caller must restore the generators first."""
    if episode["length"] < 0:
        return
    reached = reset()
    for action in _actions_of(episode):
        reached = step(action)
    if not nest.equal(reached, episode["reached"]):
        raise ValueError(
            "Playing the saved episode again reached another time step: the environment has "
            "randomness that its seed does not fix, or state that it shares or that was not saved."
        )
