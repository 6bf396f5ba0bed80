"""Seeds, and the states of random generators as plain data."""

import json
import random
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
    generator.bit_generator.state = unpack_generator_state(state)


def unpack_generator_state(state: NDArray[np.uint64]) -> dict[str, Any]:
    """The inverse of `pack_generator_state`."""
    state_high, state_low, inc_high, inc_low, has_uint32, uinteger = map(int, state)
    return {
        "bit_generator": "PCG64",
        "state": {"state": state_high * _WORD + state_low, "inc": inc_high * _WORD + inc_low},
        "has_uint32": has_uint32,
        "uinteger": uinteger,
    }


def any_generator_state(generator: Any) -> Any:
    """The state of a `Generator` on any bit generator, a `RandomState` or a `random.Random`."""
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    version, words, spare = generator.getstate()
    return version, np.array(words, np.uint32), spare


def set_any_generator_state(generator: Any, state: Any) -> None:
    """The inverse of `any_generator_state`."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.setstate((state[0], tuple(state[1].tolist()), state[2]))


def generator_for(kind: Any, state: Any) -> Any:
    """A new generator of one of those three kinds, in that state."""
    if issubclass(kind, random.Random):
        generator: Any = kind.__new__(kind)
    else:
        generator = kind(getattr(np.random, state["bit_generator"])(0))
    set_any_generator_state(generator, state)
    return generator


def seed_global_generators(seed: int) -> None:
    """Seeds `np.random` and `random`, with streams unlike those of `default_rng(seed)`."""
    numpy_seed, python_seed = spawn_seeds([seed, 1], 2)
    np.random.seed(numpy_seed)  # noqa: NPY002
    random.seed(python_seed)


def get_global_state() -> tuple[Any, Any]:
    """That of `np.random` and of `random`."""
    return np.random.get_state(legacy=False), any_generator_state(random)  # noqa: NPY002


def set_global_state(state: tuple[Any, Any]) -> None:
    """The inverse of `get_global_state`."""
    np.random.set_state(state[0])  # noqa: NPY002
    set_any_generator_state(random, state[1])


def is_same_global_state(one: tuple[Any, Any], other: tuple[Any, Any]) -> bool:
    """Whether nothing was drawn between two results of `get_global_state`."""
    one_text, other_text = (json.dumps(x, default=np.ndarray.tolist) for x in (one, other))
    return one_text == other_text


class OwnGlobalGenerators:
    """While it is entered, `np.random` and `random` give streams that no other code draws from.

    Attributes:
        state: Where those stand, as from `get_global_state`; `None` until it is first entered.
    """

    def __init__(self, seed: int, state: tuple[Any, Any] | None = None) -> None:
        self._seed, self.state = seed, state

    def have_moved(self) -> bool:
        """Whether anything has drawn from them."""
        with OwnGlobalGenerators(self._seed):
            return self.state is not None and not is_same_global_state(
                self.state, get_global_state()
            )

    def get_state(self) -> tuple[int, Any]:
        """The arguments for another that goes on from here."""
        return self._seed, self.state

    def __enter__(self) -> None:
        self._outer = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
        if self.state is None:
            seed_global_generators(self._seed)
        else:
            set_global_state(self.state)

    def __exit__(self, *exception: object) -> None:
        self.state = get_global_state()
        np.random.set_state(self._outer[0])  # noqa: NPY002
        random.setstate(self._outer[1])
