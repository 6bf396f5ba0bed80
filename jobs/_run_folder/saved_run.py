"""Opens the folder of a training run."""

import sys
from pathlib import Path

import gin

from ..._runtime.randomness import OwnGlobalGenerators, seed_global_generators
from ...agents.agent import Agent
from ...environments._recovery.job_rows import Trained
from ...environments.py_environment import PyEnvironment
from ...specs import Nest
from .._gin import config_files
from .._loop import assembly
from .._loop.evaluator import Evaluator
from ..errors import JobError, blamed_on
from ..train import train
from . import checkpoints, run_folder


class SavedRun:
    """Applies a run's gin config, and rebuilds its environment and its latest agent.

    Attributes:
        env_name: The environment that it trained on.
        env_steps: How far its newest checkpoint is.
        trained: What its wrappers had learned by then.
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
        self.trained = Trained.found_in(self._checkpoint["collector"])

    def evaluator(self, name: str | None, rows: int, seed: int) -> Evaluator:
        """One as the run had it, or for another environment."""
        settings = gin.get_bindings(train)
        wrappers, limit = (
            settings.get("env_wrappers", ()),
            settings.get("eval_max_episode_steps", assembly.MAX_EPISODE_STEPS),
        )
        return Evaluator(name or self.env_name, wrappers, 0, rows, seed, limit)

    def environment(self, name: str | None, rows: int, seed: int) -> PyEnvironment:
        """That evaluator's batch, with the statistics that the run's wrappers learned.

        The global generators are seeded too, since an environment may draw from them.
        """
        seed_global_generators(seed)
        return self.evaluator(name, rows, seed).load(self.trained)

    def agent(self, env: PyEnvironment, seed: int = 0) -> Agent:
        """The agent of the newest checkpoint. A `KerasPolicy` explores according to `seed`."""
        with OwnGlobalGenerators(0):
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
