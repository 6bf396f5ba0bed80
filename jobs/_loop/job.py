"""The loop of a training job: advance, evaluate, log and save."""

import contextlib
import dataclasses
import gc
import math
import shlex
import signal
import time
import warnings
from collections.abc import Callable, Iterator

from ..._runtime.machine import onednn_setting
from ..._runtime.output import forgiving_output
from ...environments._recovery.job_rows import Trained
from ...replay_buffers._storage.lending import lending
from ...specs import Nest
from .._run_folder import checkpoints
from .._run_folder.run_folder import RunFolder, read_log
from . import assembly
from .job_callbacks import JobCallbacks
from .plan import Plan
from .progress import Progress
from .stop_signals import Stopped, StopSignals
from .trainer import Trainer

_WITHOUT_REPLAY = "The run goes on with empty replay, so not exactly: checkpoint_replay was False."
_ROUNDS_DIFFERENTLY = (
    "The run may not go on bit for bit: TF_ENABLE_ONEDNN_OPTS was {} and is now {}. The drivetrain "
    "command sets it to 1 unless you set it."
)


@dataclasses.dataclass
class Job:
    """Runs a trainer in a folder.

    Attributes:
        score: Evaluates the policy, given what the wrappers have learned.
        header: What every checkpoint holds besides the parts' state.
        stopped_by: The name of the callback that has ended the job, if one has.
    """

    trainer: Trainer
    plan: Plan
    folder: RunFolder
    score: Callable[[Trained], dict[str, float]]
    callbacks: JobCallbacks
    header: dict[str, Nest]
    checkpoint_seconds: float
    checkpoint_replay: bool
    stopped_by: str | None = None

    def restore(self, saved: Nest) -> None:
        """Goes back to a checkpoint."""
        with checkpoints.restoring(self.folder.path):
            self.trainer.set_state(saved)
            self.callbacks.set_state(saved.get("callbacks", {}))
        lacks_replay = assembly.may_lack_replay(self.trainer.agent) and not saved["agent"]["replay"]
        if lacks_replay and self.trainer.env_steps:
            warnings.warn(_WITHOUT_REPLAY, stacklevel=2)
        now = onednn_setting()
        if (before := saved.get("onednn", now)) != now:
            warnings.warn(_ROUNDS_DIFFERENTLY.format(before, now), stacklevel=2)
        print(f"Continuing from step {self.trainer.env_steps:,}.", flush=True)

    def run(self, title: str) -> signal.Signals | None:
        """Trains until the plan or a callback ends it, or a signal raises `Stopped`.

        Returns:
            A signal that came too late to stop it.
        """
        trainer, plan, path = self.trainer, self.plan, self.folder.path
        best = checkpoints.resume_best(path, trainer.env_steps, read_log(path))
        progress = Progress(title, plan.steps, done=trainer.env_steps)
        with StopSignals() as signals, progress:
            save_at = time.monotonic() + self.checkpoint_seconds
            while not self._is_over():
                before = trainer.env_steps
                trainer.advance(plan, pause=bool(signals.received) or time.monotonic() >= save_at)
                now, metrics = trainer.env_steps, {}
                if plan.evaluates(before, now):
                    metrics = self._evaluate(best)
                    best = max(best, metrics["eval_mean_return"])
                elif plan.logs(before, now):
                    self.folder.log(metrics := trainer.metrics())
                progress.update(now, metrics)
                if trainer.is_ahead:
                    continue

                stop = signals.received
                if stop or self._is_over() or time.monotonic() >= save_at:
                    self.save()
                    save_at = time.monotonic() + self.checkpoint_seconds
                if stop and not self._is_over():
                    self.folder.draw_curve(title)
                    root_dir = shlex.quote(str(path))
                    advice = f"To continue, run the same command with --root_dir {root_dir}"
                    raise Stopped(f"Saved at step {now:,} on {stop.name}. {advice}", stop)
        if summary := trainer.stopwatch.summary():
            with forgiving_output():
                print(summary, flush=True)
        return signals.received

    def _is_over(self) -> bool:
        return bool(self.stopped_by) or self.trainer.env_steps >= self.plan.steps

    def _evaluate(self, best: float) -> dict[str, float]:
        """Logs an evaluation, keeps the agent if it is as good as `best`, and calls back."""
        trainer = self.trainer
        metrics = trainer.metrics()
        trained = Trained.found_in(trainer.source.get_state())
        metrics |= self.score(trained)
        if math.isfinite(score := metrics["eval_mean_return"]) and score >= best:
            state = {"env_steps": trainer.env_steps, "trained": (trained.batch, trained.rows)}
            with lending():
                state["agent"] = self._kept(trainer.agent.get_state(), replay=False)
            checkpoints.save_best(self.folder.path, self.header | state)
        self.folder.log(metrics)
        ending = self.callbacks(metrics)
        self.stopped_by = ending if trainer.env_steps < self.plan.steps else None
        return metrics

    def save(self) -> None:
        """Writes a checkpoint."""
        own = {"env_steps": self.trainer.env_steps, "log_bytes": self.folder.sync_log()}
        ending = {"callbacks": self.callbacks.get_state(), "stopped_by": self.stopped_by}
        with _without_garbage_collection():
            with lending():  # No experience is collected until the file is written.
                state = self.trainer.get_state()
            state["agent"] = self._kept(state["agent"], replay=self.checkpoint_replay)
            checkpoints.save(self.folder.path, own["env_steps"], self.header | own | ending | state)
            del state

    def _kept(self, agent_state: Nest, *, replay: bool) -> Nest:
        drops_replay = not replay and assembly.may_lack_replay(self.trainer.agent)
        return agent_state | {"replay": None} if drops_replay else agent_state


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A large batch's state is so many objects that collections would triple a save's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
