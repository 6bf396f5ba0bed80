"""Several inner steps for each action."""

import operator
from typing import Any

from ..._runtime import checked_count, configurable
from ...specs import Leaf, Nest, conforming, nest
from ...trajectories import TimeStep
from .._core.rows import choose, some
from .row_wrapper import RowWrapper


@configurable
class ActionRepeat(RowWrapper):
    """Applies each action `times` times, or until the episode ends.

    Rewards add up and discounts multiply. The observation and the info are the last inner step's.
    `handle_auto_reset` makes no difference.
    """

    def __init__(self, env: Any, times: int, handle_auto_reset: bool = True) -> None:
        self._times = checked_count("times", times)
        super().__init__(env)
        self._require_of_batch(times == 1 or self._env.can_step_rows, "step some rows only")

    @conforming
    def _move(self, action: Nest, rows: Leaf) -> TimeStep:
        total = super()._move(action, rows)
        for _ in range(self._times - 1):
            rows = rows & total.is_mid()
            if not some(rows):
                break
            latest = super()._move(action, rows)
            reward = nest.map_structure(operator.add, total.reward, latest.reward)
            discount = total.discount * latest.discount
            total = TimeStep(
                latest.step_type,
                choose(rows, reward, total.reward),
                choose(rows, discount, total.discount),
                latest.observation,
            )
        return total
