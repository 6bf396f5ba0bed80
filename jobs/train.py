"""The training job."""

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..agents.agent import AgentFactory
from ..agents.hyperparameters import check_counts
from ..drivers.evaluation import evaluate
from ..environments.adapt import try_seed
from ..environments.py_environment import PyEnvironment
from ..policies.py_policy import PyPolicy
from ..specs.configurable import configurable
from ..specs.randomness import spawn_seeds
from . import assembly, checkpoints
from .config_files import module_folders, operative_config
from .environment_names import Wrapper, load_batch
from .errors import blamed_on
from .job_observers import JobObservers, Source, resolve
from .learning_curve import draw_learning_curve
from .progress import Progress
from .run_folder import CURVE, RunFolder
from .trainer import Trainer, summed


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
    unroll_length: int = 128,
    observers: Sequence[Source] = (),
    transition_observers: Sequence[Source] = (),
    info_observers: Sequence[Source] = (),
    schedule_steps: int | None = None,
    eval_episodes: int = 20,
    eval_max_episode_steps: int = assembly.MAX_EPISODE_STEPS,
    eval_interval: int | None = None,
    log_interval: int | None = None,
) -> dict[str, Any]:
    """Trains an agent, writes the run's files, and returns the contents of `result.json`.

    Args:
        root_dir: The run's folder. It must not hold another run.
        env: The environment's name, in a form that `environment_names` lists.
        agent: Builds the agent; usually its class, as in `@drivetrain.PPOAgent`.
        steps: Training stops after the unroll that reaches this many environment steps.
        seed: Fixes the whole run.
        num_envs: B, the environments stepped together.
        num_workers: The processes that step them; 0 steps them in this one.
        env_wrappers: Applied to each environment in turn, as in `[@drivetrain.ActionRepeat]`.
        unroll_length: T, the steps that each takes between updates.
        observers: Observers of the training steps, things that make them, or their names.
        transition_observers: Likewise, for transitions.
        info_observers: Likewise, for the environment's infos.
        schedule_steps: Where the agent's schedules end; by default `steps`.
        eval_episodes: The episodes in each evaluation.
        eval_max_episode_steps: Cuts short evaluation episodes, which might otherwise never end.
        eval_interval: Steps between evaluations; by default a fifth of `steps`. There is always one
            at the end.
        log_interval: Steps between lines of the log; by default a hundredth of `steps`.
    """
    with blamed_on("drivetrain.train"):
        check_counts(steps=steps, num_envs=num_envs, unroll_length=unroll_length)
        schedule_steps = steps if schedule_steps is None else schedule_steps
        eval_interval = -(-steps // 5) if eval_interval is None else eval_interval
        log_interval = -(-steps // 100) if log_interval is None else log_interval
        check_counts(schedule_steps=schedule_steps, eval_episodes=eval_episodes)
        check_counts(eval_interval=eval_interval, log_interval=log_interval)
        check_counts(eval_max_episode_steps=eval_max_episode_steps)
        check_counts(0, seed=seed, num_workers=num_workers)
    sources = [resolve(some) for some in (observers, transition_observers, info_observers)]

    env_seed, agent_seed, global_seed, observer_seed = spawn_seeds(seed, 4)
    load = functools.partial(load_batch, env, env_wrappers, num_workers)
    assembly.seed_libraries(global_seed)
    clock = _Stopwatch()
    with contextlib.ExitStack() as stack:
        with clock.running():
            collect_env = stack.enter_context(load("collect", num_envs, env_seed))
            learner = assembly.build_agent(agent, collect_env, agent_seed)
            watching = JobObservers(sources, learner.collect_policy, Path(root_dir), observer_seed)
            stack.enter_context(watching)
            trainer = Trainer(collect_env, learner, watching, unroll_length, schedule_steps)
        eval_seed = env_seed + (collect_env.batch_size or 1)  # The first that no training row has.
        eval_env = stack.enter_context(load("eval", min(num_envs, eval_episodes), eval_seed))
        eval_env = assembly.with_an_end(eval_env, eval_max_episode_steps)
        folder = RunFolder(Path(root_dir), operative_config())
        stack.callback(folder.close)

        with Progress(env, steps) as progress:
            while (before := trainer.env_steps) < steps:
                with clock.running():
                    trainer.advance()
                now = trainer.env_steps
                evaluating = now >= steps or now // eval_interval > before // eval_interval
                figures = {}
                if evaluating or now // log_interval > before // log_interval:
                    figures = trainer.figures() | {"train_seconds": clock.seconds}
                    if evaluating:
                        figures |= _evaluate(eval_env, learner.policy, eval_episodes, eval_seed)
                    folder.log(figures)
                progress.update(now, figures)
        state = {"agent": learner.get_state(), "observers": watching.get_state()}
        checkpoints.save(
            folder.path, now, state | {"module_folders": [str(Path.cwd()), *module_folders]}
        )

    draw_learning_curve(folder.read_log(), env, folder.path / CURVE)
    kept = {k: v for k, v in figures.items() if k.startswith(("env_steps", "eval_", "train_sec"))}
    result: dict[str, Any] = {"env": env, "seed": seed, "eval_episodes": eval_episodes, **kept}
    folder.write_result(result)
    print(
        f"Mean return {result['eval_mean_return']:,.1f} over {eval_episodes} episodes, after "
        f"{trainer.env_steps:,} steps and {clock.seconds:.1f} s. The run is in {folder.path}"
    )
    return result


def _evaluate(env: PyEnvironment, policy: PyPolicy, episodes: int, seed: int) -> dict[str, float]:
    """Every evaluation starts from the same seeds, so that only the policy differs."""
    try_seed(env, seed)
    evaluation = evaluate(env, policy, episodes)
    returns = summed(evaluation.returns, (episodes,))
    return {
        "eval_mean_return": float(np.mean(returns, dtype=np.float64)),
        "eval_std_return": float(np.std(returns, dtype=np.float64)),
        "eval_mean_length": float(np.mean(evaluation.lengths)),
    }


class _Stopwatch:
    """Adds up the time spent inside `running`."""

    seconds = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start
