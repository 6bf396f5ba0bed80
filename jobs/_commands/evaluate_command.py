"""Scores the policy that a training run left.

Usage: drivetrain evaluate RUN_DIR [FLAG]...
"""

from pathlib import Path
from typing import Any

import gin
import numpy as np
from absl.flags import DEFINE_bool, DEFINE_string, FlagValues

from ..._runtime import spawn_seeds
from ...specs import Array
from .._comparison import statistics
from .._loop.episode_statistics import summed
from .._loop.evaluator import missing_key
from .._run_folder.log_lines import describe_figures, figures_in
from .._run_folder.run_folder import to_json
from .._run_folder.saved_run import SavedRun
from ..errors import JobError, blamed_on
from . import console, video

_ROWS = 8


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    console.define_count(flags, "episodes", 100, "How many to play (100).", 1)
    console.define_count(flags, "seed", 0, "Fixes the episodes.", 0)
    console.define_run_flags(flags)
    DEFINE_string("env", None, "Another environment than the run's eval_env or env.", flags)
    console.define_info_keys(flags, "Figures to show, in place of the run's own.")
    DEFINE_bool("explore", False, "Use the run's collect policy, not the greedy.", flags)
    DEFINE_bool("json", False, "Print the metrics as JSON.", flags)
    DEFINE_string("video", None, "Also record an episode, to a .gif or .mp4 file.", flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Prints the mean return of a checkpoint's policy, with its uncertainty."""
    if len(arguments) != 1:
        raise JobError(f"evaluate takes one run's folder; got {arguments or 'none'}.")
    if flags.video:
        video.check_destination(Path(flags.video))
    console.announce(f"Evaluating {console.policy_of(arguments[0], flags)}", flags)
    with console.opened_run(arguments[0], flags) as saved:
        _evaluate(saved, flags)


def _evaluate(saved: SavedRun, flags: FlagValues) -> None:
    # Row i gets `seed + i`, so hash --seed to keep neighbouring values from sharing episodes.
    seed = spawn_seeds([flags.seed, 1], 1)[0] // 2
    saved.use_eval_env()
    if flags.info_keys:
        gin.bind_parameter("drivetrain.train.info_keys", flags.info_keys)
    evaluator = saved.evaluator(min(_ROWS, flags.episodes), seed)
    with saved.environment(evaluator) as env:
        policy = saved.agent(env, flags.seed).collect_policy if flags.explore else saved.policy(env)
        evaluation, scores = evaluator.play(env, policy, flags.episodes)
    for key in sorted((flags.info_keys or {}).keys() - evaluator.seen_keys):
        raise JobError(missing_key(key, evaluator.seen_keys))
    returns = summed(evaluation.returns, (flags.episodes,)).astype(np.float64)
    low, high = confidence_interval(returns)
    name = evaluator.name
    metrics: dict[str, Any] = {"env": name if isinstance(name, str) else saved.env_name}
    metrics |= {"env_steps": saved.env_steps, "episodes": flags.episodes, **scores}
    metrics |= {"ci95_low": low, "ci95_high": high}
    if flags.json:
        print(to_json(metrics))
    else:
        interval = f", 95% interval {low:,.5g} to {high:,.5g}" if flags.episodes > 1 else ""
        print(f"Mean return {returns.mean():,.5g} over {flags.episodes} episodes{interval}.")
        if figures := figures_in(scores, prefix=""):
            print(f"Its figures are {describe_figures(figures)}.")
        if capped := scores["capped_episodes"]:
            print(f"{capped} of them reached drivetrain.train.eval_max_episode_steps.")

    if flags.video:
        gin.bind_parameter("eval/drivetrain.load.render_mode", "rgb_array")
        with saved.environment(saved.evaluator(1, seed)) as env, blamed_on("Cannot record a video"):
            video.record_video(env, policy, Path(flags.video))


def confidence_interval(values: Array) -> tuple[float, float]:
    """The 95% bootstrap interval of the mean."""
    low, high = statistics.interval(values, np.mean)
    return float(low), float(high)
