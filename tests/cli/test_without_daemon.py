import json
import sys
import tomllib
from pathlib import Path

import pytest

from hardware_mcp.cli import app, display, registry
from hardware_mcp.cli.command import Call
from hardware_mcp.cli.commands import connect, doctor
from tests.support.daemon import Daemon, hwmcp, hwmcp_text
from tests.support.labs import edit, make_lab


@pytest.fixture
def root(tmp_path):
    return make_lab(tmp_path / "我的 lab")


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["discovr"],
        ["token"],
        ["get"],
        ["invoke", "d", "a", "--dry"],
        ["invoke", "d", "a", "volume"],
        ["invoke", "d", "a", "--wait-s", "nan"],
        ["set", "d", "x", "5", "degC"],
        ["wait"],
        ["acquire"],
        ["acquire", "d", "--match", "class=x"],
        ["serve", "--port", "70000"],
    ],
    ids=" ".join,
)
def test_a_usage_error_is_one_object_and_exit_2(words):
    code, answer = hwmcp(*words)
    assert (code, answer["status"], answer["error"]["code"]) == (2, "refused", "invalid_argument")
    assert answer["error"]["hint"]


def test_every_command_has_help_and_is_in_the_reference():
    page = (Path(__file__).parents[2] / "docs" / "reference" / "commands.md").read_text(encoding="utf-8")
    overview = hwmcp_text("--help")[1]
    for first in registry.modules_by_word():
        assert f"\n  {first} " in overview
        assert f"`hwmcp {first}" in page
        assert hwmcp_text(first, "--help")[0] == 0


def test_a_fault_of_ours_shows_no_traceback(root, monkeypatch, capsys):
    monkeypatch.delenv("HWMCP_DEBUG", raising=False)
    monkeypatch.setattr("hardware_mcp.catalog.check", lambda root: print("noise") or 1 / 0)
    assert app.main(["check", "--lab", str(root), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["error"]["code"] == "internal"


def test_the_lab_is_the_option_else_the_variable_else_the_nearest(root, tmp_path, monkeypatch):
    monkeypatch.chdir(root / "HardwareInstance" / "doser-01")
    assert hwmcp("check")[1]["valid"]
    assert hwmcp("check", "--lab", "")[0] == 3
    monkeypatch.setenv("HWMCP_LAB", str(tmp_path / "missing"))
    assert hwmcp("check")[1]["error"]["code"] == "not_found"
    assert hwmcp("check", "--lab", root)[1]["valid"]


def test_mistakes_fail_check_and_init(root):
    edit(root / "HardwareType" / "Doser" / "safety.yaml", "hard_limits", "hard_limts")
    code, report = hwmcp("check", "--lab", root)
    assert (code, report["valid"]) == (1, False)
    code, _, err = hwmcp_text("init", "--lab", root)
    assert code == 3
    assert "safety.yaml:1" in err


def test_init_happens_once_and_nothing_here_starts_a_daemon(root):
    with Daemon(root, start=False) as daemon:
        assert daemon.token
        assert daemon.run("init")[0] == 3
        assert daemon.run("status") == (0, {"running": False, "url": None, "pid": None})
        assert daemon.run("shutdown", token=daemon.token) == (0, {"running": False})
        assert daemon.run("audit", "verify")[1]["valid"]
        assert daemon.run("audit", "verify", "--head", "0" * 64)[0] == 1
        assert daemon.run("audit", "rebuild-logs")[0] == 0
        for words in (["reset"], ["apply"], ["shutdown"], ["token", "list"], ["token", "recover"]):
            code, answer = daemon.run(*words)
            assert (code, answer["error"]["code"]) == (3, "not_permitted")
        assert daemon.pid is None


def test_a_person_at_a_terminal_recovers_the_token(root, monkeypatch):
    monkeypatch.setattr(Call, "at_terminal", True)
    with Daemon(root, start=False) as daemon:
        code, answer = daemon.run("token", "recover")
        assert code == 0
        assert answer["operator_token"] != daemon.token


def test_doctor_explains_and_opens_no_instrument(tmp_path, doser):
    root = make_lab(tmp_path / "lab", {"doser-01": doser.port, "doser-02": 1})

    def problems():
        report = hwmcp("doctor", "--lab", root)[1]
        return {each["check"] for each in report["checks"] if each["status"] == "problem"}

    assert problems() == {"init"}
    assert hwmcp("init", "--lab", root)[0] == 0
    assert problems() == set()
    port = json.dumps(str(tmp_path / "ttyUSB9"))
    connection = root / "HardwareInstance" / "doser-02" / "connection.yaml"
    connection.write_text(f"kind: serial\nport: {port}\n", encoding="utf-8")
    assert problems() == {"port", "policy"}
    assert doser.received == []


def test_doctor_names_what_an_extra_lacks(monkeypatch):
    wanted = ["rich>=1; extra == 'bus'", "not-installed[x]>=1; extra == 'bus'", "other; extra == 'else'"]
    wanted += ["old-only; (python_version < '3.15') and extra == 'bus'"]
    wanted += ["windows-only; (sys_platform == 'win32') and extra == 'bus'"]
    monkeypatch.setattr("importlib.metadata.requires", lambda name: wanted)
    assert doctor.missing_from("bus") == ["not-installed", "old-only"]


@pytest.mark.parametrize("client", connect.CLIENTS)
def test_connect_prints_what_the_clients_file_takes(root, client):
    code, out, _ = hwmcp_text("connect", client, "--lab", root, "--read-only")
    config = tomllib.loads(out) if client == "codex" else json.loads(out)
    server = config[{"codex": "mcp_servers", "vscode": "servers"}.get(client, "mcpServers")]["hardware"]
    assert (code, server["command"]) == (0, sys.executable)
    assert server["args"][-4:] == ["mcp", "--lab", str(root), "--read-only"]


def test_foreign_text_is_neither_markup_nor_an_escape_code(capsys):
    text = "[/bold] :smile: \x1b[2J\u202e"
    display.say(text)
    display.table([text], [[text]])
    display.outline({text: [{"a": text}]})
    assert capsys.readouterr().out.count("[/bold] :smile: \\x1b[2J\\u202e") == 5
