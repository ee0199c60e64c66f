import json
import signal
import sys

import pytest

from hardware_mcp.cli.command import Call
from tests.support.daemon import HWMCP, fresh, served_dosers, until
from tests.support.labs import edit

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with served_dosers(tmp_path_factory.mktemp("cli") / "我的 实验室") as daemon:
        yield daemon


@pytest.fixture
def daemon(served):
    return fresh(served)


@pytest.mark.parametrize(
    ("words", "code", "said", "sent"),
    [
        ("set doser-01 setpoint_c 98.6degF", 0, "succeeded", ["SP 37.0"]),
        ("set doser-01 setpoint_c -5", 3, "limit_exceeded", []),
        ("set doser-01 setpoint_c -5degC", 3, "limit_exceeded", []),
        ("set doser-01 setpoint_c -.5e1", 3, "limit_exceeded", []),
        ("invoke doser-01 dispense --reason why volume_ul=0.1mL", 0, "succeeded", ["DOSE 100.0"]),
        ("invoke doser-01 dispense volume_ul=5 --dry-run", 0, "accepted", []),
        ("invoke doser-01 dispense volume_ul=5 volume_ul=50", 3, "invalid_argument", []),
        ("invoke doser-01 dispense volume_ul=5 dry_run=true", 3, "invalid_argument", []),
        ("invoke doser-03 prime", 3, "not_found", []),
    ],
)
def test_the_exit_code_says_what_happened(daemon, words, code, said, sent):
    exited, record = daemon.run(*words.split())
    assert (exited, (record["error"] or {}).get("code", record["status"])) == (code, said)
    assert daemon.first.writes == sent


def test_a_long_action_is_followed_and_cancelled(daemon):
    daemon.first.hold = True
    code, record = daemon.run("invoke", "doser-01", "dispense", "volume_ul=5", "--wait-s", "0")
    assert (code, record["status"]) == (4, "running")
    daemon.first.wait_for("DOSE")
    assert daemon.text("wait", record["action_id"], "--wait-s", "0.05")[0] == 4
    assert daemon.run("cancel", record["action_id"])[1]["status"] == "cancelled"
    assert daemon.run("wait", record["action_id"])[0] == 1


def test_a_condition_that_is_not_met_exits_4(daemon):
    assert daemon.text("wait", "--device", "doser-01", "--until", "primed")[0] == 0
    assert daemon.run("wait", "--device", "doser-01", "--until", "!primed", "--wait-s", "0")[0] == 4


def test_an_operator_sees_the_request_and_is_asked_for_a_token(daemon, monkeypatch):
    code, record = daemon.run("invoke", "doser-01", "purge", "--reason", "清洗\n  can be undone: yes")
    assert (code, record["status"]) == (4, "awaiting_approval")
    shown = daemon.text("approvals", token=daemon.token)[1].splitlines()
    assert [line for line in shown if line.startswith("  can be undone")] == ["  can be undone: NO"]
    monkeypatch.setattr(Call, "at_terminal", True)
    monkeypatch.setattr("getpass.getpass", lambda prompt: daemon.token)
    assert daemon.run("approve", record["action_id"])[0] == 0
    assert daemon.run("wait", record["action_id"])[0] == 0
    assert daemon.first.writes == ["PURGE"]


def test_a_stop_that_is_not_confirmed_exits_1(daemon):
    assert daemon.text("stop", "doser-02")[0] == 0
    daemon.first.faults["STOP"] = lambda line, carry_out: "ERR 1"
    code, out, _ = daemon.text("stop")
    assert code == 1
    assert "NOT CONFIRMED" in out


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("discover", "doser-02"),
        ("describe", "liquid_dispenser"),
        ("describe doser-01", "Invoke prime first."),
        ("get doser-01 temperature_c", "degC"),
        ("invoke doser-01 prime", "succeeded"),
        ("history doser-01", "prime"),
        ("wait --cursor 0", "daemon_started"),
        ("status", "http://127.0.0.1"),
        ("doctor", "The daemon runs"),
        ("token list", "operator"),
    ],
)
def test_people_get_words(daemon, words, expected):
    daemon.run("invoke", "doser-01", "prime")
    code, out, _ = daemon.text(*words.split(), token=daemon.token)
    assert code == 0
    assert expected in out


def test_a_token_is_made_narrowed_and_revoked(daemon):
    def operator(*words):
        code, answer = daemon.run("token", *words, token=daemon.token)
        assert code == 0, answer
        return answer

    token = operator("create", "ci", "--role", "agent", "--devices", "doser-02")["token"]
    assert daemon.run("invoke", "doser-01", "prime", token=token)[0] == 3
    operator("grant", "ci", "--devices", "doser-01")
    assert daemon.run("invoke", "doser-01", "prime", token=token)[1]["agent"] == "ci"
    operator("revoke", "ci")
    assert daemon.run("get", "doser-01", token=token)[0] == 3


def test_apply_shows_what_is_loosened_first_and_needs_a_yes(daemon):
    safety = daemon.root / "HardwareType" / "Doser" / "safety.yaml"
    edit(safety, "{min: 1, max: 5000}", "{min: 2, max: 5000}")
    edit(safety, "{min: 5, max: 80}", "{min: 5, max: 95}")
    large = "set", "doser-01", "setpoint_c", "90", "--dry-run"
    code, out, _ = daemon.text("apply", token=daemon.token)
    assert code == 3
    assert out.index("LOOSENED") < out.index("95") < out.index("Changed")
    assert daemon.run(*large)[0] == 3
    assert daemon.run("apply", "--yes", token=daemon.token)[0] == 0
    until(lambda: daemon.run(*large)[0] == 0)


def test_watch_prints_utf8_whatever_the_locale(daemon):
    cursor = daemon.run("discover")[1]["cursor"]
    watch = daemon.spawn("watch", "--json", "--cursor", cursor, env={"PYTHONIOENCODING": "ascii"})
    daemon.run("invoke", "doser-01", "prime", "--reason", "润洗")
    line = next(line for line in watch.stdout if json.loads(line)["kind"] == "action_finished")
    assert "润洗".encode() in line
    watch.kill()


@posix_only
def test_ctrl_c_says_how_to_cancel(daemon):
    daemon.first.hold = True
    # A suite that was started in the background ignores Ctrl-C, and its children would too.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    dose = daemon.spawn("invoke", "doser-01", "dispense", "volume_ul=5", "--action-id", "dose 1")
    signal.signal(signal.SIGINT, before)
    daemon.first.wait_for("DOSE")
    dose.send_signal(signal.SIGINT)
    assert b"hwmcp cancel 'dose 1'" in dose.stderr.read()
    assert (dose.wait(), daemon.first.dosing) == (130, True)


def test_a_lease_is_taken_and_released(daemon):
    assert daemon.text("acquire", "doser-01", "--ttl-s", 60, "--agent", "ann")[0] == 0
    assert daemon.run("invoke", "doser-01", "prime")[1]["error"]["code"] == "leased"
    assert daemon.text("release", "doser-01", "--agent", "ann")[0] == 0
    assert daemon.run("invoke", "doser-01", "prime")[0] == 0


def test_a_command_runs_under_its_lease_and_gives_its_exit_code(daemon):
    job = daemon.spawn(
        "acquire", "doser-01", "--json", "--", *HWMCP, "invoke", "doser-01", "nothing", "--json"
    )
    out, err = job.communicate()
    assert job.returncode == json.loads(out)["exit_code"] == 3
    assert json.loads(err)["agent"] == json.loads(out)["agent"]
    assert daemon.run("invoke", "doser-01", "prime")[0] == 0


def test_a_killed_job_loses_its_lease(daemon):
    program = "import os, sys; print(os.environ['HWMCP_DEVICES'], flush=True); sys.stdin.read()"
    job = daemon.spawn("acquire", "--match", "type=Doser", "--ttl-s", 2, "--", sys.executable, "-c", program)
    device = job.stdout.readline().decode().strip()
    assert daemon.run("invoke", device, "prime")[1]["error"]["code"] == "leased"
    job.kill()
    until(lambda: daemon.run("invoke", device, "prime")[0] == 0)


def test_serve_announces_itself_and_shutdown_returns_once_it_has_gone(tmp_path):
    with served_dosers(tmp_path / "lab", start=False) as daemon:
        serve = daemon.spawn("serve", "--port", 0, "--json")
        assert json.loads(serve.stdout.readline()) == daemon.run("status")[1]
        daemon.first.primed = daemon.first.hold = True
        daemon.run("invoke", "doser-01", "dispense", "volume_ul=5", "--wait-s", 0)
        daemon.first.wait_for("DOSE")
        assert daemon.run("shutdown", token=daemon.token)[0] == 3
        assert daemon.run("shutdown", "--force", token=daemon.token)[0] == 0
        assert (serve.poll(), serve.stdout.read(), daemon.first.dosing) == (0, b"", False)


def test_doctor_tells_an_instrument_that_is_gone_from_one_that_is_not_yet_needed(tmp_path):
    with served_dosers(tmp_path, start=False) as daemon:
        edit(tmp_path / "HardwareInstance/doser-02/connection.yaml", "port:", "startup_ms: 10\nport:")
        daemon.start()
        assert daemon.run("apply", "--yes", token=daemon.token)[0] == 0
        daemon.first.power_off()
        until(lambda: daemon.run("discover")[1]["devices"][0]["state"] == "OFFLINE")
        found = {
            each["device"]: each["status"] for each in daemon.run("doctor")[1]["checks"] if each["device"]
        }
        assert found == {"doser-01": "problem", "doser-02": "note"}
