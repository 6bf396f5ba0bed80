"""An EnvPool as a batched `PyEnvironment`. Nothing here imports EnvPool itself."""

from typing import Any

import numpy as np

from ...specs import Array, BoundedArraySpec, Nest, nest
from ...specs.array_spec import is_continuous
from ...trajectories import TimeStep
from .._core.rows import check_row_mask
from .adapter import check_render_mode
from .vector import VectorEnvironment


def is_envpool(env: object) -> bool:
    """Whether `env` was made by EnvPool, with any of its APIs."""
    return hasattr(type(env), "all_env_ids")


class EnvPoolEnvironment(VectorEnvironment):
    """A pool with the Gymnasium API. It steps and resets chosen rows, by their ids."""

    can_step_rows = can_reset_rows = True

    def __init__(self, pool: Any) -> None:
        if pool.is_async:
            raise ValueError(
                "This EnvPool returns whichever rows finish first. Make it without batch_size."
            )
        if pool.config["max_num_players"] != 1:
            raise ValueError("This EnvPool has several players in a row. Use max_num_players=1.")
        super().__init__(pool)
        self._pool = pool
        self._observation_spec = nest.map_structure(_mend_bounds, self._observation_spec)

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        rows, current = check_row_mask(rows, self._size), self.current_time_step()
        if not rows.any():
            return current
        action = nest.map_structure(lambda leaf: leaf[rows], self._action(action))
        *results, info = self._pool.step(action, np.flatnonzero(rows))
        return self._merge(results, info, starting=self._over & rows)

    def reset_rows(self, rows: Array) -> TimeStep:
        rows = check_row_mask(rows, self._size)
        if rows.all():
            return self.reset()
        current = self.current_time_step()
        if not rows.any():
            return current
        observation, info = self._pool.reset(np.flatnonzero(rows).astype(np.int32))
        return self._merge([observation, 0, False, False], info, starting=rows)

    def _merge(self, results: list[Nest], info: Nest, starting: Array) -> TimeStep:
        """Puts a step's four results, which cover only some rows, into the current time step."""

        def put(whole: Array, part: Array) -> Array:
            whole = whole.copy()
            whole[info["env_id"]] = part
            return whole

        now = self.current_time_step()
        kept = [now.observation, now.reward, now.discount == 0, now.is_last()]
        observation, reward, terminated, truncated = nest.map_structure(put, kept, results)
        starting = starting | put(now.is_first(), np.array(False))
        self._info = nest.map_structure(put, self._info, info)
        time_step = self._translate(observation, reward, terminated, truncated, starting)
        self._current_time_step = time_step
        return time_step

    def seed(self, seed: int) -> None:
        """Accepts only the seed that an unused pool was made with: EnvPool cannot be reseeded."""
        if seed != self._pool.config["seed"] or self._current_time_step is not None:
            raise NotImplementedError(
                f"EnvPool fixes its seed on creation: pass seed={seed} to envpool.make_gymnasium."
            )

    def render(self, mode: str = "rgb_array") -> Any:
        check_render_mode(self._pool.render_mode, mode)
        return self._pool.render(self._pool.all_env_ids)


def _mend_bounds(spec: BoundedArraySpec) -> BoundedArraySpec:
    """EnvPool writes "no lower bound" as the smallest positive float."""
    if not is_continuous(spec):
        return spec
    unbounded = spec.minimum == np.finfo(spec.dtype).tiny
    return spec.replace(minimum=np.where(unbounded, -np.inf, spec.minimum))
