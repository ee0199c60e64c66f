"""A run's injections, each with what is known of its vial and aliquot."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from hardware_mcp.assays.solubility.standards import Reference, reference_of
from hardware_mcp.plugin import CompiledSample, CompiledStep, EndedStep, RunSnapshot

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
    ended: EndedStep
    vial: CompiledSample | None
    aliquot: Aliquot | None
    temperature_c: float | None
    """What was read, never what was asked for."""
    flags: tuple[str, ...]
    """The run's own, up to this moment."""

    @property
    def step(self) -> CompiledStep:
        return self.ended.step

    @cached_property
    def reference(self) -> Reference | None:
        return reference_of(self.step)

    @property
    def channel(self) -> tuple[object, ...]:
        """A calibration holds for one device, method and volume."""
        how = sorted((k, v) for k, v in self.step.args.items() if k not in _WHAT_IS_INJECTED)
        return self.ended.device, *how

    @property
    def trace(self) -> str | None:
        """The id of the chromatogram."""
        return next((each.id for each in self.ended.artifacts if each.name.lower().endswith(_TRACES)), None)


def is_injection(step: CompiledStep) -> bool:
    return step.operation == "inject" and (step.name == "inject" or step.data is not None)


def injections(run: RunSnapshot) -> list[Injection]:
    """In the order in which they ended."""
    added: dict[tuple[str, str], float] = defaultdict(float)
    aliquots: dict[object, Aliquot] = {}
    found, heated_c = [], None
    for ended in run.ended:
        step, vial = ended.step, ended.step.sample or ""
        if is_injection(step):
            aliquot = aliquots.get((vial, step.portion))
            about = (
                flag
                for flag, number in run.flags.get(vial, ())
                if flag not in _ABOUT_THE_DETECTOR
                and run.steps[number].condition.items() <= step.condition.items()
            )
            at_c = aliquot.temperature_c if aliquot else heated_c
            own = tuple(dict.fromkeys(about))
            found.append(Injection(ended, run.samples.get(vial), aliquot, at_c, own))
        elif not ended.succeeded:
            continue
        elif step.operation == "heat_equilibrate" and step.key:
            heated_c = ended.actual
        elif step.operation == "add_compound" and step.name == "dose":
            added[vial, "mg"] += _actual(ended, "mass_mg")
        elif step.operation == "prepare_vials" and step.name == "transfer":
            added[vial, "uL"] += _actual(ended, "volume_ul")
        elif step.name == "sample" and step.portion:
            # Away from its heater, a vial's temperature is not known.
            at_c = ended.actual if step.key and step.key.name == "temperature_c" else None
            volume_ul, dilution = _actual(ended, "volume_ul"), _actual(ended, "dilution") or 1.0
            aliquots[vial, step.portion] = Aliquot(
                step.number, volume_ul, dilution, at_c, added[vial, "mg"], added[vial, "uL"]
            )
    return found


def _actual(ended: EndedStep, name: str) -> float:
    """What the device reported or, where it reports nothing, what it confirmed."""
    for value in (ended.result.get(name), ended.step.args.get(name)):
        if isinstance(value, int | float):
            return value
    return 0.0
