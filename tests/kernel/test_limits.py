"""The kernel's stated limits, each just below and just above."""

import shutil
from types import SimpleNamespace

import pytest

from hardware_mcp.kernel.action_files import ActionFiles
from hardware_mcp.kernel.job import Command, new_record
from hardware_mcp.model.access import DAEMON
from hardware_mcp.model.errors import Refused
from tests.support.bench import Bench, code

pytestmark = pytest.mark.anyio
D = "doser-01"


@pytest.fixture
def files(bench):
    record = new_record(Command(D, "prime", {}, "a"), DAEMON, bench.clock.stamp())
    return ActionFiles(bench.kernel.artifacts, record), record


async def test_an_id_is_replayed_for_fifteen_minutes(bench):
    await bench.agent.set(D, "setpoint_c", 30, action_id="a")
    bench.advance(14 * 60)
    assert (await bench.agent.set(D, "setpoint_c", 30, action_id="a"))["replayed"]
    bench.advance(61)
    assert code(await bench.agent.set(D, "setpoint_c", 30, action_id="a"))[1] == "action_id_conflict"


async def test_the_65th_twin_takes_the_place_of_the_one_used_longest_ago(bench):
    devices = bench.kernel.devices
    twins = [devices.find(f"agent-{number}", f"{D}@sim") for number in range(64)]
    assert devices.find("agent-0", f"{D}@sim") is twins[0]
    devices.find("agent-64", f"{D}@sim")
    assert [twin for twin in twins if twin not in devices.with_twins()] == [twins[1]]


async def test_fifty_warnings_keep_out_more_of_them_but_no_first_fault(bench):
    device = bench.kernel.devices.real(D)
    for number in range(51):
        device.on_alarm(f"w{number}", "Low.", False)
    assert list(device.alarms) == [f"w{number}" for number in range(50)]
    device.on_alarm("jam", "Jammed.", True)
    assert device.state == "FAILED"


@pytest.mark.parametrize(("length", "cut"), [(12_000, False), (12_001, True)])
async def test_long_notes_are_cut_and_say_so(lab, length, cut):
    notes = "---\ntype: Doser\n---\n" + "字" * length
    (lab / "HardwareInstance" / D / "instance.md").write_text(notes, encoding="utf-8")
    async with Bench(lab) as bench:
        told = (await bench.agent("describe", device=D))["notes"]
    assert (told.count("字"), "Cut here" in told) == (12_000, cut)


@pytest.mark.parametrize(("length", "keys"), [(16_000, ["t"]), (16_001, ["full_result"])])
async def test_a_long_result_becomes_an_artifact(files, length, keys):
    assert list(await files[0].bounded({"t": "x" * (length - len('{"t": ""}'))})) == keys


async def test_a_record_lists_twenty_artifacts_and_counts_the_rest(files):
    store, record = files
    for number in range(21):
        assert record.artifacts_more is None
        await store.store("a.txt", str(number), None, None)
    assert (len(record.artifacts), record.artifacts_more) == (20, 1)


async def test_artifacts_leave_room_for_the_journal(bench, monkeypatch):
    disk = SimpleNamespace(free=256 * 10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    assert bench.kernel.artifacts.add("a", b"a").size == 1
    disk.free -= 1
    with pytest.raises(Refused, match="nearly full"):
        bench.kernel.artifacts.add("b", b"b")
