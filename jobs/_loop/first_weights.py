"""Starts a new run from what another has learned."""

import contextlib
from pathlib import Path
from typing import Any

from ..._runtime.registration import OwnBindings
from ...agents._parts import replay_part
from ...agents.agent import Agent, WarmStartAgent
from ...specs import Nest
from .._identity.stored_specs import StoredSpecs
from .._identity.wrapper_roles import require_trained_inside
from .._run_folder import checkpoints, kept_defaults
from .._run_folder.saved_run import SavedRun
from ..errors import JobError, one_line
from ..experience_source import HasSpecs


class FirstWeights:
    """Reads a run's newest checkpoint, the agent in its `best` folder, or one checkpoint's file.

    Attributes:
        statistics: What the wrappers that are part of its policy had learned.
        kept_defaults: The defaults that its weights depend on.
    """

    def __init__(self, source: str | Path) -> None:
        if not isinstance(source, str | Path):
            advice = "init_from must be the path of a run or a checkpoint"
            raise JobError(f"{advice}, got {source!r}.", "init_from")
        self._path = Path(source)
        self._checkpoint = self._load(replay=False)
        self.statistics = checkpoints.statistics_in(self._checkpoint)
        self.kept_defaults = kept_defaults.for_warm_start(self._checkpoint["kept_defaults"])
        state = self._checkpoint["agent"]
        if isinstance(state, dict) and (layers := state.get("offline_policy", {}).get("layers")):
            self.kept_defaults = kept_defaults.for_offline_policy(layers)

    def _load(self, *, replay: bool) -> Any:
        if self._path.is_file():
            return checkpoints.load_file(self._path, replay=replay)
        if self._path.name == checkpoints.BEST and not checkpoints.exist(self._path):
            return checkpoints.load(self._path.parent, "best", replay=replay)
        return checkpoints.load(self._path, "latest", replay=replay)

    def _specs(self) -> StoredSpecs | None:
        """An older run has none, unless its environment is one that can be built without trust."""
        if self._checkpoint["specs"] is not None:
            specs = StoredSpecs.from_data(self._checkpoint["specs"])
            return specs.without_mask() if self._checkpoint["adds_mask"] else specs
        for folder in filter(checkpoints.exist, (self._path, *self._path.resolve().parents[:2])):
            with (
                contextlib.suppress(JobError, OSError),
                OwnBindings(),
                SavedRun(folder, "latest", trust_code=False) as saved,
            ):
                return saved.specs
        return None

    def give_to(self, agent: Agent, env: HasSpecs, examined: dict[str, Nest]) -> None:
        """Loads the weights with `agent.init_from`, or else the whole state with `set_state`.

        Args:
            env: Has the specs from before the job added any action mask.
            examined: What `trial.examine` found in the environment.
        """
        subject = f"For init_from {self._path}, the environment"
        if specs := self._specs():
            specs.require_in(env, subject, "init_from")
        learners = self._checkpoint["identity"].get("learners")
        require_trained_inside(examined, learners, subject, "init_from")
        try:
            if isinstance(agent, WarmStartAgent):
                agent.init_from(self._checkpoint["agent"])
            else:
                replay_part.restore(agent, self._load(replay=True)["agent"])
        except (LookupError, TypeError, ValueError) as error:
            raise JobError(
                f"The agent in {self._path} does not fit this one. init_from needs the same kind "
                f"of agent or an offline one, and the same networks, observations and actions: "
                f"{one_line(error)}",
                "init_from",
            ) from error
