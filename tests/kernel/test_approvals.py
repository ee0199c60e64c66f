import pytest

from hardware_mcp.kernel.actions.approvals import MAX_PENDING_PER_AGENT
from tests.support.bench import code
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
D = "doser-01"


async def test_a_person_sees_the_exact_request_and_approves_it_once(bench, doser):
    record = await bench.agent.set(D, "setpoint_c", "158 degF", action_id="a", reason="melt the wax")
    assert record["status"] == "awaiting_approval"
    (shown,) = (await bench.operator("approvals"))["approvals"]
    assert (shown["agent"], shown["reason"], shown["reversible"]) == ("agent-a", "melt the wax", True)
    assert (shown["args"], shown["units"]) == ({"value": 70.0}, {"value": "degC"})
    assert code(await bench.caller("agent-b").invoke(D, "prime")) == "succeeded"
    assert (await bench.agent.set(D, "setpoint_c", 70, action_id="a"))["replayed"]

    await bench.operator("approve", id="a")
    record = await bench.agent("wait", action_id="a")
    assert (record["status"], record["approved_by"]) == ("succeeded", "operator")
    assert code(await bench.operator("approve", id="a")) == ("refused", "not_found")
    assert code(await bench.agent.set(D, "setpoint_c", 70)) == "awaiting_approval"
    assert doser.writes == ["PRIME", "SP 70.0"]


async def test_only_an_operator_outside_mcp_approves_or_needs_no_approval(bench, doser):
    over_mcp = bench.caller(via="mcp", token=bench.operator_token)
    assert code(await over_mcp.invoke(D, "purge", action_id="a")) == "awaiting_approval"
    for caller in (over_mcp, bench.agent):
        assert code(await caller("approve", id="a")) == ("refused", "not_permitted")
    assert doser.writes == []
    assert code(await bench.operator.invoke(D, "purge")) == "succeeded"


@pytest.mark.parametrize("ending", ["deny", "expire", "cancel"])
async def test_a_request_that_is_not_approved_is_refused_and_frees_its_id(bench, doser, ending):
    await bench.agent.invoke(D, "purge", action_id="a")
    if ending == "deny":
        await bench.operator("deny", id="a", reason="last bottle")
    elif ending == "expire":
        bench.advance(901)
    else:
        await bench.agent("cancel", action_id="a")
    assert code(await bench.operator("approve", id="a")) == ("refused", "not_found")
    assert (await bench.agent("wait", action_id="a"))["status"] == "refused"
    await bench.restart()
    assert (await bench.agent("wait", action_id="a"))["status"] == "refused"
    assert doser.writes == []
    assert code(await bench.agent.invoke(D, "prime", action_id="a")) == "succeeded"


@pytest.mark.parametrize(
    ("change", "expected"),
    [("lid", "interlock_open"), ("lease", "leased"), ("busy", "device_busy"), ("off", "device_offline")],
)
async def test_everything_is_checked_again_at_dispatch(bench, doser, change, expected):
    await bench.agent.invoke(D, "purge", action_id="a")
    other = bench.caller("agent-b")
    if change == "lid":
        doser.lid_closed = False
    elif change == "lease":
        await other("acquire", devices=[D])
    elif change == "busy":
        doser.primed = doser.hold = True
        await other.invoke(D, "dispense", {"volume_ul": 5}, wait_s=0)
    else:
        doser.power_off()
    await bench.operator("approve", id="a")
    assert code(await bench.agent("wait", action_id="a")) == ("refused", expected)
    assert "PURGE" not in doser.writes


async def test_an_approval_is_bound_to_the_policy_and_the_token(bench, doser):
    ci = bench.caller(token=(await bench.operator("token_create", name="ci", role="agent"))["token"])
    await ci.invoke(D, "purge", action_id="a")
    await bench.operator("token_revoke", name="ci")
    await bench.agent.invoke(D, "purge", action_id="b")
    edit(bench.root / "HardwareType/Doser/safety.yaml", "max: 65", "max: 60")
    await bench.apply()
    for action_id in "ab":
        assert code(await bench.operator("approve", id=action_id)) == ("refused", "not_found")
        assert code(await bench.agent("wait", action_id=action_id)) == ("refused", "not_permitted")
    assert doser.writes == []


async def test_a_request_keeps_waiting_across_a_restart(bench, doser):
    await bench.agent.invoke(D, "purge", action_id="a")
    await bench.restart()
    assert code(await bench.agent("wait", action_id="a", wait_s=0)) == "awaiting_approval"
    await bench.operator("approve", id="a")
    assert code(await bench.agent("wait", action_id="a")) == "succeeded"
    assert doser.writes == ["PURGE"]


async def test_one_agent_cannot_bury_the_operator(bench):
    answers = [await bench.agent.invoke(D, "purge") for _ in range(MAX_PENDING_PER_AGENT + 1)]
    assert [each["status"] for each in answers[-2:]] == ["awaiting_approval", "refused"]
