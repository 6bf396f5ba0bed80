"""Opens a TFDS folder on the local disk, and reads its episodes in their stored order."""

import functools
import itertools
import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime import import_optional
from ...specs import Array
from .importing import PER_EPISODE
from .rlds_features import Path as FieldPath

_PACKAGES = "tensorflow-datasets", "importlib-resources"
_INFO = "dataset_info.json"
_CHUNK = 128  # Steps. `tf.data` may allocate a whole batch first, so none can stand for all.


def import_tfds() -> Any:
    """TensorFlow Datasets, or an error that says how to install it."""
    import_optional("importlib_resources", *_PACKAGES)
    return import_optional("tensorflow_datasets", *_PACKAGES)


class RldsFolder:
    """An RLDS dataset. TFDS is given only absolute local paths, so it stays off the network.

    Args:
        source: The folder with `dataset_info.json`, or one above it that holds no other dataset.
        split: In TFDS's notation; `None` stands for the only one.

    Attributes:
        info: TFDS's `DatasetInfo`.
        step_features: The feature of each field of a step.
        episode_features: Likewise for an episode's other fields, whose paths start with
            `PER_EPISODE`.
    """

    def __init__(self, source: str | os.PathLike[str], split: str | None) -> None:
        self._path = _dataset_folder(source)
        self._tfds = tfds = import_tfds()
        try:
            self._builder = tfds.builder_from_directory(self._path)
        except Exception as error:  # TFDS passes on whatever its parsers raise.
            raise ValueError(f"TFDS cannot open {self._path}: {error}") from error
        self.info = self._builder.info
        features = self.info.features
        is_dict = isinstance(features, tfds.features.FeaturesDict)
        steps = dict(features.items()).get("steps") if is_dict else None
        if not isinstance(steps, tfds.features.Sequence):
            raise ValueError(f"{self._path} is not RLDS: it has no sequence called 'steps'.")
        self.step_features = dict(self._leaves(steps.feature, ()))
        fields = self._leaves(features, (PER_EPISODE,))
        self.episode_features = {path: feature for path, feature in fields if path[1] != "steps"}
        splits = self.info.splits
        if split is None and len(splits) > 1:
            sizes = ", ".join(f"{key} ({s.num_examples:,} episodes)" for key, s in splits.items())
            raise ValueError(
                f"{source} has several splits: {sizes}. Choose one, as in "
                f"--split={next(iter(splits))}, or join them with --split={'+'.join(splits)}"
            )
        self._split = next(iter(splits), "") if split is None else split
        self._check_files()

    def _leaves(self, feature: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
        if isinstance(feature, self._tfds.features.FeaturesDict):
            for name, sub in sorted(feature.items()):
                yield from self._leaves(sub, (*path, name))
        else:
            yield path, feature

    def _check_files(self) -> None:
        if (kind := getattr(self.info.file_format, "value", "tfrecord")) != "tfrecord":
            raise ValueError(f"{self._path} is stored as {kind}; only tfrecord is imported.")
        try:
            chosen = self.info.splits[self._split]
            files = [Path(part.filename) for part in chosen.file_instructions]
        except (ValueError, KeyError, AssertionError) as error:
            raise ValueError(
                f"{self._path} has no episodes in the split {self._split!r}. Its splits are: "
                f"{', '.join(self.info.splits) or 'none'}."
            ) from error
        if not files:
            raise ValueError(f"{self._path} has no episodes in the split {self._split!r}.")
        for file in files:
            if not (file.is_absolute() and file.is_file()):
                raise FileNotFoundError(f"{file} is missing; {_INFO} lists it.")
        self._num_episodes: int = chosen.num_examples

    def episodes(self, paths: Iterable[FieldPath]) -> Iterator[dict[FieldPath, Array]]:
        """These fields of each episode, `[steps, ...]`. Empty episodes come last, as `{}`.

        A field of the episode itself is repeated for every step.
        """
        import tensorflow as tf

        wanted = list(paths)
        paths = [path for path in wanted if path not in self.episode_features]
        constants = [path for path in wanted if path in self.episode_features]

        as_written = tf.autograph.experimental.do_not_convert

        def pick(step: Mapping[str, Any]) -> tuple[Any, ...]:
            return tuple(functools.reduce(operator.getitem, path, step) for path in paths)

        def chunks(index: Any, episode: Mapping[str, Any]) -> Any:
            steps = episode["steps"]
            if isinstance(steps, tf.data.Dataset):
                steps = steps.map(as_written(pick))
            else:
                steps = tf.data.Dataset.from_tensor_slices(pick(steps))
            own = (functools.reduce(operator.getitem, path[1:], episode) for path in constants)
            heads = tf.data.Dataset.from_tensors((index, *own)).repeat()
            return tf.data.Dataset.zip((heads, steps.batch(_CHUNK)))

        one_at_a_time = self._tfds.ReadConfig(
            try_autocache=False,
            skip_prefetch=True,
            interleave_cycle_length=1,
            interleave_block_length=1,
            num_parallel_calls_for_decode=1,
            num_parallel_calls_for_interleave_files=1,
        )
        dataset = self._builder.as_dataset(self._split, read_config=one_at_a_time)
        stream, count = dataset.enumerate().flat_map(as_written(chunks)).as_numpy_iterator(), 0
        try:
            for _, group in itertools.groupby(stream, lambda chunk: chunk[0][0]):
                heads, parts_of_steps = zip(*group, strict=True)
                fields = list(zip(*parts_of_steps, strict=True))
                if any(part.shape[1:] != parts[0].shape[1:] for parts in fields for part in parts):
                    raise self._sizes_differ(paths)
                arrays = dict(zip(paths, map(np.concatenate, fields), strict=True))
                for path, value in zip(constants, heads[0][1:], strict=True):
                    once = np.array([value], object if isinstance(value, bytes) else None)
                    arrays[path] = np.repeat(once, len(arrays[paths[0]]), 0)
                yield arrays
                count += 1
        except tf.errors.OpError as error:
            if re.search("Cannot (add tensor to the batch|batch tensors)", error.message):
                raise self._sizes_differ(paths) from error
            cause = error.message.rpartition("}} ")[2].partition("[[")[0].strip()
            raise ValueError(f"Cannot read the episodes of {self._path}: {cause}") from error
        yield from ({} for _ in range(self._num_episodes - count))

    def _sizes_differ(self, paths: Iterable[FieldPath]) -> ValueError:
        names = (f"steps/{'/'.join(p)}" for p in paths if None in self.step_features[p].shape)
        return ValueError(
            f"The images of {' or '.join(names)} change size within an episode of {self._path}. "
            "All images of a field must have one size."
        )


def _dataset_folder(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser().absolute()
    if not path.is_dir():
        raise FileNotFoundError(f"{source} is not a local folder, and nothing is downloaded.")
    for pattern in (_INFO, f"*/{_INFO}", f"*/*/{_INFO}", f"*/*/*/{_INFO}"):
        found = sorted(file.parent for file in path.glob(pattern) if file.parent.name[:1] != ".")
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"{path} holds several datasets. Choose: {', '.join(map(str, found))}")
    raise FileNotFoundError(f"{path} is not a TFDS dataset: it has no {_INFO}.")
