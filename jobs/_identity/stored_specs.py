"""A run's specs, from which its agent can be built without its environment."""

import dataclasses
from typing import Any, Self

from ...specs import ArraySpec, BoundedArraySpec, Nest, as_array_specs, nest
from ...trajectories import TimeStep
from ..experience_source import HasSpecs


@dataclasses.dataclass(frozen=True)
class StoredSpecs:
    """The two spec methods of an environment."""

    specs: tuple[Nest, Nest]

    @classmethod
    def of(cls, env: HasSpecs) -> Self:
        """Those of an environment."""
        return cls(as_array_specs((tuple(env.time_step_spec()), env.action_spec())))

    def time_step_spec(self) -> TimeStep:
        return TimeStep(*self.specs[0])

    def action_spec(self) -> Nest:
        return self.specs[1]

    def as_data(self) -> Nest:
        """The containers with `None` for each spec, and the specs' fields in the same order."""
        containers = nest.map_structure(lambda _: None, self.specs)
        return {"containers": containers, "leaves": list(map(_fields, nest.flatten(self.specs)))}

    @classmethod
    def from_data(cls, data: Nest) -> Self:
        """The inverse of `as_data`."""
        return cls(nest.pack_as(data["containers"], map(_spec, data["leaves"])))


def _fields(spec: ArraySpec) -> Nest:
    fields: Nest = {
        "shape": spec.shape,
        "dtype": spec.dtype.str,
        "name": spec.name,
        "space": spec.space,
    }
    if isinstance(spec, BoundedArraySpec):
        fields |= {"minimum": spec.minimum, "maximum": spec.maximum}
    return fields


def _spec(fields: dict[str, Any]) -> ArraySpec:
    arguments = {name: value for name, value in fields.items() if name != "space"}
    spec = (BoundedArraySpec if "minimum" in fields else ArraySpec)(**arguments)
    spec.space = fields["space"]
    return spec
