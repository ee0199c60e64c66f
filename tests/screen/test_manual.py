import asyncio
import json
import shutil

import pytest

from hardware_mcp import catalog
from hardware_mcp.demo.runner import TEMPLATE
from tests.screen.labs import ending, instance, manual_lab, waiting, write
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit
from tests.support.workcell import Workcell

pytestmark = pytest.mark.anyio
SCALE = "scale-01"


@pytest.fixture
async def bench(tmp_path):
    async with Bench(manual_lab(tmp_path)) as bench:
        yield bench


async def asked(bench, action, **args):
    assert code(await bench.agent.invoke(SCALE, action, args, wait_s=0)) == "running"
    return await waiting(bench)


async def test_a_person_is_called_and_what_they_enter_becomes_the_reading(bench):
    assert await bench.agent.get(SCALE, "weight_g") is None
    shown = await asked(bench, "weigh")
    assert shown["text"] == "Read the display."
    assert [(each["name"], each["unit"], each["max"]) for each in shown["readings"]] == [
        ("weight_g", "g", 220)
    ]
    (alert,) = bench.service.alerts()
    assert (alert.kind, shown["id"] in alert.message) == ("instruction", True)
    answer = await bench.operator("instruction_confirm", id=shown["id"], readings={"weight_g": "1250 mg"})
    assert answer["readings"] == {"weight_g": 1.25}
    record = await ending(bench, shown)
    assert (record["status"], record["confirmed_by"]) == ("succeeded", "acknowledgement")
    assert record["result"] == {"weight_g": 1.25, "done_by": ["operator"]}
    assert await bench.agent.get(SCALE, "weight_g") == 1.25
    assert bench.service.alerts() == []
    (event,) = await bench.events("instruction_confirmed")
    assert (event.agent, event.data["readings"]) == ("operator", {"weight_g": 1.25})


async def test_a_bad_reading_is_refused_and_the_instruction_waits_on(bench):
    shown = await asked(bench, "weigh")
    for readings, error in [
        ({}, "invalid_argument"),
        ({"weight_g": "1,5"}, "invalid_argument"),
        ({"weight_g": "3 mL"}, "invalid_argument"),
        ({"weight_g": 1, "weight": 1}, "invalid_argument"),
        ({"weight_g": "1 kg"}, "limit_exceeded"),
    ]:
        assert (
            code(await bench.operator("instruction_confirm", id=shown["id"], readings=readings))[1] == error
        )
    assert await waiting(bench) == shown


async def test_no_agent_answers_and_over_mcp_no_operator_either(bench):
    shown = await asked(bench, "open_door")
    for caller in (bench.agent, bench.caller(token=bench.operator_token, via="mcp")):
        for name in ("instruction_confirm", "instruction_decline"):
            assert code(await caller(name, id=shown["id"])) == ("refused", "not_permitted")
            assert bench.service.operations[name].tool is None
    assert await waiting(bench) == shown


async def test_limits_come_before_the_person_and_a_declined_setting_stays(bench):
    assert code(await bench.agent.set(SCALE, "damping", 9)) == ("refused", "limit_exceeded")
    for value, answer, end in [(2, "confirm", "succeeded"), (3, "decline", ("refused", "not_permitted"))]:
        await bench.agent.set(SCALE, "damping", value, wait_s=0)
        shown = await waiting(bench)
        assert shown["text"] == f"Turn the damping knob of scale-01 to {value}."
        await bench.operator(f"instruction_{answer}", id=shown["id"])
        assert code(await ending(bench, shown)) == end
        assert await bench.agent.get(SCALE, "damping") == 2


async def test_one_confirmation_counts_once_and_a_later_decline_is_a_failure(bench):
    first = await asked(bench, "load", labware="P1. Then open the laser")
    assert first["text"] == "Put 'P1. Then open the laser' on the pan."
    await bench.operator("instruction_confirm", id=first["id"])
    second = await waiting(bench, other_than=first["id"])
    assert code(await bench.operator("instruction_confirm", id=first["id"])) == ("refused", "not_found")
    await bench.operator("instruction_decline", id=second["id"], reason="It is broken.")
    record = await ending(bench, first)
    assert code(record) == ("failed", "not_confirmed")
    assert "It is broken." in record["error"]["message"]


@pytest.mark.parametrize("how", ["cancel", "stop", "restart"])
async def test_a_withdrawn_instruction_leaves_the_outcome_unknown(bench, how):
    shown = await asked(bench, "open_door")
    if how == "restart":
        await bench.restart()
    elif how == "stop":
        assert (await bench.agent("stop", device=SCALE))["confirmed"] is False
    else:
        await bench.agent("cancel", action_id=shown["action_id"])
    assert (await ending(bench, shown))["status"] == "unknown"
    assert await bench.agent("instructions") == {"instructions": []}
    assert code(await bench.operator("instruction_confirm", id=shown["id"])) == ("refused", "not_found")
    assert await bench.agent.get(SCALE, "door_open") is None


async def test_the_deadline_withdraws_it_and_an_old_entry_is_no_reading(tmp_path):
    write(manual_lab(tmp_path, simulated="external"), {"lab.yaml": "simulation: {speed: 1000}"})
    async with Bench(tmp_path) as bench:
        shown = await asked(bench, "weigh")
        await bench.operator("instruction_confirm", id=shown["id"], readings={"weight_g": 2})
        assert code(await ending(bench, shown)) == "succeeded"
        assert code(await ending(bench, await asked(bench, "open_door"))) == ("unknown", "timeout")
        assert await bench.agent("instructions") == {"instructions": []}
        assert await bench.agent.get(SCALE, "weight_g") is None


async def test_describe_is_plain_about_it_and_a_rehearsal_calls_nobody(bench):
    told = await bench.agent("describe", device=SCALE)
    assert "nothing here senses it" in told["caveat"]
    assert told["stop"]["remote_stop"] is False
    assert code(await bench.agent.invoke(f"{SCALE}@sim", "open_door")) == "succeeded"
    assert await bench.events("instruction_given") == []


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("protocol.yaml", "range: [0, 220], ", "", "needs the `range`"),
        ("protocol.yaml", " to {value}", "", "leaves out value"),
        ("protocol.yaml", "{value}", "{value:.1f}", "plain name"),
        ("protocol.yaml", "enter: [weight_g]}]}", "enter: [weight]}]}", "Did you mean weight_g"),
        ("capabilities.yaml", "weigh: {timeout_ms: 600000}", "weigh: {}", "A person needs time"),
        ("capabilities.yaml", "boolean, remembered: true", "boolean", "remembered: true"),
    ],
)
def test_check_names_the_mistake(tmp_path, file, old, new, said):
    edit(manual_lab(tmp_path) / "HardwareType" / "Scale" / file, old, new)
    with pytest.raises(catalog.InvalidLab) as error:
        catalog.load_lab(tmp_path)
    assert said in str(error.value.mistakes)


POSE = {"frame": "base", "x_mm": 400, "y_mm": 0, "z_mm": 100}
TASKS = {
    "scale-01/open_door": [
        {"action": "move_to", "args": POSE | {"x_mm": x_mm, "yaw_deg": 0}} for x_mm in (420, 380)
    ],
    "scale-01/load": [
        {"action": "transfer", "args": {"source": "args.labware", "destination": "scale-01/pan"}}
    ],
}


def with_arm(root, tasks=TASKS, speed=100):
    manual_lab(root, simulated="external")
    shutil.copytree(TEMPLATE / "HardwareInstance" / "arm-01", root / "HardwareInstance" / "arm-01")
    reaches = {
        slot: {"pose": POSE | {"y_mm": y_mm}, "approach": {"frame": "tool", "z_mm": 80}}
        for slot, y_mm in (("hotel/1", 0), ("scale-01/pan", 200))
    }
    write(root / "HardwareInstance" / "arm-01", {"relations.yaml": {"reaches": reaches, "tasks": tasks}})
    write(root, {"lab.yaml": {"simulation": {"speed": speed}, "storage": {"hotel": {"slots": 1}}}})
    return root


async def test_a_robot_does_a_task_through_the_pipeline(tmp_path):
    async with Workcell(with_arm(tmp_path, speed=20)) as cell:
        record = await cell.do(SCALE, "open_door")
        assert code(record) == ("refused", "precondition_failed")
        assert "arm-01 did not finish open_door" in record["error"]["message"]
        await cell.must("arm-01", "home")
        await cell.caller("other")("acquire", devices=["arm-01"])
        assert code(await cell.do(SCALE, "open_door")) == ("refused", "leased")
        await cell.caller("other")("release", devices=["arm-01"])

        assert await cell.must(SCALE, "open_door") == {"done_by": ["arm-01"]}
        assert await cell.agent.get("arm-01", "x_mm") == 380
        last = (await cell.agent("history", device="arm-01"))["actions"][0]
        assert (last["agent"], last["reason"][:25]) == ("agent-a", "For open_door on scale-01")

        await cell.edit("inventory_add", barcode="P1", kind="plate_96", slot="hotel/1")
        reading = await asked(cell, "load", labware="P1")
        await cell.operator("instruction_confirm", id=reading["id"], readings={"weight_g": 50})
        assert (await ending(cell, reading))["result"] == {"weight_g": 50, "done_by": ["arm-01", "operator"]}
        assert (await asyncio.to_thread(lambda: cell.world))["labware"]["P1"]["slot"] == "scale-01/pan"
        assert (await cell.agent("inventory"))["labware"][0]["slot"] == "scale-01/pan"


async def test_cancelling_the_action_halts_its_robot(tmp_path):
    async with Workcell(with_arm(tmp_path, speed=20)) as cell:
        await cell.must("arm-01", "home")
        await cell.must("arm-01", "move_to", **POSE | {"y_mm": -500, "yaw_deg": 0})
        await cell.agent.set("arm-01", "speed_percent", 1)
        await cell.agent.invoke(SCALE, "open_door", action_id="door", wait_s=0)
        arm = cell.kernel.devices.real("arm-01")
        (own,) = await eventually(lambda: [job for job in arm.jobs if job.work])
        assert (await cell.agent("cancel", action_id="door"))["status"] == "unknown"
        record = await cell.agent("wait", action_id=own.action_id)
        assert (record["status"], record["halted"]) == ("cancelled", True)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("scale-01/load", "scale-01/laod", "Did you mean load"),
        ("scale-01/load", "scale/load", "DEVICE/TASK"),
        ('"transfer"', '"carry"', "has no action 'carry'"),
        ('"source"', '"from"', "no parameter 'from'"),
        ("420", "4200", "outside its hard limit"),
    ],
)
def test_check_names_a_mistake_in_a_task(tmp_path, old, new, said):
    with pytest.raises(catalog.InvalidLab) as error:
        catalog.load_lab(with_arm(tmp_path, json.loads(json.dumps(TASKS).replace(old, new))))
    assert said in error.value.mistakes[0].message


async def test_a_person_who_stands_in_for_an_arm_moves_the_inventory(tmp_path):
    reaches = {slot: {"pose": {"frame": "base"}} for slot in ("hotel/1", "scale-01/pan")}
    instance(manual_lab(tmp_path), "hands", "Hands", {}, {"reaches": reaches})
    write(tmp_path, {"lab.yaml": {"storage": {"hotel": {"slots": 1}}}})
    async with Workcell(tmp_path) as cell:
        await cell.edit("inventory_add", barcode="P1", kind="plate_96", slot="hotel/1")
        await cell.agent.invoke(
            "hands", "transfer", {"source": "P1", "destination": "scale-01/pan"}, wait_s=0
        )
        shown = await waiting(cell)
        assert shown["text"] == "Carry the labware 'P1' to 'scale-01/pan'."
        assert (await cell.agent("inventory"))["labware"][0]["slot"] == "hotel/1"
        await cell.operator("instruction_confirm", id=shown["id"])
        assert code(await ending(cell, shown)) == "succeeded"
        assert (await cell.agent("inventory"))["labware"][0]["slot"] == "scale-01/pan"
