"""Learning from recordings and from hindsight: the tables of docs/benchmarks.md.

Each run has one thread. Finished runs in the folder are not repeated.
"""

import argparse
import functools
import json
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from . import peers, raw_tasks
from .defaults import mean_return, rule_score
from .report import markdown_table
from .runner import last_line_of

SEEDS, UPDATES = range(3), 50_000
INVENTORY = "benchmarks.raw_tasks:Inventory"
# SAC's first 120,000 steps, from its first falls to hopping for a few hundred steps.
PLAY = {"train.num_envs": 16, "train.unroll_length": 16, "Mlp.hidden_sizes": (128, 128)}
PLAY |= {"SACAgent.updates_per_step": 0.25, "SACAgent.n_steps": 3, "SACAgent.tau": 0.01}
PLAY |= {"SACAgent.initial_temperature": 0.02, "SACAgent.learning_starts": 5000}
Row = tuple[str, list[float]]


class Runs:
    """Trains through the command line, and reads the logs."""

    def __init__(self, folder: Path, jobs: int) -> None:
        self.folder, self._jobs = folder, jobs
        (folder / "bare.gin").write_text("import drivetrain.jobs.train\n")

    def one(self, name: str, config: str, bindings: dict[str, Any], seed: int) -> list[Any]:
        """`bindings` may hold `{seed}`. A config that is an agent's name has just its defaults."""
        root_dir, texts = self.folder / name / str(seed), []
        if config.endswith("Agent"):
            texts = [f"import drivetrain.agents.{config[:-5].lower()}", f"train.agent=@{config}"]
            config = str(self.folder / "bare.gin")
        texts += [f"{x}={y!r}".replace("{seed}", str(seed)) for x, y in bindings.items()]
        flags = [f"--root_dir={root_dir}", f"--seed={seed}", *(f"--gin_param={x}" for x in texts)]
        if not (root_dir / "result.json").exists():
            command = sys.executable, "drivetrain", "train", config, *flags
            print(last_line_of(*command, one_thread=True), file=sys.stderr, flush=True)
        lines = map(json.loads, (root_dir / "metrics.jsonl").read_text().splitlines())
        return [line for line in lines if "eval_mean_return" in line]

    def __call__(self, name: str, config: str, bindings: dict[str, Any]) -> list[list[Any]]:
        """Each seed's evaluations."""
        with ThreadPoolExecutor(self._jobs) as pool:
            return list(pool.map(functools.partial(self.one, name, config, bindings), SEEDS))


def finals(logs: list[list[Any]], name: str = "eval_mean_return") -> list[float]:
    return [log[-1][name] for log in logs]


def hopper_data(runs: Runs) -> Path:
    job = {"train.env": "Hopper-v5", "train.steps": 120_000, "train.observers": ["recorder"]}
    runs.one("play", "sac_pendulum", PLAY | job, 0)
    return runs.folder / "play" / "0" / "recording"


def hopper(runs: Runs) -> Iterator[Row]:
    from drivetrain import Recording

    data = hopper_data(runs)
    yield "Hopper: the recording", [Recording(data).episode_batch().returns.mean()]
    job = {"train.env": "Hopper-v5", "train.data": str(data), "train.steps": UPDATES}
    job |= {"train.eval_episodes": 50, "train.eval_interval": UPDATES}
    yield "Hopper: BC", finals(runs("bc", "BCAgent", job))
    yield "Hopper: IQL", finals(logs := runs("iql", "iql_mujoco", job))
    yield "Hopper: IQL's updates a second", [UPDATES / x for x in finals(logs, "train_seconds")]


def d3rlpy(runs: Runs) -> Iterator[Row]:
    from drivetrain import Recording

    if not (result := runs.folder / "d3rlpy.json").exists():
        episodes = list(Recording(hopper_data(runs)).rlds_episodes())
        ends = [(np.arange(x.length) == x.length - 1, x.is_terminal[-1]) for x in episodes]
        np.savez(
            arrays := runs.folder / "hopper.npz",
            observations=np.concatenate([x.observation[:-1] for x in episodes], dtype=np.float32),
            actions=np.concatenate([x.action[:-1] for x in episodes]),
            rewards=np.concatenate([x.reward[:-1] for x in episodes]),
            terminals=np.concatenate([is_last & is_terminal for is_last, is_terminal in ends]),
            timeouts=np.concatenate([is_last & ~is_terminal for is_last, is_terminal in ends]),
        )
        command = peers.D3RLPY.install(peers.CACHE), __spec__.name, "--peer_on", arrays
        result.write_text(last_line_of(*command, one_thread=True))
    score, rate = json.loads(result.read_text())
    yield "Hopper: d3rlpy's IQL", [score]
    yield "Hopper: d3rlpy's updates a second", [rate]


def train_d3rlpy(arrays: Path) -> None:
    """With the settings of its own reproduction of the paper."""
    import d3rlpy

    d3rlpy.seed(0)
    schedule = d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=UPDATES)
    learner = d3rlpy.algos.IQLConfig(
        actor_optim_factory=d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=schedule),
        batch_size=256,
        weight_temp=3.0,
        expectile=0.7,
        reward_scaler=d3rlpy.preprocessing.ReturnBasedRewardScaler(multiplier=1000.0),
    ).create()
    dataset, start = d3rlpy.dataset.MDPDataset(**np.load(arrays)), time.perf_counter()
    silent = d3rlpy.logging.NoopAdapterFactory()
    learner.fit(dataset, UPDATES, UPDATES, logger_adapter=silent, show_progress=False)
    rate = UPDATES / (time.perf_counter() - start)
    score = mean_return(gymnasium.make("Hopper-v5"), lambda x: learner.predict(x[None])[0])
    print(json.dumps([score, rate]))


def log_the_rule(folder: Path, episodes: int = 200) -> None:
    from drivetrain import recordings

    env, rows = raw_tasks.Inventory(), []
    for seed in range(episodes):
        (observation, _), is_over = env.reset(seed=seed), False
        while not is_over:
            action = np.clip([env.rule()], 0, 1000)
            reached, reward, _, is_over, _ = env.step(action)
            rows.append((observation, action, reward, is_over, reached))
            observation = reached
    seen, actions, rewards, truncated, led_to = zip(*rows, strict=True)
    seen, led_to = ({key: np.array([x[key] for x in y]) for key in y[0]} for y in (seen, led_to))
    spaces = {"action_spec": env.action_space, "observation_spec": env.observation_space}
    recordings.from_arrays(folder, seen, actions, rewards, None, truncated, led_to, **spaces)


def inventory(runs: Runs) -> Iterator[Row]:
    if not (data := runs.folder / "rule").exists():
        log_the_rule(data)
    yield "Inventory: the rule", [rule := rule_score("Inventory")]
    job = {"train.env": INVENTORY, "train.eval_episodes": 100}
    with_data = {"train.data": str(data)}
    yield "Inventory: BC", finals(runs("clone", "BCAgent", job | with_data | {"train.steps": 5000}))
    tuning = {"train.init_from": f"{runs.folder}/clone/{{seed}}", "train.eval_interval": 2000}
    for agent, steps in ("PPO", 100_000), ("SAC", 40_000):
        logs = runs(f"{agent}_tuned", f"{agent}Agent", job | tuning | {"train.steps": steps})
        lowest = [min(line["eval_mean_return"] for line in log) for log in logs]
        yield f"Inventory: {agent} from the clone, at its lowest", lowest
        yield f"Inventory: {agent} from the clone, at {steps:,} steps", finals(logs)
    job |= {"train.steps": 20_000, "train.eval_interval": 1000}
    for name, more in ("without", {}), ("with", with_data):
        logs = runs(f"sac_{name}_data", "SACAgent", job | more)
        reached = [[x["env_steps"] for x in log if x["eval_mean_return"] >= rule] for log in logs]
        title = f"Inventory: SAC's steps to the rule's score, {name} the log"
        yield title, [min(steps, default=np.inf) for steps in reached]


def goals(runs: Runs) -> Iterator[Row]:
    success = functools.partial(finals, name="eval_success_rate")
    yield "15 bits: DQN's success", success(runs("bits", "dqn_bit_flip", {}))
    plain = runs("bits_plain", "dqn_bit_flip", {"DQNAgent.hindsight": None})
    yield "15 bits: without hindsight", success(plain)
    maze = runs("maze", "sac_point_maze", {})
    yield "PointMaze_UMaze: SAC's success", finals(maze, "eval_info_success")


def parking(runs: Runs) -> Iterator[Row]:
    yield "Parking: SAC's success", finals(runs("parking", "sac_parking", {}), "eval_success_rate")


PARTS = {part.__name__: part for part in (hopper, d3rlpy, inventory, goals, parking)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.from_logs", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--folder", type=Path, default=Path("runs/from_logs"))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time (default: 1)")
    parser.add_argument("--peer_on", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer_on:
        train_d3rlpy(args.peer_on)
        return
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)!r}")
    args.folder.mkdir(parents=True, exist_ok=True)
    runs, table = Runs(args.folder.resolve(), args.jobs), []
    for title, values in (row for name in args.parts or PARTS for row in PARTS[name](runs)):
        median, *each = (f"{x:,.{2 * (x <= 1)}f}" for x in (statistics.median(values), *values))
        seeds = "; ".join(each) if len(each) > 1 else ""
        table.append({"What": title, "Median": median, "Each seed": seeds})
    print(markdown_table(table))


if __name__ == "__main__":
    main()
