"""One forecast of all the benches that a plan needs, so that the one compiler can judge it."""

import asyncio
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hardware_mcp.api.operations.bench import policies
from hardware_mcp.api.operations.bench.runs import BenchSurvey, SurveyRequest, run_survey
from hardware_mcp.catalog import digests
from hardware_mcp.federation.gateway.directory import Location
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Call
from hardware_mcp.model.access import Caller, Grant
from hardware_mcp.model.conditions import UnknownName, compile_condition
from hardware_mcp.model.errors import Refused, invalid
from hardware_mcp.model.inventory import InventoryState
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.policy import DevicePolicy, Interlock, LabPolicy
from hardware_mcp.model.rules import Rule
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans.check import off_the_loop
from hardware_mcp.plans.forecast import Forecast
from hardware_mcp.plans.outline import Outline
from hardware_mcp.plans.worklist_files import stored_worklist


@dataclass
class BenchSnapshot:
    name: str
    policy: LabPolicy
    survey: BenchSurvey
    names: dict[str, str] = field(default_factory=dict)
    """By a device's name there, its name in the plan."""

    @property
    def handles_labware(self) -> bool:
        """Whether the plan needs its inventory."""
        return any(_handles_labware(self.policy.devices[name]) for name in self.survey.speeds)

    def unique_names(self) -> set[str]:
        """What the inventory knows by a name that must be unique among a plan's benches."""
        owners = [name for name, each in self.policy.devices.items() if _handles_labware(each)]
        barcodes = [name for part, name, _ in self.survey.inventory if part == "labware"]
        return {name.casefold() for name in (*owners, *self.policy.settings.storage, *barcodes)}


@dataclass
class MergedForecast(Forecast):
    locations: dict[str, tuple[BenchSnapshot, str]] = field(default_factory=dict)
    """By a device's name in the plan, its bench and its name there."""
    own_rules: Sequence[Rule] = ()
    """The gateway's."""
    written: dict[str, str | Refused] = field(default_factory=dict)
    """What each name that the plan spells out, case-folded, stands for."""

    def device(self, name: str) -> DevicePolicy:
        meant = self.written.get(name.casefold().removesuffix(TWIN_SUFFIX), name)
        if isinstance(meant, Refused):
            raise meant
        return super().device(meant)

    def is_under(self, rule: Rule, device: DevicePolicy | None) -> bool:
        """A bench's rule holds for its own devices and for waits on none. The gateway's hold for all."""
        if device is None or any(rule is each for each in self.own_rules):
            return True
        return any(rule is each for each in self.locations[device.name][0].policy.settings.rules)


class Forecaster:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._directory = gateway, gateway.directory
        self._policies: dict[str, tuple[str, LabPolicy]] = {}

    async def forecast(self, caller: Caller, outline: Outline, twins: bool) -> MergedForecast:
        places: dict[str, Location | Refused] = {}
        for name in [*outline.devices, *outline.shared]:
            name = name.casefold().removesuffix(TWIN_SUFFIX)
            try:
                places[name] = self._directory.find(name)
            except Refused as refusal:
                places[name] = refusal
        found = [each for each in places.values() if not isinstance(each, Refused)]
        named, classes = {bench.name for bench, _ in found}, set(outline.classes)
        open_classes = set(outline.open_classes)
        if outline.may_change_device:
            open_classes |= {each.entry.summary.class_ for each in found if each.entry}
            classes |= open_classes

        async def ask(bench: str) -> BenchSnapshot | Refused:
            devices = [name for at, name in found if at.name == bench]
            try:
                return await self._ask(caller, bench, devices, sorted(classes), twins)
            except Refused as refusal:
                return refusal

        entries = self._directory.entries() if open_classes else ()
        benches = sorted(named | {at.name for at, each in entries if each.summary.class_ in open_classes})
        answers = dict(zip(benches, await asyncio.gather(*map(ask, benches)), strict=True))
        surveys = [each for each in answers.values() if isinstance(each, BenchSnapshot)]
        if named and _clash(surveys):
            surveys = [each for each in surveys if each.name in named]
        away = [each for each in answers.values() if isinstance(each, Refused)]
        if problem := _clash(surveys) or (away[0] if away and not (surveys or named) else None):
            raise problem
        self._name_devices(surveys)
        lab = await off_the_loop(lambda: self._merged(caller, surveys))
        lab.written = {name: _name_in_plan(place, answers) for name, place in places.items()}
        return lab

    async def _ask(
        self, caller: Caller, bench: str, devices: list[str], classes: list[str], twins: bool
    ) -> BenchSnapshot:
        edition, policy = self._policies.get(bench, (None, None))
        request = SurveyRequest.model_construct(
            devices=devices, classes=classes, may_change_device=False, twins=twins, have=edition
        )
        survey = await self._gateway.call_for_run(bench, Call(run_survey, caller, request))
        try:
            if policy is None or survey.edition != edition:
                policy = await off_the_loop(lambda: policies.unpacked(survey.policy or {}))
        except (ValueError, LookupError, TypeError):
            message = f"The policy of the bench {bench} cannot be understood here."
            raise Refused("unavailable", message, hint="Run the same release on both.") from None
        self._policies[bench] = survey.edition, policy
        return BenchSnapshot(bench, policy, survey)

    def _name_devices(self, surveys: list[BenchSnapshot]) -> None:
        """The inventory knows a device by its plain name, so one that handles labware keeps that."""
        uses = Counter(name.casefold() for each in surveys for name in each.policy.devices)
        for each in surveys:
            handling, bench = each.handles_labware, self._directory.require(each.name)
            for name, device in each.policy.devices.items():
                is_unique = uses[name.casefold()] == 1
                shown = self._directory.public_name(bench, name) if is_unique else f"{each.name}/{name}"
                each.names[name] = name if handling and _handles_labware(device) else shown

    def _merged(self, caller: Caller, surveys: list[BenchSnapshot]) -> MergedForecast:
        kernel, inventory = self._gateway.kernel, InventoryState()
        own = kernel.policy.settings
        settings = own.model_copy(update={"storage": {}, "labware": {}, "rules": []})
        devices: dict[str, DevicePolicy] = {}
        locations: dict[str, tuple[BenchSnapshot, str]] = {}
        values, blockers, grants = dict[str, dict[str, Scalar | None]](), dict[str, Refused](), list[Grant]()
        for each in surveys:
            survey, names = each.survey, each.names
            devices |= {names[name]: _renamed(one, names) for name, one in each.policy.devices.items()}
            locations |= {shown: (each, name) for name, shown in names.items()}
            values |= {names[name]: one for name, one in survey.readings.items()}
            blockers |= {names[name]: one.refusal() for name, one in survey.blockers.items()}
            grants += [_for_bench(one, names) for one in survey.grants]
            settings.rules.extend(each.policy.settings.rules)
            if each.handles_labware:
                settings.storage.update(each.policy.settings.storage)
                settings.labware.update(each.policy.settings.labware)
                inventory.apply({(part, name): item for part, name, item in survey.inventory})
                inventory.uncertain |= {(part, name): action_id for part, name, action_id in survey.uncertain}
        basis = [[each.policy.digest for each in surveys], [policies.dump(rule) for rule in own.rules]]
        digest = digests.digest(json.dumps(basis).encode())
        policy = LabPolicy(kernel.policy.root, settings, devices, digest)
        policy.settings.rules.extend(rule for rule in own.rules if _can_judge(rule, policy))
        caller, now = replace(caller, grants=tuple(grants)), kernel.clock.now()
        standing = policy.standing_interlocks()
        # Where a file is, and whether, is found out with the compiled steps.
        files = (lambda _: None), partial(stored_worklist, kernel)
        lab = MergedForecast(policy, caller, now, inventory, values, blockers, standing, *files)
        lab.locations, lab.own_rules = locations, own.rules
        return lab


def _name_in_plan(place: Location | Refused, answers: Mapping[str, BenchSnapshot | Refused]) -> str | Refused:
    if isinstance(place, Refused):
        return place
    answer, name = answers[place.bench.name], place.name
    if isinstance(answer, Refused):
        return answer
    unknown = Refused("not_found", f"The bench {answer.name} has no device {name!r}.", hint="Call discover.")
    return next((shown for own, shown in answer.names.items() if own.casefold() == name), unknown)


def _handles_labware(device: DevicePolicy) -> bool:
    declared = device.type.files.capabilities
    handling = any(action.handling for action in device.type.actions.values())
    return bool(declared.slots or declared.consumables or device.relations.reaches or handling)


def _clash(surveys: list[BenchSnapshot]) -> Refused | None:
    seen: dict[str, BenchSnapshot] = {}
    kinds: dict[str, BenchSnapshot] = {}
    for each in (each for each in surveys if each.handles_labware):
        own = each.policy.settings.labware
        others = [(name, seen.setdefault(name, each)) for name in sorted(each.unique_names())]
        definers = [(name, kinds.setdefault(name, each)) for name in own]
        clashes = [(name, other) for name, other in others if other is not each]
        clashes += [(name, other) for name, other in definers if other.policy.kinds[name] != own[name]]
        for name, other in clashes:
            both = f"both have {name!r}: {other.name}/{name} and {each.name}/{name}"
            hint = "Name devices of one of them, or have an operator rename one of the two."
            return invalid(f"The plan needs the inventories of two benches, which {both}.", hint)
    return None


def _renamed(device: DevicePolicy, names: Mapping[str, str]) -> DevicePolicy:
    def renamed(each: Interlock) -> Interlock:
        hazard = each.hazard and each.hazard.with_devices(names)
        return Interlock(each.spec, each.require.with_devices(names), hazard)

    return replace(device, name=names[device.name], interlocks=tuple(map(renamed, device.interlocks)))


def _for_bench(grant: Grant, names: Mapping[str, str]) -> Grant:
    granted = {name.casefold() for name in (names if grant.devices is None else grant.devices)}
    devices = [shown for name, shown in names.items() if name.casefold() in granted]
    return grant.model_copy(update={"devices": devices})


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
