"""Builds what a job runs: its environments, its data, its agent and what evaluates that."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any

from ..._runtime import tf_randomness
from ...agents._parts import replay_part
from ...agents.agent import Agent, DataAgent, GoalAgent, MaskingAgent, OfflineLearner
from ...specs import Nest
from .._data.dataset import Dataset
from .._data.goals import goal_functions_of
from .._data.offline_trainer import HeldOutLosses, OfflineTrainer
from .._gin import python_settings
from .._identity.identity import Identity
from .._identity.stored_specs import StoredSpecs
from .._identity.wrapper_roles import require_same_learners
from ..collector import PyCollector
from ..errors import JobError, blamed_on, require_members
from ..experience_source import ExperienceSource
from . import assembly, sizes
from .config import JobConfig, Role
from .environment_names import title_of
from .evaluator import Evaluator
from .first_weights import FirstWeights
from .job_batches import JobLoader, with_mask
from .job_observers import JobObservers
from .trainer import BaseTrainer, Trainer

_NEED_COLLECTING = "observers", "transition_observers", "info_observers", "overlap", "collector"


class Parts:
    """Building them shows any mistake before a file is made. `stack` closes them.

    Args:
        seeds: For the environments, the agent and the global generators.
        first: Where a new run's weights come from, if from another run.
        adds_mask: Whether a stored run has put a mask into its observations; `None` for a new run.

    Attributes:
        title: What messages and results call the task.
        examined: What `trial.examine` found in the environment.
        source: `None` without an environment. An offline agent's job never steps it.
    """

    def __init__(
        self,
        config: JobConfig,
        seeds: tuple[int, int, int],
        first: FirstWeights | None,
        adds_mask: bool | None,
        stack: contextlib.ExitStack,
    ) -> None:
        self._config, self._stack, self._is_new = config, stack, adds_mask is None
        self._env_seed, self._agent_seed, self._global_seed = seeds
        self.adds_mask, statistics = bool(adds_mask), first.statistics if first else None
        self.load = JobLoader(config.env, config.env_wrappers, config.num_workers, statistics)
        self._dataset = None if config.data is None else Dataset(config.data)
        self.title = str(config.data) if config.env is None else title_of(config.env)
        if self._is_new and callable(config.agent):
            assembly.require_seed(config.agent)
        tf_randomness.seed_libraries(self._global_seed)
        self.examined = {} if config.env is None else self._examine()
        self.graph_draws, start = tf_randomness.GraphDraws(), time.perf_counter()
        self.source: ExperienceSource | None = None
        if self._dataset is not None and config.env is None:
            self.specs = self._dataset.specs
            self.agent = self.build_agent()
        else:
            self._build_source_and_agent()
        self._check_kind_of_agent()
        self._seconds = time.perf_counter() - start

    def _examine(self) -> dict[str, Nest]:
        examined = self._without_faults(self.load.examine())
        if (eval_env := self._config.eval_env) is not None:
            title_of(eval_env, "eval_env")
            held_out = self._without_faults(dataclasses.replace(self.load, name=eval_env).examine())
            require_same_learners(examined, held_out)
            examined["held_out"] = dataclasses.asdict(Identity.of(held_out, [eval_env]))
        return examined

    def _without_faults(self, examined: dict[str, Nest]) -> dict[str, Nest]:
        if fault := examined.get("fault") or (self._is_new and examined.get("doubt")):
            raise JobError(fault)
        if examined.get("skips_infos") and "sum" in self._config.info_keys.values():
            raise JobError(
                "ActionRepeat passes on only the last of its steps' infos, so a sum would be too "
                "small. Keep a running total in the info, and log that as 'last'.",
                "info_keys",
            )
        return examined

    def _build_source_and_agent(self) -> None:
        masked = dataclasses.replace(self.load, wrappers=with_mask(self._config.env_wrappers))
        self.load = masked if self.adds_mask else self.load
        with contextlib.ExitStack() as built:
            self._build_once(built)
            wants_mask = isinstance(self.agent, MaskingAgent) and self.agent.wants_action_mask
            if self._is_new and wants_mask and self.examined.get("offers_mask"):
                built.close()
                self.load, self.adds_mask = masked, True
                tf_randomness.seed_libraries(self._global_seed)  # As for a job that continues this.
                self._build_once(built)
            self._stack.push(built.pop_all())

    def _build_once(self, stack: contextlib.ExitStack) -> None:
        config = self._config
        collector = config.collector or PyCollector
        source = self.source = collector(self.title, self.load, config.num_envs, self._env_seed)
        stack.callback(source.env.close)
        require_members(source, "an ExperienceSource", "prepare collect get_state set_state")
        sizes.check_unroll(config.unroll_length, source.env)
        self.agent = self.build_agent()
        self.specs = StoredSpecs.of(source.env)

    def build_agent(self) -> Agent:
        """A new agent, as the job's own was before it got any weights or data."""
        specs = self.source.env if self.source else self.specs
        return assembly.build_agent(self._config.agent, specs, self._agent_seed)

    @property
    def is_offline(self) -> bool:
        """Whether the agent learns from the data alone."""
        return isinstance(self.agent, OfflineLearner)

    def _check_kind_of_agent(self) -> None:
        config, name = self._config, type(self.agent).__name__
        if self.is_offline and self._dataset is None:
            raise JobError(f"{name} learns from a recording. Pass its folder as data or --data.")
        if self._dataset is not None and not isinstance(self.agent, DataAgent):
            advice = "Train a BCAgent or an IQLAgent on it, and start from that run with init_from."
            raise JobError(f"{name} cannot learn from data. {advice}", "data")
        if not (config.has_training_env or self.is_offline):
            advice = "Name one as env, or use BCAgent or IQLAgent, which learn from data alone."
            raise JobError(f"{name} needs an environment. {advice}", "data")
        unused = [*_NEED_COLLECTING, *("env_wrappers", "info_keys") * (config.env is None)]
        for setting in (x for x in unused if self.is_offline and getattr(config, x)):
            raise JobError(f"{setting} has no use, as this job steps no environment.", setting)

    def identity(self) -> Identity:
        """Call it before `prepare`, while the agent is as it was built."""
        given = self._config.with_role(Role.FIXED)
        parts = [*given, *python_settings.arguments_of(self.agent).values()]
        state = replay_part.state_without_replay(self.agent)
        identity = Identity.of(self.examined, parts, self.agent, state)
        return dataclasses.replace(identity, data=self._dataset.checksum if self._dataset else None)

    def prepare(self, first: FirstWeights | None) -> None:
        """Gives the agent its first weights, its goals and its data, and builds the evaluator."""
        start, config, agent = time.perf_counter(), self._config, self.agent
        if first:
            inner = self.specs.without_mask() if self.adds_mask else self.specs
            first.give_to(agent, inner, self.examined)
        if isinstance(agent, GoalAgent) and agent.wants_goal_functions and config.env is not None:
            agent.use_goal_functions(functools.partial(goal_functions_of, self.load, self._stack))
        held_out: Any = self._give_data(self._dataset, agent) if self._dataset else None
        self._seconds += time.perf_counter() - start
        self.evaluator: Evaluator | HeldOutLosses
        self.fresh_evaluator: Evaluator | None = None
        if self.source is None:
            self.evaluator = HeldOutLosses(agent, held_out)
        else:
            rows = self.source.env.batch_size or 1
            self.evaluator = Evaluator.of(config, self.load.wrappers, self._env_seed + rows)
            self.evaluator.check(self.specs)
            self.fresh_evaluator = self.evaluator.with_fresh_episodes(rows)

    def _give_data(self, dataset: Dataset, agent: Any) -> Any:
        """Returns the part that is held out, if any."""
        wrappers = [*self.examined.get("learners", ())]
        wrappers += [] if self.is_offline else self.examined.get("training_only", ())
        for name in wrappers:
            raise JobError(
                f"{name} would change the environment's steps and not the data's. Leave it out: "
                "the agents normalise both themselves.",
                "data",
            )
        misfit = dataset.specs.misfit_as_data_for(self.specs)
        lacks_mask = self.adds_mask and not dataset.specs.misfit_as_data_for(
            self.specs.without_mask()
        )
        if lacks_mask and not self.is_offline:
            advice = "Record it inside ActionMaskWrapper, or set the agent's use_action_mask=False."
            raise JobError(f"The environment has action masks, and the data none. {advice}", "data")
        if misfit and not lacks_mask:
            raise JobError(f"The data does not fit the environment: {misfit}.", "data")
        data, held_out = dataset.load(self.specs, holds_out=not self.source, adds_mask=lacks_mask)
        with blamed_on("Cannot learn from the data", "data"):
            agent.use_data(data)
        return held_out

    def trainer(self, observers: JobObservers) -> BaseTrainer:
        """Starts the episodes, unless the agent learns offline."""
        config, length = self._config, self._config.unroll_length
        if self.source is None or self.is_offline:
            return OfflineTrainer(self.agent, observers, length, self._seconds)
        overlap_with: Callable[[], Agent] | None = self.build_agent if config.overlap else None
        with blamed_on("Cannot start collecting"):
            return Trainer(
                self.source,
                self.agent,
                observers,
                length,
                self._seconds,
                config.info_keys,
                overlap_with,
            )
