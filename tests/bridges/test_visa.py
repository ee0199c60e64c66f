"""Against PyVISA-sim with QCoDeS's file for the meter, and against the shipped simulator for faults."""

import asyncio
import contextlib
import json
import os
import shutil
import venv
from pathlib import Path

import pytest
import pyvisa
from ruamel.yaml import YAML

from hardware_mcp import catalog
from hardware_mcp.bridges.visa.options import VisaConnection
from hardware_mcp.bridges.visa.session import Session
from hardware_mcp.driver import LinkError
from tests.bridges.howto import lab_from
from tests.driver.rig import Peer
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit
from tests.support.units import UNIT, Foreign, own_simulator, serving, write_lab

pytestmark = pytest.mark.anyio
KIND = "Keysight34465A"
THEIRS = Path(__file__).parents[1] / "interop/.venv-qcodes/qcodes/instrument/sims/Keysight_34465A.yaml"
STATISTICS = "CALC:AVER:AVER?;SDEV?;MIN?;MAX?"


@pytest.fixture
def sim_file(tmp_path):
    """QCoDeS's file, and in PyVISA-sim's own terms what it lacks: errors, completion and statistics."""
    if not THEIRS.exists():
        pytest.skip("QCoDeS's instrument files are missing. Run tests/interop/install-visa.sh.")
    data = YAML(typ="safe").load(THEIRS)
    device = data["devices"]["device 1"]
    queue = {"default": '+0,"No error"', "command_error": '-113,"Undefined header"'}
    device["error"] = {"error_queue": [{"q": q, **queue} for q in ("SYST:ERR?", "SYSTem:ERRor?")]}
    device["delimiter"] = ""
    device["dialogues"] += [{"q": q} for q in ("INIT", "ABORt", "*OPC", "CALC:AVER:STAT ON")]
    device["dialogues"] += [{"q": q} for q in ("VOLT:DC:NULL:STAT OFF", "CALC:SCAL:STAT OFF")]
    device["dialogues"] += [{"q": "*OPC?", "r": "1"}, {"q": STATISTICS, "r": "10;0.5;9;11"}]
    device["properties"]["esr"] = {
        "default": 0,
        "getter": {"q": "*ESR?", "r": "{}"},
        "setter": {"q": "ESR {}"},
    }
    file = tmp_path / "meter.yaml"
    file.write_text(json.dumps(data), encoding="utf-8")
    return file


class Theirs:
    """PyVISA-sim's device, outside the worker, so that a test can reach it and cut its link."""

    def __init__(self, file):
        from pyvisa_sim.parser import get_devices

        devices = get_devices(str(file), False)
        self.device = devices[devices.list_resources()[0]]

    def handle(self, line):
        self.device.write(line.encode() + b"\n")
        return b"".join(iter(lambda: self.device.read()[0], b"")).decode().strip() or None


def quick_type(root, *edits):
    """A copy of the shipped type that is less patient."""
    folder = shutil.copytree(catalog.load_type(KIND).source, root / "HardwareType" / KIND)
    for old, new in [("visa:\n", "visa:\n  timeout_ms: 1000\n"), *edits]:
        edit(folder / "protocol.yaml", old, new)
    return root


async def test_the_how_to_works_on_a_gpib_resource(tmp_path, sim_file):
    root = lab_from("visa", tmp_path / "lab")
    edit(
        root / "HardwareInstance/dmm-01/connection.yaml", "resource:", f"library: '{sim_file}@sim'\nresource:"
    )
    edit(root / "HardwareType/Voltmeter/safety.yaml", "[0.1,", "[5, 0.1,")
    async with Bench(root) as bench:
        assert code(await bench.agent.set("dmm-01", "range_v", "100 mV")) == "succeeded"
        assert await bench.agent.get("dmm-01", "range_v") == 0.1
        record = await bench.agent.invoke("dmm-01", "measure")
        assert (record["result"], record["confirmed_by"]) == ({"voltage_v": 10}, "signal")
        record = await bench.agent.set("dmm-01", "range_v", 5)
        assert (code(record), record["result"]["device_codes"]) == (("failed", "device_fault"), ["-113"])
        assert (await bench.agent("stop", device="dmm-01"))["devices"][0]["confirmed"]


async def test_the_shipped_type_works_waits_stops_and_reconnects_on_their_meter(tmp_path, sim_file):
    meter = Foreign(Theirs(sim_file))
    async with serving(tmp_path / "lab", KIND, meter, speed=1, serial="1000") as bench:
        for name, value in {"range_v": 100, "autorange": True, "nplc": 0.2}.items():
            assert code(await bench.agent.set(UNIT, name, value)) == "succeeded"

        async def start():
            meter.theirs.handle("ESR 0")
            meter.received.clear()
            record = await bench.agent.invoke(UNIT, "measure_voltage", {"samples": 7}, wait_s=0)
            await eventually(lambda: meter.received.count("*OPC") > 1)
            return record["action_id"]

        running = await start()
        assert await bench.agent.get(UNIT, "nplc") == 0.2
        assert STATISTICS not in meter.received
        meter.theirs.handle("ESR 33")
        assert (await bench.agent("wait", action_id=running))["result"]["mean_v"] == 10
        assert meter.theirs.handle("SAMPle:COUNt?") == "7"

        running = await start()
        assert (await bench.agent("stop", device=UNIT))["devices"][0]["confirmed"]
        assert (await bench.agent("wait", action_id=running))["status"] == "cancelled"
        assert "ABORt" in meter.received
        await bench.operator("reset", device=UNIT)

        running = await start()
        meter.disconnect()
        assert (await bench.agent("wait", action_id=running))["status"] == "unknown"
        assert await bench.agent.get(UNIT, "range_v") == 100
        assert meter.received.count("INIT") == 1


async def test_replies_that_are_late_lost_stray_or_no_number_are_no_readings(tmp_path):
    meter = own_simulator(KIND, errors=['-410,"Query INTERRUPTED"'], nplc=0.2)
    async with serving(quick_type(tmp_path), KIND, meter, speed=1) as bench:
        assert (
            code(await bench.agent.set(UNIT, "range_v", 100)) == "succeeded"
        )  # The old error is not its own.
        meter.delay_reply(1.3, to="SENSe:VOLTage:DC:RANGe?")
        readings = (await bench.agent("get", device=UNIT, names=["range_v", "nplc"]))["readings"]
        assert (readings["range_v"]["value"], readings["nplc"]["value"]) == (None, 0.2)

        meter.say("READY")
        readings = (await bench.agent("get", device=UNIT, names=["range_v", "nplc"]))["readings"]
        assert (readings["range_v"]["value"], readings["nplc"]["value"]) == (100, 0.2)

        meter.change(nplc=9.91e37)
        assert await bench.agent.get(UNIT, "nplc") is None

        meter.drop_reply(to="*OPC?")
        assert (await bench.agent.invoke(UNIT, "restore_defaults", wait_s=30))["status"] == "unknown"
        assert meter.received.count("*RST") == 1


@pytest.mark.parametrize(("size", "fits"), [(4095, True), (4096, False)])
async def test_a_socket_sends_at_once_and_a_reply_stays_below_4096_bytes(size, fits):
    async with Peer({"LONG?": b"\n".rjust(size, b"x")}, b"\n") as peer:
        options = {"address": f"TCPIP::127.0.0.1::{peer.port}::SOCKET", "question": "ID?"}
        options |= {"terminator": "\n", "reply_terminator": "\n", "timeout_ms": 30_000}
        session = await asyncio.to_thread(Session, VisaConnection(library="@py"), options)
        with contextlib.closing(session), contextlib.nullcontext() if fits else pytest.raises(LinkError):
            assert session._visa.get_visa_attribute(pyvisa.constants.VI_ATTR_TCPIP_NODELAY)
            assert await asyncio.to_thread(session.ask, "LONG?") == "x" * (size - 1)


async def test_a_stop_gets_past_a_pending_opc_query(tmp_path):
    meter = own_simulator(KIND, speed=1)
    root = quick_type(tmp_path, ("opc: poll", "timeout_ms: 100000"))
    async with serving(root, KIND, meter, speed=1) as bench:
        record = await bench.agent.invoke(UNIT, "measure_voltage", {"samples": 5000}, wait_s=0)
        await eventually(lambda: "*OPC?" in meter.received)
        assert (await bench.agent("stop", device=UNIT))["devices"][0]["confirmed"]
        assert not meter.measuring
        assert (await bench.agent("wait", action_id=record["action_id"]))["status"] == "cancelled"
        assert await bench.agent.get(UNIT, "nplc") == 10


async def test_a_rejected_halt_is_not_confirmed_and_a_dead_link_sends_nothing(tmp_path):
    meter = own_simulator(KIND, rejects="ABOR")
    async with serving(quick_type(tmp_path), KIND, meter, speed=1) as bench:
        assert await bench.agent.get(UNIT, "nplc") == 10
        report = (await bench.agent("stop", device=UNIT))["devices"][0]
        assert (report["confirmed"], "-221" in report["message"]) == (False, True)
        meter.change(rejects="")
        await bench.operator("reset", device=UNIT)
        meter.unplug()
        assert code(await bench.agent.invoke(UNIT, "restore_defaults")) == ("refused", "device_offline")
        meter.plug_in()
        await eventually(lambda: bench.kernel.devices.real(UNIT).connection.driver)
        assert "*RST" not in meter.received


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="It needs a pseudo-terminal.")
async def test_a_serial_resource_is_opened_and_its_unit_checked(tmp_path):
    ours, theirs = os.openpty()
    meter, loop = own_simulator(KIND), asyncio.get_running_loop()

    def serve():
        for reply in filter(None, map(meter.handle, os.read(ours, 4096).decode().splitlines())):
            os.write(ours, reply.encode() + b"\r\n")

    loop.add_reader(ours, serve)
    connection = {"resource": f"ASRL{os.ttyname(theirs)}::INSTR", "library": "@py", "baud": 19200}
    try:
        async with Bench(write_lab(tmp_path, KIND, connection, speed=1, serial="MY1")) as bench:
            answer = await bench.agent("get", device=UNIT)
            assert "instance.md names 'MY1'" in answer["error"]["message"].replace('"', "'")
            meter.serial = "MY1"
            await eventually(lambda: bench.kernel.devices.real(UNIT).connection.driver)
            assert code(await bench.agent.set(UNIT, "nplc", 1)) == "succeeded"
    finally:
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("discovery:", "x-discovery:", "needs a `discovery`"),
        ("COUNt {samples:d}", "COUNt 1", "leaves out samples"),
        ("NPLC {value}", "NPLC {value:.1f}", "would round"),
        ('"*RST"', '"*TST?"', "Nothing would read"),
        ('"*RST"', '"*RST\\n*CLS"', "line break"),
        ("opc: poll", "until: autorange", "before `until`"),
        ('NPLC?"}', 'NPLC?", expect: "{}"}', "needs {value}"),
    ],
)
def test_check_finds(tmp_path, old, new, words):
    [mistake] = catalog.check(write_lab(quick_type(tmp_path, (old, new)), KIND, {"resource": "DMM"}, speed=1))
    assert words in mistake.message


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"resource": "TCPIP0::localhost::5025::SOCKET"}, {"host": "127.0.0.1", "port": 5025}),
        ({"resource": "ASRL3::INSTR"}, {"port": "com3"}),
        ({"resource": "gpib::10"}, {"resource": "GPIB0::10::INSTR"}),
        ({"resource": "TCPIP::meter::INSTR"}, {"resource": "TCPIP0::meter::inst0::INSTR"}),
    ],
)
def test_two_spellings_of_a_resource_take_the_same_lock(one, other):
    assert VisaConnection(**one).endpoint() == VisaConnection(**other).endpoint()


async def test_a_missing_extra_is_named(tmp_path):
    venv.create(tmp_path / "bare")
    python = shutil.which("python", path=tmp_path / "bare" / ("Scripts" if os.name == "nt" else "bin"))
    connection = {"resource": "DMM", "interpreter": python}
    async with Bench(write_lab(tmp_path / "lab", KIND, connection, speed=1)) as bench:
        assert "extra [visa]" in (await bench.agent("get", device=UNIT))["error"]["message"]
