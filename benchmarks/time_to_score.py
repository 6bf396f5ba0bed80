"""The seconds until an evaluation first reaches a score, for a bundled config and for SBX.

Times include building and compiling, and leave out imports, evaluation, checkpoints and the job's
checks. A score counts once it is confirmed on fresh episodes. Each run has a new process. Run
nothing beside it.
"""

import argparse
import functools
import inspect
import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from . import peers
from .report import markdown_table
from .runner import last_line_of

SCORES = {
    "sac_mujoco": {"HalfCheetah-v5": 6000, "Hopper-v5": 3000, "Walker2d-v5": 4000},
    "ppo_mujoco": {"Hopper-v5": 2500},
    "ppo_atari": {"ALE/Pong-v5": 15},
    "dqn_atari": {"ALE/Pong-v5": 15},
}
INTERVALS = {"sac_mujoco": 10_000, "ppo_mujoco": 20_000, "ppo_atari": 100_000, "dqn_atari": 100_000}
"""The steps between evaluations."""
EPISODES, CONFIRMING_EPISODES = 4, 16
Act = Callable[[np.ndarray], np.ndarray]


class Race(NamedTuple):
    """One run, which ends at the first evaluation that reaches `score` or `most_seconds`."""

    config: str
    task: str
    seed: int
    score: float
    most_seconds: float
    interval: int


class Judge:
    """Evaluates every contender on the same episodes, which no training plays.

    Its `outcome` has a `curve` of the steps, the seconds and the mean return at each evaluation.

    Args:
        make_envs: From a task and a number of rows to Gymnasium's vector environment.
    """

    def __init__(
        self, race: Race, make_envs: Callable[[str, int], Any] = gymnasium.make_vec
    ) -> None:
        self._race, self._next_seed = race, 10**6
        self._envs = functools.cache(functools.partial(make_envs, race.task))
        self.outcome: dict[str, Any] = {"seconds": math.inf, "steps": None, "curve": []}

    def _mean_return(self, act: Act, episodes: int) -> float:
        envs = self._envs(episodes)
        observations, _ = envs.reset(seed=self._next_seed)
        self._next_seed += episodes
        returns, is_playing = np.zeros(episodes), np.ones(episodes, bool)
        while is_playing.any():
            observations, rewards, terminated, truncated, _ = envs.step(act(observations))
            returns += rewards * is_playing
            is_playing &= ~(terminated | truncated)
        return float(returns.mean())

    def ends(self, act: Act, steps: int, seconds: float) -> bool:
        """Whether the run is over, as it has reached the score or used up its time."""
        score, mean = self._race.score, self._mean_return(act, EPISODES)
        self.outcome["curve"].append((steps, seconds, round(mean, 1)))
        if mean >= score:
            self.outcome["confirming"] = self._mean_return(act, CONFIRMING_EPISODES)
            if self.outcome["confirming"] >= score:
                self.outcome |= {"seconds": seconds, "steps": steps}
                return True
        return seconds >= self._race.most_seconds


def train_ours(race: Race, bindings: list[str]) -> Judge:
    from drivetrain._runtime.machine import prefer_onednn

    prefer_onednn()  # As `drivetrain train` does.
    import gin

    from drivetrain import configs, train
    from drivetrain.jobs._gin import config_files
    from drivetrain.trajectories import restart

    config_files.parse([configs.bundled()[race.config]], bindings)
    judge = Judge(race, _games) if race.task.startswith("ALE/") else Judge(race)
    make_agent, agents = gin.get_bindings(train)["agent"], []

    def build(*specs: Any, seed: int) -> Any:
        agents.append(make_agent(*specs, seed=seed))
        return agents[-1]

    def act(observations: np.ndarray) -> np.ndarray:
        return agents[0].policy.action(restart(observations, len(observations))).action

    def callback(line: dict[str, Any]) -> bool:
        return judge.ends(act, line["env_steps"], line["train_seconds"])

    unscored = {"eval_episodes": 1, "eval_max_episode_steps": 1, "eval_interval": race.interval}
    with tempfile.TemporaryDirectory() as folder:
        train(folder, env=race.task, agent=build, seed=race.seed, callbacks=[callback], **unscored)
    return judge


def _games(task: str, rows: int) -> Any:
    """Atari games with the frames that the config binds."""
    from drivetrain.environments.suite_gymnasium import load_atari, to_gymnasium

    return to_gymnasium(load_atari(task, batch_size=rows))


def _arguments(configurable: Any) -> dict[str, Any]:
    """What gin binds, and the defaults for the rest."""
    import gin

    parameters = inspect.signature(configurable).parameters
    return {name: x.default for name, x in parameters.items()} | gin.get_bindings(configurable)


def sbx_settings(config: str, bindings: list[str]) -> dict[str, Any]:
    """The settings of a SAC config, under SBX's names. The learning rate is its first and last."""
    from drivetrain import SACAgent, configs, train
    from drivetrain.jobs._gin import config_files

    config_files.parse([configs.bundled()[config]], bindings)
    job, sac = _arguments(train), _arguments(SACAgent)
    rate, steps = sac["learning_rate"], job["num_envs"] * job["unroll_length"]
    same = "gamma", "n_steps", "tau", "batch_size", "learning_starts"
    return {name: sac[name] for name in same} | {
        "learning_rate": [rate(0), rate(1)] if callable(rate) else [rate, rate],
        "num_envs": job["num_envs"],
        "train_freq": job["unroll_length"],
        "gradient_steps": sac["gradient_steps"] or round(sac["updates_per_step"] * steps),
        "policy_delay": sac["actor_delay"],
        "ent_coef": f"auto_{sac['initial_temperature']}",
        "policy_kwargs": {"net_arch": list(sac["hidden_sizes"])},
    }


def train_sbx(race: Race, settings: dict[str, Any] | None) -> Judge:
    """Without `settings`, SAC has the published ones: its defaults, after 10,000 random steps."""
    import sbx
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.utils import LinearSchedule
    from stable_baselines3.common.vec_env import VecNormalize

    judge, task, seed, start = Judge(race), race.task, race.seed, time.perf_counter()
    if settings is None:
        model = sbx.SAC("MlpPolicy", task, learning_starts=10_000, seed=seed)
    else:
        env = VecNormalize(make_vec_env(task, settings.pop("num_envs")))
        rate = LinearSchedule(*settings.pop("learning_rate"), end_fraction=1)
        model = sbx.SAC("MlpPolicy", env, rate, seed=seed, **settings)

    def act(observations: np.ndarray) -> np.ndarray:
        seen = observations if settings is None else env.normalize_obs(observations)
        return model.predict(seen, deterministic=True)[0]

    def goes_on(*_: Any) -> bool:
        nonlocal start
        if model.num_timesteps % race.interval >= model.n_envs:
            return True
        seconds = time.perf_counter() - start
        is_over = judge.ends(act, model.num_timesteps, seconds)
        start = time.perf_counter() - seconds
        return not is_over

    model.learn(1_000_000, goes_on)
    return judge


def run_here(contender: str, race: list[Any], settings: Any) -> None:
    train = train_sbx if contender == "sbx" else train_ours
    print(json.dumps(train(Race(*race), settings).outcome))


def run(contender: str, race: Race, settings: Any) -> dict[str, Any]:
    """The `Judge`'s outcome, from a new process. Our `settings` are gin bindings."""
    python = peers.SBX.install(peers.CACHE) if contender == "sbx" else sys.executable
    order = json.dumps([contender, race, settings])
    last = last_line_of(python, __spec__.name, "--run_here", order, one_thread=False)
    print(order, last, file=sys.stderr, flush=True)
    return json.loads(last)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.time_to_score", description=__doc__)
    add = parser.add_argument
    add("config", nargs="?", choices=SCORES, default="sac_mujoco")
    add("--task", action="append", help="may be repeated (default: all of the config's)")
    add("--seeds", type=int, nargs="+", default=range(5, 10), help="(default: 5 to 9)")
    add("--peer", action="store_true", help="add SBX: one seed as published, each with ours")
    add("--most_seconds", type=float, default=1800, help="when to give our run up (default: 1800)")
    add("--gin_param", action="append", default=[])
    add("--run_here", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run_here:
        run_here(*args.run_here)
        return
    scores = SCORES[args.config]
    if unknown := set(args.task or ()) - scores.keys():
        parser.error(f"{args.config} has no score for {min(unknown)}")
    if args.peer and args.config != "sac_mujoco":
        parser.error("only sac_mujoco has a peer")
    settings = sbx_settings(args.config, args.gin_param) if args.peer else None
    table = []
    for task in args.task or scores:
        race = Race(args.config, task, 0, scores[task], args.most_seconds, INTERVALS[args.config])
        races = [race._replace(seed=seed) for seed in args.seeds]
        if settings is None:
            table.append(_our_columns(race, [run("ours", x, args.gin_param) for x in races]))
        else:
            table.append(_row_against_sbx(races, args.gin_param, settings))
    print(markdown_table(table))


def _our_columns(race: Race, runs: list[dict[str, Any]]) -> dict[str, str]:
    times = [x["seconds"] for x in runs]
    return {
        "Task": race.task,
        "Score": f"{race.score:,}",
        "Median seconds": _text(statistics.median(times)),
        "Each seed": "; ".join(map(_text, times)),
    }


def _row_against_sbx(
    races: list[Race], bindings: list[str], settings: dict[str, Any]
) -> dict[str, str]:
    """Runs ours and SBX with our `settings` in each race, and SBX as published in the first."""

    def limited(race: Race, our_seconds: float) -> Race:
        return race._replace(most_seconds=10 * min(our_seconds, race.most_seconds))

    runs, equal = [], []
    for race in races:  # The two take turns, so that a slow spell falls on both.
        runs.append(run("ours", race, bindings))
        equal.append(run("sbx", limited(race, runs[-1]["seconds"]), settings))
    ours = statistics.median(x["seconds"] for x in runs)
    published = run("sbx", limited(races[0], ours), None)
    speed = statistics.median(map(_speed_ratio, runs, equal))
    return _our_columns(races[0], runs) | {
        "Sooner than SBX as published": _ratio([published], ours),
        "Sooner than SBX with our settings": _ratio(equal, ours),
        "Steps a second over SBX with our settings": f"{speed:.1f}×",
    }


def _speed_ratio(ours: dict[str, Any], theirs: dict[str, Any]) -> float:
    """Their seconds over ours, for the steps of the shorter run."""
    curves = [np.transpose(run["curve"]) for run in (ours, theirs)]
    shared = min(steps[-1] for steps, _, _ in curves)
    our_time, their_time = (np.interp(shared, steps, seconds) for steps, seconds, _ in curves)
    return float(their_time / our_time)


def _ratio(theirs: list[dict[str, Any]], ours: float) -> str:
    """Their median time over ours. A run that ended short of the score gives a lower bound."""
    if math.isinf(ours):
        return ""
    spent = statistics.median(run["curve"][-1][1] for run in theirs)
    if spent >= 10 * ours:
        return "more than 10×"
    is_exact = spent == statistics.median(x["seconds"] for x in theirs)
    return f"{'' if is_exact else 'more than '}{spent / ours:.1f}×"


def _text(seconds: float) -> str:
    return f"{seconds:,.0f}" if math.isfinite(seconds) else "never"


if __name__ == "__main__":
    main()
