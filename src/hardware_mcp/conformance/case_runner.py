"""One simulated unit in a test lab: doing a step through the pipeline, and judging what came of it."""

import math
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.devices import Alarm, Reading, values_of
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.record import Record
from hardware_mcp.onboarding.cases import CaseStep, Expect
from hardware_mcp.sim.simulator import Simulator
from hardware_mcp.sim.world import World

WAIT_S = 20


class Reply(Record):
    """What a case can judge of any operation's answer."""

    status: str = "succeeded"
    error: ErrorInfo | None = None
    result: Json | None = None
    readings: dict[str, Reading] = {}
    state: str | None = None
    alarms: list[Alarm] = []
    met: bool | None = None


@dataclass(frozen=True)
class Unit:
    name: str
    simulator: Simulator
    service: Service
    caller: Caller
    """On an interface that the type's `bindings` allow."""
    operator: Caller

    async def ask(self, caller: Caller, operation: str, params: Mapping[str, object]) -> Reply:
        return Reply.model_validate(await self.service.call(caller, operation, dict(params)))

    async def call(self, operation: str, **params: object) -> Reply:
        return await self.ask(self.caller, operation, {"device": self.name, **params})

    async def act(self, operation: str, **params: object) -> Reply:
        """A `set` or an `invoke`, approved if need be, and followed to its end."""
        action_id = uuid.uuid4().hex
        record = await self.call(operation, action_id=action_id, **params)
        while record.status in ("running", "awaiting_approval"):
            if record.status == "awaiting_approval":
                answer = await self.ask(self.operator, "approve", {"id": action_id})
                if answer.status == "refused":
                    return answer
            record = await self.ask(self.caller, "wait", {"action_id": action_id})
        return record

    async def load(self, labware: Json) -> None:
        """Put it into the inventory and into the world. A slot without a `/` is the unit's own."""
        if (slot := labware.get("slot")) and "/" not in slot:
            labware = labware | {"slot": f"{self.name}/{slot}"}
        if error := (await self.ask(self.operator, "inventory_add", labware)).error:
            raise Refused(error.code, f"{error.message} {error.hint}", hint="")
        self.simulator.world.put(**labware)

    async def check(self, step: CaseStep) -> list[str]:
        """Do the step, and give each way in which the outcome differs from what it expects."""
        self.simulator.received.clear()
        self.simulator.world.accidents.clear()
        try:
            answer = await self._do(step)
        except Refused as error:
            return [f"{error.message} {error.hint}"]
        if answer.met is False:
            return [f"{quoted(step.until)} did not come true"]
        return [
            *_in_answer(step.expect, answer),
            *_in_simulator(step.expect, self.simulator),
            *_in_world(step.expect, self.simulator.world),
        ]

    async def _do(self, step: CaseStep) -> Reply:
        if step.set is not None:
            return await self.act("set", name=step.set, value=step.value)
        if step.invoke is not None:
            return await self.act("invoke", action=step.invoke, args=step.args)
        if step.get is not None:
            return await self.call("get", names=step.get)
        if step.until is not None:
            return await self.call("wait", until=step.until, wait_s=WAIT_S)
        if step.operator is not None:
            return await self.ask(self.operator, step.operator, {"device": self.name})
        if step.fault is not None:
            self.simulator.inject(step.fault, **step.args)
        self.simulator.change(**step.change or {})
        return Reply()


def _in_answer(expect: Expect, answer: Reply) -> Iterator[str]:
    status, error = answer.status, answer.error
    why = f" ({error.code}: {error.message})" if error else ""
    wanted = expect.status or (None if expect.error else "succeeded")
    if wanted and status != wanted:
        yield f"the status is {status}{why}, not {wanted}"
    elif expect.error and (error and error.code) != expect.error:
        yield f"the status is {status}{why}, not the error {expect.error}"
    yield from _differences("result", expect.result, answer.result or {})
    yield from _differences("reading", expect.readings, values_of(answer.readings))
    if expect.state and answer.state != expect.state:
        yield f"the state is {answer.state}, not {expect.state}"
    alarms = sorted(each.code for each in answer.alarms)
    if expect.alarms is not None and alarms != sorted(expect.alarms):
        yield f"the alarms are {alarms}, not {expect.alarms}"


def _in_simulator(expect: Expect, simulator: Simulator) -> Iterator[str]:
    received = list(simulator.received)
    for line in dict.fromkeys(expect.received):
        if (count := received.count(line)) != (wanted := expect.received.count(line)):
            heard = quoted(list(dict.fromkeys(received)), 200)
            yield f"{quoted(line)} was received {count} times, not {wanted}; it received {heard}"
    for line in dict.fromkeys(received):
        if line.startswith(tuple(expect.not_received)):
            yield f"{quoted(line)} was received"
    yield from _differences("simulator's", expect.simulator, simulator.state)


def _in_world(expect: Expect, world: World) -> Iterator[str]:
    if [each.kind for each in world.accidents] != expect.accidents:
        happened = [f"{each.kind}: {each.message}" for each in world.accidents]
        yield f"the accidents are {happened}, not {expect.accidents}"
    for barcode, wanted in expect.labware.items():
        actual = {}
        if labware := world.labware.get(barcode):
            actual = labware.to_json() | dict.fromkeys(labware.kind.wells(), 0)
            actual |= {name: round(well.volume_ul, 6) for name, well in labware.wells.items()}
        yield from _differences(f"world's {barcode}", wanted, actual)


def _differences(what: str, wanted: Mapping[str, Any], actual: Mapping[str, Any]) -> Iterator[str]:
    for name, value in wanted.items():
        if name not in actual:
            yield f"the {what} {name} is missing"
        elif not _same(value, actual[name]):
            yield f"the {what} {name} is {quoted(actual[name])}, not {quoted(value)}"


def _same(wanted: Any, actual: Any) -> bool:
    if {type(wanted), type(actual)} <= {int, float}:
        return math.isclose(wanted, actual)
    actual = list(actual) if isinstance(actual, tuple) else actual
    return type(wanted) is type(actual) and wanted == actual
