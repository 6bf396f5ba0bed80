"""The training job."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime import check_flags, checked_count, checked_number, configurable, spawn_seeds
from .._runtime.machine import onednn_setting
from .._runtime.registration import given_by_gin
from ..agents.agent import AgentFactory
from ._gin import config_files, python_settings, run_settings
from ._loop import assembly, sizes
from ._loop.environment_names import Maker, title_of
from ._loop.evaluator import Evaluator
from ._loop.first_weights import FirstWeights
from ._loop.job import Job
from ._loop.job_batches import JobLoader, Wrapper
from ._loop.job_callbacks import Callback, JobCallbacks
from ._loop.job_observers import JobObservers, Source, resolve
from ._loop.plan import Plan
from ._loop.stop_signals import Stopped
from ._loop.trainer import Trainer
from ._run_folder import checkpoints
from ._run_folder.run_folder import RunFolder, read_log, read_result
from .collector import Collector, PyCollector
from .errors import blamed_on
from .experience_source import ExperienceSource, Loader

__all__ = ["train"]

_COUNTS = "steps", "num_envs", "unroll_length", "eval_episodes", "eval_max_episode_steps"
_INTERVALS = "schedule_steps", "eval_interval", "log_interval"


@configurable
def train(
    root_dir: str | Path,
    *,
    env: Maker = "CartPole-v1",
    agent: AgentFactory | None = None,
    steps: int = 100_000,
    seed: int = 0,
    num_envs: int = 8,
    num_workers: int = 0,
    env_wrappers: Sequence[Wrapper] = (),
    collector: Callable[[str, Loader, int, int], ExperienceSource | Collector] | None = None,
    unroll_length: int = 128,
    observers: Sequence[Source] = (),
    transition_observers: Sequence[Source] = (),
    info_observers: Sequence[Source] = (),
    schedule_steps: int | None = None,
    eval_episodes: int = 20,
    eval_max_episode_steps: int = assembly.MAX_EPISODE_STEPS,
    eval_interval: int | None = None,
    log_interval: int | None = None,
    checkpoint_seconds: float = 120,
    checkpoint_replay: bool = True,
    callbacks: Sequence[Callback] = (),
    init_from: str | Path | None = None,
    overlap: bool = False,
) -> dict[str, Any]:
    """Trains an agent, writes the run's files, and returns the contents of `result.json`.

    Args:
        root_dir: The run's folder. If it holds a run with the same settings, that run continues.
        env: The environment's name, as `--env` takes it, or a callable that builds one.
        agent: Builds the agent; its class, a `functools.partial` of that, or any callable that
            takes the time step spec, the action spec and `seed=`.
        steps: Training stops after the unroll that reaches this many environment steps.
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
        eval_max_episode_steps: Truncates evaluation episodes, which might otherwise never end.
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
    """
    arguments = dict(locals())
    counts = _checked_counts(arguments)
    steps, seed, num_envs = counts["steps"], counts["seed"], counts["num_envs"]
    episodes, num_workers = counts["eval_episodes"], counts["num_workers"]
    title, path, answering = title_of(env), Path(root_dir), JobCallbacks(callbacks)
    arguments |= counts | {"init_from": init_from and str(init_from)}
    for name in "root_dir", *given_by_gin(run_settings.TRAIN):
        arguments.pop(name, None)
    sources = [resolve(some) for some in (observers, transition_observers, info_observers)]
    env_seed, agent_seed, global_seed, observer_seed = spawn_seeds(seed, 4)
    first = None if init_from is None or checkpoints.exist(path) else FirstWeights(init_from)
    load = JobLoader(env, env_wrappers, num_workers, first.trained if first else None)
    assembly.seed_libraries(global_seed)

    with contextlib.ExitStack() as stack:
        start = time.perf_counter()
        source = (collector or PyCollector)(title, load, num_envs, env_seed)
        stack.callback(source.env.close)
        sizes.check_unroll(counts["unroll_length"], source.env)
        build_agent = functools.partial(assembly.build_agent, agent, source.env, agent_seed)
        learner = build_agent()
        if first:
            first.give_to(learner)
        seconds = time.perf_counter() - start
        eval_seed = env_seed + (source.env.batch_size or 1)  # The first that no training row has.
        rows, limit = min(num_envs, episodes), counts["eval_max_episode_steps"]
        evaluator = Evaluator(env, env_wrappers, num_workers, rows, eval_seed, limit)
        evaluator.check()
        passed, further = python_settings.of_job(arguments, learner)
        plain = counts | ({"env": env} if isinstance(env, str) else {})
        settings = run_settings.current(plain, passed, further)

        folder = stack.enter_context(RunFolder(path))
        plan, stopped_by = Plan.of(steps, **{name: counts[name] for name in _INTERVALS}), None
        if (saved := checkpoints.load_newest(path)) is None:
            folder.require_unused()
        else:
            run_settings.require_same(saved["settings"], settings, path)
            folder.require_log(saved["log_bytes"])
            before = Plan(**saved["plan"])
            plan = before.continued(steps, counts["schedule_steps"], saved["env_steps"], learner)
            same_end = run_settings.have_same_callbacks(saved["settings"], settings)
            stopped_by = saved.get("stopped_by") if same_end and steps <= before.steps else None
            if (stopped_by or saved["env_steps"] >= steps) and (result := read_result(path)):
                print(f"{path} has finished. A larger --steps would extend it.")
                return result

        with JobObservers(sources, learner.collect_policy, path, observer_seed) as watching:
            with blamed_on("Cannot start collecting"):
                length, overlap_with = counts["unroll_length"], build_agent if overlap else None
                trainer = Trainer(source, learner, watching, length, seconds, overlap_with)
            config_files.warn_of_idle_bindings()
            header = {"settings": settings, "plan": plan._asdict(), "env_name": title}
            header |= {"module_folders": _module_folders(), "onednn": onednn_setting()}
            job = Job(
                trainer=trainer,
                plan=plan,
                folder=folder,
                score=lambda trained: evaluator.score(learner.policy, episodes, trained),
                callbacks=answering,
                header=header,
                checkpoint_seconds=checkpoint_seconds,
                checkpoint_replay=checkpoint_replay,
                stopped_by=stopped_by,
            )
            if saved is None:
                job.save()  # Before any other file, so that a folder with files can continue.
            else:
                job.restore(saved)
            folder.begin(run_settings.as_gin_file(passed), saved["log_bytes"] if saved else 0)
            del saved, first
            stop = job.run(title)
        about = {"env": title, "seed": seed, "eval_episodes": episodes}
        result = folder.finish(about, checkpoints.best_line(path, read_log(path)), job.stopped_by)
        if stop:  # Or else a script would go on to its next run.
            raise Stopped(f"Stopped on {stop.name}, after {path} had finished.", stop)
        return result


def _checked_counts(arguments: dict[str, Any]) -> dict[str, Any]:
    """Checks the plain arguments, and returns the counts among them as integers."""
    with blamed_on(run_settings.TRAIN):
        counts: dict[str, Any] = {name: checked_count(name, arguments[name]) for name in _COUNTS}
        counts |= {x: checked_count(x, arguments[x], 0) for x in ("seed", "num_workers")}
        for name in _INTERVALS:
            counts[name] = None if arguments[name] is None else checked_count(name, arguments[name])
        sizes.check_counts(counts["num_envs"], counts["num_workers"], counts["eval_episodes"])
        check_flags(checkpoint_replay=arguments["checkpoint_replay"], overlap=arguments["overlap"])
        checked_number("checkpoint_seconds", arguments["checkpoint_seconds"], 0, np.inf)
    return counts


def _module_folders() -> list[str]:
    """Where a later process finds the user's modules: beside the script, for one."""
    folders = Path.cwd(), Path(sys.path[0]).resolve(), *config_files.module_folders
    return list(dict.fromkeys(map(str, folders)))
