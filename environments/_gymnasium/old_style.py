"""Recognises the errors of an environment that is only half ported from the old Gym."""

import re
import traceback
from typing import Any, Literal

from ...specs import SpecError

_RESULTS = {
    "reset": "(observation, info)",
    "step": "(observation, reward, terminated, truncated, info)",
}


def wrong_result(env: Any, method: Literal["reset", "step"], got: str) -> SpecError:
    """The error for a method that returns something else than Gymnasium wants."""
    return SpecError(f"{type(env.unwrapped).__name__}.{method}()", _RESULTS[method], got)


def blame_old_style(error: Exception, env: Any, method: Literal["reset", "step"]) -> None:
    """Raises a clearer error, if this one arose as we or Gymnasium called or unpacked `method`."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    caller = str(frame.f_globals.get("__name__"))
    if not caller.startswith(("gymnasium.core", "gymnasium.wrappers.", f"{__package__}.")):
        return
    if not isinstance(error, TypeError | ValueError) or isinstance(error, SpecError):
        return
    text = str(error)
    if found := re.search(r"(\S*reset\(\)) got an unexpected keyword argument '(\w+)'", text):
        expected = "the parameters (self, *, seed=None, options=None)"
        raise SpecError(found[1], expected, f"none named {found[2]!r}") from error
    if "unpack" in text:
        count = re.search(r"got (\d+)", text)
        rough = "more values than that" if "too many" in text else "a single value"
        got = f"{count[1]} values" if count else rough
        raise wrong_result(env, method, got) from error
