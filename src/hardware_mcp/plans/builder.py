"""What a plan step compiles against. Each method adds primitive steps, which are judged as they are added."""

from collections.abc import Callable, Iterable
from typing import TypeVar, cast

from hardware_mcp.model.conditions import compile_until
from hardware_mcp.model.errors import Refused, invalid
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans.compiled import CompiledSample, CompiledStep, KeyParameter, Place
from hardware_mcp.plans.emitter import StepEmitter
from hardware_mcp.plans.language import OperationKeys
from hardware_mcp.plans.logistics import Logistics
from hardware_mcp.plans.report import AlreadyReported

T = TypeVar("T")


class PlanBuilder(Logistics):
    """A step that cannot be compiled raises Refused, which becomes an error of that step."""

    def __init__(self, emitter: StepEmitter) -> None:
        super().__init__(emitter)
        self.design = emitter.outline.design
        self.placed: list[CompiledSample] | None = None
        """The samples, once a step has needed them."""
        self.last_labware: str | None = None
        self.portions: dict[str, Place] = {}
        """By sample, where the part that was last drawn from it is."""
        self.measured: set[str] = set()
        """The samples that a step has measured. The check warns of the others."""
        self.setpoints: dict[str | None, KeyParameter] = {}
        """By barcode, what a device holds it at."""
        self._notes: dict[type, object] = {}

    @property
    def step_number(self) -> int:
        return self.emitter.written.number

    @property
    def step_name(self) -> str:
        return self.emitter.written.name

    def name_of(self, device: DevicePolicy) -> str:
        """As compiled steps have it: in a rehearsal, that of its twin."""
        return self.emitter.name(device)

    def notes(self, kind: type[T]) -> T:
        """The plan's one instance of that class, in which steps leave things for later ones."""
        if kind not in self._notes:
            self._notes[kind] = kind()
        return cast(T, self._notes[kind])

    def warn(self, code: str, message: str, hint: str) -> None:
        self.emitter.warn(code, message, hint)

    def labware(self, name: str | None) -> str | None:
        """The barcode of what is named. With no name: that of the samples, or else the last named."""
        if name is not None:
            self.last_labware = self.lab.barcode(name)
        elif self.design.sample_count or self.placed:
            return self.samples()[0].place.labware
        return self.last_labware

    def require_labware(self, name: str | None) -> str:
        barcode = self.labware(name)
        if barcode is None:
            raise invalid(f"{self.step_name} needs labware.", "Give a barcode.")
        return barcode

    def samples(self) -> list[CompiledSample]:
        if self.placed is None:
            self.placed = []
            self.use_samples(self.design.place(self.lab))
        if not self.placed:
            raise AlreadyReported
        return self.placed

    def use_samples(self, samples: list[CompiledSample]) -> None:
        self.placed = samples
        self.lab.samples |= {(each.place.labware, each.place.well): each for each in samples}

    def for_each_sample(self, work: Callable[[CompiledSample], None]) -> None:
        """For a step that is `per_sample`. After a refusal, the other samples are still checked."""
        emitter = self.emitter
        prepares = isinstance(emitter.keys, OperationKeys) and emitter.keys.prepares_samples
        for sample in self.samples():
            planned = self.design.samples.get(sample.id)
            rounds = planned and planned.sweep_values
            if rounds and emitter.sweep_value is not None and emitter.sweep_value not in rounds:
                continue
            emitter.begin(sample)
            try:
                work(sample)
                if prepares:
                    emitter.unprepared.discard(sample.id)
            except Refused as refusal:
                emitter.refuse(refusal)
                if prepares:
                    emitter.unprepared.add(sample.id)

    def mark_measured(self, barcode: str) -> None:
        """For a step that measures all that is in that labware."""
        for sample in self.placed or ():
            if barcode in (sample.place.labware, self.portions.get(sample.id, sample.place).labware):
                self.measured.add(sample.id)

    def set_condition(self, name: str, value: float) -> None:
        """This step and all later ones carry it. What the plan's `sweep` runs over stays as that has it."""
        sweep = self.emitter.outline.plan.heading.sweep
        if not (sweep and sweep.parameter == name and self.emitter.sweep_value is not None):
            self.emitter.condition = self.emitter.condition | {name: value}

    def set(self, device: DevicePolicy, name: str, value: Scalar, *, main: bool = False) -> CompiledStep:
        return self.emitter.set(device, name, value, main=main)

    def switch_on(self, device: DevicePolicy, switch: str) -> None:
        """The plan switches it off again at its end."""
        if not (self.lab.readings(device).get(switch) and device.name in self.emitter.switched_on):
            self.set(device, switch, True)
            self.emitter.switched_on[device.name] = (switch, self.emitter.written)

    def hold(
        self,
        summary: str,
        duration_s: float,
        device: DevicePolicy | None = None,
        *,
        main: bool = True,
        maintain: Iterable[str] = (),
        key: KeyParameter | None = None,
        state: str | None = None,
    ) -> CompiledStep:
        """It fails if a setting that is named in `maintain` is lost. `state` is what is true afterwards."""
        kept = device and self._unchanged(device, maintain)
        return self.emitter.pause(
            "hold", device, summary, main=main, duration_s=duration_s, maintain=kept, key=key, state=state
        )

    def wait_until(
        self,
        summary: str,
        device: DevicePolicy,
        until: str,
        *,
        timeout_s: float,
        stable_s: float = 0,
        expected_s: float = 0,
        main: bool = True,
        maintain: Iterable[str] = (),
        key: KeyParameter | None = None,
        state: str | None = None,
    ) -> CompiledStep:
        """`until` is a CEL condition on the device's properties, which must hold for `stable_s`."""
        compile_until(until, device.type.properties)
        self.emitter.unsettled.clear()
        times = {"timeout_s": timeout_s, "stable_s": stable_s, "duration_s": expected_s}
        kept = self._unchanged(device, maintain)
        return self.emitter.pause(
            "wait", device, summary, main=main, until=until, maintain=kept, key=key, state=state, **times
        )

    def _unchanged(self, device: DevicePolicy, names: Iterable[str]) -> str | None:
        """A condition that those settings are still as the plan left them, as far as the device tells."""
        terms = []
        for name in names:
            spec, value = device.type.properties.get(name), self.lab.readings(device).get(name)
            if spec is None or spec.remembered or value is None:
                continue
            if spec.numeric:
                terms.append(between(name, value, max(spec.tolerance or 0, (spec.resolution or 0) / 2, 1e-6)))
            elif spec.type == "boolean":
                terms.append(name if value else f"!{name}")
        return " && ".join(terms) or None


def between(name: str, value: float, slack: float) -> str:
    return f"{name} >= {round(float(value - slack), 6)} && {name} <= {round(float(value + slack), 6)}"
