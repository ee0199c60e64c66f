"""Adds primitive steps to a plan, one at a time: each is judged, carried into the forecast and ordered."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from hardware_mcp.model.capabilities import ActionSpec
from hardware_mcp.model.errors import Json, Refused, suggest
from hardware_mcp.model.inventory import Key
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.rules import STEP_NUMBERS
from hardware_mcp.plans.compiled import Delay, KeyParameter, Place, Requirement, Step, Vial
from hardware_mcp.plans.consumption import Consumption
from hardware_mcp.plans.forecast import Forecast, Verdict
from hardware_mcp.plans.language import MAX_STEPS, Written
from hardware_mcp.plans.outline import Outline
from hardware_mcp.plans.parser import Entry
from hardware_mcp.plans.references import Results
from hardware_mcp.plans.report import Report
from hardware_mcp.plans.temperatures import Warmth
from hardware_mcp.safety import hazards
from hardware_mcp.safety.inventory_draft import Change
from hardware_mcp.safety.request import approval_reasons
from hardware_mcp.safety.rules import LabRules, worked_on
from hardware_mcp.safety.scene import Finding, Scene

_YIELD_S = 0.001


class GivenUp(Exception):
    """Compiling cannot go on."""


@dataclass
class Heated:
    device: DevicePolicy
    key: KeyParameter


@dataclass
class Bench:
    """What operations leave for later ones."""

    vials: list[Vial] | None = None
    labware: str | None = None
    """The last that was named."""
    aliquots: dict[str, Place] = field(default_factory=dict)
    cursors: dict[str, int] = field(default_factory=dict)
    """By barcode, how many of its wells have been looked at for aliquots."""
    stock: dict[str, list[Place]] | None = None
    measured: set[str] = field(default_factory=set)
    unfilled: set[str] = field(default_factory=set)
    """Vials that an error has left without their solvent."""
    uncontrolled: dict[tuple[int, str], int] = field(default_factory=dict)
    """By plan step and HPLC, the samples since its last standard or control."""
    homes: dict[str, str] = field(default_factory=dict)
    """Where labware was before the plan moved it."""
    heated: dict[str | None, Heated] = field(default_factory=dict)
    switched_on: dict[str, tuple[str, Entry]] = field(default_factory=dict)
    targets: dict[str, set[str]] = field(default_factory=dict)
    """By device, the properties that the plan has set."""
    unsettled: dict[tuple[str, str], int] = field(default_factory=dict)
    """By device and property, the plan step that changed it, if nothing has waited since."""


class Builder:
    def __init__(
        self, lab: Forecast, outline: Outline, report: Report, twins: bool, first: int, abandoned: Event
    ) -> None:
        self.lab, self.outline, self.report, self.twins = lab, outline, report, twins
        self.bench, self.results = Bench(), Results(outline)
        self.warmth, self.consumption = Warmth(), Consumption(lab)
        self.relies_on: set[Key] = set()
        """All of the inventory that the check has counted on."""
        self.leased: dict[str, DevicePolicy] = {}
        self.entry = outline.plan.entries[0]
        self.follows: set[int] = set()
        """What the next step comes after."""
        self.cleaning_up = False
        self.sweep_c: float | None = None
        self.condition: dict[str, float] = {}
        self.vial: Vial | None = None
        self._rules = LabRules(lab.lab.rules, lab.is_under, lab.sample_name)
        self._unjudged: set[Finding] = set()
        self._first, self._abandoned = first, abandoned
        self._gate: Requirement | None = None
        self._users: dict[str, int] = {}
        self._ends_s: dict[int, float] = {}
        self._yielded = time.monotonic()

    @property
    def written(self) -> Written:
        return self.entry.step or Written()

    def begin(self, vial: Vial | None = None) -> None:
        """The next step is the first of a plan step, or of one vial's share of it."""
        self.vial, self._gate = vial, None
        self._let_others_run()
        if self.written.require is not None:
            try:
                self._gate = self.results.requirement(self.written.require, vial)
                for name, number in self._gate.reads.items():
                    self._keep(name, number - self._first)
            except Refused as refusal:
                self.refuse(refusal)

    def _keep(self, name: str, index: int) -> None:
        """A wait or hold has no result, so a condition can only ask it for a reading."""
        step, key = self.report.steps[index], name.rpartition(".")[2]
        if step.kind not in ("wait", "hold"):
            return
        properties = self.lab.device(step.device).type.properties if step.device else {}
        if key not in properties:
            message = f"require cannot be used. That step gives no reading for {name}."
            raise Refused("invalid_argument", message, hint=suggest(key, properties))
        self.report.steps[index] = step.model_copy(update={"keeps": sorted({*(step.keeps or ()), key})})

    def refuse(self, refusal: Refused) -> None:
        self.report.error(self.entry.number, refusal.code, refusal.message, refusal.hint)

    def warn(self, code: str, message: str, hint: str) -> None:
        self.report.warn(self.entry.number, code, message, hint)

    def name(self, device: DevicePolicy) -> str:
        return device.name + (TWIN_SUFFIX if self.twins else "")

    def set(self, device: DevicePolicy, name: str, value: object, *, main: bool = False) -> Step:
        step = self.act(self.lab.judge(device, name, {"value": value}, is_set=True), main=main)
        self.bench.targets.setdefault(device.name, set()).add(name)
        return step

    def act(self, verdict: Verdict, *, main: bool, tolerance: float | None = None, **more: Any) -> Step:
        """`main` is what the plan step is for, as against the moves and settings on the way to it."""
        device, action, args = verdict.device, verdict.action, verdict.args
        drawn_dry = "aliquot" in more and self.vial and self.vial.id in self.bench.unfilled
        for refusal in verdict.refusals:
            if not (drawn_dry and refusal.origin == "experiment"):
                self.refuse(refusal)
        approvals = [] if self.twins else approval_reasons(device, action, args)
        if main and not action.is_set:
            more = {"key": _key(verdict, tolerance), "alternatives": self._alternatives(verdict)} | more
        scene = self.lab.scene(verdict)
        scene.now_s = self.lab.now.timestamp() + max(map(self._ends_s.__getitem__, self.follows), default=0)
        self._report(hazards.judge(scene, self.lab.values))
        verdict.change.writes |= scene.cooling(self.lab.values)
        self.warmth.follow(scene, self.lab.values)
        ends = [self.lab.device(name) for name in sorted(verdict.change.devices)]
        self.leased |= {each.name: each for each in ends if each.card.lease == "required"}
        shown = ", ".join(f"{name}={_shown(value)}" for name, value in args.items())
        step = self._add(
            scene,
            main,
            [*verdict.reads, *verdict.change.devices],
            kind="set" if action.is_set else "invoke",
            summary=f"Set {action.name} to {_shown(args['value'])}"
            if action.is_set
            else f"{action.name}({shown})",
            name=action.name,
            args=args,
            approvals=approvals,
            retry_on=action.spec.retry_on if isinstance(action.spec, ActionSpec) else [],
            duration_s=_duration_s(verdict),
            **more,
        )
        self.consumption.count(verdict)
        self.lab.apply(verdict)
        return step

    def pause(self, kind: str, device: DevicePolicy | None, summary: str, *, main: bool, **more: Any) -> Step:
        """A wait or a hold. What stands in the device stays there meanwhile."""
        scene = Scene(self.lab.lab, self.lab.books, Change(), device)
        return self._add(scene, main, (), kind=kind, summary=summary, **more)

    def _report(self, findings: Iterable[Finding]) -> None:
        for each in findings:
            if each not in self._unjudged:
                say = self.report.error if each.refuses else self.report.warn
                say(self.entry.number, each.code, each.message, each.hint)
            if each.code == hazards.UNKNOWN_CHEMICAL:
                self._unjudged.add(each)

    def _add(self, scene: Scene, main: bool, others: Iterable[str], **fields: Any) -> Step:
        self._let_others_run()
        if len(self.report.steps) >= MAX_STEPS:
            hint = "Split it up, or use fewer samples or larger tips."
            self.refuse(Refused("limit_exceeded", f"It compiles to more than {MAX_STEPS} steps.", hint=hint))
            raise GivenUp
        number, device, wells = self._first + len(self.report.steps), scene.device, worked_on(scene)
        shared = {*others, *([device.name] if device else ()), *(f"/{barcode}" for barcode, _ in wells)}
        delay = self._delay() if main else None
        # A move or peel serves all vials, so it is not skipped with the one that happens to come first.
        vial = self.vial if main else None
        gate = self._gate if vial is self.vial else None
        after = self.follows | {self._users[each] for each in shared if each in self._users}
        after |= {*(gate.reads.values() if gate else ()), *([delay.after] if delay else ())}
        rule = self.written.on_failure or self.outline.plan.heading.on_failure
        if (rule == "skip_sample" and not vial) or (
            rule == "other_device" and not fields.get("alternatives")
        ):
            rule = "ask"
        if main and self.written.reason:
            fields["summary"] += f": {self.written.reason}"
        if self.cleaning_up:
            fields |= {"summary": f"Clean-up: {fields['summary']}", "cleanup": True}
        step = Step(
            number=number,
            after=sorted(after),
            plan_step=self.entry.number,
            operation=self.entry.name,
            vial=vial.id if vial else None,
            condition=self.condition,
            device=self.name(device) if device else None,
            on_failure=rule,
            require=gate,
            delay=delay,
            **fields,
        )
        self.report.steps.append(step)
        self.follows, self._gate = {number}, None if gate else self._gate
        self._users |= dict.fromkeys(shared, number)
        self.leased |= {device.name: device} if device else {}
        if main:
            self.results.note(self.entry.number, self.vial, number)
        self._time(step)
        self._report(self._rules.judge(scene, self.lab.values, step.operation, _for_rules(step)))
        self.relies_on |= scene.change.touched | scene.relies_on
        return step

    def _time(self, step: Step) -> None:
        start_s = max((self._ends_s[each] for each in step.after), default=0.0)
        self._ends_s[step.number] = start_s + step.duration_s
        self.report.duration_s = max(self.report.duration_s, start_s + step.duration_s)
        if step.delay and start_s - self._ends_s[step.delay.after] > step.delay.longest_s:
            message = f"The steps in between are expected to outlast max_delay_s, {step.delay.longest_s:g} s."
            self.warn("delay_likely", message, "Allow longer, or use fewer samples at once.")

    def _delay(self) -> Delay | None:
        written = self.written
        try:
            if written.max_delay_s is not None:
                reference = (
                    self.entry.number - 1 if written.max_delay_after is None else written.max_delay_after
                )
                after = self.results.find(reference, self.vial, last_will_do=True)
                return Delay(after=after, longest_s=written.max_delay_s)
            if written.max_delay_after is not None:
                raise Refused("invalid_argument", "max_delay_after needs max_delay_s.", hint="Give both.")
        except Refused as refusal:
            self.refuse(refusal)
        return None

    def _alternatives(self, verdict: Verdict) -> list[str]:
        """Only where the very same request passes, and needs no approval of its own."""
        if (self.written.on_failure or self.outline.plan.heading.on_failure) != "other_device":
            return []
        found = []
        for other in self.lab.of_class(verdict.device.type.card.class_):
            try:
                same = self.lab.judge(other, verdict.action.name, verdict.args, is_set=False)
            except Refused:
                continue
            fits = not (same.refusals or approval_reasons(other, same.action, same.args))
            if fits and other is not verdict.device and same.args == verdict.args:
                found.append(self.name(other))
        if not found:
            message = f"No other device can take over {verdict.action.name} from {verdict.device.name}."
            self.warn("no_alternative", message, "If it fails, the run asks a person.")
        return found

    def _let_others_run(self) -> None:
        """This runs in a thread. Left alone, it would hold up the daemon for 5 ms at each of its turns."""
        if time.monotonic() - self._yielded > _YIELD_S:
            if self._abandoned.is_set():
                raise GivenUp
            time.sleep(0)
            self._yielded = time.monotonic()


def _for_rules(step: Step) -> Json:
    """What a rule may read of a step and not of a single call."""
    values: Json = {"step.action": step.name or step.kind}
    if step.key and step.key.name in STEP_NUMBERS:
        values[f"step.{step.key.name}"] = step.key.target
    if step.kind == "hold" and step.state is None:
        values["step.duration_s"] = step.duration_s
    return values


def _key(verdict: Verdict, tolerance: float | None) -> KeyParameter | None:
    for name, value in verdict.args.items():
        spec = verdict.action.parameters[name]
        if spec.measured_by and spec.numeric:
            return KeyParameter(
                name=name, target=value, tolerance=tolerance, unit=spec.unit, measured_by=spec.measured_by
            )
    return None


def _duration_s(verdict: Verdict) -> float:
    asked: Json = verdict.args
    own_s = asked.get("duration_s") if isinstance(asked.get("duration_s"), int | float) else 0
    return max((verdict.action.spec.duration_ms or 0) / 1000, float(own_s or 0))


def _shown(value: object) -> str:
    return (
        str(value).lower()
        if isinstance(value, bool)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )
