import asyncio

import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit, make_lab
from tests.support.runs import begin, control, dose, outcome, plan, prime, put, reasons, shown, step

pytestmark = pytest.mark.anyio

STEPS = (put("setpoint_c", "${celsius}"), step("wait", id="look"))
RULES = "rules: [{name: not_lukewarm, require: step.temperature_c < 30.0 || step.temperature_c > 39.0}]\n"


def campaign(**keys):
    factors = {"celsius": {"min": 10, "max": 60, "step": 1}}
    return {"maximize": "look.temperature_c", "factors": factors, "max_runs": 2, "veto_s": 0} | keys


@pytest.fixture
async def bench(tmp_path, doser):
    def react(line, carry_out):
        reply = carry_out(line)
        doser.temperature_c = 50 - (doser.setpoint_c - 47) ** 2 / 50
        return reply

    doser.faults["SP"] = react
    (make_lab(tmp_path, {"doser-01": doser.port}) / "lab.yaml").write_text(RULES, encoding="utf-8")
    async with Bench(tmp_path) as bench:
        yield bench


def targets(doser):
    return [float(line.split()[1]) for line in doser.writes if line.startswith("SP ")]


async def suggested(bench, without=None):
    async with asyncio.timeout(60):
        while True:
            points = [
                each["point"] for each in (await bench.agent("results", run_id="r"))["next_round"]["points"]
            ]
            if points and without not in points:
                return points
            await asyncio.sleep(0.02)


async def test_it_finds_the_best_within_bounds_rules_and_budget_under_one_approval(bench, doser):
    await begin(bench, *STEPS, campaign=campaign(max_runs=10, batch=2))
    assert (await outcome(bench))["status"] == "succeeded"
    tried = targets(doser)
    assert len(tried) == len(set(tried)) == 10
    assert all(10 <= each < 30 or 39 < each <= 60 for each in tried)
    best = (await bench.agent("results", run_id="r"))["conclusions"][0]
    assert best["where"]["celsius"] == pytest.approx(47, abs=2)
    assert len(await bench.events("approval_requested")) == 1
    assert (await bench.agent("run_show", run_id="r.7"))["approved_by"] == "operator"
    hit = (await bench.agent("search", query="highest celsius"))["results"][0]
    assert (hit["kind"], hit["run_id"]) == ("conclusion", "r")


async def test_the_operator_sees_bounds_budget_and_soft_limits_and_nothing_moves_before(bench, doser):
    wide = campaign(factors={"celsius": [70, 35]})
    await bench.agent("start_run", run_id="r", plan=plan(*STEPS, campaign=wide))
    (asked,) = (await bench.operator("approvals"))["approvals"]
    assert asked["campaign"]["settings"]["factors"] == {"celsius": [70, 35]}
    assert "65" in asked["why"][0]
    assert "not_lukewarm" in asked["warnings"][-1]["message"]
    assert targets(doser) == []
    await bench.operator("approve", id="r")
    assert (await outcome(bench))["step_counts"] == {"succeeded": 1, "skipped": 1}
    assert targets(doser) == [70]


async def test_a_vetoed_point_never_runs_even_after_a_restart(bench, doser):
    await begin(bench, *STEPS, campaign=campaign(veto_s=30, batch=1, max_runs=1))
    (first,) = await suggested(bench)
    await control(bench, "veto", point={"celsius": str(first["celsius"])}, caller=bench.operator)
    await bench.restart()
    (second,) = await suggested(bench, without=first)
    assert targets(doser) == []
    bench.advance(31)
    assert (await outcome(bench))["status"] == "succeeded"
    assert targets(doser) == [second["celsius"]]


async def test_a_restart_finds_the_run_under_way_and_repeats_nothing(bench, doser):
    await begin(bench, *STEPS, step("wait", until="primed"), campaign=campaign())
    await eventually(lambda: bench.service.runs.knows("r.1"))
    await shown(bench, lambda run: run["progress"]["done"] == 2, "r.1")
    await bench.restart()
    doser.primed = True
    assert (await outcome(bench))["status"] == "succeeded"
    assert len(targets(doser)) == len(set(targets(doser))) == 2


async def test_cancelling_it_cancels_its_run(bench, doser):
    doser.hold = True
    await begin(bench, *STEPS, prime(), dose(5), campaign=campaign())
    await eventually(lambda: doser.dosing)
    assert (await control(bench, "cancel"))["status"] == "cancelled"
    assert (await outcome(bench, "r.1"))["status"] == "cancelled"
    assert not doser.dosing
    assert not bench.service.runs.knows("r.2")


async def test_a_stop_between_runs_holds_it_past_the_reset(bench, doser):
    await begin(bench, *STEPS, campaign=campaign(veto_s=30))
    await suggested(bench)
    await bench.agent("stop", device="doser-01")
    await bench.operator("reset")
    bench.advance(31)
    assert reasons(await outcome(bench)) == ["stop"]
    assert targets(doser) == []
    await control(bench, "resume")
    assert (await outcome(bench))["status"] == "succeeded"


async def test_its_approval_does_not_outlast_the_policy(bench, doser):
    await begin(bench, *STEPS, campaign=campaign(veto_s=30))
    await suggested(bench)
    edit(bench.root / "HardwareType" / "Doser" / "safety.yaml", "max: 80", "max: 79")
    await bench.apply()
    bench.advance(31)
    await shown(bench, lambda run: any("awaiting approval" in each["message"] for each in run["waiting"]))
    assert [each["run_id"] for each in (await bench.operator("approvals"))["approvals"]] == ["r.1"]
    assert targets(doser) == []


async def test_no_run_starts_once_its_hours_are_over(bench, doser):
    await begin(bench, *STEPS, campaign=campaign(veto_s=30, max_hours=0.01))
    await suggested(bench)
    bench.advance(40)
    assert (await outcome(bench))["step_counts"] == {"skipped": 2}
    assert targets(doser) == []


async def test_it_pauses_when_run_after_run_gives_no_value(bench, doser):
    await begin(bench, *STEPS, campaign=campaign(maximize="look.nothing", max_runs=9))
    assert reasons(await outcome(bench)) == ["failure"]
    assert [each["value"] for each in (await bench.agent("results", run_id="r"))["runs"]] == [None] * 3


async def test_a_wrong_campaign_starts_nothing(bench):
    for keys, said in [
        ({"max_runs": 0}, "max_runs"),
        ({"max_runs": 501}, "500"),
        ({"batch": 51}, "50"),
        ({"factors": {"celsius": [20] * 51}}, "50"),
        ({"factors": {f"f{number}": [1] for number in range(21)}}, "20"),
        ({"minimize": "look.primed"}, "not both"),
        ({"maximize": "other.x"}, "'other'"),
        ({"maximize": "concentration"}, "no concentration"),
        ({"factors": {"celsius": [20], "spare": [1]}}, "spare"),
        ({"factors": {"celsius": [20], "value": [1]}}, "another name"),
        ({"factors": {"celsius": {"min": 90, "max": 99}}}, "90"),
        ({"factors": {"celsius": {"min": 50, "max": 20}}}, "below max"),
    ]:
        wrong = plan(*STEPS, campaign=campaign(**keys))
        errors = (await bench.agent("check_plan", plan=wrong))["errors"]
        assert any(said in each["message"] for each in errors), keys
        assert code(await bench.operator("start_run", run_id="r", plan=wrong))[0] == "refused"
    largest = campaign(max_runs=500, batch=50, factors={"celsius": [20] * 50})
    assert (await bench.agent("check_plan", plan=plan(*STEPS, campaign=largest)))["step_count"] == 500


async def test_another_gateways_facts_lose_no_veto_and_no_conclusion(bench):
    await begin(bench, *STEPS, campaign=campaign())
    await outcome(bench)
    results = bench.service.results
    await results.remember()
    drawn = results.fact("conclusion", "r")
    assert len(drawn["entries"]) == 1
    for other in ({}, drawn | {"entries": [], "objective": "A longer text. " * 500}):
        results.learn("conclusion", "r", other)
    assert results.fact("conclusion", "r") == drawn
    for celsius in (20, 100.5, 20):
        results.learn("veto", "r", {"points": [{"celsius": celsius}]})
    assert results.vetoed("r") == [{"celsius": 20}, {"celsius": 100.5}]
