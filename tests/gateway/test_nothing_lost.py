"""Odd moments at which a stop could get lost, or an action be done twice."""

import asyncio
import hashlib

import pytest

from hardware_mcp.daemon import backup
from hardware_mcp.transport.http.guard import KnownHostsOnly
from tests.gateway.benches import Host, code, last_stopper, linked, listing
from tests.gateway.test_faults import relist
from tests.server.served import until
from tests.server.test_artifacts import recorder_lab
from tests.support.labs import make_lab
from tests.support.runs import dose, plan, step

pytestmark = pytest.mark.anyio


def stopped_by(host):
    return {last_stopper(device) for device in host.service.kernel.devices}


@pytest.mark.parametrize("name", ["Robot #2", "#1"])
async def test_a_name_that_the_gateway_takes_is_taken_by_its_benches(lab, name):
    assert (await lab.call("stop", lab.caller(agent=name)))["confirmed"] is True
    assert stopped_by(lab.hosts["east"]) == stopped_by(lab.hosts["west"]) == {name}


async def test_a_stop_is_owed_to_a_bench_that_turns_the_gateways_address_away(lab, monkeypatch):
    east = lab.hosts["east"]
    with monkeypatch.context() as patch:
        patch.setattr(KnownHostsOnly, "_known", lambda self, name: self._service is not east.service)
        report = await lab.call("stop")
        assert [each["bench"] for each in report.get("unreached", ())] == ["east"]
        assert stopped_by(east) == {None}
    await until(lambda: stopped_by(east) == {"tester"})


@pytest.fixture
async def recorders(tmp_path):
    async with linked(tmp_path, {name: recorder_lab(tmp_path / name) for name in ("east", "west")}) as lab:
        http = await lab.served.http(lab.operator_token)
        lab.image = (await http.post("/artifacts?name=b.txt", content=b"second")).json()["id"]
        yield lab


async def test_a_repeat_whose_file_cannot_be_copied_does_not_say_that_nothing_was_sent(recorders):
    lab, load = recorders, {"device": "west/rec", "action": "load", "args": {"image": recorders.image}}
    assert (await lab.operator("invoke", action_id="a", **load))["status"] == "succeeded"
    lab.wires["west"].set("cut")
    assert (await lab.operator("invoke", action_id="a", **load))["status"] == "unknown"
    assert code(await lab.operator("invoke", action_id="b", **load)) == "device_offline"


async def test_a_plans_file_is_brought_to_each_bench_that_needs_it(recorders):
    def loading(image):
        devices = ("east/rec", "west/rec")
        return plan(*(step("invoke", each, action="load", args={"image": image}) for each in devices))

    lab = recorders
    missing = await lab.call("check_plan", plan=loading(hashlib.sha256(b"").hexdigest()))
    assert [(each["step"], each["code"]) for each in missing["errors"]] == [
        (1, "not_found"),
        (2, "not_found"),
    ]
    assert (await lab.call("start_run", run_id="r", plan=loading(lab.image)))["status"] == "awaiting_approval"
    await lab.operator("approve", id="r")
    assert (await lab.call("wait", run_id="r", wait_s=100))["status"] == "succeeded"
    steps = (await lab.call("run_show", run_id="r"))["steps"]
    assert [each["result"]["text"] for each in steps] == ["second", "second"]


async def test_a_step_is_not_sent_again_to_a_bench_that_was_restored_meanwhile(lab, dosers, tmp_path):
    west, doser, file = lab.hosts["west"], dosers["doser-02"], tmp_path / "west.zip"
    await asyncio.to_thread(backup.back_up, west.root, file)
    doser.hold = True
    await lab.operator("start_run", run_id="r", plan=plan(dose(1, device="doser-02"), dose(2)))
    await until(lambda: doser.dosing)
    lab.wires["west"].set("cut")
    doser.hold = False
    doser.finish()
    await west.stop()

    west.root = tmp_path / "restored"
    await asyncio.to_thread(backup.restore, file, west.root)
    await west.start()
    await west.operator("reset")
    lab.wires["west"].set("up")
    await until(lambda: "r" not in lab.service.runs.live or lab.service.runs.live["r"].state.ending)
    run = await lab.call("wait", run_id="r", wait_s=100)
    assert [line for line in doser.writes if line.startswith("DOSE")] == ["DOSE 1.0"]
    assert (run["status"], run["step_counts"].get("unknown")) == ("failed", 1)
    assert "restored" in run["error"]["message"]

    await lab.operator("start_run", run_id="later", plan=plan(dose(3, device="doser-02")))
    assert (await lab.call("wait", run_id="later", wait_s=100))["status"] == "succeeded"


async def test_a_run_does_not_go_on_with_a_new_lab_under_its_benchs_name(lab, two, dosers, tmp_path):
    dosers["doser-02"].hold = True
    await lab.operator("start_run", run_id="r", plan=plan(dose(1, device="doser-02")))
    await until(lambda: dosers["doser-02"].dosing)
    lab.wires["west"].set("cut")
    dosers["doser-02"].hold = False
    dosers["doser-02"].finish()
    await lab.hosts["west"].stop()

    new = await Host(make_lab(tmp_path / "new", two["west"])).start()
    try:
        west = listing(lab.root, "west", new.url, await new.token("hub", "operator", gateway=True))
        lab.listed = [lab.listed[0]]
        await relist(lab, west)
        await until(lambda: "r" not in lab.service.runs.live or lab.service.runs.live["r"].state.ending)
        assert (await lab.call("wait", run_id="r", wait_s=100))["status"] == "failed"
        assert [line for line in dosers["doser-02"].writes if line.startswith("DOSE")] == ["DOSE 1.0"]
    finally:
        await new.stop()


async def test_restoring_a_gateway_does_not_claim_that_its_benches_are_stopped(lab, tmp_path):
    await asyncio.to_thread(backup.back_up, lab.root, file := tmp_path / "gateway.zip")
    restored = await asyncio.to_thread(backup.restore, file, tmp_path / "restored")
    assert (restored["stopped"], restored["is_gateway"]) == ([], True)
