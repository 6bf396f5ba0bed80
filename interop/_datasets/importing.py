"""Writes another format's episodes as a recording, and loses nothing of them unasked."""

import collections
import os
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...recordings._format.layout import Layout
from ...recordings._format.new_folder import new_folder
from ...recordings._format.shard_writer import ShardWriter, writing_whole
from ...recordings.audit import audit
from ...recordings.recording import Recording
from ...specs import Array, Nest, nest
from ...trajectories import Trajectory

PER_EPISODE = "per_episode"
"""The key of the policy info under which every step repeats what is known of its episode."""

LAST_ACTION_CHOICE = (
    "Pass --keep_last_action to keep that step by repeating its observation, or "
    "--drop_last_action to leave it out"
)
_EMPTY = "no action has an observation after it, so the episode is left out"
_EARLY_END = "a step before the last is terminal. It gets a discount of 0, and the episode goes on"
_DISCOUNT = "the discount before a terminal step is not 0. It becomes 0, which marks a termination"


class Episode(NamedTuple):
    """An episode of T actions as its source has it.

    Attributes:
        observation: `[T + 1, ...]`, or `[T, ...]` if the final one is missing.
        action: `[T, ...]`, as are `policy_info` and `reward`.
        discount: `[T]`, or `None` if the source has none.
        terminates: Bool `[T]`: whether the action led to a terminal state.
        remarks: What the reader found odd, or why the episode is left out.
    """

    observation: Nest
    action: Nest
    policy_info: Nest
    reward: Nest
    discount: Array | None
    terminates: Array
    remarks: tuple[str, ...] = ()

    @staticmethod
    def left_out(reason: str = _EMPTY) -> "Episode":
        """Stands for an episode that is only counted."""
        return Episode((), (), (), (), None, np.zeros(0, bool), (reason,))


def keeps_last_action(keep_last_action: bool, drop_last_action: bool) -> bool | None:
    """The user's choice for an action that no observation follows, or `None` if there is none."""
    if keep_last_action and drop_last_action:
        raise ValueError("Pass only one of --keep_last_action and --drop_last_action.")
    return keep_last_action if keep_last_action or drop_last_action else None


def as_text(array: Array) -> Array:
    """An object array with its bytes decoded, unless some of them are not UTF-8."""
    decoded = array.copy()
    try:
        for index, value in np.ndenumerate(array):
            if isinstance(value, bytes):
                decoded[index] = value.decode()
    except UnicodeDecodeError:
        return array
    return decoded


def write_recording(
    source: str,
    episodes: Iterable[Episode],
    spec: Trajectory,
    folder: str | os.PathLike[str],
    *,
    keep_last: bool | None,
    environment: dict[str, str],
) -> Recording:
    """Writes one episode at a time, and audits the result before it appears in `folder`.

    `keep_last` is a result of `keeps_last_action`.
    """
    layout = Layout.of(spec)
    remarks: collections.Counter[str] = collections.Counter()
    with new_folder(folder) as partial:
        with writing_whole(partial, layout, environment) as writer:
            for index, episode in enumerate(episodes):
                try:
                    remarks.update(_append(writer, layout, episode, keep_last))
                except ValueError as error:
                    raise ValueError(f"In episode {index} of {source}, {error}.") from error
        if remarks and not writer.committed.num_episodes:
            raise ValueError(f"In every episode of {source}, {', or '.join(remarks)}.")
        for problem in audit(Recording(partial, named_tuples=())).problems:
            remarks[f"the audit finds a fault, first in {problem.message[:-1]}"] = problem.episodes
        for remark, count in remarks.items():
            place = f"{count:,} episode{'s' * (count != 1)} of {source}"
            warnings.warn(f"In {place}, {remark}.", stacklevel=3)
    return Recording(folder, named_tuples=())


def _append(
    writer: ShardWriter, layout: Layout, episode: Episode, keep_last: bool | None
) -> list[str]:
    """Writes an episode, and gives the remarks on it."""
    remarks, length = list(episode.remarks), len(episode.terminates)
    if not length:
        return remarks or [_EMPTY]
    discount = np.ones(length, np.float32) if episode.discount is None else episode.discount
    seen = min(map(len, nest.flatten(episode.observation)), default=length + 1)
    has_final = seen != length
    observations = _leaves(episode.observation, layout, "observation", length + has_final)
    fields = episode._replace(discount=discount)._asdict()
    others = [
        leaf
        for name in ("action", "policy_info", "reward", "discount")
        for leaf in _leaves(fields[name], layout, name, length)
    ]
    if not has_final and keep_last:
        observations = [np.concatenate([leaf, leaf[-1:]]) for leaf in observations]
    elif not has_final:
        if keep_last is None:
            raise ValueError(f"no observation follows the last action. {LAST_ACTION_CHOICE}")
        length -= 1
        if not length:
            return [_EMPTY]
    others, terminates = [leaf[:length] for leaf in others], episode.terminates[:length]
    if terminates[:-1].any():
        remarks.append(_EARLY_END)
    if episode.discount is not None and others[-1][terminates].any():
        remarks.append(_DISCOUNT)
    others[-1] = np.where(terminates, np.zeros_like(others[-1]), others[-1])
    writer.append(layout.encode(observations, others), length)
    return remarks


def _leaves(values: Nest, layout: Layout, name: str, length: int) -> list[Array]:
    """The arrays of a field, once each is known to have its spec's shape."""
    specs = getattr(layout.spec, name)
    leaves = [np.asarray(leaf) for leaf in nest.structure(specs).flatten_up_to(values)]
    for (path, spec), leaf in zip(nest.named_leaves(specs, name), leaves, strict=True):
        if leaf.shape != (wanted := (length, *spec.shape)):
            raise ValueError(f"{path} has the shape {list(leaf.shape)}, not {list(wanted)}")
    return leaves
