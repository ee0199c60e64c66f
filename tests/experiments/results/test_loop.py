"""The demo's closed loop on the simulated chemistry bench. One short screen serves every test here."""

import csv
import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from hardware_mcp.demo import loop
from hardware_mcp.demo.client import Agent
from hardware_mcp.sim.solubility import solubility_mg_per_ml
from tests.support.bench import code
from tests.support.chemistry import HOTPLATE, SOLID, open_chemistry, screen

pytestmark = pytest.mark.anyio

DOCS = Path(__file__).parents[3] / "docs"
NASTY = "=<script>alert(1)</script>"
RULE = {"name": "not_at_33", "require": "step.temperature_c < 31.5 || step.temperature_c > 34.5"}
UNITS = ("arm-01", "pipettor-01", "doser-01", "sampler-01", "hplc-01", HOTPLATE)
CLIMATE = {
    "HardwareType/Climate/type.md": "---\nname: Climate\nvendor: None\nclass: sensor\nversion: 1.0.0\n---\n",
    "HardwareType/Climate/capabilities.yaml": """properties:
  air_c: {access: get, type: number, unit: degC, initial: 23.5}
  humidity: {access: get, type: number, unit: percent, initial: 41}
""",
    "HardwareType/Climate/protocol.yaml": """driver: line
transport: {kind: tcp, port: 5025}
line:
  get:
    air_c: {send: "T?", expect: "{value}"}
    humidity: {send: "H?", expect: "{value}"}
""",
    "HardwareType/Climate/safety.yaml": "{}",
    "HardwareInstance/climate-01/instance.md": "---\ntype: Climate\n---\n",
    "HardwareInstance/climate-01/connection.yaml": "simulated: true\n",
}


class Scripted(Agent):
    def __init__(self, caller):
        self.caller, self.said = caller, []
        self.tell = lambda kind, text: self.said.append(text)

    async def quietly(self, tool, /, **arguments):
        return await self.caller(tool, **arguments)


@pytest.fixture(scope="module")
async def bench(tmp_path_factory):
    root = tmp_path_factory.mktemp("lab")
    for name, text in CLIMATE.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    room = {"device": "climate-01", "temperature": "air_c", "humidity": "humidity"}
    async with open_chemistry(root, 2000, UNITS, rules=[RULE], room=room) as bench:
        await bench.stock()
        plan = screen(
            objective=NASTY,
            samples=[{"solvent": "methanol", "name": NASTY}, {"solvent": "acetone"}],
            replicates=1,
            temperatures=[25, 40, 48, 55],
            heat_equilibrate={"device": HOTPLATE},
            inject={"calibration": loop.CALIBRATION},
        )
        bench.demo = Scripted(bench.caller("agent-a", via="mcp"))
        # Three standards, two samples and a control come before the drift.
        await loop.walk(bench.demo, lambda id_: bench.operator("approve", id=id_), bench.root, plan, 6)
        yield bench


def error_of(row):
    solvent = "acetone" if row["sample"] == "acetone" else "methanol"
    return row["concentration_mg_ml"] / solubility_mg_per_ml(SOLID, solvent, row["temperature_c"]) - 1


async def test_the_analysis_recovers_the_worlds_solubilities(bench):
    first, second = [await bench.agent("results", run_id=each) for each in ("screen", "refine")]
    used = [row for row in first["rows"] + second["rows"] if row["used"]]
    assert len(used) == 8 + 6
    assert max(abs(error_of(row)) for row in used) < 0.05
    claims = {(each["shape"], *each["series"]) for each in first["conclusions"]}
    assert {("rises", "acetone"), ("rises", NASTY), ("higher", "acetone", NASTY)} <= claims
    assert "The worst of 14 measurements" in bench.demo.said[-2]


async def test_a_drift_is_caught_and_its_samples_are_measured_again(bench):
    found = await bench.agent("results", run_id="screen")
    old, new = found["calibrations"]
    assert (new["replaces"], new["drift"]) == (old["id"], pytest.approx(-0.12, abs=0.02))
    rows = found["rows"][6:]
    roles = ["sample", "sample", "control", "control", "recalibration", "sample", "sample", "control"]
    assert [row["role"] for row in rows[:8]] == roles
    for spoilt, again in zip(rows[:2], rows[5:7], strict=True):
        assert (spoilt["used"], spoilt["flags"], spoilt["calibration"]) == (False, ["drifted"], old["id"])
        assert error_of(spoilt) < -0.04
        assert (again["used"], again["sampled_in"]) == (True, spoilt["sampled_in"])
    assert {row["calibration"] for row in rows[4:]} == {new["id"]}
    assert [each["flag"] for each in found["flags"]].count("drift") == 1


async def test_each_level_leads_to_the_one_below(bench):
    found = await bench.agent("results", run_id="screen")
    row = next(row for row in found["rows"] if row["used"])
    assert "time_min" in json.dumps(await bench.agent("view", id=row["chromatogram"]))
    heat = next(each for each in found["series"] if each["device"] == HOTPLATE)
    assert heat["max"] > 54
    assert ("hplc-01", "pressure_bar") in [(each["device"], each["property"]) for each in found["series"]]
    asked = {key: heat[key] for key in ("device", "property", "since", "until")}
    assert (await bench.agent("history", **asked))["series"]


async def test_an_agent_gets_it_in_pages(bench, monkeypatch):
    assert len(json.dumps(await bench.demo.quietly("results", run_id="screen"))) < 25_000
    monkeypatch.setattr("hardware_mcp.results.answers.PAGE", 15)
    first = await bench.demo.quietly("results", run_id="screen")
    second = await bench.demo.quietly("results", run_id="screen", page=first["next_page"])
    assert (len(first["rows"]), second["next_page"]) == (15, None)
    assert first["rows"] + second["rows"] == (await bench.agent("results", run_id="screen"))["rows"]


async def test_suggestions_keep_the_labs_rules_and_a_veto(bench):
    async def suggested():
        found = (await bench.agent("results", run_id="screen"))["next_round"]
        assert (await bench.agent("check_plan", plan=found["plan"]))["valid"]
        return found

    before = await suggested()
    assert not any(31.5 <= each <= 34.5 for each in before["plan"]["temperatures"])
    assert "lab_rule" in [each["code"] for each in before["turned_down"]]
    point = before["points"][0]["point"]
    veto = {"run_id": "screen", "action": "veto", "point": point}
    assert code(await bench.caller("other")("control_run", **veto)) == ("refused", "not_permitted")
    assert code(await bench.agent("control_run", **veto | {"point": {"t": 1}})) == (
        "refused",
        "invalid_argument",
    )
    assert (await bench.agent("control_run", **veto))["vetoed"] == point
    assert point["temperature_c"] not in (await suggested())["plan"]["temperatures"]


async def test_text_stays_text_in_the_exports(bench):
    async def exported(kind):
        return (await bench.agent("results_export", run_id="screen", format=kind))["text"]

    rows = list(csv.DictReader(io.StringIO((await exported("csv")).removeprefix("\ufeff"))))
    assert {row["sample"] for row in rows} == {"", "acetone", "'" + NASTY}
    page, tags, texts = HTMLParser(), [], []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.append(tag), texts.append
    page.feed(await exported("html"))
    assert tags.count("svg") >= 4
    assert "script" not in tags
    assert NASTY in texts


async def test_conclusions_outlive_a_restart_with_their_circumstances(bench):
    await bench.restart()
    hits = (await bench.agent("search", query="溶解度 acetone", limit=20))["results"]
    own = {hit["run_id"]: hit["data"] for hit in hits if hit.get("data", {}).get("series") == "acetone"}
    assert own.keys() == {"screen", "refine"}
    data = own["screen"]
    assert len(data["readings"]) == 4
    assert {"substance": "acetone", "lot": "A-0874"} in data["lots"]
    assert all(each["lot"] for each in data["lots"])
    assert "hplc-01" in [each["name"] for each in data["devices"]]
    assert data["room"] == {"temperature_c": 23.5, "humidity_percent": 41}


async def campaign_from(bench, page, run_id, **keys):
    """The page's first plan, with a smaller budget."""
    text = re.findall(
        r"```yaml\n(experiment_id.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL
    )[0]
    plan = YAML(typ="safe").load(text)
    plan["campaign"] = plan.get("campaign", {}) | {"max_runs": 2, "veto_s": 0} | keys
    await bench.stock()
    await bench.agent("start_run", run_id=run_id, plan=plan)
    await bench.edit("approve", id=run_id)
    while (run := await bench.agent("wait", run_id=run_id, wait_s=50))["status"] == "running":
        pass
    assert run["status"] == "succeeded", run
    return await bench.agent("results", run_id=run_id)


async def test_the_references_campaign_measures_its_objective(bench):
    found = await campaign_from(bench, "results.md", "best")
    assert [each["run_id"] for each in found["runs"]] == ["best.1", "best.2"]
    for each in found["runs"]:
        truth = solubility_mg_per_ml(SOLID, each["point"]["solvent"], each["point"]["celsius"])
        assert each["value"] == pytest.approx(truth, rel=0.05)
    assert found["conclusions"][0]["where"] == max(found["runs"], key=lambda each: each["value"])["point"]
    assert "run by run" in (await bench.agent("results_export", run_id="best", format="html"))["text"]


async def test_the_how_tos_campaign_refines_its_sweep(bench):
    found = await campaign_from(bench, "experiments.md", "closer", batch=1)
    targets = {row["target_c"]: row["run_id"] for row in found["rows"] if row["used"]}
    (added,) = targets.keys() - {25, 40, 55}
    assert (25 < added < 55, targets[added], len(targets)) == (True, "closer.2", 4)
    assert found["conclusions"][0]["shape"] == "rises"


async def test_a_hold_has_not_overrun_if_its_samples_were_drawn_in_time(bench):
    await bench.stock()
    plan = screen(samples=[{"solvent": "methanol"}], replicates=1, temperatures=[25, 30])

    async def dawdle(run, step, record):
        bench.advance(20 * (step.name == "inject"))

    unsubscribe = bench.service.runs.executor.subscribe(dawdle)
    await bench.agent("start_run", run_id="slow", plan=plan)
    await bench.edit("approve", id="slow")
    while (run := await bench.agent("wait", run_id="slow", wait_s=50))["status"] == "running":
        pass
    unsubscribe()
    assert (run["status"], run["flags"]) == ("succeeded", [])
