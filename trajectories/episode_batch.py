"""Whole episodes of different lengths, stored end to end.

lengths            2     3
observations       a0 a1 b0 b1 b2
last_observations     a2       b3
next_observations  a1 a2 b1 b2 b3
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from ..specs import Array, Leaf, Nest, nest
from ._episodes import ragged
from ._episodes.sparse_infos import concatenate_infos
from ._tensors import shapes
from .episode_cutter import find_episodes
from .time_step import StepType, TimeStep
from .trajectory import Trajectory
from .unroll import Unroll

__all__ = ["EpisodeBatch"]

_PER_EPISODE = ("lengths", "last_observations", "episode_infos")
_PER_STEP = (
    "observations",
    "actions",
    "rewards",
    "discounts",
    "env_infos",
    "agent_infos",
    "step_infos",
)


def _padded(name: str) -> property:
    return property(
        lambda batch: batch.pad(getattr(batch, name)), doc=f"`{name}` as `[N, L, ...]`; see `pad`."
    )


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EpisodeBatch:
    """N whole episodes, of S steps in all and at most L each, as NumPy arrays.

    Every field but `lengths` and `discounts` may be a nest. The arrays given are not copied.

    Attributes:
        lengths: `[N]`, the number of actions in each episode.
        observations: `[S, ...]`, what each action was taken on.
        last_observations: `[N, ...]`, what each episode's last action led to.
        actions: `[S, ...]`.
        rewards: `[S, ...]`, for each action.
        discounts: `[S]`, which came with each reward. An episode's last is 0 if it terminated.
        env_infos: `[S, ...]`, the environment's info after each action.
        agent_infos: `[S, ...]`, the policy's info for each action.
        step_infos: `[S, ...]`, your own fields by name, such as a second reward.
        episode_infos: `[N, ...]`, your own fields by name, such as a skill id.
    """

    lengths: Array
    observations: Nest
    last_observations: Nest
    actions: Nest
    rewards: Nest
    discounts: Array
    env_infos: Nest = dataclasses.field(default_factory=dict)
    agent_infos: Nest = ()
    step_infos: Nest = dataclasses.field(default_factory=dict)
    episode_infos: Nest = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        fields = vars(self)
        lengths, discounts = np.asarray(self.lengths), np.asarray(self.discounts)
        whole = lengths.dtype.kind in "iu" or not lengths.size
        if lengths.ndim != 1 or not whole or (lengths < 1).any():
            raise ValueError(f"lengths must be a vector of integers of at least 1, got {lengths}.")
        if discounts.ndim != 1:
            raise ValueError(f"discounts must be a vector, but has shape {list(discounts.shape)}.")
        fields.update(lengths=lengths.astype(np.int64, copy=False), discounts=discounts)
        for names, unit in ((_PER_STEP, "step"), (_PER_EPISODE, "episode")):
            fields.update({name: self._one_per(unit, fields[name], name) for name in names})
        ragged.check_alike(
            self.last_observations, "last_observations", self.observations, "observations"
        )

    def _one_per(self, unit: str, values: Nest, name: str) -> Nest:
        """`values` as arrays, which must have an entry for each "step" or each "episode"."""
        count = self.num_steps if unit == "step" else len(self)
        values = nest.map_structure(np.asarray, values)
        if any(leaf.shape[:1] != (count,) for leaf in nest.flatten(values)):
            shapes.check_leading(values, name, (count,), f"the {unit}s that lengths counts")
        return values

    @classmethod
    def from_trajectory(
        cls,
        trajectory: Trajectory | Unroll,
        next_time_step: TimeStep | None = None,
        *,
        env_infos: Nest = None,
        step_infos: Nest = None,
    ) -> Self:
        """The whole episodes in a stream, by row and then time.

        A `Trajectory` holds each final observation in the boundary that follows. So an episode that
        ends on a row's last step is kept only if `next_time_step` or an `Unroll` is given.

        Args:
            trajectory: `[T]` or `[B, T]`, arrays or eager tensors.
            next_time_step: What each action led to, with the same outer axes.
            env_infos: Values with the same outer axes, to be cut along with the steps.
            step_infos: Likewise.
        """
        if isinstance(trajectory, Unroll):
            next_time_step = next_time_step or trajectory.next_time_step
            trajectory = trajectory.trajectory
        stream: Trajectory = nest.map_structure(np.asarray, trajectory)
        outer = stream.step_type.shape
        if len(outer) not in (1, 2):
            raise ValueError(f"trajectory must be [T] or [B, T], but step_type is {list(outer)}.")
        shapes.check_leading(stream, "trajectory", outer, "trajectory.step_type")
        steps, ends, lengths = find_episodes(stream, needs_boundary=next_time_step is None)

        def take(values: Nest, name: str, positions: Array) -> Nest:
            values = nest.map_structure(np.asarray, {} if values is None else values)
            shapes.check_leading(values, name, outer, "trajectory.step_type")
            index = np.unravel_index(positions, outer)
            return nest.map_structure(lambda leaf: leaf[index], values)

        kept: Trajectory = take(stream, "trajectory", steps)
        return cls(
            lengths=lengths,
            observations=kept.observation,
            last_observations=(
                take(stream.observation, "trajectory.observation", ends + 1)
                if next_time_step is None
                else take(next_time_step.observation, "next_time_step.observation", ends)
            ),
            actions=kept.action,
            rewards=kept.reward,
            discounts=kept.discount,
            agent_infos=kept.policy_info,
            env_infos=take(env_infos, "env_infos", steps),
            step_infos=take(step_infos, "step_infos", steps),
        )

    def to_trajectory(self) -> Trajectory:
        """The episodes as one stream, `[S + N]`, each followed by its boundary.

        A boundary's action and policy info are 0. A `Trajectory` has no place for `env_infos`,
        `step_infos` or `episode_infos`.
        """

        def with_boundaries(values: Array, boundaries: Leaf = None) -> Array:
            fill = np.zeros((), values.dtype) if boundaries is None else boundaries
            return np.insert(ragged.widen(values, fill), self._stops, fill, axis=0)

        types = np.full(self.num_steps, StepType.MID)
        types[self._stops - self.lengths] = StepType.FIRST
        types = with_boundaries(types, StepType.LAST)
        return Trajectory(
            types,
            nest.map_structure(with_boundaries, self.observations, self.last_observations),
            nest.map_structure(with_boundaries, self.actions),
            nest.map_structure(with_boundaries, self.agent_infos),
            np.roll(types, -1),
            nest.map_structure(lambda r: with_boundaries(r.astype(np.float32)), self.rewards),
            with_boundaries(self.discounts.astype(np.float32), np.float32(1)),
        )

    @classmethod
    def concatenate(cls, *batches: Self) -> Self:
        """The episodes of all the batches, in order: the inverse of `split`.

        Only the keys of `env_infos` may differ between them; see `concatenate_infos`.
        """
        if not batches:
            raise ValueError("concatenate needs at least one batch.")
        for index, batch in enumerate(batches):
            if not isinstance(batch, EpisodeBatch):
                raise TypeError(
                    f"Argument {index} is a {type(batch).__name__}, not an EpisodeBatch. "
                    "Call EpisodeBatch.concatenate(*batches)."
                )
        filled = {index: batch for index, batch in enumerate(batches) if batch} or {0: batches[0]}

        def join(name: str) -> Nest:
            parts = {f"batches[{i}].{name}": getattr(batch, name) for i, batch in filled.items()}
            if name == "env_infos" and all(isinstance(part, dict) for part in parts.values()):
                sizes = [batch.num_steps for batch in filled.values()]
                return concatenate_infos(list(parts.values()), sizes)
            (first_path, first), *others = parts.items()
            for path, part in others:
                ragged.check_alike(part, path, first, first_path)
            return nest.map_structure(lambda *leaves: np.concatenate(leaves), *parts.values())

        return cls(**{name: join(name) for name in (*_PER_EPISODE, *_PER_STEP)})

    def split(self) -> list[Self]:
        """One batch for each episode. Their arrays are views of this one's."""
        return [self[episode] for episode in range(len(self))]

    def replace(self, **fields: Nest) -> Self:
        """A batch with the given fields changed, which shares the others."""
        return dataclasses.replace(self, **fields)

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Self]:
        return (self[episode] for episode in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """Picks episodes. An integer or a plain slice gives views; indices or a mask copy."""
        if isinstance(index, int | np.integer):
            if not -len(self) <= index < len(self):
                raise IndexError(f"There is no episode {index} in a batch of {len(self)}.")
            index = slice(int(index), int(index) + 1 or None)
        lengths, stops = self.lengths[index], self._stops[index]
        if lengths.ndim != 1:
            raise IndexError(f"Episodes are picked along one axis, got the index {index!r}.")
        steps: slice | Array
        if isinstance(index, slice) and index.step in (None, 1) and lengths.size:
            steps = slice(stops[0] - lengths[0], stops[-1])
        else:
            steps = np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)
        return self.replace(
            **self._map(lambda leaf: leaf[index], _PER_EPISODE),
            **self._map(lambda leaf: leaf[steps], _PER_STEP),
        )

    def _map(self, function: Callable[[Array], Array], names: tuple[str, ...]) -> dict[str, Nest]:
        return {name: nest.map_structure(function, getattr(self, name)) for name in names}

    def as_dict(self) -> dict[str, Nest]:
        """The fields as a plain nest of arrays, from which `EpisodeBatch(**fields)` is rebuilt."""
        return self._map(np.asarray, (*_PER_EPISODE, *_PER_STEP))

    def __repr__(self) -> str:
        return f"EpisodeBatch({len(self)} episodes, {self.num_steps} steps)"

    @functools.cached_property
    def _stops(self) -> Array:
        return np.cumsum(self.lengths)

    @property
    def num_steps(self) -> int:
        """S, the sum of the lengths."""
        return int(self._stops[-1]) if len(self) else 0

    @property
    def terminated(self) -> Array:
        """Bool `[N]`: whether the episode reached a state after which nothing follows."""
        return np.asarray(self.discounts[self._stops - 1] == 0)

    @property
    def timed_out(self) -> Array:
        """Bool `[N]`: whether the episode was truncated."""
        return ~self.terminated

    @property
    def terminals(self) -> Array:
        """Bool `[S]`: True on the last step of each episode that terminated."""
        terminals = np.zeros(self.num_steps, bool)
        terminals[self._stops - 1] = self.terminated
        return terminals

    @property
    def next_observations(self) -> Nest:
        """`[S, ...]`, what each action led to."""

        def shift(observations: Array, last: Array) -> Array:
            shifted = np.roll(ragged.widen(observations, last), -1, axis=0)
            shifted[self._stops - 1] = last
            return shifted

        return nest.map_structure(shift, self.observations, self.last_observations)

    @property
    def returns(self) -> Nest:
        """Float32 `[N, ...]`, the plain sum of each episode's rewards."""
        starts = self._stops - self.lengths
        return nest.map_structure(
            lambda rewards: np.add.reduceat(rewards, starts, dtype=np.float64).astype(np.float32),
            self.rewards,
        )

    def discounted_returns(self, gamma: float, last_values: Nest = None) -> Nest:
        """Float32 `[S, ...]`, from each step on: `G[t] = r[t] + gamma * d[t] * G[t + 1]`.

        Args:
            gamma: The learner's discount.
            last_values: Like `returns`: the value of each last observation, from which an episode
                that timed out goes on. By default 0.
        """
        shapes.check_factors(1, gamma=gamma)
        zeros = nest.map_structure(np.zeros_like, self.returns)
        last_values = zeros if last_values is None else last_values
        last_values = self._one_per("episode", last_values, "last_values")
        ragged.check_alike(last_values, "last_values", zeros, "returns")
        weights = gamma * self.discounts.astype(np.float64)
        return nest.map_structure(
            lambda rewards, last: ragged.accumulate(rewards, weights, last, self.lengths),
            self.rewards,
            last_values,
        )

    def repeat(self, values: Nest) -> Nest:
        """Gives each step its episode's value: `[N, ...]` to `[S, ...]`."""
        values = self._one_per("episode", values, "values")
        return nest.map_structure(lambda leaf: np.repeat(leaf, self.lengths, axis=0), values)

    def pad(self, values: Nest) -> Nest:
        """Gives each episode a row, with zeros after its end: `[S, ...]` to `[N, L, ...]`."""
        valids = self.valids

        def pad(leaf: Array) -> Array:
            padded = np.zeros((*valids.shape, *leaf.shape[1:]), leaf.dtype)
            padded[valids] = leaf
            return padded

        return nest.map_structure(pad, self._one_per("step", values, "values"))

    @property
    def valids(self) -> Array:
        """Bool `[N, L]`: which padded entries are real. `padded[valids]` undoes `pad`."""
        return np.arange(self.lengths.max(initial=0)) < self.lengths[:, None]

    padded_observations = _padded("observations")
    padded_next_observations = _padded("next_observations")
    padded_actions = _padded("actions")
    padded_rewards = _padded("rewards")
    padded_discounts = _padded("discounts")
    padded_env_infos = _padded("env_infos")
    padded_agent_infos = _padded("agent_infos")
    padded_step_infos = _padded("step_infos")
