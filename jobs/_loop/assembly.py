"""Builds the parts of a job from its settings."""

import inspect
from typing import Any

from ..._runtime import machine
from ...agents.agent import Agent, AgentFactory
from ...environments._adapt import adapt
from ...environments._games.agent_rows import agent_rows_in
from ...environments._recovery.job_rows import hidden_row_maker, stacks_of
from ...environments._recovery.layers import has_time_limit
from ...environments._recovery.scores import is_training_only
from ...environments.py_environment import PyEnvironment
from ...environments.wrappers import TimeLimit
from ...environments.wrappers._whole_batch_limit import WholeBatchLimit
from ..errors import JobError, blamed_on, one_line, require_members, suggestion
from ..experience_source import HasSpecs

MAX_EPISODE_STEPS = 10_000
"""Where jobs truncate an episode that they must play to its end, if it has no limit of its own."""


def build_agent(factory: AgentFactory | None, env: HasSpecs, seed: int) -> Agent:
    """Calls `factory` for `env`, and checks that the result is an agent."""
    if not callable(factory):
        raise JobError(
            "Bind drivetrain.train.agent to an agent's class, such as @drivetrain.PPOAgent. "
            "From Python, pass agent=PPOAgent, or a functools.partial of it."
        )
    machine.let_gpu_memory_grow()
    named = getattr(factory, "func", factory)
    name = getattr(named, "__name__", repr(named))
    try:
        with blamed_on(f"Cannot build {name}", "agent"):
            specs = env.time_step_spec(), env.action_spec()
            keywords: Any = {"seed": seed} if _takes_seed(factory) else {}
            agent: Agent = factory(*specs, **keywords)
    except MemoryError as error:
        raise JobError(f"Cannot build {name}: {one_line(error)}", "replay_capacity") from error
    require_members(agent, "an Agent", "policy collect_policy train get_state set_state")
    return agent


def _takes_seed(factory: AgentFactory) -> bool:
    """Whether an agent's callable can be given `seed=`. It refuses a misspelt keyword."""
    function = getattr(factory, "func", factory)
    parameters = inspect.signature(function).parameters
    if any(x.kind is x.VAR_KEYWORD for x in parameters.values()):
        return True
    for wrong in sorted(getattr(factory, "keywords", {}).keys() - parameters.keys()):
        name = getattr(function, "__name__", "The agent")
        raise JobError(f"{name} has no argument {wrong!r}.{suggestion(wrong, parameters)}", "agent")
    return "seed" in parameters


def require_seed(factory: AgentFactory) -> None:
    """Refuses to start a run that its seed would not fix."""
    if not _takes_seed(factory):
        raise JobError(
            "The agent's callable takes no seed, so the run could not be repeated. Write it as "
            "lambda *specs, seed: PPOAgent(*specs, seed=seed), or use functools.partial.",
            "agent",
        )


def cap_for(env: PyEnvironment) -> int | None:
    """`MAX_EPISODE_STEPS`, unless the environment, or its first row, has a limit in evaluation."""
    layers = (layer for stack in stacks_of(env) for layer in stack)
    is_limited = any(has_time_limit(x) and not is_training_only(x) for x in layers)
    if not is_limited and (make_row := hidden_row_maker(env)):
        with adapt(make_row()) as row:
            return cap_for(row)
    return None if is_limited else MAX_EPISODE_STEPS


def with_time_limit(env: PyEnvironment, max_episode_steps: int | None) -> PyEnvironment:
    """The batch with a time limit, on each row, or on each game."""
    if max_episode_steps is None:
        return env
    if rows := agent_rows_in(env):
        rows.games = TimeLimit(rows.games, max_episode_steps)
        return env
    return (TimeLimit if env.can_reset_rows else WholeBatchLimit)(env, max_episode_steps)
