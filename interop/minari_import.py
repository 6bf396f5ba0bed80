"""Minari datasets as recordings."""

import os
from collections.abc import Sequence
from typing import Any

from ..environments._gymnasium.spaces import spec_from_space
from ..recordings.recording import Recording
from ._datasets.dropped_fields import DroppedFields
from ._datasets.importing import keeps_last_action, write_recording
from ._datasets.minari_episodes import MinariEpisodes
from ._datasets.minari_spaces import import_minari, without_text

__all__ = ["import_from_minari"]


def import_from_minari(
    dataset_id: str,
    folder: str | os.PathLike[str],
    *,
    drop: Sequence[str] = (),
    keep_last_action: bool = False,
    drop_last_action: bool = False,
) -> Recording:
    """Copies a local Minari dataset into a new recording, one episode at a time, and audits it.

    The recording keeps the dataset's spaces, for `export_to_minari`. Infos and episode metadata
    go to its policy info. It raises `ValueError` rather than drop anything that no argument
    allows. A failed import leaves nothing behind.

    Args:
        dataset_id: Of a dataset under `MINARI_DATASETS_PATH`. Nothing is downloaded.
        folder: Absent or empty.
        drop: Fields to leave out, such as "infos", "seed" or the text "observations/mission".
        keep_last_action: For episodes that lack their final observation. The last one that they
            have is repeated.
        drop_last_action: Whether to leave out the last action of such episodes instead.
    """
    keep_last = keeps_last_action(keep_last_action, drop_last_action)
    minari = import_minari()
    dataset = _open(minari, dataset_id)
    env_spec = dataset.storage.metadata.get("env_spec")
    environment = {"env_spec": env_spec} if env_spec else {}
    specs, dropped = {}, DroppedFields(drop)
    for field in ("observation", "action"):
        space = without_text(getattr(dataset, f"{field}_space"), f"{field}s", dropped)
        if space is None:
            raise ValueError(f"The {field} of {dataset_id} is only text, which is not imported.")
        environment[f"{field}_space"] = minari.serialization.serialize_space(space)
        specs[field] = spec_from_space(space, field)
    episodes = MinariEpisodes(dataset, specs["observation"], specs["action"], dropped)
    return write_recording(
        dataset_id,
        episodes,
        episodes.data_spec,
        folder,
        keep_last=keep_last,
        environment=environment,
    )


def _open(minari: Any, dataset_id: str) -> Any:
    try:
        return minari.load_dataset(dataset_id, download=False)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"Minari has no {dataset_id!r} in {minari.storage.get_dataset_path()}, and nothing is "
            f"downloaded. To fetch it, run: minari download {dataset_id}"
        ) from None
    except (ValueError, KeyError, AssertionError) as error:
        raise ValueError(f"Minari cannot open {dataset_id}: {error!r}") from error
