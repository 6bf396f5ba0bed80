"""The arguments of `train`, each with what it means to a run if it changes."""

import dataclasses
import enum
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, TypeVar, get_args

from ..._runtime import check_flags, checked_count, checked_number
from ...environments._recovery.figures import MODES
from ..errors import blamed_on
from . import sizes

T = TypeVar("T")

TRAIN = "drivetrain.train"
"""The gin name of the function."""


class Role(enum.IntEnum):
    """What a change of a setting means for a run.

    A setting that several arguments of `train` use takes the role that is listed first here.
    """

    FIXED = enum.auto()
    """A run cannot go on with another value, and `compare` separates runs that differ in it."""
    WATCHES = enum.auto()
    """A run cannot go on with another value, but it changes no score."""
    ENDS = enum.auto()
    """A run can go on with another value, but `compare` separates runs that differ in it."""
    MAY_END = enum.auto()
    """Counts as `ENDS` if a callback has ended a run, and otherwise as `FREE`."""
    FREE = enum.auto()
    """The setting changes no result."""


Count = Annotated[int, range(1, sys.maxsize)]
Whole = Annotated[int, range(sys.maxsize)]
Interval = Annotated[int | None, range(1, sys.maxsize)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class JobConfig:
    """See `train` for the meanings. A field is `FIXED` unless it gives another role.

    The plain values are checked, and counts become integers.
    """

    env: Any
    agent: Any
    steps: Annotated[Count, Role.ENDS]
    seed: Whole
    num_envs: Count
    num_workers: Annotated[Whole, Role.FREE]
    env_wrappers: Sequence[Any]
    collector: Callable[..., Any] | None
    unroll_length: Count
    observers: Annotated[Sequence[Any], Role.WATCHES]
    transition_observers: Annotated[Sequence[Any], Role.WATCHES]
    info_observers: Annotated[Sequence[Any], Role.WATCHES]
    schedule_steps: Annotated[Interval, Role.ENDS]
    eval_episodes: Count
    eval_max_episode_steps: Interval
    eval_interval: Interval
    log_interval: Annotated[Interval, Role.WATCHES]
    checkpoint_seconds: Annotated[float, Role.FREE]
    checkpoint_replay: Annotated[bool, Role.FREE]
    callbacks: Annotated[Sequence[Any], Role.MAY_END]
    init_from: Any
    overlap: bool
    allow_inexact_resume: Annotated[bool, Role.FREE]
    eval_env: Any
    info_keys: Annotated[Any, Role.FREE]
    loggers: Annotated[Sequence[Any], Role.FREE]
    data: Annotated[Any, Role.ENDS]  # It may move. A run records a checksum of its contents.

    has_training_env: ClassVar[bool] = True
    """False with `data` and no `env`. Any `eval_env` then stands in `env`, to give the specs."""

    def __post_init__(self) -> None:
        with blamed_on(TRAIN):
            for field in dataclasses.fields(self):
                value, counts = getattr(self, field.name), _annotation_of(field, range)
                if counts and not (value is None and get_args(field.type)[0] == int | None):
                    value = checked_count(field.name, value, counts.start)
                    object.__setattr__(self, field.name, value)
            sizes.check_counts(self.num_envs, self.num_workers, self.eval_episodes)
            check_flags(checkpoint_replay=self.checkpoint_replay, overlap=self.overlap)
            check_flags(allow_inexact_resume=self.allow_inexact_resume)
            checked_number("checkpoint_seconds", self.checkpoint_seconds, 0, math.inf)
            object.__setattr__(self, "info_keys", checked_info_keys(self.info_keys))
        for name in "init_from", "data":
            if isinstance(path := getattr(self, name), str | os.PathLike):
                object.__setattr__(self, name, os.path.normpath(path))
        if self.env is None:
            object.__setattr__(self, "has_training_env", self.data is None)
            object.__setattr__(self, "env", default_env(self.data, self.eval_env))

    def with_role(self, role: Role) -> list[Any]:
        """The values of the arguments that have this role."""
        return [getattr(self, name) for name in ROLES if ROLES[name] is role]


def default_env(data: object, eval_env: object) -> Any:
    """What `env=None` stands for."""
    return "CartPole-v1" if data is None else eval_env


def checked_info_keys(given: object) -> dict[str, str]:
    """`train`'s `info_keys` as a dict, sorted by key."""
    is_list = isinstance(given, list | tuple) and all(isinstance(key, str) for key in given)
    keys = dict.fromkeys(given, "last") if is_list else given  # type: ignore[call-overload]
    if not (isinstance(keys, Mapping) and all(isinstance(key, str) for key in keys)):
        raise TypeError(
            f"info_keys must be a list, or a dict such as {{'profit': 'sum'}}; got {given!r}."
        )
    for key, mode in keys.items():
        if mode not in MODES:
            raise ValueError(f"info_keys[{key!r}] must be 'sum', 'mean' or 'last', got {mode!r}.")
    return dict(sorted(keys.items()))


def _annotation_of(field: dataclasses.Field[Any], kind: type[T]) -> T | None:
    return next((x for x in getattr(field.type, "__metadata__", ()) if isinstance(x, kind)), None)


ROLES = {x.name: _annotation_of(x, Role) or Role.FIXED for x in dataclasses.fields(JobConfig)}
"""The role of each argument of `train`, by its name."""
