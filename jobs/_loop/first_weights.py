"""Starts a new run from what another has learned."""

from pathlib import Path
from typing import Any

from .._run_folder import checkpoints
from ..errors import JobError, one_line


class FirstWeights:
    """Reads a run's newest checkpoint, the agent in its `best` folder, or one checkpoint's file.

    Attributes:
        statistics: What the wrappers that are part of its policy had learned.
    """

    def __init__(self, source: str | Path) -> None:
        if not isinstance(source, str | Path):
            advice = "init_from must be the path of a run or a checkpoint"
            raise JobError(f"{advice}, got {source!r}.", "init_from")
        self._path = Path(source)
        self._checkpoint = self._load(replay=False)
        self.statistics = checkpoints.statistics_in(self._checkpoint)

    def _load(self, *, replay: bool) -> Any:
        if self._path.is_file():
            return checkpoints.load_file(self._path, replay=replay)
        if self._path.name == checkpoints.BEST and not checkpoints.exist(self._path):
            return checkpoints.load(self._path.parent, "best", replay=replay)
        return checkpoints.load(self._path, "latest", replay=replay)

    def give_to(self, agent: Any) -> None:
        """Through its `init_from`; an agent without one takes the whole state."""
        try:
            if hasattr(agent, "init_from"):
                agent.init_from(self._checkpoint["agent"])
            else:
                agent.set_state(self._load(replay=True)["agent"])
        except (LookupError, TypeError, ValueError) as error:
            raise JobError(
                f"The agent in {self._path} does not fit this one. init_from needs the same kind "
                f"of agent, networks, observations and actions: {one_line(error)}",
                "init_from",
            ) from error
