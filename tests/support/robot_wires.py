"""Stand-ins for the wires of four robots, below PyLabRobot's real backends.

They confirm every command and judge none. Their replies have the forms that those backends parse.
"""

import asyncio
import json
import re
import threading
from collections import deque
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from pylabrobot.io.usb import USB
from pylabrobot.liquid_handling.backends.hamilton.base import HamiltonLiquidHandler

# A STAR that is set up, with 8 channels and a head of 96.
STAR = {
    "C0RM": "kb01kp08",
    "C0QM": "ka000002ke00000000xt54xa54xw13400xl05xn00xr00xo00xm03600xx11400xu3700xv3700kc0kr0"
    "ys090kl360km360ym6065yu0060yx0060",
    "C0RU": "ru00950 13402 30000 30000",
    "C0UA": "ua05952 00000 -03232 15172 30000 30000",
    "C0RT": "rt0 0 0 0 0 0 0 0",
    "C0RA": "kf3650",
    "QW": "qw1",
    "VY": "yc194 194",
    "RF": "rf4.0S j 2016-03-16",
    "H0QU": "au0 0 0",
    "H0QG": "qg2",
    "H0RA": "yv25000yr35000zv17000zr080000",
    "H0RZ": "rz67000 67000",
}
VANTAGE = {"QW": "qw1", "QA": "rt0 0 0 0 0 0 0 0", "RG": "rg1"}
EVO = {"RNT": "8", "RPX": "9000", "RPY": "3000", "RPZ": "2100"}


def _reply(command, fails):
    if command.startswith("\x02"):
        module, verb = command[1:3], command[3:6]
        # The error 5 says that there is no such arm.
        status = 0x80 if module == "C5" else 0x85
        return b"\x02" + module.encode() + bytes([status]) + EVO.get(verb, "").encode() + b"\0"
    head, name = re.match(r"((\w+?)id\d+)", command).groups()
    if len(name) == 6:
        return f"{head}{VANTAGE.get(name[4:], '')}".encode()
    error = "er99/00 P106/70" if fails else "er00/00" * name.startswith("C0")
    return f"{head}{error}{STAR.get(name) or STAR.get(name[2:], '')}".encode()


def stub_usb(log, replace=setattr):
    """Each command becomes a line of `log`. A STAR fails one that begins with the text of the file `fail`."""
    replies, log = deque(), Path(log)

    async def nothing(self, *args, **named):
        pass

    async def write(self, data, timeout=None):
        command, fail = data.decode(), log.with_name("fail")
        with log.open("a", encoding="utf-8") as file:
            file.write(re.sub(r"id\d+|[\0\2]", "", command) + "\n")
        replies.append(
            _reply(command, fail.exists() and command.startswith(fail.read_text(encoding="utf-8")))
        )

    async def read(self, timeout=None):
        return replies.popleft() if replies else b""

    for name, method in {"setup": nothing, "stop": nothing, "write": write, "read": read}.items():
        replace(USB, name, method)
    # PyLabRobot leaves this thread's event loop open.
    replace(
        HamiltonLiquidHandler, "_reading_thread_main", lambda self: asyncio.run(self._continuously_read())
    )


@contextmanager
def ot2_server(left, right):
    """Gives its loopback port, and the list of the commands and labware definitions that it gets."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            done = {"status": "succeeded", "result": {"pipetteId": self.path.rpartition("/")[2]}}
            self.answer(
                {"api_version": "8.0.0", "left": {"name": left}, "right": {"name": right}, "data": done}
            )

        def do_POST(self):
            data = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}").get(
                "data", {}
            )
            params = data.get("params", {})
            if "commandType" in data:
                received.append({"do": data["commandType"], **params})
            elif "wells" in data:
                received.append({"do": "define", **data})
            self.answer({"data": {"id": params.get("mount", "1"), "definitionUri": "plr/rack/1"}})

        def answer(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port, received
        finally:
            server.shutdown()
