"""Opens a training run from Python."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._runtime import checked_count, configurable
from .._runtime.randomness import OwnGlobalGenerators
from .._runtime.registration import OwnBindings
from ..agents.agent import AgentFactory
from ..environments.py_environment import PyEnvironment
from ._loop.job_batches import Wrapper, load_batch, load_one
from ._run_folder import run_folder
from ._run_folder.saved_run import SavedRun

__all__ = ["Run", "load_run"]


class Run:
    """A training run, as `load_run` gives it.

    Attributes:
        policy: The greedy policy, ready to act.
        agent: The agent. DQN's and SAC's replay is empty.
        metrics: A dict for each line of the log.
        result: The contents of `result.json`; `None` if the run has not finished.
        env_steps: How many steps the agent had trained on.
    """

    def __init__(self, root_dir: Path, checkpoint: str | int, given: dict[str, Any]) -> None:
        self._bindings = OwnBindings()
        with self._bindings, OwnGlobalGenerators(0):
            self._saved = SavedRun(root_dir, checkpoint, **given)
            with self._saved.environment(None, 1, 0) as env:
                self.agent = self._saved.agent(env)
        self.policy = self.agent.policy
        self.env_steps = self._saved.env_steps
        self.metrics = run_folder.read_log(root_dir)
        self.result = run_folder.read_result(root_dir)

    def make_env(self, *, batch_size: int | None = None, seed: int = 0) -> PyEnvironment:
        """A new environment with the run's wrappers and what they learned, or a batch of them.

        A run whose `env` gives only batches, such as Atari, gives a batch.
        """
        seed, trained = checked_count("seed", seed, 0), self._saved.trained
        with self._bindings:
            env, wrappers = self._saved.setting("env"), self._saved.setting("env_wrappers")
            if batch_size is None:
                return load_one(env, wrappers, seed, trained)
            rows = checked_count("batch_size", batch_size)
            return load_batch(env, wrappers, 0, "eval", rows, seed, trained)


@configurable
def load_run(
    root_dir: str | Path,
    checkpoint: str | int = "latest",
    *,
    env: str | Callable[..., Any] | None = None,
    agent: AgentFactory | None = None,
    env_wrappers: Sequence[Wrapper] | None = None,
) -> Run:
    """Rebuilds a run's agent. The run's settings leave this process's gin bindings as they are.

    It imports the modules that the run names, so open only runs that you trust.

    Args:
        root_dir: The run's folder.
        checkpoint: "latest", "best" or a kept checkpoint's step count.
        env: Takes the place of the run's own, as `train` takes it. So do `agent` and
            `env_wrappers`. They are needed for what cannot be imported, such as a lambda.
    """
    given = {"env": env, "agent": agent, "env_wrappers": env_wrappers}
    return Run(Path(root_dir), checkpoint, {name: x for name, x in given.items() if x is not None})
