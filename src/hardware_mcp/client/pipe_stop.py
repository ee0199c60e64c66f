"""The tool `stop` in `hwmcp mcp`. The pipe carries it out itself, since the daemon may never answer."""

import json
import os
import threading

from hardware_mcp.client import emergency_stop
from hardware_mcp.client.local import Greeting
from hardware_mcp.client.record import Record, parse
from hardware_mcp.model.errors import Json, LabError

_REVISION = "io.modelcontextprotocol/protocolVersion"


def arguments_in(message: Json) -> dict[str, str] | None:
    """None unless it calls the tool `stop` for real devices."""
    match message:
        case {"id": str() | int(), "method": "tools/call", "params": {"name": "stop", **rest}}:
            given = rest.get("arguments") or {}
            if isinstance(given, dict) and isinstance(rest.get("_meta") or {}, dict):
                return emergency_stop.arguments(given)
    return None


class StopCall:
    def __init__(self, request: Json, arguments: dict[str, str], prefix: str) -> None:
        self.key = prefix + os.urandom(4).hex()
        """Its id towards the daemon, so that an answer which comes too late is not passed on."""
        self.forwarded = request | {"id": self.key, "params": request["params"] | {"arguments": arguments}}
        self._request, self._arguments = request, arguments
        self._result: Json | None = None
        self._delivered = threading.Event()

    def deliver(self, result: Json | None) -> None:
        """The daemon's result, or None if there will be none."""
        self._result = self._result or result
        self._delivered.set()

    def response(self, root: str, caller: Greeting, *, was_sent: bool) -> Json:
        sent = self._answer if was_sent else None
        try:
            answer: Json = emergency_stop.stop(root, caller, self._arguments, sent)
        except LabError as error:
            answer = error.record
        modern = _REVISION in (self._request["params"].get("_meta") or {})
        envelope = self._result or ({"resultType": "complete"} if modern else {})
        text = json.dumps(answer, ensure_ascii=False, separators=(",", ":"))
        result = {"content": [{"type": "text", "text": text}], "isError": "error" in answer}
        return {"jsonrpc": "2.0", "id": self._request["id"], "result": envelope | result}

    def _answer(self, wait_s: float) -> Record | None:
        if not self._delivered.wait(wait_s):
            return None
        if self._result is None:
            raise ConnectionResetError
        return parse(self._result["content"][0]["text"])
