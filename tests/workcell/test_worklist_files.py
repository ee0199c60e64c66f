"""A worklist reaches the lab through every interface, and the approval fixes it."""

import json
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from hardware_mcp.journal.reader import reading
from hardware_mcp.model.errors import Refused
from tests.gateway.benches import linked
from tests.support.bench import Bench
from tests.support.daemon import Daemon
from tests.support.pipetting import ONE, open_robots
from tests.support.runs import outcome, plan
from tests.support.worklists import DECK, listing, on_the_deck, one_robot, picking, volume_ul

pytestmark = pytest.mark.anyio

PRIVATE = [
    "Name,Source,Location,Amount,Diagnosis\nSECRET,Clinic A,Ward 3,1200,SECRET",
    "From,To,Note\nSECRET,SECRET,SECRET",
    "From,To,Amount\n1001,1002,SECRET",
    "Well,Patient,Volume (uL)\nA1,SECRET,20",
    "Well,Patient,Source,Volume (uL)\nA1,SECRET,SECRET,20",
    "From,To,Note\nA1,B2,\nSECRET,SECRET,\nSECRET,SECRET,",
    "SECRET\nSource,Destination",
    "A;SECRET;SECRET\nD;SECRET;SECRET",
    "C;SECRET",
    "SECRET",
]


@pytest.fixture
async def robots(tmp_path):
    async with open_robots(tmp_path / "lab") as robots:
        await robots.deck(ONE, **DECK)
        yield robots


async def test_no_edit_changes_a_run_or_the_procedure_that_is_saved_from_it(robots):
    file = listing(robots.root / "lists" / "today.csv")
    text = json.dumps(picking("lists/today.csv"))
    assert (await robots.agent("start_run", run_id="r", plan=text))["status"] == "awaiting_approval"
    assert (await robots.agent("start_run", run_id="r", plan=text))["replayed"]
    listing(file, 99)
    assert (await robots.agent("start_run", run_id="r", plan=text))["error"]["code"] == "action_id_conflict"
    await robots.restart()
    await robots.must(ONE, "initialise")
    await robots.operator("approve", id="r")
    assert (await outcome(robots))["status"] == "succeeded"
    saving = {"name": "pick", "description": "Picks.", "run_id": "r"}
    await robots.operator.invoke("lab", "save_procedure", saving, action_id="save")
    await robots.operator("approve", id="save")
    await robots.operator("wait", action_id="save")
    file.unlink()
    await robots.agent("start_run", run_id="again", procedure="pick")
    await robots.operator("approve", id="again")
    assert (await outcome(robots, "again"))["status"] == "succeeded"
    assert (await robots.agent("inventory", labware="D", well="B2"))["wells"][0]["volume_ul"] == 40


async def test_a_campaign_keeps_to_the_list_that_was_approved(robots):
    file = listing(robots.root / "today.csv")
    campaign = {"maximize": "go.volume_ul", "factors": {"s": [1, 2]}, "max_runs": 2, "veto_s": 0}
    steps = {"step": "wait", "duration_s": "${s}"}, {"step": "transfer", "id": "go", "worklist": "today.csv"}
    started = await robots.agent("start_run", run_id="r", plan=plan(*steps, campaign=campaign))
    assert started["status"] == "awaiting_approval", started
    listing(file, 99)
    await robots.operator("approve", id="r")
    assert (await outcome(robots))["status"] == "succeeded"
    assert robots.held("D") == {"B2": {"dye": 40}}
    campaign["factors"] = {"s": ["today.csv", "other.csv"]}
    chosen = plan(steps[1] | {"worklist": "${s}"}, campaign=campaign)
    assert "has not been stored" in (await robots.agent("check_plan", plan=chosen))["errors"][0]["message"]


async def test_a_path_gives_away_no_other_file(robots, tmp_path):
    outside, root = listing(tmp_path / "outside.csv"), robots.root
    (root / "keys.csv").write_text("user,password\nann,hunter2\n", encoding="utf-8")
    for name, why in (
        (outside, "allowed folder"),
        ("../outside.csv", "allowed folder"),
        (listing(root / ".hwmcp" / "private.csv"), "allowed folder"),
        (listing(root / "token.txt").name, "allowed folder"),
        ("keys.csv", "no header"),
        ("missing.csv", "no file"),
        ("a\x00b.csv", "allowed folder"),
        ("0" * 64, "No artifact"),
    ):
        (error,) = (await robots.agent("check_plan", plan=picking(str(name))))["errors"]
        assert (error["step"], why in error["message"]) == (1, True), error
    viewer = robots.caller("viewer", read_only=True)
    assert not (await viewer("check_plan", plan=picking(listing(root / "fine.csv").name)))["valid"]
    assert await robots.events("artifact_stored") == []
    assert volume_ul(await robots.agent("check_plan", plan=picking("fine.csv"))) == 20
    assert len(await robots.events("artifact_stored")) == 1


async def test_only_what_plainly_is_a_worklist_is_stored_or_quoted(robots):
    async def check(text):
        (robots.root / "list.csv").write_text(text, encoding="utf-8")
        (error,) = (await robots.agent("check_plan", plan=picking("list.csv")))["errors"]
        return str(error)

    for text in PRIVATE:
        assert "SECRET" not in await check(text)
    header = "Source,Destination,Well,Volume (uL)\n"
    assert "Line 2 does not go from a well to a well" in await check(header + "R,D,top,5")
    assert "Line 1 does not go from a well to a well" in await check("A;R;;;1;;5\nW;")
    assert await robots.events("artifact_stored") == []
    assert "Line 3 of the worklist: D has no well 'top'" in await check(header + "R,D,A1,5\nR,D,top,5")
    assert "Line 2 of the worklist: D has no well 'x'" in await check("A;R;;;1;;5\nD;D;;;x;;5")
    assert "'Volume' has no unit" in await check(header.replace(" (uL)", "") + "R,D,A1,5")


async def test_a_folder_that_the_lab_shares_may_hold_a_list_with_one_side(tmp_path):
    (root := tmp_path / "lab" / "lists").mkdir(parents=True)
    (root / "fill.csv").write_text("Well,Volume (uL)\nB2,20\n", encoding="utf-8")
    with (one_robot(root.parent) / "lab.yaml").open("a", encoding="utf-8") as settings:
        settings.write("artifacts: {folders: [lists]}\n")
    async with Bench(root.parent) as bench:
        for each in on_the_deck():
            await bench.operator("inventory_add", **each)
        step = {"step": "transfer", "worklist": "lists/fill.csv", "source": "R", "destination": "D"}
        assert volume_ul(await bench.agent("check_plan", plan=plan(step))) == 20


async def test_an_mcp_client_names_a_worklist_by_its_id_or_its_path(tmp_path):
    with Daemon(one_robot(tmp_path / "lab")) as daemon, daemon.connect(token=daemon.token) as lab:
        for each in on_the_deck():
            lab.call("inventory_add", **each)
        stored = lab.put_artifact(listing(tmp_path / "outside.csv", 30))["id"]
        (daemon.root / "patients.csv").write_text(PRIVATE[0], encoding="utf-8")
        server = daemon.run("connect", "cursor")[1]["config"]["mcpServers"]["hardware"]
        async with Client(StdioServerParameters(**server)) as client:

            async def tool(name, **arguments):
                return json.loads((await client.call_tool(name, arguments)).content[0].text)

            for worklist in (stored, listing(daemon.root / "here.csv").name):
                await tool("start_run", run_id=worklist[:4], plan=picking(worklist))
                lab.call("approve", id=worklist[:4])
                assert (await tool("wait", run_id=worklist[:4], wait_s=50))["status"] == "succeeded"
            assert (await tool("inventory", labware="D", well="B2"))["wells"][0]["volume_ul"] == 50
            assert "is not stored" in str(await tool("check_plan", plan=picking("patients.csv")))
            assert "patients" not in str(await tool("wait", cursor=0, wait_s=0))


def test_the_command_line_and_the_sdk_send_no_other_file(tmp_path):
    file, written = tmp_path / "private.txt", tmp_path / "plan.json"
    written.write_text(json.dumps(picking(str(file))), encoding="utf-8")
    with Daemon(one_robot(tmp_path / "lab")) as daemon, daemon.connect() as lab:
        for text in PRIVATE:
            file.write_text(text, encoding="utf-8")
            with pytest.raises(Refused, match=r"no header|is not stored"):
                lab.call("check_plan", plan=picking(file))
        assert "no header" in daemon.run("plan", "check", written)[1]["error"]["message"]
        with reading(daemon.root) as journal:
            assert not list(journal.events(kinds=["artifact_stored"]))


def test_the_command_line_and_the_sdk_send_the_file_along(tmp_path, monkeypatch):
    file = listing(tmp_path / "work" / "挑样.txt")
    (written := file.with_name("plan.yaml")).write_text(
        "experiment_id: 007\noperation_sequence:\n  - {step: transfer, worklist: 挑样.txt}\n",
        encoding="utf-8",
    )
    with Daemon(one_robot(tmp_path / "lab")) as daemon, daemon.connect(token=daemon.token) as lab:
        for each in on_the_deck():
            lab.call("inventory_add", **each)
        assert volume_ul(daemon.run("plan", "check", written)[1]) == 20
        assert daemon.run("run", "start", written, "--run-id", "r")[1]["experiment_id"] == "007"
        monkeypatch.chdir(listing(file, 30).parent)
        for worklist in (file, file.name, Path(file.name), lab.put_artifact(file)["id"].upper()):
            assert volume_ul(lab.call("check_plan", plan=(asked := picking(worklist)))) == 30
            assert asked == picking(worklist)
        file.unlink()
        lab.call("approve", id="r")
        assert daemon.run("run", "wait", "r")[1]["status"] == "succeeded"
        assert lab.call("inventory", labware="D", well="B2")["wells"][0]["volume_ul"] == 20


async def test_a_gateway_takes_its_own_files_and_those_that_a_bench_has(tmp_path):
    bench_root = one_robot(tmp_path / "east")
    with (bench_root / "lab.yaml").open("a", encoding="utf-8") as settings:
        settings.write("labware: {strip: {form: plate, rows: 8, capacity_ul: 200}}\n")
    async with linked(tmp_path, {"east": bench_root}) as gateway:
        assert (await gateway.call("describe"))["labware_kinds"]["strip"] == "plate, 8 x 1 of 200 uL"
        for each in on_the_deck():
            await gateway.operator("inventory_add", **each)
        east = gateway.hosts["east"].service.kernel.artifacts
        stored = east.add("there.csv", listing(tmp_path / "there.csv", 30).read_bytes())
        assert volume_ul(await gateway.call("check_plan", plan=picking(stored.id))) == 30
        file = listing(gateway.root / "here.csv")
        await gateway.call("start_run", run_id="r", plan=picking("here.csv"))
        file.unlink()
        await gateway.operator("approve", id="r")
        assert (await gateway.call("wait", run_id="r", wait_s=60))["status"] == "succeeded"
        assert (await gateway.call("inventory", labware="D", well="B2"))["wells"][0]["volume_ul"] == 20
