"""Compares an export, in its own runtime, with the policy that it was made from."""

from collections.abc import Mapping

import numpy as np

from ...specs import Array, ArraySpec, BoundedArraySpec
from ...specs.array_spec import is_continuous, num_bytes
from .actor import input_dtype
from .formats import Arrays, Runtime

_MAX_ROWS, _MAX_BYTES = 64, 2**24
_MAX_BOUND = 1e6  # A wider bound says nothing about the usual values.
_AGREEING_SHARE = 0.9
"""Rounding may tip a choice between two actions that are equally good, so some rows may differ."""


class ExportCheck:
    """Random inputs within the specs, and what the policy makes of them.

    Args:
        policy: What the export has to compute.
        tolerance: For floats, as a share of an output's largest value or of 1.
        is_random: Whether the model draws random numbers. Only shapes and dtypes can agree then.
    """

    def __init__(
        self, specs: Mapping[str, ArraySpec], policy: Runtime, tolerance: float, is_random: bool
    ) -> None:
        rows = min(_MAX_ROWS, max(2, _MAX_BYTES // max(1, num_bytes(dict(specs)))))
        generator = np.random.default_rng(0)
        self._inputs = {name: sample_inputs(spec, rows, generator) for name, spec in specs.items()}
        self._expected, self._rows = policy(self._inputs), rows
        self._tolerance, self._is_random = tolerance, is_random

    def require_same(self, export: Runtime) -> None:
        """Raises `ValueError` unless it acts as the policy does, on a batch and on a single row."""
        single = export({name: array[:1] for name, array in self._inputs.items()})
        _require_shapes(single, {name: array[:1] for name, array in self._expected.items()})
        _require_shapes(outputs := export(self._inputs), self._expected)
        for name, expected in self._expected.items():
            got, wanted = (np.reshape(x, (self._rows, -1)) for x in (outputs[name], expected))
            if expected.dtype.kind == "f":
                allowed = self._tolerance * np.nan_to_num(abs(wanted)).max(initial=1)
                agrees = np.isclose(got, wanted, rtol=0, atol=allowed, equal_nan=True).all(axis=1)
            else:
                agrees = (got == wanted).all(axis=1)
            if agrees.mean() < _AGREEING_SHARE and not self._is_random:
                raise ValueError(
                    f"its {name} differs from the policy's for {np.sum(~agrees)} of {self._rows} "
                    "random inputs."
                )


def _require_shapes(outputs: Arrays, expected: Arrays) -> None:
    got, wanted = ({x: (y.dtype.name, y.shape) for x, y in z.items()} for z in (outputs, expected))
    if got != wanted:
        raise ValueError(f"it gives {got}, where the policy gives {wanted}.")


def sample_inputs(spec: ArraySpec, rows: int, generator: np.random.Generator) -> Array:
    """Random values within the bounds, or of several sizes, as a model takes them."""
    shape = rows, *spec.shape
    if spec.dtype.kind == "b":
        return generator.random(shape) < 0.7
    bounds = BoundedArraySpec.from_spec(spec)
    low, high = (np.asarray(x, np.float64) for x in (bounds.minimum, bounds.maximum))
    is_narrow = (abs(low) < _MAX_BOUND) & (abs(high) < _MAX_BOUND)
    scales = generator.choice([1, 1, 10, 100], (rows,) + (1,) * len(spec.shape))
    values = np.clip(generator.standard_normal(shape) * scales, low, high)
    least, most = (np.where(is_narrow, x, 0) for x in (low, high))
    values = np.where(is_narrow, generator.uniform(least, most, shape), values)
    sample: Array = (values if is_continuous(spec) else values.round()).astype(input_dtype(spec))
    return sample
