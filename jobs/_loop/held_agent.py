"""Freezes any agent's collecting policy during an update, by collecting with a second agent."""

from collections.abc import Mapping
from typing import Any

from ...agents._parts.replay_part import restore, state_without_replay
from ...agents.agent import Agent
from ...specs import Nest, nest
from ..errors import JobError


class HeldAgent:
    """`actor` only collects and `learner` only trains. Each part of the state belongs to one."""

    def __init__(self, learner: Agent, actor: Agent) -> None:
        self._learner, self._actor = learner, actor
        self.set_held(_state_of(learner))

    def catch_up(self) -> None:
        """Gives the learner the parts that acting has changed, and the actor all the others."""
        state = _state_of(self._learner)
        if by_acting := _changed_parts(self._held, _state_of(self._actor)):
            if shared := sorted(by_acting.keys() & _changed_parts(self._held, state).keys()):
                raise JobError(
                    f"Both acting and training change the part {shared[0]!r} of the agent's state, "
                    "so overlap would lose one of the changes. Have get_state return a dict in "
                    "which what acting changes, such as a generator, is a part of its own.",
                    "overlap",
                )
            state = _with_parts(state, by_acting)
            restore(self._learner, nest.copy(state))
        self.set_held(state)

    def require_untouched(self) -> None:
        """Raises if training has changed the idle actor, which means that the two share state."""
        if _changed_parts(self._held, _state_of(self._actor)):
            raise JobError(
                "overlap needs a second agent to collect with, but training the first has changed "
                "that too. Have the agent's callable build a new agent and model in each call.",
                "overlap",
            )

    def get_held(self) -> Nest:
        """The actor's state before it collects."""
        return self._held

    def set_held(self, state: Nest) -> None:
        """The inverse of `get_held`."""
        restore(self._actor, nest.copy(state))
        self._held = _state_of(self._actor)


def _state_of(agent: Agent) -> Nest:
    return nest.copy(state_without_replay(agent))


def _parts(state: Nest) -> Mapping[Any, Nest]:
    """A dict's parts go by their keys, and a sequence's by their places."""
    if isinstance(state, Mapping):
        return state
    return dict(enumerate(state if isinstance(state, list | tuple) else [state]))


def _changed_parts(before: Nest, after: Nest) -> dict[Any, Nest]:
    old = _parts(before)
    return {x: new for x, new in _parts(after).items() if x not in old or not _is_same(old[x], new)}


def _with_parts(state: Nest, parts: Mapping[Any, Nest]) -> Nest:
    joined = {**_parts(state), **parts}
    if isinstance(state, list | tuple):
        return getattr(state, "_make", type(state))(joined.values())
    return joined if isinstance(state, Mapping) else joined[0]


def _is_same(one: Nest, other: Nest) -> bool:
    return nest.structure(one) == nest.structure(other) and nest.equal(one, other)
