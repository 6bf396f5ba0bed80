"""Holds any agent's collecting policy still while the agent trains, by means of a second agent."""

from ...agents.agent import Agent
from ...specs import Nest, nest
from ..errors import JobError
from .assembly import state_without_replay


class HeldAgent:
    """`actor` only collects and `learner` only trains, and `catch_up` joins their states."""

    def __init__(self, learner: Agent, actor: Agent) -> None:
        self._learner, self._actor = learner, actor
        self.set_held(_state_of(learner))

    def catch_up(self) -> None:
        """Gives both what acting has changed, such as a random stream, and what training has."""
        state = _merged(self._held, _state_of(self._actor), _state_of(self._learner), "state")
        self._learner.set_state(nest.copy(state))
        self.set_held(state)

    def require_untouched(self) -> None:
        """Call it after an update during which the actor was idle."""
        if not _is_same(self._held, _state_of(self._actor)):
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
        self._actor.set_state(nest.copy(state))
        self._held = state


def _state_of(agent: Agent) -> Nest:
    return nest.copy(state_without_replay(agent))


def _is_same(one: Nest, other: Nest) -> bool:
    return nest.structure(one) == nest.structure(other) and nest.equal(one, other)


def _merged(before: Nest, acted: Nest, learned: Nest, path: str) -> Nest:
    """`learned`, with the changes that lead from `before` to `acted`."""
    if _is_same(before, acted):
        return learned
    if _is_same(before, learned):
        return acted
    parts = before, acted, learned
    if all(isinstance(x, dict) for x in parts):
        merged = learned.copy()
        for key in before.keys() - acted.keys():
            merged.pop(key, None)
        for key, value in acted.items():
            if key not in before:
                merged.setdefault(key, value)
            elif key in learned:
                merged[key] = _merged(before[key], value, learned[key], f"{path}[{key!r}]")
        return merged
    if all(isinstance(x, list | tuple) for x in parts) and len({*map(len, parts)}) == 1:
        paths = (f"{path}[{index}]" for index in range(len(acted)))
        return getattr(acted, "_make", type(acted))(map(_merged, *parts, paths))
    raise JobError(
        f"Both acting and training change the agent's {path}, so overlap would lose one of the "
        "changes. Give each its own generator or array.",
        "overlap",
    )
