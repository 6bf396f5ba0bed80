"""Array specs, and nests of arrays."""

from .array_spec import ArraySpec, BoundedArraySpec, as_array_specs
from .conform import SpecError, conformer, conforming
from .nest import Array, Leaf, Nest

__all__ = [
    "Array",
    "ArraySpec",
    "BoundedArraySpec",
    "Leaf",
    "Nest",
    "SpecError",
    "as_array_specs",
    "conformer",
    "conforming",
]
