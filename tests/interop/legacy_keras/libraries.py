"""Both libraries behind one set of names, and fakes that can be built on either."""

from drivetrain.interop.tf_agents import to_tf_agents  # It must come before TensorFlow.

# isort: split

import importlib
import itertools

import numpy as np

_MODULES = {
    "specs": "specs.array_spec",
    "ts": "trajectories.time_step",
    "policy_step": "trajectories.policy_step",
    "trajectory": "trajectories.trajectory",
    "environment": "environments.py_environment",
    "batches": "environments.batched_py_environment",
    "wrappers": "environments.wrappers",
    "policy": "policies.py_policy",
    "random": "policies.random_py_policy",
    "scripted": "policies.scripted_py_policy",
    "drivers": "drivers.py_driver",
}


class Library:
    def __init__(self, package, metrics):
        self.package = package
        for name, module in {**_MODULES, "metrics": metrics}.items():
            setattr(self, name, importlib.import_module(f"{package}.{module}"))
        self.PyDriver = self.drivers.PyDriver
        self.integer = self.specs.BoundedArraySpec((), np.int32, 0, 1000)

    def env(self, reset, step, observation=None, action=None, info=None, **options):
        """An environment made of functions."""
        members = {
            "observation_spec": lambda _: observation or self.integer,
            "action_spec": lambda _: action or self.integer,
            "_reset": lambda _: reset(),
            "_step": lambda _, action: step(action),
        }
        if info:
            members["get_info"] = lambda _: info()
        return type("Fake", (self.environment.PyEnvironment,), members)(**options)

    def lasting(self, *lengths, truncated=False, discount=1.0):
        """Cycles through episodes of these lengths. The reward is 1 plus the action."""
        episodes, clock, left = itertools.cycle(lengths), itertools.count(), 0

        def reset():
            nonlocal left
            left = next(episodes)
            return self.ts.restart(np.array(next(clock), np.int32))

        def step(action):
            nonlocal left
            left -= 1
            observation, reward = np.array(next(clock), np.int32), 1.0 + float(action)
            if left:
                return self.ts.transition(observation, reward, discount)
            return (self.ts.truncation if truncated else self.ts.termination)(observation, reward)

        return self.env(reset, step, info=lambda: {"left": np.int64(left)}, handle_auto_reset=True)

    def batch(self, envs):
        options = {"multithreading": False} if self.package == "tf_agents" else {}
        return self.batches.BatchedPyEnvironment(envs, **options)

    def acting(self, env, function, **specs):
        """A policy whose `function(time_step, state)` gives the action, state and info."""
        members = {"_action": lambda _, *given: self.policy_step.PolicyStep(*function(*given))}
        kind = type("Fake", (self.policy.PyPolicy,), members)
        given = env.time_step_spec(), env.action_spec()
        return kind(*(to_tf_agents(given) if self is THEIRS else given), **specs)

    def idle(self, env):
        return self.acting(env, lambda step, _: (np.zeros_like(step.step_type), (), ()))

    def counting(self, env):
        """Its state counts its calls, and its action is that count."""
        return self.acting(env, lambda _, n: (n, n + 1, ()), policy_state_spec=self.integer)


OURS = Library("drivetrain", "observers.py_metrics")
THEIRS = Library("tf_agents", "metrics.py_metrics")
