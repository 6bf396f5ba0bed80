"""Seeds, and the state of a random generator as a plain array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WORD = 2**64


def spawn_seeds(seed: int | Sequence[int] | None, count: int) -> list[int]:
    """Derives `count` unrelated 31-bit seeds from one, or from several together."""
    return [int(word) >> 1 for word in np.random.SeedSequence(seed).generate_state(count)]


def pack_generator_state(state: Mapping[str, Any]) -> NDArray[np.uint64]:
    """The `bit_generator.state` of a default NumPy generator, as uint64 `[6]`."""
    if state["bit_generator"] != "PCG64":
        raise ValueError(f"Only PCG64 generators can be saved, got {state['bit_generator']}.")
    words = *divmod(state["state"]["state"], _WORD), *divmod(state["state"]["inc"], _WORD)
    return np.array([*words, state["has_uint32"], state["uinteger"]], np.uint64)


def get_generator_state(generator: np.random.Generator) -> NDArray[np.uint64]:
    """The state of a default NumPy generator, as uint64 `[6]`."""
    return pack_generator_state(generator.bit_generator.state)


def set_generator_state(generator: np.random.Generator, state: NDArray[np.uint64]) -> None:
    """The inverse of `get_generator_state`."""
    state_high, state_low, inc_high, inc_low, has_uint32, uinteger = map(int, state)
    generator.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": state_high * _WORD + state_low, "inc": inc_high * _WORD + inc_low},
        "has_uint32": has_uint32,
        "uinteger": uinteger,
    }
