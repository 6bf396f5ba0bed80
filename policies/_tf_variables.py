"""Finding a policy's variables, and moving them towards another's."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._runtime.arguments import checked_number


def variables_of(module: tf.Module) -> tuple[Any, ...]:
    """Those of a module, with those of its Keras 3 layers, which are not modules."""

    def is_layer(value: object) -> bool:
        return not isinstance(value, tf.Module) and hasattr(type(value), "trainable_variables")

    found = list(tf.Module.variables.fget(module))
    found += [x for layer in module._flatten(predicate=is_layer) for x in layer.variables]
    return tuple({id(x): x for x in found}.values())


def blend(
    sources: Sequence[Any], targets: Sequence[Any], tau: float, tau_non_trainable: float
) -> None:
    """Sets each target to `(1 - tau) * target + tau * source`. Integers are copied."""
    checked_number("tau", tau, 0, 1)
    checked_number("tau_non_trainable", tau_non_trainable, 0, 1)
    shapes = [[tuple(x.shape) for x in group] for group in (sources, targets)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"The policies' variables have the shapes {shapes[0]} and {shapes[1]}.")
    for source, target in zip(sources, targets, strict=True):
        share = tau if target.trainable else tau_non_trainable
        if share == 1 or (share and not tf.as_dtype(target.dtype).is_floating):
            target.assign(source)
        elif share:
            target.assign((1 - share) * target + share * source)
