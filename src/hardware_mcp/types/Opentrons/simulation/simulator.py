"""The part of the robot's HTTP API that the driver uses. It reads an uploaded file and never runs it."""

import ast
import asyncio
import email
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hardware_mcp.sim import Simulator, fault

Answer = tuple[int, dict[str, Any]]
COMMAND_S = 3
KINDS = {
    "load_labware": "loadLabware",
    "load_instrument": "loadPipette",
    "pick_up_tip": "pickUpTip",
    "aspirate": "aspirate",
    "dispense": "dispense",
    "drop_tip": "dropTip",
    "transfer": "custom",
}


def refusal(status: int, detail: str) -> Answer:
    return status, {"errors": [{"detail": detail}]}


def commands_in(name: str, source: bytes) -> list[dict[str, Any]]:
    """One for each known call, with no regard to loops."""
    if name.endswith(".json"):
        return [{"params": {}, **each} for each in json.loads(source)["commands"]]
    nodes = list(ast.walk(ast.parse(source, name)))
    if not any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in nodes):
        raise ValueError("The protocol has no function named run.")
    commands = []
    for call in sorted((node for node in nodes if isinstance(node, ast.Call)), key=lambda node: node.lineno):
        if kind := KINDS.get(getattr(call.func, "attr", "")):
            first, second, *_ = [str(getattr(each, "value", "?")) for each in call.args] + ["?", "?"]
            params = {
                "loadLabware": {"loadName": first, "location": {"slotName": second}},
                "loadPipette": {"pipetteName": first, "mount": second},
            }
            commands.append({"commandType": kind, "params": params.get(kind, {})})
    return commands


class Opentrons(Simulator):
    status: str = "none"
    runs: int = 0
    done: int = 0
    """Commands of the current run that have ended."""
    held: bool = False
    """While true, a command does not end."""
    door_open: bool = False
    fails_with: str = ""
    """The error that ends the run at its next command."""
    block_c: float = 0.0
    """The target of its one temperature module, which is off at 0."""
    _dropped: tuple[str, ...] = ()
    _analyses: tuple[dict[str, Any], ...] = ()
    _commands: tuple[dict[str, Any], ...] = ()

    async def start(self) -> Mapping[str, Any]:
        self.spawn(self._live())
        return {"kind": "tcp", "host": "127.0.0.1", "port": await self.serve_tcp(self._serve)}

    @fault
    def drop_reply(self, to: str = "") -> None:
        """Carry out the next request that starts with `to`, such as `POST /runs/1/actions`, and hang up."""
        self._dropped += (to,)

    def answer(self, method: str, target: str, body: Any) -> Answer:
        """`body` is the parsed JSON or, for an upload, the file's name and content."""
        match [method, *target.partition("?")[0].split("/")[1:]]:
            case ["GET", "health"]:
                return 200, {"robot_model": "OT-3 Standard", "robot_serial": self.serial}
            case ["GET", "robot", "door", "status"]:
                door = "open" if self.door_open else "closed"
                return 200, {"data": {"status": door, "doorRequiredClosedForProtocol": True}}
            case ["POST", "protocols"]:
                self._analyses += (self.analyse(*body),)
                return 201, {"data": {"id": str(len(self._analyses)), "analysisSummaries": [{"id": "1"}]}}
            case ["GET", "protocols", number, "analyses", _]:
                return 200, {"data": {"status": "completed", **self._analyses[int(number) - 1]}}
            case ["GET", "runs"]:
                return 200, {"data": [self._run()] * bool(self.runs)}
            case ["POST", "runs"]:
                return self._make_run(int(body["data"]["protocolId"]))
            case ["GET", "runs", _]:
                return 200, {"data": self._run()}
            case ["GET", "runs", _, "commands"] if "cursor=" in target:
                page = [{**each, "status": "succeeded"} for each in self._commands[: self.done]]
                return 200, {"data": page, "meta": {"cursor": 0, "totalLength": len(page)}}
            case ["GET", "runs", _, "commands"]:
                index = max(0, min(self.done, len(self._commands) - 1))
                status = "succeeded" if index < self.done else "running"
                page = [{**each, "status": status} for each in self._commands[index : index + 1]]
                return 200, {"data": page, "meta": {"cursor": index}}
            case ["POST", "runs", _, "actions"]:
                return self._obey(body["data"]["actionType"])
        return self._answer_for_module(f"{method} {target.partition('?')[0]}", body)

    def _answer_for_module(self, route: str, body: Any) -> Answer:
        if route == "GET /modules":
            data = {"targetTemperature": self.block_c or None}
            return 200, {"data": [{"id": "1", "moduleType": "temperatureModuleType", "data": data}]}
        if route == "POST /commands" and body["data"]["commandType"] == "temperatureModule/deactivate":
            self.block_c = 0.0
            return 201, {"data": {"status": "succeeded"}}
        return refusal(404, "There is no such route.")

    def analyse(self, name: str, source: bytes) -> dict[str, Any]:
        try:
            commands = commands_in(name, source)
        except (SyntaxError, ValueError, KeyError, TypeError, RecursionError) as error:
            return {"result": "not-ok", "errors": [{"detail": f"{type(error).__name__}: {error}"}]}
        pipettes = [each["params"] for each in commands if each["commandType"] == "loadPipette"]
        return {"result": "ok", "commands": commands, "pipettes": pipettes, "labware": [], "modules": []}

    def _run(self) -> dict[str, str | bool | list[dict[str, str]]]:
        errors = [{"detail": self.fails_with}] * (self.status == "failed")
        return {"id": str(self.runs), "current": True, "status": self.status, "errors": errors}

    def _make_run(self, protocol: int) -> Answer:
        if self.status not in ("none", "idle", "succeeded", "failed", "stopped"):
            return refusal(409, "Another run is active.")
        self._commands = tuple(self._analyses[protocol - 1]["commands"])
        self.runs, self.status, self.done = self.runs + 1, "idle", 0
        return 201, {"data": self._run()}

    def _obey(self, order: str) -> Answer:
        after, allowed = {
            "play": ("running", ("idle", "paused")),
            "pause": ("paused", ("running",)),
            "stop": ("stop-requested", ("idle", "running", "paused", "blocked-by-open-door")),
        }[order]
        if self.status not in allowed:
            return refusal(409, f"A run that is {self.status} cannot {order}.")
        self.status = after
        return 201, {"data": {"actionType": order}}

    async def _live(self) -> None:
        while True:
            await self.clock.sleep(COMMAND_S)
            if self.status in ("running", "paused", "blocked-by-open-door") and self.door_open:
                self.status = "blocked-by-open-door"
            elif self.status == "running" and self.fails_with:
                self.status = "failed"
            elif self.status == "running" and not self.held:
                self.done = min(self.done + 1, len(self._commands))
                self.status = "running" if self.done < len(self._commands) else "succeeded"
            else:
                following = {"stop-requested": "stopped", "blocked-by-open-door": "paused"}
                self.status = following.get(self.status, self.status)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            first, _, head = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
            method, target, _ = first.decode().split()
            headers = email.message_from_bytes(head)
            content = await reader.readexactly(int(headers.get("Content-Length", 0)))
            line, body = f"{method} {target}", None
            if headers.get_content_maintype() == "multipart":
                _, part = email.message_from_bytes(head + content).walk()
                body = part.get_filename(), part.get_payload(decode=True)
            elif content:
                body = json.loads(content)
                line = f"{line} {body['data'].get('actionType', '')}".strip()
            self.received.append(line)
            versioned = "Opentrons-Version" in headers
            status, answer = self.answer(method, target, body) if versioned else refusal(422, "No version.")
            for index, start in enumerate(self._dropped):
                if line.startswith(start):
                    self._dropped = self._dropped[:index] + self._dropped[index + 1 :]
                    return
            text = json.dumps(answer)
            writer.write(f"HTTP/1.1 {status} -\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())
            await writer.drain()
