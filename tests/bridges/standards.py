"""Other people's OPC UA and SiLA 2 servers, on loopback, and what their tests share."""

import asyncio
import contextlib
import datetime
import ipaddress
import json
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.bench import eventually

HERE = Path(__file__).parent
INTEROP = HERE.parent / "interop"
SILA_INTEROP = """
import logging, os, sys
from sila2_interop_communication_tester.test_server.server_implementation.server import Server
logging.disable()
files = [os.path.join(sys.argv[1], name) for name in ("certificate.pem", "key.pem")]
server = Server("127.0.0.1:" + sys.argv[2], *(file if os.path.exists(file) else None for file in files))
server.start()
print("ready", flush=True)
sys.stdin.read()
os._exit(0)
"""
CERTIFICATE_FILES = {
    "notepad": lambda pem: pem.replace("\n", "\r\n").encode("utf-8-sig"),
    "with a remark": lambda pem: f"Bag Attributes\n    friendlyName: 实验室\n{pem}".encode("gbk"),
    "der": ssl.PEM_cert_to_DER_cert,
}


class Server:
    """A program that takes a folder and a port, prints "ready", and ends when its input does."""

    def __init__(self, folder, *command):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self._command = folder, [*command, str(folder), str(self.port)]

    def __enter__(self):
        self.forget()
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, encoding="utf-8")
        self._ready()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def tell(self, line):
        print(line, file=self._process.stdin, flush=True)
        self._ready()

    def forget(self):
        (self.folder / "wire.jsonl").write_bytes(b"")

    def received(self, *names):
        lines = (self.folder / "wire.jsonl").read_text(encoding="utf-8").split("\n")[:-1]
        return [each for each in map(json.loads, lines) if not names or each[0] in names]

    def _ready(self):
        assert "ready\n" in self._process.stdout, "The server did not start."


def lads_server(folder):
    node = shutil.which("node", path=INTEROP / "node_modules/.node/bin") or shutil.which("node")
    if not node or not (INTEROP / ".venv-opcua/node_modules/published-nodesets").exists():
        pytest.skip("node-opcua is missing. Run tests/interop/install-opcua.sh.")
    return Server(folder, node, str(HERE / "lads_server.cjs"))


def sila_interop_server(folder):
    """It has TLS if `write_certificate` has written to the folder."""
    if not (python := shutil.which("python", path=INTEROP / ".venv-sila2/bin")):
        pytest.skip("The SiLA 2 interoperability server is missing. Run tests/interop/install-sila2.sh.")
    return Server(folder, python, "-c", SILA_INTEROP)


def shaker_server(folder):
    """It has TLS, with a certificate of its own making."""
    server = Server(folder, sys.executable, str(HERE / "sila2_server.py"))
    server.fingerprint = write_certificate(folder, x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
    return server


def write_certificate(folder, *names):
    """Writes key.pem and certificate.pem, and gives the fingerprint."""
    key, now, day = rsa.generate_private_key(65537, 2048), datetime.datetime.now(datetime.UTC), 86400
    name = x509.Name.from_rfc4514_string("CN=SiLA2")
    dates = [now + datetime.timedelta(seconds=each) for each in (-day, day)]
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *dates)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.KeyUsage(*[True] * 4, False, True, *[False] * 3), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "certificate.pem").write_bytes(made.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return made.fingerprint(hashes.SHA256()).hex(":").upper()


class Cable:
    """Stands between a driver and a server, and can be cut or fall silent."""

    def __init__(self, port):
        self._target, self._ends, self._tasks, self.silent = port, [], set(), False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._tasks)

    def cut(self):
        while self._ends:
            self._ends.pop().transport.abort()

    async def _accept(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        self._ends.append(writer)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
        self._ends.append(far_writer)
        await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                if not self.silent:
                    writer.write(data)


def append(file, text):
    file.write_text(file.read_text(encoding="utf-8") + text + "\n", encoding="utf-8")


def link(bench, device):
    return bench.kernel.devices.real(device).connection


async def connected(bench, device):
    await eventually(lambda: link(bench, device).driver, 90)


async def problem(bench, device):
    """Why the device is offline, as an agent is told."""
    answer = await bench.agent("get", device=device)
    assert answer["error"]["code"] == "device_offline"
    return answer["error"]["message"]


async def progress(bench, action_id):
    async with asyncio.timeout(60):
        while True:
            record = await bench.agent("wait", action_id=action_id, wait_s=0.02)
            assert record["status"] == "running", record
            if fraction := (record.get("progress") or {}).get("fraction"):
                return fraction
