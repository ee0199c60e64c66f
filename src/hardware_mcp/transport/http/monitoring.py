"""`GET /health` for a load balancer or service manager, and `GET /metrics` for Prometheus."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from starlette.requests import Request
from starlette.responses import Response

from hardware_mcp.api.service import Service
from hardware_mcp.journal.events import Event
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.transport.http.guard import identify, respond

_LINK = {True: "online", False: "offline"}


async def health(service: Service, request: Request) -> Response:
    """It needs no token, so it tells nothing but whether work can be accepted."""
    well = not service.closing.is_set() and service.kernel.journal.writable
    return respond(200 if well else 503, {"healthy": well})


class Metrics:
    """Counts are since the daemon started. No label names a device, so a large lab has no more series."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._actions: Counter[str] = Counter()
        self._sent, self._busy_s = 0, 0.0
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._registry.register(self)
        service.subscribe(self._count, lambda kind: kind == EventKind.ACTION_FINISHED)

    async def serve(self, request: Request) -> Response:
        identify(self._service, request, "sdk")
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def _count(self, event: Event) -> None:
        if not event.data["device"].endswith(TWIN_SUFFIX):
            self._actions[event.data["status"]] += 1
            if (duration_s := event.data["duration_s"]) is not None:
                self._sent, self._busy_s = self._sent + 1, self._busy_s + duration_s

    def collect(self) -> Iterator[Metric]:
        service, kernel = self._service, self._service.kernel
        actions = CounterMetricFamily("hwmcp_actions", "Requests that have ended.", labels=["status"])
        for status in ("succeeded", "accepted", "failed", "cancelled", "unknown", "refused"):
            actions.add_metric([status], self._actions[status])
        yield actions
        yield SummaryMetricFamily(
            "hwmcp_action_duration_seconds", "How long the devices took.", self._sent, self._busy_s
        )
        yield _by("hwmcp_devices", "Devices.", "state", Counter(each.state for each in kernel.devices))
        benches = service.benches()
        yield _by("hwmcp_benches", "Benches.", "state", Counter(_LINK[each.online] for each in benches))
        runs = Counter(run.brief().status for run in service.runs.live.values() if not run.twins)
        yield _by("hwmcp_runs", "Unfinished runs.", "status", runs)
        waiting = Counter(each.kind for each in service.alerts())
        yield _by("hwmcp_unattended", "Alerts that wait for a person.", "kind", waiting)
        yield GaugeMetricFamily("hwmcp_leases", "Devices that are leased.", len(kernel.leases.held))
        yield GaugeMetricFamily("hwmcp_journal_writable", "0: no action starts.", kernel.journal.writable)
        free = shutil.disk_usage(kernel.journal.lab).free
        yield GaugeMetricFamily("hwmcp_disk_free_bytes", "Room on the lab's disk.", free)


def _by(name: str, about: str, label: str, counts: Mapping[Any, int]) -> Metric:
    family = GaugeMetricFamily(name, about, labels=[label])
    for key, count in sorted(counts.items()):
        family.add_metric([key], count)
    return family
