"""Recordings as Minari datasets."""

import contextlib
import os
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..recordings._format.layout import Layout, Steps
from ..recordings._format.new_folder import new_folder
from ..recordings.recording import Recording
from ..specs import ArraySpec, Nest, nest
from ..trajectories import Trajectory
from ._datasets.minari_hdf5 import write_episodes
from ._datasets.minari_spaces import import_minari, spaces_for

__all__ = ["export_to_minari"]

_STORE = "MINARI_DATASETS_PATH"


def export_to_minari(
    directory: Recording | str | os.PathLike[str], dataset_id: str, **metadata: Any
) -> Any:
    """Copies a recording, without loss, into a new local `MinariDataset`, which it returns.

    Discounts and policy infos go to `infos["discount"]` and `infos["policy_info"]`, where entry t
    belongs to action t and the last is 0. The dataset appears only once it is whole.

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
    notes |= {"total_episodes": recording.num_episodes, "total_steps": recording.num_steps}
    with new_folder(path) as partial:
        # Minari describes an empty dataset in a store of its own, and the episodes are added here.
        store = partial / "store"
        with _storing_in(store), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* is (set to )?None", UserWarning)
            storage = minari.create_dataset_from_buffers(
                dataset_id, [], data_format="hdf5", jpeg_encoding=False, **options
            ).storage
        episodes = map(_episode_fields, recording.rlds_episodes())
        write_episodes(storage.data_path / "main_data.hdf5", episodes)
        storage.update_metadata(notes | {"dataset_size": storage.get_size()})
        storage.data_path.rename(partial / "data")
        for file in store.rglob(minari.namespace.NAMESPACE_METADATA_FILENAME):
            if not (target := minari.storage.get_dataset_path() / file.relative_to(store)).exists():
                shutil.move(file, target)
        shutil.rmtree(store)
    return minari.load_dataset(dataset_id, download=False)


@contextlib.contextmanager
def _storing_in(folder: Path) -> Iterator[None]:
    """Points Minari to another folder. It takes that only from the environment."""
    before = os.environ.get(_STORE)
    os.environ[_STORE] = str(folder)
    try:
        yield
    finally:
        if before is None:
            del os.environ[_STORE]
        else:
            os.environ[_STORE] = before


def _new_path(minari: Any, dataset_id: str) -> Path:
    """Where Minari will look for the dataset, once it is known that the place is free."""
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


def _episode_fields(steps: Steps) -> dict[str, Any]:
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
