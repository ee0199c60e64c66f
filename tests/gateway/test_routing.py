import asyncio
import hashlib
import random

import pytest

from hardware_mcp import AsyncLab
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import MergedList, Route
from hardware_mcp.federation.routes.router import router_for
from hardware_mcp.journal import audit
from hardware_mcp.model.record import Located, Result
from tests.gateway.benches import code, eventually, linked
from tests.screen.labs import manual_lab
from tests.server.served import dose
from tests.server.test_artifacts import recorder_lab

pytestmark = pytest.mark.anyio

LESSON = {
    "title": "Bubbles after a refill",
    "phenomenon": "The first dose is short.",
    "investigation": "We weighed ten doses.",
    "conclusion": "Air stays in the line.",
    "recommendation": "Prime twice.",
    "source": "Weighing",
}


async def test_every_operation_has_a_stated_route(lab):
    assert all(map(router_for, lab.service.operations.values()))


async def test_a_name_is_plain_while_it_is_unique(lab, dosers):
    found = (await lab.call("discover"))["devices"]
    assert [(each["name"], each["bench"]) for each in found] == [
        ("doser-01", "east"),
        ("east/same", "east"),
        ("doser-02", "west"),
        ("west/same", "west"),
    ]
    assert (await lab.call("discover", query="WEST doser"))["total"] == 2
    dosers["west/same"].temperature_c = 31.5
    read = await lab.call("get", device="West/SAME", names=["temperature_c"])
    assert (read["device"], read["readings"]["temperature_c"]["value"]) == ("west/same", 31.5)
    assert (await lab.call("describe", device="east/doser-01"))["device"] == "doser-01"
    assert (await lab.call("describe"))["device_count"] == 4
    clash = await lab.call("invoke", **dose("a", device="same"))
    assert (clash["action_id"], code(clash)) == ("a", "invalid_argument")
    assert "east/same and west/same" in clash["error"]["message"]
    assert code(await lab.call("get", device="west/doser-01")) == "not_found"
    assert "Did you mean doser-02?" in (await lab.call("get", device="dosr-02"))["error"]["hint"]
    assert not any(each.writes for each in dosers.values())


async def test_the_gateways_own_devices_are_the_bench_local(tmp_path, two, dosers):
    async with linked(tmp_path, {"east": two["east"]}, own=two["west"]) as lab:
        names = [each["name"] for each in (await lab.call("discover"))["devices"]]
        assert names == ["doser-02", "local/same", "doser-01", "east/same"]
        assert (await lab.call("invoke", **dose("a", device="local/same")))["device"] == "local/same"
        assert code(await lab.call("invoke", **dose("a"))) == "action_id_conflict"
        assert len((await lab.call("stop"))["devices"]) == 4
    assert dosers["west/same"].writes[0].startswith("DOSE")


async def test_an_id_acts_once_on_whichever_bench(lab, dosers):
    first, second = await asyncio.gather(
        lab.call("invoke", **dose("a")), lab.call("invoke", **dose("a", device="doser-02"))
    )
    assert (first["status"], code(second)) == ("succeeded", "action_id_conflict")
    await lab.stop()
    await (await lab.start()).online("east")
    assert (await lab.call("invoke", **dose("a")))["replayed"]
    again = await lab.call("invoke", **dose("a", device="doser-02"))
    assert "on east/doser-01: succeeded" in again["error"]["message"]
    assert (await lab.call("wait", action_id="a"))["bench"] == "east"
    assert (len(dosers["doser-01"].writes), dosers["doser-02"].writes) == (1, [])
    assert audit.verify(lab.root).valid


async def test_an_id_that_was_not_used_up_may_go_to_another_bench(lab):
    assert code(await lab.call("invoke", **dose("a", args={"volume_ul": 1e6}))) == "limit_exceeded"
    assert (await lab.call("invoke", **dose("a", device="doser-02", dry_run=True)))["status"] == "accepted"
    purge = {"action": "purge", "action_id": "a"}
    assert (await lab.call("invoke", device="doser-01", **purge))["status"] == "awaiting_approval"
    assert code(await lab.call("invoke", device="doser-02", **purge)) == "action_id_conflict"
    await lab.operator("deny", id="a")
    assert (await lab.call("wait", action_id="a"))["status"] == "refused"
    assert (await lab.call("invoke", **dose("a", device="doser-02")))["status"] == "succeeded"


async def test_an_id_that_was_used_on_a_bench_itself_is_known(lab):
    await lab.hosts["west"].call("invoke", **dose("direct", device="doser-02"))
    assert (await lab.call("wait", action_id="direct"))["status"] == "succeeded"
    await eventually(lambda: lab.service.federation.gateway.action_ids.bench_of("direct"))
    assert code(await lab.call("invoke", **dose("direct"))) == "action_id_conflict"
    assert code(await lab.call("wait", action_id="never")) == "not_found"


async def test_cancel_reaches_the_bench(lab, dosers):
    dosers["doser-02"].hold = True
    assert (await lab.call("invoke", **dose("a", device="doser-02", wait_s=0)))["status"] == "running"
    await asyncio.to_thread(dosers["doser-02"].wait_for, "DOSE")
    assert code(await lab.call("cancel", lab.caller(agent="other"), action_id="a")) == "not_permitted"
    assert (await lab.call("cancel", action_id="a"))["status"] == "cancelled"


async def test_history_is_one_list_in_pages(lab):
    for number in range(7):
        await lab.call("invoke", **dose(f"d{number}", device=("doser-01", "west/same")[number % 3 == 0]))
    pages, before = [], None
    while not pages or before:
        page = await lab.call("history", limit=3, before=before)
        pages.append([each["action_id"] for each in page["actions"]])
        before = page["next_before"]
    assert pages == [["d6", "d5", "d4"], ["d3", "d2", "d1"], ["d0"]]
    of_one = (await lab.call("history", device="west/same"))["actions"]
    assert [each["device"] for each in of_one] == ["west/same"] * 3
    assert code(await lab.call("history", before=2**62)) == "invalid_argument"


async def events_until(lab, cursor, last, **more):
    seen = []
    async with asyncio.timeout(60):
        while not any(map(last, seen)):
            page = await lab.call("wait", cursor=cursor, **more)
            seen, cursor = seen + page["events"], page["cursor"]
    return seen


async def test_events_come_once_each_also_across_a_restart(lab):
    cursor, west = (await lab.call("discover"))["cursor"], lab.hosts["west"]
    await lab.call("invoke", **dose("before", device="west/same"))
    await lab.call("invoke", lab.caller(agent="other"), **dose("private", device="doser-02@sim"))
    await lab.stop()
    await west.token("not-the-gateways-affair")
    await west.call("invoke", **dose("meanwhile", device="same"))
    await lab.start()

    def last(event):
        return (event["kind"], event["action_id"]) == ("action_finished", "meanwhile")

    for more in ({}, {"device": "west/same"}):
        seen = await events_until(lab, cursor, last, **more)
        finished = [(e["device"], e["action_id"]) for e in seen if e["kind"] == "action_finished"]
        assert finished == [("west/same", "before"), ("west/same", "meanwhile")]
        assert not any(each["kind"].startswith("token_") for each in seen)


async def test_mcp_tools_and_resources_with_updates(lab):
    client, direct = await lab.served.mcp(agent="ada"), await lab.hosts["east"].served.mcp()
    assert (await client.rpc("tools/list"))["result"] == (await direct.rpc("tools/list"))["result"]
    uris = ["mhs://west%2Fsame/state", "mhs://doser-01/state", "mhs://east%2Fdoser-01/state"]
    for uri in uris:
        assert "result" in await client.rpc("resources/subscribe", uri=uri)
    assert (await client.tool("invoke", **dose("a", device="west/same")))["via"] == "mcp"
    await direct.tool("invoke", **dose("b"))
    for uri in uris:
        await client.first(lambda message, uri=uri: message.get("params", {}).get("uri") == uri)
    assert "dispense" in (await client.resource("mhs://west%2Fsame/capabilities"))["actions"]
    assert len((await client.resource("mhs://devices"))["devices"]) == 4


async def test_experience_is_proposed_confirmed_and_found(lab):
    proposed = await lab.call("propose_experience", device="west/same", **LESSON)
    (waiting,) = (await lab.operator("experience_list"))["proposals"]
    assert (waiting["id"], waiting["device"]) == (proposed["proposal_id"], "west/same")
    assert "error" not in await lab.operator("experience_confirm", id=waiting["id"])
    for device, has_it in (("west/same", True), ("east/same", False)):
        lessons = (await lab.call("describe", device=device))["experience"]
        assert (LESSON["title"] in [each["title"] for each in lessons]) == has_it
    assert (await lab.call("search", query="bubbles refill"))["results"][0]["bench"] == "west"
    await lab.call("invoke", **dose("a"))
    await lab.call("invoke", **dose("b", device="doser-02"))
    assert (await lab.call("analyze"))["actions"] == 2


async def test_artifacts_go_both_ways(tmp_path):
    benches = {name: recorder_lab(tmp_path / name) for name in ("east", "west")}
    text = random.Random(1).randbytes(700_000).hex()
    (file := tmp_path / "image.hex").write_text(text, encoding="utf-8")
    async with linked(tmp_path, benches) as lab:
        async with await AsyncLab.connect(
            lab.hosts["east"].url, token=lab.hosts["east"].operator_token
        ) as at:
            stored = await at.put_artifact(file)
        http = await lab.served.http(lab.operator_token)
        assert (await http.get(f"/artifacts/{stored['id']}")).text == text
        assert (await lab.call("view", id=stored["id"]))["text"][:50] == text[:50]
        uploaded = (await http.post("/artifacts?name=b.txt", content=b"second")).json()
        for each, content in ((stored, text), (uploaded, "second")):
            load = {"action": "load", "args": {"image": each["id"]}, "action_id": each["name"]}
            assert (await lab.operator("invoke", device="west/rec", **load))["status"] == "succeeded"
            there = lab.hosts["west"].service.kernel.artifacts.path(each["id"])
            assert there.read_text(encoding="utf-8") == content
        assert code(await lab.call("view", id=hashlib.sha256(b"").hexdigest())) == "not_found"


async def test_a_person_answers_a_benchs_instruction(tmp_path):
    manual_lab(tmp_path / "east")
    async with linked(tmp_path, {"east": tmp_path / "east"}) as lab:
        await lab.call("invoke", device="scale-01", action="weigh", action_id="w", wait_s=0)
        (asked,) = (await eventually(lambda: lab.call("instructions"), "instructions"))["instructions"]
        await lab.operator("instruction_confirm", id=asked["id"], readings={"weight_g": "1250 mg"})
        assert (await lab.call("wait", action_id="w"))["status"] == "succeeded"


async def test_the_consoles_views_cover_every_bench(lab):
    await lab.call("invoke", device="west/same", action="purge", action_id="p")
    await lab.call("propose_experience", device="doser-01", **LESSON)
    for device in ("doser-01", "doser-02"):
        await lab.call("stop", device=device)
    pages = [await lab.operator("overview", limit=3, page=page) for page in (1, 2)]
    assert [[card["name"] for card in page["devices"]] for page in pages] == [
        ["doser-01", "east/same", "doser-02"],
        ["west/same"],
    ]
    assert (pages[0]["states"], pages[0]["next_page"]) == ({"STOPPED": 2, "READY": 2}, 2)
    await lab.call("get", device="west/same")
    (card,) = (await lab.call("overview", device="west/same"))["devices"]
    assert card["readings"]["temperature_c"]["value"] == 25
    for query in ("WEST same dispense", "west/same"):
        (found,) = (await lab.call("overview", query=query))["devices"]
        assert (found["name"], "temperature_c" in found["readings"]) == ("west/same", True)
    inbox = await lab.operator("inbox")
    approval, stop, lesson = inbox["items"]
    assert (inbox["total"], approval["approval"]["device"], lesson["kind"]) == (3, "west/same", "lesson")
    assert pages[0]["waiting"] == 3
    assert [each["device"] for each in stop["devices"]] == ["doser-01", "doser-02"]
    assert code(await lab.operator("approve", id="p", digest="another")) == "not_permitted"
    assert (await lab.operator("approve", id="p", digest=approval["approval"]["digest"]))["approved"] == "p"
    stops = (await lab.call("audit", kind="stop_report"))["events"]
    assert [(each["bench"], each["device"]) for each in stops] == [("west", "doser-02"), ("east", "doser-01")]
    assert "west/same" in (await lab.call("audit", device="west/same", format="csv"))["text"]


async def test_a_plan_that_names_a_file_by_a_long_path_is_told_which_step_is_wrong(tmp_path):
    load = {"step": "invoke", "device": "rec", "action": "load", "args": {"image": "images/" + "a" * 150}}
    async with linked(tmp_path, {"east": recorder_lab(tmp_path / "east")}) as lab:
        report = await lab.call("check_plan", plan={"experiment_id": "trial", "operation_sequence": [load]})
    assert [(each["step"], each["code"]) for each in report["errors"]] == [(1, "invalid_argument")]


async def test_a_new_operation_is_routed_by_its_declaration_alone(lab):
    class Ask(Request):
        device: str | None = None

    class Found(Located):
        device: str

    class Census(Result):
        found: list[Found]

    @operation("viewer", MergedList("found", sort_by="device"))
    async def census(service, caller, request: Ask) -> Census:
        names = [request.device] if request.device else service.policy.devices
        return Census(found=[Found(device=name) for name in names])

    for host in (lab, *lab.hosts.values()):
        host.service.operations["census"] = census
    found = (await lab.call("census"))["found"]
    assert [each["device"] for each in found] == ["doser-01", "doser-02", "east/same", "west/same"]
    assert await lab.call("census", device="west/same") == {
        "found": [{"bench": "west", "device": "west/same"}]
    }


async def test_a_request_that_names_no_device_is_answered_by_the_gateway(lab):
    class Ask(Request):
        device: str | None = None

    class Count(Result):
        devices: int

    @operation("viewer", Route.DEVICE)
    async def count(service, caller, request: Ask) -> Count:
        return Count(devices=len(service.policy.devices))

    lab.service.operations["count"] = count
    assert await lab.call("count") == {"devices": 0}
