"""The inventory: what the lab believes about its labware. Each item is immutable and has its own key."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal, get_args

from pydantic import ConfigDict, Field, model_validator

from hardware_mcp.model.concentration import Concentration
from hardware_mcp.model.errors import Json
from hardware_mcp.model.handling import Verb
from hardware_mcp.model.record import Located, Omitted, Record

TIP = "tip"
"""`device/tip` is what a robot's first channel carries, and `device/tip#2` what its second does."""

TUBE = "tube"
"""The kept column that has the barcode of a tube in a rack."""

Role = Literal["sample", "standard", "blank", "positive_control", "negative_control"]
Section = Literal["labware", "slot", "well", "tip", "stock"]
Key = tuple[Section, str]
"""The name in it is casefolded: `p1`, `hotel/1`, `p1:A1`, `pipettor-01/tip`, `xpeel-01/tape`."""


class _Stored:
    """Its fields are stored names. They also tell which kind of `Item` has been read."""

    __slots__ = ()
    __pydantic_config__ = ConfigDict(extra="forbid")


@dataclass(frozen=True, slots=True)
class Labware(_Stored):
    barcode: str
    kind: str
    slot: str | None = None
    lid: bool = False
    seal: str | None = None
    """The seal's type."""
    tips_taken: int = 0
    """One bit for each of `Kind.wells`."""
    cooling: tuple[float, float, float] | None = None
    """How it last left a heater: its °C, the Unix time, and the time constant in seconds."""


@dataclass(frozen=True, slots=True)
class Occupant(_Stored):
    barcode: str


@dataclass(frozen=True, slots=True)
class Content(_Stored):
    """One share of a mixture. It is for information: limits judge the well's exact volume."""

    substance: str | None
    lot: str | None = None
    volume_ul: int | float = 0
    mass_mg: int | float = 0
    amount: int | float = 0
    """Of the solute, as its concentration in `unit` times microlitres."""
    unit: str | None = None
    """None if no concentration is known."""
    sample: str | None = None
    role: Role | None = None
    dilution: float | None = None
    """Of this share's own volume, as it was loaded. None if that is not known, or it is no sample."""
    columns: tuple[tuple[str, str], ...] = ()
    """What else its plate map said, by heading."""
    stated: float | None = None
    """In place of `amount`, the concentration that was loaded while its volume was not known."""

    @property
    def is_label(self) -> bool:
        """It only says something of the sample, which the well's label shows."""
        return not (self.substance or self.lot or self.volume_ul or self.mass_mg)


@dataclass(frozen=True, slots=True)
class Well(_Stored):
    volume_ul: Decimal = Decimal(0)
    """It is stored as text, so that it stays exact."""
    contents: tuple[Content, ...] = ()

    @property
    def samples(self) -> list[str]:
        """In the order in which they came in, each as it was first spelt."""
        names: dict[str, str] = {}
        for each in self.contents:
            if each.sample:
                names.setdefault(each.sample.casefold(), each.sample)
        return list(names.values())

    @property
    def sample(self) -> str | None:
        """None also for a pool."""
        found = None
        for each in self.contents:
            if found and each.sample and each.sample.casefold() != found.casefold():
                return None
            found = found or each.sample
        return found

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        """Release 0.1 stored one `sample` for the whole well."""
        if not (isinstance(stored, dict) and "sample" in stored):
            return stored
        well = dict(stored)
        sample, shares = well.pop("sample"), well.get("contents", ())
        if sample and not any(each.get("sample") for each in shares):
            well["contents"] = [each | {"sample": sample} for each in shares or [{"substance": None}]]
        return well


@dataclass(frozen=True, slots=True)
class Tip(_Stored):
    kind: str
    load: Well = Well()
    sources: tuple[str, ...] = ()
    """The wells that its load came from, as `barcode:well`."""
    residue: tuple[str, ...] = ()
    """The samples and substances that have wetted it."""
    last_source: str | None = None
    """The well from which it last drew."""


@dataclass(frozen=True, slots=True)
class Stock(_Stored):
    count: int


Item = Labware | Occupant | Well | Tip | Stock
Writes = Mapping[Key, Item | None]
"""None deletes an item."""


class WellLabel(Record):
    """What a measurement of a well is about."""

    sample: str | None
    """Null where there are several."""
    samples: list[str] = []
    role: Role | None = None
    concentrations: dict[str, Concentration] = {}
    dilution: Omitted[float] = None
    columns: Omitted[dict[str, str]] = None
    """What else its plate map said."""


class Share(Record):
    substance: str | None
    lot: str | None
    volume_ul: int | float
    mass_mg: int | float
    sample: Omitted[str] = None
    """Only in a pool."""


class Mixture(WellLabel):
    """A well as people are shown it."""

    volume_ul: float
    contents: list[Share]
    """The largest."""
    more_contents: Omitted[int] = None


class InventoryStep(Record):
    """One thing that an action or a person does to labware, with every name resolved."""

    do: Verb | Literal["register", "remove", "correct", "fill", "confirm", "hand_out", "hand_in"]
    slot: Omitted[str] = None
    labware: Omitted[str] = None
    kind: Omitted[str] = None
    well: Omitted[str] = None
    to: Omitted[str] = None
    """A slot or, for `hand_out`, a bench."""
    from_bench: Omitted[str] = Field(default=None, alias="from")
    handover: Omitted[str] = None
    lid: Omitted[bool] = None
    seal: Omitted[str] = None
    seal_type: Omitted[str] = None
    tips_left: Omitted[int] = None
    substance: Omitted[str] = None
    lot: Omitted[str] = None
    volume_ul: Omitted[int | float] = None
    mass_mg: Omitted[int | float] = None
    held_ul: Omitted[float] = None
    """What the well held before a transfer."""
    sources: Omitted[list[str]] = None
    """The wells that the liquid came from, as `barcode:well`."""
    samples: Omitted[list[str]] = None
    pipette: Omitted[int] = None
    channel: Omitted[int] = None
    """Of that pipette. Both count from 1, and only a device that lists its `pipettes` has them."""
    stroke: Omitted[int] = None
    """The steps of an action that have the same number are done at once, each by its own channel."""
    cycles: Omitted[int] = None
    before: Omitted[Mixture] = None
    after: Omitted[Mixture] = None
    """Both only where a person has corrected or replaced what a well held."""
    first: Omitted[bool] = None
    """Only if something is put into the well: whether it was empty, so that its history begins here."""

    def for_driver(self) -> Json:
        """A driver gets every key of this kind of step, also one that has no value."""
        return {name: copy(value) for name, value in self if name in self.model_fields_set}


class EntryStatus(StrEnum):
    SUCCEEDED = "succeeded"
    UNCERTAIN = "uncertain"
    NOT_DONE = "not-done"


class HistoryEntry(InventoryStep, Located):
    at: str
    device: Omitted[str] = None
    action: Omitted[str] = None
    action_id: Omitted[str] = None
    agent: str
    status: EntryStatus


class InventoryState:
    """Reading and applying cost the same in a lab of any size. Only `copy` grows with it."""

    def __init__(self) -> None:
        self.uncertain: dict[Key, str] = {}
        """The uncertain items, each with the id of the action that made it so."""
        self.intended_writes: dict[Key, Item | None] = {}
        """What that action was about to write there."""
        self.locks: dict[Key, str] = {}
        """The items that running actions are changing, each with that action's id. A copy has none."""
        self._items: dict[Section, dict[str, Any]] = {section: {} for section in get_args(Section)}

    @property
    def has_labware(self) -> bool:
        return bool(self._items["labware"])

    def get(self, key: Key) -> Any:
        return self._items[key[0]].get(key[1])

    def labware(self, barcode: str) -> Labware | None:
        return self._items["labware"].get(barcode.casefold())

    def intended(self, key: Key) -> Any:
        return self.intended_writes.get(key) if key in self.uncertain else None

    def all(self, section: Section) -> Iterator[tuple[str, Any]]:
        return iter(self._items[section].items())

    def apply(self, writes: Writes) -> None:
        for (section, name), item in writes.items():
            if item is None:
                self._items[section].pop(name, None)
            else:
                self._items[section][name] = item

    def copy(self) -> "InventoryState":
        state = InventoryState()
        state.uncertain.update(self.uncertain)
        state.intended_writes.update(self.intended_writes)
        state._items = {section: dict(items) for section, items in self._items.items()}
        return state


def key(section: Section, name: str) -> Key:
    return section, name.casefold()


def tip_key(device: str, channel: int = 0) -> Key:
    """`channel` counts from 0, through all of the device's pipettes."""
    return key("tip", f"{device}/{TIP}#{channel + 1}" if channel else f"{device}/{TIP}")


def well_key(barcode: str, well: str) -> Key:
    return "well", f"{barcode.casefold()}:{well}"


def text_of(key: Key) -> str:
    return " ".join(key)


def key_of(text: str) -> Key:
    section: Any
    section, _, name = text.partition(" ")
    return section, name
