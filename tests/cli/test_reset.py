import pytest

from hardware_mcp.cli.command import Call
from tests.support.daemon import hwmcp, served_dosers
from tests.support.labs import edit, make_lab


@pytest.fixture
def daemon(tmp_path):
    with served_dosers(tmp_path / "lab") as served:
        served.run("stop", "doser-01", "--agent", "bob", "--reason", "Hand inside.")
        yield served


def states(daemon):
    return [each["state"] for each in daemon.run("discover")[1]["devices"]]


def test_a_reset_says_what_it_lifted_and_what_stands(daemon):
    daemon.run("stop", "--reason", "Drill.", token=daemon.token)
    code, out, _ = daemon.text("reset", token=daemon.token)
    lifted, _, standing = out.partition("STILL STANDING")
    assert (code, "Drill." in lifted, "Hand inside." in standing) == (0, True, True)
    assert states(daemon) == ["STOPPED", "READY"]
    shown_id = standing.split(" stop ")[0].split()[-1]
    daemon.run("reset", "--latch", shown_id, token=daemon.token)
    assert states(daemon) == ["READY", "READY"]


def test_a_person_at_a_terminal_is_asked_before_anothers_stop_is_lifted(daemon, monkeypatch):
    monkeypatch.setattr(Call, "at_terminal", True)
    for agrees, state in ((False, "STOPPED"), (True, "READY")):
        monkeypatch.setattr(Call, "confirm", lambda *_, agrees=agrees: agrees)
        assert "Hand inside." in daemon.text("reset", "doser-01", token=daemon.token)[2]
        assert states(daemon)[0] == state


def test_check_names_the_line_of_a_stop_that_leaves_a_switch_on(tmp_path):
    lab = make_lab(tmp_path, {"doser-01": 5025})
    edit(lab / "HardwareType/Doser/safety.yaml", "safe_state: {heater_on: false}", "note: It stays warm.")
    code, report = hwmcp("check", "--lab", lab)
    (warning,) = report["warnings"]
    assert (code, warning["file"], warning["line"]) == (0, "HardwareType/Doser/safety.yaml", 14)
    assert "heater_on" in warning["message"]
