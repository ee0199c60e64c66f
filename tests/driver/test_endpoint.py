import contextlib
import socket
import subprocess
import sys
import threading

import pytest

from hardware_mcp.bridges.opcua.options import OpcUaConnection
from hardware_mcp.bridges.visa.options import VisaConnection
from hardware_mcp.driver import LinkError
from hardware_mcp.driver.address import LinkConnection
from hardware_mcp.driver.endpoint import claim, standard_names
from tests.support.bench import Bench, code
from tests.support.units import UNIT, own_simulator, write_lab

HOLDER = """
import sys
from hardware_mcp.driver.endpoint import claim
with claim(sys.argv[1]):
    with claim(sys.argv[1]):
        pass
    print("held", flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def held_elsewhere(endpoint):
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", HOLDER, endpoint], stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline().strip() == b"held"
        yield
        holder.kill()


def test_an_endpoint_is_held_until_its_last_claim_or_its_process_ends(tmp_path):
    one = f"test:{tmp_path}"
    with (
        held_elsewhere(one),
        pytest.raises(LinkError, match="Another process") as caught,
        claim(f"{one}/other"),
        claim(one),
    ):
        pass
    assert (caught.value.sent, caught.value.lost) == (False, True)
    with claim(one):
        pass


@pytest.fixture
def names(monkeypatch):
    """A name service that knows one host, and must not be asked on the event loop."""
    real = socket.getaddrinfo

    def resolve(host, *rest, **options):
        assert threading.current_thread() is not threading.main_thread()
        return real("127.0.0.1" if host.lower().rstrip(".") == "bath.test" else host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


@pytest.mark.anyio
async def test_a_lab_finds_a_port_taken_that_another_has_by_its_address(tmp_path, names):
    bath = own_simulator("Julabo")
    port = (await bath.start())["port"]
    try:
        with held_elsewhere(f"tcp:127.0.0.1:{port}"):
            connection = {"kind": "tcp", "host": "bath.test", "port": port, "simulated": "external"}
            async with Bench(write_lab(tmp_path, "Julabo", connection)) as bench:
                record = await bench.agent.set(UNIT, "circulating", True)
    finally:
        await bath.stop()
    assert code(record) == ("refused", "device_offline")
    assert "Another process" in record["error"]["message"]
    assert not bath.received


@pytest.mark.anyio
@pytest.mark.parametrize(
    "spellings",
    [
        [
            LinkConnection(host="127.0.0.1", port=4001),
            LinkConnection(host="Bath.test.", port="04001"),
            LinkConnection(host="::ffff:127.0.0.1", port=4001),
            LinkConnection(port="rfc2217://[::1]:4001?timeout=1"),
            VisaConnection(resource="TCPIP0::bath.test::4001::SOCKET"),
        ],
        [
            VisaConnection(resource="TCPIP::127.0.0.1::INSTR"),
            VisaConnection(resource="tcpip1::bath.test::inst0::INSTR"),
            VisaConnection(resource="TCPIP0::bath.test::hislip0::INSTR"),
        ],
        [
            VisaConnection(resource="USB0::0x2A8D::0x0101::MY1::INSTR"),
            VisaConnection(resource="USB::10893::257::MY1::0::INSTR"),
        ],
        [LinkConnection(port="/dev/cu.usbserial-1"), LinkConnection(port="/dev/tty.usbserial-1")],
        [
            OpcUaConnection(url="opc.tcp://127.0.0.1:4840", root="/DeviceSet/A1"),
            OpcUaConnection(url="opc.tcp://BATH.test:4840/", root="DeviceSet/A1/"),
        ],
    ],
)
async def test_however_an_endpoint_is_named_it_is_the_same_and_its_neighbour_is_not(names, spellings):
    first, *others = [await standard_names(each.endpoint()) for each in spellings]
    assert others == [first] * len(others)
    neighbour = "2".join(spellings[0].endpoint().rsplit("1", 1))
    assert not set(await standard_names(neighbour)) & set(first)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"host": "LOCALHOST", "port": 4001}, {"port": "socket://127.0.0.1:4001"}),
        ({"port": "com12"}, {"port": "\\\\.\\COM12"}),
    ],
)
def test_two_spellings_of_a_port_are_one_endpoint(one, other):
    assert LinkConnection(**one).endpoint() == LinkConnection(**other).endpoint()


@pytest.mark.parametrize(
    ("keys", "wrong"),
    [
        ({"kind": "tcp", "host": "h", "port": 1, "baud": 4800, "parity": "even"}, []),
        ({"kind": "tcp", "port": 70000}, ["host", "port"]),
        ({"kind": "serial", "host": "h", "port": 4001}, ["port"]),
        ({"port": "rfc2217://me:secret@h:1"}, ["port"]),
    ],
)
def test_a_connection_names_what_it_lacks(keys, wrong):
    assert [key for key, _ in LinkConnection(**keys).mistakes()] == wrong
