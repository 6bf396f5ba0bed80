"""Samples as a `tf.data.Dataset`. Only this module of replay loads TensorFlow."""

from collections.abc import Callable, Iterator

import tensorflow as tf

from ...specs import Nest, nest


def endless_dataset(draw: Callable[[], Nest], like: Nest) -> tf.data.Dataset:
    """Calls `draw` for each element. `like` has its results' structure, shapes and dtypes."""
    structure = nest.structure(like)
    signature = tuple(tf.TensorSpec(x.shape, tf.as_dtype(x.dtype)) for x in nest.flatten(like))

    def leaves() -> Iterator[Nest]:
        while True:
            yield tuple(structure.flatten_up_to(draw()))

    # Drawing ahead would miss the latest steps and priorities, and differ from run to run.
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    options.experimental_optimization.map_parallelization = False
    dataset = tf.data.Dataset.from_generator(leaves, output_signature=signature)
    return dataset.map(lambda *tensors: structure.unflatten(tensors)).with_options(options)
