"""Loads the TensorFlow twin of a Gymnasium environment."""

from .._runtime.registration import configurable_as
from .tf_classic_control import TFCartPole, TFPendulum
from .tf_environment import TFEnvironment
from .tf_time_limit import TFTimeLimit

__all__ = ["load", "load_tf"]

_TWINS = {"CartPole-v1": (TFCartPole, 500), "Pendulum-v1": (TFPendulum, 200)}


@configurable_as("load_tf")
def load(
    name: str, *, batch_size: int = 1, seed: int | None = None, max_episode_steps: int | None = None
) -> TFEnvironment:
    """A batch of "CartPole-v1" or "Pendulum-v1", with Gymnasium's time limit; 0 removes it."""
    if name not in _TWINS:
        raise ValueError(
            f"Only {' and '.join(_TWINS)} are written in TensorFlow, not {name!r}. "
            "TFPyEnvironment runs any Python environment in a graph."
        )
    build, limit = _TWINS[name]
    duration = limit if max_episode_steps is None else max_episode_steps
    env = build(batch_size, seed=seed)
    return env if duration == 0 else TFTimeLimit(env, duration)


load_tf = load  # Its name in gin files and in `drivetrain`.
