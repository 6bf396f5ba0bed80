"""Recordings as RLDS datasets of TensorFlow Datasets, and such datasets as recordings."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..recordings._format.layout import Layout, Steps
from ..recordings._format.new_folder import new_folder
from ..recordings._format.shard_writer import SHARD_BYTES
from ..recordings.recording import Recording
from ._datasets import rlds_features
from ._datasets.dropped_fields import DroppedFields
from ._datasets.importing import Episode, keeps_last_action, write_recording
from ._datasets.rlds_fields import INVALID, ForeignFields, to_episode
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
    drop: Sequence[str] = (),
    keep_text: bool = False,
    keep_last_action: bool = False,
    drop_last_action: bool = False,
    missing_reward: float | None = None,
) -> Recording:
    """Copies a local RLDS dataset into a new recording, one episode at a time, and audits it.

    It raises `ValueError` rather than join, drop or invent anything that no argument allows.
    Episodes that are flagged `invalid` are left out, and a warning counts them. A failed import
    leaves nothing behind.

    Args:
        source: The folder with `dataset_info.json`, or one above it that holds no other dataset.
        folder: Absent or empty.
        split: Such as "train", "train[:100]" or "train+test". Needed if there are several.
        drop: Fields to leave out, such as "steps/contacts" or "episode_metadata".
        keep_text: Whether to keep text in observations and actions, which networks cannot take.
        keep_last_action: For datasets whose last step holds a real action and reward. Its
            observation is repeated as the final one.
        drop_last_action: Whether to keep only the observation of such a last step.
        missing_reward: The reward of every step, if the dataset has none.
    """
    keep_last = keeps_last_action(keep_last_action, drop_last_action)
    dataset, name = RldsFolder(source, split), os.fspath(source)
    decode: Callable[[Any], Steps]
    ours = _our_description(dataset)
    if ours and not drop and set(dataset.episode_features) <= {INVALID}:
        layout, paths = Layout(ours), list(dataset.step_features)
        spec, decode = layout.data_spec, functools.partial(rlds_features.decode, layout)
        environment = ours.get("environment", {})
    else:
        fields = ForeignFields(dataset, name, DroppedFields(drop), keep_text, missing_reward)
        spec, decode, paths, environment = fields.data_spec, fields.decode, list(fields.specs), {}
    if ours:
        keep_last = False  # Our last steps hold no action.
    if INVALID in dataset.episode_features:
        paths.append(INVALID)
    episodes = _episodes(name, dataset.episodes(paths), decode, keep_last, missing_reward)
    return write_recording(
        name, episodes, spec, folder, keep_last=keep_last, environment=environment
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
    name: str,
    stored: Iterable[Any],
    decode: Callable[[Any], Steps],
    keep_last: bool | None,
    missing_reward: float | None,
) -> Iterator[Episode]:
    for index, arrays in enumerate(stored):
        if not arrays:
            yield Episode.left_out()
        elif INVALID in arrays and arrays.pop(INVALID).any():
            yield Episode.left_out("the flag invalid is set, so the episode is left out")
        else:
            try:
                yield to_episode(decode(arrays), keep_last, missing_reward)
            except ValueError as error:
                raise ValueError(f"In episode {index} of {name}, {error}.") from error
