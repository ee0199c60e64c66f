import asyncio
import contextlib
import ctypes.util
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from pymodbus import FramerType
from pymodbus.framer import FramerRTU
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from hardware_mcp.bridges.modbus.bus import Bus
from hardware_mcp.bridges.modbus.options import ModbusConnection, ModbusOptions, Point
from hardware_mcp.bridges.modbus.values import decode, encode
from hardware_mcp.catalog import check
from tests.bridges.howto import conformance_of, lab_from
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
OVEN = "oven-01"
PROTOCOL = "HardwareType/Oven/protocol.yaml"
either_framing = pytest.mark.parametrize("framing", ["tcp", "rtu"])


def oven_lab(root, port, framing="tcp"):
    lab = lab_from("modbus", root)
    edit(
        lab / "HardwareInstance" / OVEN / "connection.yaml",
        "unit: 1",
        f"unit: 1\nport: {port}\nframing: {framing}",
    )
    return lab


class Ovens:
    """pymodbus's server, with two units. A bake goes on until its coil is cleared."""

    def __init__(self, framing):
        self.framer = FramerType.RTU if framing == "rtu" else FramerType.SOCKET
        self.writes, self.polls = [], 0
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    async def start(self):
        def unit(number):
            bits = [[SimData(0, values=False, datatype=DataType.BITS)] for _ in range(2)]
            holding = [SimData(10, count=4, values=0, datatype=DataType.REGISTERS)]
            return SimDevice(
                number, (*bits, holding, [SimData(0, values=-125 * number, datatype=DataType.INT16)])
            )

        def trace(sending, pdu):
            self.polls += sending and pdu.function_code == 1
            if not sending and pdu.function_code > 4:
                self.writes.append((pdu.address, list(pdu.registers or pdu.bits)))
            return pdu

        address = ("127.0.0.1", self.port)
        self.server = ModbusTcpServer(
            [unit(1), unit(2)], framer=self.framer, address=address, trace_pdu=trace
        )
        await self.server.serve_forever(background=True)

    async def finish_bake(self):
        self.polls = 0
        await eventually(lambda: self.polls >= 2)
        await self.server.async_setValues(1, 5, 0, [False])


@contextlib.asynccontextmanager
async def ovens(framing="tcp"):
    made = Ovens(framing)
    await made.start()
    try:
        yield made
    finally:
        await made.server.shutdown()


@either_framing
async def test_it_reads_writes_runs_is_stopped_and_loses_its_link(tmp_path, framing):
    async with ovens(framing) as peer, Bench(oven_lab(tmp_path, peer.port, framing)) as bench:
        agent = bench.agent
        assert await agent.get(OVEN, "temperature_c") == -12.5
        assert code(await agent.set(OVEN, "setpoint_c", 180.1)) == "succeeded"
        assert peer.writes == [(10, list(struct.unpack(">HH", struct.pack(">f", 180.1))))]

        async def bake(action_id):
            count = len(peer.writes)
            await agent.invoke(OVEN, "bake", {"time_s": "20 h"}, action_id=action_id, wait_s=0)
            await eventually(lambda: len(peer.writes) == count + 2)
            await agent("wait", device=OVEN, until="baking")

        await bake("whole")
        assert peer.writes[1:] == [(12, [1, 6464]), (0, [True])]
        await peer.finish_bake()
        assert (await agent("wait", action_id="whole"))["confirmed_by"] == "signal"

        await bake("stopped")
        assert (await agent("stop"))["confirmed"]
        assert (await agent("wait", action_id="stopped"))["status"] == "cancelled"
        await bench.operator("reset")

        await bake("lost")
        await peer.server.shutdown()
        assert (await agent("wait", action_id="lost"))["status"] == "unknown"
        await bench.operator("resolve", action_id="lost", outcome="partial")
        assert code(await agent.set(OVEN, "setpoint_c", 50)) == ("refused", "device_offline")
        await peer.start()
        assert code(await agent.set(OVEN, "setpoint_c", 50)) == "succeeded"
        assert peer.writes.count((0, [True])) == 3


@either_framing
async def test_units_share_a_bus(tmp_path, framing):
    async with ovens(framing) as peer:
        lab = oven_lab(tmp_path, peer.port, framing)
        second = shutil.copytree(lab / "HardwareInstance" / OVEN, lab / "HardwareInstance/oven-02")
        edit(second / "connection.yaml", "unit: 1", "unit: 2")
        edit(second / "connection.yaml", "127.0.0.1", "127.1")
        async with Bench(lab) as bench:
            reads = (bench.caller(f"a{n}").get(f"oven-0{n % 2 + 1}", "temperature_c") for n in range(20))
            assert await asyncio.gather(*reads) == [-12.5, -25.0] * 10
            assert len(peer.server.active_connections) == 1


async def test_a_register_that_the_unit_lacks_is_named_on_connection(tmp_path):
    async with ovens() as peer:
        lab = oven_lab(tmp_path, peer.port)
        edit(lab / PROTOCOL, "address: 12", "address: 40013")
        async with Bench(lab) as bench:
            record = await bench.agent.set(OVEN, "setpoint_c", 50)
    assert code(record) == ("refused", "device_offline")
    assert "bake (holding 40013)" in record["error"]["message"]
    assert peer.writes == []


@pytest.mark.skipif(not ctypes.util.find_library("modbus"), reason="libmodbus is not installed")
@either_framing
async def test_against_libmodbus(tmp_path, framing):
    with contextlib.ExitStack() as stack:
        ends = os.openpty() if framing == "rtu" else ()
        for end in ends:
            stack.callback(os.close, end)
        argv = [sys.executable, Path(__file__).with_name("libmodbus_server.py"), framing, *map(str, ends[:1])]
        server = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.PIPE, pass_fds=ends[:1]))
        stack.callback(server.kill)
        lab = oven_lab(tmp_path, int(server.stdout.readline()))
        if ends:
            (lab / "HardwareInstance" / OVEN / "connection.yaml").write_text(f"port: {os.ttyname(ends[1])}\n")
        async with Bench(lab) as bench:
            agent = bench.agent
            assert code(await agent.set(OVEN, "setpoint_c", 37.3)) == "succeeded"
            for action_id, ending in (("a", "cancelled"), ("b", "unknown")):
                await agent.invoke(OVEN, "bake", {"time_s": 5}, action_id=action_id, wait_s=0)
                assert (await agent("wait", device=OVEN, until="baking"))["met"]
                await agent("cancel", action_id=action_id) if ending == "cancelled" else server.kill()
                assert (await agent("wait", action_id=action_id))["status"] == ending


@contextlib.asynccontextmanager
async def laggy(framing, late, unit=1):
    """Answers each register with its own address. The reply to `late[0]` comes only with the next."""
    received = []

    async def serve(reader, writer):
        held = []
        with contextlib.suppress(asyncio.IncompleteReadError, OSError), contextlib.closing(writer):
            while True:
                frame = await reader.readexactly(8 if framing == "rtu" else 12)
                function, address, count = struct.unpack(
                    ">BHH", frame[1:6] if framing == "rtu" else frame[7:]
                )
                received.append((function, address))
                data = b"\0" if function < 3 else struct.pack(">H", address) * count
                pdu = (
                    bytes([unit, function, len(data)]) + data
                    if function < 5
                    else frame[-6:]
                    if framing == "tcp"
                    else frame[:6]
                )
                crc = FramerRTU.compute_CRC(pdu).to_bytes(2, "big")
                held.append(pdu + crc if framing == "rtu" else frame[:4] + struct.pack(">H", len(pdu)) + pdu)
                if late and late[0] == (function, address):
                    late.pop(0)
                else:
                    writer.write(b"".join(held))
                    held.clear()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1], received


@either_framing
async def test_a_late_reply_never_passes_for_that_of_another_range(tmp_path, framing):
    late = []
    async with laggy(framing, late) as (port, received):
        lab = oven_lab(tmp_path, port, framing)
        edit(lab / PROTOCOL, "table: input, address: 0, type: int16, scale: 0.1", "address: 7")
        edit(lab / PROTOCOL, "address: 10, type: float32", "address: 10, scale: 0.1")
        edit(lab / PROTOCOL, "  get:", "  timeout_ms: 500\n  get:")
        async with Bench(lab) as bench:
            late.append((3, 7))
            assert code(await bench.agent("get", device=OVEN, names=["temperature_c"])) == (
                "refused",
                "device_offline",
            )
            assert await bench.agent.get(OVEN, "setpoint_c") == 1.0
            assert await bench.agent.get(OVEN, "temperature_c") == 7
            late.append((6, 10))
            assert (await bench.agent.set(OVEN, "setpoint_c", 30))["status"] == "unknown"
            assert received.count((6, 10)) == 1


async def test_a_halt_reaches_an_rtu_unit_whose_replies_are_lost(tmp_path):
    late = []
    async with laggy("rtu", late) as (port, received):
        lab = oven_lab(tmp_path, port, "rtu")
        edit(lab / PROTOCOL, "  get:", "  timeout_ms: 500\n  get:")
        async with Bench(lab) as bench:
            assert await bench.agent.get(OVEN, "baking") is False
            late += [(4, 0), (5, 0), (2, 0)]
            await bench.agent("get", device=OVEN, names=["temperature_c"])
            received.clear()
            assert not (await bench.agent("stop"))["confirmed"]
            assert received[0] == (5, 0)


@contextlib.asynccontextmanager
async def echoing(held, piece):
    """An adapter that hands back each frame, before a unit that takes no register's value above 1,000."""

    async def serve(reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError, OSError), contextlib.closing(writer):
            while True:
                frame = await reader.readexactly(8)
                function, address, value = struct.unpack(">BHH", frame[1:6])
                if function < 3:
                    pdu = bytes([1, function, 1, 0])
                elif function < 5:
                    pdu = bytes([1, function, 2 * value]) + struct.pack(">H", held.get(address, 0)) * value
                elif function == 5 or value > 1000:
                    pdu = bytes([1, function | 0x80, 3])
                else:
                    held[address], pdu = value, frame[:6]
                wire = frame + pdu + FramerRTU.compute_CRC(pdu).to_bytes(2, "big")
                for at in range(0, len(wire), piece):
                    writer.write(wire[at : at + piece])
                    for _ in range(3):
                        await asyncio.sleep(0)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


@pytest.mark.parametrize("piece", [1, 8, 100])
async def test_an_adapters_echo_is_no_acknowledgement(tmp_path, piece):
    held = {}
    async with echoing(held, piece) as port:
        lab = oven_lab(tmp_path, port, "rtu")
        edit(lab / PROTOCOL, "address: 10, type: float32", "address: 10, scale: 0.1")
        async with Bench(lab) as bench:
            assert code(await bench.agent.set(OVEN, "setpoint_c", 50)) == "succeeded"
            record = await bench.agent.set(OVEN, "setpoint_c", 200)
            assert (record["status"], record["result"], held) == (
                "failed",
                {"device_codes": ["3"]},
                {10: 500},
            )
            assert not (await bench.agent("stop"))["confirmed"]


@pytest.mark.parametrize("urgent", [False, True])
async def test_an_echo_is_known_also_where_the_first_request_is_a_write(urgent):
    async with echoing({}, 8) as port:
        bus = await Bus.join(ModbusConnection(host="127.0.0.1", port=port, framing="rtu"), print)
        try:
            assert await bus.ask(1, struct.pack(">BHH", 6, 10, 2000), 30, urgent=urgent) == b"\x86\x03"
        finally:
            bus.leave(print)


async def test_it_conforms(tmp_path):
    async with ovens() as peer:
        assert await conformance_of(oven_lab(tmp_path, peer.port)) == []
    assert peer.writes == [(0, [False])]


async def test_unit_0_is_reached_over_tcp(tmp_path):
    async with laggy("tcp", [], unit=0) as (port, _):
        edit(oven_lab(tmp_path, port) / "HardwareInstance" / OVEN / "connection.yaml", "unit: 1", "unit: 0")
        async with Bench(tmp_path) as bench:
            assert await bench.agent.get(OVEN, "baking") is False


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="It needs a pseudo-terminal.")
async def test_an_adapter_that_is_unplugged_with_its_link_is_lost_and_found_again(tmp_path):
    by_id, lost = tmp_path / "usb-adapter", []
    for count in (1, 2):
        ours, theirs = os.openpty()
        by_id.symlink_to(os.ttyname(theirs))
        os.close(theirs)
        bus = await Bus.join(ModbusConnection(port=str(by_id)), lost.append)
        by_id.unlink()
        os.close(ours)
        await eventually(lambda count=count: len(lost) == count)
        bus.leave(lost.append)


@pytest.mark.parametrize(
    ("point", "value", "wire"),
    [
        ({"type": "int16", "scale": 0.1}, -0.3, "fffd"),
        ({"scale": 0.5, "offset": -40}, 25.5, "0083"),
        ({"type": "uint32"}, 0x12345678, "12345678"),
        ({"type": "uint32", "word_order": "little"}, 0x12345678, "56781234"),
        ({"type": "uint32", "byte_order": "little"}, 0x12345678, "34127856"),
        ({"type": "int32", "byte_order": "little", "word_order": "little"}, -2, "feffffff"),
        ({"type": "float32", "word_order": "little"}, 0.1, "cccd3dcc"),
        ({"type": "float32"}, 8.507059e37, "7e800000"),
        ({"type": "float32"}, 16777216, "4b800000"),
        ({}, 65535, "ffff"),
        ({"type": "text", "length": 2}, "SN1", "534e3100"),
        ({"map": {1: "slow", 2: "fast"}}, "fast", "0002"),
        ({}, 65536, None),
        ({}, -1, None),
        ({"type": "int16"}, 32768, None),
        ({"scale": 0.1}, 0.25, None),
        ({"type": "float32"}, 1e39, None),
        ({"type": "float32"}, 16777217, None),
        ({"type": "text", "length": 1}, "SN1", None),
        ({"map": {32767: None}}, 32767, None),
    ],
)
def test_a_value_is_written_exactly_or_not_at_all(point, value, wire):
    point, options = Point(address=0, **point), ModbusOptions()
    assert encode(point, value, options) == (wire and bytes.fromhex(wire))
    if wire:
        assert decode(point, bytes.fromhex(wire), options) == value


def test_a_broken_sensors_value_is_no_reading():
    assert (
        decode(Point(address=0, type="float32", scale=0.1), struct.pack(">f", 9.9e37), ModbusOptions())
        is None
    )
    assert decode(Point(address=0, map={32767: None}), b"\x7f\xff", ModbusOptions()) is None
    assert decode(Point(address=0, type="float32"), b"\x7f\xc0\0\0", ModbusOptions()) is None


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("type: uint32, value", "type: uint16, value", "86400.0 does not fit"),
        (
            "set:\n    setpoint_c: {address: 10, type: float32}",
            "set:\n    setpoint_c: {address: 10}",
            "20.1 does not fit",
        ),
        ("value: args.time_s", "value: 5", "leaves out time_s"),
        (
            "{table: coil, address: 0, value: false}",
            "{table: discrete, address: 0, value: false}",
            "only be read",
        ),
    ],
)
def test_check_finds_what_could_not_be_written(tmp_path, old, new, words):
    edit(oven_lab(tmp_path, 502) / PROTOCOL, old, new)
    (mistake,) = check(tmp_path)
    assert (mistake.file, words in mistake.message) == (PROTOCOL, True)
