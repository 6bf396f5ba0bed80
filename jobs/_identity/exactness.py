"""Decides whether a stored run may go on, and keeps track of whether it does so exactly."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path

from ..._runtime import exactness, machine
from ..._runtime.exactness import (
    ChangeWarning,
    InexactWarning,
    LostStateWarning,
    RegroupedWarning,
    Warned,
)
from ...environments._recovery.job_rows import saved_parts
from ...environments.py_environment import PyEnvironment
from ...specs import Array, Nest
from .._loop.job_batches import JobLoader
from ..errors import JobError
from .identity import Identity, differing_arrays

_HOW_TO_PROCEED = (
    "To go on all the same, pass allow_inexact_resume=True or --allow_inexact_resume. To start "
    "anew, choose another --root_dir."
)
_DRAWS_GLOBALLY = (
    "The environments draw from np.random or random, and were saved with another num_workers. "
    "Use that number again."
)


class Exactness:
    """Judges what differs between a run's checkpoint and the job that continues it.

    Args:
        identity: The identity of the job that is starting.
        is_lenient: Whether the run goes on despite any difference, as `allow_inexact_resume` asks.

    Attributes:
        reasons: Why the run may differ from an unbroken one; none if it is exact.
    """

    def __init__(self, root_dir: Path, identity: Identity, *, is_lenient: bool) -> None:
        self._root_dir, self._identity, self._is_lenient = root_dir, identity, is_lenient
        self._should_repeat = identity.repeats
        self._checked_doubts: set[str] = set()
        self._notices = Warned()  # Warnings from `check_task`, issued if the run goes on.
        self.reasons: list[str] = []

    def check_task(self, saved: Nest, rebuild: Callable[[], tuple[Array, Array]]) -> None:
        """Stops if the code, the environment or the agent is not that of the checkpoint.

        Args:
            rebuild: Restores the agent and builds another. It returns both weight summaries.
        """
        before, now = Identity(**saved["identity"]), self._identity
        self.reasons += saved["inexact_because"]
        self._is_lenient |= saved["is_migrated"]  # An older format holds too little to judge by.
        changes = [f"The source of {name} has changed." for name in before.changed_code(now)]
        if difference := before.changed_episode(now):
            changes.append(f"The environment behaves differently, first in {difference}.")
        changes += [f"{x} holds other data." for x in before.changed_tables(now)]
        changes += ["The data is not that of the run."] * (before.data != now.data)
        changes += [x for x in before.changed_held_out(now) if x not in changes]
        changes += [f"The agent's {name} has changed." for name in before.changed_schedules(now)]
        versions = before.changed_versions(now)
        if not (changes or versions) and _initial_weights_differ(before, now, rebuild):
            changes.append("The agent is built with other first weights.")
        self._should_repeat &= before.repeats and not versions
        versions += ["it computes on a GPU"] * machine.uses_gpu()
        roundings = [f"The run may not go on bit for bit: {x}." for x in versions]
        self._notices = [(InexactWarning, text) for text in changes + roundings]
        if changes and not self._is_lenient:
            self._stop("holds a run with other settings, code or data", changes)

    def check_restored(self, saved: Nest, warned: Warned, processes: int) -> None:
        """Stops if the warnings from restoring show lost state, and otherwise issues them."""
        if self._identity.draws_globally and saved["processes"] not in (None, processes):
            warned = [*warned, (RegroupedWarning, _DRAWS_GLOBALLY)]
        if (losses := self._losses(warned)) and not self._is_lenient:
            self._stop("cannot be continued exactly", losses)
        warned = self._notices + warned
        found = [text for kind, text in warned if issubclass(kind, InexactWarning)]
        self.reasons = list(dict.fromkeys(self.reasons + found))
        exactness.repeat(warned)

    def _losses(self, warned: Warned) -> list[str]:
        stopping = (LostStateWarning, ChangeWarning) if self._should_repeat else LostStateWarning
        return [text for kind, text in warned if issubclass(kind, stopping)]

    def _stop(self, verdict: str, causes: list[str]) -> None:
        more = f" There are {len(causes) - 3} more causes." * (len(causes) > 3)
        raise JobError(
            f"{self._root_dir} {verdict}. {' '.join(causes[:3])}{more} {_HOW_TO_PROCEED}"
        )

    def foresee(self, source_state: Nest, load: JobLoader, seed: int) -> None:
        """Warns if resuming from this state would stop, once for each unsaved object.

        A replay may rebuild such an object. To find out, a worker tries restoring one row.
        """
        row = -1
        for is_row, state in saved_parts(source_state):
            row += is_row
            if not (doubts := sorted(set(state["doubts"]) - self._checked_doubts)):
                continue
            self._checked_doubts.update(doubts)
            trial = functools.partial(_try_restoring, functools.partial(load.row, seed, row), state)
            if (tried := load.apart(trial) if is_row else None) is None:
                causes = [f"Give the owner of {x} a get_state and a set_state." for x in doubts]
                verdict = "may stop, as it cannot save all that has changed"
            else:
                causes = self._losses([x for x in tried if x[0] is not RegroupedWarning])
                verdict = "will stop"
            if causes:
                text = f"A job that continues {self._root_dir} {verdict}. {' '.join(causes)}"
                warnings.warn(text, stacklevel=1)


def _try_restoring(build: Callable[[], PyEnvironment], state: Nest) -> Warned:
    """The warnings from restoring a row twice: from `state`, then from a state after a reset.

    An early checkpoint may be replayed from the very start, which hides losses that later ones
    have. The second round stands for a later checkpoint.
    """
    with exactness.gathered() as warned:
        for _ in range(2):
            with build() as env:
                env.reset()
                env.set_state(state)
                env.reset()
                state = env.get_state()
    return [(kind, text) for kind, text in warned if issubclass(kind, InexactWarning)]


def _initial_weights_differ(
    before: Identity, now: Identity, rebuild: Callable[[], tuple[Array, Array]]
) -> bool:
    """Whether some initial weights differ from the saved run's, and repeat on a rebuild.

    A model that was built before the job, or one without a seed, gives no verdict.
    """
    old, new = before.first_weights, now.first_weights
    if old is None or new is None or old.shape != new.shape:
        return False
    if not (differing := differing_arrays(old, new)).any():
        return False
    restored, rebuilt = rebuild()
    if restored.shape == new.shape:
        differing &= differing_arrays(restored, new)
    return rebuilt.shape == new.shape and bool((differing & ~differing_arrays(rebuilt, new)).any())
