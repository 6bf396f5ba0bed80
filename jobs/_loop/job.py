"""The loop of a training job: advance, evaluate, log and save."""

import copy
import dataclasses
import math
import shlex
import signal
import time
from collections.abc import Callable, Mapping

from ..._runtime.exactness import InexactWarning, gathered
from ..._runtime.memory import without_garbage_collection
from ..._runtime.output import forgiving_output
from ..._runtime.tf_randomness import GraphDraws
from ...agents._parts import replay_part
from ...environments._recovery.figures import SUCCESS
from ...replay_buffers._storage.lending import lending
from ...specs import Nest
from .._data.offline_trainer import HeldOutLosses
from .._identity.exactness import Exactness
from .._logging.job_log import JobLog
from .._run_folder import checkpoints
from .._run_folder.log_lines import score_of
from .._run_folder.run_folder import RunFolder, read_log
from ..errors import JobError
from .config import JobConfig
from .evaluator import Evaluator, missing_key
from .job_callbacks import JobCallbacks
from .plan import Plan
from .progress import Progress
from .stop_signals import Stopped, StopSignals
from .trainer import BaseTrainer

_WITHOUT_REPLAY = "The run goes on with empty replay, so not exactly: checkpoint_replay was False."
_DRAWS_IN_GRAPH = (
    "The run goes on, but not exactly: a tf.function draws with an op such as tf.random.uniform, "
    "whose state TensorFlow hides. Draw from tf.random.get_global_generator() instead."
)


@dataclasses.dataclass
class Job:
    """Runs a trainer in a folder.

    Attributes:
        header: What every checkpoint and best agent holds besides the parts' state.
        foresee: Called with the source's state at each checkpoint, to warn if a resume would stop.
        graph_draws: True once a `tf.function` has used a random op whose state cannot be saved.
        stopped_by: The name of the callback that has ended the job, if one has.
    """

    config: JobConfig
    trainer: BaseTrainer
    plan: Plan
    folder: RunFolder
    log: JobLog
    evaluator: Evaluator | HeldOutLosses
    callbacks: JobCallbacks
    header: dict[str, Nest]
    exactness: Exactness
    foresee: Callable[[Nest], None]
    graph_draws: GraphDraws
    stopped_by: str | None = None

    def restore(self, saved: Nest) -> None:
        """Goes back to a checkpoint. If that would lose state, it stops before any file changes."""
        trainer = self.trainer
        with checkpoints.restoring(self.folder.path), gathered() as warned:
            trainer.set_state(saved)
        if replay_part.replay_was_left_out(saved["agent"]):
            warned += [(InexactWarning, _WITHOUT_REPLAY)] * bool(trainer.env_steps)
        warned += [(InexactWarning, _DRAWS_IN_GRAPH)] * saved["draws_in_graph"]
        self.exactness.check_restored(saved, warned, self._processes)
        with checkpoints.restoring(self.folder.path):
            trainer.observers.set_state(saved["observers"])
            self.callbacks.set_state(saved["callbacks"])
        self.evaluator.seen_keys.update(saved["seen_keys"])
        print(f"Continuing from step {trainer.env_steps:,}.", flush=True)

    @property
    def _processes(self) -> int:
        return min(self.config.num_workers, self.config.num_envs)

    def run(self, title: str) -> signal.Signals | None:
        """Trains until the plan or a callback ends it, or a signal raises `Stopped`.

        Returns:
            A signal that came too late to stop it.
        """
        trainer, plan, path = self.trainer, self.plan, self.folder.path
        best = checkpoints.resume_best(path, trainer.env_steps, read_log(path))
        progress = Progress(title, plan.steps, done=trainer.env_steps)
        with StopSignals() as signals, progress:
            save_at = time.monotonic() + self.config.checkpoint_seconds
            while not self._is_over():
                before = trainer.env_steps
                trainer.advance(plan, pause=bool(signals.received) or time.monotonic() >= save_at)
                now, metrics = trainer.env_steps, {}
                if plan.evaluates(before, now):
                    metrics = self._evaluate(best)
                    self._require_info_keys()
                    best = max(best, score_of(metrics))
                elif plan.logs(before, now):
                    self.log.write(metrics := trainer.metrics())
                progress.update(now, metrics)
                if trainer.is_ahead:
                    continue

                stop = signals.received
                if stop or self._is_over() or time.monotonic() >= save_at:
                    self.save()
                    save_at = time.monotonic() + self.config.checkpoint_seconds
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
        statistics = trainer.statistics()
        if self.config.eval_env is None:  # In the same task, a key's absence is a true 0.
            self.evaluator.seen_keys |= trainer.seen_keys
        metrics |= self.evaluator.score(trainer.agent.policy, self.config.eval_episodes, statistics)
        if math.isfinite(score := score_of(metrics)) and score >= best:
            agent = replay_part.state_without_replay(trainer.agent)
            state = {"env_steps": trainer.env_steps, "agent": agent}
            state["seen_keys"] = sorted(
                self.evaluator.seen_keys & {SUCCESS, *self.config.info_keys}
            )
            checkpoints.save_best(self.folder.path, self.header | state, statistics)
        self.log.write(metrics)
        ending = self.callbacks(metrics)
        self.stopped_by = ending if trainer.env_steps < self.plan.steps else None
        return metrics

    def _require_info_keys(self) -> None:
        """Stops, after a checkpoint, if neither training nor evaluation has met one of the keys."""
        seen = self.evaluator.seen_keys | self.trainer.seen_keys
        for key in sorted(self.config.info_keys.keys() - seen):
            self.save()
            raise JobError(
                f"{missing_key(key, seen)} The run is saved, and goes on with other info_keys. If "
                "the key is only rare, give it as None on other steps.",
                "info_keys",
            )

    def measure_best(self, fresh: Evaluator | None) -> Mapping[str, float] | None:
        """The log's line of the best agent, with its score on `fresh` episodes.

        The maximum of several noisy scores is biased upwards, so the agent is scored again.
        """
        path, agent = self.folder.path, self.trainer.agent
        line = checkpoints.best_line(path, log := read_log(path))
        if line is None or fresh is None or sum("eval_mean_return" in x for x in log) == 1:
            return line
        best = checkpoints.load(path, line["env_steps"], replay=False)
        last = copy.deepcopy(replay_part.state_without_replay(agent))
        replay_part.restore(agent, best["agent"])
        try:
            statistics = checkpoints.statistics_in(best)
            return {**line, **fresh.score(agent.policy, self.config.eval_episodes, statistics)}
        finally:
            replay_part.restore(agent, last)  # The caller may hold its model.

    @property
    def inexact_because(self) -> list[str]:
        """Why the run may differ from an unbroken one with its seed; empty if it is exact."""
        return list(dict.fromkeys(self.exactness.reasons + self.trainer.inexact_because))

    def save(self) -> None:
        """Writes a checkpoint."""
        trainer = self.trainer
        own = {
            "env_steps": trainer.env_steps,
            "log_bytes": self.log.sync(),
            "callbacks": self.callbacks.get_state(),
            "stopped_by": self.stopped_by,
            "seen_keys": sorted(self.evaluator.seen_keys),
            "processes": self._processes,
            "draws_in_graph": bool(trainer.env_steps and self.graph_draws),
            "is_migrated": False,
            "inexact_because": self.inexact_because,
        }
        with without_garbage_collection():
            with lending():  # No experience is collected until the file is written.
                state = trainer.get_state() | {"observers": trainer.observers.get_state()}
            if not self.config.checkpoint_replay:
                state["agent"] = replay_part.without_replay(state["agent"])
            checkpoints.save(self.folder.path, trainer.env_steps, self.header | own | state)
            self.foresee(state["collector"])
            del state
