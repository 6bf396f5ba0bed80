"""Which fields of someone else's RLDS steps a recording takes, and what their flags mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...recordings._format.layout import Steps
from ...specs import Array, ArraySpec, BoundedArraySpec, nest
from ...trajectories import Trajectory
from .dropped_fields import DroppedFields
from .importing import LAST_ACTION_CHOICE, PER_EPISODE, Episode, as_text
from .rlds_features import Path, nested
from .rlds_folder import RldsFolder, import_tfds

INVALID = PER_EPISODE, "invalid"
"""The path of the flag by which RLDS marks an episode that was not recorded properly."""

_FLAGS = "is_first", "is_last", "is_terminal"
_FLOAT = ArraySpec((), np.float32)
_ZERO_DISCOUNT = (
    "the last action has a discount of 0, though is_terminal is false. The discount is kept, "
    "so the episode counts as terminated"
)


class ForeignFields:
    """The fields of a dataset that does not say which specs it was recorded with.

    Attributes:
        specs: Of the fields that are read.
    """

    def __init__(
        self,
        folder: RldsFolder,
        source: str,
        dropped: DroppedFields,
        keep_text: bool,
        missing_reward: float | None,
    ) -> None:
        self.specs: dict[Path, ArraySpec] = {}
        for path, feature in (folder.step_features | folder.episode_features).items():
            name = "/".join(path[1:] if path in folder.episode_features else ("steps", *path))
            if path == INVALID or dropped.covers(name):
                continue
            found = _spec(folder, path, feature, keep_text)
            if isinstance(found, str):
                dropped.require(name, found)
            else:
                self.specs[path] = found
        dropped.check(source)
        kept = nested(self.specs)
        for name in ("observation", "action"):
            if name not in kept:
                raise ValueError(f"The steps of {source} have no {name} to import.")
        if "reward" not in kept and missing_reward is None:
            raise ValueError(
                f"The steps of {source} have no reward. To give every step one, as for behaviour "
                "cloning, pass --missing_reward=0"
            )

    @property
    def data_spec(self) -> Trajectory:
        """The recording's specs."""
        steps = _sorted_into_steps(self.specs)
        reward = _FLOAT if steps.reward is None else steps.reward
        discount = ArraySpec((), (steps.discount or _FLOAT).dtype)
        kind = ArraySpec((), np.int32)
        return Trajectory(kind, *steps[:3], kind, reward, discount)

    def decode(self, arrays: Mapping[Path, Array]) -> Steps:
        """An episode's arrays by their roles. What the dataset lacks is `None`."""
        values = {
            path: as_text(array) if array.dtype == object else array
            for path, array in arrays.items()
        }
        steps = _sorted_into_steps(values)
        return Steps(*steps[:4], *(None if x is None else x.reshape(-1) for x in steps[4:]))


def _spec(folder: RldsFolder, path: Path, feature: Any, keep_text: bool) -> ArraySpec | str:
    """A field's spec, or why it is left out."""
    kinds = import_tfds().features
    if isinstance(feature, kinds.Dataset) or not isinstance(feature.shape, tuple):
        return "a sequence of its own"
    shape, dtype = feature.shape, np.dtype(feature.np_dtype)
    if None in shape and isinstance(feature, kinds.Image) and path in folder.step_features:
        # TFDS's default leaves the size open.
        shape = next(folder.episodes([path])).get(path, np.zeros((0, *[0] * 3))).shape[1:]
    if None in shape:
        return "its shape varies"
    is_text = dtype.kind in "OSU"
    if path[0] in ("discount", *_FLAGS) and (path[1:] or np.prod(shape) != 1 or is_text):
        return "not one number"
    if is_text:
        if path[0] == "reward":
            return "text"
        if path[0] in ("observation", "action") and not keep_text:
            return "text, which networks cannot take; --keep_text keeps it all the same"
        return ArraySpec(shape, object)
    if isinstance(feature, kinds.ClassLabel) and feature.num_classes:
        return BoundedArraySpec(shape, dtype, 0, feature.num_classes - 1)
    if isinstance(feature, kinds.Image) and dtype.kind == "u":
        return BoundedArraySpec(shape, dtype, 0, np.iinfo(dtype).max)
    return ArraySpec(shape, dtype)


def _sorted_into_steps(values: Mapping[Path, Any]) -> Steps:
    """Fields that RLDS does not define make up the policy info."""
    rest = nested(values)
    known = {name: rest.pop(name, None) for name in Steps._fields if name != "policy_info"}
    info = rest["policy_info"] if list(rest) == ["policy_info"] else rest or ()
    return Steps(policy_info=info, **known)


def to_episode(steps: Steps, keep_last: bool | None, missing_reward: float | None) -> Episode:
    """RLDS steps as actions. The last step is only an observation, unless `keep_last`.

    Raises:
        ValueError: If the flags say that the steps are not one episode, or if the last step holds
            more than an observation and `keep_last` is `None`.
    """
    count, remarks = len(nest.flatten(steps.observation)[0]), []
    first, last, terminal = (
        np.zeros(count, bool) if flags is None else flags.astype(bool) for flags in steps[5:]
    )
    for name, wrong in (("is_first", first[1:]), ("is_last", last[:-1] & ~last[1:])):
        if wrong.any():
            step = wrong.argmax() + (name == "is_first")
            raise ValueError(f"{name} is true at step {step} of {count}")
    if last[:-1].any():
        remarks.append("is_last is true on several final steps. The episode ends at the last one")
    if steps.is_terminal is not None and steps.discount is not None and not terminal[-1]:
        of_actions = steps.discount if keep_last else steps.discount[:-1]
        if np.any(of_actions[-1:] == 0):
            remarks.append(_ZERO_DISCOUNT)
    if keep_last is None:
        _check_last_step(steps)
    if steps.reward is None:
        steps = steps._replace(reward=np.full(count, missing_reward, np.float32))
    if keep_last:  # Such datasets flag the action that ends the episode.
        return Episode(*steps[:5], terminal, tuple(remarks))
    if count == 1:
        return Episode.left_out()
    if terminal[0]:
        remarks.append("the first step is terminal, though no action led to it. That is ignored")
    action, info, reward = nest.map_structure(lambda leaf: leaf[:-1], steps[1:4])
    discount = None if steps.discount is None else steps.discount[:-1]
    return Episode(steps.observation, action, info, reward, discount, terminal[1:], tuple(remarks))


def _check_last_step(steps: Steps) -> None:
    """Raises `ValueError` if taking only the last step's observation would lose anything."""
    held = [
        name
        for name, leaves in (("an action", steps.action), ("a reward", steps.reward))
        if leaves is not None and any(leaf[-1:].astype(bool).any() for leaf in nest.flatten(leaves))
    ]
    if any(map(_ends_with_news, nest.flatten(steps.policy_info))):
        held.append("new values of other fields")
    if held:
        finding = f"holds {' and '.join(held)}"
    elif steps.is_last is not None and not steps.is_last[-1]:
        finding = "is not marked is_last"
    else:
        return
    raise ValueError(f"the last step {finding}, but no observation follows. {LAST_ACTION_CHOICE}")


def _ends_with_news(values: Array) -> bool:
    """Whether the last value is neither blank nor, like an instruction, the one before it again."""
    repeats = np.array_equal(values[-1], values[-2:][0], equal_nan=values.dtype.kind == "f")
    return bool(values[-1:].astype(bool).any()) and not repeats
