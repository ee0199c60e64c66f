"""The demo's closed loop on the simulated chemistry bench. One short screen serves every test here."""

import csv
import io
import json
from html.parser import HTMLParser

import pytest

from hardware_mcp.demo import loop
from hardware_mcp.demo.client import Agent
from hardware_mcp.sim.solubility import solubility_mg_per_ml
from tests.support.bench import code
from tests.support.chemistry import HOTPLATE, SHAKER, SOLID, open_chemistry, screen

pytestmark = pytest.mark.anyio

NASTY = "=<script>alert(1)</script>"
RULE = {"name": "not_at_33", "require": "step.temperature_c < 31.5 || step.temperature_c > 34.5"}
UNITS = ("arm-01", "pipettor-01", "doser-01", "sampler-01", "hplc-01", HOTPLATE, SHAKER)


class Scripted(Agent):
    def __init__(self, caller):
        self.caller, self.said = caller, []
        self.tell = lambda kind, text: self.said.append(text)

    async def quietly(self, tool, /, **arguments):
        return await self.caller(tool, **arguments)


@pytest.fixture(scope="module")
async def bench(tmp_path_factory):
    room = {"device": SHAKER, "temperature": "temperature_c"}
    async with open_chemistry(tmp_path_factory.mktemp("lab"), 2000, UNITS, rules=[RULE], room=room) as bench:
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
    assert "The worst of 14 measurements" in bench.demo.said[-1]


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
    asked = {key: heat[key] for key in ("device", "property", "since", "until")}
    assert (await bench.agent("history", **asked))["series"]


async def test_an_agent_gets_it_in_pages(bench):
    first = await bench.demo.quietly("results", run_id="screen")
    second = await bench.demo.quietly("results", run_id="screen", page=first["next_page"])
    assert len(json.dumps(first)) < 25_000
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
    assert data["room"] == {"temperature_c": pytest.approx(22, abs=1), "humidity_percent": None}
