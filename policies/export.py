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
from ._keras.export_check import ExportCheck
from ._keras.formats import FORMATS, Arrays, import_onnx
from ._keras.inference import with_weights
from ._keras.layers import Substitution, changed_by, compute_dtypes
from .action_masks import observation_with_mask, observation_without_mask
from .keras_policy import KerasPolicy
from .tf_keras_policy import TFKerasPolicy

__all__ = ["export_policy"]


def export_policy(
    policy: KerasPolicy | TFKerasPolicy,
    directory: str | os.PathLike[str],
    *,
    normalization: tuple[Array, Array] | None = None,
    formats: Sequence[str] = ("saved_model", "tflite"),
    separate_mask: bool = False,
) -> None:
    """Writes the greedy policy, with the model's present weights.

    Each format has one signature, on batches. It takes `observation` and any recurrent `state`; it
    returns `action` and `next_state`. The leaves of a nest get their keys or positions appended, as
    in `observation_image` or `state_0`. An export is written only once its own runtime has given
    the policy's results for random inputs.

    Args:
        normalization: A mean to subtract from the observation, and a deviation to divide it by.
        formats: Any of "saved_model", "tflite" and "onnx", which needs the extra `onnx`.
        separate_mask: Whether the mask that `ActionMaskWrapper` adds is the input `action_mask`,
            beside the observation as it is inside that wrapper.

    Raises:
        ValueError: If a format cannot hold the model. The others are written all the same.
    """
    if not isinstance(policy, KerasPolicy | TFKerasPolicy):
        raise TypeError(f"Only a KerasPolicy can be exported, got {type(policy).__name__}.")
    if isinstance(formats, str) or not formats or set(formats) - FORMATS.keys():
        raise ValueError(f"formats must list some of {', '.join(FORMATS)}; got {formats!r}.")
    if "onnx" in formats:
        import_onnx()
    module, check = _program(policy, normalization, separate_mask)
    target, written, failures = Path(directory), list[str](), list[str]()
    target.mkdir(parents=True, exist_ok=True)
    # TensorFlow would read brackets or a star in the folder's name as a pattern.
    with without_logged_notices(), tempfile.TemporaryDirectory() as scratch:
        for file, write, load in (FORMATS[name] for name in FORMATS if name in formats):
            try:
                with without_native_notices():
                    write(module, draft := Path(scratch, file))
                    check.require_same(load(draft))
            except OSError:
                raise
            except Exception as error:  # Converters fail in many ways, with no common class.
                _replace(target / file, None)  # An earlier one would be of other weights.
                cause = str(error).strip().partition("\n")[0][:200].removesuffix(".")
                failures.append(f"The policy does not convert to {file}: {cause}.")
            else:
                _replace(target / file, draft)
                written.append(file)
    if failures:
        raise ValueError(" ".join(failures) + f" Wrote {' and '.join(written)}." * bool(written))


def _program(
    policy: KerasPolicy | TFKerasPolicy, normalization: Nest, separate_mask: bool
) -> tuple[tf.Module, ExportCheck]:
    """A module whose `act` holds the weights as constants, and a check against the live model."""
    actor, observation_spec = policy.actor, policy.time_step_spec.observation
    seen, mask = (
        observation_without_mask(observation_spec) if separate_mask else (observation_spec, ())
    )
    specs = seen, mask, policy.policy_state_spec
    inputs = _by_name(observation=seen, action_mask=mask, state=specs[2])
    variables = [*actor.model.weights, *actor.distribution.variables]
    values = [variable.numpy() for variable in variables]

    def decide(leaves: Sequence[tf.Tensor]) -> list[Nest]:
        observation, mask, state = nest.pack_as(specs, leaves)
        if normalization is not None:
            mean, deviation = (tf.constant(x, tf.float32) for x in normalization)
            observation = (observation - mean) / deviation
        if separate_mask:
            observation = observation_with_mask(observation, mask, observation_spec)
        action, state, *_ = actor.decide(observation, state, None)
        return [_by_name(action=action, next_state=state)]

    def act(*leaves: tf.Tensor) -> Nest:
        return with_weights(decide, leaves, variables, [*map(tf.constant, values)])[0]

    def live(arrays: Arrays) -> Arrays:
        with Substitution():  # Random layers keep their seeds.
            outputs = decide([tf.constant(arrays[name]) for name in inputs])[0]
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    signature = [tf.TensorSpec((None, *s.shape), input_dtype(s), n) for n, s in inputs.items()]
    module = tf.Module()
    module.act = tf.function(act, input_signature=signature, autograph=False)
    module.seeds = list(module.act.get_concrete_function().variables)  # Of any random layers.
    tolerance = 1e-4 if compute_dtypes(actor.model) <= {"float32", "float64"} else 5e-2
    is_random = bool(changed_by(lambda: actor.forward(*actor.example)))
    return module, ExportCheck(inputs, live, tolerance, is_random)


def _replace(target: Path, source: Path | None) -> None:
    """Replaces any earlier file or folder with a whole copy of `source`, or with nothing."""
    if source is not None and source.is_file():
        with atomic_write(target) as file:
            file.write(source.read_bytes())
        return
    with tempfile.TemporaryDirectory(".partial", f"{target.name}.", target.parent) as aside:
        new = source and Path(shutil.copytree(source, Path(aside, "new")))
        if target.exists():
            target.rename(Path(aside, "old"))
        if new:
            new.rename(target)


def _by_name(**nests: Nest) -> dict[str, Nest]:
    paths = [pair for name, value in nests.items() for pair in nest.named_leaves(value, name)]
    named = {re.sub(r"[^a-z0-9]+", "_", path.lower()).strip("_"): leaf for path, leaf in paths}
    if len(named) < len(paths):
        raise ValueError(f"Keys must differ in letters or digits: {[path for path, _ in paths]}.")
    return named
