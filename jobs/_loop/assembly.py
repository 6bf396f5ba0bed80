"""Builds the parts of a job from its settings."""

import inspect
from typing import Any

from ..._runtime.keras_backend import require_tensorflow_backend
from ...agents.agent import Agent, AgentFactory
from ...environments._games.agent_rows import agent_rows_in
from ...environments.py_environment import PyEnvironment
from ...environments.wrappers import TimeLimit
from ...replay_buffers._storage.lending import lending
from ...specs import Nest
from ..errors import JobError, blamed_on, one_line, require_members
from ..experience_source import HasSpecs

MAX_EPISODE_STEPS = 10_000
"""Where jobs truncate an episode that they must play to its end, unless told otherwise."""


def build_agent(factory: AgentFactory | None, env: HasSpecs, seed: int) -> Agent:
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
            keywords: Any = {"seed": seed} if _takes_seed(factory) else {}
            agent: Agent = factory(*specs, **keywords)
    except MemoryError as error:
        raise JobError(f"Cannot build {name}: {one_line(error)}", "replay_capacity") from error
    require_members(agent, "an Agent", "policy collect_policy train get_state set_state")
    return agent


def _takes_seed(factory: AgentFactory) -> bool:
    """Whether an agent's callable can be given `seed=`."""
    parameters = inspect.signature(factory).parameters.values()
    return any(x.name == "seed" or x.kind is x.VAR_KEYWORD for x in parameters)


def require_seed(factory: AgentFactory) -> None:
    """Refuses to start a run that its seed would not fix."""
    if not _takes_seed(factory):
        raise JobError(
            "The agent's callable takes no seed, so the run could not be repeated. Write it as "
            "lambda *specs, seed: PPOAgent(*specs, seed=seed), or use functools.partial.",
            "agent",
        )


def state_without_replay(agent: Agent) -> Nest:
    """Its state, less any replay that it can be restored without. It may share memory."""
    with lending():
        state = agent.get_state()
    return state | {"replay": None} if may_lack_replay(agent) else state


def may_lack_replay(agent: Agent) -> bool:
    """Whether its state has a "replay" that it can be restored without, as DQN's and SAC's have."""
    from ...agents._parts.keras_agent import KerasAgent  # Not earlier: it loads TensorFlow.

    return isinstance(agent, KerasAgent) and hasattr(agent, "replay")


def with_time_limit(env: PyEnvironment, max_episode_steps: int) -> PyEnvironment:
    """The batch with a time limit, on each row if it can reset single ones, or on each game."""
    if rows := agent_rows_in(env):
        rows.games = TimeLimit(rows.games, max_episode_steps)
    return TimeLimit(env, max_episode_steps) if env.can_reset_rows else env
