"""A driver's reports need not have the declared types, and nor need those that the first release stored."""

import pytest

from hardware_mcp.driver import Result
from hardware_mcp.journal import journal as journals
from hardware_mcp.journal.events import Event
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
D = "doser-01"
NO_TEXT = [b"\xff", ("jam", 4), OSError("jam"), None]


async def test_an_alarm_as_the_first_release_stored_it_still_stands(lab):
    bench, at = Bench(lab), "2026-01-01T00:00:00.000+00:00"
    stored = {"code": "52", "message": ["jam", 4], "fault": 4, "at": at}
    journals.append(lab, Event(at, "alarm", D, data=stored), {"faults": {D: {"alarms": [stored]}}})
    async with bench:
        described = await bench.agent("describe", device=D)
        assert described["state"] == "FAILED"
        assert described["alarms"] == [stored | {"message": "['jam', 4]", "fault": True}]


@pytest.mark.parametrize("message", NO_TEXT)
async def test_a_fault_alarm_makes_safe_whatever_its_message_is(bench, doser, message):
    bench.kernel.devices.real(D).connection.driver.setup.report.alarm("52", message, fault=4)
    await eventually(lambda: doser.writes == ["STOP", "HEAT 0"])
    assert await bench.state() == "FAILED"


@pytest.mark.parametrize("reason", NO_TEXT)
async def test_a_lost_link_is_recorded_whatever_its_reason_is(bench, reason):
    bench.kernel.devices.real(D).connection.driver.setup.report.lost(reason)
    [lost] = await bench.events("device_lost")
    assert lost.data["message"] == str(reason)


@pytest.mark.parametrize("odd", NO_TEXT)
async def test_an_action_ends_well_whatever_its_driver_gives_as_text(bench, odd):
    async def act(name, args, ctx):
        ctx.progress(0.5, odd)
        return Result({}, odd)

    bench.kernel.devices.real(D).connection.driver.act = act
    assert code(await bench.agent.invoke(D, "prime")) == "succeeded"


async def test_the_evidence_of_a_flash_whose_image_is_no_file(lab):
    capabilities, protocol = (
        lab / "HardwareType/Doser" / name for name in ("capabilities.yaml", "protocol.yaml")
    )
    flash = "\nactions:\n  flash: {parameters: {image: {type: boolean}}}\n"
    edit(capabilities, "\nactions:\n", flash)
    edit(protocol, "\n  actions:\n", "\n  actions:\n    flash: {send: 'HEAT {image}', expect: OK}\n")
    async with Bench(lab) as bench:
        await bench.agent("acquire", devices=[D])
        await bench.agent.invoke(D, "flash", {"image": True})
        [flashed] = (await bench.agent("evidence", device=D))["flashes"]
        assert (flashed["status"], flashed["sha256"]) == ("succeeded", None)
