"""Runs across benches, through one gateway that keeps them in SQLite."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hardware_mcp.api.operations.bench import policies
from hardware_mcp.catalog import load_lab
from hardware_mcp.demo import chemistry, loop
from hardware_mcp.demo.runner import TEMPLATE
from hardware_mcp.federation.runs.survey import _can_judge
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.record import Result
from hardware_mcp.model.rules import Rule
from tests.gateway.benches import linked, write_settings
from tests.server.served import until
from tests.support.bench import code
from tests.support.chemistry import HOTPLATE, make_chemistry, screen
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab
from tests.support.runs import dose, hold, plan, prime, put, reasons, step
from tests.support.workcell import SMALL, make_workcell

pytestmark = pytest.mark.anyio

EAST, WEST = "doser-01", "doser-02"


@asynccontextmanager
async def two_benches(root, prepare=lambda east, west: None, **more):
    """Each has a doser of its own name, and one named `same`."""
    with Doser() as east, Doser() as west, Doser() as east_same, Doser() as west_same:
        folders = {
            "east": make_lab(root / "east", {EAST: east.port, "same": east_same.port}),
            "west": make_lab(root / "west", {WEST: west.port, "same": west_same.port}),
        }
        prepare(*folders.values())
        async with linked(root, folders, **more) as lab:
            lab.east, lab.west, lab.east_same, lab.west_same = east, west, east_same, west_same
            east.primed = west.primed = east_same.primed = west_same.primed = True
            yield lab


@pytest.fixture
async def lab(tmp_path):
    async with two_benches(tmp_path) as gateway:
        yield gateway


async def begin(lab, *steps, run_id="r", **keys):
    started = await lab.call("start_run", run_id=run_id, plan=plan(*steps, **keys))
    assert started["status"] == "awaiting_approval", started
    assert (await lab.operator("approve", id=run_id))["approved"] == run_id


async def outcome(lab, run_id="r"):
    return await lab.call("wait", run_id=run_id, wait_s=100)


async def held(lab, *why):
    run = lab.service.runs.live["r"]
    await until(lambda: {each.reason for each in run.blockers.values()} | run.state.pauses.keys() == set(why))


async def errors(lab, *steps, caller=None):
    report = await lab.call("check_plan", caller, plan=plan(*steps))
    return [(each["step"], each["code"]) for each in report["errors"]]


def holders(lab):
    return sorted(
        each.agent for host in lab.hosts.values() for each in host.service.kernel.leases.held.values()
    )


async def test_a_run_crosses_benches_and_each_records_its_steps(lab):
    wait = step("wait", device=WEST, until="temperature_c > 20", timeout_s=60)
    await begin(lab, put("setpoint_c", 70), dose(2, device=WEST), wait, dose(3, device="west/same"))
    run = await outcome(lab)
    assert (run["status"], run["still_on"]) == ("succeeded", [])
    writes = [each.writes for each in (lab.east, lab.west, lab.east_same, lab.west_same)]
    assert writes == [["SP 70.0"], ["DOSE 2.0"], [], ["DOSE 3.0"]]
    steps = (await lab.call("run_show", run_id="r"))["steps"]
    assert [each["device"] for each in steps] == [EAST, WEST, WEST, "west/same"]
    record = await lab.hosts["east"].call("wait", action_id="r/1")
    assert [record[key] for key in ("agent", "run_id", "step", "approved_by")] == [
        "tester",
        "r",
        1,
        "operator",
    ]
    assert holders(lab) == []
    assert code(await lab.hosts["west"].call("start_run", run_id="r", plan=plan(prime(device=WEST)))) == (
        "refused",
        "action_id_conflict",
    )


async def test_a_plan_is_judged_by_each_benchs_limits_readings_rules_and_interlocks(tmp_path):
    def prepare(east, west):
        write_settings(west, {"rules": [{"name": "little", "require": "step.volume_ul < 100"}]})
        guard = "interlocks: [{name: other, guards: [prime], require: same.lid_closed}]\nserial:"
        edit(west / "HardwareInstance" / WEST / "instance.md", "serial:", guard)

    async with two_benches(tmp_path, prepare) as lab:
        assert await errors(lab, dose(500), dose(500, device=WEST), dose(4500)) == [
            (2, "lab_rule"),
            (3, "limit_exceeded"),
        ]
        lab.east_same.lid_closed = False
        assert await errors(lab, prime(), prime(device=WEST)) == []
        lab.west_same.lid_closed = False
        assert await errors(lab, prime(), prime(device=WEST)) == [(2, "interlock_open")]
        (clash,) = (await lab.call("check_plan", plan=plan(dose(1, device="same"))))["errors"]
        assert "east/same and west/same" in clash["message"]
        assert await errors(lab, dose(1, device="nowhere"), dose(1, device="east/nothing")) == [
            (1, "not_found"),
            (2, "not_found"),
        ]
        narrow = lab.caller(await lab.token("narrow", devices=["east/same"]))
        both = (put("setpoint_c", 30, device="east/same"), put("setpoint_c", 30, device="west/same"))
        assert await errors(lab, *both, caller=narrow) == [(2, "not_permitted")]
        lab.wires["west"].set("cut")
        assert await errors(lab, prime(), prime(device=WEST)) == [(2, "device_offline")]


async def test_an_approval_crosses_only_with_an_operators_token(tmp_path):
    async with two_benches(tmp_path, role="agent") as lab:
        assert await errors(lab, dose(1), put("setpoint_c", 70)) == [(2, "not_permitted")]
        assert code(await by_hand(lab, "setpoint_c", 70)) == ("refused", "not_permitted")
        await begin(lab, dose(1))
        assert code(await outcome(lab)) == "succeeded"
        assert lab.east.writes == ["DOSE 1.0"]
        assert code(await lab.hosts["east"].operator("run_news", run_id="r", cursor=0)) == (
            "refused",
            "not_permitted",
        )


def post(lab, bench, operation, params):
    return lab.bench(bench).link.post(operation, lab.caller(), params, 100)


async def by_hand(lab, name, value, valid_s=30.0, meanwhile=None):
    """One step, as a gateway sends it, that claims an approval. Its record, or None if it was turned away."""
    fencing = (await post(lab, "east", "run_news", {"run_id": "h", "cursor": 0}))["ticket"]
    dry = await lab.call("set", device=EAST, name=name, value=value, action_id="dry", dry_run=True)
    if meanwhile:
        await meanwhile()
    sent = {"run_id": "h", "action_id": "h/1", "number": 1, "device": EAST, "name": name, "is_set": True}
    sent |= {"args": {"value": value}, "reason": None, "permit": fencing | {"valid_s": valid_s}, "wait_s": 30}
    approval = {"approved": dry["result"].get("needs_approval", []), "policy_hash": dry["policy_hash"]}
    return (await post(lab, "east", "run_step", sent | approval | {"approved_by": "operator"}))["record"]


async def test_a_bench_turns_away_a_step_that_comes_late(lab):
    def asked(operation, **params):
        return lambda: post(lab, "east", operation, {"run_id": "h", **params})

    async def stop_and_reset():
        await lab.operator("stop", device="west/same")
        await lab.operator("stop", device="east/same")
        await lab.operator("reset")

    assert await by_hand(lab, "setpoint_c", 70, valid_s=0.0) is None
    assert await by_hand(lab, "setpoint_c", 70, meanwhile=stop_and_reset) is None
    for taken_back in (asked("run_news", cursor=0, action_id="h/1"), asked("run_end")):
        assert code(await by_hand(lab, "setpoint_c", 70, meanwhile=taken_back)) == ("refused", "run_held")
    assert lab.east.writes == []
    for _ in range(2):
        assert code(await by_hand(lab, "setpoint_c", 70)) == "succeeded"
    assert lab.east.writes == ["SP 70.0"]


async def test_a_lost_answer_is_looked_up_and_the_step_not_sent_again(lab):
    lab.west.hold = True
    await begin(lab, dose(1, device=WEST), dose(2))
    await until(lambda: lab.west.dosing)
    lab.wires["west"].set("cut")
    lab.west.finish()
    await held(lab, "offline")
    assert lab.east.writes == []
    lab.wires["west"].set("up")
    assert code(await outcome(lab)) == "succeeded"
    assert (lab.west.writes, lab.east.writes) == (["DOSE 1.0"], ["DOSE 2.0"])


async def test_a_stop_and_reset_on_a_bench_that_is_cut_off_pause_the_run(lab):
    lab.east.hold = True
    await begin(lab, dose(1), dose(2, device=WEST))
    await until(lambda: lab.east.dosing)
    lab.wires["west"].set("cut")
    await lab.hosts["west"].operator("stop")
    await lab.hosts["west"].operator("reset")
    lab.east.finish()
    await held(lab, "offline")
    lab.wires["west"].set("up")
    assert reasons(await outcome(lab)) in (["stop"], ["offline", "stop"])
    assert "DOSE 2.0" not in lab.west.writes
    await lab.call("control_run", run_id="r", action="resume")
    assert code(await outcome(lab)) == "succeeded"


async def test_a_run_is_cancelled_while_a_bench_is_away_which_is_told_on_its_return(lab):
    lab.west.hold = True
    await begin(lab, prime(), dose(1, device=WEST))
    await until(lambda: lab.west.dosing)
    lab.wires["west"].set("cut")
    run = await lab.call("cancel", run_id="r")
    assert (run["status"], run["step_counts"]) == ("cancelled", {"succeeded": 1, "unknown": 1})
    assert run["still_on"] == [{"device": WEST, "name": "heater_on", "value": None, "safe": False}]
    assert holders(lab) == ["tester#run-r"]
    lab.wires["west"].set("up")
    await until(lambda: not holders(lab) and not lab.west.dosing)


async def test_a_run_holds_nothing_while_it_queues_and_shares_a_device_between_its_steps(lab):
    rival = lab.caller(agent="rival")
    await lab.call("acquire", rival, devices=[WEST])
    await begin(
        lab, dose(1), dose(2, device=WEST), dose(3, device="west/same"), hold(1000), shared=["west/same"]
    )
    await held(lab, "leased")
    assert (await lab.call("acquire", rival, devices=[EAST], wait_s=30))["devices"] == [EAST]
    assert lab.east.writes == []
    await lab.call("release", rival, devices=[EAST, WEST])
    await until(lambda: lab.service.runs.live["r"].state.passed == 3)
    assert holders(lab) == ["tester#run-r"] * 2
    assert (await lab.call("describe", device="west/same"))["run"]["lease"] == "step"
    assert (await lab.call("describe", device="east/same"))["run"] is None
    await lab.hosts["east"].operator("acquire", devices=[EAST], take_over=True)
    assert reasons(await outcome(lab)) == ["lease"]


async def test_a_run_outlives_a_restart_of_its_gateway_and_takes_new_steps(lab):
    lab.east.hold = True
    await begin(lab, dose(1), dose(2))
    await until(lambda: lab.east.dosing)
    await lab.call("control_run", run_id="r", action="pause")
    await lab.stop()
    lab.east.finish()
    await lab.start()
    await until(lambda: (run := lab.service.runs.live.get("r")) and run.state.passed == 1)
    await lab.online("west")
    await lab.operator("control_run", run_id="r", action="replace", plan=plan(dose(5, device=WEST)))
    assert code(await outcome(lab)) == "succeeded"
    assert (lab.east.writes, lab.west.writes, holders(lab)) == (["DOSE 1.0"], ["DOSE 5.0"], [])


async def test_an_id_that_a_bench_has_used_is_not_taken_for_work_done(lab):
    west = lab.hosts["west"]
    fencing = (await post(lab, "west", "run_news", {"run_id": "r", "cursor": 0}))["ticket"]
    sent = {"run_id": "r", "action_id": "r/1", "number": 1, "device": WEST, "name": "prime", "is_set": False}
    sent |= dict.fromkeys(("reason", "approved_by", "policy_hash")) | {"args": {}, "approved": []}
    await post(lab, "west", "run_step", sent | {"permit": fencing | {"valid_s": 60}, "wait_s": 30})
    assert code(await west.call("wait", action_id="r/1")) == "succeeded"
    refused = await lab.call("start_run", run_id="r", plan=plan(dose(1, device=WEST)))
    assert code(refused) == ("refused", "action_id_conflict")


async def test_a_new_policy_on_a_bench_withdraws_a_run_that_waits(lab):
    await lab.call("start_run", run_id="r", plan=plan(dose(1), dose(2, device=WEST)))
    west = lab.hosts["west"]
    edit(west.root / "HardwareInstance" / WEST / "instance.md", "4000", "3000")
    await west.operator("apply", digest=(await west.operator("apply"))["digest"])
    run = await outcome(lab)
    assert (run["status"], run["error"]["message"]) == ("cancelled", "The policy changed while it waited.")


async def test_a_rehearsal_and_the_gateways_own_device(tmp_path):
    with Doser() as own:
        async with two_benches(tmp_path, own={"own": own.port}) as lab:
            steps = plan(prime(device="own"), prime(device="west/same"), dose(1, device="own"))
            await lab.call("start_run", run_id="try", plan=steps, rehearse=True)
            assert code(await outcome(lab, "try")) == "succeeded"
            assert own.writes == lab.west_same.writes == []
            await begin(lab, *steps["operation_sequence"])
            assert code(await outcome(lab)) == "succeeded"
            assert (own.writes, lab.west_same.writes) == (["PRIME", "DOSE 1.0"], ["PRIME"])


async def test_a_campaign_crosses_benches_under_one_approval(lab):
    look = step("wait", device=WEST, id="look", until="temperature_c > 0", timeout_s=60)
    factors = {"celsius": {"min": 10, "max": 60, "step": 1}}
    campaign = {"maximize": "look.temperature_c", "factors": factors, "max_runs": 2, "veto_s": 0}
    await begin(lab, put("setpoint_c", "${celsius}"), look, campaign=campaign)
    assert code(await outcome(lab)) == "succeeded"
    assert len(set(lab.east.writes)) == 2


async def test_a_bench_that_babbles_holds_the_run_and_no_other(lab):
    async def babble(service, caller, request):
        return Result(nonsense=True)

    operations = lab.hosts["west"].service.operations
    await lab.call("start_run", run_id="r", plan=plan(dose(1, device=WEST)))
    sound, operations["run_news"] = operations["run_news"], replace(operations["run_news"], handler=babble)
    await lab.operator("approve", id="r")
    await held(lab, "offline")
    await begin(lab, dose(2), run_id="other")
    assert code(await outcome(lab, "other")) == "succeeded"
    operations["run_news"] = sound
    assert code(await outcome(lab)) == "succeeded"


def test_every_policy_of_the_demo_reaches_a_gateway_whole():
    policy = load_lab(TEMPLATE)
    arrived = policies.unpacked(json.loads(json.dumps(policies.packed(policy))))

    def judged_by(device):
        actions = {name: (each.spec, each.preconditions) for name, each in device.type.actions.items()}
        own = (device.card, device.hard_limits, device.soft_limits, device.interlocks, device.relations)
        return (*own, actions, device.type.files.safety, device.type.files.capabilities, device.simulated)

    assert len(policy.devices) > 8
    assert list(map(judged_by, arrived.devices.values())) == list(map(judged_by, policy.devices.values()))
    assert (arrived.slots, arrived.kinds) == (policy.slots, policy.kinds)


async def test_a_screen_compiles_as_on_its_bench_and_gives_its_results_at_the_gateway(tmp_path):
    units = ("arm-01", "pipettor-01", "doser-01", "sampler-01", "hplc-01", HOTPLATE)
    benches = {
        "wet": make_chemistry(tmp_path / "wet", 2000, units),
        "dry": make_workcell(tmp_path / "dry", units=SMALL),
    }
    async with linked(tmp_path, benches) as lab:
        wet = lab.hosts["wet"]
        for labware in chemistry.STOCK:
            await wet.operator("inventory_add", **labware)
        await wet.operator("inventory_stock", name="sampler-01/filters", count=200)
        changes = {"heat_equilibrate": {"device": HOTPLATE}, "inject": {"calibration": loop.CALIBRATION}}
        asked = screen(samples=[{"solvent": "methanol"}], replicates=1, temperatures=[25], **changes)
        there, here = [await each.call("check_plan", plan=asked) for each in (wet, lab)]
        assert there["valid"]
        for key in ("errors", "warnings", "consumption"):
            assert here[key] == there[key]
        assert [(each["device"], each.get("args")) for each in here["steps"]] == [
            (each["device"], each.get("args")) for each in there["steps"]
        ]
        await lab.operator("start_run", run_id="r", plan=asked)
        assert code(await lab.call("wait", run_id="r", wait_s=250)) == "succeeded"
        results = await lab.call("results", run_id="r")
        assert results["simulated"]
        assert {"substance": "methanol", "lot": "M-2291"} in results["lots"]
        standards = [row for row in results["rows"] if row["role"] == "standard"]
        assert [row["concentration_mg_ml"] for row in standards] == pytest.approx([1, 4, 10], rel=0.1)
        both = plan(step("invoke", "wet/arm-01", action="home"), step("invoke", "dry/arm-01", action="home"))
        (clash,) = (await lab.call("check_plan", plan=both))["errors"]
        assert "dry/arm-01 and wet/arm-01" in clash["message"]


def test_a_gateways_rule_is_left_out_only_if_no_device_has_its_parameter():
    rule = Rule(name="mild", require="args.mode != 'harsh'")
    assert not _can_judge(rule, SimpleNamespace(rule_scope={}))
    assert _can_judge(rule, SimpleNamespace(rule_scope={"args.mode": ValueSpec(type="string")}))
    with pytest.raises(Refused, match="mild does not fit"):
        _can_judge(rule, SimpleNamespace(rule_scope={"args.mode": ValueSpec(type="number")}))
