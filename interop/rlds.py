"""Recordings as RLDS datasets of TensorFlow Datasets, and such datasets as recordings."""

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..recordings._format.layout import Layout, Steps
from ..recordings._format.shard_writer import SHARD_BYTES
from ..recordings.recording import Recording
from ._datasets import rlds_features
from ._datasets.importing import Episode, warn_left_out, write_recording
from ._datasets.new_folder import new_folder
from ._datasets.rlds_fields import ForeignFields, to_episode
from ._datasets.rlds_folder import RldsFolder, import_tfds

__all__ = ["export_to_rlds", "import_from_rlds"]


def export_to_rlds(
    recording: Recording | str | os.PathLike[str], folder: str | os.PathLike[str]
) -> None:
    """Copies a recording, without loss, into a folder that `tfds.builder_from_directory` opens.

    The episodes form the split "train". A failed export leaves nothing behind.

    Args:
        recording: A recording, or its folder.
        folder: Absent or empty.
    """
    tfds = import_tfds()
    if not isinstance(recording, Recording):
        recording = Recording(recording, named_tuples=())
    if not recording.num_episodes:
        raise ValueError("The recording has no episode, and TFDS cannot read an empty dataset.")
    layout = Layout.of(recording.data_spec)
    step = rlds_features.nested(rlds_features.step_features(tfds, layout))
    ours = layout.description | {"environment": recording.environment}
    size = sum(shard.bytes for shard in recording.shards)
    with new_folder(folder) as partial:
        version = tfds.core.Version("1.0.0")
        info = tfds.core.DatasetInfo(
            builder=tfds.core.DatasetIdentity("recording", version, str(partial), __name__),
            description="Episodes recorded with Drivetrain.",
            features=tfds.features.FeaturesDict({"steps": tfds.features.Dataset(step)}),
            metadata=tfds.core.MetadataDict(drivetrain=ours),
        )
        per_shard = max(1, recording.num_episodes * SHARD_BYTES // size)
        writer = tfds.core.SequentialWriter(info, per_shard)
        writer.initialize_splits(["train"])
        try:
            for steps in recording.rlds_episodes():
                arrays = rlds_features.encode(layout, steps)
                rows = (
                    rlds_features.nested({path: array[t, ...] for path, array in arrays.items()})
                    for t in range(steps.length + 1)
                )
                writer.add_examples({"train": [{"steps": rows}]})
        finally:
            writer.close_all()


def import_from_rlds(
    source: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    split: str | None = None,
    keep_text: bool = False,
    keep_last_action: bool = False,
) -> Recording:
    """Copies a local RLDS dataset into a new recording, one episode at a time, and audits it.

    Warnings name whatever is left out or changed, and what the audit finds. A failed import
    leaves nothing behind.

    Args:
        source: The folder with `dataset_info.json`, or one above it that holds no other dataset.
        folder: Absent or empty.
        split: Such as "train" or "train[:100]". By default all splits, one after another.
        keep_text: Whether to keep the steps' text, which networks cannot take as it is.
        keep_last_action: For datasets whose last step holds a real action and reward. Its
            observation is repeated as the final one.
    """
    dataset, name = RldsFolder(source, split), os.fspath(source)
    left_out = [
        f"{key} (of the episode)" for key in sorted(dataset.info.features) if key != "steps"
    ]
    decode: Callable[[Any], Steps]
    if ours := _our_description(dataset):
        layout, paths = Layout(ours), list(dataset.step_features)
        spec, decode = layout.data_spec, functools.partial(rlds_features.decode, layout)
        keep_last_action = False  # Our last steps hold no action.
    else:
        fields = ForeignFields(dataset, name, keep_text)
        spec, decode, paths = fields.data_spec, fields.decode, list(fields.specs)
        left_out += fields.left_out
    warn_left_out(name, left_out)
    if split is None and len(dataset.info.splits) > 1:
        splits = (f"{key} ({s.num_examples:,} episodes)" for key, s in dataset.info.splits.items())
        message = f"The splits of {name} are joined: {', '.join(splits)}. Choose one with split."
        warnings.warn(message, stacklevel=2)
    return write_recording(
        name,
        _episodes(name, dataset.episodes(paths), decode, keep_last_action),
        spec,
        folder,
        keep_last_action=keep_last_action,
        environment=ours.get("environment", {}),
    )


def _our_description(dataset: RldsFolder) -> dict[str, Any]:
    """What `export_to_rlds` noted, unless the dataset has been given other features since."""
    metadata = dataset.info.metadata
    if metadata is None or "drivetrain" not in list(metadata.keys()):
        return {}
    ours: dict[str, Any] = metadata["drivetrain"]
    written = rlds_features.step_features(import_tfds(), Layout(ours))
    before, now = (
        {path: (feature.shape, feature.np_dtype) for path, feature in features.items()}
        for features in (written, dataset.step_features)
    )
    return ours if before == now else {}


def _episodes(
    name: str, stored: Iterable[Any], decode: Callable[[Any], Steps], keep_last_action: bool
) -> Iterator[Episode]:
    for index, arrays in enumerate(stored):
        if not arrays:
            yield Episode((), (), (), (), None, np.zeros(0, bool))
            continue
        try:
            yield to_episode(decode(arrays), keep_last_action)
        except ValueError as error:
            raise ValueError(f"In episode {index} of {name}, {error}.") from error
