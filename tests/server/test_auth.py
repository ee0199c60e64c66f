import asyncio

import pytest

from hardware_mcp.api.throttle import MAX_IN_FLIGHT
from hardware_mcp.daemon import wiring
from hardware_mcp.model.errors import Refused
from tests.support.bench import Bench, code
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio
D = "doser-01"
FORBIDDEN = ("refused", "not_permitted")


@pytest.fixture
async def bench(tmp_path, doser):
    lab = make_lab(tmp_path, {D: doser.port})
    edit(lab / "HardwareType/Doser/capabilities.yaml", "require_operator: true", "category: flash")
    edit(lab / "HardwareInstance" / D / "instance.md", "limits:", "tags: {team: bio}\nlimits:")
    async with Bench(lab) as served:
        yield served


async def token(bench, name="ci", role="agent", **grant):
    return (await bench.operator("token_create", name=name, role=role, **grant))["token"]


async def configure(bench, text):
    (bench.root / "lab.yaml").write_text(text, encoding="utf-8")
    assert (await bench.apply())["applied"]


async def test_a_viewer_and_a_read_only_caller_can_only_read(bench, doser):
    viewer = bench.caller(token=await token(bench, role="viewer"))
    for caller in (viewer, bench.caller(token=bench.operator_token, read_only=True)):
        assert await caller.get(D, "primed") is False
        assert code(await caller.invoke(D, "prime")) == FORBIDDEN
        for operation in ("stop", "reset", "token_list", "apply", "shutdown"):
            assert code(await caller(operation)) == FORBIDDEN
        assert {"set", "invoke", "stop"}.isdisjoint(
            each.name for each in bench.service.offered(caller.identify())
        )
    assert doser.writes == []


async def test_a_category_is_off_until_granted_and_allow_only_narrows(bench, doser):
    assert code(await bench.caller("a", allow=("flash",)).invoke(D, "purge")) == FORBIDDEN
    told = await bench.agent("describe", device=D)
    assert (told["actions"]["purge"]["category"], told["actions"]["purge"]["granted"]) == ("flash", False)
    assert "purge" not in told["available_actions"]
    secret = await token(bench)
    assert code(await bench.caller(token=secret).invoke(D, "purge")) == FORBIDDEN
    await bench.operator("token_grant", name="ci", categories=["flash"], tags={"team": "bio"})
    assert code(await bench.caller(token=secret, allow=("operate",)).invoke(D, "purge")) == FORBIDDEN
    assert doser.writes == []
    assert code(await bench.caller(token=secret).invoke(D, "purge")) == "succeeded"
    with pytest.raises(Refused, match="flahs"):
        bench.caller("a", allow=("flahs",)).identify()


async def test_a_grant_is_narrowed_to_devices_tags_and_hours_but_a_stop_knows_no_hour(bench, doser):
    elsewhere = bench.caller(token=await token(bench, "chem", tags={"team": "chem"}))
    for refused in (elsewhere.invoke(D, "prime"), elsewhere("acquire", devices=[D]), elsewhere("stop")):
        assert code(await refused) == FORBIDDEN
    hour = bench.clock.now().astimezone().hour
    hours = f"{(hour + 23) % 24:02}:00-{(hour + 2) % 24:02}:00"
    shift = bench.caller(token=await token(bench, "shift", devices=["DOSER-01"], hours=hours))
    assert code(await shift.invoke(D, "prime")) == "succeeded"
    bench.advance(6 * 3600)
    assert code(await shift.invoke(D, "prime")) == FORBIDDEN
    assert (await shift("stop"))["confirmed"]


@pytest.mark.parametrize("grant", [{"devices": ["dozer"]}, {"categories": ["flahs"]}, {"hours": "9-5"}])
async def test_a_misspelt_grant_makes_no_token(bench, grant):
    assert (await bench.operator("token_create", name="ci", role="agent", **grant))["status"] == "refused"
    assert len((await bench.operator("token_list"))["tokens"]) == 1


async def test_nobody_takes_a_tokens_name_or_the_daemons(bench):
    secret = await token(bench)
    for name in ("ci", "CI", "ci#1", "operator", "hwmcp", "two\nlines", secret):
        with pytest.raises(Refused):
            bench.caller(name).identify()
    assert bench.caller("operator", token=secret).identify().name == "ci"
    assert bench.caller("job#7", token=secret).identify().name == "ci#7"


async def test_a_wrong_token_never_falls_back_and_tokens_can_be_required(bench):
    connected = bench.agent.identify()
    for caller in (bench.caller("a", token="wrong"), bench.caller("a", local=False)):
        with pytest.raises(Refused):
            caller.identify()
    await configure(bench, "access: {require_tokens: true}")
    assert code(await bench.service.call(connected, "discover", {})) == FORBIDDEN


async def test_a_revoked_token_ends_its_connections_and_leases(bench):
    ci = bench.caller(token=await token(bench))
    connected = ci.identify()
    await ci("acquire", devices=[D])
    await bench.operator("token_revoke", name="ci")
    await token(bench)
    assert code(await bench.service.call(connected, "discover", {})) == FORBIDDEN
    assert (await bench.agent("discover"))["devices"][0]["holder"] is None
    assert code(await bench.operator("token_revoke", name="operator")) == FORBIDDEN


async def test_no_token_is_stored_or_echoed_even_if_an_agent_pastes_it(bench):
    secret = await token(bench)
    answers = [
        await bench.agent.set(D, "setpoint_c", secret, reason=f"I was given {secret}"),
        await bench.agent.invoke(secret, secret),
        await bench.agent.invoke(D, "prime", action_id=secret),
        await bench.agent("stop", reason=secret),
        await bench.agent("acquire", **{secret: secret}),
        await bench.operator("token_list"),
    ]
    await bench.restart()
    stored = [file.read_bytes() for file in bench.root.rglob("*") if file.is_file()]
    for each in (secret, bench.operator_token):
        assert each[:30] not in str(answers)
        assert not any(each[:30].encode() in content for content in stored)


async def test_recover_replaces_the_operators_token_and_is_logged(bench):
    await bench.__aexit__()
    new = await asyncio.to_thread(wiring.recover, bench.root)
    await bench.__aenter__()
    assert bench.caller(token=new).identify().role == "operator"
    with pytest.raises(Refused):
        bench.operator.identify()
    assert len(await bench.events("token_recovered")) == 1


async def test_a_flood_meets_the_rate_limit_and_starves_neither_others_nor_a_stop(bench, doser):
    flood = await asyncio.gather(
        *(bench.agent("get", device=D, names=["primed"]) for _ in range(MAX_IN_FLIGHT + 5)),
        bench.caller("other").get(D, "lid_closed"),
    )
    assert [code(each) for each in flood[:-1]].count(("refused", "rate_limited")) == 5
    assert doser.received.index("LID?") < 5
    await configure(bench, "access: {requests_per_s: 1}")
    answers = [await bench.agent("discover") for _ in range(30)]
    assert ("refused", "rate_limited") in map(code, answers)
    assert (await bench.agent("stop"))["confirmed"]
