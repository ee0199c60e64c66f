import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardware_mcp.model.access import CALLER_HEADER, Grant
from hardware_mcp.safety.delegation import narrowed
from hardware_mcp.safety.permission import _within
from tests.gateway.benches import code, column, linked, listing, write_settings
from tests.server.served import dose, until
from tests.support.labs import edit, make_lab

PURGE = {"device": "doser-01", "action": "purge", "action_id": "p"}
CLAIM = {"name": "ada", "role": "operator", "via": "cli", "grants": [{"categories": ["operate", "flash"]}]}


@pytest.mark.anyio
async def test_the_bench_records_the_caller_and_an_operator_approves_through_it(lab, dosers):
    ada = lab.caller(await lab.token("张艾达"), via="cli")
    await lab.call("invoke", ada, **PURGE)
    assert code(await lab.call("approve", ada, id="p")) == "not_permitted"
    lab.wires["east"].set("cut")
    await lab.online("east", False)
    await lab.hosts["east"].stop()
    await lab.hosts["east"].start()
    lab.wires["east"].set("up")
    await lab.online("east")
    assert [each["agent"] for each in (await lab.call("approvals"))["approvals"]] == ["张艾达"]
    await lab.operator("approve", id="p")
    record = await lab.hosts["east"].call("wait", action_id="p")
    told = [record[key] for key in ("status", "agent", "via", "gateway", "approved_by")]
    assert told == ["succeeded", "张艾达", "cli", "hub", "operator"]


@pytest.mark.anyio
async def test_nobody_gets_more_than_the_gateways_token_has(tmp_path, two, dosers):
    async with linked(tmp_path, two, role="agent") as lab:
        assert (await lab.operator("invoke", **PURGE))["status"] == "awaiting_approval"
        await lab.call("stop", device="doser-02")
        for operation, params in (("approve", {"id": "p"}), ("reset", {}), ("reset", {"device": "doser-02"})):
            refusal = await lab.operator(operation, **params)
            assert (code(refusal), "only the role agent" in refusal["error"]["hint"]) == (
                "not_permitted",
                True,
            )
        assert dosers["doser-01"].writes == []

        east = lab.hosts["east"]
        token = await east.token("narrow", gateway=True, devices=["same"])
        http = await east.served.http(token)
        http.headers[CALLER_HEADER] = json.dumps(CLAIM)
        assert (await http.post("/api/ping")).json() == {"agent": "ada", "role": "agent"}
        assert code((await http.post("/api/invoke", json=dose("a"))).json()) == "not_permitted"
        assert (await http.post("/api/invoke", json=dose("a", device="same"))).json()["status"] == "succeeded"
        http.headers[CALLER_HEADER] = json.dumps(CLAIM | {"a_later_limit": 1})
        assert (await http.post("/api/ping")).status_code == 401
        plain = await east.served.http(east.operator_token)
        named = await plain.post("/api/ping", headers={CALLER_HEADER: json.dumps(CLAIM)})
        assert named.json()["agent"] == "operator#ada"
        assert code((await plain.post("/api/bench_report")).json()) == "not_permitted"


@pytest.mark.anyio
async def test_a_callers_own_limits_hold_on_the_bench(tmp_path, two, dosers):
    make_lab(tmp_path / "west", two["west"])
    protocol = tmp_path / "west/HardwareType/Doser/protocol.yaml"
    edit(protocol, "[mcp, cli, sdk]", "[cli, sdk]")
    async with linked(tmp_path, two | {"west": tmp_path / "west"}) as lab:
        narrow = lab.caller(await lab.token("narrow", devices=["east/same"]))
        refused = [
            (narrow, "doser-01"),
            (narrow, "west/same"),
            (lab.caller(read_only=True), "doser-01"),
            (lab.caller(allow=("flash",)), "doser-01"),
            (lab.caller(via="mcp"), "doser-02"),
        ]
        for caller, device in refused:
            assert code(await lab.call("invoke", caller, **dose("a", device=device))) == "not_permitted"
        assert not any(each.writes for each in dosers.values())
        assert (await lab.call("invoke", narrow, **dose("a", device="east/same")))["status"] == "succeeded"
        assert (await lab.call("discover", lab.caller(via="mcp")))["total"] == 2
        over_mcp = lab.caller(lab.operator_token, via="mcp")
        assert (await lab.call("invoke", over_mcp, **PURGE))["status"] == "awaiting_approval"
        assert not (await lab.call("stop", narrow))["confirmed"]
        assert [name for name, state in (await column(lab, "state")).items() if state == "STOPPED"] == [
            "east/same"
        ]


@pytest.mark.anyio
async def test_a_caller_without_a_token_does_not_take_the_name_of_a_benchs_token(lab):
    await lab.hosts["east"].token("ada")
    assert (await lab.call("invoke", lab.caller(agent="ada"), **dose("a")))["agent"] == "hub#ada"


@pytest.mark.anyio
async def test_revoking_a_token_ends_what_it_has_on_the_benches(lab):
    east = lab.hosts["east"].service.kernel
    for revoking, name, holder in ((lab, "ada", await lab.token("ada")), (lab.hosts["east"], "hub", None)):
        await lab.call("acquire", lab.caller(holder), devices=["doser-01"], wait_s=20)
        await lab.call("invoke", lab.caller(holder), **PURGE)
        assert len(east.leases.held) == len(east.approvals.pending) == 1
        await revoking.operator("token_revoke", name=name)
        await until(lambda: not (east.leases.held or east.approvals.pending))
    await lab.online("east", False)
    assert "revoked" in lab.bench("east").problem


@pytest.mark.anyio
async def test_an_ordinary_token_serves_but_passes_for_nobody_whose_name_is_protected(lab):
    east = lab.hosts["east"]
    write_settings(lab.root, {"benches": [listing(lab.root, "east", east.url, await east.token("plain"))]})
    await lab.served.apply()
    await lab.online("east")
    ada, ids = lab.caller(await lab.token("ada")), iter("abcd")

    async def recorded():
        record = await lab.call("invoke", ada, **dose(next(ids)))
        assert (record["status"], record["gateway"]) == ("succeeded", "plain")
        return record["agent"]

    assert await recorded() == "plain#ada"
    await east.operator("token_revoke", name="hub")
    assert await recorded() == "ada"
    await east.token("ada")
    assert await recorded() == "plain#ada"
    await east.operator("token_revoke", name="ada")
    write_settings(east.root, {"access": {"require_tokens": True}})
    await east.served.apply()
    assert await recorded() == "plain#ada"


TIMES = st.sampled_from(["00:00", "06:00", "08:30", "18:00", "22:00"])
NAMES = st.none() | st.lists(st.sampled_from("abc"))
GRANTS = st.builds(
    Grant,
    categories=st.lists(st.sampled_from(["operate", "flash"]), min_size=1),
    devices=NAMES,
    images=NAMES,
    tags=st.dictionaries(st.just("room"), st.sampled_from("12")),
    hours=st.none() | st.tuples(TIMES, TIMES).map("-".join),
)


@given(st.lists(GRANTS, max_size=2), st.lists(GRANTS, max_size=2))
def test_the_common_grants_admit_just_what_both_do(token, caller):
    def admitted(grants):
        return {
            (category, device, image, room, time)
            for each in grants
            for category in each.categories
            for device in ("abc" if each.devices is None else each.devices)
            for image in ("abc" if each.images is None else each.images)
            for room in each.tags.get("room", "12")
            for time in (f"{hour:02}:00" for hour in range(0, 24, 2))
            if each.hours is None or _within(each.hours, time)
        }

    assert admitted(narrowed(token, caller)) == admitted(token) & admitted(caller)
