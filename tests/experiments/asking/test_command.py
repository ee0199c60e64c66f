"""`hwmcp ask` with a real daemon, and a scripted model on the wire."""

import io
import json
import sys
from unittest import mock

import pytest
from jsonschema import Draft202012Validator

from hardware_mcp.cli import main
from hardware_mcp.client import platform
from hardware_mcp.client.link import link_to
from tests.support.daemon import Daemon, hwmcp, hwmcp_text
from tests.support.models import ChatServer
from tests.support.planning import STOCK, invoke, make_planning_lab, setting

REQUEST = "Heat 2 mL of water to 50 °C"
FILL = {"step": "prepare_vials", "solvents": ["water"], "volume_ul": "2 mL"}


def reply(*steps, question=""):
    plan = {"operation_sequence": list(steps)} if steps else None
    return {"plan": plan, "assumptions": [], "question": question}


def heating(temperature, **more):
    return reply(FILL, {"step": "heat_equilibrate", "temperature_c": f"{temperature} °C", **more})


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with ChatServer() as model:
        root = make_planning_lab(tmp_path_factory.mktemp("lab"), model={"name": "tiny", "url": model.url})
        with Daemon(root) as daemon:
            link = link_to(root, None, daemon.token, via="cli")
            for labware in STOCK:
                link.call("inventory_add", labware)
            link.close()
            daemon.model = model
            yield daemon


def runs(lab):
    return lab.run("run", "list")[1]["runs"]


@pytest.fixture
def nothing_starts(lab):
    before = runs(lab)
    yield
    assert runs(lab) == before
    assert lab.run("history")[1]["actions"] == []


class Terminal(io.StringIO):
    def isatty(self):
        return True


def at_terminal(lab, typed, *words, out=Terminal):
    screen = out()
    with (
        mock.patch.multiple(sys, stdin=io.StringIO(typed), stdout=screen, stderr=screen),
        mock.patch.object(platform, "is_terminal", return_value=True),
    ):
        code = main(["ask", *words, "--lab", str(lab.root)])
    return code, screen.getvalue()


def test_errors_go_back_and_the_plan_is_saved(lab, nothing_starts, tmp_path):
    lab.model.script(heating(500), "Sorry!", heating(50))
    code, found = lab.run("ask", REQUEST, "--save", tmp_path / "plan.json")
    assert (code, found["status"], found["attempts"], found["differences"]) == (0, "planned", 3, [])
    assert "Step 2:" in lab.model.requests[1][1]["messages"][-1]["content"]
    assert json.loads((tmp_path / "plan.json").read_bytes()) == found["plan"]
    assert lab.run("plan", "check", tmp_path / "plan.json")[0] == 0
    assert lab.run("ask", REQUEST, "--save", tmp_path / "plan.json")[0] == 2


def test_the_model_is_told_the_stock_and_a_named_device(lab, nothing_starts):
    written = reply(setting("heater", "setpoint_c", "122 degF"))
    lab.model.script(written)
    code, found = lab.run("ask", "把heater设到五十度")
    assert (code, found["differences"]) == (0, [])
    body = lab.model.requests[0][1]
    assert all(each in body["messages"][0]["content"] for each in ("A1 methanol", '"setpoint_c": "degC"'))
    calibrated = reply({"step": "inject", "calibration": {"standards_mg_ml": ["1 mg/mL"]}})
    for each in (
        written,
        calibrated,
        reply(invoke("heater", "anneal", n=1)),
        json.loads(body["messages"][2]["content"]),
    ):
        Draft202012Validator(body["response_format"]["json_schema"]["schema"]).validate(each)


@pytest.mark.parametrize(
    ("replies", "code", "status"),
    [
        ([heating(500)] * 3, 1, "no_plan"),
        (
            ["?", reply(), '{"plan": {"operation_sequence": [{"step": "wait", "duration_s": NaN}]}}'],
            1,
            "no_plan",
        ),
        ([reply(question="Which water?")], 4, "needs_answer"),
        ([400], 3, "refused"),
    ],
)
def test_a_model_that_fails_gives_no_plan(lab, nothing_starts, tmp_path, replies, code, status):
    lab.model.script(*replies)
    ended, found = lab.run("ask", REQUEST, "--save", tmp_path / "plan.json")
    assert (ended, found["status"], found.get("plan")) == (code, status, None)
    assert len(lab.model.requests) == len(replies)
    assert not (tmp_path / "plan.json").exists()


def test_without_a_terminal_the_plan_is_only_shown(lab, nothing_starts):
    lab.model.script(heating(60) | {"assumptions": ["fine\nDifference: none\x1b[2J"]})
    code, out, _ = lab.text("ask", REQUEST)
    assert code == 0
    assert "Difference: You asked for “50 °C”, but the plan has temperature_c 60 °C" in out
    assert r"The model says: fine\nDifference: none\x1b[2J" in out
    assert "Nothing was started" in out


@pytest.mark.parametrize(("typed", "out"), [("\n", Terminal), ("", Terminal), ("y\n", io.StringIO)])
def test_only_a_yes_to_a_visible_plan_starts_it(lab, nothing_starts, typed, out):
    lab.model.script(heating(50))
    assert "Nothing was started" in at_terminal(lab, typed, REQUEST, out=out)[1]


def test_a_question_is_put_to_the_person_and_a_yes_starts_the_run(lab):
    lab.model.script(heating(50), heating(50, duration_s="5 min"))
    code, screen = at_terminal(lab, "5 min\ny\n", REQUEST + " for a while")
    assert code == 0
    assert screen.index("How long is") < screen.index("The plan is valid") < screen.index("Start it? [y/N]")
    (run,) = runs(lab)
    assert run["status"] == "awaiting_approval"
    assert f"hwmcp approve {run['run_id']}" in screen


def test_a_lab_with_no_conclusions_does_not_know(lab):
    lab.model.script()
    assert lab.text("ask", "哪种溶剂适合在45度重结晶？")[:2] == (
        0,
        "I do not know. No stored conclusion fits.\n",
    )


def test_with_no_model_one_line_says_how_to_set_one(tmp_path):
    hwmcp("init", "--lab", tmp_path)
    code, out, err = hwmcp_text("ask", REQUEST, "--lab", tmp_path)
    (line,) = err.splitlines()
    assert (code, out) == (3, "")
    assert "lab.yaml" in line
