"""The set-up that a script has done and that a fresh interpreter would lack."""

import dataclasses
import sys
import warnings
from typing import Any

import gin
import gymnasium
from gymnasium.envs.registration import EnvSpec

from ..._runtime import machine
from ..._runtime.registration import BINDINGS
from ...specs import nest
from .pickling import Pickled


class ProcessSetup:
    """This process's arguments, gin bindings and Gymnasium registry, as they are now.

    All but plain values are pickled singly, so a worker imports only what its environments use: a
    binding for an agent neither loads TensorFlow there nor needs to be picklable.

    Attributes:
        gin_scope: The scope that was active.
    """

    def __init__(self) -> None:
        self.gin_scope: list[str] = gin.current_scope()
        self._argv = list(sys.argv)
        self._bindings = {
            (scope, selector): {
                name: _packed(value, f"The gin binding {selector}.{name}")
                for name, value in arguments.items()
            }
            for (scope, selector), arguments in BINDINGS.items()
        }
        self._registry = {name: _packed_spec(spec) for name, spec in gymnasium.registry.items()}

    def adopt(self) -> None:
        """Makes them the current process's own."""
        sys.argv[:] = self._argv
        machine.let_gpu_memory_grow()
        BINDINGS.update(self._bindings)
        for name, pickled in self._registry.items():
            try:
                gymnasium.registry[name] = pickled.open()
            except TypeError:  # Left for `gymnasium.make` to raise, should anything ask for it.
                gymnasium.registry[name] = EnvSpec(name, entry_point=pickled)
        # A package that registers its environments on import will now do so a second time.
        warnings.filterwarnings("ignore", message=".*Overriding environment .* already in registry")


def _packed_spec(spec: EnvSpec) -> Pickled:
    label = f"The Gymnasium environment {spec.id}"
    light = dataclasses.replace(
        spec,
        entry_point=_packed(spec.entry_point, label),
        vector_entry_point=_packed(spec.vector_entry_point, label),
        kwargs={name: _packed(value, label) for name, value in spec.kwargs.items()},
    )
    return Pickled(light, label)


def _packed(value: Any, label: str) -> Any:
    plain = (type(None), bool, int, float, str)
    is_plain = type(value) in plain or (
        type(value) in (list, tuple) and all(type(leaf) in plain for leaf in nest.flatten(value))
    )
    return value if is_plain else Pickled(value, label)
