"""Migrates the state of checkpoint formats 1 and 2, which has all variables in one list.

The list holds the networks' weights, then the optimisers, then DQN's ε or PPO's reward statistics.
Only the agent knows where each part ends, and a user's agent may keep this state anywhere within
its own. So the migration runs when the agent is given the state, not when the file is read.
"""

from collections.abc import Iterable

import keras
import numpy as np

from ...specs import Array, Nest
from .named_variables import NamedVariables, unique
from .variables import check_values, get_values


def migrated(state: Nest, own: NamedVariables, generators: Iterable[str]) -> Nest:
    """`state` in today's form, for an agent that was built as the one that saved it."""
    if not _is_flat(state):
        return state
    others = _variables_of(own, "optimizers", "other_variables", "normalizers")
    variables = unique([*own.network_weights(), *others])
    check_values(variables, state["variables"], "The state")
    seeds = _variables_of(own, "layer_seeds")
    values = dict(zip(map(id, variables), state["variables"], strict=True))
    values |= zip(map(id, seeds), [*state.get("seeds", ()), *get_values(seeds)], strict=False)
    streams = dict.fromkeys(generators, state.get("generator"))
    added = {"returns_so_far": np.zeros(0, np.float32)}
    return added | state | _by_name(own, values) | {"generators": streams}


def migrated_weights(state: Nest, own: NamedVariables) -> Nest:
    """The networks and normalisers of `state`, whose optimisers may be of another kind."""
    if not _is_flat(state):
        return state
    saved, weights = state["variables"], own.network_weights()
    count = next(  # An optimiser starts with its count of steps, and then its learning rate.
        (i for i in range(len(weights), len(saved)) if _is_count(saved[i])), len(saved)
    )
    check_values(weights, saved[:count], "The state")
    values = dict(zip(map(id, weights), saved, strict=False))
    rewards = own.registered["normalizers"].get("rewards", ())
    if [value.shape for value in saved[-3:]] == [tuple(x.shape) for x in rewards]:
        values |= zip(map(id, rewards), saved[-3:], strict=True)
    return _by_name(own, values)


def _is_flat(state: Nest) -> bool:
    return "variables" in state and "networks" not in state


def _is_count(value: Array) -> bool:
    return not value.shape and value.dtype.kind == "i"


def _variables_of(own: NamedVariables, *kinds: str) -> list[keras.Variable]:
    return unique(x for kind in kinds for part in own.registered[kind].values() for x in part)


def _by_name(own: NamedVariables, values: dict[int, Array]) -> Nest:
    """The parts whose variables all have a value, by the variable's `id`."""
    return {
        kind: {
            name: [values[id(x)] for x in variables]
            for name, variables in parts.items()
            if all(id(x) in values for x in variables)
        }
        for kind, parts in own.deduplicated().items()
    }
