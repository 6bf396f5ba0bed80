"""An EnvPool as a batched `PyEnvironment`. Nothing here imports EnvPool itself."""

from typing import Any

import numpy as np

from ...specs import Array, BoundedArraySpec, Nest, conforming, nest
from ...specs.array_spec import is_continuous
from ...trajectories import TimeStep
from .._core.rows import check_row_mask
from .adapter import check_render_mode
from .vector import VectorEnvironment

# In these families the time limit only ends an episode. In others, such as MiniGrid, it may also
# change the rewards.
_LIMIT_ONLY_COUNTS = (
    "classic_control_envpool",
    "toy_text_envpool",
    "box2d_envpool",
    "mujoco_gym_envpool",
)
_NO_LIMIT = 2**31 - 1


def is_envpool(env: object) -> bool:
    """Whether `env` was made by EnvPool, with any of its APIs."""
    return hasattr(type(env), "all_env_ids")


class EnvPoolEnvironment(VectorEnvironment):
    """A pool with the Gymnasium API. It steps and resets chosen rows, by their ids.

    EnvPool calls every ending at its time limit a truncation, even a termination. So where that
    changes nothing else, a twin of the pool with a later limit plays, and this class truncates.
    """

    can_step_rows = can_reset_rows = True

    def __init__(self, pool: Any) -> None:
        if pool.is_async:
            raise ValueError(
                "This EnvPool returns whichever rows finish first. Make it without batch_size."
            )
        if pool.config["max_num_players"] != 1:
            raise ValueError("This EnvPool has several players in a row. Use max_num_players=1.")
        self._given, self._limit = pool, _NO_LIMIT
        is_known = type(pool).__mro__[1].__module__.endswith(_LIMIT_ONLY_COUNTS)
        if is_known and pool.config["max_episode_steps"] < _NO_LIMIT:
            self._limit = pool.config["max_episode_steps"]
            pool = _with_limit(pool, self._limit + 1)
        super().__init__(pool)
        self._pool = pool
        self._at_limit: Array = np.zeros(self._size, bool)
        self._observation_spec = nest.map_structure(_mend_bounds, self._observation_spec)

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        if (self._at_limit & self._over).any():
            return self.step_rows(action, np.ones(self._size, bool))
        return super()._step(action)

    def _translate(
        self, observation: Nest, reward: Array, terminated: Array, truncated: Array, starting: Array
    ) -> TimeStep:
        self._at_limit = self._info["elapsed_step"] >= self._limit
        truncated = truncated | self._at_limit
        return super()._translate(observation, reward, terminated, truncated, starting)

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        rows = check_row_mask(rows, self._size)
        due = rows & self._at_limit & self._over  # The twin would play on in these.
        rows, current = rows & ~due, self.reset_rows(due)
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

    def close(self) -> None:
        super().close()
        if self._given is not self._pool:
            self._given.close()


def _with_limit(pool: Any, max_episode_steps: int) -> Any:
    """A new pool with the same seed and settings, but for its time limit."""
    config = pool.spec.config._replace(max_episode_steps=max_episode_steps)
    twin = type(pool)(type(pool.spec)(config))
    vars(twin).update(vars(pool) | vars(twin))  # `envpool.make` sets how a pool renders afterwards.
    return twin


def _mend_bounds(spec: BoundedArraySpec) -> BoundedArraySpec:
    """EnvPool writes "no lower bound" as the smallest positive float."""
    if not is_continuous(spec):
        return spec
    unbounded = spec.minimum == np.finfo(spec.dtype).tiny
    return spec.replace(minimum=np.where(unbounded, -np.inf, spec.minimum))
