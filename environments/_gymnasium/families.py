"""Families of tasks whose ids need an import first, and whose environments need a wrapper."""

from typing import Any

import gymnasium
import numpy as np

from ..._runtime import import_optional


def make(name: str, **arguments: Any) -> gymnasium.Env[Any, Any]:
    """`gymnasium.make`, also for the ids of ALE, MinAtar and MiniGrid."""
    if name.startswith("ALE/"):
        import_optional("ale_py", "ale-py")
    if name.startswith("MinAtar/"):
        minatar = import_optional("minatar.gym", "minatar")
        if "MinAtar/Breakout-v1" not in gymnasium.registry:
            minatar.register_envs()
        return _MinAtar(gymnasium.make(name, **arguments))
    if name.startswith(("MiniGrid-", "BabyAI-")):
        wrappers = import_optional("minigrid.wrappers", "minigrid")
        letters = 256 if name.startswith("BabyAI-") else 96  # Of the longest mission.
        env = gymnasium.make(name, **arguments)
        flat: gymnasium.Env[Any, Any] = wrappers.FlatObsWrapper(env, letters)
        return flat
    return gymnasium.make(name, **arguments)


class _MinAtar(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Starts each episode from `np_random` alone, so that it can be replayed, and draws pixels."""

    _ZOOM = 24

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        # A game is built from unseeded draws, and checkpoints hold what has changed since then.
        self.unwrapped.reset(seed=0)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        core: Any = self.unwrapped
        gymnasium.Env.reset(core, seed=seed)
        core.game.last_action = 0  # Which sticky actions repeat.
        return self.env.reset(seed=int(core.np_random.integers(2**31)), options=options)

    def render(self) -> Any:
        picture: Any = self.env.render()
        if self.render_mode != "rgb_array":
            return picture
        return (255 * picture).astype(np.uint8).repeat(self._ZOOM, 0).repeat(self._ZOOM, 1)
