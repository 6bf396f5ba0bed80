"""Opens the folder of a training run."""

import ast
import contextlib
import copy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gin

from ..._runtime import checked_count
from ..._runtime.randomness import OwnGlobalGenerators, seed_global_generators
from ..._runtime.registration import BINDINGS, entries, parameters_of
from ...agents.agent import Agent
from ...environments.py_environment import PyEnvironment
from ...specs import Nest
from .._gin import config_files
from .._gin.run_settings import TRAIN
from .._loop import assembly
from .._loop.evaluator import Evaluator
from ..errors import JobError, blamed_on, one_line
from ..imported import NotImportableError
from ..train import train
from . import checkpoints, run_folder


class SavedRun:
    """Applies a run's gin config, and rebuilds its environment and its agent.

    Args:
        checkpoint: "latest", "best" or a step count.
        given: Arguments of `train` that take the place of the run's own.

    Attributes:
        env_steps: How far the checkpoint is.
        trained: What its wrappers had learned by then.
    """

    def __init__(self, root_dir: Path, checkpoint: str | int = "latest", **given: Any) -> None:
        self._root_dir, self._choice, self._given = root_dir, checkpoint, given
        self._checkpoint: Nest = checkpoints.load(root_dir, checkpoint, replay=False)
        sys.path += [x for x in self._checkpoint["module_folders"] if x not in sys.path]
        try:
            config_files.parse([root_dir / run_folder.CONFIG], [])
        except JobError as error:
            if "No configurable matching" in str(error):
                error.add_note("If a script of yours defines it, do that before load_run.")
            raise
        self.env_steps: int = self._checkpoint["env_steps"]
        self.trained = checkpoints.trained_in(self._checkpoint)

    @property
    def env_name(self) -> str:
        """The environment that it trained on."""
        name = self._checkpoint.get("env_name")  # Format 1 has it only among the settings.
        return str(name or ast.literal_eval(self._checkpoint["settings"]["used"][f"{TRAIN}.env"]))

    def setting(self, name: str) -> Any:
        """An argument of `train`. No other is built, since another may be beyond import."""
        if name in self._given:
            return self._given[name]
        bound = gin.get_bindings(train, resolve_references=False)
        default = self.env_name if name == "env" else parameters_of(TRAIN)[name].default
        with self._saying_what_to_pass(name):
            if (value := copy.deepcopy(bound.get(name, default))) is None:
                raise NotImportableError("the run did not record it.")
        return value

    @contextlib.contextmanager
    def _saying_what_to_pass(self, name: str) -> Iterator[None]:
        try:
            yield
        except NotImportableError as error:
            flag = "--env module:name" if name == "env" else "--gin_param"
            raise JobError(
                f"{self._root_dir} was given its {name} from Python, and {one_line(error)} "
                f"Pass what train was given, as in load_run(root_dir, {name}=...), or name it to "
                f"the command with {flag}."
            ) from None

    def evaluator(self, name: str | None, rows: int, seed: int) -> Evaluator:
        """One as the run had it, or for another environment."""
        env, wrappers = name or self.setting("env"), self.setting("env_wrappers")
        with blamed_on(TRAIN):
            limit = checked_count("eval_max_episode_steps", self.setting("eval_max_episode_steps"))
        return Evaluator(env, wrappers, 0, rows, seed, limit)

    def environment(self, name: str | None, rows: int, seed: int) -> PyEnvironment:
        """That evaluator's batch, with the statistics that the run's wrappers learned.

        The global generators are seeded too, since an environment may draw from them.
        """
        seed_global_generators(seed)
        return self.evaluator(name, rows, seed).load(self.trained)

    def agent(self, env: PyEnvironment, seed: int = 0) -> Agent:
        """The agent of the checkpoint. A `KerasPolicy` explores according to `seed`."""
        if "agent" in self._given:
            _drop_what_cannot_be_imported()
        factory = self.setting("agent")
        with OwnGlobalGenerators(0), self._saying_what_to_pass("agent"):
            assembly.seed_libraries(0)
            agent = assembly.build_agent(factory, env, seed)

        from ...policies.keras_policy import KerasPolicy  # Not earlier: it loads TensorFlow.

        state = self._checkpoint["agent"]
        if isinstance(state, dict) and "replay" in state and not assembly.may_lack_replay(agent):
            self._checkpoint = checkpoints.load(self._root_dir, self._choice)
        policy = agent.collect_policy
        stream = policy.get_state() if isinstance(policy, KerasPolicy) else None
        with blamed_on("The saved agent does not fit these observations and actions"):
            agent.set_state(self._checkpoint["agent"])
        if stream is not None:
            policy.set_state(stream)
        return agent


def _drop_what_cannot_be_imported() -> None:
    """Gin builds a bound argument even where the caller passes another."""
    for scope, selector, name, value in entries(BINDINGS):
        names = {reference.config_key[1] for reference in gin.config.iterate_references(value)}
        if selector not in (TRAIN, "drivetrain.imported") and "drivetrain.imported" in names:
            try:
                copy.deepcopy(value)
            except NotImportableError:
                del BINDINGS[scope, selector][name]
