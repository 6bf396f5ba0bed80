"""Points out an action mask that a job's agent does not know of."""

import contextlib
import warnings
from typing import Any

from ...environments._core import masks

_SPLITTER = "{}.observation_and_action_constraint_splitter = @drivetrain.MaskFromKey()"


def warn_of_unused_mask(env: Any, agent: Any) -> None:
    """Says how to use a mask of the batch `env`, which has been reset, if `agent` does not."""
    policy = agent.collect_policy
    if getattr(policy, "observation_and_action_constraint_splitter", None) is not None:
        return
    binding = f"bind {_SPLITTER.format(type(agent).__name__)}"
    wrapper = "add @drivetrain.ActionMaskWrapper to drivetrain.train.env_wrappers"
    if masks.has_mask_key(env.time_step_spec().observation):
        if not type(policy).__module__.startswith("drivetrain."):
            return  # A user's own policy may well read it.
        place, remedy = "in its observation", binding
    elif masks.has_mask_method(env) or getattr(env, "rows_have_mask_method", False):
        place, remedy = "from action_masks()", f"{wrapper}, and {binding}"
    elif _has_mask_in_info(env):
        place, remedy = "in its info", f"{wrapper}, and {binding}"
    else:
        return
    warnings.warn(
        f"The environment gives an action mask {place}, but nothing uses it, so the agent may "
        f"take forbidden actions. To use it in a new run, {remedy}",
        stacklevel=1,
    )


def _has_mask_in_info(env: Any) -> bool:
    with contextlib.suppress(AttributeError, NotImplementedError):  # Not every batch has infos.
        return masks.has_mask_key(env.get_info())
    return False
