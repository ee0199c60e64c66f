"""`hwmcp demo` as a process, as a new user starts it."""

import csv
import json
import re
import subprocess
import sys

import pytest

from hardware_mcp.sim.solubility import solubility_mg_per_ml
from tests.support.daemon import Daemon
from tests.support.models import ChatServer

SOLID = "isatoic anhydride"


def demo(*words):
    command = [sys.executable, "-P", "-m", "hardware_mcp", "demo", *map(str, words)]
    ended = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def test_the_tour_ends_by_itself_and_leaves_no_daemon(tmp_path):
    lab = Daemon(tmp_path / "lab")
    try:
        said = " ".join(demo("--dir", lab.root).split())
        assert lab.pid is None
    finally:
        lab.stop()
    for words in ("> discover", "limit_exceeded", "lesson:", "That was all simulated."):
        assert words in said


@pytest.fixture(scope="module")
def looped(tmp_path_factory):
    lab = Daemon(tmp_path_factory.mktemp("loop"))
    try:
        lab.token = json.loads(demo("--loop", "--keep", "--json", "--dir", lab.root))["operator_token"]
        yield lab
    finally:
        lab.stop()


def test_the_loop_recovers_the_worlds_solubilities_in_spite_of_a_drift(looped):
    screen, refined = (looped.run("results", each)[1] for each in ("screen", "refine"))
    used = [row for row in screen["rows"] + refined["rows"] if row["used"]]
    assert len(used) == 2 * 2 * (8 + 3)
    for row in used:
        truth = solubility_mg_per_ml(SOLID, row["sample"], row["temperature_c"])
        assert row["concentration_mg_ml"] == pytest.approx(truth, rel=0.05)
    assert screen["calibrations"][-1]["drift"] == pytest.approx(-0.12, abs=0.02)


def test_its_results_are_shown_written_out_and_vetoed(looped, tmp_path):
    point = looped.run("results", "screen")[1]["next_round"]["points"][0]["point"]["temperature_c"]
    assert looped.run("veto", "screen", f"temperature_c={point:g}", token=looped.token)[0] == 0
    table, report, plan = (tmp_path / name for name in ("r.csv", "r.html", "next.json"))
    code, out, _ = looped.text("results", "screen", "--csv", table, "--report", report, "--next-plan", plan)
    assert code == 0
    assert "acetone: solubility rises" in out
    assert "acetone: solubility rises" in report.read_text(encoding="utf-8")
    rows = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines())
    assert [row["used"] for row in rows].count("true") == 2 * 2 * 8
    assert point not in json.loads(plan.read_bytes())["temperatures"]
    assert looped.run("plan", "check", plan)[0] == 0


def test_ask_answers_from_what_it_remembered(looped):
    truth = solubility_mg_per_ml(SOLID, "acetone", 45)
    with ChatServer() as model:
        with (looped.root / "lab.yaml").open("a", encoding="utf-8") as settings:
            print(f'model: {{name: tiny, url: "{model.url}"}}', file=settings)
        assert looped.run("apply", "--yes", token=looped.token)[0] == 0
        model.script({"answer": "Acetone dissolves the most.", "runs": ["screen"]})
        code, found = looped.run("ask", "Which solvent suits recrystallising at 45 °C?")
        assert (code, found["status"], found["runs"]) == (0, "answered", ["screen"])
        value = re.search(r"acetone \(simulated\): solubility ([\d.]+)", json.dumps(found["evidence"]))[1]
        assert float(value) == pytest.approx(truth, rel=0.05)

        step = {"step": "set", "device": "hotplate-01", "name": "setpoint_c", "value": "40 °C"}
        model.script({"plan": {"operation_sequence": [step]}, "assumptions": [], "question": ""})
        code, found = looped.run("ask", "Set hotplate-01 to 40 °C")
        assert (code, found["status"], found["differences"]) == (0, "planned", [])
