"""Plans as people write them, rightly and wrongly."""

import json
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from hardware_mcp.catalog import yaml_reader
from hardware_mcp.plans import parser as plans
from hardware_mcp.plans.registry import STEPS
from hardware_mcp.plans.schema import plan_schema
from hardware_mcp.plans.step import PlanStep
from tests.support.planning import found, invoke, plan, setting

pytestmark = pytest.mark.anyio
PREPARE = {"step": "prepare_vials", "solvents": ["water"], "volume_ul": 200}
HEAT = {"step": "heat_equilibrate", "temperature_c": 30}
PAUSE = {"step": "wait", "duration_s": 1}


async def test_every_mistake_is_reported_with_its_step(check):
    report = await check(
        {"step": "stir"},
        {"step": "wait", "duration_s": 5, "durtion": 3},
        setting("heater-9", "setpoint_c", 30),
        setting("heater", "setpoint_c", 500),
        invoke("heater", "explode"),
        setting("heater", "setpoint_c", "3 mL"),
        "just words",
        PAUSE | {"after": ["nobody"]},
        PREPARE | {"replicates": -1},
    )
    assert not report["valid"]
    assert found(report) == [
        (1, "not_found"),
        (2, "invalid_argument"),
        (3, "not_found"),
        (4, "limit_exceeded"),
        (5, "not_found"),
        (6, "invalid_argument"),
        (7, "invalid_argument"),
        (8, "not_found"),
        (9, "invalid_argument"),
    ]
    assert all(each["message"] and each["hint"] for each in report["errors"])
    assert "duration_s" in report["errors"][1]["message"]


@pytest.mark.parametrize(
    "heading", [{"replicates": -2}, {"samples": [{"solvent": "water", "replicates": 0}]}]
)
async def test_bad_replicates_are_listed_under_the_step_that_prepares(check, heading):
    assert found(await check(PAUSE, PREPARE, **heading)) == [(2, "invalid_argument")]


async def test_a_duration_has_at_most_366_days(check):
    assert found(await check(PAUSE | {"duration_s": "366 d"})) == []
    error = (await check(PAUSE | {"duration_s": 366 * 86_400 + 1}))["errors"][0]
    assert "It is 31622401, and must be at least 0 and at most 31622400." in error["message"]


@pytest.mark.parametrize(("key", "most"), [("experiment_id", 128), ("objective", 2000)])
async def test_names_and_prose_have_a_longest_length(check, key, most):
    assert found(await check(PAUSE, **{key: "醇" * most})) == []
    assert found(await check(PAUSE, **{key: "醇" * (most + 1)})) == [(None, "invalid_argument")]


async def test_a_cycle_names_its_steps(check):
    report = await check(PAUSE, PAUSE | {"after": "last"}, PAUSE, PAUSE | {"id": "last"})
    assert found(report) == [(2, "invalid_argument")]
    assert "2, 3, 4" in report["errors"][0]["message"]


@pytest.mark.parametrize(
    "heading",
    [
        {"temperatures": {"from": 20, "to": 60, "step": 1e-9}},
        {"temperatures": {"from": 20, "to": 60, "step": 0.01}, "replicates": 20_000},
        {"temperatures": list(range(100)), "replicates": 1000},
    ],
)
async def test_a_huge_sweep_is_refused_before_it_is_expanded(check, heading):
    report = await check(PREPARE, HEAT, {"step": "sample"}, **heading)
    assert report["errors"][0]["step"] == 2
    assert "20000" in report["errors"][0]["message"]
    assert report["step_count"] < 20


@pytest.mark.parametrize(
    "keys",
    [
        {"temperature_c": "104 degF", "duration_s": "20 分钟"},
        {"temperature": 40, "duration": "20 min"},
        {"temperature_f": 104, "duration_min": 20, "step": "ｈｅａｔ－ｅｑｕｉｌｉｂｒａｔｅ"},
        {"temperature": "40℃", "duration_min": "20"},
    ],
)
async def test_a_quantity_takes_its_unit_from_its_text_or_its_key(check, keys):
    report = await check({"step": "Heat Equilibrate", **keys})
    assert [each["summary"] for each in report["steps"]][-2] == "Hold 40 °C for 1200 s"


@pytest.mark.parametrize(
    "keys",
    [{"duration": 20}, {"duration_s": "1,5 h"}, {"duration_s": -1}, {"duration_s": 1, "duration_min": 1}],
)
async def test_an_ambiguous_quantity_is_not_guessed(check, keys):
    assert found(await check(HEAT | keys)) == [(1, "invalid_argument")]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffexperiment_id: 007\r\n\r\noperation_sequence:\r\n- step: wait\r\n  duration_s: 1e1 # ten\r\n",
        "```yaml\nexperiment_id: a\noperation_sequence: [{step: wait, duration_s: 10}]\n```\n",
        json.dumps(plan({"step": "wait", "duration_s": 10, "x-note": "free"}), indent="\t"),
    ],
)
async def test_a_plan_may_come_as_yaml_or_json_text(bench, text):
    assert (await bench.agent("check_plan", plan=text))["duration_s"] == 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "operation_sequence"),
        ("[1, 2]", "experiment_id"),
        ("experiment_id: a\noperation_sequence:\n\t- step: wait", "Line 3"),
        ('{"experiment_id": "a", "experiment_id": "b"}', "already stands"),
        ("[" * 100_000, "nested"),
    ],
    ids=["empty", "list", "tab", "twice", "deep"],
)
async def test_text_that_is_no_plan_names_the_cause(bench, text, cause):
    report = await bench.agent("check_plan", plan=text)
    assert not report["valid"]
    assert cause in report["errors"][0]["message"]


@pytest.mark.parametrize("depth", [20, 21, 450])
async def test_json_may_be_nested_as_deep_as_yaml(bench, depth):
    text = json.dumps(plan(PAUSE, **{"x-deep": 0})).replace("0", "[" * depth + "]" * depth)
    for each in (text, f"# YAML\n{text}"):
        report = await bench.agent("check_plan", plan=each)
        assert found(report) == [(None, "limit_exceeded")] * (depth > 20)


async def test_names_of_digits_stay_as_typed_in_a_plan_that_is_used_again(bench):
    text = """
    experiment_id: 20261226
    samples: [{name: 007, solvent: water}]
    campaign: {maximize: look.temperature_c, factors: {ul: [100, 200]}, max_runs: 2}
    operation_sequence:
      - {step: prepare_vials, volume_ul: "${ul}", reason: 1.10}
      - {step: wait, id: look, device: heater, duration_min: 010}
    """
    again = plans.data(text)
    assert (again["experiment_id"], again["samples"][0]["name"]) == ("20261226", "007")
    first, second = again["operation_sequence"]
    assert (first["reason"], second["duration_min"]) == ("1.10", 10)
    assert (await bench.agent("check_plan", plan=text))["errors"] == []


@pytest.mark.parametrize(("most", "errors"), [(6, []), (5, [(None, "limit_exceeded")])])
async def test_a_campaigns_check_tries_only_so_many_steps(check, monkeypatch, most, errors):
    monkeypatch.setattr("hardware_mcp.plans.campaign.MAX_PROBED_STEPS", most)
    campaign = {"maximize": "look.temperature_c", "factors": {"s": [1, 2, 3]}, "max_runs": 2}
    steps = PAUSE | {"duration_s": "${s}"}, {"step": "wait", "device": "heater", "id": "look"}
    assert found(await check(*steps, campaign=campaign)) == errors


async def test_any_mixture_of_keys_and_values_gets_a_report(bench):
    words = [
        "heater",
        "P1",
        "STOCK",
        "A1",
        "water",
        "hotel",
        "a",
        "a.b > 1",
        "setpoint_c",
        "true",
        "",
        "\ud800",
    ]
    value = st.sampled_from(
        [*words, 0, 1, 2, -1, 40, 1e308, 10**30, None, True, [], {}, [1], ["a"], {"a": 1}]
    )
    step = st.one_of(
        st.dictionaries(st.sampled_from(list(model.model_fields)), value, max_size=4).map(
            lambda keys, name=name: keys | {"step": name}
        )
        for name, model in STEPS.all(PlanStep).items()
    )
    heading = st.dictionaries(
        st.sampled_from(["samples", "temperatures", "shared", "replicates", "sweep"]), value
    )
    plans = []

    @settings(max_examples=60, derandomize=True, database=None, deadline=None)
    @given(st.lists(step, max_size=6), heading)
    def collect(steps, keys):
        plans.append(plan(*steps, **keys))

    collect()
    for each in plans:
        report = await bench.agent("check_plan", plan=each)
        assert report.get("valid") == (not report.get("errors")), (each, report)


async def test_describe_gives_the_published_schema_and_what_the_lab_can_do(bench):
    lab = await bench.agent("describe")
    published = Path(__file__).parents[3] / "schemas" / "plan.schema.json"
    assert lab["plan_schema"] == json.loads(published.read_bytes()), "Run: hwmcp plan schema > that file"
    assert len(lab["operations"]) == 13
    assert all(each["available"] for each in lab["operations"])


def test_the_schema_takes_the_demo_plan_and_no_unknown_key():
    Draft202012Validator.check_schema(plan_schema())
    validator = Draft202012Validator(plan_schema())
    text = (files("hardware_mcp.demo") / "plans" / "solubility.yaml").read_text(encoding="utf-8")
    validator.validate(yaml_reader.from_text(text, "", []).data())
    validator.validate(plan(PAUSE | {"id": "a", "x-note": 1}))
    assert not validator.is_valid(plan(PAUSE | {"solvents": []}))
