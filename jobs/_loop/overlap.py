"""Collects the next unroll while the agent trains on the last.

    this thread     collect 0 |         | collect 1 | collect 2 | collect 3 |
    the learner's             | train 0 |           | train 1   | train 2   | train 3

Unroll k + 1 is collected with the weights from before update k, whether the two run side by side
or one after the other. So a job can pause, to evaluate or save, with nothing under way, and its
results do not depend on when it does.
"""

import time
import warnings
from collections.abc import Callable, Mapping
from concurrent import futures
from typing import Any, TypeVar

from ..._runtime import tf_randomness
from ..._runtime.randomness import get_global_state, is_same_global_state
from ...agents.agent import Agent, LaggingAgent
from ...environments._workers.process import workers_preempting
from ...trajectories import Unroll
from ..errors import JobError
from ..experience_source import ObserverLists
from .held_agent import HeldAgent
from .stopwatch import Stopwatch

T = TypeVar("T")

_SHARES_GENERATORS = (
    "Collecting and learning take turns in spite of overlap: {}.train draws from np.random or "
    "random. Give it a generator of its own, such as np.random.default_rng(seed)."
)
_TOO_LATE = " It may have drawn beside collecting already, and then this run is not repeatable."


class Overlap:
    """Alternate `take` and `train`. Environments stay in this thread, which some of them need.

    Args:
        build_agent: Builds another like `agent`, in case its policy cannot be held otherwise.

    Attributes:
        held: What keeps the collecting policy one update old.
        inexact_because: Why the run may not repeat, if there is a reason.
    """

    def __init__(
        self,
        source: Any,
        agent: Agent,
        build_agent: Callable[[], Agent],
        observers: ObserverLists,
        length: int,
        stopwatch: Stopwatch,
    ) -> None:
        from ...policies._keras.held import HeldPolicy  # Not earlier: it loads TensorFlow.

        if hasattr(source, "fused"):
            raise JobError(
                f"overlap cannot be used with {type(source).__name__}, which joins collecting and "
                "learning itself.",
                "overlap",
            )
        policy: Any = agent.collect_policy
        self.held: HeldPolicy | HeldAgent
        if HeldPolicy.suits(policy):
            self.held = policy = HeldPolicy(policy)
        else:
            actor = build_agent()
            self.held, policy = HeldAgent(agent, actor), actor.collect_policy
        if isinstance(agent, LaggingAgent):
            agent.policy_lag = 1
        source.prepare(policy, observers, length)
        self._name, self._stopwatch = type(agent).__name__, stopwatch
        self._collect: Callable[[], Unroll] = stopwatch.timed("collect", source.collect)
        self._train = stopwatch.timed("learn", agent.train)
        self._learner = futures.ThreadPoolExecutor(
            1,
            "drivetrain-learner",
            initializer=tf_randomness.use_keras_generator,
            initargs=(tf_randomness.keras_generator(),),
        )
        self.inexact_because: list[str] = []
        self._next: Unroll | None = None
        self._trains_alone = True  # The first update traces, and Keras tracing is not thread-safe.
        self._has_overlapped = self._collecting_draws = self._training_draws = False

    @property
    def is_ahead(self) -> bool:
        """Whether an unroll has been collected that `take` has not given yet."""
        return self._next is not None

    def take(self) -> Unroll:
        """The next unroll."""
        if self._next is None:
            unroll, drew = _watched(self._stopwatch.timed("wait", self._collect))
            self._collecting_draws |= drew
            return unroll
        ready, self._next = self._next, None
        return ready

    def train(self, unroll: Unroll, progress: float, *, go_ahead: bool) -> Mapping[str, float]:
        """Trains on `unroll`. With `go_ahead`, the next unroll may be collected meanwhile."""
        self.held.catch_up()
        if self._trains_alone or not go_ahead:
            return self._train_alone(unroll, progress)
        metrics, drew = _watched(lambda: self._train_and_collect(unroll, progress))
        self._has_overlapped = True
        # Training alone next time shows whether it was training that drew from the generators.
        self._trains_alone = drew and not self._collecting_draws
        return metrics

    def _train_and_collect(self, unroll: Unroll, progress: float) -> Mapping[str, float]:
        update = self._learner.submit(lambda: (self._train(unroll, progress), time.perf_counter()))
        try:
            with workers_preempting():
                self._next = self._collect()
            collected_at = time.perf_counter()
        finally:
            futures.wait([update])
        metrics, trained_at = update.result()
        self._stopwatch.seconds["wait"] += abs(trained_at - collected_at)
        return metrics

    def _train_alone(self, unroll: Unroll, progress: float) -> Mapping[str, float]:
        def train() -> Mapping[str, float]:
            return self._learner.submit(self._train, unroll, progress).result()

        metrics, drew = _watched(self._stopwatch.timed("wait", train))
        if isinstance(self.held, HeldAgent):
            self.held.require_untouched()
        if drew and not self._training_draws:
            self._training_draws = True
            message = _SHARES_GENERATORS.format(self._name) + _TOO_LATE * self._has_overlapped
            self.inexact_because += [message] * self._has_overlapped
            warnings.warn(message, stacklevel=1)
        self._trains_alone = self._training_draws
        return metrics


def _watched(work: Callable[[], T]) -> tuple[T, bool]:
    """Calls `work`. Returns its result, and whether `np.random` or `random` was drawn from."""
    before = get_global_state()
    return work(), not is_same_global_state(before, get_global_state())
