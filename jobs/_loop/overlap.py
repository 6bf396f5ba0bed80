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
from typing import Any

from ..._runtime.randomness import get_global_state, is_same_global_state
from ...agents.agent import Agent
from ...trajectories import Unroll
from ..errors import JobError
from ..experience_source import ObserverLists
from .cycle import only_collects
from .held_agent import HeldAgent
from .stopwatch import Stopwatch

_SHARES_GENERATORS = (
    "Collecting and learning take turns in spite of overlap: {}.train draws from np.random or "
    "random, whose numbers would then depend on timing. Give it a generator of its own, such as "
    "np.random.default_rng(seed)."
)


class Overlap:
    """Alternate `take` and `train`. Environments stay in this thread, which some of them need.

    Args:
        build_agent: Builds another like `agent`, in case its policy cannot be held otherwise.

    Attributes:
        held: What keeps the collecting policy one update old.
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

        if not only_collects(source) or hasattr(source, "fused"):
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
        if hasattr(agent, "policy_lag"):
            agent.policy_lag = 1
        source.prepare(policy, observers, length)
        self._name, self._stopwatch = type(agent).__name__, stopwatch
        self._collect = stopwatch.timed("collect", source.collect)
        self._train = stopwatch.timed("learn", agent.train)
        self._learner = futures.ThreadPoolExecutor(1, "drivetrain-learner")
        self._next: Unroll | None = None
        self._has_trained = self._takes_turns = False

    @property
    def is_ahead(self) -> bool:
        """Whether an unroll has been collected that `take` has not given yet."""
        return self._next is not None

    def take(self) -> Unroll:
        """The next unroll."""
        if self._next is None:
            return self._waiting_for(self._collect)  # type: ignore[no-any-return]
        unroll, self._next = self._next, None
        return unroll

    def train(self, unroll: Unroll, progress: float, *, go_ahead: bool) -> Mapping[str, float]:
        """Trains on it. Only with `go_ahead` may another unroll be collected meanwhile."""
        self.held.catch_up()
        # The first update is traced, which Keras cannot do while the model is in use.
        if not (go_ahead and self._has_trained) or self._takes_turns:
            return self._train_alone(unroll, progress)
        update = self._learner.submit(self._train_and_tell_time, unroll, progress)
        try:
            self._next = self._collect()
            collected_at = time.perf_counter()
        finally:
            futures.wait([update])
        metrics, trained_at = update.result()
        self._stopwatch.seconds["wait"] += abs(trained_at - collected_at)
        return metrics

    def _train_alone(self, unroll: Unroll, progress: float) -> Mapping[str, float]:
        before = get_global_state()
        update = self._learner.submit(self._train, unroll, progress)
        metrics: Mapping[str, float] = self._waiting_for(update.result)
        if not (self._takes_turns or is_same_global_state(before, get_global_state())):
            self._takes_turns = True
            warnings.warn(_SHARES_GENERATORS.format(self._name), stacklevel=1)
        self._has_trained = True
        return metrics

    def _train_and_tell_time(self, unroll: Unroll, progress: float) -> tuple[Any, float]:
        return self._train(unroll, progress), time.perf_counter()

    def _waiting_for(self, work: Callable[[], Any]) -> Any:
        return self._stopwatch.timed("wait", work)()
