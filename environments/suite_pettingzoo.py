"""Games of several agents: PettingZoo's, and teams in Gymnasium's or the old Gym's style."""

import functools
from collections.abc import Callable
from typing import Any

from .._runtime import checked_count
from .._runtime.randomness import spawn_seeds
from .._runtime.registration import configurable, configurable_as
from ._games.agent_rows import AgentRows
from ._games.game import Game
from ._games.old_gym import OldGymGame
from ._games.seat import Seat
from ._gymnasium.teams import refuse_supersuit_vector
from ._recovery.resumable import ResumableEnvironment
from .batched_py_environment import BatchedPyEnvironment
from .parallel_py_environment import ParallelPyEnvironment
from .py_environment import PyEnvironment

__all__ = ["batch", "batch_games", "wrap", "wrap_game", "wrap_turn_based"]


@configurable_as("wrap_game")
def wrap(
    parallel_env: Any,
    *,
    seed: int | None = None,
    agent_index: bool = False,
    observe_state: bool = False,
) -> AgentRows:
    """A batch with one row for each of `possible_agents`, in that order.

    A row waits at FIRST while its agent is not playing, and all start anew when the game is over.

    Args:
        parallel_env: A `ParallelEnv`, a Gymnasium environment with `Tuple` spaces that have an
            entry for each agent, or an old Gym environment with a list or dict of dones.
        seed: For its first reset.
        agent_index: Whether each observation has its agent's position, under "agent_index".
        observe_state: Whether each has the game's global `state()`, under "state".
    """
    refuse_supersuit_vector(parallel_env)
    if hasattr(parallel_env, "agent_iter"):
        raise TypeError(
            "This game is turn-based. Build it with its module's parallel_env(), or play one seat "
            "of it with suite_pettingzoo.wrap_turn_based."
        )
    if not hasattr(parallel_env, "observation_space"):
        raise TypeError(f"Expected a game of several agents, got {type(parallel_env).__name__}.")
    env = parallel_env if callable(parallel_env.observation_space) else OldGymGame(parallel_env)
    game = Game(env, seed, agent_index=agent_index, observe_state=observe_state)
    return AgentRows(game, game.spaces)


@configurable_as("batch_games")
def batch(
    make: Callable[[], Any], num_games: int, *, num_workers: int = 0, seed: int | None = None
) -> AgentRows:
    """Several games as one batch, game by game, which `snapshot` and `restore` can continue.

    Args:
        make: Builds one game: what `wrap` takes, or what it gives.
        num_games: The batch has this many times the rows of one.
        num_workers: The processes that step them; 0 steps them in this one.
        seed: Game g gets `seed + g`.
    """
    num_games = checked_count("num_games", num_games)
    num_workers = min(checked_count("num_workers", num_workers, 0), num_games)
    if not callable(make):
        raise TypeError(f"make must be a function that builds a game, got {type(make).__name__}.")
    first = spawn_seeds(None, 1)[0] if seed is None else checked_count("seed", seed, 0)
    makers = [functools.partial(_resumable_game, make, first + game) for game in range(num_games)]
    if not num_workers:
        games: list[Any] = [maker() for maker in makers]
        return AgentRows(BatchedPyEnvironment(games), games[0].spaces)
    with makers[0]() as game:
        spaces = game.spaces
    return AgentRows(ParallelPyEnvironment(makers, num_workers=num_workers), spaces)


def _resumable_game(make: Callable[[], Any], seed: int) -> Any:
    made = make()
    game = (made if isinstance(made, AgentRows) else wrap(made)).games
    return ResumableEnvironment(game, seed)


@configurable
def wrap_turn_based(
    aec_env: Any, seat: Any, opponent: Any = None, *, seed: int | None = None
) -> PyEnvironment:
    """One seat of a turn-based game, as a single environment.

    Each step pays all that the seat has earned since its last turn, the loss at the end included.

    Args:
        aec_env: An `AECEnv`.
        seat: One of its `possible_agents`, or a position among them.
        opponent: A `PyPolicy` for all other seats, with a state for each; by default they play
            random legal moves. The result's attribute `opponent` may be set between games.
        seed: For the game and the random moves.
    """
    if not hasattr(aec_env, "agent_iter"):
        kind = type(aec_env).__name__
        raise TypeError(f"Expected a turn-based game, from its module's env(); got {kind}.")
    return Seat(aec_env, seat, opponent, seed)


wrap_game, batch_games = wrap, batch  # Their names in gin files and in `drivetrain`.
