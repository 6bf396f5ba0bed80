"""Which fields of someone else's RLDS steps a recording takes, and what their flags mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...recordings._format.layout import Steps
from ...specs import Array, ArraySpec, BoundedArraySpec, nest
from ...trajectories import Trajectory
from .importing import Episode
from .rlds_features import Path, nested
from .rlds_folder import RldsFolder, import_tfds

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
        left_out: The others, each with its reason.
    """

    def __init__(self, folder: RldsFolder, source: str, keep_text: bool) -> None:
        self.specs: dict[Path, ArraySpec] = {}
        self.left_out: list[str] = []
        for path, feature in folder.step_features.items():
            found = _spec(folder, path, feature, keep_text)
            if isinstance(found, str):
                self.left_out.append(f"steps/{'/'.join(path)} ({found})")
            else:
                self.specs[path] = found
        for name in ("observation", "action"):
            if name not in nested(self.specs):
                others = f" Left out: {', '.join(self.left_out)}." if self.left_out else ""
                raise ValueError(f"The steps of {source} have no {name} to import.{others}")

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
            path: _as_text(array) if array.dtype == object else array
            for path, array in arrays.items()
        }
        steps = _sorted_into_steps(values)
        return Steps(*steps[:4], *(None if x is None else x.reshape(-1) for x in steps[4:]))


def _spec(folder: RldsFolder, path: Path, feature: Any, keep_text: bool) -> ArraySpec | str:
    """A field's spec, or why it is left out."""
    kinds = import_tfds().features
    if isinstance(feature, kinds.Dataset) or not isinstance(feature.shape, tuple):
        return "a sequence within a step"
    shape, dtype = feature.shape, np.dtype(feature.np_dtype)
    if None in shape and isinstance(feature, kinds.Image):  # TFDS's default leaves the size open.
        shape = next(folder.episodes([path])).get(path, np.zeros((0, *[0] * 3))).shape[1:]
    if None in shape:
        return "its shape varies"
    is_text = dtype.kind in "OSU"
    if path[0] in ("discount", *_FLAGS) and (path[1:] or np.prod(shape) != 1 or is_text):
        return "not one number"
    if is_text:
        if path[0] == "reward":
            return "text"
        return ArraySpec(shape, object) if keep_text else "text; keep_text keeps it"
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


def _as_text(array: Array) -> Array:
    """TensorFlow gives bytes. Those that are not UTF-8 stay so."""
    try:
        return np.array([x.decode() for x in array.flat], object).reshape(array.shape)
    except UnicodeDecodeError:
        return array


def to_episode(steps: Steps, keep_last_action: bool) -> Episode:
    """RLDS steps as actions. The last step is only an observation, unless `keep_last_action`.

    Raises:
        ValueError: If the flags say that the steps are not one episode.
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
    if steps.reward is None:
        remarks.append("there is no reward. It is taken as 0")
        steps = steps._replace(reward=np.zeros(count, np.float32))
    if steps.is_terminal is not None and steps.discount is not None and not terminal[-1]:
        of_actions = steps.discount if keep_last_action else steps.discount[:-1]
        if np.any(of_actions[-1:] == 0):
            remarks.append(_ZERO_DISCOUNT)
    if keep_last_action:  # Such datasets flag the action that ends the episode.
        return Episode(*steps[:5], terminal, tuple(remarks))
    if terminal[0]:
        remarks.append("the first step is terminal, though no action led to it. That is ignored")
    lost = [
        name
        for name in ("action", "reward", "policy_info")
        if any(np.any(leaf[-1:].astype(bool)) for leaf in nest.flatten(getattr(steps, name)))
    ]
    if lost or (steps.is_last is not None and not last[-1]):
        remarks.append(
            f"the last step {'' if last[-1] else 'is not marked is_last, but '}serves as the final "
            f"observation, which leaves out its {' and '.join(lost or ['action'])}. "
            "keep_last_action keeps the step whole, by repeating its observation"
        )
    action, info, reward = nest.map_structure(lambda leaf: leaf[:-1], steps[1:4])
    discount = None if steps.discount is None else steps.discount[:-1]
    return Episode(steps.observation, action, info, reward, discount, terminal[1:], tuple(remarks))
