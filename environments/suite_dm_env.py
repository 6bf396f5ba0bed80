"""dm_env's environments as ours, and ours as dm_env's; loaders for bsuite and dm_control."""

from typing import Any

import dm_env

from .._runtime import configurable, import_optional
from ._core.pass_through import as_py_environment
from ._dm_env.adapter import DmEnvironment
from ._dm_env.export import ExportedDmEnv
from ._gymnasium.envpool import is_envpool
from .py_environment import PyEnvironment

__all__ = ["load_bsuite", "load_dm_control", "to_dm_env", "wrap"]


def wrap(env: Any) -> PyEnvironment:
    """Adapts a dm_env environment. Closing the result closes it."""
    if is_envpool(env):
        raise TypeError(
            "EnvPool's dm API reports a time limit as a termination. "
            "Use suite_gymnasium.wrap(envpool.make_gymnasium(...))."
        )
    needed = ("reset", "step", "observation_spec", "action_spec")
    if missing := [name for name in needed if not hasattr(env, name)]:
        raise TypeError(
            f"Expected a dm_env.Environment, got {type(env).__name__}, "
            f"which has no {' or '.join(missing)}."
        )
    return DmEnvironment(env)


def to_dm_env(env: PyEnvironment) -> dm_env.Environment:
    """An unbatched environment of ours as a `dm_env.Environment`. Closing the result closes it."""
    env = as_py_environment(env)
    if env.batched:
        raise ValueError(f"dm_env has no batches, and this environment has {env.batch_size} rows.")
    return ExportedDmEnv(env)


@configurable
def load_bsuite(bsuite_id: str, *, seed: int | None = None) -> PyEnvironment:
    """Builds a bsuite environment.

    Args:
        bsuite_id: An experiment and a setting, such as "cartpole/0".
        seed: Seeds the episodes. What the id fixes, such as a bandit's best arm, stays as it is.
    """
    bsuite = import_optional("bsuite.bsuite", "bsuite")
    settings = bsuite.sweep.SETTINGS
    experiment = bsuite_id.partition("/")[0]
    if bsuite_id not in settings:
        ids = [known for known in settings if known.startswith(f"{experiment}/")]
        experiments = ", ".join(bsuite.EXPERIMENT_NAME_TO_ENVIRONMENT)
        hint = f"{ids[0]} to {ids[-1]}" if ids else f"NAME/0, where NAME is one of {experiments}"
        raise ValueError(f"bsuite has no id {bsuite_id!r}. Try {hint}.")
    return DmEnvironment(bsuite.load(experiment, settings[bsuite_id]), seed)


@configurable
def load_dm_control(domain: str, task: str, *, seed: int | None = None) -> PyEnvironment:
    """Builds a task of the dm_control suite, such as "cartpole", "swingup"."""
    suite = import_optional("dm_control.suite", "dm_control")
    tasks = suite.TASKS_BY_DOMAIN
    if domain not in tasks:
        raise ValueError(f"dm_control has no domain {domain!r}. It has {', '.join(tasks)}.")
    if task not in tasks[domain]:
        raise ValueError(f"{domain} has no task {task!r}. It has {', '.join(tasks[domain])}.")
    # The lqr tasks draw their model while they are built.
    model_seed = None if seed is None else seed % 2**32
    return DmEnvironment(suite.load(domain, task, task_kwargs={"random": model_seed}), seed)
