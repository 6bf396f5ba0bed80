"""The global generators of TensorFlow and Keras, which users' agents may draw from.

Neither library has a public way to read all of their state. Each function here loads both.
"""

import importlib
from typing import Any

from .machine import let_gpu_memory_grow
from .quiet import without_native_notices
from .randomness import any_generator_state, set_any_generator_state

_KERAS_GENERATOR = "global_seed_generator"


def _libraries() -> tuple[Any, Any, Any]:
    """TensorFlow, its eager context, and the table in which Keras keeps each thread's globals."""
    with without_native_notices():
        table = importlib.import_module("keras.src.backend.common.global_state")
        context = importlib.import_module("tensorflow.python.eager.context").context()
        return importlib.import_module("tensorflow"), context, table


def seed_libraries(seed: int) -> None:
    """Seeds them, and `np.random` and `random` too."""
    tf = _libraries()[0]
    with without_native_notices():
        let_gpu_memory_grow()  # The generators are a job's first variables.
        keras = importlib.import_module("keras")
        keras.utils.set_random_seed(seed)
        tf.random.get_global_generator().reset_from_seed(seed)
        use_keras_generator(keras.random.SeedGenerator(seed))


def keras_generator() -> Any:
    """That of this thread, behind every `keras.random` call without a seed."""
    return _libraries()[2].get_global_attribute(_KERAS_GENERATOR)


def use_keras_generator(generator: Any) -> None:
    """Makes it this thread's."""
    _libraries()[2].set_global_attribute(_KERAS_GENERATOR, generator)


def get_state() -> dict[str, Any]:
    """Where they stand, after `seed_libraries`."""
    tf, context, _ = _libraries()
    state = {"generator": tf.random.get_global_generator().state.numpy()}
    if (keras := keras_generator()) is not None:
        state["keras"] = keras.state.numpy()
    if (seeds := getattr(context, "_rng", None)) is not None:  # Eager ops get their seeds here.
        state["op_seeds"] = any_generator_state(seeds)
    return state


def set_state(state: dict[str, Any]) -> None:
    """The inverse of `get_state`."""
    tf, context, _ = _libraries()
    if "generator" in state:
        tf.random.get_global_generator().reset(state["generator"])
    if "keras" in state:
        if keras_generator() is None:
            use_keras_generator(importlib.import_module("keras").random.SeedGenerator(0))
        keras_generator().state.assign(state["keras"])
    if "op_seeds" in state:
        set_any_generator_state(context._rng, state["op_seeds"])


class GraphDraws:
    """Notices a new `tf.function` with an op such as `tf.random.uniform`, which hides its state."""

    def __init__(self) -> None:
        self._context = _libraries()[1]
        self._examined, self._is_found = set(self._context.list_function_names()), False

    def __bool__(self) -> bool:
        names = set(self._context.list_function_names())
        # An eager op runs as a function too, with a new seed each time.
        for name in (x for x in names - self._examined if not x.startswith("__wrapped__")):
            for node in self._context.get_function_def(name).node_def:
                self._is_found |= "seed2" in node.attr  # Only stateful random ops have it.
        self._examined = names
        return self._is_found
