"""Finds finished runs, and sorts them into groups that differ only in their seeds."""

import functools
import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..._runtime.output import printable
from ...environments._recovery.checksums import checksum
from ...specs import Nest
from .._gin import run_settings
from .._identity.identity import Identity
from .._loop.config import TRAIN, Role
from .._run_folder import checkpoints, run_folder
from ..errors import JobError, one_line

_SEED = f"{TRAIN}.seed"


class FinishedRun(NamedTuple):
    """What a comparison needs of a run. Its `score` is the last mean return, or NaN."""

    path: Path
    settings: Nest
    identity: Identity
    seed: int
    env_steps: int
    score: float
    log: list[dict[str, Any]]
    was_stopped: bool = False


class Group(NamedTuple):
    """Runs that differ only in their seeds, the lowest score first.

    `settings` has the text of each setting in which any two groups differ. The text is `None` for a
    setting that these runs do not have, such as another agent's.
    """

    runs: list[FinishedRun]
    settings: dict[str, str | None]


def is_run(folder: Path) -> bool:
    """Whether a job has started there."""
    names = run_folder.METRICS, run_folder.RESULT, run_folder.CONFIG
    return any((folder / name).is_file() for name in names)


def read_runs(folders: Sequence[Path]) -> tuple[list[FinishedRun], dict[Path, str]]:
    """The finished runs in or below `folders`, each once, and what is wrong with the others."""
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise JobError(f"There is no folder {missing[0]}.")
    runs, left_out = [], {}
    seen: set[Path] = set()
    by_results: dict[tuple[int, int, str], list[FinishedRun]] = {}
    for path in itertools.chain.from_iterable(_run_folders(folder, seen) for folder in folders):
        try:
            run = _read(path)
            twins = by_results.setdefault((run.seed, run.env_steps, repr(run.score)), [])
            if original := next((other for other in twins if _is_copy(run, other)), None):
                raise JobError(f"it has the settings, the seed and the results of {original.path}.")
            twins.append(run)
            runs.append(run)
        except (JobError, OSError) as error:
            left_out[path] = one_line(error)
    return runs, left_out


def _is_copy(one: FinishedRun, other: FinishedRun) -> bool:
    first, second = ({x["env_steps"]: x.get("mean_return") for x in y.log} for y in (one, other))
    is_alike = all(first[step] == second[step] for step in first.keys() & second.keys())
    return is_alike and not _differing(one, other, callbacks_count=True)


def _run_folders(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # It was named twice, or a link leads back to it.
        return
    seen.add(folder.resolve())
    try:
        if is_run(folder):
            yield folder
        children = sorted(child for child in folder.iterdir() if child.is_dir())
    except OSError as error:
        warnings.warn(printable(f"Cannot look into {folder}: {error.strerror}."), stacklevel=2)
        return
    for child in children:
        yield from _run_folders(child, seen)


def _read(path: Path) -> FinishedRun:
    if (result := run_folder.read_result(path)) is None:
        raise JobError("it has not finished.")
    score, seed = result.get("eval_mean_return"), result.get("seed")
    is_scored = isinstance(score, int | float) and math.isfinite(score)
    if not ((is_scored or result.get("env", "") is None) and isinstance(seed, int)):
        raise JobError(f"its {run_folder.RESULT} lacks a seed or a finite eval_mean_return.")
    if (checkpoint := _readable_checkpoint(path)) is None:
        raise JobError("it has no checkpoint, which would hold its settings.")
    if not (log := run_folder.read_log(path)) or log[-1]["env_steps"] != result["env_steps"]:
        raise JobError(f"its {run_folder.METRICS} has lost lines.")
    settings, was_stopped = checkpoint["settings"], bool(result.get("stopped_by"))
    identity = Identity(**checkpoint["identity"])
    return FinishedRun(
        path=path,
        settings=settings,
        identity=identity,
        seed=seed,
        env_steps=result["env_steps"],
        score=score if is_scored else math.nan,  # type: ignore[arg-type]
        log=log,
        was_stopped=was_stopped,
    )


def _readable_checkpoint(path: Path) -> Nest:
    """The newest checkpoint; or if that is private, the best agent, which has the settings too."""
    try:
        return checkpoints.load_newest(path, replay=False)
    except JobError as error:
        if not isinstance(error.__cause__, PermissionError):
            raise
    return checkpoints.load(path, "best", replay=False)


def grouped(runs: Sequence[FinishedRun]) -> list[Group]:
    """The groups, in the order of their settings."""
    differing = functools.partial(_differing, callbacks_count=any(run.was_stopped for run in runs))
    alike: list[list[FinishedRun]] = []
    for run in runs:
        peers = next((x for x in alike if not any(differing(run, other) for other in x)), None)
        if peers is None:
            alike.append([run])
        else:
            peers.append(run)

    # A setting that is new in a release is known only to the later runs of a group.
    fullest = [max(peers, key=lambda run: len(run_settings.flat(run.settings))) for peers in alike]
    pairs = itertools.combinations(fullest, 2)
    names = sorted({name for pair in pairs for name in differing(*pair)}, key=_job_first)
    groups = []
    for peers, run in zip(alike, fullest, strict=True):
        texts = run_settings.flat(run.settings) | _labels(run.identity)
        by_score = sorted(peers, key=lambda run: (run.score, run.seed))
        groups.append(Group(by_score, {name: texts.get(name) for name in names}))
    return sorted(groups, key=lambda group: [_by_value(x) for x in group.settings.values()])


def _differing(one: FinishedRun, other: FinishedRun, *, callbacks_count: bool) -> set[str]:
    """The names of the settings that differ; or failing that, "behaviour" or "code".

    Observers are ignored, since their settings often hold the run's seed or folder.
    """
    roles = (Role.FIXED, Role.ENDS, *[Role.MAY_END] * callbacks_count)
    found = run_settings.differences(one.settings, other.settings)
    if names := {name for name in found if found[name].role in roles} - {_SEED}:
        return names
    before, now = one.identity, other.identity
    changes = before.changed_episode, before.changed_tables, before.changed_schedules
    if before.data != now.data or any(changed(now) for changed in changes):
        return {"behaviour"}
    if before.changed_code(now):
        return {"code"}
    return {"behaviour"} if before.changed_held_out(now) else set()


def _labels(identity: Identity) -> dict[str, str]:
    """Checksums of behaviour and code, shown to tell apart groups with equal settings."""
    held_out = [identity.held_out[x] for x in ("episode", "tables", "code") if identity.held_out]
    parts = {
        "behaviour": (
            identity.episode,
            identity.tables,
            identity.schedules,
            *held_out,
            identity.data,
        ),
        "code": identity.code,
    }
    return {name: f"#{checksum(part, {}):08x}" for name, part in parts.items()}


def _job_first(name: str) -> tuple[bool, str]:
    return not name.startswith(f"{TRAIN}."), name


def _by_value(text: str | None) -> tuple[float, str]:
    try:
        return float(text or ""), ""
    except ValueError:
        return math.inf, text or ""
