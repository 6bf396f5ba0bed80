"""Lets `tf.train.Checkpoint` save what `get_state` gives, as JSON."""

import abc
import json
from typing import Any

import numpy as np
import tensorflow as tf

from ..specs import Nest

_SEQUENCES = {"list": list, "tuple": tuple}


class SavedState(tf.train.experimental.PythonState):  # type: ignore[misc]
    """For small states. A named tuple in one comes back as a plain tuple."""

    @abc.abstractmethod
    def get_state(self) -> Nest:
        """A nest of arrays."""

    @abc.abstractmethod
    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""

    def serialize(self) -> str:
        return json.dumps(_encode(self.get_state()))

    def deserialize(self, string_value: str | bytes) -> None:
        self.set_state(_decode(*json.loads(string_value)))


def _encode(value: Nest) -> tuple[str, Any]:
    if isinstance(value, dict):
        return "dict", [(key, _encode(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", [*map(_encode, value)]
    array = np.asarray(value)
    return array.dtype.name, (array.tolist(), array.shape)


def _decode(kind: str, content: Any) -> Nest:
    if kind == "dict":
        return {key: _decode(*item) for key, item in content}
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](_decode(*item) for item in content)
    return np.array(content[0], kind).reshape(content[1])
