"""The training job."""

import contextlib
import functools
import gc
import shlex
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._runtime import check_flags, checked_count, checked_number, configurable, spawn_seeds
from ..agents.agent import Agent, AgentFactory
from ..environments._recovery.job_rows import Trained
from ..replay_buffers._storage.lending import lending
from ..specs import Nest
from ._gin import config_files, run_settings
from ._loop import assembly, sizes
from ._loop.environment_names import Wrapper, load_batch
from ._loop.evaluator import Evaluator
from ._loop.job_observers import JobObservers, Source, resolve
from ._loop.progress import Progress
from ._loop.stop_signals import Stopped, StopSignals
from ._loop.trainer import Trainer
from ._run_folder import checkpoints
from ._run_folder.run_folder import RunFolder
from .collector import Collector, PyCollector
from .errors import JobError, blamed_on
from .experience_source import ExperienceSource, Loader

__all__ = ["train"]


_WITHOUT_REPLAY = "The run goes on with empty replay, so not exactly: checkpoint_replay was False."


class _Plan(NamedTuple):
    """When things happen, in environment steps."""

    steps: int
    schedule_steps: int
    eval_interval: int
    log_interval: int


@configurable
def train(
    root_dir: str | Path,
    *,
    env: str = "CartPole-v1",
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
) -> dict[str, Any]:
    """Trains an agent, writes the run's files, and returns the contents of `result.json`.

    Args:
        root_dir: The run's folder. If it holds a run with the same settings, that run continues.
        env: The environment's name, as `--env` takes it, or `module:callable`.
        agent: Builds the agent; usually its class, as in `@drivetrain.PPOAgent`.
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
    """
    optional = {"schedule_steps": schedule_steps, "eval_interval": eval_interval}
    optional["log_interval"] = log_interval
    counts = {"steps": steps, "num_envs": num_envs, "unroll_length": unroll_length}
    counts |= {"eval_episodes": eval_episodes, "eval_max_episode_steps": eval_max_episode_steps}
    given = {name: value for name, value in optional.items() if value is not None}
    with blamed_on("drivetrain.train"):
        for name, value in (counts | given).items():
            checked_count(name, value)
        for name, value in ("seed", seed), ("num_workers", num_workers):
            checked_count(name, value, 0)
        sizes.check_counts(num_envs, num_workers, eval_episodes)
        check_flags(checkpoint_replay=checkpoint_replay)
        checked_number("checkpoint_seconds", checkpoint_seconds, 0, np.inf)
    sources = [resolve(some) for some in (observers, transition_observers, info_observers)]
    env_seed, agent_seed, global_seed, observer_seed = spawn_seeds(seed, 4)
    load = functools.partial(load_batch, env, env_wrappers, num_workers)
    assembly.seed_libraries(global_seed)

    with contextlib.ExitStack() as stack:
        start = time.perf_counter()
        source = (collector or PyCollector)(
            env, functools.partial(load, "collect"), num_envs, env_seed
        )
        stack.callback(source.env.close)
        sizes.check_unroll(unroll_length, source.env)
        learner = assembly.build_agent(agent, source.env, agent_seed)
        setup_seconds = time.perf_counter() - start
        eval_seed = env_seed + (source.env.batch_size or 1)  # The first that no training row has.
        eval_rows = min(num_envs, eval_episodes)
        evaluator = Evaluator(
            env, env_wrappers, num_workers, eval_rows, eval_seed, eval_max_episode_steps
        )
        evaluator.check()
        settings = run_settings.current({"env": env, "seed": seed, **counts, **optional})

        folder = stack.enter_context(RunFolder(Path(root_dir)))
        saved = checkpoints.load_newest(folder.path)
        plan = _Plan(steps, steps, -(-steps // 5), -(-steps // 100))._replace(**given)
        if saved is None:
            folder.require_unused()
        else:
            run_settings.require_same(saved["settings"], settings, folder.path)
            folder.require_log(saved["log_bytes"])
            plan = _continued(_Plan(**saved["plan"]), steps, schedule_steps, saved["env_steps"])
            if steps > max(saved["plan"]["steps"], plan.schedule_steps):
                _warn_of_ended_schedules(learner, plan.schedule_steps)
            if saved["env_steps"] >= steps and (result := folder.read_result()):
                print(f"{folder.path} has finished. A larger --steps would extend it.")
                return result

        with JobObservers(sources, learner.collect_policy, folder.path, observer_seed) as watching:
            with blamed_on("Cannot start collecting"):
                trainer = Trainer(source, learner, watching, unroll_length, setup_seconds)
            config_files.warn_of_idle_bindings()
            header = {"settings": settings, "plan": plan._asdict()}
            header["module_folders"] = [str(Path.cwd()), *config_files.module_folders]
            drops_replay = not checkpoint_replay and assembly.may_lack_replay(learner)
            save = functools.partial(_save, folder, trainer, header, drops_replay)
            if saved is None:
                save()  # Before any other file, so that a folder with files can always continue.
            else:
                with checkpoints.restoring(folder.path):
                    trainer.set_state(saved)
                lacks_replay = assembly.may_lack_replay(learner) and not saved["agent"]["replay"]
                if lacks_replay and trainer.env_steps:
                    warnings.warn(_WITHOUT_REPLAY, stacklevel=2)
                print(f"Continuing from step {trainer.env_steps:,}.", flush=True)
            folder.begin(run_settings.as_gin_file(), saved["log_bytes"] if saved else 0)
            del saved

            def score() -> dict[str, float]:
                trained = Trained.found_in(source.get_state())
                return evaluator.score(learner.policy, eval_episodes, trained)

            _loop(trainer, plan, folder, score, save, checkpoint_seconds, env)
        return folder.finish({"env": env, "seed": seed, "eval_episodes": eval_episodes})


def _continued(saved: _Plan, steps: int, schedule_steps: int | None, done: int) -> _Plan:
    """The plan of a run that goes on: the saved one, with what may change."""
    if steps < saved.steps and steps <= done:
        raise JobError(f"The run is at step {done:,} already, so it cannot end at {steps:,}.")
    return saved._replace(steps=steps, schedule_steps=schedule_steps or saved.schedule_steps)


def _warn_of_ended_schedules(agent: Agent, end: int) -> None:
    anneals = getattr(agent, "anneals", None)  # An agent from elsewhere may not say.
    if anneals is not False:
        rate = "the learning rate" if anneals else "an annealed learning rate"
        warnings.warn(
            f"Schedules still end at step {end:,}, and from there {rate} is 0. "
            "Bind drivetrain.train.schedule_steps to move their end.",
            stacklevel=2,
        )


def _loop(
    trainer: Trainer,
    plan: _Plan,
    folder: RunFolder,
    score: Callable[[], dict[str, float]],
    save: Callable[[], None],
    checkpoint_seconds: float,
    title: str,
) -> None:
    with StopSignals() as signals, Progress(title, plan.steps) as progress:
        saved_at = time.monotonic()
        while (before := trainer.env_steps) < plan.steps:
            trainer.advance(plan.schedule_steps)
            now = trainer.env_steps
            metrics = {}
            if now >= plan.steps or now // plan.eval_interval > before // plan.eval_interval:
                metrics = trainer.metrics() | score()
            elif now // plan.log_interval > before // plan.log_interval:
                metrics = trainer.metrics()
            if metrics:
                folder.log(metrics)
            progress.update(now, metrics)

            stop = signals.received
            if stop or now >= plan.steps or time.monotonic() - saved_at >= checkpoint_seconds:
                save()
                saved_at = time.monotonic()
            if stop and now < plan.steps:
                folder.draw_curve(title)
                root_dir = shlex.quote(str(folder.path))
                advice = f"To continue, run the same command with --root_dir {root_dir}"
                raise Stopped(f"Saved at step {now:,} on {stop.name}. {advice}", stop)


def _save(folder: RunFolder, trainer: Trainer, header: dict[str, Nest], drops_replay: bool) -> None:
    position = {"env_steps": trainer.env_steps, "log_bytes": folder.sync_log()}
    with _without_garbage_collection():
        with lending():  # No experience is collected until the file is written.
            state = trainer.get_state()
        if drops_replay:
            state["agent"]["replay"] = None
        checkpoints.save(folder.path, trainer.env_steps, header | position | state)
        del state


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A large batch's state is so many objects that collections would triple a save's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
