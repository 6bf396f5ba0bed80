"""Records episodes of a random or a trained policy.

Usage: drivetrain collect ENV [FLAG]...        a random policy
       drivetrain collect RUN_DIR [FLAG]...    the policy that a training run left
"""

import contextlib
from pathlib import Path

from absl.flags import DEFINE_bool, DEFINE_multi_string, DEFINE_string, FlagValues

from ..._runtime.output import printable
from ...drivers.py_driver import PyDriver
from ...environments._adapt import adapt
from ...environments._core.random_play import RandomPlay
from ...environments._games.agent_rows import agent_rows_in
from ...environments._recovery.job_rows import hidden_row_maker, rows_of
from ...environments._recovery.layers import layers_of
from ...environments._recovery.scores import bypass_training_wrappers, is_training_only
from ...environments.py_environment import PyEnvironment
from ...environments.wrappers.observations import ObservationWrapper
from ...observers._plugins import Observer
from ...observers.py_metrics import AverageReturnMetric, EnvironmentSteps, NumberOfEpisodes
from ...policies.py_policy import PyPolicy
from ...recordings.recorder import Recorder
from ...specs import Nest
from ...specs._faults import ChoiceCheck
from .._gin import config_files
from .._identity.trial import HIDDEN
from .._loop import assembly, job_observers
from .._loop.episode_statistics import summed
from .._loop.job_batches import load_batch
from .._loop.progress import Progress
from .._run_folder import run_folder
from ..errors import JobError, blamed_on
from . import console


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    DEFINE_string("root_dir", None, "The recording's folder; by default in runs/.", flags)
    console.define_count(flags, "episodes", 100, "How many to record (100).", 1)
    console.define_count(flags, "seed", 0, "Fixes the recording.", 0)
    console.define_run_flags(flags)
    DEFINE_string("env", None, "Another environment than the run's own.", flags)
    DEFINE_bool("explore", False, "Use the run's collect policy, not the greedy.", flags)
    DEFINE_multi_string("observer", [], "A further observer. Repeatable.", flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Plays the episodes one after another, so that none is favoured for being short."""
    if len(arguments) != 1 and (arguments or not flags.env):
        raise JobError(f"collect takes one environment or run folder; got {arguments or 'none'}.")
    source = arguments[0] if arguments else flags.env
    root_dir = Path(flags.root_dir) if flags.root_dir else run_folder.fresh_path("recording")
    with contextlib.ExitStack() as stack:
        env, policy = _env_and_policy(source, flags, stack)
        with blamed_on("Cannot record"):
            recorder = Recorder(root_dir, policy.trajectory_spec, drop_partial=True)
        sources = [job_observers.resolve(flags.observer)]
        extra = stack.enter_context(
            job_observers.JobObservers(sources, policy, root_dir, flags.seed)
        )
        stack.enter_context(recorder)  # Enter it last: closing it makes the folder a recording.
        steps, episodes = EnvironmentSteps("steps"), NumberOfEpisodes("episodes")
        mean_return = AverageReturnMetric("return", buffer_size=float("inf"), batch_size=None)
        observers: list[Observer] = [recorder, steps, episodes, mean_return, *extra.lists[0]]
        if (check := ChoiceCheck(policy.time_step_spec.observation)).is_needed:
            env = _BoundsChecked(env, check)
        driver = PyDriver(
            env,
            policy,
            observers,
            transition_observers=None,
            info_observers=None,
            max_steps=None,
            max_episodes=1,
            end_episode_on_boundary=False,
        )
        position = env.reset(), ()
        with Progress(source, flags.episodes, "episodes") as progress:
            while episodes.result() < flags.episodes:
                position = driver.run(*position)
                progress.update(int(episodes.result()), {})
        for name, value in extra.metrics().items():
            print(f"{name}: {value:g}")
    print(
        f"Recorded {episodes.result():,} episodes, {steps.result():,} steps, with mean return "
        f"{summed(mean_return.result()):,.5g}, in {printable(str(root_dir))}"
    )


class _BoundsChecked(ObservationWrapper):
    """Keeps an observation that is out of its bounds from reaching the recording."""

    def __init__(self, env: PyEnvironment, check: ChoiceCheck) -> None:
        super().__init__(env)
        self._check = check

    def _convert(self, observation: Nest) -> Nest:
        self._check(observation)
        return observation


def _env_and_policy(
    source: str, flags: FlagValues, stack: contextlib.ExitStack
) -> tuple[PyEnvironment, PyPolicy]:
    is_run = Path(source).is_dir()
    player = console.policy_of(source, flags) if is_run else f"a random policy in {source}"
    console.announce(f"Recording {player}", flags)
    if is_run:
        saved = stack.enter_context(console.opened_run(source, flags))
        env = stack.enter_context(saved.environment(saved.evaluator(1, flags.seed)))
        return env, saved.agent(env, flags.seed).collect_policy if flags.explore else saved.policy(
            env
        )
    config_files.parse_flags(flags)
    if flags.explore or flags["checkpoint"].present or flags.env not in (None, source):
        raise JobError(
            f"--checkpoint, --explore and --env need a run's folder, and there is none at {source}."
        )
    try:
        env = stack.enter_context(
            load_batch(source, wrappers=(), num_workers=0, scope="collect", rows=1, seed=flags.seed)
        )
    except JobError as error:
        if "env" not in error.settings:
            raise
        raise JobError(f"{error} There is no run's folder of that name either.") from error
    _leave_out_training_wrappers(env)
    return assembly.with_time_limit(env, assembly.cap_for(env)), RandomPlay(env, flags.seed)


def _leave_out_training_wrappers(env: PyEnvironment) -> None:
    """Makes the rewards the task's own, as they are for a run's policy."""
    agents = agent_rows_in(env)
    for part in env, *rows_of(agents.games if agents else env):
        bypass_training_wrappers(layers_of(part))
    if make_row := hidden_row_maker(env):
        with adapt(make_row()) as row:
            for wrapper in filter(is_training_only, layers_of(row)):
                raise JobError(HIDDEN.format(type(wrapper).__name__))
