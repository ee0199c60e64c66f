"""The worker's side: runs one blocking driver, and speaks JSON lines on the pipes that it was started with.

It runs as a script under any Python from 3.8 on, where this package need not be installed. So it is one file
that imports only the standard library, and it stands in for `hardware_mcp.driver` itself.
"""

from __future__ import annotations

import json
import os
import queue
import signal
import sys
import threading
import time
import traceback
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Callable

LAST_HALT_S = 2.0


class _Error(Exception):
    """The daemon raises the real class of the same name, with the same arguments."""

    def __init__(self, *args: Any, **named: Any) -> None:
        super().__init__(*args)
        self.named = named


class Refused(_Error): ...


class DeviceFault(_Error): ...


class OutcomeUnknown(_Error): ...


class LinkError(_Error): ...


class Halted(BaseException):
    """Not an Exception, so that a driver's own error handling does not swallow it."""


class Result:
    def __init__(self, data: Any = None, confirmed_by: str = "acknowledgement") -> None:
        self.data, self.confirmed_by = dict(data or {}), confirmed_by


class Instrument:
    def __init__(self, setup: Any) -> None:
        self.setup = setup


class Context:
    """What one running action may use. Once it was halted, every wait raises."""

    def __init__(self, worker: Worker, number: int, left_s: float) -> None:
        self._worker, self._number = worker, number
        self._deadline = time.monotonic() * worker.speed + left_s
        self.resumed: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._folder: Path | None = None
        self.inventory: dict[str, Any] = {}
        self.halted = threading.Event()
        self.ended = threading.Event()

    @property
    def remaining_s(self) -> float:
        return self._deadline - time.monotonic() * self._worker.speed

    def progress(self, fraction: float | None = None, message: str = "") -> None:
        self._worker.send({"id": self._number, "ask": "progress", "fraction": fraction, "message": message})

    def checkpoint(self) -> None:
        self._ask({"ask": "checkpoint"})

    def until(self, condition: str, **timing: float | None) -> None:
        self._ask({"ask": "until", "condition": condition, "timing": timing})

    def sleep(self, seconds: float) -> None:
        if self.halted.wait(seconds / self._worker.speed):
            raise Halted

    def bounds(self, key: str) -> tuple[float, ...]:
        return tuple(self._ask({"ask": "bounds", "key": key}))

    @property
    def folder(self) -> Path:
        self._folder = self._folder or Path(self._ask({"ask": "folder"}))
        return self._folder

    def store(self, name: str, content: Any, *, media_type: str | None = None, preview: Any = None) -> str:
        """Only paths cross the pipe."""
        files = {"file": self._as_file(content), "preview": preview and self._as_file(preview)}
        return str(self._ask({"ask": "store", "name": name, "media_type": media_type, **files}))

    def _as_file(self, content: Any) -> str:
        if isinstance(content, Path):
            return str(content.absolute())
        file = self.folder / os.urandom(8).hex()
        file.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        return str(file)

    def interrupt(self) -> None:
        self.halted.set()
        self.resumed.put(None)

    def _ask(self, message: dict[str, Any]) -> Any:
        answer = None
        if not self.halted.is_set():
            self._worker.send({"id": self._number, **message})
            answer = self.resumed.get()
        if self.halted.is_set():
            raise Halted
        return answer


class Worker:
    """`open`, actions and `close` run on the main thread, which many vendor libraries insist on."""

    def __init__(self) -> None:
        # The pipes move to descriptors that no child inherits. Whatever is printed joins the daemon's log.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._encode = json.JSONEncoder(default=_plain).encode
        self._sending = threading.Lock()
        self._main: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._reads: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._wanted: set[int] = set()
        self._actions: dict[int, Context] = {}
        self._driver: Any = None
        self._properties: list[str] = []
        self.speed = 1.0

    def run(self) -> None:
        _thread(self._listen)
        _thread(self._work, self._reads)
        self._work(self._main)

    def send(self, message: dict[str, Any]) -> None:
        data = self._encode(message).encode() + b"\n"
        with self._sending:
            try:
                self._output.write(data)
                self._output.flush()
            except OSError:
                pass  # The daemon has gone, which `_listen` sees too.

    def _listen(self) -> None:
        try:
            for line in self._input:
                self._route(json.loads(line.decode()))
        finally:
            if self._actions:
                _thread(self._halt, {}).join(LAST_HALT_S)
            os._exit(0)

    def _route(self, message: dict[str, Any]) -> None:
        number, call = message["id"], message["call"]
        if call in ("abandon", "resume"):
            action = self._actions.get(number)
            if call == "abandon":
                self._wanted.discard(number)
            if action:
                action.interrupt() if call == "abandon" else action.resumed.put(message["answer"])
            return
        self._wanted.add(number)
        beside_another = call == "act" and bool(self._actions)
        if call == "act":
            self._actions[number] = Context(self, number, message["left_s"])
        if beside_another or call in ("halt", "feed"):
            _thread(self._answer, message)
        else:
            (self._reads if call == "read" else self._main).put(message)

    def _work(self, messages: queue.SimpleQueue[dict[str, Any]]) -> None:
        while True:
            message = messages.get()
            if message["call"] != "read" or message["id"] in self._wanted:
                self._answer(message)

    def _answer(self, message: dict[str, Any]) -> None:
        number = message["id"]
        try:
            self.send({"id": number, "result": getattr(self, "_" + message["call"])(message)})
        except BaseException as error:
            self.send({"id": number, "error": _describe(error)})
        self._wanted.discard(number)

    def _open(self, start: dict[str, Any]) -> None:
        self.speed, self._properties = start["speed"], start["properties"]
        file = Path(start["file"])
        spec = ModuleSpec("hardware_mcp_type", SourceFileLoader("hardware_mcp_type", str(file)))
        module = sys.modules[spec.name] = module_from_spec(spec)
        module.__file__ = str(file)
        exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
        reports = {name: self._reporter(name) for name in ("readings", "alarm", "clear", "lost")}
        setup = SimpleNamespace(
            **{key: start[key] for key in ("name", "serial", "settings", "options", "relations")},
            connection=SimpleNamespace(**start["connection"]),
            lab=Path(start["lab"]),
            report=SimpleNamespace(**reports),
        )
        kind = getattr(module, start["class"])
        self._driver = kind() if kind.__init__ is object.__init__ else kind(setup)
        getattr(self._driver, "open", lambda: None)()

    def _reporter(self, name: str) -> Callable[..., None]:
        return lambda *args, **named: self.send({"report": name, "args": args, "named": named})

    def _read(self, message: dict[str, Any]) -> dict[str, Any]:
        if hasattr(self._driver, "read"):
            return dict(self._driver.read(message["names"]))
        values = {}
        for name in message["names"]:
            try:
                values[name] = getattr(self._driver, "get_" + name)()
            except (DeviceFault, ValueError):
                values[name] = None
        return values

    def _act(self, message: dict[str, Any]) -> dict[str, Any]:
        name, args, ctx = message["name"], message["args"], self._actions[message["id"]]
        ctx.inventory = message["inventory"]
        args.update({key: Path(args[key]) for key in message.get("files", ())})
        try:
            ctx.sleep(0)
            if hasattr(self._driver, "act"):
                done = self._driver.act(name, args, ctx)
            elif name in self._properties:
                done = getattr(self._driver, "set_" + name)(ctx, args["value"])
            else:
                done = getattr(self._driver, "do_" + name)(ctx, **args)
        finally:
            del self._actions[message["id"]]
            ctx.ended.set()
        return vars(done if isinstance(done, Result) else Result(done))

    def _halt(self, message: dict[str, Any]) -> None:
        if not hasattr(self._driver, "halt"):
            raise DeviceFault(
                "This instrument cannot be stopped over its link.", hint="Stop it by hand.", code="no_halt"
            )
        running = list(self._actions.values())
        for action in running:
            action.interrupt()
        self._driver.halt()
        for action in running:
            action.ended.wait()
        if running:
            self._driver.halt()  # An action may have started a move between the first halt and its own end.

    def _feed(self, message: dict[str, Any]) -> None:
        self._driver.feed()

    def _close(self, message: dict[str, Any]) -> None:
        getattr(self._driver, "close", lambda: None)()


def _thread(target: Callable[..., None], *args: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def _plain(value: Any) -> Any:
    """Vendor libraries like to return NumPy values."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _describe(error: BaseException) -> dict[str, Any]:
    for kind in (Refused, DeviceFault, OutcomeUnknown, LinkError):
        if isinstance(error, kind):
            return {"kind": kind.__name__, "args": error.args, "named": error.named}
    if isinstance(error, ModuleNotFoundError):
        return {"kind": "missing", "args": [error.name], "named": {}}
    if not isinstance(error, Halted):
        traceback.print_exc()
    return {"kind": "other", "args": [f"{type(error).__name__}: {error}"], "named": {}}


def main() -> None:
    # This file's folder would otherwise shadow a vendor's modules with our own.
    sys.path[:] = [each for each in sys.path if Path(each) != Path(__file__).resolve().parent]
    # Ctrl-C at the daemon's terminal reaches this process too, but the daemon must still halt the device.
    signal.signal(signal.SIGINT, lambda *_: None)
    package, public = ModuleType("hardware_mcp"), ModuleType("hardware_mcp.driver")
    for each in (Context, DeviceFault, Instrument, LinkError, OutcomeUnknown, Refused, Result):
        setattr(public, each.__name__, each)
    vars(public).update(Args=Any, Driver=object, Setup=Any, Value=Any)
    vars(package).update(driver=public)
    sys.modules.update({"hardware_mcp": package, "hardware_mcp.driver": public})
    Worker().run()


if __name__ == "__main__":
    main()
