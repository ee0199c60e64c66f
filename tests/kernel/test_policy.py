import shutil

import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio
D = "doser-01"
UNIT = "HardwareInstance/doser-01/instance.md"


async def test_an_edit_changes_nothing_until_an_operator_applies_it(bench, doser):
    doser.primed = True
    edit(bench.root / UNIT, "4000", "4500")
    await bench.restart()
    before = await bench.agent.invoke(D, "dispense", {"volume_ul": 4400})
    assert code(before) == ("refused", "limit_exceeded")
    assert code(await bench.agent("apply")) == ("refused", "not_permitted")

    assert (await bench.apply())["changes"][0]["loosens"]
    after = await bench.agent.invoke(D, "dispense", {"volume_ul": 4400})
    assert after["status"] == "succeeded"
    assert after["policy_hash"] != before["policy_hash"]
    assert (await bench.events("policy_applied"))[0].agent == "operator"
    assert doser.received.count("*IDN?") == 2


async def test_only_what_was_shown_is_applied(bench):
    edit(bench.root / UNIT, "4000", "4100")
    shown = await bench.operator("apply")
    edit(bench.root / UNIT, "4100", "5000")
    assert (await bench.operator("apply", digest=shown["digest"]))["status"] == "refused"
    assert bench.kernel.policy.devices[D].hard_limits["dispense.volume_ul"].max == 4000


async def test_notes_are_read_as_they_stand(bench):
    edit(bench.root / UNIT, "Its syringe", "新的针筒. Its syringe")
    assert "新的针筒" in (await bench.agent("describe", device=D))["notes"]


async def test_an_apply_disturbs_only_the_devices_that_it_changes(tmp_path, doser):
    doser.primed = doser.hold = True
    with Doser() as other:
        async with Bench(make_lab(tmp_path, {D: doser.port, "other": other.port})) as bench:
            await bench.agent.invoke(D, "dispense", {"volume_ul": 5}, action_id="a", wait_s=0)
            await eventually(lambda: doser.dosing)
            edit(tmp_path / "HardwareInstance/other/instance.md", "serial:", "status: maintenance\nserial:")
            assert (await bench.apply())["applied"]
            assert await bench.state("other") == "OFFLINE"
            edit(tmp_path / UNIT, "4000", "3000")
            assert code(await bench.apply()) == ("refused", "device_busy")
            doser.finish()
            assert code(await bench.agent("wait", action_id="a")) == "succeeded"
            assert doser.received.count("*IDN?") == 1


async def test_removing_a_device_and_adding_it_again_clears_no_stop(bench, tmp_path_factory):
    await bench.agent("stop")
    aside = shutil.move(bench.root / "HardwareInstance" / D, tmp_path_factory.mktemp("aside"))
    await bench.apply()
    assert (await bench.agent("discover"))["devices"] == []
    shutil.move(aside, bench.root / "HardwareInstance")
    await bench.apply()
    assert code(await bench.agent.invoke(D, "prime")) == ("refused", "stopped")
