"""The instrument behind tests/labs/doser, on a loopback port. It remembers every line and can misbehave."""

import contextlib
import socket
import threading
import time

SWITCHES = {"HEAT?": "heater_on", "LID?": "lid_closed", "PRIMED?": "primed", "BUSY?": "dosing"}


class Doser:
    def __init__(self, serial="SN001", port=0):
        self.serial = serial
        self.temperature_c = self.setpoint_c = 25.0
        self.heater_on = self.primed = False
        self.lid_closed = True
        self.hold = False
        """While true, a dose goes on until `finish` or STOP. Otherwise it is over at once."""
        self.dosing = False
        self.faults = {}
        """Command word -> function(line, carry_out) that gives the reply, or None for silence."""
        self.received = []
        self.times = []
        self.port = port
        self._changed = threading.Condition()
        self._sockets = []
        self.power_on()

    @property
    def writes(self):
        return [line for line in self.received if not line.endswith("?")]

    def finish(self):
        self.dosing = False

    def lose_reply(self, word):
        """Carry out the next such command and say nothing."""

        def once(line, carry_out):
            del self.faults[word]
            carry_out(line)

        self.faults[word] = once

    def wait_for(self, prefix, count=1, timeout_s=20):
        """Block until `count` lines that start with `prefix` have been dealt with."""
        with self._changed:
            arrived = self._changed.wait_for(
                lambda: sum(line.startswith(prefix) for line in self.received) >= count, timeout_s
            )
        assert arrived, f"no {prefix} among {self.received[-20:]}"

    def power_on(self):
        listener = self._listen()
        self.port = listener.getsockname()[1]
        self._sockets.append(listener)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def _listen(self):
        return socket.create_server(("127.0.0.1", self.port))

    def power_off(self):
        while self._sockets:
            with self._sockets.pop(0) as each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.power_off()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.append(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as lines:
            for raw in lines:
                line = raw.decode("latin-1").strip()
                self.times.append(time.monotonic())
                self.received.append(line)
                fault = self.faults.get(line.partition(" ")[0])
                reply = fault(line, self.carry_out) if fault else self.carry_out(line)
                with self._changed:
                    self._changed.notify_all()
                if reply is not None:
                    connection.sendall(reply.encode() + b"\r\n")

    def carry_out(self, line):
        word, _, value = line.partition(" ")
        if word in SWITCHES:
            return str(int(getattr(self, SWITCHES[word])))
        if word in ("TEMP?", "SP?"):
            return str(self.temperature_c if word == "TEMP?" else self.setpoint_c)
        if word == "*IDN?":
            return f"EXAMPLE,DOSER,{self.serial}"
        if word == "DOSE" and self.dosing:
            return "ERR 3"
        changes = {
            "SP": lambda: {"setpoint_c": float(value)},
            "HEAT": lambda: {"heater_on": value == "1"},
            "PRIME": lambda: {"primed": True},
            "PURGE": lambda: {"primed": False},
            "DOSE": lambda: {"dosing": self.hold},
            "STOP": lambda: {"dosing": False},
        }
        if word not in changes:
            return "ERR 1"
        vars(self).update(changes[word]())
        return "OK"
