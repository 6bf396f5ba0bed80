"""Points out an action mask that a job's agent does not know of."""

import contextlib
import inspect
import math
import warnings
from typing import Any

from ...environments._core import masks
from ...policies.action_masks import mask_columns, mask_width
from ...specs import as_array_specs, nest

_SPLITTER = "observation_and_action_constraint_splitter"


def warn_of_unused_mask(env: Any, agent: Any) -> None:
    """Warns if `env` gives an action mask that `agent` ignores. `env` must have been reset."""
    policy = agent.collect_policy
    if getattr(policy, _SPLITTER, None) is not None:
        return
    observation, action = as_array_specs((env.time_step_spec().observation, env.action_spec()))
    if mask_columns(action) is None:
        return
    if _SPLITTER in inspect.signature(type(agent)).parameters:
        remedy = f"bind {type(agent).__name__}.{_SPLITTER} = @drivetrain.MaskFromKey()"
    else:
        remedy = f"give the agent's policies {_SPLITTER}=drivetrain.MaskFromKey()"
    if masks.has_mask_key(observation):
        if not type(policy).__module__.startswith("drivetrain."):
            return  # A user's own policy may well read it.
        place = "in its observation"
        size = sum(math.prod(part.shape) for part in nest.flatten(observation[masks.KEY]))
        if size != (width := mask_width(action)):
            entries = f"{width} entries, one for each value of each element of the action"
            remedy = f"give it {entries}, not {size}, and {remedy}"
    elif (has_method := masks.has_mask_method(env)) or _has_mask_in_info(env):
        place = "from action_masks()" if has_method else "in its info"
        remedy = f"add @drivetrain.ActionMaskWrapper to drivetrain.train.env_wrappers, and {remedy}"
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
