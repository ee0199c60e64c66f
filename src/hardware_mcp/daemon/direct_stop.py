"""A stop where no daemon answers: `python -m hardware_mcp.daemon.direct_stop LAB`, run by the client.

The request comes on standard input and the report goes to standard output. The drivers and the halting are
the daemon's own. It needs no journal, lock or listener, so it works where a daemon cannot start.
"""

import asyncio
import contextlib
import json
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hardware_mcp.api.auth import Tokens
from hardware_mcp.api.federation_port import is_gateway
from hardware_mcp.api.operations.stop import StopRequest
from hardware_mcp.catalog import load_lab, policy_store
from hardware_mcp.client import addresses, launcher, pending_stops, platform
from hardware_mcp.daemon.driver_sources import DriverSource
from hardware_mcp.daemon.simulated_operator import SimulatedOperator
from hardware_mcp.driver.endpoint import is_claimed, is_locked
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.connection import explain
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.results import DeviceStopReport, StopReport
from hardware_mcp.model import layout
from hardware_mcp.model.access import Caller, Credentials, Grant
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.lab import HERE
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.model.secrets import sanitize
from hardware_mcp.safety.permission import may_stop
from hardware_mcp.sim import control

_LEAST_S = 1.25
"""What the instruments are given on a computer so slow that the report is due before they are asked."""
_LONGEST_S = 120.0
_STORING = "/"
_SILENT = "It has not confirmed in time. The halt goes on."
_TAKEN = "It was halted, but the daemon of another lab holds it and may start it again. Stop that lab too."
_LATER = "Only the daemon can reach it. It is stopped as soon as that runs."
BenchStop = Callable[[StopRequest], Awaitable[list[DeviceStopReport]]]


class DirectStop:
    def __init__(self, root: Path, callers: list[Json], device: str | None, reason: str | None) -> None:
        self.policy = _policy(root)
        self._caller = _identify(self.policy, callers)
        self._device, self._reason = device, sanitize(reason, width=100)
        self._reports: dict[str, list[DeviceStopReport]] = {}
        """By device, or by bench: what would be reported now."""
        self._unanswered: set[str] = set()
        self._answered = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._recorded = False

    def start(self) -> None:
        """A lab's own driver may block its event loop, as it may have the daemon's, so each type has one."""
        devices, benches, on_bench = self._targets()
        groups: dict[str, list[DevicePolicy]] = defaultdict(list)
        for each in devices:
            self._expect(each.name, each.name)
            groups[each.type.name if each.type.files.protocol.driver == "python" else ""].append(each)
        for name in benches:
            self._expect(f"{name}/", f"{name}/{on_bench or '*'}")
        self._expect(_STORING, None)
        for group in groups.values():
            self._in_thread([each.name for each in group], self._stop_devices(group))
        for name, stop in benches.items():
            self._in_thread([f"{name}/"], self._stop_bench(name, stop, on_bench))
        self._in_thread([_STORING], self._record())

    def report(self, wait_s: float) -> StopReport:
        with self._answered:
            self._answered.wait_for(lambda: not self._unanswered, wait_s)
            reports = [report.model_copy() for each in self._reports.values() for report in each]
        if self._device and not reports:
            reports = [_unconfirmed(self._device, _LATER)]
        for report in reports:
            # What no bench has latched is latched only by the stored stop.
            report.latched &= self._recorded or report.bench is not None
        confirmed = all(report.confirmed for report in reports if self._device or not report.untouched)
        return StopReport(confirmed=confirmed, recorded=self._recorded, devices=reports, direct=True)

    def finish(self) -> None:
        deadline = time.monotonic() + _LONGEST_S
        for thread in self._threads:
            thread.join(deadline - time.monotonic())

    def _targets(self) -> tuple[list[DevicePolicy], dict[str, BenchStop], str | None]:
        """The lab's own devices, its benches, and the device that is meant on those."""
        devices, benches = list(self.policy.devices.values()), self._bench_stops()
        if self._device is None:
            return devices, benches, None
        bench, _, name = self._device.rpartition("/")
        own = [each for each in devices if each.name.casefold() == name.casefold()]
        if own and bench.casefold() in ("", HERE):
            if not may_stop(self._caller, own[0]):
                message = f"{self._caller.name} may not operate {name}, and so may not stop it."
                raise Refused("not_permitted", message, hint="Tell an operator at once.")
            return own, {}, None
        benches = {key: stop for key, stop in benches.items() if bench.casefold() in ("", key.casefold())}
        if not (benches or self.policy.settings.database or any(each.template for each in devices)):
            message = f"The lab has no device {quoted(self._device)}."
            raise Refused("not_found", message, hint=suggest(self._device, self.policy.devices))
        return [], benches, name

    def _expect(self, key: str, device: str | None) -> None:
        with self._answered:
            self._reports[key] = [_unconfirmed(device, _SILENT)] if device else []
            self._unanswered.add(key)

    def _answer(self, key: str, reports: list[DeviceStopReport]) -> None:
        with self._answered:
            self._reports[key] = reports
            self._unanswered.discard(key)
            self._answered.notify()

    def _in_thread(self, keys: list[str], work: Coroutine[Any, Any, None]) -> None:
        def run() -> None:
            try:
                asyncio.run(work)
            except Exception as error:
                for key in self._unanswered.intersection(keys):
                    self._answer(
                        key, [_unconfirmed(each.device, explain(error)) for each in self._reports[key]]
                    )

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()

    async def _record(self) -> None:
        caller = self._caller
        grants = [each.model_dump() for each in caller.grants]
        stop = {"by": caller.name, "grants": grants, "device": self._device, "reason": self._reason}
        stop["at"] = Clock().stamp()
        self._recorded = pending_stops.leave(self.policy.root, stop)
        self._answer(_STORING, [])

    async def _stop_devices(self, devices: list[DevicePolicy]) -> None:
        policy, clock = self.policy, Clock()
        person = SimulatedOperator(lambda: policy, lambda agent: kernel.inventory.state_for(agent))
        # A journal that cannot be opened reads as empty and stores nothing.
        journal = Journal(Path(os.devnull), clock, lambda _: None)
        sources = partial(DriverSource, person, claims=False)
        kernel: Kernel = Kernel(policy, journal, clock, sources, lambda caller: caller)

        async def stop(device: DevicePolicy) -> None:
            try:
                if device.connection.simulated is True and not await asyncio.to_thread(_simulating, policy):
                    message = "Its simulator is not running."
                    report = DeviceStopReport(
                        device=device.name, latched=True, confirmed=True, message=message
                    )
                else:
                    kernel.devices.add(device)
                    [report] = (await kernel.stops.stop(self._caller, device.name, self._reason)).devices
                    report.latched = True
                    if report.confirmed and await _is_anothers(policy.root, device):
                        report = _unconfirmed(device.name, _TAKEN)
            except Refused as refusal:
                report = _unconfirmed(device.name, refusal.message, latched=False)
            except Exception as error:
                report = _unconfirmed(device.name, explain(error))
            self._answer(device.name, [report])

        await asyncio.gather(*map(stop, devices))
        await asyncio.gather(*(each.making_safe for each in kernel.devices if each.making_safe))
        await kernel.devices.close()

    def _bench_stops(self) -> dict[str, BenchStop]:
        if not is_gateway(self.policy):
            return {}
        from hardware_mcp.federation.direct_stop import bench_addresses, stop_bench

        return {
            name: partial(stop_bench, name, address, self._caller, timeout_s=_LONGEST_S)
            for name, address in bench_addresses(self.policy).items()
        }

    async def _stop_bench(self, name: str, stop: BenchStop, device: str | None) -> None:
        self._answer(f"{name}/", await stop(StopRequest(device=device, reason=self._reason)))


def _unconfirmed(device: str, problem: str, *, latched: bool = True) -> DeviceStopReport:
    return DeviceStopReport(device=device, latched=latched, confirmed=False, message=problem)


def _policy(root: Path) -> LabPolicy:
    """Where the applied copy is lost, the lab's files are the best that is known."""
    try:
        return policy_store.load_applied(root)
    except Refused as refusal:
        try:
            return load_lab(root)
        except Refused:
            raise refusal from None


def _identify(policy: LabPolicy, callers: list[Json]) -> Caller:
    """The first of these who may stop. Tokens that cannot be read keep nobody from it."""
    try:
        tokens, required = Tokens.load(policy.root), policy.settings.access.require_tokens
    except Refused:
        tokens, required = Tokens(policy.root, []), False
    refusals = []
    for each in callers:
        presented = {name: each.get(name) for name in ("token", "agent")}
        credentials = Credentials(each["via"], local=True, read_only=bool(each.get("read_only")), **presented)
        try:
            caller = tokens.identify(credentials, require_token=required)
        except Refused as refusal:
            refusals.append(refusal)
            continue
        if caller.is_at_least("agent"):
            return caller if required else replace(caller, grants=(Grant(),))
        refusals.append(Refused("not_permitted", f"{caller.name} may only read.", hint="Tell an operator."))
    raise refusals[0]


async def _is_anothers(root: Path, device: DevicePolicy) -> bool:
    """The lab's own daemon latches this stop when it wakes. Another's, as of a copy, never hears of it."""
    if device.connection.simulated is True:
        return False
    endpoint = (await asyncio.to_thread(device.connection.located)).endpoint()
    return endpoint is not None and await is_claimed(endpoint) and not is_locked(layout.daemon_lock(root))


def _simulating(policy: LabPolicy) -> bool:
    try:
        control.ask(policy.root, "is_set_up")
    except control.NotRunning:
        return False
    return True


def main() -> None:
    platform.use_utf8()
    # What a driver prints must not land in the report.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    root, request = Path(sys.argv[1]), json.loads(sys.stdin.buffer.read())

    def tell(answer: Json) -> None:
        with contextlib.suppress(OSError), output:
            output.write(json.dumps(answer) + "\n")

    try:
        stop = DirectStop(root, request["callers"], *map(request["params"].get, ("device", "reason")))
        stop.start()
    except Refused as refusal:
        tell(refusal.answer())
        return
    report = stop.report(max(request["report_at"] - time.time(), _LEAST_S))
    tell(report.to_json())
    stop.finish()
    # A daemon tries the rest again, and tells people.
    wanted = not report.confirmed or stop.policy.settings.notifications.urls
    with contextlib.suppress(OSError, Refused):
        if wanted and layout.tokens_file(root).exists() and not addresses.running(root):
            launcher.spawn_daemon(root)
    os._exit(0)  # A driver's thread that hangs must not keep its port open.


if __name__ == "__main__":
    main()
