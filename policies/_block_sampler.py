"""Random samples for a policy, drawn ahead in blocks."""

import math
from collections.abc import Callable

import numpy as np

from .._runtime.randomness import pack_generator_state, set_generator_state
from ..specs import Nest, nest

_BLOCK_ELEMENTS = 4096
_BLOCK_SAMPLES, _MAX_BLOCK_ELEMENTS = 16, 2**16


class BlockSampler:
    """Draws many samples at once and hands them out singly, since a call into NumPy is slow.

    Threads may share one: a block is replaced together with its shape, in one assignment.

    Args:
        draw: Given a generator and leading axes, returns a nest of arrays with those axes.
        seed: Fixes the stream.
        sample_size: About how many numbers one sample holds; it sets the length of a block.
    """

    def __init__(
        self,
        draw: Callable[[np.random.Generator, tuple[int, ...]], Nest],
        seed: int | None,
        sample_size: int = 1,
    ) -> None:
        self._draw = draw
        self._sample_size = sample_size
        self._generator = np.random.default_rng(seed)
        self._state_before_block = self._generator.bit_generator.state
        self._block: tuple[tuple[int, ...], list[Nest]] = (), []

    def sample(self, outer_shape: tuple[int, ...]) -> Nest:
        """The next sample, whose leaves start with `outer_shape`. It is handed out only once."""
        shape, unused = self._block
        if shape == outer_shape:
            try:
                return unused.pop()
            except IndexError:
                pass
        *unused, sample = self._draw_block(outer_shape)
        self._block = outer_shape, unused
        return sample

    def _draw_block(self, outer_shape: tuple[int, ...]) -> list[Nest]:
        self._state_before_block = self._generator.bit_generator.state
        size = max(1, math.prod(outer_shape) * self._sample_size)
        length = max(1, _BLOCK_ELEMENTS // size, min(_BLOCK_SAMPLES, _MAX_BLOCK_ELEMENTS // size))
        block = self._draw(self._generator, (length, *outer_shape))
        structure, leaves = nest.structure(block), nest.flatten(block)
        if structure.is_leaf():
            return list(block)
        return [structure.unflatten([x[i] for x in leaves]) for i in range(length)]

    def get_state(self) -> Nest:
        """Enough to draw the current block again and skip what was used."""
        shape, unused = self._block
        bits = self._state_before_block if unused else self._generator.bit_generator.state
        return {
            "generator": pack_generator_state(bits),
            "outer_shape": np.array(shape, np.int64),
            "unused": np.int64(len(unused)),
        }

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        set_generator_state(self._generator, state["generator"])
        shape, count = tuple(map(int, state["outer_shape"])), int(state["unused"])
        self._block = shape, self._draw_block(shape)[:count] if count else []
