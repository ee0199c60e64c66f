"""What a person is asked to do for a running action, and what they answer."""

from collections.abc import Mapping
from dataclasses import dataclass

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.record import Located, Record, Result
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.values import convert


class RequestedReading(Record):
    name: str
    type: str
    unit: str | None
    enum: list[Scalar] | None
    description: str
    min: int | float | None
    max: int | float | None


class Instruction(Located):
    id: str
    action_id: str
    run_id: str | None
    device: str
    action: str
    agent: str
    reason: str | None
    simulated: bool
    text: str
    readings: list[RequestedReading]
    asked_at: str
    expires_at: str


class InstructionList(Result):
    instructions: list[Instruction]


class InstructionConfirmed(Result):
    confirmed: str
    readings: dict[str, Scalar]


class InstructionDeclined(Result):
    declined: str


@dataclass(frozen=True)
class Wanted:
    """A reading that the person enters."""

    spec: ValueSpec
    min: float | None = None
    max: float | None = None

    def shown(self, name: str) -> RequestedReading:
        about = self.spec.model_dump(include={"type", "unit", "enum", "description"})
        return RequestedReading(name=name, **about, min=self.min, max=self.max)


@dataclass(frozen=True)
class Confirmation:
    by: str
    readings: dict[str, Scalar]


def entered(wanted: Mapping[str, Wanted], values: Mapping[str, object]) -> dict[str, Scalar]:
    """Every wanted reading in its declared type and unit. Raises Refused."""
    for name in values.keys() - wanted.keys():
        raise invalid(f"It asks for no reading {quoted(name)}.", suggest(name, wanted))
    readings = {}
    for name, each in wanted.items():
        unit = f" {each.spec.unit}" if each.spec.unit else ""
        if name not in values:
            raise invalid(f"It needs the reading {name}.", f"Give {name}=…{unit}.")
        readings[name] = value = convert(name, each.spec, values[name])
        if each.min is not None and each.max is not None and not each.min <= float(value) <= each.max:
            raise Refused(
                "limit_exceeded",
                f"{name} = {value:g}{unit} is not within {each.min:g} to {each.max:g}{unit}.",
                hint="Read it again, and mind the unit.",
            )
    return readings
