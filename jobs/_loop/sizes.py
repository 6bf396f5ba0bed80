"""Refuses a job that is too large to run, before it has taken time, memory or a folder."""

from ..._runtime import checked_count
from ..._runtime.arguments import MAX_COUNT, MAX_PYTHON_ROWS
from ...drivers._unroll_size import checked_length
from ..errors import blamed_on

_MAX_WORKERS = 1024


def check_counts(num_envs: int, num_workers: int, eval_episodes: int) -> None:
    """Raises `ValueError` for a count above its limit. Workers beyond `num_envs` never start."""
    checked_count("num_envs", num_envs, maximum=MAX_COUNT)
    checked_count("eval_episodes", eval_episodes, maximum=MAX_COUNT)
    if num_envs > _MAX_WORKERS:
        checked_count("num_workers", num_workers, 0, maximum=_MAX_WORKERS)


def check_rows(rows: int) -> None:
    """A batch of Python environments has a lower limit than one in TensorFlow."""
    with blamed_on("Cannot build so many Python environments"):
        checked_count("num_envs", rows, maximum=MAX_PYTHON_ROWS)


def check_unroll(length: int, env: object) -> None:
    """An unroll of `env` must fit in memory."""
    with blamed_on("drivetrain.train"):
        checked_length("unroll_length", length, env)
