import csv
import io
import json

import pytest

from tests.experience.lessons import LESSON, file_of, type_in
from tests.support.daemon import Daemon
from tests.support.doser import Doser
from tests.support.labs import make_lab

REASON = '=HYPERLINK("x");\n甲醇\u2028\x1b[2J'


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Doser() as one, Doser() as two:
        root = make_lab(
            tmp_path_factory.mktemp("commands") / "lab", {"doser-01": one.port, "doser-02": two.port}
        )
        with Daemon(root) as running, running.connect() as lab:
            for _ in range(4):
                running.run("invoke", "doser-01", "dispense", "volume_ul=5")
            lab.call("invoke", device="doser-01", action="prime", action_id="@prime", reason=REASON)
            running.run("invoke", "doser-01", "dispense", "volume_ul=5")
            running.run("invoke", "doser-01@sim", "prime")
            yield running


def test_export_gives_one_line_for_each_action(daemon):
    status, out, _ = daemon.text("export")
    *refused, primed, dosed = rows = [json.loads(line) for line in out.splitlines()]
    assert (status, [each["outcome"]["status"] for each in refused]) == (0, ["refused"] * 4)
    assert primed["request"]["reason"] == REASON
    assert (dosed["state_before"], dosed["state_after"], dosed["alarms"]) == ("READY", "READY", [])
    assert dosed["readings"]["before"]["primed"]["value"] is True
    assert dosed["readings"]["after"]["dosing"]["value"] is False
    kinds = [event["kind"] for event in dosed["events"]]
    assert (kinds[0], kinds[1], kinds[-1]) == ("action_dispatched", "state_changed", "action_finished")
    assert daemon.run("export", "DOSER-01") == (0, {"actions": rows})
    assert daemon.run("export", "--since", "2999-01-01") == (0, {"actions": []})


def test_csv_holds_no_formula_and_overwrites_nothing(daemon, tmp_path):
    file = tmp_path / "log.csv"
    assert daemon.run("export", "-o", file)[1]["actions"] == 6
    primed = list(csv.DictReader(io.StringIO(file.read_bytes().decode("utf-8-sig"))))[4]
    assert (primed["action_id"], primed["reason"]) == ("'@prime", "'" + REASON)
    assert daemon.run("export", "-o", file)[0] == 3


def test_trace_tells_the_story_in_order_and_keeps_text_as_text(daemon):
    _, out, _ = daemon.text("trace", "doser-01")
    story = ["refused: dispense volume_ul=5", "sent: prime", "READY -> EXECUTING", "succeeded in"]
    assert sorted(story, key=out.index) == story
    assert "\x1b" not in out
    assert daemon.run("trace", "nobody")[1]["error"]["code"] == "not_found"
    assert daemon.run("trace", "doser-01", "--since", "01/02/2026")[0] == 2


def test_the_loop_from_the_command_line(daemon):
    _, analysed = daemon.run("experience", "analyze", "--propose")
    recurring, fix = (each["proposal_id"] for each in analysed["findings"])
    assert "prime clears precondition_failed" in daemon.text("experience", "list", token=daemon.token)[1]
    assert daemon.run("experience", "confirm", fix)[0] == 3
    assert daemon.run("experience", "confirm", fix, "--title", "Air in the line", token=daemon.token)[0] == 0
    assert daemon.run("experience", "reject", recurring, token=daemon.token)[0] == 0
    assert daemon.run("experience", "list", token=daemon.token) == (0, {"proposals": []})
    assert "Air in the line" in daemon.text("search", "air", "--device", "doser-01")[1]

    for device in ("doser-01", "doser-02"):
        type_in(file_of(daemon.root, device))
    assert LESSON["title"] in daemon.text("experience", "promote")[1]
    assert daemon.run("experience", "promote", "--yes")[0] == 3
    _, answer = daemon.run("experience", "promote", "--yes", token=daemon.token)
    assert ([each["version"] for each in answer["promoted"]], answer["offers"]) == (["1.0.1", "1.0.2"], [])
