"""A `KerasPolicy` that stands still while its model trains."""

from collections.abc import Sequence
from typing import Any

from ...specs import Array
from ..keras_policy import KerasPolicy


class HeldPolicy(KerasPolicy):
    """Acts as `original` would, with its random stream, but keeps its weights until `catch_up`."""

    def __init__(self, original: KerasPolicy) -> None:
        self.__setstate__(original.__getstate__())
        self.catch_up()

    @staticmethod
    def suits(policy: Any) -> bool:
        """Whether the snapshot of its weights is all that training can change about `policy`."""
        return type(policy) is KerasPolicy and not (policy._seeds or policy._adaptable)

    def refresh(self) -> None:
        """Does nothing, so that drivers leave it as it is."""

    def catch_up(self) -> None:
        """Takes the model's present weights."""
        super().refresh()

    def get_held(self) -> list[Array]:
        """The weights that it acts on."""
        return self._weights

    def set_held(self, weights: Sequence[Array]) -> None:
        """The inverse of `get_held`."""
        self._act_on(list(weights))
