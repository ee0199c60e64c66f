"""All that waits for a person, as one list."""

import hashlib
import time

from hardware_mcp.api.events import last_news
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import Cluster, Route
from hardware_mcp.api.service import Service
from hardware_mcp.kernel.alerts import Unattended
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.model.secrets import scrub

MAX_ITEMS = 200
_COUNT_KEPT_S = 1.0
_ORDER = {"unknown": 0, "halt_pending": 0, "approval": 1, "instruction": 1, "lesson": 3}


class InboxRequest(Request):
    """What waits for a person: approvals, unknown outcomes, manual steps, stops, alarms and lessons.

    An item keeps its `id` while it is the same matter. Changed policy files are shown by `apply`."""


def item_id(matter: Unattended) -> str:
    """All stops are one item, since one press may stop a thousand devices."""
    if matter.kind == "stop":
        return "stop"
    return hashlib.sha256(matter.key.encode(errors="replace")).hexdigest()[:12]


def urgency(item: Json) -> int:
    return _ORDER.get(str(item.get("kind")), 2)


class Inbox:
    def __init__(self, service: Service) -> None:
        self._service, self._kernel = service, service.kernel
        self._counted: tuple[float, int, int] = (0.0, -1, 0)

    async def count(self, caller: Caller) -> int:
        until, seq, count = self._counted
        if time.monotonic() > until or seq != last_news(self._kernel):
            count = len({item_id(each) for each in self._service.unattended()})
            self._counted = (time.monotonic() + _COUNT_KEPT_S, last_news(self._kernel), count)
        return count + len(await self._listed(caller, "experience_list", "proposals"))

    async def _listed(self, caller: Caller, name: str, key: str) -> list[Json]:
        operation = self._service.operations[name]
        return list((await operation.handler(self._service, caller, operation.request()))[key])

    async def show(self, caller: Caller) -> Json:
        await self._kernel.journal.settled()
        approvals = await self._listed(caller, "approvals", "approvals")
        instructions = await self._listed(caller, "instructions", "instructions")
        details, stops = self._details(approvals), self._stops()
        items: dict[str, Json] = {}
        for matter in self._service.unattended():
            if matter.kind == "approval" and matter.key not in details:
                continue  # It has come while the approvals were read, and is in the next answer.
            new = {"kind": matter.kind, "device": matter.device, "message": scrub(matter.message)}
            item = items.setdefault(key := item_id(matter), {"id": key} | new | details.get(matter.key, {}))
            if matter.kind == "stop":
                item["devices"] = stops
            elif matter.kind == "instruction":
                item["instruction"] = next((each for each in instructions if each["id"] in matter.key), None)
            elif matter.key.startswith("run/"):
                item["run_id"] = self._run_of(matter.key.removeprefix("run/"))
        for each in await self._listed(caller, "experience_list", "proposals"):
            about = {"kind": "lesson", "device": each["device"], "message": each["title"], "proposal": each}
            items[each["id"]] = {"id": each["id"]} | about
        shown = sorted(items.values(), key=urgency)[:MAX_ITEMS]
        if lessons := [item for item in shown if "proposal" in item]:
            cited = await self._kernel.journal.query(
                lambda reader: [list(map(reader.record, item["proposal"]["action_ids"])) for item in lessons]
            )
            for item, records in zip(lessons, cited, strict=True):
                item["evidence"] = records
        return {"items": shown, "total": len(items)}

    def _details(self, approvals: list[Json]) -> dict[str, Json]:
        """By the key of the matter that they belong to."""
        kernel, details = self._kernel, {}
        for each in approvals:
            if each["action_id"] is None:
                run = self._service.runs.live.get(each["run_id"])
                if run and (part := run.state.proposal):
                    details[f"approval/run/{run.run_id}/{part.entry.at}"] = {"approval": each}
            elif pending := kernel.approvals.pending.get(each["action_id"]):
                details[f"approval/{each['device']}/{pending.job.number}"] = {"approval": each}
        for device in kernel.devices:
            for action_id, job in device.unknown.items():
                details[f"unknown/{device.name}/{action_id}"] = {"record": job.snapshot()}
            for alarm in device.faults:
                details[f"alarm/{device.name}/{alarm['code']}"] = {"latch": device.alarm_latch(alarm)["id"]}
            for name in device.trips:
                details[f"interlock/{device.name}/{name}"] = {"latch": device.trip_latch(name)["id"]}
            if halt := device.undelivered:
                details[f"halt_pending/{device.name}/{halt['id']}"] = {"latch": halt["id"]}
        return details

    def _stops(self) -> list[Json]:
        """A device comes once for each stop that stands on it."""
        return [
            {"device": device.name, **stop, "confirmed": device.pending_halt is None}
            for device in self._kernel.devices
            for stop in device.stops.values()
        ]

    def _run_of(self, key: str) -> str | None:
        """A run's id may hold a slash, so it is the longest one that fits."""
        return max((each for each in self._service.runs.live if key.startswith(each + "/")), default=None)


@operation("viewer", Route.COMBINED, cluster=Cluster.READS_RUNS, needs_journal=False)
async def inbox(service: Service, caller: Caller, request: InboxRequest) -> Json:
    return await service.state(Inbox).show(caller)
