"""The training job."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._runtime import configurable, spawn_seeds
from .._runtime.output import printable
from .._runtime.registration import given_by_gin
from ..agents._parts import replay_part
from ..agents.agent import Agent, AgentFactory
from ..specs import Array, Nest
from ._gin import config_files, python_settings, run_settings
from ._identity.exactness import Exactness
from ._identity.identity import summary_of
from ._identity.stored_specs import StoredSpecs
from ._logging.job_log import JobLog, checked_loggers
from ._loop.config import TRAIN, JobConfig
from ._loop.environment_names import Maker, title_of
from ._loop.first_weights import FirstWeights
from ._loop.job import Job
from ._loop.job_batches import Wrapper
from ._loop.job_callbacks import Callback, JobCallbacks
from ._loop.job_observers import JobObservers, Source, refuse_return_metrics, resolve
from ._loop.parts import Parts
from ._loop.plan import Plan
from ._loop.stop_signals import Stopped
from ._run_folder import checkpoints
from ._run_folder.kept_defaults import DefaultsInForce
from ._run_folder.run_folder import RunFolder, read_result
from .errors import JobError
from .experience_source import ExperienceSource, Loader
from .loggers import Logger

__all__ = ["train"]


@configurable
def train(
    root_dir: str | Path,
    *,
    env: Maker | None = None,
    agent: AgentFactory | None = None,
    steps: int = 100_000,
    seed: int = 0,
    num_envs: int = 8,
    num_workers: int = 0,
    env_wrappers: Sequence[Wrapper] = (),
    collector: Callable[[str, Loader, int, int], ExperienceSource] | None = None,
    unroll_length: int = 128,
    observers: Sequence[Source] = (),
    transition_observers: Sequence[Source] = (),
    info_observers: Sequence[Source] = (),
    schedule_steps: int | None = None,
    eval_episodes: int = 20,
    eval_max_episode_steps: int | None = None,
    eval_interval: int | None = None,
    log_interval: int | None = None,
    checkpoint_seconds: float = 120,
    checkpoint_replay: bool = True,
    callbacks: Sequence[Callback] = (),
    init_from: str | Path | None = None,
    overlap: bool = False,
    allow_inexact_resume: bool = False,
    eval_env: Maker | None = None,
    info_keys: Sequence[str] | Mapping[str, str] = (),
    loggers: Sequence[Logger] = (),
    data: str | Path | None = None,
) -> dict[str, Any]:
    """Trains an agent, writes the run's files, and returns the contents of `result.json`.

    Args:
        root_dir: The run's folder. If it holds a run with the same settings, that run continues.
        env: The environment's name, as `--env` takes it, or a callable that builds one. By default
            it is CartPole-v1; but a job with `data` then has none.
        agent: Builds the agent; its class, a `functools.partial` of that, or any callable that
            takes the time step spec, the action spec and `seed=`.
        steps: Training stops after the unroll that reaches this many environment steps. For an
            offline agent, this and the intervals count gradient steps.
        seed: Fixes the whole run.
        num_envs: B, the environments stepped together.
        num_workers: The processes that step them; 0 steps them in this one.
        env_wrappers: Applied to each environment in turn, as in `[@drivetrain.ActionRepeat]`.
        collector: Builds the `ExperienceSource`; by default a `PyCollector`.
        unroll_length: T, the steps that each environment takes between updates.
        observers: Observers of the training steps, things that make them, or their names.
        transition_observers: Likewise, for transitions.
        info_observers: Likewise, for the environment's infos.
        schedule_steps: Where the agent's schedules end; by default the run's first `steps`.
        eval_episodes: The episodes in each evaluation.
        eval_max_episode_steps: Truncates evaluation episodes. By default they end at the
            environment's own time limit, or after 10,000 steps if it has none.
        eval_interval: Steps between evaluations; by default a fifth of the run's first `steps`.
            There is always one at the end.
        log_interval: Steps between lines of the log; by default a hundredth, likewise.
        checkpoint_seconds: The time between checkpoints. It has no effect on the results.
        checkpoint_replay: Whether checkpoints hold DQN's or SAC's replay. Without it they are
            small, but a run that continues starts with none, and so not exactly.
        callbacks: Each is called after an evaluation with that log line's dict. A true result
            ends the job as finished.
        init_from: A run, its `best` folder or a checkpoint's file. A new run starts from those
            weights and normalisers.
        overlap: Whether the next unroll is collected while the agent trains on the last. The
            collecting policy is then always one update old.
        allow_inexact_resume: Whether a stored run goes on although its code, its behaviour or its
            state differs. Its result then says that it is not exact.
        eval_env: Another environment for evaluation and for choosing the best agent, such as one
            on held-out data. It is named or built as `env` is, and gets the same `env_wrappers`.
        info_keys: Keys of the environment's info to log, each with "sum", "mean" or "last" for how
            an episode's steps give one figure. A list means "last". "is_success" needs no entry.
        loggers: Each gets the settings and every line of the log; see `loggers.Logger`.
        data: A recording's folder. `BCAgent` and `IQLAgent` learn from it alone, and DQN and SAC
            sample it beside their own experience.
    """
    config = JobConfig(
        env=env,
        agent=agent,
        steps=steps,
        seed=seed,
        num_envs=num_envs,
        num_workers=num_workers,
        env_wrappers=env_wrappers,
        collector=collector,
        unroll_length=unroll_length,
        observers=observers,
        transition_observers=transition_observers,
        info_observers=info_observers,
        schedule_steps=schedule_steps,
        eval_episodes=eval_episodes,
        eval_max_episode_steps=eval_max_episode_steps,
        eval_interval=eval_interval,
        log_interval=log_interval,
        checkpoint_seconds=checkpoint_seconds,
        checkpoint_replay=checkpoint_replay,
        callbacks=callbacks,
        init_from=init_from,
        overlap=overlap,
        allow_inexact_resume=allow_inexact_resume,
        eval_env=eval_env,
        info_keys=info_keys,
        loggers=loggers,
        data=data,
    )
    if sys.platform == "win32":
        raise JobError("Jobs need Linux or macOS, to lock a run's folder. On Windows, use WSL.")
    with contextlib.ExitStack() as stack:
        return _run(Path(root_dir), config, given_by_gin(TRAIN), stack)


def _run(
    path: Path, config: JobConfig, from_gin: Collection[str], stack: contextlib.ExitStack
) -> dict[str, Any]:
    """Builds the parts, so that a mistake shows before any file is made, and then runs the job."""
    callbacks, loggers = JobCallbacks(config.callbacks), checked_loggers(config.loggers)
    named = config.observers, config.transition_observers, config.info_observers
    observers = [resolve(some) for some in named]
    env_seed, agent_seed, global_seed, observer_seed = spawn_seeds(config.seed, 4)
    is_new = (stored := checkpoints.peek(path)) is None
    first = FirstWeights(config.init_from) if is_new and config.init_from is not None else None
    kept, adds_mask = first.kept_defaults if first else {}, None
    if stored is not None:
        kept, adds_mask = stored["kept_defaults"], stored["adds_mask"]
    del stored
    defaults = stack.enter_context(DefaultsInForce(kept))
    parts = Parts(config, (env_seed, agent_seed, global_seed), first, adds_mask, stack)
    if is_new and (unscored := parts.examined.get("training_only")):
        refuse_return_metrics(observers[0], unscored[0])
    defaults.drop_unused()
    agent, specs, identity, title = parts.agent, parts.specs, parts.identity(), parts.title
    parts.prepare(first)
    if is_new:
        config_files.refuse_namesake_bindings()
    passed, further = python_settings.of_job(config, from_gin, agent)
    settings = run_settings.current(config, passed, further)

    folder = stack.enter_context(RunFolder(path))
    exactness = Exactness(path, identity, is_lenient=config.allow_inexact_resume)
    plan, stopped_by, saved = Plan.of(config), None, checkpoints.load_newest(path)
    position = (saved["env_steps"], saved["log_bytes"]) if saved else (0, 0)
    log = stack.enter_context(JobLog(path, loggers, run_settings.for_loggers(settings), *position))
    if saved is None:
        folder.require_unused()
    else:
        run_settings.require_same(saved["settings"], settings, path)
        if saved["specs"] is not None:
            StoredSpecs.from_data(saved["specs"]).require_in(specs, f"For {path}, the environment")
        with checkpoints.restoring(path):
            exactness.check_task(
                saved, functools.partial(_rebuilt, agent, saved, parts.build_agent)
            )
        folder.require_log(saved["log_bytes"])
        before = Plan(**saved["plan"])
        plan = before.continued(config.steps, config.schedule_steps, saved["env_steps"], agent)
        if plan.steps <= before.steps and run_settings.have_same_callbacks(
            saved["settings"], settings
        ):
            stopped_by = saved["stopped_by"]
        if (stopped_by or saved["env_steps"] >= plan.steps) and (result := read_result(path)):
            print(f"{printable(str(path))} has finished. A larger --steps would extend it.")
            log.start_loggers()  # A tracker may lack lines.
            return result

    policy, resumes = agent.collect_policy, saved is not None
    with JobObservers(observers, policy, path, observer_seed, resumes=resumes) as watching:
        trainer = parts.trainer(watching)
        config_files.warn_of_idle_bindings()
        header = {
            "env_name": title,
            "settings": settings,
            "plan": plan._asdict(),
            "identity": dataclasses.asdict(identity),
            "specs": specs.as_data(),
            "policy_config": run_settings.as_gin_file([*passed, *further]) if further else None,
            "kept_defaults": dict(kept),
            "adds_mask": parts.adds_mask,
            "module_folders": _module_folders(),
        }
        job = Job(
            config=config,
            trainer=trainer,
            plan=plan,
            folder=folder,
            log=log,
            evaluator=parts.evaluator,
            callbacks=callbacks,
            header=header,
            exactness=exactness,
            foresee=functools.partial(exactness.foresee, load=parts.load, seed=env_seed),
            graph_draws=parts.graph_draws,
            stopped_by=stopped_by,
        )
        if saved is None:
            job.save()  # Before any other file, so that a folder with files can continue.
        else:
            job.restore(saved)
        folder.begin(run_settings.as_gin_file(passed))
        log.start_files()
        log.start_loggers()
        del saved, first
        stop = job.run(title)
    about = {
        "env": config.env and title,
        "seed": config.seed,
        "eval_episodes": config.eval_episodes,
    }
    about |= {} if config.eval_env is None else {"eval_env": title_of(config.eval_env)}
    about |= {"exact": not job.inexact_because, "inexact_because": job.inexact_because}
    result = folder.finish(title, about, job.measure_best(parts.fresh_evaluator), job.stopped_by)
    if stop:  # Raise although the run has finished, or a script would start its next run.
        raise Stopped(f"Stopped on {stop.name}, after {path} had finished.", stop)
    return result


def _rebuilt(agent: Agent, saved: Nest, build: Callable[[], Agent]) -> tuple[Array, Array]:
    """Summaries of the weights of the restored agent, and of one that is built after that."""
    replay_part.restore(agent, saved["agent"])
    restored, rebuilt = (summary_of(replay_part.state_without_replay(x)) for x in (agent, build()))
    return restored, rebuilt


def _module_folders() -> list[str]:
    """Where a later process finds the user's modules: beside the script, for one."""
    folders = Path.cwd(), Path(sys.path[0]).resolve(), *config_files.module_folders
    return list(dict.fromkeys(map(str, folders)))
