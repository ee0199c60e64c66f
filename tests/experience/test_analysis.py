import math
from contextlib import closing

import pytest

from hardware_mcp import catalog
from hardware_mcp.experience.analysis.log_scan import analyse
from hardware_mcp.experience.analysis.stats import Sample
from hardware_mcp.journal.reader import reading
from tests.experience.simulated_logs import DEVICE, FAULTS, Log, make_pipettor_lab, simulate
from tests.support.labs import edit, make_lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return make_pipettor_lab(tmp_path_factory.mktemp("analysis") / "lab")


def findings(lab):
    with reading(lab) as reader:
        return analyse(reader, catalog.load_lab(lab).devices[DEVICE])[1]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_with_its_evidence(lab, fault):
    is_planted = simulate(lab, 1, 600, fault)
    (finding,) = filter(is_planted, findings(lab))
    with reading(lab) as reader:
        cited = [reader.record(each) for each in finding.evidence.action_ids]
    assert {(each.device, each.action) for each in cited} == {(DEVICE, finding.action)}


@pytest.mark.parametrize("seed", range(5))
def test_a_clean_log_gives_nothing(lab, seed):
    simulate(lab, seed, 600)
    assert findings(lab) == []


def heat(lab, *, reaches, on=True, minutes=20, lag_s=120, every_s=10, drift_per_h=0):
    with closing(Log(lab)) as log:
        log.act("heater_on", {"value": on})
        log.act("setpoint_c", {"value": 37.0})
        for second in range(0, minutes * 60, every_s):
            value = reaches + (22 - reaches) * math.exp(-second / lag_s) + drift_per_h * second / 3600
            log.sample("temperature_c", round(value, 1))
            log.now_s += every_s
    return findings(lab)


def test_one_hold_that_falls_short_is_a_finding(lab):
    (finding,) = heat(lab, reaches=34.5)
    assert (finding.kind, finding.numbers["gap"]) == ("gap", -2.5)
    assert "2.5 degC below setpoint_c" in finding.proposal.phenomenon


def test_a_heater_that_is_off_or_on_its_way_gives_no_finding(lab):
    assert heat(lab, reaches=22, on=False, minutes=120) == []
    for minutes in (1, 2, 4, 8, 15, 40, 90):
        assert heat(lab, reaches=37, minutes=minutes) == [], minutes
        assert heat(lab, reaches=37, minutes=minutes, lag_s=1800) == [], minutes


def test_drift_within_one_long_hold_is_found(lab):
    (finding,) = heat(lab, reaches=37, minutes=48 * 60, every_s=300, drift_per_h=-0.04)
    assert finding.kind == "drift"
    assert finding.numbers["gap_at_last"] == pytest.approx(-1.7, abs=0.15)


def test_a_target_that_is_reached_at_once_is_judged_as_each_set_ends(lab):
    with closing(Log(lab)) as log:
        for target in (20.0, 40.0, 60.0) * 4:
            log.act("setpoint_c", {"value": target}, sensors=lambda t=target: {"temperature_c": t - 2})
    (finding,) = findings(lab)
    assert (finding.numbers["gap"], finding.numbers["where"]) == (-2, {})


def test_an_ambiguous_measurement_is_not_guessed(tmp_path):
    lab = make_lab(tmp_path / "lab")
    folder = lab / "HardwareType" / "Doser"
    edit(
        folder / "capabilities.yaml",
        "properties:\n",
        "properties:\n  room_c: {access: get, type: number, unit: degC}\n",
    )
    edit(folder / "protocol.yaml", "  get:\n", '  get:\n    room_c: {send: "ROOM?", expect: "{value}"}\n')
    assert heat(lab, reaches=34.5) == []


def test_a_sample_is_bounded_ordered_and_spread_over_everything():
    sample = Sample(100)
    for number in range(20_000):
        sample.add(number)
    assert 30 < len(sample.items) <= 100
    assert sample.items == sorted(sample.items)
    assert sample.items[0] < 2000 < 18_000 < sample.items[-1]


@pytest.mark.anyio
async def test_a_finding_from_the_real_pipeline_becomes_a_lesson_for_the_next_agent(bench, doser):
    async def forget_to_prime(device):
        for _ in range(3):
            doser.primed = False
            for action in ("dispense", "dispense", "prime", "dispense"):
                await bench.agent.invoke(device, action, {"volume_ul": 1} if action == "dispense" else None)

    for _ in range(6):
        await bench.agent.invoke("doser-01@sim", "dispense", {"volume_ul": 1})
    assert await bench.agent("analyze") == {"findings": [], "total": 0, "actions": 0}
    await forget_to_prime("doser-01")
    recurring, fix = (await bench.agent("analyze", device="doser-01"))["findings"]
    assert (recurring["numbers"]["count"], fix["numbers"]["step"]) == (6, "prime")
    assert (await bench.agent("analyze", since="2999-01-01"))["findings"] == []

    proposed = await bench.agent("propose_experience", **fix["proposal"])
    await bench.operator("experience_confirm", id=proposed["proposal_id"])
    doser.primed = False
    record = await bench.caller("next").invoke("doser-01", "dispense", {"volume_ul": 1}, dry_run=True)
    assert [entry["title"] for entry in record["experience"]] == [fix["proposal"]["title"]]
    assert [each["known"] for each in (await bench.agent("analyze"))["findings"]] == [False, True]


@pytest.mark.parametrize(("off", "found"), [("zone2_on", ["zone1_c"]), ("zone1_on", []), ("mains_on", [])])
def test_a_numbered_target_follows_the_switch_with_its_number(tmp_path, off, found):
    lab = make_lab(tmp_path / "lab")
    switches = ("zone1_on", "zone2_on", "mains_on")
    specs = dict.fromkeys(switches, "access: get_set, type: boolean")
    for n in (1, 2):
        specs[f"probe{n}_c"] = "access: get, type: number, unit: degC"
        specs[f"zone{n}_c"] = f"access: get_set, type: number, unit: degC, measured_by: probe{n}_c"
    folder = lab / "HardwareType" / "Doser"
    edit(folder / "safety.yaml", "{heater_on: false}", "{zone1_on: false, zone2_on: false, mains_on: false}")
    for name, spec in specs.items():
        edit(folder / "capabilities.yaml", "properties:\n", f"properties:\n  {name}: {{{spec}}}\n")
        edit(folder / "protocol.yaml", "  get:\n", f'  get:\n    {name}: {{send: Q, expect: "{{value}}"}}\n')
        if "get_set" in spec:
            setter = '{send: "S {value}", expect: OK}'
            edit(folder / "protocol.yaml", "  set:\n", f"  set:\n    {name}: {setter}\n")
        if name in ("zone1_c", "zone2_c"):
            edit(folder / "safety.yaml", "hard_limits:\n", f"hard_limits:\n  {name}: {{min: 5, max: 80}}\n")
    with closing(Log(lab)) as log:
        for name in switches:
            log.act(name, {"value": name != off})
        log.act("zone1_c", {"value": 37.0})
        for second in range(0, 1200, 10):
            log.sample("probe1_c", round(34.5 - 12.5 * math.exp(-second / 120), 1))
            log.now_s += 10
    assert [each.action for each in findings(lab)] == found
