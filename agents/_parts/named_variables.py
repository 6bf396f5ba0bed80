"""An agent's variables, by the kind and the name of the part that holds them."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

import keras
import tensorflow as tf

from ...policies._keras.layers import changed_by
from ...specs import Array, Nest
from .variables import check_values, get_values, set_values

Network: TypeAlias = keras.Layer | keras.Variable
"""What an optimiser trains: a built layer or model, or one variable."""

# A variable that several parts hold is stored with the first of them, in this order of kinds.
KINDS = "normalizers", "networks", "optimizers", "other_variables", "layer_seeds"


class NamedVariables:
    """Turns the variables into `{kind: {name: arrays}}`, and back.

    Attributes:
        registered: All variables of each part, by kind and name, in the order of registration.
    """

    def __init__(self) -> None:
        self.registered: dict[str, dict[str, list[keras.Variable]]] = {kind: {} for kind in KINDS}

    def add(self, kind: str, name: str, variables: Iterable[keras.Variable]) -> None:
        """Registers a part."""
        if name in self.registered[kind]:
            raise ValueError(f"The agent's {kind} have one named {name!r} already.")
        self.registered[kind][name] = list(variables)

    def add_network(self, name: str, network: Network) -> None:
        """Registers its weights, and the seeds of its random layers."""
        if not isinstance(network, Network):
            raise TypeError(f"The network {name!r} must be a Keras layer, got {network!r}.")
        self.add("networks", name, weights := weights_of([network]))
        changing = _changed_in_training(network) if isinstance(network, keras.Layer) else []
        if seeds := [x for x in changing if not any(x is weight for weight in weights)]:
            self.add("layer_seeds", name, seeds)

    def network_weights(self) -> list[keras.Variable]:
        """The weights of all networks, each once, with those of any normalisers within them."""
        return unique(x for weights in self.registered["networks"].values() for x in weights)

    def unregistered(self, variables: Iterable[keras.Variable]) -> list[keras.Variable]:
        """Those among these variables that no part holds."""
        known = {id(x) for parts in self.registered.values() for y in parts.values() for x in y}
        return [variable for variable in variables if id(variable) not in known]

    def require_registered(self, weights: Iterable[keras.Variable], user: str) -> None:
        """Refuses weights that a checkpoint would lose."""
        for weight in self.unregistered(weights):
            raise ValueError(
                f"{user} has the weight {weight.path}, which would not be saved. Register its "
                "network with add_network first."
            )

    def deduplicated(self) -> dict[str, dict[str, list[keras.Variable]]]:
        """Like `registered`, but a shared variable is listed only under its first part."""
        seen: set[int] = set()
        found: dict[str, dict[str, list[keras.Variable]]] = {kind: {} for kind in KINDS}
        for kind, parts in self.registered.items():
            for name, variables in parts.items():
                found[kind][name] = [x for x in unique(variables) if id(x) not in seen]
                seen.update(map(id, variables))
        return found

    def get_state(self) -> dict[str, dict[str, list[Array]]]:
        """A copy of every value."""
        return {
            kind: {name: get_values(variables) for name, variables in parts.items()}
            for kind, parts in self.deduplicated().items()
        }

    def set_state(
        self, state: Nest, kinds: Sequence[str] = KINDS, optional: Collection[str] = ()
    ) -> None:
        """Assigns the parts of these kinds. If any does not fit, none is assigned.

        Args:
            optional: The names of parts that may be missing on either side.
        """
        stored, variables, values = self.deduplicated(), list[keras.Variable](), list[Array]()
        for kind in kinds:
            own, given = stored[kind], state[kind]
            if (own.keys() ^ given.keys()) - set(optional):
                raise ValueError(
                    f"The state has the {kind} {sorted(given)}, and the agent {sorted(own)}."
                )
            for name in [name for name in own if name in given]:
                check_values(own[name], given[name], f"The state's {kind}[{name!r}]")
                variables += own[name]
                values += given[name]
        set_values(variables, values)


def weights_of(networks: Iterable[Network]) -> list[keras.Variable]:
    """The weights of these networks, each once. A layer that is not built yet is refused."""
    weights: list[keras.Variable] = []
    for network in networks:
        is_layer = isinstance(network, keras.Layer)
        if is_layer and not network.built:
            raise ValueError(f"{network.name!r} has no weights yet. Build it or call it first.")
        weights += network.weights if is_layer else [network]
    return unique(weights)


def unique(variables: Iterable[keras.Variable]) -> list[keras.Variable]:
    """Each of them once, in the order of their first appearance."""
    return list({id(variable): variable for variable in variables}.values())


def _changed_in_training(layer: keras.Layer) -> list[keras.Variable]:
    """The seeds and moving averages that a call in training assigns to.

    A functional model is run once, which also finds a seed that a lambda within it captures.
    """
    if isinstance(layer, keras.Function) and all(all(x.shape[1:]) for x in layer.inputs):
        zeros = keras.tree.map_structure(
            lambda x: tf.zeros((2, *x.shape[1:]), x.dtype), layer.input
        )
        return changed_by(lambda: layer(zeros, training=True))
    own = [generator.state for generator in layer._seed_generators]
    return own + [x for inner in layer._layers for x in _changed_in_training(inner)]
