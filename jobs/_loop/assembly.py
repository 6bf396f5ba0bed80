"""Builds the parts of a job from its settings."""

import importlib
import inspect
import warnings
from typing import Any

from ..._runtime.keras_backend import require_tensorflow_backend
from ..._runtime.quiet import without_native_notices
from ...agents.agent import Agent, AgentFactory
from ...environments._games.agent_rows import agent_rows_in
from ...environments.py_environment import PyEnvironment
from ...environments.wrappers import TimeLimit
from ..errors import JobError, blamed_on, one_line, require_members
from ..experience_source import Batch

MAX_EPISODE_STEPS = 10_000
"""Where jobs truncate an episode that they must play to its end, unless told otherwise."""


def seed_libraries(seed: int) -> None:
    """Seeds the global generators, which users' own layers and environments may draw from."""
    with without_native_notices():
        importlib.import_module("keras").utils.set_random_seed(seed)


def build_agent(factory: AgentFactory | None, env: Batch, seed: int) -> Agent:
    """Calls `factory` for `env`, and checks that the result is an agent."""
    if not callable(factory):
        raise JobError(
            "Bind drivetrain.train.agent to an agent's class, such as @drivetrain.PPOAgent. "
            "From Python, pass agent=PPOAgent, or a functools.partial of it."
        )
    named = getattr(factory, "func", factory)
    name = getattr(named, "__name__", repr(named))
    try:
        with blamed_on(f"Cannot build {name}", "agent"):
            if getattr(named, "__module__", "").startswith("drivetrain.agents."):
                require_tensorflow_backend()
            specs = env.time_step_spec(), env.action_spec()
            agent: Agent = factory(*specs, **_seed_for(factory, seed))
    except MemoryError as error:
        raise JobError(f"Cannot build {name}: {one_line(error)}", "replay_capacity") from error
    require_members(agent, "an Agent", "policy collect_policy train get_state set_state")
    return agent


def _seed_for(factory: AgentFactory, seed: int) -> dict[str, Any]:
    parameters = inspect.signature(factory).parameters.values()
    if any(x.name == "seed" or x.kind is x.VAR_KEYWORD for x in parameters):
        return {"seed": seed}
    warnings.warn(
        "The agent's callable takes no seed, so train's seed does not fix the agent. Write it as "
        "lambda *specs, seed: PPOAgent(*specs, seed=seed), or use functools.partial.",
        stacklevel=1,
    )
    return {}


def may_lack_replay(agent: Agent) -> bool:
    """Whether its state has a "replay" that it can be restored without, as DQN's and SAC's have."""
    from ...agents._parts.keras_agent import KerasAgent  # Not earlier: it loads TensorFlow.

    return isinstance(agent, KerasAgent) and hasattr(agent, "replay")


def with_time_limit(env: PyEnvironment, max_episode_steps: int) -> PyEnvironment:
    """The batch with a time limit, on each row if it can reset single ones, or on each game."""
    if rows := agent_rows_in(env):
        rows.games = TimeLimit(rows.games, max_episode_steps)
    return TimeLimit(env, max_episode_steps) if env.can_reset_rows else env
