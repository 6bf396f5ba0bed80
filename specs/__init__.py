"""Array specs, and nests of arrays."""

from .array_spec import ArraySpec, BoundedArraySpec
from .conform import SpecError
from .nest import Array, Leaf, Nest

__all__ = ["Array", "ArraySpec", "BoundedArraySpec", "Leaf", "Nest", "SpecError"]
