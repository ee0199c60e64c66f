"""A run's injections as they were recorded: a copy that a thread can work on while the run goes on."""

from collections import defaultdict
from dataclasses import dataclass

from hardware_mcp.model.errors import Json
from hardware_mcp.plans.compiled import Step, Vial
from hardware_mcp.runs.state import RunState

_TRACES = (".csv", ".tsv", ".txt", ".cdf", ".xlsx")
_WHAT_IS_INJECTED = ("source", "source_well", "substance", "concentration_mg_per_ml")
_ABOUT_THE_DETECTOR = ("drift", "calibration_failed")


@dataclass(frozen=True)
class Aliquot:
    """A share of a vial, with what that vial had been given until then."""

    step: int
    volume_ul: float
    dilution: float
    temperature_c: float | None
    solid_mg: float
    solvent_ul: float


@dataclass(frozen=True)
class Injection:
    step: Step
    record: Json
    vial: Vial | None
    aliquot: Aliquot | None
    temperature_c: float | None
    """What was read, never what was asked for."""
    flags: tuple[str, ...]
    """The run's own, up to this moment."""

    @property
    def channel(self) -> tuple[object, ...]:
        """A calibration holds for one device, method and volume."""
        how = sorted((k, v) for k, v in self.step.args.items() if k not in _WHAT_IS_INJECTED)
        return self.record.get("device", self.step.device), *how

    @property
    def trace(self) -> str | None:
        """The id of the chromatogram."""
        stored = self.record.get("artifacts") or ()
        return next((each["id"] for each in stored if each["name"].lower().endswith(_TRACES)), None)


def is_injection(step: Step) -> bool:
    return step.operation == step.name == "inject" or step.reference is not None


def injections(state: RunState, latest: dict[int, Json] | None = None) -> list[Injection]:
    """In the order in which they ended. `latest` is what is about to be recorded."""
    records = {
        n: (latest or {}).get(n, each).to_json() | {"device": state.device_of(n)}
        for n, each in state.progress.items()
    }
    ended = {n: each["ended_t"] for n, each in records.items() if each.get("ended_t") is not None}
    flags: dict[str, list[Json]] = {}
    for flag in (each for each in state.flags if each["flag"] not in _ABOUT_THE_DETECTOR):
        for vial_id in flag["vials"]:
            flags.setdefault(vial_id, []).append(flag)
    given: dict[tuple[str, str], float] = defaultdict(float)
    aliquots: dict[object, Aliquot] = {}
    found, heated_c = [], None
    for step in (state.steps[number] for number in sorted(ended, key=ended.__getitem__)):
        record, vial = records[step.number], step.vial or ""
        if is_injection(step):
            aliquot = aliquots.get((vial, step.aliquot))
            about = (
                each["flag"]
                for each in flags.get(vial, ())
                if state.steps[each["step"]].condition in ({}, step.condition)
            )
            at_c = aliquot.temperature_c if aliquot else heated_c
            own = tuple(dict.fromkeys(about))
            found.append(Injection(step, record, state.samples.get(vial), aliquot, at_c, own))
        elif record["status"] != "succeeded":
            continue
        elif step.operation == "heat_equilibrate" and step.key:
            heated_c = record.get("actual")
        elif step.name == "dose":
            given[vial, "mg"] += _actual(step, record, "mass_mg")
        elif step.operation == "prepare_vials" and step.name == "transfer":
            given[vial, "uL"] += _actual(step, record, "volume_ul")
        elif step.name == "sample" and step.aliquot:
            # Away from its heater, a vial's temperature is not known.
            at_c = record.get("actual") if step.key and step.key.name == "temperature_c" else None
            volume_ul, dilution = _actual(step, record, "volume_ul"), _actual(step, record, "dilution") or 1.0
            aliquots[vial, step.aliquot] = Aliquot(
                step.number, volume_ul, dilution, at_c, given[vial, "mg"], given[vial, "uL"]
            )
    return found


def _actual(step: Step, record: Json, name: str) -> float:
    """What the device reported or, where it reports nothing, what it confirmed."""
    for value in ((record.get("result") or {}).get(name), step.args.get(name)):
        if isinstance(value, int | float):
            return value
    return 0.0
