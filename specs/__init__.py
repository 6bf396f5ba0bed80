"""Array specs, and nests of arrays."""

import lazy_loader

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

# What TF-Agents' package offers. These load TensorFlow, so they stay out of `import *` and `dir`.
_OF_TENSORS = """
    BoundedTensorSpec TensorSpec from_spec is_bounded is_continuous is_discrete sample_spec_nest
    zero_spec_nest
"""
__getattr__, _, _ = lazy_loader.attach(
    __name__, ["tensor_spec"], {"tensor_spec": _OF_TENSORS.split()}
)
