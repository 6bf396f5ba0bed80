"""Objects in the style of the old Gym, with one agent or several. Nothing here imports Gym."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ...specs import Nest, nest
from .._core.end_flags import end_flag
from ..py_environment import PyEnvironment
from .adapter import GymnasiumEnvironment

_TRUNCATED = "TimeLimit.truncated"
ALL = "__all__"


class OldGymEnvironment(GymnasiumEnvironment):
    """Adapts an object whose `step` gives three, four or five values.

    With dicts of rewards and dones by agent, an episode ends when every agent is done. The reward
    is the agents' sum, unless a `reward_space` names them; the info's "agent_rewards" has each.
    """

    get_state, set_state = PyEnvironment.get_state, PyEnvironment.set_state  # It cannot save.

    def __init__(self, env: Any) -> None:
        needed = ("reset", "step", "observation_space", "action_space")
        if missing := [name for name in needed if not hasattr(env, name)]:
            raise TypeError(
                f"Expected a Gymnasium or Gym environment, got {type(env).__name__}, "
                f"which has no {' or '.join(missing)}."
            )
        if callable(env.observation_space):
            raise TypeError(f"{type(env).__name__} is PettingZoo's: use suite_pettingzoo.")
        if hasattr(env, "num_envs"):
            raise TypeError(
                f"{type(env).__name__} is a batch but no gymnasium.vector.VectorEnv, so how it "
                "resets is unknown. Wrap its environments singly, in a BatchedPyEnvironment."
            )
        self._old = env
        super().__init__(Modernized(env))

    def seed(self, seed: int) -> None:
        if not (hasattr(self._old, "seed") or takes_seed(self._old.reset)):
            raise NotImplementedError(
                f"{type(self._old).__name__} has neither seed() nor reset(seed=...)."
            )
        super().seed(seed)

    def render(self, mode: str = "rgb_array") -> Any:
        if getattr(self._old, "render_mode", None) == mode:
            return self._old.render()
        return self._old.render(mode=mode)


def takes_seed(reset: Callable[..., Any]) -> bool:
    """Whether `reset(seed=...)` is a valid call."""
    try:
        inspect.signature(reset).bind_partial(seed=0)
    except TypeError:
        return False
    return True


class Modernized(gymnasium.Env[Any, Any]):
    """The old object behind Gymnasium's interface."""

    def __init__(self, old: Any) -> None:
        self._old = old
        self.observation_space = modern_space(old.observation_space, "observation")
        self.action_space = modern_space(old.action_space, "action")
        self.reward_space = None
        if hasattr(old, "reward_space"):
            self.reward_space = modern_space(old.reward_space, "reward")
        self._observation: Nest = None
        self._endings: dict[Any, bool | None] = {}  # By agent: terminated, or None while it runs.

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self._old, name)

    def get_wrapper_attr(self, name: str) -> Any:
        value = getattr(self._old, name)
        return self.reward_space if name == "reward_space" else value

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is None:
            result = self._old.reset()
        elif _resets_with_seed(self._old):
            result = self._old.reset(seed=seed)
        else:
            self._old.seed(seed)
            result = self._old.reset()
        observation, info = result if self._includes_info(result) else (result, {})
        self._observation, self._endings = nest.copy(observation), {}
        return observation, info

    def _includes_info(self, result: Any) -> bool:
        """Tells `(observation, info)` from an observation that is itself a pair."""
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        space = self.observation_space
        last = space[1] if isinstance(space, spaces.Tuple) and len(space) == 2 else None
        return not (isinstance(last, spaces.Dict) and set(last.keys()) == set(result[1]))

    def step(self, action: Nest) -> Any:
        info: dict[Any, Any]
        match self._old.step(action):
            case (observation, reward, done):
                cut, info = False, {}
            case (observation, reward, done, info):
                cut, info = False, info or {}
            case (observation, reward, done, cut, info):
                pass
            case other:
                raise TypeError(f"Expected 3, 4 or 5 values from step, got {other!r:.200}.")
        if isinstance(reward, Mapping):
            info = {**info, "agent_rewards": dict(reward)}
            if isinstance(self.reward_space, spaces.Dict):
                reward = dict.fromkeys(self.reward_space.keys(), 0.0) | dict(reward)
            elif None not in reward.values():
                reward = sum(reward.values())
        if isinstance(done, Mapping):
            ending = self._team_ending(done, cut or {}, info)
            if isinstance(observation, Mapping):  # Agents that have left keep their last one.
                observation = self._observation = nest.copy({**self._observation, **observation})
        else:
            ending = ending_of(done, cut, info)
        return observation, reward, ending is True, ending is False, info

    def _team_ending(self, done: Mapping[Any, bool], cut: Any, info: Any) -> bool | None:
        """As `ending_of`. The team's episode was truncated if any agent's was."""
        if isinstance(self._observation, Mapping) and set(done) - {ALL} <= set(self._observation):
            self._endings = dict.fromkeys(self._observation) | self._endings
        for agent, flag in done.items():
            if agent != ALL and self._endings.get(agent) is None:
                own = info[agent] if isinstance(info.get(agent), Mapping) else {}
                self._endings[agent] = ending_of(flag, cut.get(agent), {**info, **own})
        endings = list(self._endings.values())
        if ALL in done:
            endings = [e for e in endings if e is not None]
            endings.append(ending_of(done[ALL], cut.get(ALL), info))
        return None if None in endings or not endings else all(endings)

    def close(self) -> None:
        if hasattr(self._old, "close"):
            self._old.close()


def ending_of(done: Any, cut: Any, info: Mapping[str, Any]) -> bool | None:
    """True if the episode terminated, False if it was truncated, and None if it goes on."""
    done, cut = end_flag(done, "terminated (done)"), end_flag(cut, "truncated")
    if done:
        return not info.get(_TRUNCATED, False)
    return False if cut else None


def _resets_with_seed(old: Any) -> bool:
    """Whether to prefer `reset(seed=...)` to `seed`. Wrappers take any keyword, so look inside."""
    if not hasattr(old, "seed"):
        return takes_seed(old.reset)
    return "seed" in inspect.signature(getattr(old, "unwrapped", old).reset).parameters


def modern_space(space: Any, name: str) -> spaces.Space[Any]:
    """Gymnasium's twin of any library's space, known by its attributes."""
    if isinstance(space, spaces.Space):
        return space
    parts = getattr(space, "spaces", space)
    if isinstance(parts, Mapping):
        return spaces.Dict({key: modern_space(s, f"{name}[{key!r}]") for key, s in parts.items()})
    if isinstance(parts, tuple | list):
        return spaces.Tuple(modern_space(s, f"{name}[{i}]") for i, s in enumerate(parts))
    if hasattr(space, "low"):
        dtype = np.dtype(getattr(space, "dtype", np.float32)).type
        return spaces.Box(space.low, space.high, getattr(space, "shape", None), dtype)
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    if hasattr(space, "n"):
        if getattr(space, "shape", ()):
            return spaces.MultiBinary(space.shape)
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    raise ValueError(f"{name} is a {type(space).__name__} space, which has no fixed shape.")
