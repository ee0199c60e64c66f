import pytest

from hardware_mcp.transport.mcp.updates import Watch
from tests.server.served import NEW, OLD, dose, serve
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio

STATE = "mhs://doser-01/state"


async def subscribed(served, revision, *uris, **hello):
    client = await served.mcp(revision, **hello)
    if revision == OLD:
        for uri in uris:
            assert "result" in await client.rpc("resources/subscribe", uri=uri)
    else:
        wanted = {"resourceSubscriptions": uris, "resourcesListChanged": True}
        client.stream = client.request("subscriptions/listen", notifications=wanted)
        assert (await client.next())["params"]["notifications"]["resourceSubscriptions"] == list(uris)
    return client


def updated(client):
    return [each["params"]["uri"] for each in client.seen if each.get("method", "").endswith("/updated")]


async def update_of(client, uri):
    await client.first(lambda message: uri in updated(client))


async def test_every_listed_resource_can_be_read(served, revision):
    client = await served.mcp(revision)
    uris = [each["uri"] for each in (await client.rpc("resources/list"))["result"]["resources"]]
    templates = (await client.rpc("resources/templates/list"))["result"]["resourceTemplates"]
    assert templates.pop()["uriTemplate"] == "mhs://{device}/frames/{frame_id}"
    assert uris == ["mhs://devices", *(each["uriTemplate"].format(device="doser-01") for each in templates)]
    devices, capabilities, state, experience = [await client.resource(uri) for uri in uris]
    described = await client.tool("describe", device="doser-01")
    assert [each["name"] for each in devices["devices"]] == ["doser-01"]
    assert capabilities["actions"] == described["actions"]
    assert "state" not in capabilities
    assert (state["state"], state["readings"]["temperature_c"]["value"]) == ("READY", 25)
    assert experience["experience"] == described["experience"] != []


async def test_chinese_names_and_twins_may_be_percent_encoded_or_not(tmp_path, doser):
    async with serve(make_lab(tmp_path, {"加样器": doser.port})) as served:
        client = await served.mcp()
        listed = (await client.rpc("resources/list"))["result"]["resources"][2]["uri"]
        assert listed.isascii()
        for uri in (listed, "mhs://加样器/state"):
            assert (await client.resource(uri))["device"] == "加样器"
        for uri in (listed.replace("/state", "%40sim/state"), "mhs://加样器@sim/state"):
            assert (await client.resource(uri))["device"] == "加样器@sim"


async def test_the_list_is_paged_and_the_devices_resource_is_whole(tmp_path):
    root = make_lab(tmp_path, {f"d{n:03}": 1 for n in range(110)})
    for file in root.glob("HardwareInstance/*/instance.md"):
        file.write_text("---\ntype: Doser\nstatus: maintenance\n---\n", encoding="utf-8")
    for file in root.glob("HardwareInstance/*/connection.yaml"):
        file.write_text("simulated: true\n", encoding="utf-8")
    async with serve(root) as served:
        client = await served.mcp()
        pages = [(await client.rpc("resources/list"))["result"]]
        while "nextCursor" in pages[-1]:
            pages.append((await client.rpc("resources/list", cursor=pages[-1]["nextCursor"]))["result"])
        uris = [each["uri"] for page in pages for each in page["resources"]]
        assert len(pages) > 1
        assert len(uris) == len(set(uris)) == 1 + 3 * 110
        assert len((await client.resource("mhs://devices"))["devices"]) == 110
        assert (await client.rpc("resources/list", cursor="x"))["error"]["code"] == -32602


@pytest.mark.parametrize(
    "uri", ["mhs://doser-02/state", "mhs://doser-01/nothing", "file:///x", "mhs://%ff/state"]
)
async def test_a_resource_that_does_not_exist_is_an_error_with_a_hint(served, uri):
    client = await served.mcp()
    for method in ("resources/read", "resources/subscribe"):
        error = (await client.rpc(method, uri=uri))["error"]
        assert (error["code"], error["data"]["uri"], error["data"]["error"]["code"]) == (
            -32602,
            uri,
            "not_found",
        )


async def test_an_instrument_that_is_off_still_has_a_state(served, doser):
    doser.power_off()
    state = await (await served.mcp()).resource(STATE)
    assert (state["state"], state["readings"]) == ("OFFLINE", {})


async def test_a_type_that_is_not_bound_to_mcp_shows_nothing_through_resources(served):
    edit(served.root / "HardwareType/Doser/protocol.yaml", "[mcp, cli, sdk]", "[cli, sdk]")
    await served.apply()
    client = await served.mcp()
    assert (await client.rpc("resources/read", uri=STATE))["error"]["data"]["error"][
        "code"
    ] == "not_permitted"


async def test_the_state_updates_when_an_action_finishes_under_the_name_that_was_subscribed(served, revision):
    client = await subscribed(served, revision, "mhs://DOSER-01/state", "mhs://devices")
    bystander = await subscribed(served, revision, "mhs://doser-01/experience")
    await served.operator("invoke", **dose("d1"))
    await update_of(client, "mhs://DOSER-01/state")
    await update_of(client, "mhs://devices")
    await bystander.rpc("tools/list")
    assert updated(bystander) == []


async def test_nothing_comes_after_unsubscribing(served):
    client = await subscribed(served, OLD, STATE, "mhs://devices")
    await client.rpc("resources/unsubscribe", uri=STATE)
    client.seen.clear()
    await served.operator("invoke", **dose("d1"))
    await update_of(client, "mhs://devices")
    assert STATE not in updated(client)


async def test_an_agent_that_follows_nothing_is_not_troubled_with_actions(served, revision, monkeypatch):
    told, note = [], Watch._note
    monkeypatch.setattr(Watch, "_note", lambda watch, event: (told.append(event.kind), note(watch, event)))
    client = await served.mcp(revision)
    if revision == NEW:
        client.request("subscriptions/listen", notifications={"resourcesListChanged": True})
    await client.rpc("tools/list")
    assert (await served.operator("invoke", **dose("d1")))["status"] == "succeeded"
    edit(served.root / "HardwareType/Doser/safety.yaml", "max: 80", "max: 70")
    await served.apply()
    await client.first(lambda message: message.get("method") == "notifications/resources/list_changed")
    assert told == ["policy_applied"]


async def test_another_agents_twin_is_silent(served, revision):
    twin = "mhs://doser-01@sim/state"
    mine = await subscribed(served, revision, twin, agent="me")
    yours = await subscribed(served, revision, twin, STATE, agent="you")
    await served.operator("get", device="doser-01")
    await mine.tool("invoke", device="doser-01@sim", action="prime", action_id="p1")
    await update_of(mine, twin)
    await yours.rpc("tools/list")
    assert twin not in updated(yours)


async def test_an_apply_changes_the_list_and_the_capabilities(served, revision):
    client = await subscribed(served, revision, "mhs://doser-01/capabilities")
    edit(served.root / "HardwareType/Doser/safety.yaml", "max: 80", "max: 70")
    await served.apply()
    await client.first(lambda message: message.get("method") == "notifications/resources/list_changed")
    await update_of(client, "mhs://doser-01/capabilities")


async def test_a_stream_ends_when_its_token_is_revoked(served):
    client = await subscribed(served, NEW, STATE, token=await served.token("robot"))
    await served.operator("token_revoke", name="robot")
    assert "result" in await client.answer(client.stream)


async def test_one_stream_takes_4096_resources_and_no_more(served):
    client = await served.mcp(NEW)
    for count, key in ((4096, "method"), (4097, "error")):
        client.request("subscriptions/listen", notifications={"resourceSubscriptions": [STATE] * count})
        assert key in await client.next()
