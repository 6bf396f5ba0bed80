"""Metrics: trajectory observers that keep a number. They take single and batched steps alike."""

from ..metrics._numpy_metrics import (
    AverageEpisodeLengthMetric,
    AverageReturnMetric,
    EnvironmentSteps,
    NumberOfEpisodes,
    PyMetric,
)

__all__ = [
    "AverageEpisodeLengthMetric",
    "AverageReturnMetric",
    "EnvironmentSteps",
    "NumberOfEpisodes",
    "PyMetric",
]

# A run stores each observer as `module:name`, and only goes on with the same one.
for _name in __all__:
    globals()[_name].__module__ = __name__
