"""What a valid plan states: the numbers, substances and names that take effect in it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from hardware_mcp.assistant.quantities import COUNT, quantities
from hardware_mcp.model.errors import Json
from hardware_mcp.plans import parser
from hardware_mcp.plans.language import AddCompound, Inject, Written
from hardware_mcp.plans.outline import Outline
from hardware_mcp.plans.report import Report

_UNITS = {"c": "degC", "s": "s", "ul": "uL", "mg": "mg", "rpm": "rpm", "nm": "nm"}
_UNITS |= {"mg_ml": "mg/mL", "percent": "%"}
_NOT_CHOICES = (
    "id",
    "after",
    "max_delay_after",
    "reason",
    "name",
    "action",
    "sealed",
    "solvents",
    "compound",
)
_PER_VIAL = ("volume_ul", "mass_mg", "replicates")


@dataclass(frozen=True)
class Value:
    step: int
    operation: str
    key: str
    value: float | str
    unit: str | None = None
    default: bool = False
    """The plan language's own, which no model chose."""

    @property
    def amount(self) -> str:
        if isinstance(self.value, str):
            return self.value
        unit = {"degC": "°C", "uL": "µL", COUNT: "", None: ""}.get(self.unit, self.unit)
        return f"{self.value:.10g} {unit}".strip()

    def __str__(self) -> str:
        return f"{self.key} {self.amount} in step {self.step} ({self.operation})"


@dataclass
class Stated:
    operations: list[str]
    sealed: bool
    values: list[Value] = field(default_factory=list)
    substances: list[str] = field(default_factory=list)


def stated(source: Json, declared: Mapping[tuple[str, ...], str]) -> Stated:
    plan = parser.read(source, Report())
    assert plan is not None
    outline = Outline(plan, Report())
    found = Stated([each.name for each in plan.entries], bool(outline.preparing and outline.preparing.sealed))
    for entry in plan.entries:
        assert entry.step is not None
        for key, value in _effective(entry, entry.step, outline):
            spec = type(entry.step).model_fields.get(key)
            default = value == 1 if key == "replicates" else bool(spec and value == spec.default)
            unit = _unit(entry.step, key, declared)
            found.values += _values(Value(entry.number, entry.name, key, value, unit, default))
        if isinstance(entry.step, AddCompound):
            own = [each.sample.compound for each in outline.vials] if entry is outline.dosing else [None]
            found.substances += filter(None, (each or entry.step.compound for each in own))
    found.substances += filter(None, (each.sample.solvent for each in outline.vials if outline.preparing))
    found.values, found.substances = list(dict.fromkeys(found.values)), list(dict.fromkeys(found.substances))
    return found


def _effective(entry: parser.Entry, step: Written, outline: Outline) -> Iterator[tuple[str, Any]]:
    """A value that the sweep or the samples override does not count."""
    keys = {key: each for key, each in step if key not in _NOT_CHOICES}
    keys |= keys.pop("args", {})
    if isinstance(step, Inject) and (calibration := keys.pop("calibration")):
        keys |= calibration.model_dump(exclude_defaults=True)
    if entry is outline.heating and outline.temperatures:
        keys["temperature_c"] = outline.temperatures
    if entry is outline.dosing or entry.number == outline.prepared_at:
        for key in (each for each in _PER_VIAL if each in keys):
            usual = keys[key] or (outline.plan.heading.replicates if key == "replicates" else None)
            keys[key] = [getattr(each.sample, key) or usual for each in outline.vials]
    for key, value in keys.items():
        for each in value if isinstance(value, list) else [value]:
            if each is not None and not isinstance(each, bool):
                yield key, each


def _unit(step: Written, key: str, declared: Mapping[tuple[str, ...], str]) -> str | None:
    keys = dict(step)
    name = keys.get("name", key) if key == "value" else key
    place = tuple(each.casefold() for each in (keys.get("device"), keys.get("action"), name) if each)
    if declared.get(place, "number") not in ("number", "integer", "string", "boolean"):
        return declared[place]
    suffix = "mg_ml" if name.endswith("_mg_ml") else name.rpartition("_")[2]
    return COUNT if key == "replicates" else _UNITS.get(suffix)


def _values(given: Value) -> list[Value]:
    """Text may be a quantity, or a condition with numbers in it."""
    if not isinstance(given.value, str):
        return [given]
    numbers = quantities(given.value)
    whole = [each for each in numbers if (each.start, each.end) == (0, len(given.value))]
    if whole or given.key in ("until", "require"):
        units = [(each, given.unit or each.unit) for each in numbers]
        place = given.step, given.operation, given.key
        return [Value(*place, number, unit) for each, unit in units for number in each.within(unit)]
    return [given]
