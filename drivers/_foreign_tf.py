"""Lets Python policies, and TF-Agents' TF environments and policies, run in our graph's loop."""

from typing import Any

import numpy as np
import tensorflow as tf

from ..environments.tf_environment import TFEnvironment
from ..environments.tf_py_environment import TFPyEnvironment
from ..policies.keras_policy import KerasPolicy
from ..policies.py_policy import PyPolicy
from ..policies.py_tf_eager_policy import PyTFEagerPolicy
from ..policies.tf_keras_policy import TFKerasPolicy
from ..policies.tf_policy import TFPolicy
from ..specs import Nest, nest
from ..specs._python_call import call_python
from ..specs.array_spec import add_outer_dims_nest
from ..trajectories import PolicyStep, TimeStep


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


def as_tf_policy(policy: Any, env: TFEnvironment) -> TFPolicy:
    """`policy` itself if it is a `TFPolicy`, or else its twin or an adapter, to act in `env`."""
    if isinstance(policy, TFPolicy):
        return policy
    if type(policy) is PyTFEagerPolicy:
        return as_tf_policy(policy._policy, env)
    if not (hasattr(policy, "action") and hasattr(policy, "get_initial_state")):
        raise TypeError(f"Expected a policy, such as TFKerasPolicy, got {type(policy).__name__}.")
    if type(policy) is KerasPolicy:
        return TFKerasPolicy.like(policy)
    is_in_graph = not isinstance(policy, PyPolicy) and _are_tensor_specs(policy.action_spec)
    return _ForeignPolicy(policy) if is_in_graph else PythonPolicy(policy, env)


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


class PythonPolicy(TFPolicy):
    """Calls back into Python for each action. A single Python environment's has no batch axis."""

    def __init__(self, policy: Any, env: TFEnvironment) -> None:
        state, info = (getattr(policy, x, None) or () for x in ("policy_state_spec", "info_spec"))
        super().__init__(env.time_step_spec(), env.action_spec(), state, info)
        self._policy = policy
        self._is_single = isinstance(env, TFPyEnvironment) and not env.pyenv.batched

    def _action(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        def act(*position: Nest) -> PolicyStep:
            if self._is_single:
                position = nest.map_structure(lambda x: x[0], position)
            return PolicyStep(*self._policy.action(*position))

        spec = add_outer_dims_nest(self.policy_step_spec, (noise.shape[0],))
        step: PolicyStep = call_python(act, (time_step, policy_state), spec)
        return step

    def get_initial_state(self, batch_size: int | None = None) -> Nest:
        if not self._is_single:
            return self._policy.get_initial_state(batch_size)
        return nest.map_structure(lambda x: np.asarray(x)[None], self._policy.get_initial_state())
