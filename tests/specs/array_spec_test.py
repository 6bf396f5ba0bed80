import numpy as np
import pytest

from drivetrain.specs import array_spec
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec


def test_equality_ignores_the_name_but_not_the_bounds():
    assert ArraySpec((2,), np.int32, "a") == ArraySpec([2], "int32", "b")
    assert ArraySpec((2,), np.int32) != ArraySpec((2,), np.int64)
    assert ArraySpec((), np.int32) != BoundedArraySpec((), np.int32, 0, 1)
    assert BoundedArraySpec((), np.int32, 0, 1) != BoundedArraySpec((), np.int32, 0, 2)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.uint64, np.float16, np.float64])
@pytest.mark.parametrize("bounds", [(None, None), (-np.inf, np.inf)])
def test_missing_and_infinite_bounds_become_the_limits_of_the_dtype(dtype, bounds):
    limits = np.finfo(dtype) if np.issubdtype(dtype, np.floating) else np.iinfo(dtype)
    spec = BoundedArraySpec((), dtype, *bounds)
    assert (spec.minimum, spec.maximum) == (limits.min, limits.max)


@pytest.mark.parametrize(
    ("minimum", "maximum", "message"),
    [
        (2, 1, "above maximum"),
        (0, 256, "outside the range of uint8"),
        (np.nan, 1, "outside the range of uint8"),
        ([0, 0, 0], 1, "does not broadcast"),
    ],
)
def test_impossible_bounds_are_refused(minimum, maximum, message):
    with pytest.raises(ValueError, match=message):
        BoundedArraySpec((2,), np.uint8, minimum, maximum)


@pytest.mark.parametrize("source", [np.random.default_rng, np.random.RandomState])
def test_samples_fit_their_specs_and_reach_both_bounds(source):
    specs = {
        "die": BoundedArraySpec((), np.int8, 1, 6),
        "flag": ArraySpec((2,), bool),
        "wide": (ArraySpec((), np.float64), ArraySpec((), np.int64)),
        "box": BoundedArraySpec((2,), np.float32, [0, 10], [1, 11]),
    }
    sample = array_spec.sample_spec_nest(specs, source(0), outer_dims=(200,))
    assert array_spec.check_arrays_nest(sample, array_spec.add_outer_dims_nest(specs, (200,)))
    assert set(sample["die"].tolist()) == {1, 2, 3, 4, 5, 6}
    assert np.isfinite(sample["wide"][0]).all()


@pytest.mark.parametrize(
    "arrays",
    [{"a": np.int64(1)}, {"a": np.int32(2)}, {"a": np.int32([1])}, {"b": np.int32(1)}, {"a": None}],
    ids=["dtype", "bounds", "shape", "structure", "none"],
)
def test_check_arrays_nest_notices_any_difference(arrays):
    specs = {"a": BoundedArraySpec((), np.int32, 0, 1)}
    assert array_spec.check_arrays_nest({"a": np.int32(1)}, specs)
    assert not array_spec.check_arrays_nest(arrays, specs)


def test_add_outer_dims_keeps_bounds_and_name():
    spec = array_spec.add_outer_dims_nest(BoundedArraySpec((2,), int, [0, 1], 5, "x"), (3, 4))
    assert (spec, spec.name) == (BoundedArraySpec((3, 4, 2), int, [0, 1], 5), "x")
