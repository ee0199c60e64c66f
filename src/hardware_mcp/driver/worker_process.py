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
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any, Callable, Literal, NamedTuple, Sequence

LAST_HALT_S = 2.0


class Message(NamedTuple):
    """One line on the pipes, in either direction, written as a JSON array.

    The daemon sends a `call`, and may `cancel` it. It ends with a `result` or an `error`, whose `name` is the
    exception's class. Meanwhile an action may use its context: a `request` waits for its `answer`, and a
    `notice` has none. A `report` belongs to no call.
    """

    kind: Literal["call", "cancel", "result", "error", "request", "answer", "notice", "report"]
    id: int | None
    name: str = ""
    args: Sequence[Any] = ()
    named: dict[str, Any] = {}


class Start(NamedTuple):
    """The arguments of the call `open`."""

    file: str
    class_name: str
    setup: dict[str, Any]
    """The members of the driver's `setup`, apart from `lab` and `report`."""
    lab: str = "."
    speed: float = 1
    properties: Sequence[str] = ()
    own_python: bool = False
    """It runs under the daemon's Python, and may import the rest of this package."""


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

    def __init__(self, worker: Worker, call_id: int | None, left_s: float, inventory: dict[str, Any]) -> None:
        self._worker, self._call_id, self.inventory = worker, call_id, inventory
        self._deadline = time.monotonic() * worker.speed + left_s
        self.answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._folder: Path | None = None
        self.halted = threading.Event()
        self.ended = threading.Event()

    @property
    def remaining_s(self) -> float:
        return self._deadline - time.monotonic() * self._worker.speed

    def progress(self, fraction: float | None = None, message: str = "") -> None:
        self._worker.send(Message("notice", self._call_id, "progress", [fraction, message]))

    def report_steps(self, done: int, under_way: int = 0) -> None:
        if under_way:  # The daemon must know of them before they are sent.
            self._request("report_steps", done, under_way)
        else:  # This must also arrive after a halt.
            self._worker.send(Message("notice", self._call_id, "report_steps", [done]))

    def checkpoint(self) -> None:
        self._request("checkpoint")

    def until(self, condition: str, **timing: float | None) -> None:
        self._request("until", condition, **timing)

    def sleep(self, seconds: float) -> None:
        if self.halted.wait(seconds / self._worker.speed):
            raise Halted

    def bounds(self, key: str) -> tuple[float, ...]:
        return tuple(self._request("bounds", key))

    @property
    def folder(self) -> Path:
        self._folder = self._folder or Path(self._request("folder"))
        return self._folder

    def store(self, name: str, content: Any, *, media_type: str | None = None, preview: Any = None) -> str:
        """Only paths cross the pipe."""
        file = self._as_file(content)
        return str(self._request("store", name, file, media_type, preview and self._as_file(preview)))

    def _as_file(self, content: Any) -> str:
        if isinstance(content, Path):
            return str(content.absolute())
        file = self.folder / os.urandom(8).hex()
        file.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        return str(file)

    def interrupt(self) -> None:
        self.halted.set()
        self.answers.put(None)

    def _request(self, name: str, *args: Any, **named: Any) -> Any:
        answer = None
        if not self.halted.is_set():
            self._worker.send(Message("request", self._call_id, name, args, named))
            answer = self.answers.get()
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
        self._main: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._reads: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._wanted: set[int | None] = set()
        self._actions: dict[int | None, Context] = {}
        self._driver: Any = None
        self._properties: Sequence[str] = ()
        self.speed = 1.0

    def run(self) -> None:
        _thread(self._listen)
        _thread(self._work, self._reads)
        self._work(self._main)
        self._close()

    def send(self, message: Message) -> None:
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
                self._route(Message(*json.loads(line.decode())))
        finally:
            if hasattr(self._driver, "on_end_of_input"):
                # Such a driver decides what becomes of its running call. After that call it is closed.
                self._main.put(None)
                self._driver.on_end_of_input()
            else:
                if self._actions:
                    _thread(self._halt).join(LAST_HALT_S)
                os._exit(0)

    def _route(self, message: Message) -> None:
        action = self._actions.get(message.id)
        if message.kind == "call":
            self._schedule(message)
        elif message.kind == "cancel":
            self._wanted.discard(message.id)
            if action:
                action.interrupt()
        elif action:
            action.answers.put(message.args[0])

    def _schedule(self, call: Message) -> None:
        self._wanted.add(call.id)
        beside_another = call.name == "act" and bool(self._actions)
        if call.name == "act":
            name, args, files, left_s, inventory = call.args
            ctx = self._actions[call.id] = Context(self, call.id, left_s, inventory)
            args.update({key: Path(args[key]) for key in files})
            call = call._replace(args=(name, args, ctx, call.id))
        if beside_another or call.name in ("halt", "feed"):
            _thread(self._execute, call)
        else:
            (self._reads if call.name == "read" else self._main).put(call)

    def _work(self, calls: queue.SimpleQueue[Message | None]) -> None:
        for call in iter(calls.get, None):
            if call.name != "read" or call.id in self._wanted:
                self._execute(call)

    def _execute(self, call: Message) -> None:
        try:
            self.send(Message("result", call.id, args=[getattr(self, "_" + call.name)(*call.args)]))
        except BaseException as error:
            self.send(_error_message(call.id, error))
        self._wanted.discard(call.id)

    def _open(self, *args: Any) -> None:
        start = Start(*args)
        self.speed, self._properties = start.speed, start.properties
        if start.own_python:
            sys.modules["hardware_mcp"].__path__ = [str(Path(__file__).parents[1])]
        module = _load(start.file)
        reports = {name: self._reporter(name) for name in ("readings", "alarm", "clear", "lost")}
        setup = SimpleNamespace(**start.setup, lab=Path(start.lab), report=SimpleNamespace(**reports))
        setup.connection = SimpleNamespace(**setup.connection)
        kind = getattr(module, start.class_name)
        self._driver = kind() if kind.__init__ is object.__init__ else kind(setup)
        getattr(self._driver, "open", lambda: None)()

    def _reporter(self, name: str) -> Callable[..., None]:
        return lambda *args, **named: self.send(Message("report", None, name, args, named))

    def _read(self, names: list[str]) -> object:
        if hasattr(self._driver, "read"):
            return dict(self._driver.read(names))
        values = {}
        for name in names:
            try:
                values[name] = getattr(self._driver, "get_" + name)()
            except (DeviceFault, ValueError):
                values[name] = None
        return values

    def _act(self, name: str, args: dict[str, Any], ctx: Context, call_id: int) -> object:
        try:
            ctx.sleep(0)
            if hasattr(self._driver, "act"):
                done = self._driver.act(name, args, ctx)
            elif name in self._properties:
                done = getattr(self._driver, "set_" + name)(ctx, args["value"])
            else:
                done = getattr(self._driver, "do_" + name)(ctx, **args)
        finally:
            del self._actions[call_id]
            ctx.ended.set()
        result = done if isinstance(done, Result) else Result(done)
        return result.data, result.confirmed_by

    def _halt(self) -> None:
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

    def _feed(self) -> None:
        self._driver.feed()

    def _close(self) -> None:
        getattr(self._driver, "close", lambda: None)()


class _SourceOnly(SourceFileLoader):
    """The applied copy of a type must not gain a __pycache__, and only the reviewed source may run."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _load(file: str) -> ModuleType:
    """As a package, so that it can import the modules in its folder with `from . import name`."""
    name, folder = "hardware_mcp_type", str(Path(file).parent)
    loader = _SourceOnly(name, file)
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, loader, is_package=True))
    module.__file__, module.__path__ = file, [folder]
    sys.path_importer_cache[folder] = FileFinder(folder, (_SourceOnly, [".py"]))
    loader.exec_module(module)
    return module


def _thread(target: Callable[..., None], *args: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def _plain(value: Any) -> Any:
    """Vendor libraries like to return NumPy values."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _error_message(call_id: int | None, error: BaseException) -> Message:
    for kind in (Refused, DeviceFault, OutcomeUnknown, LinkError):
        if isinstance(error, kind):
            return Message("error", call_id, kind.__name__, error.args, error.named)
    if isinstance(error, ModuleNotFoundError):
        return Message("error", call_id, ModuleNotFoundError.__name__, [error.name])
    if not isinstance(error, Halted):
        traceback.print_exc()
    return Message("error", call_id, RuntimeError.__name__, [f"{type(error).__name__}: {error}"])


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
