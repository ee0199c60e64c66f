"""Runs a type's checks and cases through the real pipeline, and reports on them."""

import asyncio
import json
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from hardware_mcp import catalog
from hardware_mcp.conformance import standard_checks
from hardware_mcp.conformance.case_runner import Unit
from hardware_mcp.daemon import wiring
from hardware_mcp.model import layout
from hardware_mcp.model.access import Credentials
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import HardwareType
from hardware_mcp.model.protocol import Via
from hardware_mcp.model.record import Record
from hardware_mcp.onboarding import cases, installer
from hardware_mcp.sim import twin
from hardware_mcp.sim.loading import SOURCE, make_simulator, why_derived
from hardware_mcp.sim.simulator import Simulator
from hardware_mcp.sim.world import reaches_of

SERIAL = "SIM001"
CASE_LIMIT_S = 120
_AT_ONCE = 4
_UNITS_PER_LAB = 12
"""Each may have a worker process."""
Check = Callable[[Unit], Awaitable[list[str]]]
Job = dict[str, Check]
"""The checks that one unit goes through in turn, by name."""


class CaseVerdict(Record):
    name: str
    passed: bool
    problems: list[str]


class TypeTestReport(Record):
    type: str
    passed: bool = False
    derived: bool = False
    """The driver did not run, and `note` says why."""
    note: str | None = None
    cases: list[CaseVerdict] = []


async def run(name: str | Path, lab: Path | None) -> TypeTestReport:
    """The report on one type. Raises Refused only if there is no such type."""
    try:
        kind = catalog.load_type(name, lab)
        file = cases.load(kind.source)
    except catalog.InvalidLab as error:
        return TypeTestReport(type=str(name), cases=[_verdict("It loads", list(map(str, error.mistakes)))])
    note, own = None, file.cases
    if reason := why_derived(kind):
        note = f"Tested on a twin derived from its capabilities, since {reason}. Its driver did not run."
        if (kind.source / SOURCE).is_file():
            note, own = f"{note} Nor did its own cases.", []
    jobs: list[Job] = [{title: partial(each, kind) for title, each in standard_checks.CHECKS.items()}]
    jobs += [{case.name: partial(_steps, case)} for case in own if not case.labware]
    labs = [jobs[first : first + _UNITS_PER_LAB] for first in range(0, len(jobs), _UNITS_PER_LAB)]
    # Labware in the inventory changes what every unit in the lab may do, so such a case has a lab to itself.
    labs += [[{case.name: partial(_steps, case)}] for case in own if case.labware]
    slots, verdicts = asyncio.Semaphore(_AT_ONCE), [_verdict("It loads", [])]
    try:
        for together in labs:
            async with open_units(kind, len(together), file) as units:
                work = (_judge_each(*pair, slots) for pair in zip(together, units, strict=True))
                verdicts += chain.from_iterable(await asyncio.gather(*work))
    except Refused as error:
        verdicts.append(_verdict("It opens", [f"{error.message} {error.hint}".strip()]))
    passed = all(verdict.passed for verdict in verdicts)
    return TypeTestReport(type=kind.name, passed=passed, derived=bool(reason), note=note, cases=verdicts)


def _verdict(name: str, problems: list[str]) -> CaseVerdict:
    return CaseVerdict(name=name, passed=not problems, problems=problems)


async def _judge_each(job: Job, unit: Unit, slots: asyncio.Semaphore) -> list[CaseVerdict]:
    async with slots:
        return [await _judge(name, check, unit) for name, check in job.items()]


async def _judge(name: str, check: Check, unit: Unit) -> CaseVerdict:
    try:
        async with asyncio.timeout(CASE_LIMIT_S):
            return _verdict(name, await check(unit))
    except TimeoutError:
        return _verdict(name, [f"it did not end within {CASE_LIMIT_S} s"])
    except Exception as error:  # A simulator's fault is the type's own code.
        return _verdict(name, [f"{type(error).__name__}: {error}"])


async def _steps(case: cases.Case, unit: Unit) -> list[str]:
    for labware in case.labware:
        await unit.load(labware)
    for number, step in enumerate(case.steps, 1):
        if problems := await unit.check(step):
            return [f"step {number} ({step.verbs[0]}): {each}" for each in problems]
    return []


@asynccontextmanager
async def open_units(
    kind: HardwareType, count: int, file: cases.CasesFile | None = None
) -> AsyncIterator[list[Unit]]:
    """Fresh units of a type, opened, each with a simulator of its own in this process."""
    async with AsyncExitStack() as stack:
        root = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))).resolve()
        skipped = shutil.ignore_patterns("references", ".*", "__pycache__")
        folder = shutil.copytree(kind.source, root / layout.TYPES / kind.name, ignore=skipped)
        if kind.card.verified == "draft":
            installer.lift(folder)  # Only this copy, whose every address is its own simulator's.
        settings = {"simulation": {"speed": twin.SPEED}, "artifacts": {"folders": [layout.TYPES]}}
        given = file.model_dump(exclude_unset=True, by_alias=True) if file else {}
        _write(root / layout.SETTINGS, settings | {"storage": given.get("storage", {})})
        names = [f"unit-{number}" for number in range(1, count + 1)]
        simulators: dict[str, Simulator] = {}
        for name in names:
            home = root / layout.INSTANCES / name
            if why_derived(kind):
                _write(home / "connection.yaml", {"simulated": True})
            else:
                simulators[name] = make_simulator(folder, name, SERIAL, Clock(twin.SPEED), {})
                stack.push_async_callback(simulators[name].stop)
                address = await simulators[name].start()
                _write(home / "connection.yaml", {"startup_ms": 0, **address, "simulated": "external"})
            _write(home / "instance.md", {"type": kind.name, "serial": SERIAL}, "---\n{}\n---\n")
            _write(home / "relations.yaml", given.get("relations", {}))

        token = await asyncio.to_thread(wiring.initialise, root)
        service = await stack.enter_async_context(wiring.open_service(root))
        for simulator in simulators.values():
            simulator.world.reaches = reaches_of(service.policy.devices.values())

        operator = service.identify(Credentials("cli", local=True, token=token))
        if categories := sorted({each.spec.category for each in kind.actions.values()}):
            await service.call(operator, "token_grant", {"name": "operator", "categories": categories})
        interfaces: tuple[Via, ...] = ("sdk", "cli", "mcp")
        interface = next((each for each in interfaces if each in kind.files.protocol.bindings), interfaces[0])
        caller = service.identify(Credentials(interface, local=True, token=token))
        ask = partial(service.call, caller)
        shared = [name for name in names if service.policy.devices[name].shared]
        answers = await asyncio.gather(*(ask("get", {"device": name}) for name in names))
        answers += [await ask("acquire", {"devices": shared})] if shared else []
        if error := next((each["error"] for each in answers if each.get("error")), None):
            hint = f"The instrument here is the type's {SOURCE.as_posix()}." if simulators else ""
            raise Refused(error["code"], error["message"], hint=hint)
        simulators |= {each.policy.name: each.simulator for each in twin.running if each.lab == root}
        yield [Unit(name, simulators[name], service, caller, operator) for name in names]


def _write(file: Path, data: object, form: str = "{}") -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(form.format(json.dumps(data)), encoding="utf-8")
