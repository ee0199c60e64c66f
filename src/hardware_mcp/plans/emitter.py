"""Adds primitive steps to a plan, one at a time: each is judged, carried into the forecast and ordered."""

import time
from collections import Counter
from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from threading import Event
from typing import Any, Literal

from hardware_mcp.model.capabilities import ActionSpec
from hardware_mcp.model.errors import Refused, invalid, suggest
from hardware_mcp.model.inventory import Key
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.rules import STEP_NUMBERS
from hardware_mcp.plans.compiled import (
    MAX_STEPS,
    CompiledSample,
    CompiledStep,
    Delay,
    FailureRule,
    KeyParameter,
    Requirement,
)
from hardware_mcp.plans.consumption import Consumption
from hardware_mcp.plans.forecast import Forecast, Verdict
from hardware_mcp.plans.key_types import LONGEST_S
from hardware_mcp.plans.language import StepKeys, WrittenStep
from hardware_mcp.plans.outline import Outline
from hardware_mcp.plans.references import References
from hardware_mcp.plans.report import Report, StopCompiling
from hardware_mcp.safety import hazards
from hardware_mcp.safety.inventory_transaction import Change
from hardware_mcp.safety.request import approval_reasons
from hardware_mcp.safety.rules import LabRules, worked_on
from hardware_mcp.safety.scene import Finding, Scene

_YIELD_S = 0.001


class StepEmitter:
    """Every compiled step passes through here, whichever package asked for it."""

    def __init__(
        self, lab: Forecast, outline: Outline, report: Report, twins: bool, first: int, abandoned: Event
    ) -> None:
        self.lab, self.outline, self.report, self.twins = lab, outline, report, twins
        self.references, self.consumption = References(outline), Consumption(lab)
        self.relies_on: set[Key] = set()
        """All of the inventory that the check has counted on."""
        self.leased: dict[str, DevicePolicy] = {}
        self.written = outline.plan.steps[0]
        """The plan step that is being compiled."""
        self.follows: AbstractSet[int] = set()
        """What the next step comes after."""
        self.cleaning_up = False
        self.sweep_value: float | None = None
        self.condition: dict[str, float] = {}
        self.sample: CompiledSample | None = None
        self.unprepared: set[str] = set()
        """Samples that an error has left empty."""
        self.properties_set: dict[str, set[str]] = {}
        """By device."""
        self.switched_on: dict[str, tuple[str, WrittenStep]] = {}
        """By device, the switch that the plan's end turns off, and the step that turned it on."""
        self.unsettled: dict[tuple[str, str], int] = {}
        """By device and property, the plan step that changed it, if nothing has waited since."""
        self._rules = LabRules(lab.policy.rules, lab.is_under, lab.sample_name)
        self._unjudged: set[Finding] = set()
        self._first, self._abandoned = first, abandoned
        self._gate: Requirement | None = None
        """It is on the first compiled step and on each main one, so that skipping one lets no other by."""
        self._gated = False
        self._users: dict[str, int] = {}
        self._ends_s: dict[int, float] = {}
        self._yielded = time.monotonic()

    @property
    def keys(self) -> StepKeys:
        return self.written.keys or StepKeys()

    @property
    def _on_failure(self) -> FailureRule:
        return self.keys.on_failure or self.outline.plan.heading.on_failure

    def begin(self, sample: CompiledSample | None = None) -> None:
        """The next step is the first of a plan step, or of one sample's share of it."""
        self.sample, self._gate, self._gated = sample, None, False
        self._let_others_run()
        if self.keys.require is not None:
            with self.report.catching(self.written.number):
                self._gate = self.references.requirement(self.keys.require, sample)
                for name, number in self._gate.reads.items():
                    self._keep(name, number - self._first)

    def last_of(self, numbers: AbstractSet[int]) -> AbstractSet[int]:
        """Those that none of the others directly follows."""
        steps = self.report.steps
        return numbers - {earlier for number in numbers for earlier in steps[number - self._first].after}

    def warn_of_unsettled(self) -> None:
        """Before a step that works on samples."""
        step, hint = self.written.number, "Add a wait in between, or use heat_equilibrate."
        for (device, name), number in self.unsettled.items():
            message = f"{name} of {device} changes, and step {step} goes on before it has settled."
            self.report.warn(number, "no_settling", message, hint)
        self.unsettled.clear()

    def _keep(self, name: str, index: int) -> None:
        """A wait or hold has no result, so a condition can only ask it for a reading."""
        step, key = self.report.steps[index], name.rpartition(".")[2]
        if step.kind not in ("wait", "hold"):
            return
        properties = self.lab.device(step.device).type.properties if step.device else {}
        if key not in properties:
            message = f"require cannot be used. That step gives no reading for {name}."
            raise invalid(message, suggest(key, properties))
        self.report.steps[index] = step.model_copy(update={"keeps": sorted({*(step.keeps or ()), key})})

    def refuse(self, refusal: Refused) -> None:
        self.report.refuse(self.written.number, refusal)

    def warn(self, code: str, message: str, hint: str) -> None:
        self.report.warn(self.written.number, code, message, hint)

    def name(self, device: DevicePolicy) -> str:
        return device.name + (TWIN_SUFFIX if self.twins else "")

    def set(self, device: DevicePolicy, name: str, value: object, *, main: bool = False) -> CompiledStep:
        step = self.act(self.lab.judge(device, name, {"value": value}, is_set=True), main=main)
        self.properties_set.setdefault(device.name, set()).add(name)
        return step

    def act(
        self, verdict: Verdict, *, main: bool, tolerance: float | None = None, **fields: Any
    ) -> CompiledStep:
        """`main` is what the plan step is for, as against the moves and settings on the way to it."""
        device, action, args = verdict.device, verdict.action, verdict.args
        drawn_dry = fields.get("portion") and self.sample and self.sample.id in self.unprepared
        for refusal in verdict.refusals:
            if not (drawn_dry and refusal.origin == "experiment"):
                self.refuse(refusal)
        approvals = [] if self.twins else approval_reasons(device, action, args)
        if main and not action.is_set:
            fields["key"] = fields.get("key") or _key(verdict, tolerance)
            fields["alternatives"] = self._alternatives(verdict)
        scene = self.lab.scene(verdict)
        scene.now_s = self.lab.now.timestamp() + max(map(self._ends_s.__getitem__, self.follows), default=0)
        self._report(hazards.judge(scene, self.lab.values))
        verdict.change.writes |= scene.cooling(self.lab.values)
        self.lab.follow_temperatures(scene)
        ends = [self.lab.device(name) for name in sorted(verdict.change.devices)]
        self.leased |= {each.name: each for each in ends if each.card.lease == "required"}
        if action.is_set:
            summary = f"Set {action.name} to {_shown(args['value'])}"
        else:
            summary = action.name + "(" + ", ".join(f"{k}={_shown(v)}" for k, v in args.items()) + ")"
        done = Counter(each.do for each in verdict.change.steps)
        step = self._add(
            scene,
            main,
            [*verdict.reads, *verdict.change.devices],
            kind="set" if action.is_set else "invoke",
            summary=summary,
            name=action.name,
            args=args,
            approvals=approvals,
            retry_on=action.spec.retry_on if isinstance(action.spec, ActionSpec) else [],
            duration_s=_duration_s(verdict),
            many_wells=max(done["aspirate"], done["dispense"]) > 1 or None,
            **fields,
        )
        self.consumption.count(verdict)
        self.lab.apply(verdict)
        return step

    def pause(
        self,
        kind: Literal["wait", "hold"],
        device: DevicePolicy | None,
        summary: str,
        *,
        main: bool,
        **fields: Any,
    ) -> CompiledStep:
        """A wait or a hold. What stands in the device stays there meanwhile."""
        for name in ("duration_s", "timeout_s", "stable_s"):
            if not 0 <= fields.get(name, 0) <= LONGEST_S:
                message = f"{name} of a {kind} comes to {fields[name]:g}, and must be 0 to {LONGEST_S}."
                raise invalid(message, "Change the keys that it is worked out from.")
        scene = Scene(self.lab.policy, self.lab.inventory, Change(), device)
        return self._add(scene, main, (), kind=kind, summary=summary, **fields)

    def _report(self, findings: Iterable[Finding]) -> None:
        for each in findings:
            if each not in self._unjudged:
                note = self.report.error if each.refuses else self.report.warn
                note(self.written.number, each.code, each.message, each.hint)
            if each.code == hazards.UNKNOWN_CHEMICAL:
                self._unjudged.add(each)

    def _add(self, scene: Scene, main: bool, others: Iterable[str], **fields: Any) -> CompiledStep:
        self._let_others_run()
        if len(self.report.steps) >= MAX_STEPS:
            hint = "Split it up, or use fewer samples or larger tips."
            self.refuse(Refused("limit_exceeded", f"It compiles to more than {MAX_STEPS} steps.", hint=hint))
            raise StopCompiling
        number, device, wells = self._first + len(self.report.steps), scene.device, worked_on(scene)
        shared = {*others, *([device.name] if device else ()), *(f"/{barcode}" for barcode, _ in wells)}
        delay = self._delay() if main else None
        # A move or peel serves all samples, so it is not skipped with the one that happens to come first.
        sample = self.sample if main else None
        gate = self._gate if sample is self.sample and (main or not self._gated) else None
        after = {*self.follows} | {self._users[each] for each in shared if each in self._users}
        after |= {*(gate.reads.values() if gate else ()), *([delay.after] if delay else ())}
        applies = {"skip_sample": sample, "other_device": fields.get("alternatives")}
        if main and self.keys.reason:
            fields["summary"] += f": {self.keys.reason}"
        if self.cleaning_up:
            fields |= {"summary": f"Clean-up: {fields['summary']}", "cleanup": True}
        step = CompiledStep(
            number=number,
            after=sorted(after),
            plan_step=self.written.number,
            operation=self.written.name,
            sample=sample.id if sample else None,
            condition=self.condition,
            device=self.name(device) if device else None,
            on_failure=self._on_failure if applies.get(self._on_failure, True) else "ask",
            require=gate,
            delay=delay,
            **fields,
        )
        self.report.steps.append(step)
        self.follows, self._gated = {number}, self._gated or gate is not None
        self._users |= dict.fromkeys(shared, number)
        self.leased |= {device.name: device} if device else {}
        if main:
            self.references.note(self.written.number, self.sample, number)
        self._time(step)
        self._report(self._rules.judge(scene, self.lab.values, step.operation, _for_rules(step)))
        self.relies_on |= scene.change.touched | scene.relies_on
        return step

    def _time(self, step: CompiledStep) -> None:
        start_s = max((self._ends_s[each] for each in step.after), default=0.0)
        self._ends_s[step.number] = start_s + step.duration_s
        self.report.duration_s = max(self.report.duration_s, start_s + step.duration_s)
        if step.delay and start_s - self._ends_s[step.delay.after] > step.delay.longest_s:
            message = f"The steps in between are expected to outlast max_delay_s, {step.delay.longest_s:g} s."
            self.warn("delay_likely", message, "Allow longer, or use fewer samples at once.")

    def _delay(self) -> Delay | None:
        keys = self.keys
        with self.report.catching(self.written.number):
            if keys.max_delay_s is not None:
                reference = self.written.number - 1 if keys.max_delay_after is None else keys.max_delay_after
                after = self.references.find(reference, self.sample, last_will_do=True)
                return Delay(after=after, longest_s=keys.max_delay_s)
            if keys.max_delay_after is not None:
                raise invalid("max_delay_after needs max_delay_s.", "Give both.")
        return None

    def _alternatives(self, verdict: Verdict) -> list[str]:
        """Only where the very same request passes, and needs no approval of its own."""
        if self._on_failure != "other_device":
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
                raise StopCompiling
            time.sleep(0)
            self._yielded = time.monotonic()


def _for_rules(step: CompiledStep) -> dict[str, object]:
    """What a rule may read of a step and not of a single call."""
    values: dict[str, object] = {"step.action": step.name or step.kind}
    if step.key and step.key.name in STEP_NUMBERS:
        values[f"step.{step.key.name}"] = step.key.target
    if step.is_timed:
        values["step.duration_s"] = step.duration_s
    return values


def _key(verdict: Verdict, tolerance: float | None) -> KeyParameter | None:
    for name, value in verdict.args.items():
        spec = verdict.action.parameters[name]
        if spec.measured_by and spec.numeric:
            return KeyParameter(
                name=name,
                target=float(value),
                tolerance=tolerance,
                unit=spec.unit,
                measured_by=spec.measured_by,
            )
    return None


def _duration_s(verdict: Verdict) -> float:
    own_s = verdict.args.get("duration_s")
    declared_s = (verdict.action.spec.duration_ms or 0) / 1000
    if verdict.action.pipetting:
        # What is declared is for one pair of wells: a tip is taken, filled, emptied and dropped.
        change = verdict.change
        strokes = {
            number: step.cycles or 1 for number, step in zip(change.strokes, change.steps, strict=True)
        }
        return declared_s * (sum(strokes.values()) or 4) / 4
    return max(declared_s, float(own_s)) if isinstance(own_s, int | float) else declared_s


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)
