"""What an action needs of the inventory and changes in it: its `inventory` list in capabilities.yaml."""

from typing import Literal, Self

from pydantic import model_validator

from hardware_mcp.model.schema import Section

Verb = Literal[
    "need", "move", "unseal", "seal", "take_tip", "drop_tip", "aspirate", "dispense", "mix", "pipette",
    "transfer", "add", "use",
]  # fmt: skip
# The keys that each needs, and those that it may have.
_KEYS: dict[Verb, tuple[str, str]] = {
    "need": ("at", "well open empty seal_type"),
    "move": ("at to", "via"),
    "unseal": ("at", "seal_type"),
    "seal": ("at seal_type", ""),
    "take_tip": ("", "at well"),
    "drop_tip": ("", "empty"),
    "aspirate": ("at volume_ul", "well actual"),
    "dispense": ("at volume_ul", "well actual"),
    "mix": ("at volume_ul", "well count"),
    "pipette": ("at volume_ul", "well to to_well"),
    "transfer": ("at to volume_ul", "well to_well actual"),
    "add": ("at substance", "well lot volume_ul mass_mg actual"),
    "use": ("consumable", "count"),
}


class HandlingStep(Section):
    """The text `args.<parameter>` stands for that argument."""

    do: Verb
    when: str | None = None
    """A boolean argument. The step is skipped unless it is true."""
    at: str | None = None
    """One of the type's slots, or an argument that names a slot or a barcode. So is `to`."""
    well: str | None = None
    to: str | None = None
    to_well: str | None = None
    via: str | None = None
    """The type's slot that holds the labware on its way, such as a gripper."""
    open: bool | None = None
    """Whether the labware has neither lid nor seal."""
    empty: bool | None = None
    """For `need`: the slot holds nothing. For `drop_tip`: false lets a tip go with liquid in it."""
    seal_type: str | None = None
    substance: str | None = None
    lot: str | None = None
    volume_ul: float | str | None = None
    mass_mg: float | str | None = None
    actual: str | None = None
    """`result.<key>`: the amount that the instrument reports, which is booked instead of that asked for."""
    consumable: str | None = None
    count: int | str | None = None

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        needed, optional = (set(each.split()) for each in _KEYS[self.do])
        given = {key for key, value in self if value is not None} - {"do", "when"}
        if needed - given:
            raise ValueError(f"{self.do} needs {', '.join(sorted(needed - given))}.")
        if given - needed - optional:
            raise ValueError(f"{self.do} takes only {', '.join(sorted(needed | optional))} and when.")
        if self.do == "add" and (self.volume_ul is None) == (self.mass_mg is None):
            raise ValueError("add needs either volume_ul or mass_mg.")
        if self.actual is not None and not self.actual.startswith("result."):
            raise ValueError("actual is written result.<key>.")
        return self
