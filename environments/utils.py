"""TF-Agents' helpers for environments. `checker` finds more, and says how to fix it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._runtime import checked_count
from ..policies.py_policy import Splitter
from ..policies.random_py_policy import RandomPyPolicy
from ..specs import array_spec
from ..trajectories import TimeStep

if TYPE_CHECKING:
    from .tf_environment import TFEnvironment

__all__ = ["get_tf_env", "validate_py_environment"]


def validate_py_environment(
    environment: Any,
    episodes: int = 5,
    observation_and_action_constraint_splitter: Splitter | None = None,
) -> None:
    """Plays episodes at random, and raises `ValueError` if a time step is outside its specs."""
    left = checked_count("episodes", episodes, 0)
    splitter = observation_and_action_constraint_splitter
    policy = RandomPyPolicy(
        environment.time_step_spec(), environment.action_spec(), (), (), None, None, splitter
    )
    outer = () if environment.batch_size is None else (environment.batch_size,)
    spec = array_spec.add_outer_dims_nest(policy.time_step_spec, outer)

    def checked(time_step: Any) -> TimeStep:
        if getattr(time_step, "_fields", None) != TimeStep._fields:
            raise ValueError(f"{time_step!r} does not match expected `time_step_spec`: {spec}.")
        array_spec.assert_arrays_spec_nest(TimeStep(*time_step), spec, name="time_step")
        return TimeStep(*time_step)

    time_step = checked(environment.reset())
    while left > 0:
        time_step = checked(environment.step(policy.action(time_step).action))
        left -= int(np.sum(time_step.is_last()))


def get_tf_env(environment: Any) -> "TFEnvironment":
    """`environment` itself if it is a `TFEnvironment`, or else a `TFPyEnvironment` around it."""
    from .tf_environment import TFEnvironment
    from .tf_py_environment import TFPyEnvironment

    return environment if isinstance(environment, TFEnvironment) else TFPyEnvironment(environment)
