"""Lets TF-Agents' own TF environments and policies run in our loop, without importing it."""

from typing import Any

import tensorflow as tf

from ..environments.tf_environment import TFEnvironment
from ..policies.tf_policy import TFPolicy
from ..specs import Nest, nest
from ..trajectories import PolicyStep, TimeStep

_BANDITS = {"BanditPyEnvironment", "BanditTFEnvironment"}


def as_tf_environment(env: Any) -> TFEnvironment:
    """`env` itself if it is one of ours, or else an adapter around it."""
    if isinstance(env, TFEnvironment):
        return env
    if not (hasattr(env, "current_time_step") and _are_tensor_specs(env.time_step_spec())):
        raise TypeError(
            f"Expected a TFEnvironment, got {type(env).__name__}. "
            "Wrap a Python environment in TFPyEnvironment."
        )
    return _ForeignEnvironment(env)


def as_tf_policy(policy: Any) -> TFPolicy:
    """`policy` itself if it is one of ours, or else an adapter around it."""
    if isinstance(policy, TFPolicy):
        return policy
    if not (hasattr(policy, "action") and _are_tensor_specs(getattr(policy, "action_spec", None))):
        raise TypeError(f"Expected a TFPolicy, such as TFKerasPolicy, got {type(policy).__name__}.")
    return _ForeignPolicy(policy)


def is_bandit(env: Any) -> bool:
    """Whether one of TF-Agents' bandits lies within: those give LAST after LAST, never FIRST."""
    if env is None:
        return False
    if any(kind.__name__ in _BANDITS for kind in type(env).__mro__):
        return True
    return is_bandit(getattr(env, "__dict__", {}).get("_env"))


def _are_tensor_specs(specs: Nest) -> bool:
    return all(isinstance(spec, tf.TensorSpec) for spec in tf.nest.flatten(specs))


class _ForeignEnvironment(TFEnvironment):
    """Holds nothing: the inner environment keeps its state, and restarts its rows."""

    def __init__(self, env: Any) -> None:
        time_step_spec, action_spec = nest.untracked((env.time_step_spec(), env.action_spec()))
        super().__init__(time_step_spec, action_spec, env.batch_size or 1)
        self._env = env

    def _current_time_step(self) -> TimeStep:
        return self.conform(self._env.current_time_step())

    def _reset(self) -> TimeStep:  # type: ignore[override]
        return self.conform(self._env.reset())

    def _step(self, action: Nest) -> Any:  # type: ignore[override]
        return self._env.step(action)

    def conform(self, time_step: TimeStep) -> TimeStep:
        return super().conform(nest.untracked(time_step))


class _ForeignPolicy(TFPolicy):
    """The inner policy draws its own random numbers, and applies its own masks."""

    def __init__(self, policy: Any) -> None:
        names = "time_step_spec", "action_spec", "policy_state_spec", "info_spec"
        time_step, *others = (nest.untracked(getattr(policy, name)) for name in names)
        self._record = getattr(time_step, "_make", TimeStep._make)
        super().__init__(time_step or TimeStep((), (), (), ()), *others)
        self._policy = policy

    def _action(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        step = self._policy.action(self._record(time_step), policy_state)
        return PolicyStep(*nest.untracked(step))

    def get_initial_state(self, batch_size: int | None = None) -> Nest:
        return nest.untracked(self._policy.get_initial_state(batch_size))
