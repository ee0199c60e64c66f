"""An Opentrons robot over its HTTP API."""

import asyncio
import json
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import httpx2

from hardware_mcp.driver import Context, DeviceFault, Instrument, LinkError, Refused, Result, Setup, Value

ENDED = ("succeeded", "failed", "stopped")
MAX_BYTES = 16 * 1024 * 1024
REQUEST_S, WRITE_S = 10, 300
"""An OT-2 reads the whole file before it answers an upload or makes a run."""
MAX_FAILURES = 5
"""Requests in a row that may fail before the link counts as lost. A run outlasts a hiccup of the Wi-Fi."""
GRACE_S = 1
"""How long a stop waits for the end of a command that nothing can interrupt."""
PAGE = 200
MAINTENANCE_RUN = "/maintenance_runs/current_run"
SWITCHES = (
    ("thermocyclerModuleType", "targetTemperature", "thermocycler/deactivateBlock"),
    ("thermocyclerModuleType", "lidTargetTemperature", "thermocycler/deactivateLid"),
    ("temperatureModuleType", "targetTemperature", "temperatureModule/deactivate"),
    ("heaterShakerModuleType", "targetTemperature", "heaterShaker/deactivateHeater"),
    ("heaterShakerModuleType", "targetSpeed", "heaterShaker/deactivateShaker"),
)
"""A kind of module, the target that it has while a part of it is on, and what switches that part off."""


class Error(TypedDict, total=False):
    title: str
    detail: str


class Command(TypedDict, total=False):
    id: str
    commandType: str
    params: dict[str, Any]
    status: str
    intent: str
    failedCommandId: str
    error: Error | None


class Run(TypedDict):
    id: str
    status: str
    errors: list[Error]


class Progress(NamedTuple):
    """Its fields are properties, but for the count of commands that are `done`."""

    run_status: str = "none"
    current_command: str = ""
    elapsed_s: float | None = 0
    run_errors: str = ""
    done: int = 0


def details(errors: list[Error]) -> str:
    return " ".join(str(each.get("detail") or each.get("title")) for each in errors)[:2000]


def needs(analysis: dict[str, Any]) -> dict[str, int | list[dict[str, str]]]:
    """Slots are where things stand at the start. The analysis's own lists give where they end up."""
    loads = [(each["commandType"], each["params"]) for each in analysis["commands"]]
    places = {
        each["id"]: each.get("model") or each["loadName"]
        for each in analysis["labware"] + analysis["modules"]
    }

    def place(location: dict[str, str] | str) -> str:
        name = location if isinstance(location, str) else next(iter(location.values()))
        return str(places.get(name, name))

    return {
        "commands": len(loads),
        "pipettes": [{"name": each["pipetteName"], "mount": each["mount"]} for each in analysis["pipettes"]],
        "modules": [{"name": each["model"], "at": place(each["location"])} for each in analysis["modules"]],
        "labware": [
            {"name": params["loadName"], "at": place(params["location"])}
            for kind, params in loads
            if kind == "loadLabware"
        ],
    }


def skipped(commands: list[Command]) -> list[str]:
    """The protocol's commands that failed, and that nobody repeated with success during the recovery."""
    repeated = {
        (each.get("failedCommandId"), each["commandType"])
        for each in commands
        if each.get("intent") == "fixit" and each["status"] == "succeeded"
    }
    return [
        f"{number} {each['commandType']}: {details([each.get('error') or {}])}"
        for number, each in enumerate(commands, 1)
        if each["status"] == "failed"
        and each.get("intent") != "fixit"
        and (each["id"], each["commandType"]) not in repeated
    ]


class Opentrons(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        where = setup.connection
        self._http = httpx2.AsyncClient(
            base_url=httpx2.URL(scheme="http", host=where.host, port=int(where.port)),
            headers={"Opentrons-Version": "3"},
            # A write on a connection that the robot has just closed would have an unknown outcome.
            limits=httpx2.Limits(max_keepalive_connections=0),
            trust_env=False,
        )
        self._failures = 0
        self._analyzed = ""
        self._own_run: str | None = None
        self._began_s = 0.0
        self._ended_s: float | None = None

    async def open(self) -> None:
        health = await self._request("/health")
        if "robot_model" not in health:
            raise LinkError("This is no Opentrons robot.", sent=False, lost=True)
        serial, wanted = health.get("robot_serial"), self.setup.serial
        if serial and wanted and serial != wanted:
            message = f"This is the robot {serial!r}, and instance.md names {wanted!r}."
            raise LinkError(message, sent=False, lost=True)

    async def close(self) -> None:
        await self._http.aclose()

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        values: dict[str, Value] = {"analyzed_protocol": self._analyzed}
        if "door_blocks" in names:
            door = (await self._request("/robot/door/status"))["data"]
            values["door_blocks"] = door["status"] != "closed" and door["doorRequiredClosedForProtocol"]
        if "modules_on" in names:
            values["modules_on"] = bool(await self._deactivations())
        if set(names) - values.keys():
            run = await self._current_run()
            values |= (await self._progress(run) if run else Progress())._asdict()
            if values["run_status"] in ("none", "idle", *ENDED) and await self._get_if_there(MAINTENANCE_RUN):
                values["run_status"] = "maintenance"
        return values

    async def set_modules_on(self, ctx: Context, value: bool) -> None:
        """A command that fails keeps no other from being sent. The read-back tells."""
        for kind, module_id in await self._deactivations():
            command = {"commandType": kind, "params": {"moduleId": module_id}}
            await self._post("/commands?waitUntilComplete=true", json={"data": command})

    async def do_analyze_protocol(self, ctx: Context, protocol: Path) -> Result:
        self._analyzed = ""
        _, analysis = await self._analyze(ctx, protocol)
        self._analyzed = protocol.parent.name
        stored = await ctx.store("analysis.json", json.dumps(analysis, indent=1))
        return Result({**needs(analysis), "analysis": stored})

    async def do_run_protocol(self, ctx: Context, protocol: Path) -> Result:
        # The robot drops old protocols, so the approved bytes go again. It knows a repeat by its hash.
        protocol_id, analysis = await self._analyze(ctx, protocol)
        run = {"protocolId": protocol_id, "labwareOffsets": await self._offsets(protocol_id)}
        run_id = (await self._post("/runs", json={"data": run}))["id"]
        self._own_run, self._began_s, self._ended_s = run_id, ctx.clock.monotonic(), None
        await self._order(run_id, "play")
        now = await self._follow(ctx, run_id, len(analysis["commands"]))
        if now.run_status != "succeeded":
            why = now.run_errors or "Somebody stopped it at the robot or in the Opentrons App."
            raise DeviceFault(
                f"The run ended as {now.run_status} at command {now.current_command}. {why}",
                hint="Earlier commands were carried out. Have a person look at the deck before any new run.",
                partial=True,
            )
        # The robot also calls a run succeeded in which a person skipped a step that had failed.
        if left_out := skipped(await self._commands(run_id)):
            raise DeviceFault(
                f"The run went on to its end without command {' Command '.join(left_out)}"[:2000],
                hint="All other commands were carried out. Have a person look at what those were to do.",
                partial=True,
            )
        return Result({"robot_run_id": run_id, "commands": now.done, "elapsed_s": now.elapsed_s}, "signal")

    async def do_pause(self, ctx: Context) -> Result:
        return await self._steer("pause")

    async def do_resume(self, ctx: Context) -> Result:
        return await self._steer("play")

    async def halt(self) -> None:
        # An idle run is ended too, since any client can move the robot with its setup commands.
        if run := await self._current_run():
            await self._stop(run)
        deadline = time.monotonic() + GRACE_S
        while work := await self._other_work():
            if time.monotonic() > deadline:
                raise DeviceFault(
                    f"The robot is carrying out {work}, which cannot be interrupted over its link.",
                    hint="Press its E-stop button, or switch it off.",
                )
            await asyncio.sleep(0.05)

    async def _other_work(self) -> str | None:
        """What moves the robot outside a run. A maintenance run can be ended only between two commands."""
        if maintenance := await self._get_if_there(MAINTENANCE_RUN):
            try:
                await self._request(f"/maintenance_runs/{maintenance['id']}", "DELETE")
            except DeviceFault:
                return "a maintenance run"
        for command in await self._get_if_there("/commands?pageLength=1") or ():
            if command["status"] in ("queued", "running"):
                return f"another program's command {command['commandType']}"
        return None

    async def _stop(self, run: Run) -> None:
        if run["status"] not in (*ENDED, "stop-requested"):
            try:
                await self._order(run["id"], "stop")
            except DeviceFault:
                run = (await self._request(f"/runs/{run['id']}"))["data"]
                if run["status"] not in (*ENDED, "stop-requested", "finishing"):
                    raise
        while run["status"] not in ENDED:
            await asyncio.sleep(0.05)
            run = (await self._request(f"/runs/{run['id']}"))["data"]
        self._elapsed_s(run)

    async def _analyze(self, ctx: Context, protocol: Path) -> tuple[str, dict[str, Any]]:
        if protocol.stat().st_size > MAX_BYTES:
            raise Refused(
                "limit_exceeded", "A protocol has at most 16 MiB.", hint="Give the protocol file itself."
            )
        content = protocol.read_bytes()
        name = re.sub(r"[^\w-]", "_", protocol.stem) + (
            ".json" if re.match(rb"[^\w#'\"]*\{", content) else ".py"
        )
        ctx.progress(None, "The robot is analysing the protocol.")
        made = await self._post("/protocols", files={"files": (name, content)})
        path = f"/protocols/{made['id']}/analyses/{made['analysisSummaries'][-1]['id']}"
        while (analysis := (await self._watch(path))["data"])["status"] != "completed":
            await self._pause_between_polls()
        if analysis["result"] != "ok":
            why = details(analysis["errors"]) or f"Its result is {analysis['result']}."
            raise DeviceFault(
                f"The robot's analysis failed. {why}", hint="Correct the protocol. Nothing moved."
            )
        return made["id"], analysis

    async def _follow(self, ctx: Context, run_id: str, total: int) -> Progress:
        try:
            while True:
                now = await self._progress((await self._watch(f"/runs/{run_id}"))["data"])
                status = now.run_status
                if status in ENDED:
                    return now
                text = f"{status}: {now.current_command} of {total}, {now.elapsed_s:.0f} s."
                ctx.progress(min(1, now.done / max(1, total)), f"{text} {now.run_errors}".strip())
                if status.startswith(("awaiting-recovery", "blocked")):
                    message = f"The run is {status}, and waits for a person. {now.run_errors}"
                    self.setup.report.alarm("run_held", message.strip(), fault=False)
                else:
                    self.setup.report.clear("run_held")
                await self._pause_between_polls()
        finally:
            self.setup.report.clear("run_held")

    async def _steer(self, order: str) -> Result:
        if (run := await self._current_run()) is None:
            raise Refused("precondition_failed", "The run is over.", hint="Read run_status.")
        await self._order(run["id"], order)
        return Result(confirmed_by="acknowledgement")

    async def _progress(self, run: Run) -> Progress:
        # With no cursor, the page is the command that runs or that ran last.
        page = await self._watch(f"/runs/{run['id']}/commands?pageLength=1")
        errors, current, done = details(run.get("errors") or []), "", 0
        for command in page["data"]:
            done = page["meta"]["cursor"] + (command["status"] == "succeeded")
            current = f"{page['meta']['cursor'] + 1} {command['commandType']}"
            if message := (command.get("params") or {}).get("message"):
                current += f" ({message})"
            if run["status"].startswith("awaiting-recovery") and command.get("error"):
                errors = details([command["error"]])
        return Progress(run["status"], current, self._elapsed_s(run), errors, done)

    def _elapsed_s(self, run: Run) -> float | None:
        """The robot's own timestamps are left alone, since its clock is often wrong."""
        if run["id"] != self._own_run:
            return None
        now_s = self.setup.clock.monotonic()
        if run["status"] in ENDED and self._ended_s is None:
            self._ended_s = now_s
        return round((self._ended_s or now_s) - self._began_s, 1)

    async def _current_run(self) -> Run | None:
        runs = (await self._request("/runs?pageLength=1"))["data"]
        return next((run for run in runs if run["current"]), None)

    async def _offsets(self, protocol_id: str) -> list[object]:
        """Those of its newest run, as when the Opentrons App repeats one. Runs are listed oldest first."""
        runs = [run for run in (await self._watch("/runs"))["data"] if run.get("protocolId") == protocol_id]
        return runs[-1]["labwareOffsets"] if runs else []

    async def _commands(self, run_id: str) -> list[Command]:
        commands: list[Command] = []
        while True:
            page = await self._watch(f"/runs/{run_id}/commands?cursor={len(commands)}&pageLength={PAGE}")
            commands += page["data"]
            if not page["data"] or len(commands) >= page["meta"]["totalLength"]:
                return commands

    async def _deactivations(self) -> list[tuple[str, str]]:
        modules = (await self._request("/modules"))["data"]
        return [
            (command, module["id"])
            for kind, target, command in SWITCHES
            for module in modules
            if module["moduleType"] == kind and module["data"].get(target) is not None
        ]

    async def _order(self, run_id: str, order: str) -> None:
        await self._post(f"/runs/{run_id}/actions", json={"data": {"actionType": order}})

    async def _pause_between_polls(self) -> None:
        await asyncio.sleep(max(1 / self.setup.clock.speed, 0.05))

    async def _watch(self, path: str) -> dict[str, Any]:
        """A question that is put again until the link counts as lost."""
        while True:
            try:
                return await self._request(path)
            except LinkError as error:
                if error.lost:
                    raise
            await self._pause_between_polls()

    async def _get_if_there(self, path: str) -> Any:
        return (await self._request(path, optional=True)).get("data")

    async def _post(self, path: str, **body: Any) -> dict[str, Any]:
        return dict((await self._request(path, "POST", **body))["data"])

    async def _request(
        self, path: str, method: str = "GET", *, optional: bool = False, **body: Any
    ) -> dict[str, Any]:
        timeout_s = REQUEST_S if method == "GET" else WRITE_S
        try:
            response = await self._http.request(method, path, timeout=timeout_s, **body)
            answer = dict(response.json())
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            raise self._failure(f"{method} {path} failed: {str(error) or 'no answer in time'}.") from None
        if response.is_success or (optional and response.status_code == 404):
            self._failures = 0
            return answer
        message = f"The robot answered {response.status_code}. {details(answer.get('errors', []))}"
        # Only a write that the robot turned down is known to have done nothing.
        if method != "GET" and response.is_client_error:
            raise DeviceFault(message, hint="The robot did not carry it out.")
        raise self._failure(message)

    def _failure(self, message: str) -> LinkError:
        self._failures += 1
        return LinkError(message, lost=self._failures >= MAX_FAILURES)
