import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio
D = "doser-01"
DOSE = {"volume_ul": 500}


def add_interlock(lab, interlock):
    edit(lab / "HardwareInstance" / D / "instance.md", "limits:", f"interlocks:\n  - {interlock}\nlimits:")


@pytest.fixture
def door():
    with Doser() as instrument:
        yield instrument


@pytest.mark.parametrize("reply", ["0", "banana", None], ids=["open", "nonsense", "silent"])
async def test_an_interlock_that_opens_in_mid_action_halts_it(bench, doser, reply):
    doser.primed = doser.hold = True
    await bench.agent.invoke(D, "dispense", DOSE, action_id="a", wait_s=0)
    await eventually(lambda: doser.dosing)
    doser.faults["LID?"] = lambda line, carry_out: reply
    record = await bench.agent("wait", action_id="a")
    assert (code(record), record["state"], doser.dosing) == (("failed", "interlock_open"), "READY", False)
    assert [each.kind for each in bench.service.alerts()] == ["interlock"]
    del doser.faults["LID?"]
    await eventually(lambda: not bench.service.alerts())


async def test_describe_gives_the_reaction_time_and_what_is_available_now(bench, doser):
    described = await bench.agent("describe", device=D)
    assert described["interlocks"][0]["worst_case_reaction_ms"] == 3 * 200 + 1000
    assert described["available_actions"] == ["prime", "purge"]
    doser.primed = True
    assert (await bench.agent("describe", device=D))["available_actions"] == ["prime", "dispense", "purge"]
    doser.lid_closed = False
    assert (await bench.agent("describe", device=D))["available_actions"] == ["prime"]


async def test_a_standing_interlock_outlasts_the_action(lab, doser):
    add_interlock(lab, "{name: hot, while: heater_on, require: lid_closed, period_ms: 20}")
    async with Bench(lab) as bench:
        await bench.agent.set(D, "heater_on", True)
        doser.lid_closed = False
        await eventually(lambda: not doser.heater_on and not bench.kernel.devices.real(D).busy())
        assert code(await bench.agent.set(D, "heater_on", True)) == ("refused", "interlock_open")
        assert code(await bench.agent.set(D, "setpoint_c", 30)) == "succeeded"
        assert len(await bench.events("interlock_tripped")) == 1
    assert doser.writes.count("HEAT 1") == 1


async def test_an_open_guard_never_keeps_a_device_from_its_safe_state(lab, doser):
    add_interlock(lab, "{name: hot, guards: [heater_on], require: lid_closed}")
    doser.heater_on, doser.lid_closed = True, False
    async with Bench(lab) as bench:
        assert code(await bench.agent.set(D, "heater_on", True)) == ("refused", "interlock_open")
        assert code(await bench.agent.set(D, "heater_on", False)) == "succeeded"


async def test_what_stands_under_an_interlock_is_made_safe_before_the_daemon_ends(lab, doser):
    add_interlock(lab, "{name: hot, while: heater_on, require: lid_closed}")
    async with Bench(lab) as bench:
        await bench.agent.set(D, "heater_on", True)
    assert doser.heater_on is False


async def test_a_guard_reads_another_device_and_holds_it_still(tmp_path, doser, door):
    lab = make_lab(tmp_path, {D: doser.port, "door-01": door.port})
    add_interlock(lab, "{name: room, guards: [dispense], require: door-01.lid_closed, period_ms: 20}")
    doser.primed = doser.hold = True
    async with Bench(lab) as bench:
        await bench.agent.invoke(D, "dispense", DOSE, action_id="a", wait_s=0)
        assert code(await bench.agent.invoke("door-01", "prime")) == ("refused", "device_busy")
        await eventually(lambda: doser.dosing)
        door.power_off()
        assert code(await bench.agent("wait", action_id="a")) == ("failed", "interlock_open")
        assert code(await bench.agent.invoke(D, "dispense", DOSE)) == ("refused", "interlock_open")
    assert doser.writes.count("DOSE 500.0") == 1


async def test_a_standing_interlock_binds_the_devices_that_it_names(tmp_path, doser, door):
    lab = make_lab(tmp_path, {D: doser.port, "fan-01": door.port})
    add_interlock(lab, "{name: cooled, while: heater_on, require: fan_01.heater_on}")
    async with Bench(lab) as bench:
        assert code(await bench.agent.set(D, "heater_on", True)) == ("refused", "interlock_open")
        await bench.agent.set("fan-01", "heater_on", True)
        await bench.agent.set(D, "heater_on", True)
        assert code(await bench.agent.set("fan-01", "heater_on", False)) == ("refused", "interlock_open")
        await bench.agent.set(D, "heater_on", False)
        assert code(await bench.agent.set("fan-01", "heater_on", False)) == "succeeded"


async def test_the_instruments_own_watchdog_is_fed(lab, doser):
    edit(lab / "HardwareType/Doser/safety.yaml", "audit:", "watchdog: {period_ms: 20}\naudit:")
    edit(lab / "HardwareType/Doser/protocol.yaml", "  get:", "  feed: {send: PING, expect: OK}\n  get:")
    doser.faults["PING"] = lambda line, carry_out: "OK"
    async with Bench(lab) as bench:
        await eventually(lambda: doser.received.count("PING") >= 3)
        assert (await bench.agent("get", device=D))["alarms"] == []
        del doser.faults["PING"]
        await eventually(lambda: "watchdog" in bench.kernel.devices.real(D).alarms)


async def test_a_device_that_an_interlock_has_made_safe_is_not_lost_in_use(lab, doser):
    add_interlock(lab, "{name: hot, while: heater_on, require: lid_closed, period_ms: 300}")
    doser.heater_on, doser.lid_closed = True, False
    async with Bench(lab) as bench:
        device = bench.kernel.devices.real(D)
        samples, read = [], bench.kernel.devices.read

        async def noted(*args):
            samples.append(values := await read(*args))
            return values

        bench.kernel.devices.read = noted
        # Until the interlock itself has read that the heater is off, a loss does count.
        await eventually(lambda: {D: {"heater_on": False, "lid_closed": False}} in samples)
        doser.power_off()
        await eventually(lambda: device.connection.driver is None)
        samples.clear()
        await eventually(lambda: len(samples) > 1)
        assert not device.lost_in_use
