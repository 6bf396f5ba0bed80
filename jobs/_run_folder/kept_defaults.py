"""Gives a stored run the defaults that it was trained with, where they are not today's.

They are those of an older release, or the layers of an offline policy that the run started from.
"""

import ast
import importlib
from collections.abc import Mapping

import gin

from ..._runtime.registration import BINDINGS, CALLS

KeptDefaults = Mapping[str, str]
"""The text of a value for each setting's full name."""

_MODULES = {
    "BCAgent": "bc",
    "DQNAgent": "dqn",
    "IQLAgent": "iql",
    "Mlp": "networks",
    "PPOAgent": "ppo",
    "SACAgent": "sac",
    "network_rules": "inputs",
}
_FOR_WEIGHTS = (
    *("actor_torso", "activation", "hidden_sizes", "layer_norm"),
    *("normalize_observations", "normalize_rewards", "version"),
)
_OFFLINE_TORSO = "@offline_policy/drivetrain.Mlp()"

Bound = list[tuple[tuple[str, str], str]]


def for_warm_start(kept: KeptDefaults) -> KeptDefaults:
    """Those that the run's weights depend on, which a run that starts from them needs too."""
    return {name: text for name, text in kept.items() if name.rpartition(".")[2] in _FOR_WEIGHTS}


def for_offline_policy(layers: Mapping[str, object]) -> KeptDefaults:
    """Makes an `Mlp` of these arguments the actor's torso, for whichever agent takes it over."""
    torsos = {
        f"drivetrain.{x}Agent.actor_torso": _OFFLINE_TORSO for x in ("BC", "IQL", "PPO", "SAC")
    }
    return torsos | {f"offline_policy/drivetrain.Mlp.{x}": repr(y) for x, y in layers.items()}


def bind(kept: KeptDefaults) -> Bound:
    """Binds each that has no binding. Returns the scope, configurable and argument of each."""
    bound = []
    for name, text in kept.items():
        scope, _, path = name.rpartition("/")
        selector, _, argument = path.rpartition(".")
        module = _MODULES[selector.removeprefix("drivetrain.")]
        importlib.import_module(f"drivetrain.agents.{module}")  # This registers the configurable.
        arguments = BINDINGS.setdefault((scope, selector), {})
        is_torso = text == _OFFLINE_TORSO  # No other reference is taken from a run's files.
        if argument not in arguments or (is_torso and arguments[argument] is None):
            arguments[argument] = (
                gin.config.parse_value(text) if is_torso else ast.literal_eval(text)
            )
            bound.append(((scope, selector), argument))
    return bound


class DefaultsInForce:
    """Binds the kept defaults within `with`."""

    def __init__(self, kept: KeptDefaults) -> None:
        self._kept = kept

    def __enter__(self) -> "DefaultsInForce":
        self._bound = bind(self._kept)
        return self

    def drop_unused(self) -> None:
        """Unbinds those of parts that were not built, which would count as idle bindings."""
        self._unbind_all_but({key for scope, name in CALLS for key in ((scope, name), ("", name))})

    def __exit__(self, *exception: object) -> None:
        self._unbind_all_but(set())

    def _unbind_all_but(self, called: set[tuple[str, str]]) -> None:
        for key, argument in self._bound:
            if key not in called:
                BINDINGS.get(key, {}).pop(argument, None)
