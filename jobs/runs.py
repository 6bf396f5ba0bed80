"""Opens a training run from Python."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._runtime import check_flags, checked_count, configurable
from .._runtime.registration import OwnBindings
from ..agents.agent import Agent, AgentFactory
from ..environments.py_environment import PyEnvironment
from ..policies.py_policy import PyPolicy
from ..specs import Nest
from . import train  # noqa: F401 - It registers what a run's config binds.
from ._loop.job_batches import Wrapper, load_batch, load_one
from ._run_folder import run_folder
from ._run_folder.predictor import Predictor
from ._run_folder.saved_run import MissingCodeError, SavedRun

__all__ = ["Run", "load_run"]


class Run:
    """A training run, as `load_run` gives it. Its policy and agent are built on first use.

    Attributes:
        metrics: A dict for each line of the log.
        result: The contents of `result.json`; `None` if the run has not finished.
        env_steps: How many steps the agent had trained on.
    """

    def __init__(self, root_dir: Path, saved: SavedRun) -> None:
        self._bindings, self._saved = OwnBindings(), saved
        self.env_steps = saved.env_steps
        self.metrics = run_folder.read_log(root_dir)
        self.result = run_folder.read_result(root_dir)

    @functools.cached_property
    def agent(self) -> Agent:
        """The agent. DQN's and SAC's replay is empty."""
        with self._bindings, self._saved as saved:
            return saved.agent(saved.specs)

    @functools.cached_property
    def policy(self) -> PyPolicy:
        """The greedy policy, ready to act."""
        with contextlib.suppress(MissingCodeError):
            return self.agent.policy
        with self._bindings, self._saved as saved:
            return saved.policy(saved.specs)

    def predict(
        self, observation: Nest, state: Nest = None, *, action_mask: Nest = None
    ) -> tuple[Nest, Nest]:
        """The greedy action, and the state for the next call, which is `None` if it has no memory.

        Args:
            observation: One, or a batch along a first axis, as the wrapped environment gives it.
            state: From the previous call in this episode; `None` starts an episode.
            action_mask: Required if training took a mask from the info or from `action_masks()`.
        """
        return self._predictor(observation, state, action_mask)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.policy, takes_mask=self._saved.adds_mask)

    def make_env(self, *, batch_size: int | None = None, seed: int = 0) -> PyEnvironment:
        """A new environment with the run's wrappers and what they learned, or a batch of them.

        A run whose `env` gives only batches, such as Atari, gives a batch.
        """
        seed, statistics = checked_count("seed", seed, 0), self._saved.statistics
        with self._bindings, self._saved as saved, saved.building_environment() as (env, wrappers):
            if batch_size is None:
                return saved.checked(load_one(env, wrappers, seed, statistics))
            rows = checked_count("batch_size", batch_size)
            return saved.checked(
                load_batch(
                    env,
                    wrappers,
                    num_workers=0,
                    scope="eval",
                    rows=rows,
                    seed=seed,
                    statistics=statistics,
                )
            )


@configurable
def load_run(
    root_dir: str | Path,
    checkpoint: str | int = "latest",
    *,
    trust_code: bool = False,
    env: str | Callable[..., Any] | None = None,
    agent: AgentFactory | None = None,
    env_wrappers: Sequence[Wrapper] | None = None,
) -> Run:
    """Opens a run. Its settings leave this process's gin bindings and `sys.path` as they are.

    Args:
        root_dir: The run's folder.
        checkpoint: "latest", "best" or a kept checkpoint's step count.
        trust_code: Whether to import and call what the run names beyond Drivetrain and the
            simulators of its extras. That can do whatever a script can.
        env: Replaces the run's own `env`, in any form that `train` takes. So do `agent` and
            `env_wrappers`. They are needed for what cannot be imported, such as a lambda.
    """
    given = {"env": env, "agent": agent, "env_wrappers": env_wrappers}
    check_flags(trust_code=trust_code)
    path = Path(root_dir).absolute()
    return Run(path, SavedRun(path, checkpoint, trust_code=trust_code, **given))
