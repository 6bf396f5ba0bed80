"""Opens the folder of a training run."""

import sys
from pathlib import Path

import gin

from ...agents.agent import Agent
from ...environments.py_environment import PyEnvironment
from ...specs import Nest
from .._gin import config_files
from .._loop import assembly
from .._loop.environment_names import load_batch
from ..errors import JobError, blamed_on
from ..train import train
from . import checkpoints, run_folder


class SavedRun:
    """Applies a run's gin config, and rebuilds its environment and its latest agent.

    Attributes:
        env_name: The environment that it trained on.
        env_steps: How far its newest checkpoint is.
    """

    def __init__(self, root_dir: Path) -> None:
        self._root_dir = root_dir
        self._checkpoint: Nest = checkpoints.load_newest(root_dir, replay=False)
        if self._checkpoint is None:
            raise JobError(f"{root_dir} is not a run with a checkpoint.")
        sys.path.extend(self._checkpoint["module_folders"])
        config_files.parse([root_dir / run_folder.CONFIG], [])
        if not {"env", "agent"} <= gin.get_bindings(train, resolve_references=False).keys():
            raise JobError(
                f"{root_dir / run_folder.CONFIG} must bind drivetrain.train.env and .agent. "
                "Add them if the run was given them from Python."
            )
        self.env_name: str = gin.get_bindings(train)["env"]
        self.env_steps: int = self._checkpoint["env_steps"]

    def environment(self, name: str | None, rows: int, seed: int) -> PyEnvironment:
        """A batch as the run's evaluations had it, or of another environment."""
        settings = gin.get_bindings(train)
        wrappers = settings.get("env_wrappers", ())
        env = load_batch(name or self.env_name, wrappers, 0, "eval", rows, seed)
        return assembly.with_time_limit(env, settings["eval_max_episode_steps"])

    def agent(self, env: PyEnvironment, seed: int = 0) -> Agent:
        """The agent of the newest checkpoint. A `KerasPolicy` explores according to `seed`."""
        assembly.seed_libraries(0)
        agent = assembly.build_agent(gin.get_bindings(train)["agent"], env, seed)

        from ...policies.keras_policy import KerasPolicy  # Not earlier: it loads TensorFlow.

        state = self._checkpoint["agent"]
        if isinstance(state, dict) and "replay" in state and not assembly.may_lack_replay(agent):
            self._checkpoint = checkpoints.load_newest(self._root_dir)
        policy = agent.collect_policy
        stream = policy.get_state() if isinstance(policy, KerasPolicy) else None
        with blamed_on("The saved agent does not fit these observations and actions"):
            agent.set_state(self._checkpoint["agent"])
        if stream is not None:
            policy.set_state(stream)
        return agent
