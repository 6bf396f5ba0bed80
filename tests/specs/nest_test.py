import numpy as np
import pytest

from drivetrain.specs import nest


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"a": np.float32([n, np.nan])},
        lambda n: np.array([n, complex(np.nan, 1)]),
        lambda n: np.fromiter([np.arange(n), np.arange(5), np.nan], object),
    ],
)
def test_equal_takes_nan_and_objects(make):
    assert nest.equal(make(2), make(2))
    assert not nest.equal(make(2), make(3))
