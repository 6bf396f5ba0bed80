"""Leaves the part named "replay" out of any agent's state, and restores an agent without it."""

from collections.abc import Mapping

from ...replay_buffers._storage.lending import lending
from ...specs import Nest
from ..agent import Agent, ReplayAgent

REPLAY = "replay"


def has_replay_key(state: Nest) -> bool:
    """True if an agent's state has the part named "replay", even one that was left out."""
    return isinstance(state, Mapping) and REPLAY in state


def replay_was_left_out(state: Nest) -> bool:
    """True if the state's replay was left out."""
    return has_replay_key(state) and state[REPLAY] is None


def without_replay(state: Nest) -> Nest:
    """The state with `None` in place of any replay."""
    return {**state, REPLAY: None} if has_replay_key(state) else state


def state_without_replay(agent: Agent) -> Nest:
    """The agent's state, with `None` in place of any replay. It may share the agent's memory."""
    with lending():
        return without_replay(agent.get_state())


def restore(agent: Agent, state: Nest) -> None:
    """Sets the agent's state. If that lacks its replay, the agent keeps the replay that it has."""
    if replay_was_left_out(state) and not (
        isinstance(agent, ReplayAgent) and agent.replay_is_optional
    ):
        state = {**state, REPLAY: agent.get_state()[REPLAY]}
    agent.set_state(state)
