"""A `KerasPolicy` that stands still while its model trains."""

from typing import Any

from ...specs import Nest
from ..keras_policy import KerasPolicy


class HeldPolicy(KerasPolicy):
    """Acts as `original` would, but shares no state with it. Only `catch_up` renews its weights."""

    def __init__(self, original: KerasPolicy) -> None:
        self.__setstate__(original.__getstate__())
        self._noise = self._new_noise(None)
        self.set_state(original.get_state())
        self.catch_up()

    @staticmethod
    def suits(policy: Any) -> bool:
        """Whether weights are all that training changes about `policy`."""
        return type(policy) is KerasPolicy and not (
            policy._seeds or (policy.may_adapt and policy._adaptable)
        )

    def refresh(self) -> None:
        """Does nothing, so that drivers leave it as it is."""

    def _follow_model(self) -> None:
        """Does nothing, as the model may be in training."""

    def catch_up(self) -> None:
        """Takes the model's present weights."""
        super().refresh()

    def get_held(self) -> Nest:
        """The weights that it acts on, and its random stream."""
        return {"weights": self._weights, "stream": self.get_state()}

    def set_held(self, state: Nest) -> None:
        """The inverse of `get_held`."""
        self._load_weights(list(state["weights"]))
        self.set_state(state["stream"])
