"""What an off-policy agent samples from: its replay, and any fixed data beside that."""

from typing import NamedTuple

import numpy as np

from ..._runtime.randomness import get_generator_state, set_generator_state
from ...replay_buffers.hindsight import ACHIEVED, Hindsight
from ...replay_buffers.replay_buffer import ReplayBuffer, Sample
from ...specs import Array, Nest, nest

_MIN_PRIORITY = 1e-6
_CHECKED_STEPS = 1024


class Minibatch(NamedTuple):
    """N transitions of up to n steps, as `[N, ...]`. None crosses the end of an episode.

    Attributes:
        observation: Where each starts.
        action: The first action.
        reward: The discounted sum over the steps, clipped or scaled if the agent does so.
        discount: The whole factor, γ included, on the value of `next_observation`.
        next_observation: Where each ends.
        weight: Importance weights, all 1 without priorities.
        noise: The random numbers that the agent's `draw_noise` gave.
    """

    observation: Nest
    action: Nest
    reward: Nest
    discount: Nest
    next_observation: Nest
    weight: Nest
    noise: Nest


class Experience:
    """Takes half of each minibatch from `data`, if there is any (Ball et al., 2023).

    Until replay holds `learning_starts` steps, it takes all from there.
    """

    def __init__(
        self,
        replay: ReplayBuffer,
        *,
        n_steps: int,
        gamma: float,
        clip_rewards: bool,
        learning_starts: int,
        hindsight: Hindsight | None,
        seed: int,
    ) -> None:
        self.replay, self.hindsight = replay, hindsight
        self.data: ReplayBuffer | None = None
        self._n_steps, self._gamma, self._clip_rewards = n_steps, gamma, clip_rewards
        self._learning_starts, self._generator = learning_starts, np.random.default_rng(seed)
        self._keys = np.zeros((0, 0), np.int64)

    def use_data(self, data: ReplayBuffer) -> None:
        """Refuses data for hindsight that does not say what its terminated episodes achieved."""
        repeats: list[bool] = []
        for start, _, end in data.in_batches(_CHECKED_STEPS) if self.hindsight else ():
            before, after = (x.observation[ACHIEVED][end.discount == 0] for x in (start, end))
            repeats += [np.array_equal(*pair) for pair in zip(before, after, strict=True)]
        if repeats and all(repeats):
            raise ValueError(
                "Every terminated episode of the data ends on a repeated achieved_goal, as if its "
                "final observation were missing. Hindsight needs that: give from_arrays the "
                "next_observations."
            )
        self.data = data

    @property
    def is_enough(self) -> bool:
        """Whether learning can start."""
        return self.data is not None or len(self.replay) >= self._learning_starts

    def draw(self, count: int, size: int, progress: float) -> Minibatch:
        """`[count, size]` transitions, without noise."""
        fresh = size
        if self.data is not None:
            fresh = size // 2 if len(self.replay) >= self._learning_starts else 0
        parts, self._keys = [], np.zeros((count, 0), np.int64)
        if fresh:
            # The exponent rises as in Schaul et al. (2016).
            sample = self._sample(self.replay, count * fresh, None, 0.4 + 0.6 * progress)
            parts.append(self._minibatch(sample, (count, fresh)))
            self._keys = sample.keys.reshape(count, fresh)
        if self.data is not None:
            sample = self._sample(self.data, count * (size - fresh), self._generator, 1.0)
            parts.append(self._minibatch(sample, (count, size - fresh)))
        joined: Minibatch = nest.map_structure(_side_by_side, *parts)
        return joined

    def draw_from(
        self, other: ReplayBuffer, size: int, generator: np.random.Generator
    ) -> Minibatch:
        """`[size]` transitions of another buffer, which leave all streams here as they are."""
        return self._minibatch(self._sample(other, size, generator, 1.0), (size,))

    def _sample(
        self,
        buffer: ReplayBuffer,
        size: int,
        generator: np.random.Generator | None,
        exponent: float,
    ) -> Sample:
        return buffer.sample_transitions(
            size,
            n_steps=self._n_steps,
            gamma=self._gamma,
            importance_exponent=exponent,
            clip_rewards=self._clip_rewards,
            hindsight=self.hindsight,
            generator=generator,
        )

    def _minibatch(self, sample: Sample, outer: tuple[int, ...]) -> Minibatch:
        """A sample's transitions, with these outer axes."""
        start, step, end = sample.data
        flat = Minibatch(
            observation=start.observation,
            action=step.action,
            reward=end.reward,
            discount=np.float32(self._gamma) * end.discount,
            next_observation=end.observation,
            weight=sample.weights,
            noise=(),
        )
        shaped: Minibatch = nest.map_structure(lambda x: x.reshape(*outer, *x.shape[1:]), flat)
        return shaped

    def prioritise(self, errors: Array) -> None:
        """Takes the errors `[count, size]` of the latest draw, as priorities of replay's part."""
        own = np.abs(errors[:, : self._keys.shape[1]])
        if own.size and np.isfinite(own).all():
            self.replay.update_priorities(self._keys, own + _MIN_PRIORITY)

    def get_state(self) -> dict[str, Nest]:
        """The part "replay", and with data, the stream that samples it."""
        stream = {} if self.data is None else {"data_stream": get_generator_state(self._generator)}
        return {"replay": self.replay.get_state()} | stream

    def set_state(self, state: Nest) -> None:
        """Continues from `get_state`. A "replay" of `None` leaves replay as it is."""
        if "data_stream" in state:
            set_generator_state(self._generator, state["data_stream"])
        if state["replay"] is not None:
            self.replay.set_state(state["replay"])


def _side_by_side(first: Array, *others: Array) -> Array:
    return np.concatenate([first, *others], axis=1) if others else first
