"""Gives a stored run the defaults that it was trained with, where a release has changed them."""

import ast
import importlib
from collections.abc import Mapping

from ..._runtime.registration import BINDINGS, CALLS

KeptDefaults = Mapping[str, str]
"""The text of a value for each setting's full name."""

_MODULES = {"PPOAgent": "ppo", "DQNAgent": "dqn", "SACAgent": "sac", "network_rules": "inputs"}
_FOR_WEIGHTS = "hidden_sizes", "normalize_observations", "normalize_rewards", "version"


def for_warm_start(kept: KeptDefaults) -> KeptDefaults:
    """Those that the run's weights depend on, which a run that starts from them needs too."""
    return {name: text for name, text in kept.items() if name.rpartition(".")[2] in _FOR_WEIGHTS}


def bind(kept: KeptDefaults) -> list[tuple[str, str]]:
    """Binds each that has no binding. Returns the configurable and the argument of each."""
    bound = []
    for name, text in kept.items():
        selector, _, argument = name.rpartition(".")
        module = _MODULES[selector.removeprefix("drivetrain.")]
        importlib.import_module(f"drivetrain.agents.{module}")  # This registers the configurable.
        if argument not in (arguments := BINDINGS.setdefault(("", selector), {})):
            arguments[argument] = ast.literal_eval(text)
            bound.append((selector, argument))
    return bound


class DefaultsInForce:
    """Binds the kept defaults within `with`."""

    def __init__(self, kept: KeptDefaults) -> None:
        self._kept = kept

    def __enter__(self) -> "DefaultsInForce":
        self._bound = bind(self._kept)
        return self

    def drop_unused(self) -> None:
        """Unbinds those of agents that were not built, which would count as idle bindings."""
        self._unbind_all_but({selector for _, selector in CALLS})

    def __exit__(self, *exception: object) -> None:
        self._unbind_all_but(set())

    def _unbind_all_but(self, selectors: set[str]) -> None:
        for selector, argument in self._bound:
            if selector not in selectors:
                BINDINGS.get(("", selector), {}).pop(argument, None)
