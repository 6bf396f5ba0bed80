"""Holds any agent's collecting policy still while the agent trains, by means of a second agent."""

from ...agents.agent import Agent
from ...replay_buffers._storage.lending import lending
from ...specs import Nest, nest
from ..errors import JobError
from .assembly import may_lack_replay


class HeldAgent:
    """`actor` only collects and `learner` only trains, and `catch_up` joins their states."""

    def __init__(self, learner: Agent, actor: Agent) -> None:
        if actor.collect_policy is learner.collect_policy:
            raise JobError(
                "overlap needs a second agent to collect with, but the agent's callable gave the "
                "same collect_policy again. Have it build a new one in each call.",
                "overlap",
            )
        self._learner, self._actor = learner, actor
        self.set_held(_state_of(learner))

    def catch_up(self) -> None:
        """Gives both what acting has changed, such as a random stream, and what training has."""
        state = _merged(self._held, _state_of(self._actor), _state_of(self._learner))
        self._learner.set_state(nest.copy(state))
        self.set_held(state)

    def get_held(self) -> Nest:
        """The actor's state before it collects."""
        return self._held

    def set_held(self, state: Nest) -> None:
        """The inverse of `get_held`."""
        self._actor.set_state(nest.copy(state))
        self._held = state


def _state_of(agent: Agent) -> Nest:
    with lending():
        state = agent.get_state()
    return nest.copy(state | {"replay": None} if may_lack_replay(agent) else state)


def _merged(before: Nest, acted: Nest, learned: Nest) -> Nest:
    """`learned`, with the parts of `acted` that differ from `before`."""
    if nest.structure(before) == nest.structure(acted) and nest.equal(before, acted):
        return learned
    parts = before, acted, learned
    if all(isinstance(x, dict) for x in parts) and len({*map(frozenset, parts)}) == 1:
        return {key: _merged(*(x[key] for x in parts)) for key in acted}
    if all(isinstance(x, list | tuple) for x in parts) and len({*map(len, parts)}) == 1:
        make = getattr(acted, "_make", type(acted))
        return make(map(_merged, *parts))
    return acted
