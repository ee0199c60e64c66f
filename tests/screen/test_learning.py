"""The GUI agent, with a scripted model."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from ruamel.yaml import YAML

from hardware_mcp.bridges.screen import learning
from hardware_mcp.bridges.screen.ocr import Text
from hardware_mcp.cli.command import Call
from hardware_mcp.client.link import link_to
from hardware_mcp.llm import Garbled
from hardware_mcp.sim import RemoteSimulator
from tests.screen.display import OLD
from tests.screen.labs import copied, instance, write
from tests.support.daemon import Daemon, hwmcp, until
from tests.support.labs import edit
from tests.support.models import ChatServer, Scripted

VIEW = learning.View(
    b"png", (420, 260), [Text("Speed", (10, 140, 50, 20)), Text("1000 rpm", (270, 140, 70, 20))]
)
CLICK = {"do": "click", "x": 240, "y": 150}
SET_SPEED = [
    CLICK,
    {"do": "type", "text": "2500"},
    {"do": "key", "text": "Enter"},
    {"do": "done", "why": "Set."},
]


class Seeing(Scripted):
    def reply(self, instructions, turns, schema, png):
        assert png == VIEW.png
        return super().reply(instructions, turns, schema)


def learnt(*replies, budget=10):
    model, performed = Seeing(*replies), []
    session = learning.learn(
        model, "Set the speed", budget, lambda: VIEW, lambda each, _: performed.append(each.to_json())
    )
    return session, performed, model


def test_what_would_leave_the_window_is_never_carried_out():
    session, performed, model = learnt(
        {"do": "click", "x": 420, "y": 10},
        {"do": "click", "x": -1, "y": 10},
        {"do": "key", "text": "alt+tab"},
        {"do": "type", "text": "1\nStart"},
        {"do": "run", "text": "calc"},
        Garbled(),
        {"do": "give_up", "why": "No way."},
    )
    assert (session.status, session.message, performed) == ("gave_up", "No way.", [])
    assert [each[:15] for each in json.loads(model.heard[-1])["so_far"]] == ["Not carried out"] * 6


def test_the_budget_ends_it_and_a_field_is_placed_by_its_label_and_not_by_a_value():
    session, performed, _ = learnt(*[CLICK] * 9, budget=2)
    assert session.status == "out_of_steps"
    assert performed == [{"click": "Speed", "dx": 205, "dy": 0}] * 2


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    pytest.importorskip("rapidocr", reason="It needs the extra `screen`, on Python 3.14 or older.")
    root = tmp_path_factory.mktemp("learning")
    copied(OLD, root)
    instance(root, "old", "Mine", {"simulated": True, "learning": True})
    instance(root, "closed", "Mine", {"simulated": True})
    with ChatServer() as model:
        write(root, {"lab.yaml": {"model": {"name": "seeing", "url": model.url}}})
        with Daemon(root) as daemon:
            made = daemon.run(
                "token",
                "create",
                "teacher",
                "--role",
                "agent",
                "--categories",
                "operate,shell",
                token=daemon.token,
            )
            daemon.teacher = made[1]["token"]
            yield daemon, model


def learn(daemon, file, token, device="old"):
    return hwmcp("screen", "learn", device, "Set 2500 rpm", "--save", file, "--lab", daemon.root, token=token)


def answered(daemon, file, verdicts):
    """The command, while an operator gives these verdicts."""
    operator = link_to(str(daemon.root), None, daemon.token, via="cli")

    def operate():
        shown = []
        for verdict in verdicts:
            (each,) = until(lambda: operator.call("approvals", {})["approvals"], 120)
            operator.call(verdict, {"id": each["action_id"]})
            shown.append(each["args"])
        return shown

    with ThreadPoolExecutor() as pool:
        shown = pool.submit(operate)
        outcome = learn(daemon, file, daemon.teacher)
    operator.close()
    return *outcome, shown.result()


def test_each_gesture_is_approved_and_what_worked_runs_without_the_model(served, tmp_path):
    (daemon, model), file = served, tmp_path / "steps.yaml"
    model.script(*SET_SPEED)
    code, session, shown = answered(daemon, file, ["approve"] * 3)
    assert (code, session["status"]) == (0, "reached"), session
    assert [each.get("click") or each.get("type") or each["key"] for each in shown] == [
        "Speed",
        "2500",
        "enter",
    ]
    sent = model.requests[0][1]["messages"][-1]["content"][1]["image_url"]["url"]
    assert Image.open(io.BytesIO(base64.b64decode(sent.partition(",")[2]))).size == (420, 260)

    (step,) = YAML(typ="safe").load(file)["steps"]
    assert (step["keys"], step["shows"]["text"].replace(" ", "")) == ([{"type": "2500"}, "enter"], "2500rpm")
    folder = daemon.root / "HardwareType" / "Mine"
    edit(
        folder / "protocol.yaml",
        "  actions:\n",
        f"  actions:\n    prepare: {json.dumps({'steps': [step]})}\n",
    )
    edit(folder / "capabilities.yaml", "actions:\n", "actions:\n  prepare: {timeout_ms: 120000}\n")
    assert daemon.run("apply", "--yes", token=daemon.token)[0] == 0
    assert daemon.run("get", "closed", "set_speed_rpm")[1]["readings"]["set_speed_rpm"]["value"] == 1000
    assert daemon.run("invoke", "closed", "prepare")[1]["status"] == "succeeded"
    assert RemoteSimulator(daemon.root, "closed").state["speed_rpm"] == 2500


def test_a_denied_gesture_ends_it_and_nothing_is_saved(served, tmp_path):
    daemon, model = served
    model.script({"do": "click", "x": 56, "y": 232})
    code, session, shown = answered(daemon, tmp_path / "steps.yaml", ["deny"])
    assert (code, session["status"], shown[0]["click"]) == (1, "halted", "Open lid")
    assert RemoteSimulator(daemon.root, "old").state["lid_open"] is False
    assert not (tmp_path / "steps.yaml").exists()


def test_it_needs_the_opt_in_the_grant_and_for_an_operator_a_yes_at_the_terminal(
    served, tmp_path, monkeypatch
):
    (daemon, model), file = served, tmp_path / "steps.yaml"
    assert "not open to learning" in learn(daemon, file, daemon.teacher, "closed")[1]["error"]["message"]
    assert "category shell" in learn(daemon, file, None)[1]["error"]["message"]
    daemon.run("token", "grant", "operator", "--categories", "shell", token=daemon.token)
    assert "there is none" in learn(daemon, file, daemon.token)[1]["error"]["message"]
    monkeypatch.setattr(Call, "at_terminal", True)
    model.script({"do": "click", "x": 56, "y": 232})
    assert learn(daemon, file, daemon.token)[1]["message"] == "The operator said no."
    assert RemoteSimulator(daemon.root, "old").state["lid_open"] is False
