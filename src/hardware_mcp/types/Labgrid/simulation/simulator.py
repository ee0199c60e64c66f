"""A virtual board behind labgrid's real coordinator and exporter, all on loopback.

It boots an image that starts with `HWMCP-FIRMWARE`, panics on any other, and its loader rejects an empty one.
"""

import asyncio
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from hardware_mcp.sim import Simulator, fault

PLACE = "demo-place"
MAGIC = b"HWMCP-FIRMWARE"
START_S = 60


class VirtualBoard(Simulator):
    power: bool = False
    output: bool = False
    firmware: str | None = "1.0"
    """None for an image that does not boot."""
    image_sha256: str = ""
    flash_stalls: bool = False
    boot_hangs: bool = False

    async def start(self) -> Mapping[str, Any]:
        self._stack, self._consoles = AsyncExitStack(), set[asyncio.StreamWriter]()
        self._booting: asyncio.Task[None] | None = None
        self._folder = Path(tempfile.mkdtemp(prefix="hwmcp-labgrid-"))
        self._stack.callback(shutil.rmtree, self._folder, ignore_errors=True)
        http_port = await self.serve_tcp(self._serve_http)
        self._write_files(f"http://127.0.0.1:{http_port}", await self.serve_tcp(self._serve_console))
        address = (await self._run("coordinator", r"listening on (\S+)\n", "-l", "127.0.0.1:0"))[1]
        own = ("-n", "virtual", "--hostname", "127.0.0.1")
        await self._run(
            "exporter", "add resource board/NetworkSerialPort", "-c", address, *own, "exporter.yaml"
        )
        return {"coordinator": address, "place": PLACE, "environment": str(self._folder / "environment.yaml")}

    async def stop(self) -> None:
        await super().stop()
        await self._stack.aclose()

    @fault
    def babble(self, text: str, times: int = 1) -> None:
        """Each character is sent as one byte."""
        self._say(text.encode("latin-1") * times)

    def _write_files(self, url: str, console_port: int) -> None:
        match = {"exporter": "virtual", "group": "board", "cls": "*"}
        resources = {
            "NetworkPowerPort": {"model": "rest", "host": f"{url}/power", "index": 0},
            "HttpDigitalOutput": {"url": f"{url}/output", "body_asserted": "1", "body_deasserted": "0"},
            "NetworkSerialPort": {"host": "127.0.0.1", "port": console_port, "protocol": "raw"},
        }
        drivers = ("NetworkPowerDriver", "SerialDriver", "VirtualLoader", "VirtualStrategy")
        target = {"resources": {"RemotePlace": {"name": PLACE}}, "drivers": {name: {} for name in drivers}}
        # A copy, since importing it writes bytecode beside it.
        loader = shutil.copyfile(Path(__file__).with_name("loader.py"), self._folder / "virtual_loader.py")
        files = {
            "places.yaml": {PLACE: {"matches": [match], "tags": {"board": "virtual"}}},
            "exporter.yaml": {"board": resources},
            "environment.yaml": {
                "imports": [str(loader)],
                "options": {"loader_url": f"{url}/image"},
                "targets": {"main": target},
            },
        }
        for name, content in files.items():
            (self._folder / name).write_text(json.dumps(content, indent=1), encoding="utf-8")

    async def _run(self, program: str, ready: str, *arguments: str) -> re.Match[str]:
        with (log := self._folder / f"{program}.log").open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-u", "-m", f"labgrid.remote.{program}", *arguments),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self._folder,
                env=os.environ | {"no_proxy": "127.0.0.1", "LG_PROXY": ""},
            )

        async def end() -> None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

        self._stack.push_async_callback(end)
        async with asyncio.timeout(START_S):
            while not (found := re.search(ready, log.read_text(encoding="utf-8"))):
                if process.returncode is not None:
                    raise OSError(f"labgrid's {program} ended: {log.read_text(encoding='utf-8')[-500:]}")
                await asyncio.sleep(0.02)
        return found

    async def _serve_http(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            length = re.search(r"(?im)^content-length: *(\d+)", head)
            body = await reader.readexactly(int(length[1]) if length else 0)
            method, path = head.split()[:2]
            status, text = await self._answer(method, path.strip("/"), body)
            writer.write(f"HTTP/1.0 {status} -\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())

    async def _answer(self, method: str, what: str, body: bytes) -> tuple[int, str]:
        if method == "GET":
            return 200, str(int(self.power if what == "power" else self.output))
        self.received.append("flash" if what == "image" else f"{what} {body.decode()}")
        if what == "image":
            while self.flash_stalls:
                await asyncio.sleep(0.01)
            self.image_sha256 = hashlib.sha256(body).hexdigest()
            version = body.removeprefix(MAGIC)[:40].decode("ascii", "replace").strip()
            self.firmware = version if body.startswith(MAGIC) else None
            return (200, "") if body else (400, "The flash is erased, and the image is empty.")
        if what == "output":
            self.output = body == b"1"
        elif self.power != (body == b"1"):
            self.power = not self.power
            if self._booting:
                self._booting.cancel()
            self._booting = self.spawn(self._boot()) if self.power else None
        return 200, ""

    async def _boot(self) -> None:
        self._say(b"\r\nVirtual loader 1.0\r\nChecking the image ...\r\n")
        await self.clock.sleep(0.2)
        if self.boot_hangs:
            return
        if self.firmware is None:
            self._say(b"Bad magic number\r\nKernel panic - not syncing: no valid firmware\r\n")
        else:
            started = f"[\x1b[32m  OK  \x1b[0m] Started firmware {self.firmware}\r\n"
            self._say(f"{started}{PLACE} login: ".encode())

    async def _serve_console(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._consoles.add(writer)
        try:
            while line := await reader.readline():
                self.received.append(f"console {(typed := line.decode(errors='replace').strip())}")
                if self.power and self.firmware is not None:
                    answer = f"firmware {self.firmware}" if typed == "version" else f"{typed}: not found"
                    self._say(f"{typed}\r\n{answer}\r\n# ".encode())
        except OSError:
            pass
        finally:
            self._consoles.discard(writer)

    def _say(self, data: bytes) -> None:
        for console in self._consoles:
            console.write(data)
