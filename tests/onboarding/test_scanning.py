import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import serialx

from hardware_mcp import catalog
from hardware_mcp.catalog import loader
from hardware_mcp.cli.app import main
from hardware_mcp.cli.command import Call
from hardware_mcp.onboarding import installer
from hardware_mcp.onboarding.scan import discovery, probe
from tests.bridges.howto import lab_from
from tests.support.labs import edit
from tests.support.namespace import loopback_namespace
from tests.support.units import own_simulator

pytestmark = pytest.mark.anyio


@pytest.fixture
def ports(monkeypatch):
    """Stands in for the operating system's list, so that no test meets a real port."""
    listed = []
    monkeypatch.setattr(serialx, "list_serial_ports", lambda: listed)
    return listed


@pytest.fixture(scope="module", autouse=True)
def shipped_types_are_read_once():
    shipped, load = {each.source: each for each in catalog.list_types()}, loader.load_type
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loader, "load_type", lambda folder, *more: shipped.get(folder) or load(folder, *more))
        yield


def port(device, number=None, vid=0x0483, pid=0x5740):
    return SimpleNamespace(
        device=device, vid=vid, pid=pid, serial_number=number, manufacturer="ACME", product="Bath"
    )


@pytest.fixture
def scan(tmp_path, capsys, ports):
    (tmp_path / "lab.yaml").write_text("name: Test\n", encoding="utf-8")

    async def run(*words):
        await asyncio.to_thread(main, ["scan", *map(str, words), "--lab", str(tmp_path), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
async def meter():
    simulator = own_simulator("Keysight34465A")
    simulator.serial = "007"
    simulator.address = "{host}:{port}".format(**await simulator.start())
    yield simulator
    await simulator.stop()


def own_type(root, name, discovery):
    folder = installer.new(root, name)
    edit(folder / "protocol.yaml", "discovery: {", f"discovery: {{{discovery}, ")
    edit(folder / "type.md", "verified: draft", "verified: simulator")


async def test_ports_are_matched_by_usb_ids_and_added_by_serial_number_unopened(tmp_path, scan, ports, meter):
    own_type(tmp_path, "Bath", 'usb: ["0483:5740"]')
    edit(tmp_path / "HardwareType/Bath/protocol.yaml", "kind: tcp, ", "")
    ports += [
        port(f"socket://{meter.address}", "FT4ZQ2XA"),
        port("COM8", "TWIN", vid=1),
        port("COM9", "twin", vid=1),
    ]
    found = (await scan())["found"]
    assert [(each["types"], each["usb_serial"]) for each in found] == [
        (["Bath"], "FT4ZQ2XA"),
        ([], None),
        ([], None),
    ]
    assert not (tmp_path / "HardwareInstance").exists()

    assert (await scan("--add"))["added"] == ["bath-01"]
    shown = lab_from("scan", tmp_path / ".shown") / "HardwareInstance/bath-01/connection.yaml"
    assert (tmp_path / "HardwareInstance/bath-01/connection.yaml").read_bytes() == shown.read_bytes()
    again = await scan(f"socket://{meter.address}", "--probe", "--add")
    assert (again["added"], again["found"][0]["device"]) == ([], "bath-01")
    assert not meter.received


async def test_a_probe_finds_the_type_and_serial_number(tmp_path, scan, meter):
    assert (await scan(meter.address))["found"][0]["types"] == []
    assert not meter.received
    wrong = await scan(meter.address, "--probe", "--type", "Julabo", "--add")
    assert (wrong["added"], wrong["found"][0]["note"]) == ([], "It answered no question.")
    assert list(meter.received) == ["VERSION"]

    own_type(tmp_path, "Aardvark", "usb: []")  # Its question is put first, in vain.
    assert (await scan(meter.address, "--probe", "--add"))["added"] == ["keysight34465a-01"]
    device = catalog.load_lab(tmp_path).devices["keysight34465a-01"]
    assert (device.card.serial, device.connection.endpoint()) == ("007", f"tcp:{meter.address}")


async def test_a_draft_is_never_asked_for_and_an_error_reply_names_no_type(tmp_path, scan, monkeypatch):
    monkeypatch.setattr(probe, "TIMEOUT_S", 0.2)  # Each question waits this long, and one answer will do.
    installer.new(tmp_path, "Aardvark")
    heard = []

    async def complain(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(100):
                heard.append(data.strip())
                writer.write(b"ERR 1\r\n")

    async with await asyncio.start_server(complain, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        answer = await scan(address, "--probe", "--add")
        assert (answer["added"], answer["found"][0]["note"]) == ([], "No type knows its answer.")
        assert "is a draft" in (await scan(address, "--probe", "--type", "Aardvark"))["error"]["message"]
    assert (b"*IDN?" in heard, b"ID?" in heard) == (True, False)


@pytest.mark.parametrize(
    ("page", "kind", "address", "other"),
    [
        ("sila2", "Shaker", "127.0.0.1:1", "COM3"),
        ("opcua", "Cycler", "opc.tcp://127.0.0.1:1", "127.0.0.1:1"),
        ("modbus", "Oven", "127.0.0.1:1", "opc.tcp://127.0.0.1:1"),
    ],
)
async def test_a_named_address_is_added_as_a_named_type_that_it_can_be(
    tmp_path, scan, page, kind, address, other
):
    shutil.rmtree(lab_from(page, tmp_path) / "HardwareInstance")
    for added in ([f"{kind.lower()}-01"], []):
        answer = await scan(address, other, "--type", kind, "--add")
        assert (answer["added"], "not reached by" in answer["found"][1]["note"]) == (added, True)
    assert catalog.check(tmp_path) == []


async def test_a_person_at_a_terminal_is_asked(tmp_path, monkeypatch, capsys, ports):
    answers = iter([False, True])
    monkeypatch.setattr(Call, "at_terminal", True)
    monkeypatch.setattr(Call, "confirm", lambda self, question: next(answers))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HWMCP_LAB", raising=False)
    assert main(["scan", "COM3", "COM4", "--type", "Julabo"]) == 0
    assert [each.connection.port for each in catalog.load_lab(tmp_path).devices.values()] == ["COM4"]
    assert "Added julabo-01" in capsys.readouterr().out


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1"])
async def test_what_another_process_holds_is_not_opened(scan, meter, host):
    hold = """
import sys
from hardware_mcp.driver.endpoint import claim
with claim(sys.argv[1]):
    print(flush=True)
    input()
"""
    command = [sys.executable, "-c", hold, f"tcp:{meter.address}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        answer = await scan(
            meter.address.replace("127.0.0.1", host), "--probe", "--type", "Keysight34465A", "--add"
        )
        other.communicate(b"\n")
    assert (answer["found"][0]["in_use"], answer["added"], list(meter.received)) == (True, [], [])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows other programs' open files.")
async def test_a_serial_port_that_any_program_has_open_is_not_opened(scan):
    ours, theirs = os.openpty()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=theirs):
        [found] = (await scan(os.ttyname(theirs), "--probe", "--type", "Keysight34465A"))["found"]
    assert (found["in_use"], found["probed"]) == (True, False)
    [found] = (await scan(os.ttyname(theirs), "--probe", "--type", "Keysight34465A"))["found"]
    assert (found["in_use"], os.read(ours, 100)) == (False, b"*IDN?\n")
    os.close(ours)
    os.close(theirs)


async def test_bad_input_is_named(tmp_path, scan):
    assert "is not an address" in (await scan("meter.example"))["error"]["message"]
    assert "Cannot open" in (await scan(tmp_path / "no-port", "--probe"))["found"][0]["note"]
    (tmp_path / "lab.yaml").write_text("nmae: Test\n", encoding="utf-8")
    assert (await scan())["found"] == []
    assert (await scan("--probe"))["status"] == "refused"


async def test_visa_resources_are_listed_and_probed(tmp_path, scan):
    meter = {
        "eom": {"USB INSTR": {"q": "\n", "r": "\n"}},
        "dialogues": [{"q": "*IDN?", "r": "Keysight,34465A,MY5,1"}],
    }
    names = ["USB0::0x2A8D::0x0101::MY5::INSTR", "TCPIP::127.0.0.1::INSTR", "ASRL1::INSTR"]
    data = {"spec": "1.0", "devices": {"m": meter}, "resources": {name: {"device": "m"} for name in names}}
    (file := tmp_path / ".meter.yaml").write_text(json.dumps(data), encoding="utf-8")
    [found] = (await scan("--visa", "--visa-library", f"{file}@sim", "--probe", "--add"))["found"]
    assert (found["usb"], found["serial"], found["device"]) == ("2a8d:0101", "MY5", "keysight34465a-01")
    assert catalog.check(tmp_path) == []


def test_pyvisa_py_is_not_let_broadcast(monkeypatch):
    from pyvisa_py.sessions import Session

    asked = []
    for (interface, _), session in Session.iter_valid_session_classes():
        monkeypatch.setattr(session, "list_resources", lambda name=interface.name: asked.append(name) or [])
    discovery.visa_resources("@py", network=False)
    assert set(asked) <= {"usb", "gpib"}
    discovery.visa_resources("@py", network=True)
    assert "tcpip" in asked


ANNOUNCE = """
import os, sys
from sila2.server import SilaServer
from zeroconf import ServiceInfo, Zeroconf
SilaServer("Big Oven", "Oven", "An oven.", "1.0", "https://example.org").start_insecure("127.0.0.1", 50052)
kind = "_opcua-tcp._tcp.local."
info = ServiceInfo(kind, f"Shaker.{kind}", 4840, properties={"path": "/lads"}, parsed_addresses=["127.0.0.1"])
Zeroconf(interfaces=["127.0.0.1"]).register_service(info, cooperating_responders=True)
print(flush=True)
sys.stdin.read()
os._exit(0)
"""


def test_servers_are_found_by_mdns(tmp_path):
    folder = tmp_path / "HardwareType" / "Oven"
    folder.mkdir(parents=True)
    (folder / "type.md").write_text("---\nname: Oven\nclass: oven\n---\n", encoding="utf-8")
    (folder / "protocol.yaml").write_text("driver: sila2\ndiscovery: {mdns: big oven}\n", encoding="utf-8")
    for name in ("capabilities.yaml", "safety.yaml"):
        (folder / name).write_text("format: 1\n", encoding="utf-8")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        loopback_namespace() as enter,
        subprocess.Popen([*enter, sys.executable, "-c", ANNOUNCE], **pipes) as servers,
    ):
        servers.stdout.readline()
        words = ["-m", "hardware_mcp", "scan", "--network", "--add", "--json", "--lab", tmp_path]
        found = json.loads(subprocess.run([*enter, sys.executable, *words], check=True, **pipes).stdout)[
            "found"
        ]
    assert {each["address"]: each["device"] for each in found if each["driver"]} == {
        "opc.tcp://127.0.0.1:4840/lads": None,
        "127.0.0.1:50052": "oven-01",
    }
    assert catalog.load_lab(tmp_path).devices["oven-01"].connection.host == "127.0.0.1"
