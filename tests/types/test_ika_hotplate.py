"""The IkaHotplate type, mostly against labmcp-ika's simulator, which was written elsewhere."""

import pytest
from labmcp_ika.simulator import IKASimulator

from hardware_mcp.sim import RemoteSimulator
from tests.support.bench import code, eventually
from tests.support.daemon import Daemon, until
from tests.support.units import UNIT, Foreign, serving, write_lab

pytestmark = pytest.mark.anyio


class Hotplate(Foreign):
    """Its time moves only with the commands, so that a busy machine cannot starve its watchdog."""

    def __init__(self):
        self.now_s = 0.0
        super().__init__(IKASimulator(clock=lambda: self.now_s))

    def handle(self, line):
        self.now_s += 5 * line.startswith("IN_PV") * (self.now_s - self.theirs.wd_last < 50)
        return super().handle(line)


@pytest.fixture
def hotplate():
    return Hotplate()


@pytest.fixture
async def bench(tmp_path, hotplate):
    async with serving(tmp_path, "IkaHotplate", hotplate, settings={"probe": True}) as bench:
        yield bench


async def test_it_heats_stirs_and_stops(bench, hotplate):
    theirs = hotplate.theirs
    wanted = {"setpoint_c": "140 degF", "heater_on": True, "speed_rpm": 300, "mixing_on": True}
    records = [await bench.agent.set(UNIT, name, value) for name, value in wanted.items()]
    assert [each["confirmed_by"] for each in records] == ["readback", "acknowledgement", *["readback"] * 2]
    assert (theirs.temp_setpoint_c, theirs.speed_setpoint) == (60, 300)
    assert theirs.heating
    assert theirs.motor
    hot = await bench.agent("wait", device=UNIT, until="temperature_c > 24 && plate_temperature_c > 30")
    assert hot["readings"]["temperature_c"]["value"] < hot["readings"]["plate_temperature_c"]["value"]
    assert (await bench.agent("stop", device=UNIT))["confirmed"]
    assert not theirs.heating
    assert theirs.speed < 1


class Ret(Hotplate):
    """labmcp-ika's one setpoint stands for the probe's, and the plate has its own."""

    plate_c = 0.0

    def handle(self, line):
        if line.startswith("OUT_SP_2 "):
            self.plate_c = float(line.split()[1])
        return {"IN_NAME": self.called, "IN_SP_2": f"{self.plate_c} 2"}.get(line) or super().handle(line)


@pytest.mark.parametrize(
    ("name", "probe", "of_plate"), [("IKARET", False, True), ("Hood3", False, True), ("IKARET", True, False)]
)
async def test_a_ret_control_visc_gets_the_setpoint_of_what_is_measured(tmp_path, name, probe, of_plate):
    unit = Ret()
    unit.called, before = name, unit.theirs.temp_setpoint_c
    async with serving(tmp_path, "IkaHotplate", unit, settings={"probe": probe}) as bench:
        assert code(await bench.agent.set(UNIT, "setpoint_c", 61)) == "succeeded"
    assert (unit.plate_c, unit.theirs.temp_setpoint_c) == ((61, before) if of_plate else (0, 61))


async def test_the_watchdog_is_fed_until_the_daemon_ends(bench, hotplate):
    await bench.agent.set(UNIT, "heater_on", True)
    hotplate.received.clear()
    await eventually(lambda: hotplate.received.count("OUT_WD1@60") >= 2)
    assert hotplate.theirs.heating
    await bench.__aexit__()
    hotplate.now_s += 61
    hotplate.handle("IN_NAME")
    assert (hotplate.theirs.wd_tripped, hotplate.theirs.heating) == (True, False)


async def test_a_remembered_value_is_marked_and_does_not_outlive_its_link(bench, hotplate):
    assert (await bench.agent("describe", device=UNIT))["properties"]["heater_on"]["remembered"]
    await bench.agent.set(UNIT, "heater_on", True)
    assert await bench.agent.get(UNIT, "heater_on") is True
    await bench.restart(leave_on=True)
    assert await bench.agent.get(UNIT, "heater_on") is None
    assert hotplate.theirs.heating


async def test_a_switch_that_nothing_acknowledged_stays_unknown(bench, hotplate):
    hotplate.inject("disconnect", after="START_1")
    assert (await bench.agent.set(UNIT, "heater_on", True))["status"] == "unknown"
    assert code(await bench.agent.set(UNIT, "setpoint_c", 30)) == ("refused", "needs_attention")


def test_heating_ends_when_the_daemon_is_killed(tmp_path):
    with Daemon(write_lab(tmp_path / "lab", "IkaHotplate", {"simulated": True})) as daemon:
        assert daemon.run("set", UNIT, "heater_on", "true")[0] == 0
        daemon.kill()
        hotplate = RemoteSimulator(daemon.root, UNIT)
        assert (hotplate.state["heating"], hotplate.state["watchdog_s"]) == (True, 60)
        hotplate.change(watchdog_s=0.2)
        until(lambda: not hotplate.state["heating"])
        assert hotplate.state["display"] == "Er02"
        daemon.start()  # Its clean end also ends the simulator.
