import pytest

from drivetrain._runtime.randomness import spawn_seeds
from drivetrain.policies._block_sampler import BlockSampler


def sampler(seed):
    """One with blocks of four samples."""
    return BlockSampler(lambda generator, shape: generator.random(shape), seed, sample_size=1024)


@pytest.mark.parametrize("used", range(6))
def test_a_stream_continues_from_anywhere_in_a_block(used):
    original, other = sampler(0), sampler(1)
    for _ in range(used):
        original.sample(())
    other.sample(())
    other.set_state(original.get_state())
    expected = [original.sample(()) for _ in range(10)]
    assert [other.sample(()) for _ in range(10)] == expected
    assert len(set(expected)) == 10


def test_neighbouring_seeds_spawn_different_seeds():
    assert spawn_seeds(0, 3) == spawn_seeds(0, 3)
    assert len({*spawn_seeds(0, 3), *spawn_seeds(1, 3)}) == 6
