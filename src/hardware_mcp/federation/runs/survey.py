"""One forecast of all the benches that a plan needs, so that the one compiler can judge it."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hardware_mcp.api.messages import refusal_of
from hardware_mcp.api.operations.bench import policies
from hardware_mcp.catalog import contents
from hardware_mcp.federation.runs.sites import Sites
from hardware_mcp.model.access import Caller, Grant
from hardware_mcp.model.conditions import UnknownName, compile_condition
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.inventory import Books, restored
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.policy import DevicePolicy, Interlock, LabPolicy
from hardware_mcp.model.rules import Rule
from hardware_mcp.plans.check import off_the_loop
from hardware_mcp.plans.forecast import Forecast
from hardware_mcp.plans.language import Operation
from hardware_mcp.plans.outline import Outline


@dataclass
class Surveyed:
    """One bench's answer."""

    bench: str
    policy: LabPolicy
    told: Json
    names: dict[str, str] = field(default_factory=dict)
    """By a device's name there, its name in the plan."""

    @property
    def handles_labware(self) -> bool:
        """Whether the plan needs its inventory."""
        return any(_handles_labware(self.policy.devices[name]) for name in self.told["speeds"])

    def things(self) -> set[str]:
        """What the inventory knows by a name that must be unique among a plan's benches."""
        owners = [name for name, each in self.policy.devices.items() if _handles_labware(each)]
        barcodes = [name for part, name, _ in self.told["books"] if part == "labware"]
        return {name.casefold() for name in (*owners, *self.policy.settings.storage, *barcodes)}


@dataclass
class Benches(Forecast):
    homes: dict[str, tuple[Surveyed, str]] = field(default_factory=dict)
    """By a device's name in the plan, its bench and its name there."""
    written: dict[str, str | Refused] = field(default_factory=dict)
    """What each name that the plan spells out, case-folded, stands for."""

    def device(self, name: str) -> DevicePolicy:
        meant = self.written.get(name.casefold().removesuffix(TWIN_SUFFIX), name)
        if isinstance(meant, Refused):
            raise meant
        return super().device(meant)

    def is_under(self, rule: Rule, device: DevicePolicy | None) -> bool:
        """A bench's rule holds for its own devices and for waits on none. The gateway's hold for all."""
        owners = (bench for bench, _ in self.homes.values() if _is_among(rule, bench.policy.settings.rules))
        owner = next(owners, None)
        return owner is None or device is None or self.homes[device.name][0] is owner


class Surveyor:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._policies: dict[str, tuple[str, LabPolicy]] = {}

    async def survey(self, caller: Caller, outline: Outline, twins: bool) -> Benches:
        places: dict[str, tuple[str, str] | Refused] = {}
        for name in [*outline.devices, *outline.plan.heading.shared]:
            name = name.casefold().removesuffix(TWIN_SUFFIX)
            try:
                places[name] = self._sites.find(name)
            except Refused as refusal:
                places[name] = refusal
        found = [each for each in places.values() if not isinstance(each, Refused)]
        named, classes = {bench for bench, _ in found}, set(outline.classes)
        unnamed = (each.step for each in outline.plan.entries if isinstance(each.step, Operation))
        open_classes = {class_ for step in unnamed if step.device is None for class_ in step.classes}
        if outline.may_change_device:
            open_classes |= self._sites.classes_of(found)
            classes |= open_classes

        async def ask(bench: str) -> Surveyed | Refused:
            needs = {"devices": [name for at, name in found if at == bench], "classes": sorted(classes)}
            try:
                return await self._ask(caller, bench, needs | {"may_change_device": False, "twins": twins})
            except Refused as refusal:
                return refusal

        benches = sorted(named | self._sites.having(open_classes))
        answers = dict(zip(benches, await asyncio.gather(*map(ask, benches)), strict=True))
        surveys = [each for each in answers.values() if isinstance(each, Surveyed)]
        if named and _clash(surveys):
            surveys = [each for each in surveys if each.bench in named]
        away = [each for each in answers.values() if isinstance(each, Refused)]
        if problem := _clash(surveys) or (away[0] if away and not (surveys or named) else None):
            raise problem
        self._name_devices(surveys)
        lab = await off_the_loop(lambda: self._merged(caller, surveys))
        for name, place in places.items():
            lab.written[name] = place if isinstance(place, Refused) else _meant(answers[place[0]], place[1])
        return lab

    async def _ask(self, caller: Caller, bench: str, needs: Json) -> Surveyed:
        edition, policy = self._policies.get(bench, (None, None))
        told = await self._sites.call(bench, caller, "run_survey", needs | {"have": edition})
        try:
            if policy is None or told["edition"] != edition:
                policy = await off_the_loop(lambda: policies.unpacked(told["policy"]))
        except (ValueError, LookupError, TypeError):
            message = f"The policy of the bench {bench} cannot be understood here."
            raise Refused("unavailable", message, hint="Run the same release on both.") from None
        self._policies[bench] = told["edition"], policy
        return Surveyed(bench, policy, told)

    def _name_devices(self, surveys: list[Surveyed]) -> None:
        """The inventory knows a device by its plain name, so one that handles labware keeps that."""
        uses = Counter(name.casefold() for each in surveys for name in each.policy.devices)
        for each in surveys:
            handling = each.handles_labware
            for name, device in each.policy.devices.items():
                shown = (
                    f"{each.bench}/{name}"
                    if uses[name.casefold()] > 1
                    else self._sites.shown(each.bench, name)
                )
                each.names[name] = name if handling and _handles_labware(device) else shown

    def _merged(self, caller: Caller, surveys: list[Surveyed]) -> Benches:
        kernel, books = self._sites.kernel, Books()
        own = kernel.policy.settings
        settings: dict[str, Any] = {"storage": {}, "labware": {}, "rules": []}
        devices: dict[str, DevicePolicy] = {}
        homes: dict[str, tuple[Surveyed, str]] = {}
        values, troubles, grants = dict[str, Json](), dict[str, Refused](), list[Grant]()
        for each in surveys:
            told, names = each.told, each.names
            devices |= {names[name]: _renamed(one, names) for name, one in each.policy.devices.items()}
            homes |= {shown: (each, name) for name, shown in names.items()}
            values |= {names[name]: one for name, one in told["values"].items()}
            troubles |= {names[name]: refusal_of(one) for name, one in told["troubles"].items()}
            grants += [_for_bench(Grant(**one), names) for one in told["grants"]]
            settings["rules"] += each.policy.settings.rules
            if each.handles_labware:
                settings["storage"] |= each.policy.settings.storage
                settings["labware"] |= each.policy.settings.labware
                books.apply({(part, name): restored(part, record) for part, name, record in told["books"]})
                books.doubts |= {(part, name): action_id for part, name, action_id in told["doubts"]}
        basis = [[each.policy.digest for each in surveys], [policies.dump(rule) for rule in own.rules]]
        digest = contents.digest(json.dumps(basis).encode())
        policy = LabPolicy(kernel.policy.root, own.model_copy(update=settings), devices, digest)
        policy.settings.rules.extend(rule for rule in own.rules if _can_judge(rule, policy))
        caller, now = replace(caller, grants=tuple(grants)), kernel.clock.now()
        standing = _standing(devices.values())
        # Where a file is, and whether, is found out with the compiled steps.
        return Benches(policy, caller, now, books, values, troubles, standing, lambda _: None, homes=homes)


def _meant(answer: Surveyed | Refused, name: str) -> str | Refused:
    if isinstance(answer, Refused):
        return answer
    unknown = Refused("not_found", f"The bench {answer.bench} has no device {name!r}.", hint="Call discover.")
    return next((shown for own, shown in answer.names.items() if own.casefold() == name), unknown)


def _handles_labware(device: DevicePolicy) -> bool:
    declared = device.type.files.capabilities
    handling = any(action.handling for action in device.type.actions.values())
    return bool(declared.slots or declared.consumables or device.relations.reaches or handling)


def _clash(surveys: list[Surveyed]) -> Refused | None:
    seen: dict[str, Surveyed] = {}
    kinds: dict[str, Surveyed] = {}
    for each in (each for each in surveys if each.handles_labware):
        own = each.policy.settings.labware
        clashes = [
            (name, seen[name]) for name in sorted(each.things()) if seen.setdefault(name, each) is not each
        ]
        clashes += [
            (name, kinds[name])
            for name in own
            if kinds.setdefault(name, each).policy.kinds[name] != own[name]
        ]
        for name, other in clashes:
            return Refused(
                "invalid_argument",
                f"The plan needs the inventories of two benches, which both have {name!r}: "
                f"{other.bench}/{name} and {each.bench}/{name}.",
                hint="Name devices of one of them, or have an operator rename one of the two.",
            )
    return None


def _renamed(device: DevicePolicy, names: Mapping[str, str]) -> DevicePolicy:
    interlocks = tuple(
        Interlock(
            each.spec, each.require.with_devices(names), each.hazard and each.hazard.with_devices(names)
        )
        for each in device.interlocks
    )
    return replace(device, name=names[device.name], interlocks=interlocks)


def _for_bench(grant: Grant, names: Mapping[str, str]) -> Grant:
    granted = {name.casefold() for name in (names if grant.devices is None else grant.devices)}
    devices = [shown for name, shown in names.items() if name.casefold() in granted]
    return grant.model_copy(update={"devices": devices})


def _standing(devices: Iterable[DevicePolicy]) -> dict[str, list[tuple[str, Interlock]]]:
    standing: dict[str, list[tuple[str, Interlock]]] = {}
    for owner in devices:
        for interlock in (each for each in owner.interlocks if each.hazard):
            for name in interlock.other_devices | {owner.name}:
                standing.setdefault(name, []).append((owner.name, interlock))
    return standing


def _can_judge(rule: Rule, policy: LabPolicy) -> bool:
    """A rule that reads a parameter which none of these devices has is about none of the steps."""
    try:
        compile_condition(rule.require, policy.rule_scope)
    except UnknownName:
        return False
    except ValueError as error:
        message = f"The gateway's rule {rule.name} does not fit these devices. {error}"
        raise Refused("not_permitted", message, hint="An operator corrects it in lab.yaml.") from None
    return True


def _is_among(rule: Rule, rules: Iterable[Rule]) -> bool:
    return any(rule is each for each in rules)
