"""Writes a policy as files that run without Drivetrain."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from .._runtime.files import atomic_write
from .._runtime.quiet import without_logged_notices, without_native_notices
from ..specs import Array, Nest, nest
from ._keras.actor import input_dtype
from ._keras.inference import with_weights
from .keras_policy import KerasPolicy
from .tf_keras_policy import TFKerasPolicy

__all__ = ["export_policy"]

SAVED_MODEL = "saved_model"
LITERT = "policy.tflite"


def export_policy(
    policy: KerasPolicy | TFKerasPolicy,
    directory: str | os.PathLike[str],
    *,
    normalization: tuple[Array, Array] | None = None,
) -> None:
    """Writes the greedy policy, with the model's present weights, as a SavedModel and for LiteRT.

    Both have one signature, `serving_default`, on batches. It takes `observation` and any recurrent
    `state`; it returns `action` and `next_state`. The leaves of a nest get their keys or positions
    appended, as in `observation_image` or `state_0`.

    Args:
        normalization: A mean to subtract from the observation, and a deviation to divide it by.

    Raises:
        ValueError: If the model does not convert to LiteRT. The SavedModel is written all the same.
    """
    if not isinstance(policy, KerasPolicy | TFKerasPolicy):
        raise TypeError(f"Only a KerasPolicy can be exported, got {type(policy).__name__}.")
    specs = policy.time_step_spec.observation, policy.policy_state_spec
    inputs = _by_name(observation=specs[0], state=specs[1])
    variables = [*policy.actor.model.weights, *policy.actor.distribution.variables]
    values = [variable.numpy() for variable in variables]

    def decide(leaves: Sequence[tf.Tensor]) -> list[Nest]:
        observation, state = nest.pack_as(specs, leaves)
        if normalization is not None:
            mean, deviation = (tf.constant(x, tf.float32) for x in normalization)
            observation = (observation - mean) / deviation
        return list(policy.actor.decide(observation, state, None))

    def act(*leaves: tf.Tensor) -> dict[str, tf.Tensor]:
        action, state, *_ = with_weights(decide, leaves, variables, [*map(tf.constant, values)])
        return _by_name(action=action, next_state=state)

    signature = [tf.TensorSpec((None, *s.shape), input_dtype(s), n) for n, s in inputs.items()]
    module = tf.Module()
    module.act = tf.function(act, input_signature=signature, autograph=False)
    module.seeds = list(module.act.get_concrete_function().variables)  # Of any random layers.
    target = Path(directory)
    target.mkdir(parents=True, exist_ok=True)
    # TensorFlow would read brackets or a star in the folder's name as a pattern.
    with without_logged_notices(), tempfile.TemporaryDirectory() as scratch:
        plain = str(Path(scratch, SAVED_MODEL))
        tf.saved_model.save(module, plain, signatures=module.act)
        try:
            with without_native_notices():
                flatbuffer = tf.lite.TFLiteConverter.from_saved_model(plain).convert()
        except Exception as error:  # The converter fails in many ways, with no common class.
            _copy_whole(plain, target / SAVED_MODEL)
            (target / LITERT).unlink(missing_ok=True)  # It would be of other weights.
            cause = str(error).strip().partition("\n")[0][:200]
            raise ValueError(f"Wrote the SavedModel, but it does not convert: {cause}") from error
        with atomic_write(target / LITERT) as file:
            file.write(flatbuffer)
            file.flush()
            _copy_whole(plain, target / SAVED_MODEL)


def _copy_whole(source: str, target: Path) -> None:
    """Copies a folder aside, and then renames it to take the place of any earlier one."""
    with tempfile.TemporaryDirectory(".partial", f"{target.name}.", target.parent) as aside:
        new = shutil.copytree(source, Path(aside, "new"))
        if target.exists():
            target.rename(Path(aside, "old"))
        Path(new).rename(target)


def _by_name(**nests: Nest) -> dict[str, Nest]:
    paths = [pair for name, value in nests.items() for pair in nest.named_leaves(value, name)]
    named = {re.sub(r"[^a-z0-9]+", "_", path.lower()).strip("_"): leaf for path, leaf in paths}
    if len(named) < len(paths):
        raise ValueError(f"Keys must differ in letters or digits: {[path for path, _ in paths]}.")
    return named
