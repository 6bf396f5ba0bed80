"""The training job."""

import contextlib
import functools
import importlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..agents.agent import Agent, AgentFactory
from ..agents.hyperparameters import check_counts
from ..drivers.evaluation import evaluate
from ..environments.adapt import try_seed
from ..environments.py_environment import PyEnvironment
from ..environments.wrappers import TimeLimit
from ..policies.py_policy import PyPolicy
from ..policies.quiet import silenced_stderr
from ..specs.configurable import configurable
from ..specs.randomness import spawn_seeds
from .config_files import operative_config
from .environment_names import Wrapper, load_batch
from .errors import JobError, blamed_on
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
    schedule_steps: int | None = None,
    eval_episodes: int = 20,
    eval_max_episode_steps: int = 10_000,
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
    if not callable(agent):
        raise JobError("Bind drivetrain.train.agent to an agent's class: @drivetrain.PPOAgent.")

    env_seed, agent_seed, global_seed = spawn_seeds(seed, 3)
    load = functools.partial(load_batch, env, env_wrappers, num_workers)
    _seed_libraries(global_seed)
    clock = _Stopwatch()
    with contextlib.ExitStack() as stack:
        with clock.running():
            collect_env = stack.enter_context(load("collect", num_envs, env_seed))
            learner = _build_agent(agent, collect_env, agent_seed)
            trainer = Trainer(collect_env, learner, unroll_length, schedule_steps)
        eval_seed = env_seed + (collect_env.batch_size or 1)  # The first that no training row has.
        eval_env = stack.enter_context(load("eval", min(num_envs, eval_episodes), eval_seed))
        if eval_env.can_reset_rows:
            eval_env = TimeLimit(eval_env, eval_max_episode_steps)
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

    draw_learning_curve(folder.read_log(), env, folder.path / CURVE)
    kept = {k: v for k, v in figures.items() if k.startswith(("env_steps", "eval_", "train_sec"))}
    result: dict[str, Any] = {"env": env, "seed": seed, "eval_episodes": eval_episodes, **kept}
    folder.write_result(result)
    print(
        f"Mean return {result['eval_mean_return']:,.1f} over {eval_episodes} episodes, after "
        f"{trainer.env_steps:,} steps and {clock.seconds:.1f} s. The run is in {folder.path}"
    )
    return result


def _seed_libraries(seed: int) -> None:
    """Seeds the global generators, which users' own layers and environments may draw from."""
    with silenced_stderr():
        keras = importlib.import_module("keras")
        keras.utils.set_random_seed(seed)


def _build_agent(factory: AgentFactory, env: PyEnvironment, seed: int) -> Agent:
    name = getattr(factory, "__name__", repr(factory))
    with blamed_on(f"Cannot build {name}"):
        agent = factory(env.time_step_spec(), env.action_spec(), seed=seed)
    members = "policy", "collect_policy", "train", "get_state", "set_state"
    if missing := [member for member in members if not hasattr(agent, member)]:
        raise JobError(f"{name} is not an Agent: it lacks {', '.join(missing)}.")
    return agent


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
