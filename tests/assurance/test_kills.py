"""A real daemon is killed at each step of the pipeline, and the agent repeats its request to the next."""

import asyncio
import contextlib

import pytest

from hardware_mcp.daemon.wiring import initialise, open_service
from hardware_mcp.journal import audit
from hardware_mcp.model.access import Credentials
from tests.assurance.crashing import calling, running
from tests.support.bench import eventually
from tests.support.labs import edit
from tests.support.units import UNIT, own_simulator, write_lab

pytestmark = pytest.mark.anyio

DOSE = {"device": "doser-01", "action": "dispense", "args": {"volume_ul": 100}, "action_id": "dose"}


@contextlib.asynccontextmanager
async def restarted(lab, token):
    async with open_service(lab) as service:

        def caller(**presented):
            who = service.identify(Credentials(via="sdk", local=True, **presented))
            return lambda operation, **params: service.call(who, operation, params)

        yield caller(agent="a"), caller(token=token)


@pytest.mark.parametrize(
    ("dies", "sent", "repeat"),
    [
        ("before submitting", 0, "awaiting_approval"),
        ("before asking", 0, "awaiting_approval"),
        ("after asking", 0, "awaiting_approval"),
        ("before granting", 0, "awaiting_approval"),
        ("after granting", 0, "awaiting_approval"),
        ("before recording", 0, "awaiting_approval"),
        ("after recording", 0, "unknown"),
        ("before confirming", 1, "unknown"),
        ("after confirming", 1, "unknown"),
        ("before finishing", 1, "unknown"),
        ("after finishing", 1, "succeeded"),
    ],
)
async def test_a_kill_at_any_step_doses_at_most_once_and_claims_nothing(lab, doser, dies, sent, repeat):
    edit(lab / "HardwareType/Doser/safety.yaml", "setpoint_c: {max: 65}", "dispense.volume_ul: {max: 50}")
    token = initialise(lab)
    with (
        running(lab, dies),
        calling(lab, agent="a") as agent,
        calling(lab, token=token) as operator,
        pytest.raises(ConnectionError),
    ):
        _ = agent("invoke", **DOSE), operator("approve", id="dose"), agent("wait", action_id="dose")
    assert doser.writes == ["DOSE 100.0"] * sent
    async with restarted(lab, token) as (agent, operator):
        assert (await agent("invoke", **DOSE))["status"] == repeat
        if repeat == "unknown":
            retry = await agent("invoke", **DOSE | {"action_id": "another"})
            assert retry["error"]["code"] == "needs_attention"
        assert doser.writes == ["DOSE 100.0"] * sent
        if repeat == "awaiting_approval":
            await operator("approve", id="dose")
            assert (await agent("wait", action_id="dose"))["status"] == "succeeded"
            assert doser.writes == ["DOSE 100.0"]
    assert audit.verify(lab).valid


async def test_a_stop_that_was_answered_outlives_a_kill(lab, doser):
    token = initialise(lab)
    with running(lab), calling(lab, agent="a") as agent:
        assert agent("stop")["confirmed"]
    async with restarted(lab, token) as (agent, _):
        assert (await agent("invoke", **DOSE))["error"]["code"] == "stopped"
    assert set(doser.writes) == {"STOP", "HEAT 0"}


async def test_a_repeated_request_peels_once_across_a_killed_daemon(tmp_path):
    peel = {"device": UNIT, "action": "peel", "action_id": "plate-1"}
    peeler = own_simulator("XPeel", held=True)
    try:
        token = initialise(write_lab(tmp_path, "XPeel", {**await peeler.start(), "simulated": "external"}))
        with contextlib.ExitStack() as killed:
            await asyncio.to_thread(killed.enter_context, running(tmp_path))
            agent = killed.enter_context(calling(tmp_path, agent="a"))
            assert (await asyncio.to_thread(agent, "invoke", **peel, wait_s=0))["status"] == "running"
            await eventually(lambda: peeler.moving)
        peeler.change(held=False)
        await eventually(lambda: not peeler.moving)
        async with restarted(tmp_path, token) as (agent, _):
            again = await agent("invoke", **peel)
            assert (again["status"], again["replayed"]) == ("unknown", True)
            retry = await agent("invoke", **peel | {"action_id": "plate-1-again"})
            assert retry["error"]["code"] == "needs_attention"
    finally:
        await peeler.stop()
    assert [line for line in peeler.received if line.startswith("*xpeel")] == ["*xpeel:41"]
