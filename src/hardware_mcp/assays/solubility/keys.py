"""The keys of a screen's samples, sweep and calibration. The docstrings are published in the schema."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from hardware_mcp.plugin import (
    MAX_STEPS,
    WHOLE_NUMBER,
    Celsius,
    Kelvins,
    Label,
    Microlitres,
    Milligrams,
    Section,
    evenly_spaced,
    quantity,
)

Concentration = Annotated[float, quantity("mg/mL")]
Replicates = Annotated[int, Field(ge=1, le=MAX_STEPS), WHOLE_NUMBER]


class Span(Section):
    """Both ends are included."""

    from_: Celsius = Field(alias="from")
    to: Celsius
    step: Kelvins

    @model_validator(mode="after")
    def _ends_on_a_step(self) -> Self:
        points_of(self)
        return self


Temperatures = Annotated[list[Celsius], Field(min_length=1)] | Span


def points_of(temperatures: Temperatures | None) -> list[float]:
    if isinstance(temperatures, Span):
        return evenly_spaced(temperatures.from_, temperatures.to, temperatures.step)
    return temperatures or []


class Sample(Section):
    """One vial per replicate. Its keys override those of the steps and of the plan."""

    name: Label | None = None
    solvent: Label | None = None
    compound: Label | None = None
    volume_ul: Microlitres | None = None
    mass_mg: Milligrams | None = None
    replicates: Replicates | None = None
    temperatures: Temperatures | None = None


class Calibration(Section):
    """Standards come first, and controls between samples. After two that are off, the run recalibrates."""

    standards_mg_ml: Annotated[list[Concentration], Field(min_length=1, max_length=20)]
    control_mg_ml: Concentration | None = None
    """Default: half the strongest standard."""
    control_every: int = Field(default=4, ge=1)
    """A control follows this many samples, and the last of each round."""
    tolerance_percent: float = Field(default=3, gt=0, le=50)
    """How far a control may be off."""
    compound: Label | None = None
    """What the standards hold. Default: what the plan doses."""
