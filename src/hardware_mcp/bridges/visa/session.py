"""The worker's side: one VISA session, with IEEE 488.2's rules for errors and completion.

It may run under another Python, from 3.8 on, so it imports nothing else of this package.
"""

from __future__ import annotations

import contextlib
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import pyvisa
from pyvisa.constants import ControlFlow, Parity, StatusCode, StopBits

from hardware_mcp.driver import Args, DeviceFault, LinkError, Result

MAX_REPLY_BYTES = 4096
MAX_ERRORS = 100
SLICE_MS = 100
"""How long a wait for `*OPC?` keeps a halt waiting."""
_ERROR = re.compile(r"([+-]?\d+)\s*(,.*)?")
_FLOW = {"none": "none", "rtscts": "rts_cts", "xonxoff": "xon_xoff", "dsrdtr": "dtr_dsr"}


class Silence(LinkError):
    pass


class Session:
    """Commands and replies, and finding the place again once a reply is late or unexpected."""

    def __init__(self, where: Any, options: dict[str, Any]) -> None:
        self._options, self._timeout_ms = options, options["timeout_ms"]
        self.out_of_step = False
        try:
            manager = pyvisa.ResourceManager("@py" if where.simulated is True else where.library)
            resource: Any = manager.open_resource(options["address"], open_timeout=5000)
            self._visa: Any = resource
            self._visa.timeout = self._timeout_ms
            self._visa.read_termination = options["reply_terminator"]
            if serial := isinstance(self._visa, pyvisa.resources.SerialInstrument):
                self._visa.baud_rate, self._visa.data_bits = where.baud, where.data_bits
                self._visa.parity, self._visa.stop_bits = Parity[where.parity], StopBits(10 * where.stop_bits)
                self._visa.flow_control = ControlFlow[_FLOW[where.flow_control]]
            _send_at_once(resource)
        except Exception as error:
            raise _failure(f"Cannot open {options['address']}", error) from None
        self.is_stream = serial or isinstance(self._visa, pyvisa.resources.TCPIPSocket)
        """It has no device clear, and can be written to while a reply is awaited."""
        time.sleep(where.startup_ms / 1000)
        self.marker: str | None = None
        self.clear()
        first, self.marker = self.ask(options["question"]), self.ask(options["question"])
        if first != self.marker:
            raise LinkError(
                f"It answered {options['question']} with {first!r}, and then with {self.marker!r}."
            )

    def close(self) -> None:
        self._visa.close()

    def write(self, command: str) -> None:
        try:
            self._visa.write_raw((command + self._options["terminator"]).encode("ascii"))
        except Exception as error:
            raise _failure(f"{command} could not be written", error) from None

    def ask(self, query: str, timeout_ms: int | None = None) -> str:
        self.write(query)
        return self.reply(query, timeout_ms or self._options["timeout_ms"])

    def query(self, query: str) -> str | None:
        """For a reading, so silence is no error."""
        if self.out_of_step or query == self._options["question"]:
            self.resynchronise()
        try:
            return self.marker if query == self._options["question"] else self.ask(query)
        except Silence:
            return None

    def reply(self, query: str, timeout_ms: int) -> str:
        """The next line, but for late answers to the discovery question."""
        was_out_of_step, self.out_of_step = self.out_of_step, True
        for _ in range(MAX_ERRORS):
            if (line := self._line(query, timeout_ms)) != self.marker:
                self.out_of_step = was_out_of_step
                return line
        raise LinkError("The instrument does not stop talking.", lost=True)

    def unexpected(self, query: str, reply: str) -> LinkError:
        self.out_of_step = True
        return LinkError(f"The instrument answered {query} with {reply[:80]!r}.")

    def clear(self) -> None:
        """A device clear empties the instrument's buffers and ends a `*OPC?`. It changes no setting."""
        if not self.is_stream:
            # Not every interface and library has one, and the discovery question follows in any case.
            with contextlib.suppress(pyvisa.VisaIOError, NotImplementedError):
                self._visa.clear()

    def resynchronise(self) -> None:
        """Put the discovery question, and drop every line before its answer."""
        question, timeout_ms = self._options["question"], self._options["timeout_ms"]
        if self.out_of_step:
            self.clear()
        self.write(question)
        with contextlib.suppress(Silence):
            for _ in range(MAX_ERRORS):
                if self._line(question, timeout_ms) == self.marker:
                    self.out_of_step = False
                    return
        raise LinkError(f"No reply to {question}, so no other reply can be trusted.", lost=True)

    def _line(self, query: str, timeout_ms: int) -> str:
        try:
            if timeout_ms != self._timeout_ms:
                self._visa.timeout = self._timeout_ms = timeout_ms
            data: bytes = self._visa.read_bytes(MAX_REPLY_BYTES, break_on_termchar=True)
        except Exception as error:
            raise _failure(f"No reply to {query}", error) from None
        if len(data) >= MAX_REPLY_BYTES:
            raise LinkError(f"The reply to {query} has more than {MAX_REPLY_BYTES} bytes.", lost=True)
        return data.decode("ascii", "replace").strip()


def _send_at_once(resource: Any) -> None:
    """VISA's default is TCP_NODELAY. PyVISA-py neither follows it nor lets the attribute be set.

    What follows a command without a reply, even a halt, would wait for the instrument's delayed ACK.
    """
    session = getattr(resource.visalib, "sessions", {}).get(resource.session)
    if isinstance(link := getattr(session, "interface", None), socket.socket):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _failure(what: str, error: Exception) -> LinkError:
    """Each backend has errors of its own."""
    if getattr(error, "error_code", None) == StatusCode.error_timeout:
        return Silence(f"{what} in time.")
    return LinkError(f"{what}: {str(error).rstrip('.')}.", lost=True)


class Scpi:
    """One exchange at a time, and a halt goes first."""

    def __init__(self, setup: Any) -> None:
        self._where, self._options = setup.connection, setup.options
        self._lock, self._halting = threading.Lock(), threading.Lock()

    def open(self) -> None:
        self._session = Session(self._where, self._options)

    def close(self) -> None:
        self._session.close()

    def read(self, queries: list[str]) -> dict[str, str | None]:
        replies: dict[str, str | None] = dict.fromkeys(queries)
        for query in queries:
            # Not `_exclusive`, whose generator would be a good part of what a reading costs here.
            with self._halting:
                pass
            with self._lock:
                replies[query] = self._session.query(query)
            if self._session.out_of_step:
                with self._exclusive():  # Tells a query that gets no reply from a link that has gone.
                    pass
        return replies

    def act(self, name: str, job: Args, ctx: Any) -> Result:
        *earlier, last = job["commands"]
        opc, reply, sent = job["opc"], None, False
        try:
            with self._exclusive() as session:
                session.resynchronise()
                for entry in self._errors():
                    print(f"Left in the error queue before {name}: {entry}")
                if opc == "poll":
                    self._complete()  # Reading the register clears what an earlier operation left there.
                ctx.checkpoint()
                sent = True
                for command in earlier:
                    session.write(command)
                    self._raise_errors(command)
                    ctx.checkpoint()
                if job["answered"]:
                    reply = self._answer(last, job["timeout_ms"])
                else:
                    session.write(last)
                if opc == "query":
                    self._await_opc(job["timeout_ms"], lambda: ctx.sleep(0))
                self._raise_errors(last)
            if opc == "poll":
                self._poll(last, ctx)
            if job["fetch"]:
                with self._exclusive():
                    reply = self._answer(job["fetch"], job["timeout_ms"])
        except LinkError as error:
            raise LinkError(str(error), sent=sent, lost=self._is_lost(error)) from None
        return Result({"reply": reply}, "acknowledgement" if opc == "none" else "signal")

    def halt(self) -> None:
        session, commands = self._session, self._options["halt"]
        with self._halting:
            if self._lock.locked() and session.is_stream:
                for command in commands:
                    session.write(command)
            with self._lock:
                if session.out_of_step:
                    session.clear()
                for command in commands:
                    session.write(command)
                # Another device clear could take the halt out of the input buffer.
                session.out_of_step = False
                session.resynchronise()
                if self._errors():  # They may be older than the halt, which only a second one can tell.
                    for command in commands:
                        session.write(command)
                        self._raise_errors(command)
                if self._options["opc"] != "none":
                    self._await_opc(self._options["timeout_ms"], lambda: None)

    def feed(self) -> None:
        """The error queue is left alone, since a running action's errors may be in it."""
        with self._exclusive() as session:
            for command in self._options["feed"]:
                session.write(command)

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[Session]:
        with self._halting:
            pass
        with self._lock:
            if self._session.out_of_step:
                self._session.resynchronise()
            yield self._session

    def _is_lost(self, error: LinkError) -> bool:
        """PyVISA-py takes a closed socket for a silent one, until it is written to."""
        if not vars(error)["named"].get("lost"):
            with contextlib.suppress(LinkError), self._exclusive():
                return False
        return True

    def _answer(self, query: str, timeout_ms: int) -> str:
        """An instrument says nothing to a query that it rejects: the reason is in the error queue."""
        try:
            return self._session.ask(query, timeout_ms)
        except Silence:
            self._session.resynchronise()
            self._raise_errors(query)
            raise

    def _await_opc(self, timeout_ms: int, interrupt: Callable[[], None]) -> None:
        session, deadline = self._session, time.monotonic() + timeout_ms / 1000
        session.write("*OPC?")
        while True:
            try:
                reply = session.reply("*OPC?", SLICE_MS)
            except Silence:
                interrupt()
                if time.monotonic() > deadline:
                    raise
                continue
            if reply.lstrip("+") == "1":
                session.out_of_step = False
                return
            if reply:
                raise session.unexpected("*OPC?", reply)
            session.write("*OPC?")  # A slice ended within the reply, and VISA drops what came before.

    def _poll(self, command: str, ctx: Any) -> None:
        pause_s = 0.005
        while True:
            with self._exclusive() as session:
                ctx.sleep(0)
                session.write("*OPC")  # Each time, since a device clear makes the instrument forget it.
                if self._complete():
                    self._raise_errors(command)
                    return
            time.sleep(pause_s := min(1.5 * pause_s, 0.05))

    def _complete(self) -> bool:
        reply = self._session.ask("*ESR?")
        if not re.fullmatch(r"\+?\d+", reply):
            raise self._session.unexpected("*ESR?", reply)
        return bool(int(reply) & 1)

    def _errors(self) -> list[str]:
        query = self._options["error_query"]
        entries: list[str] = []
        while query and len(entries) < MAX_ERRORS:
            entry = _ERROR.fullmatch(reply := self._session.ask(query))
            if entry is None:
                raise self._session.unexpected(query, reply)
            if int(entry[1]) == 0:
                break
            entries.append(reply)
        return entries

    def _raise_errors(self, command: str) -> None:
        if entries := list(dict.fromkeys(self._errors())):
            codes = [str(int(each.partition(",")[0])) for each in entries]
            raise DeviceFault(
                f"After {command} the instrument reported {'; '.join(entries)}.", device_codes=codes
            )
