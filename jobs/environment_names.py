"""Builds the environment that a job names."""

import gin
import gymnasium

from ..environments import suite_gymnasium
from ..environments.batched_py_environment import BatchedPyEnvironment
from ..environments.cue_recall import CueRecall
from ..environments.py_environment import PyEnvironment
from .errors import JobError, blamed_on, one_line, suggestion


def load_environment(name: str, *, batch_size: int, seed: int, scope: str) -> PyEnvironment:
    """A batch of the named environment.

    Bindings such as `drivetrain.load.max_episode_steps` apply; `scope/` in front of one limits it
    to the environments loaded with that `scope`.
    """
    try:
        with gin.config_scope(scope), blamed_on(f"Cannot load the environment {name!r}"):
            if name == "cue_recall":
                return BatchedPyEnvironment([CueRecall(seed=seed + i) for i in range(batch_size)])
            return suite_gymnasium.load(name, batch_size=batch_size, seed=seed)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        hint = suggestion(name.rpartition(":")[2], gymnasium.registry)
        raise JobError(f"There is no environment {name!r}.{hint}") from error
    except (gymnasium.error.Error, ImportError) as error:
        raise JobError(f"Cannot load the environment {name!r}: {one_line(error)}") from error
