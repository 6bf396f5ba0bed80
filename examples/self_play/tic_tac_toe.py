"""PPO learns tic-tac-toe against a random player, and then against its own earlier snapshots.

python examples/self_play/tic_tac_toe.py FOLDER

It needs the pettingzoo extra and pygame. Run it again, and it continues where it stopped.
"""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path

from pettingzoo.classic import tictactoe_v3

from drivetrain import (
    MaskFromKey,
    Mlp,
    PPOAgent,
    PyEnvironment,
    PyPolicy,
    evaluate,
    load_run,
    train,
)
from drivetrain.environments import suite_pettingzoo

AGENT = functools.partial(
    PPOAgent,
    observation_and_action_constraint_splitter=MaskFromKey(),
    actor_torso=Mlp((128, 128), "relu"),
    critic_torso=Mlp((128, 128), "relu"),
    learning_rate=2e-3,
    anneal=True,
    epochs=4,
    minibatch_size=256,
    entropy_coefficient=0.03,
)


@functools.cache
def snapshot(run: str) -> PyPolicy:
    """The greedy policy that a run ended with."""
    return load_run(run, env=table, agent=AGENT).policy


def table(earlier: Sequence[str] = (), seed: int = 0) -> PyEnvironment:
    """A job's rows have consecutive seeds, so they take each seat against each opponent in turn."""
    opponents = [None, *map(snapshot, earlier)]  # None is the random player.
    opponent = opponents[seed // 2 % len(opponents)]
    return suite_pettingzoo.wrap_turn_based(tictactoe_v3.raw_env(), seed % 2, opponent, seed=seed)


def main(folder: Path, generations: int = 3, steps: int = 40_000, games: int = 1000) -> list[float]:
    """Returns the share of games that each generation wins as first player against random moves."""
    runs: list[str] = []
    wins = []
    for generation in range(generations):
        train(
            run := str(folder / f"generation_{generation}"),
            env=functools.partial(table, tuple(runs)),
            agent=AGENT,
            init_from=runs[-1] if runs else None,
            steps=steps,
            num_envs=24,
            unroll_length=32,
            eval_episodes=48,
            seed=generation,
        )
        runs.append(run)
        wins.append((evaluate(table(), snapshot(run), games).returns > 0).mean())
        print(f"Generation {generation} wins {wins[-1]:.1%} of {games} games against random moves.")
    return wins


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
