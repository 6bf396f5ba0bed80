"""Brings an environment that has no snapshots back to mid-episode, by playing the actions again."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from ...specs import nest
from ...specs.nest import Nest
from ...trajectories.time_step import TimeStep

MAX_REPLAY_STEPS = 100_000
"""How far into an episode that works. It bounds the memory that endless episodes take."""


def episode_so_far(actions: Sequence[Nest], latest: TimeStep | None, steps: int) -> dict[str, Nest]:
    """The actions, and where they led. It refuses an episode of too many `steps`."""
    if steps > MAX_REPLAY_STEPS:
        raise NotImplementedError(
            f"The episode is over {MAX_REPLAY_STEPS} steps long, too long to play again."
        )
    return {
        "actions": nest.stack(actions) if actions else (),
        "length": np.int64(-1 if latest is None else steps),
        "reached": tuple(latest or ()),
    }


def play_again(
    episode: Nest, reset: Callable[[], TimeStep], step: Callable[[Nest], TimeStep]
) -> None:
    """Plays an `episode_so_far`, if one had begun. The caller has put the randomness back."""
    if episode["length"] < 0:
        return
    reached = reset()
    for time in range(episode["length"]):
        reached = step(nest.map_structure(operator.itemgetter(time), episode["actions"]))
    if not nest_equal(reached, episode["reached"]):
        raise ValueError(
            "Playing the saved episode again reached another time step: the environment has "
            "randomness or memory besides its np_random, or whatever its seed() sets."
        )


def nest_equal(one: Nest, other: Nest) -> bool:
    """Whether two like nests of arrays hold the same values, NaN included."""
    pairs = zip(nest.flatten(one), nest.flatten(other), strict=True)
    return all(np.array_equal(a, b, np.asarray(a).dtype.kind == "f") for a, b in pairs)
