"""The real driver on a real window."""

import asyncio
import io
import os
import signal
from contextlib import closing

import pytest
from PIL import Image

from tests.screen.display import OLD, open_display
from tests.screen.labs import copied, instance, waiting, write
from tests.support import runs
from tests.support.bench import code, eventually
from tests.support.daemon import until
from tests.support.labs import edit
from tests.support.workcell import Workcell

pytest.importorskip("rapidocr", reason="It needs the extra `screen`, on Python 3.14 or older.")
pytestmark = pytest.mark.anyio
TITLE, UNIT = "SpinMaster 98", "spinner"
LONG = {"speed_rpm": 1500, "duration_s": 3600}
STEPS = [{"step": "centrifuge", "labware": "P1", "counterweight": "P2", "speed_rpm": 2000, "duration_s": 20}]
SLOTS = ["hotel/1", "hotel/2", f"{UNIT}/bucket1", f"{UNIT}/bucket2"]


@pytest.fixture(scope="module")
def display():
    with open_display(managed=True) as display:
        yield display


@pytest.fixture
def told(display, tmp_path):
    with display.program(tmp_path / "program.log") as told:
        yield told


def lab(root, kind, connection, carrier=None):
    instance(root, UNIT, kind, connection)
    write(root, {"lab.yaml": {"simulation": {"speed": 20}, "storage": {"hotel": {"slots": 2}}}})
    if carrier:
        reaches = {
            slot: {
                "pose": {"frame": "base", "x_mm": 400, "y_mm": 60 * place, "z_mm": 100},
                "approach": {"frame": "tool", "z_mm": 40},
            }
            for place, slot in enumerate(SLOTS)
        }
        instance(root, "carrier", carrier, {"simulated": True}, {"reaches": reaches})
    return root


def on_screen(root, display, kind="OldCentrifuge", carrier=None):
    return Workcell(lab(root / "lab", kind, {"simulated": "external", "display": display.name}, carrier))


async def run_the_plan(cell, meanwhile=None):
    for barcode, slot in (("P1", "hotel/1"), ("P2", "hotel/2")):
        await cell.edit("inventory_add", barcode=barcode, kind="plate_96", slot=slot)
    await runs.begin(cell, *STEPS)
    if meanwhile:
        await meanwhile()
    while (run := await runs.outcome(cell))["status"] == "running":
        pass
    assert run["status"] == "succeeded", run
    assert sorted(each["slot"] for each in (await cell.agent("inventory"))["labware"]) == SLOTS[2:]
    actions = (await cell.agent("history", device=UNIT))["actions"]
    return [(each["action"], each["args"], each["status"]) for each in reversed(actions)]


DONE = [
    ("open_lid", {}, "succeeded"),
    ("close_lid", {}, "succeeded"),
    ("spin", {"speed_rpm": 2000, "duration_s": 20}, "succeeded"),
]


async def test_the_plan_runs_on_the_native_centrifuge(tmp_path):
    async with Workcell(lab(tmp_path, "Centrifuge", {"simulated": True}, "PreciseFlex")) as cell:
        assert await run_the_plan(cell) == DONE


async def test_the_same_plan_runs_on_the_window_wherever_that_is(tmp_path, display, told):
    async def move_it():
        await eventually(told, 120)
        await asyncio.to_thread(display.move, TITLE, 611, 333)

    async with on_screen(tmp_path, display, carrier="PreciseFlex") as cell:
        assert await run_the_plan(cell, move_it) == DONE
        assert told() == ["Open lid", "Close lid", "Speed 2000", "Time 20", "Start"]
        spin = (await cell.agent("history", device=UNIT))["actions"][0]
        before, after = (picture(cell, each) for each in spin["artifacts"])
        assert [each["name"] for each in spin["artifacts"]] == ["before.png", "after.png"]
        assert before.size == after.size == (420, 260)
        assert before != after
        described = await cell.agent("describe", device=UNIT)
        assert "frozen" in described["caveat"]
        assert "clicks Stop" in described["stop"]["note"]


def picture(cell, artifact):
    return Image.open(io.BytesIO(cell.kernel.artifacts.verified(artifact["id"]).read_bytes())).convert("RGB")


async def spinning(cell, told):
    # A window that has just been uncovered is blank until its program has drawn it again.
    assert (await cell.agent("wait", device=UNIT, until="!lid_open && !spinning", wait_s=120))["met"]
    await cell.agent.invoke(UNIT, "spin", LONG, action_id="long", wait_s=0)
    await eventually(lambda: "Start" in told() or "long" not in cell.kernel.records.live, 120)
    assert "Start" in told(), await cell.agent("wait", action_id="long")


async def test_a_dialog_halts_it_and_the_stop_waits_until_a_person_has_closed_that(tmp_path, display, told):
    async with on_screen(tmp_path, display) as cell:
        await spinning(cell, told)
        display.xdotool("key", "F9")
        record = await cell.agent("wait", action_id="long", wait_s=120)
        assert record["status"] == "unknown"
        assert "unexpected dialog open: 'Service is due'" in record["error"]["message"]
        assert "unknown" in [each.kind for each in cell.service.alerts()]
        assert (await cell.agent("stop", device=UNIT))["confirmed"] is False
        assert told()[-1] == "Start"

        display.xdotool("mousemove", "--window", display.window("Service is due"), 120, 64, "click", 1)
        device = cell.kernel.devices.real(UNIT)
        await eventually(lambda: device.stops and device.pending_halt is None, 120)
        assert await cell.agent.get(UNIT, "spinning") is False


def test_a_click_does_not_return_while_the_window_manager_holds_it_back(display, told, monkeypatch):
    from hardware_mcp.bridges.screen.desktops import Obstructed, x11

    with closing(x11.X11Desktop(display.name)) as desktop:
        (pane,) = (each for each in desktop.panes() if each.title == TITLE)
        desktop.bring_forward(pane)
        until(lambda: desktop.focused() == pane.id)
        speed_field = pane.inside[0] + 150, pane.inside[1] + 150
        display.manager.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(display.manager.pid, os.WUNTRACED)
            monkeypatch.setattr(x11, "_CLICK_S", 0)
            with pytest.raises(Obstructed, match="not passed the click on"):
                desktop.click(*speed_field)
        finally:
            monkeypatch.undo()
            display.manager.send_signal(signal.SIGCONT)
        desktop.click(*speed_field)
        for key in (*"1500", "enter"):
            desktop.press(key)
        assert until(told) == ["Speed 1500"]


@pytest.mark.parametrize("managed", [True, False], ids=["openbox", "no window manager"])
async def test_another_program_on_top_halts_it_and_gets_no_click(tmp_path, managed):
    with (
        open_display(managed=managed) as display,
        display.program(tmp_path / "own.log") as told,
        display.program(tmp_path / "other.log", "Mail") as other_told,
    ):
        async with on_screen(tmp_path, display) as cell:
            record = await cell.do(UNIT, "spin", **LONG)
            assert (record["status"], told()) == ("refused", [])
            assert record["alarms"][0]["message"] == "The window is covered by 'Mail'."
            display.move("Mail", 700, 400)
            await spinning(cell, told)
            display.xdotool("windowraise", display.window("Mail"))
            display.move("Mail", 60, 60)
            assert (await cell.agent("wait", action_id="long", wait_s=120))["status"] == "failed"
            assert (told()[-1], other_told()) == ("Stop", [])
            assert await cell.agent.get(UNIT, "spinning") is False


async def test_a_minimised_window_is_restored_by_a_stop_and_a_resized_one_is_offline(tmp_path, display, told):
    async with on_screen(tmp_path, display) as cell:
        window = display.window(TITLE)
        display.xdotool("windowminimize", "--sync", window)
        async with asyncio.timeout(60):  # It shrinks away first.
            while "minimised" not in str(await cell.agent("get", device=UNIT)):
                await asyncio.sleep(0.1)
        report = await cell.agent("stop", device=UNIT)
        assert report["confirmed"], report
        display.xdotool("windowsize", "--sync", window, 500, 300)
        assert "is 500 by 300 pixels" in (await cell.agent("get", device=UNIT))["error"]["message"]


async def test_a_dialog_that_the_type_expects_is_answered(tmp_path, display, told):
    steps = "[{keys: [f9], opens: Service*}, {click: {text: OK}, shows: {text: READY}}]"
    old = '[{click: {text: Close lid, within: [110, 214, 96, 36]}, until: "!lid_open"}]'
    edit(copied(OLD, tmp_path / "lab") / "protocol.yaml", old, steps)
    async with on_screen(tmp_path, display, "Mine") as cell:
        record = await cell.do(UNIT, "close_lid")
        assert (code(record), record["confirmed_by"]) == ("succeeded", "acknowledgement"), record["error"]
        assert await cell.agent.get(UNIT, "lid_open") is False


async def test_the_same_plan_is_loaded_by_hand(tmp_path):
    async def carry_both():
        shown = {"id": None}
        for barcode in ("P1", "P2"):
            shown = await waiting(cell, other_than=shown["id"])
            assert (shown["run_id"], f"'{barcode}'" in shown["text"]) == ("r", True)
            await cell.operator("instruction_confirm", id=shown["id"])

    root = lab(tmp_path, "OldCentrifuge", {"simulated": True}, "Hands")
    write(
        root / "HardwareInstance" / "carrier",
        {"connection.yaml": {"simulated": True, "simulator": {"stand_in": False}}},
    )
    async with Workcell(root) as cell:
        assert await run_the_plan(cell, carry_both) == DONE
