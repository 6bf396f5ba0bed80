"""A policy that is greedy, except that some rows act at random."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._runtime import configurable
from .._runtime.arguments import checked_number
from ..specs import Leaf, Nest, nest
from ..specs._array_ops import select
from ..trajectories import PolicyStep, TimeStep
from ..trajectories.policy_step import get_log_probability, set_log_probability
from .greedy_policy import GreedyPolicy
from .random_tf_policy import RandomTFPolicy

__all__ = ["EpsilonGreedyPolicy"]

_UNIFORM = 2  # What TF-Agents' bandits report as their `bandit_policy_type` when they explore.


@configurable
class EpsilonGreedyPolicy(GreedyPolicy):
    """Gives each row the step of a `RandomTFPolicy` with probability `epsilon`, `info` included.

    A log-probability is that of the branch and the action together: `log(1 - epsilon)` if greedy,
    and otherwise `log(epsilon)` plus that of the random action.

    Args:
        policy: As for `GreedyPolicy`. Random actions obey its splitter's mask.
        epsilon: A number, a tensor, a variable, or a function without arguments that gives one.
        exploration_mask: For each value of the action, whether it may be taken at random.
        info_fields_to_inherit_from_greedy: Those that are the greedy step's in every row.
    """

    def __init__(
        self,
        policy: Any,
        epsilon: Leaf | Callable[[], Leaf],
        exploration_mask: Sequence[int] | None = None,
        info_fields_to_inherit_from_greedy: Sequence[str] = (),
        name: str | None = None,
    ) -> None:
        super().__init__(policy, name)
        if isinstance(epsilon, numbers.Real):
            checked_number("epsilon", epsilon, 0, 1)
        self._epsilon = epsilon
        self.info_fields_to_inherit_from_greedy = tuple(info_fields_to_inherit_from_greedy)
        splitter = self.observation_and_action_constraint_splitter
        self._random_policy = RandomTFPolicy(
            *(self.time_step_spec, self.action_spec, (), self.info_spec, True),
            emit_log_probability=self.emit_log_probability,
            seed=None,
            observation_and_action_constraint_splitter=splitter,
            stationary_mask=exploration_mask,
            accepts_per_arm_features=getattr(policy, "accepts_per_arm_features", False),
        )

    def _get_epsilon(self) -> Leaf:
        return self._epsilon() if callable(self._epsilon) else self._epsilon

    def _action(self, time_step: TimeStep, policy_state: Nest, seed: int | None) -> PolicyStep:
        greedy = nest.untracked(super()._action(time_step, policy_state, seed))
        random = self._random_policy.action(time_step, (), seed)
        epsilon = tf.cast(self._get_epsilon(), tf.float32)
        own_seed = None if seed is None else seed + 1
        explores = tf.random.uniform(tf.shape(time_step.step_type), seed=own_seed) < epsilon
        kept, drawn = _weighted(greedy.info, 1 - epsilon), _weighted(random.info, epsilon)
        if tf.is_tensor(kind := getattr(drawn, "bandit_policy_type", None)):
            drawn = drawn._replace(bandit_policy_type=tf.zeros_like(kind) + _UNIFORM)
        action, info = select(explores, (random.action, drawn), (greedy.action, kept))
        for field in self.info_fields_to_inherit_from_greedy:
            if isinstance(info, dict):
                info[field] = greedy.info[field]
            else:
                info = info._replace(**{field: getattr(greedy.info, field)})
        return PolicyStep(action, greedy.state, info)

    def _distribution(self, time_step: TimeStep, policy_state: Nest) -> PolicyStep:
        raise NotImplementedError("EpsilonGreedyPolicy gives actions, but no distributions.")


def _weighted(info: Nest, chance: tf.Tensor) -> Nest:
    """`info` with its probabilities, if any, multiplied by `chance`."""
    if (logs := get_log_probability(info)) is None:
        return info
    return set_log_probability(info, nest.map_structure(lambda x: x + tf.math.log(chance), logs))
