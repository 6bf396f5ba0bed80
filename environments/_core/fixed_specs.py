"""The bases of adapters and batches, which learn their specs when they are built."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...specs import Nest, conforming
from ...trajectories import TimeStep
from ...trajectories.time_step import REWARD_SPEC
from ..py_environment import PyEnvironment


class FixedSpecs(PyEnvironment):
    """An environment whose constructor sets these attributes."""

    _observation_spec: Nest
    _action_spec: Nest
    _reward_spec: Nest = REWARD_SPEC

    def observation_spec(self) -> Nest:
        return self._observation_spec

    def action_spec(self) -> Nest:
        return self._action_spec

    def reward_spec(self) -> Nest:
        return self._reward_spec


class FixedBatch(FixedSpecs):
    """A batch of `size` rows, each of which restarts by itself."""

    batched = True

    def __init__(self, size: int) -> None:
        if not size:
            raise ValueError("A batch needs at least one environment.")
        super().__init__(handle_auto_reset=False)
        self._size = size

    @property
    def batch_size(self) -> int:
        return self._size

    @conforming
    def _reset(self) -> TimeStep:
        return self.reset_rows(np.ones(self._size, bool))


def already_batched(row: int) -> ValueError:
    """The refusal of a batch as a row of another."""
    advice = "Games of several agents are batched by suite_pettingzoo.batch."
    return ValueError(f"The environment in row {row} is already batched. {advice}")


def check_same_specs(rows: Sequence[Nest], model: Nest, first_row: int = 0) -> None:
    """Compares each row's action spec and time step spec with `model`, those of row 0."""
    for row, specs in enumerate(rows, first_row):
        for name, got, expected in zip(
            ("action_spec", "time_step_spec"), specs, model, strict=True
        ):
            if got != expected:
                raise ValueError(f"Row {row} has the {name} {got}, but row 0 has {expected}.")


def stack_pictures(pictures: list[Any]) -> Any:
    """Each row's picture: images as one `[B, ...]` array, anything else as a list."""
    return np.stack(pictures) if isinstance(pictures[0], np.ndarray) else pictures
