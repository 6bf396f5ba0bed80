"""Recordings as Minari datasets."""

import os
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..recordings._format.layout import Layout, Steps
from ..recordings.recording import Recording
from ..specs import ArraySpec, Nest, nest
from ..trajectories import Trajectory
from ._datasets.minari_spaces import import_minari, spaces_for

__all__ = ["export_to_minari"]


def export_to_minari(
    directory: Recording | str | os.PathLike[str], dataset_id: str, **metadata: Any
) -> Any:
    """Copies a recording, without loss, into a new local `MinariDataset`, which it returns.

    Discounts and policy infos go to `infos["discount"]` and `infos["policy_info"]`, where entry t
    belongs to action t and the last is 0. A failed export leaves no dataset behind.

    Args:
        directory: A recording, or its folder.
        dataset_id: Such as "cartpole/random-v0". Minari keeps it under `MINARI_DATASETS_PATH`.
        **metadata: For `minari.create_dataset_from_buffers`, such as `env` or `description`.
            Unless the recording came from Minari, only `env`, or `observation_space` and
            `action_space`, can tell an integer `Box` from a `MultiDiscrete`.
    """
    minari = import_minari()
    recording = (
        directory if isinstance(directory, Recording) else Recording(directory, named_tuples=())
    )
    spec = recording.data_spec
    _check_fits(spec)
    path = _new_path(minari, dataset_id)
    options = metadata | spaces_for(recording, metadata)
    notes: dict[str, Any] = {"drivetrain": Layout.of(spec).description}
    if metadata.get("env") is None and "env_spec" in recording.environment:
        notes["env_spec"] = recording.environment["env_spec"]

    def buffers() -> Iterator[Any]:
        for index, steps in enumerate(recording.rlds_episodes()):
            yield minari.data_collector.EpisodeBuffer(id=index, **_buffer_fields(steps))

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* is (set to )?None", UserWarning)
            dataset = minari.create_dataset_from_buffers(
                dataset_id, buffers(), data_format="hdf5", jpeg_encoding=False, **options
            )
        dataset.storage.update_metadata(notes)
        return minari.load_dataset(dataset_id, download=False)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise


def _new_path(minari: Any, dataset_id: str) -> Path:
    """Where Minari will write the dataset, once it is known that it can."""
    try:
        minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    except TypeError:  # Minari's pattern lets the version be absent, and its parser does not.
        raise ValueError(f"The id {dataset_id!r} needs a version, as in {dataset_id}-v0.") from None
    path: Path = minari.storage.get_dataset_path(dataset_id)
    if path.exists():
        raise FileExistsError(f"Minari already has {dataset_id!r}, in {path}.")
    if not path.is_absolute():
        raise ValueError(f"Minari cannot write to {path}: MINARI_DATASETS_PATH must be absolute.")
    return path


def _check_fits(spec: Trajectory) -> None:
    if not isinstance(spec.reward, ArraySpec):
        raise ValueError("Minari holds one array of rewards, and this recording's are a nest.")
    for field in ("observation", "action", "policy_info"):
        _with_plain_tuples(getattr(spec, field), field)
        for path, leaf in nest.named_leaves(getattr(spec, field), field):
            if leaf.dtype.kind not in "biuf" or 0 in leaf.shape:
                raise ValueError(f"{path} is {leaf}; only arrays of real numbers are exported.")


def _buffer_fields(steps: Steps) -> dict[str, Any]:
    actions = nest.map_structure(lambda leaf: leaf[:-1], steps.action)
    infos = {"discount": steps.discount}
    if nest.flatten(steps.policy_info):
        infos["policy_info"] = _with_plain_tuples(steps.policy_info, "policy_info")
    return {
        "observations": _with_plain_tuples(steps.observation, "observation"),
        "actions": _with_plain_tuples(actions, "action"),
        "rewards": steps.reward[:-1],
        "terminations": steps.is_terminal[1:],
        "truncations": np.logical_and(steps.is_last, ~steps.is_terminal)[1:],
        "infos": infos,
    }


def _with_plain_tuples(values: Nest, path: str) -> Nest:
    """A nest of only dicts and tuples, whose keys can name HDF5 groups."""
    if isinstance(values, tuple | list):
        return tuple(_with_plain_tuples(sub, f"{path}[{i}]") for i, sub in enumerate(values))
    if not isinstance(values, dict):
        return values
    for key in values:
        if not isinstance(key, str) or key in ("", ".") or {"/", "\0"} & set(key):
            raise ValueError(f"{path} has the key {key!r}; Minari needs names without a slash.")
    return {key: _with_plain_tuples(sub, f"{path}[{key!r}]") for key, sub in values.items()}
