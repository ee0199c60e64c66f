"""The `sweep` key of a plan. The docstrings are published in the plan's JSON Schema."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import invalid
from hardware_mcp.model.schema import Name, Section
from hardware_mcp.model.values import convert
from hardware_mcp.plans.compiled import MAX_STEPS
from hardware_mcp.plans.key_types import NumberOrText

_DIFFERENCES = {"degC": "delta_degC", "°C": "delta_degC", "degF": "delta_degF", "°F": "delta_degF"}


def evenly_spaced(first: float, last: float, step: float) -> list[float]:
    """Both ends are included. Raises ValueError unless whole steps lead from one to the other."""
    if step <= 0:
        raise ValueError("Its step must be above 0, also where it leads downwards.")
    count = abs(last - first) / step
    if count > MAX_STEPS:
        raise ValueError(f"It has more than {MAX_STEPS} points.")
    if abs(count - round(count)) > 1e-6:
        raise ValueError(f"Steps of {step:g} do not lead from {first:g} to {last:g}.")
    digits = 9 if step >= 1e-3 else 18
    step = step if last >= first else -step
    return [round(first + index * step, digits) for index in range(round(count) + 1)]


class SweepRange(Section):
    """Both ends are included."""

    from_: NumberOrText = Field(alias="from")
    to: NumberOrText
    step: NumberOrText


class Sweep(Section):
    """The steps from the one that has the parameter on repeat for each value."""

    parameter: Name
    """A numeric key of a step, a property that is set, or an argument that is invoked."""
    values: Annotated[list[NumberOrText], Field(min_length=1, max_length=MAX_STEPS)] | SweepRange
    of: Name | int | None = None
    """The id or number of that step, if several have the parameter."""

    def converted(self, spec: ValueSpec) -> list[float]:
        """The values as the step, or its device, would take them."""

        def number(raw: float | str, unit: str | None) -> float:
            return float(convert(self.parameter, ValueSpec(type="number", unit=unit), raw))

        values = self.values
        if isinstance(values, SweepRange):
            step = number(values.step, _DIFFERENCES.get(spec.unit or "", spec.unit))
            try:
                values = [*evenly_spaced(number(values.from_, spec.unit), number(values.to, spec.unit), step)]
            except ValueError as error:
                raise invalid(f"sweep.values: {error}", "Change the range.") from None
        return [float(convert(self.parameter, spec, each)) for each in values]


@dataclass(frozen=True)
class Rounds:
    """A sweep as it is compiled: the plan steps from `start` on repeat for each value of its parameter."""

    parameter: str
    start: int
    values: list[float]
