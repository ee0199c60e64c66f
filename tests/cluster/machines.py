"""Machines on a network of the test's own: a namespace each, linked to a router with no way out."""

import contextlib
import http.client
import json
import shutil
import signal
import socket
import ssl
import subprocess
import sys

import pytest

from hardware_mcp.api.auth import Tokens
from hardware_mcp.daemon.wiring import initialise
from hardware_mcp.model.access import Grant
from tests.gateway.benches import write_settings
from tests.support.daemon import HWMCP, until
from tests.support.doser import Doser
from tests.support.namespace import loopback_namespace

PORT = 8765
# A socket stays in the namespace where it was made, whoever uses it.
_MAKE_SOCKETS = """
import socket
asker = socket.socket(fileno=0)
while asker.recv(1):
    with socket.socket() as made:
        socket.send_fds(asker, [b"."], [made.fileno()])
"""


class Machine:
    def __init__(self, router, number, stack):
        self.address, self._router, self._link = f"10.77.{number}.2", router, f"link{number}"
        self._asker, theirs = socket.socketpair()
        with theirs:
            command = [*router, "unshare", "--net", sys.executable, "-Ic", _MAKE_SOCKETS]
            holder = stack.enter_context(subprocess.Popen(command, stdin=theirs))
        stack.enter_context(self._asker)
        self.socket().close()
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        gate = f"10.77.{number}.1"
        _ip(router, f"link add name {self._link} type veth peer name eth0 netns {holder.pid}")
        _ip(router, f"address add {gate}/24 dev {self._link}", f"link set {self._link} up")
        _ip(self.enter, "link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up")
        _ip(self.enter, f"route add default via {gate}")

    def socket(self):
        self._asker.send(b".")
        return socket.socket(fileno=socket.recv_fds(self._asker, 1, 1)[1][0])

    @contextlib.contextmanager
    def cut_off(self):
        """Packets are lost, and nobody is told."""
        _ip(self._router, f"link set {self._link} down")
        try:
            yield
        finally:
            _ip(self._router, f"link set {self._link} up")


def _ip(enter, *commands):
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextlib.contextmanager
def network(count):
    with loopback_namespace() as router, contextlib.ExitStack() as stack:
        probe = "echo 1 > /proc/sys/net/ipv4/ip_forward && ip link add name probe0 type veth"
        if subprocess.run([*router, "sh", "-c", probe], capture_output=True).returncode:
            pytest.skip("This machine cannot link network namespaces with veth.")
        _ip(router, "route add blackhole default")
        yield [Machine(router, number, stack) for number in range(1, count + 1)]


def certificate(folder, machines):
    """One for them all, and its key."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed: run tests/interop/install-postgres.sh.")
    files, names = (
        (folder / "lab.pem", folder / "lab.key"),
        ",".join(f"IP:{each.address}" for each in machines),
    )
    words = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
        "-subj",
        "/CN=lab",
    ]
    more = ["-addext", f"subjectAltName={names}", "-out", files[0], "-keyout", files[1]]
    subprocess.run([*words, *more], check=True, capture_output=True)
    return files


class DoserAt(Doser):
    """On that machine's loopback, where only its own bench reaches it."""

    def __init__(self, machine):
        self._machine = machine
        super().__init__()

    def _listen(self):
        listener = self._machine.socket()
        listener.bind(("127.0.0.1", self.port))
        listener.listen()
        return listener


class Served:
    """`hwmcp serve` on a machine, with TLS. It is called from `desk`."""

    def __init__(self, root, machine, desk, tls, **settings):
        self.root, self.machine, self._desk, self._process = root, machine, desk, None
        self.url, self._trust = f"https://{machine.address}:{PORT}", ssl.create_default_context(cafile=tls[0])
        files = {"certificate": str(tls[0]), "key": str(tls[1])}
        write_settings(root, {"http": {"host": machine.address, "port": PORT, "tls": files}, **settings})
        self.token = initialise(root)

    def gateway_token(self):
        tokens = Tokens.load(self.root)
        secret, token = tokens.mint("hub", "operator", Grant(), "2026-01-01T00:00:00+00:00")
        tokens.save("hub", token.model_copy(update={"gateway": True}))
        return secret

    def start(self):
        if self._process is None:
            with (self.root / "serve.log").open("ab") as log:
                command = [*self.machine.enter, *HWMCP, "serve", "--lab", self.root]
                self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def await_answer(self):
        def answers():
            assert self._process.poll() is None, (self.root / "serve.log").read_text()
            with contextlib.suppress(OSError):
                return self("ping")

        until(answers, 120)

    def kill(self):
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()

    @contextlib.contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def __call__(self, operation, token=None, /, **params):
        with (
            self._desk.socket() as plain,
            contextlib.closing(http.client.HTTPConnection(self.machine.address)) as link,
        ):
            plain.settimeout(120)
            plain.connect((self.machine.address, PORT))
            link.sock = self._trust.wrap_socket(plain, server_hostname=self.machine.address)
            headers = {"Authorization": f"Bearer {token or self.token}"}
            link.request("POST", f"/api/{operation}", json.dumps(params), headers)
            return json.loads(link.getresponse().read())
