"""`hwmcp mcp`: a pipe between stdio and the MCP server in the daemon, which outlasts a restart of it."""

import contextlib
import json
import re
import threading
from collections import deque
from typing import BinaryIO

from hardware_mcp.client import local
from hardware_mcp.client.pipe_stop import StopCall, arguments_in
from hardware_mcp.model.errors import Json, LabError

_DRAIN_S = 3.0
_REATTACH_S = 0.25
_LISTEN = "subscriptions/listen"
_REPLAY = "hwmcp-replay-"
_RESULT = re.compile(rb'{"jsonrpc":"2.0","id":(\d+),"result":')
_PARSE_ERROR, _INVALID_REQUEST, _INTERNAL_ERROR = -32700, -32600, -32603
_LOST = (
    "The lab's daemon was lost during this call, which may have been carried out. "
    "Repeat it with the same action_id, never with a new one."
)


class Pipe:
    def __init__(self, root: str, caller: local.Greeting, output: BinaryIO) -> None:
        self._root = root
        self._caller = caller | {"protocol": "mcp", "via": "mcp"}
        self._output = output
        self._output_lock = threading.Lock()
        self._ended = threading.Event()
        self._connection_lock = threading.Lock()
        """Held to change the connection or to send on it. Delivering an answer never needs it."""
        self._lines: local.Lines | None = None
        self._settled = threading.Condition()
        """Guards the four below."""
        self._requests: dict[object, Json] = {}
        self._session: dict[str, Json] = {}
        """What a new daemon has to be told again, in order."""
        self._stops: dict[str, StopCall] = {}
        self._backlog: deque[tuple[bytes, Json]] = deque()
        """What waits for a daemon to start. A stop that comes after it is still read at once."""
        self._replayed_listens: set[object] = set()

    def run(self, requests: BinaryIO) -> None:
        """Until `requests` ends. Raises Refused if the caller is not accepted at the start."""
        with self._connection_lock:
            self._attach(start=True)
        try:
            while not self._ended.is_set() and (line := requests.readline(local.MAX_REQUEST_BYTES)):
                if len(line) == local.MAX_REQUEST_BYTES and not line.endswith(b"\n"):
                    self._refuse_long(line, requests)
                elif line := line.removeprefix(b"\xef\xbb\xbf").strip():
                    self._take(line)
            with self._settled:
                self._settled.wait_for(lambda: not (self._stops or self._backlog))
                self._settled.wait_for(lambda: self._ended.is_set() or not self._in_flight(), _DRAIN_S)
        finally:
            with self._output_lock:
                self._ended.set()
            if lines := self._lines:
                local.hang_up(lines.socket)

    def _take(self, line: bytes) -> None:
        try:
            message = json.loads(line.decode())
        except (ValueError, RecursionError):
            return self._fail(None, _PARSE_ERROR, "A line is not JSON in UTF-8.")
        if not isinstance(message, dict) or not isinstance(message.get("id"), str | int | None):
            return self._fail(
                None, _INVALID_REQUEST, "A message is one object, whose id is text or a number."
            )
        if (arguments := arguments_in(message)) is not None:
            return self._stop(StopCall(message, arguments, _REPLAY))
        with self._settled:
            if self._backlog or self._lines is None:
                self._backlog.append((line, message))
                if len(self._backlog) == 1:
                    threading.Thread(target=self._catch_up, daemon=True).start()
                return None
        return self._forward(line, message)

    def _catch_up(self) -> None:
        more = True
        while more:
            self._forward(*self._backlog[0])
            with self._settled:
                self._backlog.popleft()
                more = bool(self._backlog)
                self._settled.notify_all()

    def _stop(self, call: StopCall) -> None:
        """It takes the open connection if there is one, and never waits for a daemon to start."""
        with self._settled:
            lines = None if self._backlog else self._lines
            self._stops[call.key] = call
        if lines:
            with contextlib.suppress(OSError):
                lines.write(call.forwarded)

        def respond() -> None:
            try:
                self._write(_line(call.response(self._root, self._caller, was_sent=lines is not None)))
            finally:
                with self._settled:
                    del self._stops[call.key]
                    self._settled.notify_all()

        threading.Thread(target=respond, daemon=True).start()

    def _forward(self, line: bytes, message: Json) -> None:
        is_request = "method" in message and message.get("id") is not None
        with self._connection_lock:
            if self._lines is None and is_request and not self._attach_for(message):
                return
            self._note(message, is_request)
            if self._lines is not None:
                # If this fails, the delivering thread finds the connection closed and answers.
                with contextlib.suppress(OSError):
                    self._lines.socket.sendall(line + b"\n")

    def _attach_for(self, request: Json) -> bool:
        """False if the request has been answered here instead."""
        if request["method"] == "ping":
            # A client's heartbeat is no reason to undo an operator's shutdown.
            self._write(_line({"jsonrpc": "2.0", "id": request["id"], "result": {}}))
            return False
        try:
            self._attach(start=True)
        except LabError as error:
            self._fail(request["id"], _INTERNAL_ERROR, f"{error.message} {error.hint}")
            return False
        return True

    def _note(self, message: Json, is_request: bool) -> None:
        with self._settled:
            if is_request:
                self._requests[message["id"]] = message
            elif message.get("method") == "notifications/initialized":
                self._session["initialized"] = message
            elif message.get("method") == "notifications/cancelled":
                self._requests.pop(_param(message, "requestId"), None)

    def _attach(self, *, start: bool) -> None:
        lines = self._lines = local.dial(self._root, self._caller, start=start)
        with self._settled:
            session = sorted(self._session.items(), key=lambda item: item[0] != "initialize")
            again = [{**each, "id": _REPLAY + key} if "id" in each else each for key, each in session]
            # All that is still open are listening requests, whose answer is a stream.
            again += self._requests.values()
            self._replayed_listens = set(self._requests)
        threading.Thread(target=self._deliver, args=(lines,), daemon=True).start()
        with contextlib.suppress(OSError):
            lines.socket.sendall(b"".join(map(_line, again)))

    def _deliver(self, lines: local.Lines) -> None:
        with contextlib.suppress(OSError, ValueError):
            while True:
                self._relay(lines.read())
        local.hang_up(lines.socket)
        with self._connection_lock, self._settled:
            lines.close()
            self._lines = None
            for call in self._stops.values():
                call.deliver(None)
            for key in self._in_flight():
                del self._requests[key]
                self._fail(key, _INTERNAL_ERROR, _LOST)
            self._settled.notify_all()
        self._reattach()

    def _relay(self, line: bytes) -> None:
        # A result may be large, and its start says all that matters here.
        head = _RESULT.match(line)
        message: Json = {"id": int(head[1]), "result": None} if head else json.loads(line)
        key = message.get("id")
        if message.get("method") == "notifications/subscriptions/acknowledged":
            key = message["params"].get("_meta", {}).get("io.modelcontextprotocol/subscriptionId")
            if key not in self._replayed_listens:
                self._write(line)
        elif "method" in message:
            self._write(line)
        elif call := self._stops.get(str(key)):
            call.deliver(message.get("result"))
        elif not str(key).startswith(_REPLAY):
            with self._settled:
                request = self._requests.pop(key, None)
                self._write(line)
                if request and "result" in message:
                    self._remember(request)
                self._settled.notify_all()

    def _remember(self, request: Json) -> None:
        method = request["method"]
        if method in ("initialize", "logging/setLevel"):
            self._session[method] = request
        elif method == "resources/subscribe":
            self._session[f"uri {_param(request, 'uri')}"] = request
        elif method == "resources/unsubscribe":
            self._session.pop(f"uri {_param(request, 'uri')}", None)

    def _reattach(self) -> None:
        """A lease lasts only while its holder is attached. Only a request starts a daemon, though."""
        while not self._ended.wait(_REATTACH_S):
            with self._connection_lock:
                try:
                    if self._lines is None:
                        self._attach(start=False)
                    return
                except LabError as error:
                    if error.code != "unavailable":
                        return

    def _in_flight(self) -> list[object]:
        return [key for key, request in self._requests.items() if request["method"] != _LISTEN]

    def _refuse_long(self, line: bytes, requests: BinaryIO) -> None:
        head, tail = line[:400], line[-400:]
        while line and not line.endswith(b"\n"):
            line = requests.readline(local.MAX_REQUEST_BYTES)
            tail = (tail + line)[-400:]
        # Clients write the id before the parameters or last of all. Without it they would wait in vain.
        named = rb'"id"\s*:\s*(0|-?[1-9]\d*|"[\w.:-]*")\s*'
        found = re.match(rb"\s*\{[^{\[]*?" + named + b",", head) or re.search(named + rb"\}\s*$", tail)
        key = json.loads(found[1]) if found else None
        self._fail(key, _INVALID_REQUEST, "The request is larger than 1 MiB. Nothing was done.")

    def _fail(self, key: object, code: int, message: str) -> None:
        self._write(_line({"jsonrpc": "2.0", "id": key, "error": {"code": code, "message": message}}))

    def _write(self, line: bytes) -> None:
        with self._output_lock:
            if not self._ended.is_set():
                try:
                    self._output.write(line)
                    self._output.flush()
                except OSError:
                    self._ended.set()


def _line(message: Json) -> bytes:
    return json.dumps(message).encode() + b"\n"


def _param(message: Json, name: str) -> str | int | None:
    params = message.get("params")
    value = params.get(name) if isinstance(params, dict) else None
    return value if isinstance(value, str | int) else None
