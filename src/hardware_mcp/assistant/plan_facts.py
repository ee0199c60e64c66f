"""What a valid plan states: the numbers, substances and names that take effect in it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hardware_mcp.assays.solubility.screen import Screen
from hardware_mcp.assays.solubility.steps import AddCompound, Inject, PrepareVials
from hardware_mcp.assistant.quantities import COUNT, quantities
from hardware_mcp.plans.check import outline_of
from hardware_mcp.plans.language import StepKeys
from hardware_mcp.plans.outline import Outline
from hardware_mcp.plans.plain_steps import Set
from hardware_mcp.plans.report import Report

_UNITS = {"c": "degC", "s": "s", "ul": "uL", "mg": "mg", "rpm": "rpm", "nm": "nm"}
_UNITS |= {"mg_ml": "mg/mL", "percent": "%"}
_NOT_CHOICES = {
    "id",
    "after",
    "max_delay_after",
    "reason",
    "name",
    "action",
    "sealed",
    "solvents",
    "compound",
}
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
class PlanFacts:
    operations: list[str]
    sealed: bool
    values: list[Value] = field(default_factory=list)
    substances: list[str] = field(default_factory=list)


def facts_of(source: object, declared: Mapping[tuple[str, ...], str]) -> PlanFacts:
    outline = outline_of(source, Report())
    assert outline is not None
    screen = outline.design if isinstance(outline.design, Screen) else None
    vials = [each.keys for each in screen.samples.values()] if screen else []
    preparing = screen.preparing.keys if screen and screen.preparing else None
    sealed = isinstance(preparing, PrepareVials) and bool(preparing.sealed)
    found = PlanFacts([each.name for each in outline.plan.steps], sealed)
    for written in outline.plan.steps:
        step = written.keys
        assert step is not None
        for key, value in _effective(written.number, step, outline, screen):
            spec = type(step).model_fields.get(key)
            default = value == 1 if key == "replicates" else bool(spec and value == spec.default)
            unit = _unit(step, key, declared)
            found.values += _values(Value(written.number, written.name, key, value, unit, default))
        if isinstance(step, AddCompound):
            own = [each.compound for each in vials] if screen and written is screen.dosing else [None]
            found.substances += filter(None, (each or step.compound for each in own))
    found.substances += filter(None, (each.solvent for each in vials if preparing))
    found.values, found.substances = list(dict.fromkeys(found.values)), list(dict.fromkeys(found.substances))
    return found


def _effective(
    number: int, step: StepKeys, outline: Outline, screen: Screen | None
) -> Iterator[tuple[str, float | str]]:
    """A value that the sweep or the samples override does not count."""
    keys = {key: each for key, each in step if key not in _NOT_CHOICES}
    keys |= keys.pop("args", {})
    if isinstance(step, Inject) and (calibration := keys.pop("calibration")):
        keys |= calibration.model_dump(exclude_defaults=True)
    if outline.rounds and number == outline.rounds.start:
        keys[outline.rounds.parameter] = outline.rounds.values
    sweep, swept = outline.plan.heading.sweep, outline.plan.swept
    if sweep and swept and number == swept.number:
        values = sweep.values if isinstance(sweep.values, list) else [sweep.values.from_, sweep.values.to]
        keys["value" if isinstance(step, Set) else sweep.parameter] = values
    if screen and number in (screen.prepared_at, screen.dosing and screen.dosing.number):
        for key in (each for each in _PER_VIAL if each in keys):
            usual = keys[key] or (screen.keys.replicates if key == "replicates" else None)
            keys[key] = [getattr(each.keys, key) or usual for each in screen.samples.values()]
    for key, value in keys.items():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, int | float | str) and not isinstance(each, bool):
                yield key, each


def _unit(step: StepKeys, key: str, declared: Mapping[tuple[str, ...], str]) -> str | None:
    keys = dict(step)
    name = keys.get("name", key) if key == "value" else key
    place = tuple(each.casefold() for each in (keys.get("device"), keys.get("action"), name) if each)
    if declared.get(place, "number") not in ("number", "integer", "string", "boolean"):
        return declared[place]
    suffix = "mg_ml" if name.endswith("_mg_ml") else name.rpartition("_")[2]
    return COUNT if key == "replicates" else _UNITS.get(suffix)


def _values(value: Value) -> list[Value]:
    """Text may be a quantity, or a condition with numbers in it."""
    if not isinstance(value.value, str):
        return [value]
    numbers = quantities(value.value)
    whole = [each for each in numbers if (each.start, each.end) == (0, len(value.value))]
    if whole or value.key in ("until", "require"):
        units = [(each, value.unit or each.unit) for each in numbers]
        place = value.step, value.operation, value.key
        return [Value(*place, number, unit) for each, unit in units for number in each.within(unit)]
    return [value]
