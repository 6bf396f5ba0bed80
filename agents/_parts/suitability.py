"""Which agent takes which action, so that a refusal recommends only one that does."""

import numpy as np

from ...policies.distributions import NO_BOUND, distribution_for
from ...specs import ArraySpec, BoundedArraySpec, Nest, array_spec, nest


def suits_dqn(spec: Nest) -> bool:
    """Whether it is one integer of few enough values."""
    is_choice = isinstance(spec, ArraySpec) and array_spec.is_discrete(spec) and not spec.shape
    return is_choice and not _objection(spec)


def suits_sac(spec: Nest) -> bool:
    """Whether it is one array of floats with finite bounds."""
    if not (isinstance(spec, BoundedArraySpec) and array_spec.is_continuous(spec)):
        return False
    limit = min(float(array_spec.dtype_limits(spec.dtype)[1]), NO_BOUND)
    return bool(np.all(-limit < spec.minimum) and np.all(spec.maximum < limit))


def advice_on(spec: Nest) -> str:
    """A sentence that names the agents that take this action, or says why none does."""
    if objection := _objection(spec):
        return f"No agent here takes it. {objection}"
    if isinstance(spec, ArraySpec) and array_spec.is_continuous(spec) and not suits_sac(spec):
        return "If Gymnasium's ClipAction has taken its bounds away, leave that out. Or use PPO."
    other = "DQN or " if suits_dqn(spec) else "SAC or " if suits_sac(spec) else ""
    return f"Use {other}PPO."


def _objection(spec: Nest) -> str:
    """Why no distribution is over this action, as PPO would say; empty if one is."""
    leaves = nest.flatten(spec)
    if not leaves or not all(
        array_spec.is_discrete(x) or array_spec.is_continuous(x) for x in leaves
    ):
        return "An action must be made of numbers."
    try:
        distribution_for(spec)
    except ValueError as error:
        return str(error).replace(f", got {spec}", "")
    return ""
