"""A robot's pipettes, and the movements of liquid that they are asked for."""

from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import Field, model_validator

from hardware_mcp.model.schema import Section

NewTip = Literal["always", "per_source", "once"]
LiquidClass = Literal[
    "water", "dmso", "ethanol", "glycerol", "serum", "plasma", "blood", "viscous", "volatile"
]
LIQUID_CLASSES: tuple[str, ...] = get_args(LiquidClass)


class Pipette(Section):
    """All of its channels move the same volume. They stand 9 mm apart: in a column, or 96 in 12 columns."""

    channels: Annotated[int, Field(ge=1, le=8)] | Literal[96]
    min_ul: float = Field(ge=0)
    max_ul: float = Field(gt=0)
    partial: bool = True
    """False if it cannot work with only some of its channels. A head of 96 never does."""
    tips: list[str] = []
    """The kinds of tips that fit it. None listed: all."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min_ul > self.max_ul:
            raise ValueError("min_ul is above max_ul.")
        return self

    @property
    def fewest_channels(self) -> int:
        return 1 if self.partial and self.channels <= 8 else self.channels


class Mix(NamedTuple):
    volume_ul: float
    cycles: int


class Move(NamedTuple):
    """Liquid goes from one well to another. Labware is named by its barcode, and wells as in `A1`."""

    source: str
    source_well: str
    destination: str | None
    """None: it is thrown away with the tip."""
    destination_well: str
    volume_ul: float
    liquid_class: str | None = None
    mix_before: Mix | None = None
    mix_after: Mix | None = None
    line: int | None = None
    """In a worklist, for messages."""
