"""What both heaters share, and the HeaterShaker against Opentrons' own emulator."""

import subprocess

import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.units import UNIT, own_simulator, serving, vendor_python, write_lab

pytestmark = pytest.mark.anyio
PLAN = {"setpoint_c": 37, "heater_on": True, "speed_rpm": 400, "mixing_on": True}
EMULATOR = """
import asyncio
from opentrons.hardware_control.emulation import connection_handler, heater_shaker, parser, settings

async def serve():
    unit = heater_shaker.HeaterShakerEmulator(parser.Parser(), settings.Settings().heatershaker)
    server = await asyncio.start_server(connection_handler.ConnectionHandler(unit), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

asyncio.run(serve())
"""


async def carry_out(bench, plan):
    for name, value in plan.items():
        assert code(await bench.agent.set(UNIT, name, value)) == "succeeded", name


@pytest.mark.parametrize(("room_c", "settles_c"), [(22.0, 37), (10.0, 35.2)], ids=["usual room", "cold room"])
@pytest.mark.parametrize(("kind", "slot"), [("IkaHotplate", "top"), ("HeaterShaker", "nest")])
async def test_one_plan_warms_a_vial_on_either_make(tmp_path, kind, slot, room_c, settles_c):
    heater = own_simulator(kind, speed=10_000, room_c=room_c)
    water = [{"well": "A1", "substance": "water", "volume_ul": 500}]
    vial = heater.world.put("V1", "vial", slot=f"{UNIT}/{slot}", wells=water)
    async with serving(tmp_path, kind, heater) as bench:
        await carry_out(bench, PLAN)
        settled = f"temperature_c > {settles_c - 0.05} && temperature_c < {settles_c + 0.05}"
        assert (await bench.agent("wait", device=UNIT, until=settled, stable_s=10))["met"]
        await eventually(lambda: abs(vial.well("A1").temperature_c - settles_c) < 0.1)
        await carry_out(bench, {"mixing_on": False, "heater_on": False})


@pytest.fixture
def emulator_port(tmp_path):
    python, env = vendor_python(tmp_path / "settings")
    with subprocess.Popen([python, "-c", EMULATOR], env=env, stdout=subprocess.PIPE) as emulator:
        try:
            yield int(emulator.stdout.readline())
        finally:
            emulator.kill()


async def test_the_shaker_drives_the_vendors_emulator(tmp_path, emulator_port):
    connection = {"kind": "tcp", "host": "127.0.0.1", "port": emulator_port, "simulated": "external"}
    lab = write_lab(tmp_path / "lab", "HeaterShaker", connection, serial="heater_shaker_emulator")
    async with Bench(lab) as bench:
        assert (await bench.agent.set(UNIT, "setpoint_c", 30))["confirmed_by"] == "acknowledgement"
        await carry_out(bench, PLAN)
        assert (await bench.agent.set(UNIT, "setpoint_c", 45.5))["confirmed_by"] == "readback"
        running = "temperature_c == 45.5 && measured_speed_rpm == 400 && latch_closed"
        assert (await bench.agent("wait", device=UNIT, until=running))["met"]
        await bench.restart(leave_on=True)
        assert [await bench.agent.get(UNIT, name) for name in PLAN] == [45.5, True, 400, True]
        await carry_out(bench, {"mixing_on": False})
        assert await bench.agent.get(UNIT, "reachable")
        await carry_out(bench, {"mixing_on": True})
        assert (await bench.agent("stop", device=UNIT))["confirmed"]
        assert [await bench.agent.get(UNIT, name) for name in ("heater_on", "measured_speed_rpm")] == [
            False,
            0,
        ]
