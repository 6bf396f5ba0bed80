"""The one spec that all agents of a game share, and their observations in it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...specs import Array, BoundedArraySpec, Nest, SpecError, conformer, nest
from .._core import masks
from .._core.rows import choose
from .._gymnasium.spaces import spec_from_space

_OWN, _INDEX, _STATE = "observation", "agent_index", "state"


def possible_agents(env: Any) -> list[Any]:
    """PettingZoo lets a game that makes up its agents as it goes leave them out."""
    if agents := list(getattr(env, "possible_agents", ())):
        return agents
    raise ValueError("The game has no possible_agents. Have it list every agent that may play.")


class AgentSpaces:
    """Pads observations with zeros to the largest shape, and adds the index and the state.

    Attributes:
        agents: The game's `possible_agents`.
        observation_spec: That of any one agent, as is `action_spec`.
    """

    def __init__(self, env: Any, *, agent_index: bool, observe_state: bool) -> None:
        self._env, self.agents = env, possible_agents(env)
        actions = [spec_from_space(env.action_space(x), "action") for x in self.agents]
        self.action_spec = actions[0]
        for agent, spec in zip(self.agents, actions, strict=True):
            if spec != self.action_spec:
                raise ValueError(
                    f"{agent!r} has the actions {spec}, but {self.agents[0]!r} has {actions[0]}. "
                    "One policy needs one space: wrap the game in supersuit.pad_action_space_v0."
                )
        own = [spec_from_space(env.observation_space(x), "observation") for x in self.agents]
        shared = _widest(own, self.agents)
        self._structure = nest.structure(shared)
        self._conformers = [
            conformer(spec, f"observation of {agent!r}")
            for spec, agent in zip(own, self.agents, strict=True)
        ]
        blank = nest.map_structure(_blank, shared)
        if masks.has_mask_key(blank):  # A waiting row's policy must find some action.
            blank[masks.KEY] = nest.map_structure(np.ones_like, blank[masks.KEY])
        self._blanks = nest.flatten(nest.stack([blank] * len(self.agents)))

        extras: dict[str, Nest] = {}
        if agent_index:
            extras[_INDEX] = BoundedArraySpec((), np.int32, 0, len(self.agents) - 1, _INDEX)
        if observe_state:
            if getattr(env, "state_space", None) is None:
                raise ValueError("observe_state needs a game with state() and a state_space.")
            extras[_STATE] = spec_from_space(env.state_space, _STATE)
            self._conform_state = conformer(extras[_STATE], _STATE)
        self._extras, self._is_nested = list(extras), bool(extras) and not isinstance(shared, dict)
        if extras and not self._is_nested and (taken := extras.keys() & shared.keys()):
            raise ValueError(f"The observation has a {taken.pop()!r} of its own.")
        self.observation_spec = self._with(extras, shared)

    def _with(self, extras: Mapping[str, Nest], own: Nest) -> Nest:
        return {**({_OWN: own} if self._is_nested else own), **extras} if extras else own

    def observe(self, observations: Mapping[Any, Nest], rows: Array, before: Nest) -> Nest:
        """`[A, ...]`, blank but for the `rows`. One that was given none repeats that `before`."""
        leaves = [blank.copy() for blank in self._blanks]
        for row in rows.nonzero()[0].tolist():
            if (agent := self.agents[row]) in observations:
                parts = self._structure.flatten_up_to(self._conformers[row](observations[agent]))
            else:
                parts = [leaf[row] for leaf in nest.flatten(self._own(before))]
            for leaf, part in zip(leaves, parts, strict=True):
                if part.shape == leaf.shape[1:]:
                    leaf[row] = part
                else:
                    leaf[row] = 0
                    leaf[(row, *map(slice, part.shape))] = part
        extras: dict[str, Nest] = {}
        if _INDEX in self._extras:
            extras[_INDEX] = np.arange(len(self.agents), dtype=np.int32)
        if _STATE in self._extras:
            extras[_STATE] = nest.stack([self._conform_state(self._env.state())] * len(rows))
        return self._with(extras, self._structure.unflatten(leaves))

    def blanked(self, seen: Nest, rows: Array) -> Nest:
        """The `[..., A]` observations, with blanks in the `rows`."""
        own = choose(rows, self._structure.unflatten(self._blanks), self._own(seen))
        return self._with({key: seen[key] for key in self._extras}, own)

    def _own(self, seen: Nest) -> Nest:
        if self._is_nested or not self._extras:
            return seen[_OWN] if self._is_nested else seen
        return {key: value for key, value in seen.items() if key not in self._extras}


def _blank(spec: BoundedArraySpec) -> Array:
    """The value within the bounds that is nearest to 0."""
    return np.asarray(np.clip(np.zeros(spec.shape, spec.dtype), spec.minimum, spec.maximum))


def _widest(specs: Sequence[Nest], agents: Sequence[Any]) -> Nest:
    def layout(spec: Nest) -> list[Any]:
        return [(path, len(x.shape), x.dtype) for path, x in nest.named_leaves(spec, "")]

    for agent, spec in zip(agents, specs, strict=True):
        if layout(spec) != layout(specs[0]):
            raise SpecError(
                f"observation of {agent!r}",
                f"the keys, ranks and dtypes of {agents[0]!r}, so that it can be padded. Wrap the "
                f"game in supersuit.flatten_v0 and dtype_v0, or in a wrapper of your own",
                str(spec),
            )
    return nest.map_structure(_widest_leaf, *specs)


def _widest_leaf(*specs: BoundedArraySpec) -> BoundedArraySpec:
    shape = tuple(map(max, zip(*(spec.shape for spec in specs), strict=True)))

    def padded(spec: BoundedArraySpec, bound: Array) -> Array:
        room = [(0, full - own) for full, own in zip(shape, spec.shape, strict=True)]
        return np.pad(np.broadcast_to(bound, spec.shape), room) if shape else bound

    low = np.min([padded(spec, spec.minimum) for spec in specs], axis=0)
    high = np.max([padded(spec, spec.maximum) for spec in specs], axis=0)
    return BoundedArraySpec(shape, specs[0].dtype, low, high, specs[0].name)
