"""Averages with their uncertainty. SciPy is slow to import, so it is imported on first use."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...specs import Array

_RESAMPLES = 2000
_BATCH_VALUES = 2**22


def interquartile_mean(values: Array, axis: int = 0) -> Any:
    """The mean without the lowest and highest `N // 4` values; the plain mean if N is under 4."""
    from scipy import stats

    return stats.trim_mean(values, 0.25, axis=axis)


def interval(values: Array, statistic: Callable[..., Any]) -> Array:
    """The ends `[2, ...]` of a 95% interval for `statistic` of `[N, ...]` values; NaN if N is 1.

    It is the percentile bootstrap, since returns are seldom close to normal and often tie. The same
    values always give the same interval.
    """
    from scipy import stats

    if len(values) < 2:
        return np.full((2, *values.shape[1:]), np.nan)
    result = stats.bootstrap(
        (values,),
        statistic,
        n_resamples=_RESAMPLES,
        batch=max(1, _BATCH_VALUES // values.size),
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return np.array(result.confidence_interval)
