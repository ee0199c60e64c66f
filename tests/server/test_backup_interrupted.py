"""A backup or a restore that is ended in the middle."""

import signal
import subprocess
import sys

import pytest

from hardware_mcp.daemon import scratch
from hardware_mcp.daemon.wiring import initialise
from tests.support.daemon import hwmcp
from tests.support.labs import make_lab

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="There a process is ended with no signal.")

# The command, which sends itself the signal at the first audited event of that name and with that text.
ENDING = """
import os, sys
from hardware_mcp.cli import main
number, event, text, *words = sys.argv[1:]
def hook(name, args):
    global event
    if name == event and text in str(args[0]) and ".hwmcp-" in str(args[0]):
        event = None
        os.kill(os.getpid(), int(number))
sys.addaudithook(hook)
sys.exit(main(words))
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    top = tmp_path_factory.mktemp("interrupted")
    token = initialise(lab := make_lab(top / "lab"))
    assert hwmcp("backup", top / "lab.zip", "--lab", lab, token=token)[0] == 0
    return lab, top / "lab.zip", token


def ended(how, event, text, *words):
    command = [sys.executable, "-c", ENDING, str(int(getattr(signal, how))), event, text, *map(str, words)]
    return subprocess.run(command, capture_output=True, check=False).returncode


@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("when", [("open", "journal.sqlite"), ("os.rename", "lab/.hwmcp")])
def test_a_restore_leaves_nothing_in_the_way_of_the_next(made, tmp_path, how, when):
    code = ended(how, *when, "restore", made[1], "--lab", tmp_path)
    assert (code, any(tmp_path.iterdir())) == ((130, False) if how == "SIGTERM" else (-9, True))
    assert hwmcp("restore", made[1], "--lab", tmp_path)[0] == 0
    assert {each.name for each in tmp_path.iterdir()} == {".hwmcp", "HardwareType", "HardwareInstance"}


def test_a_restore_leaves_no_folders_above_the_lab(made, tmp_path):
    assert ended("SIGHUP", "open", "journal.sqlite", "restore", made[1], "--lab", tmp_path / "a/b") == 130
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
def test_a_backup_leaves_nothing_after_the_next(made, tmp_path, monkeypatch, how):
    lab, _, token = made
    monkeypatch.setenv("HWMCP_TOKEN", token)
    code = ended(how, "open", "journal.sqlite", "backup", tmp_path / "monday.zip", "--lab", lab)
    assert (code, any(tmp_path.iterdir())) == ((130, False) if how == "SIGTERM" else (-9, True))
    assert hwmcp("backup", tmp_path / "tuesday.zip", "--lab", lab, token=token)[0] == 0
    assert [each.name for each in tmp_path.iterdir()] == ["tuesday.zip"]


def test_a_users_folder_and_a_backup_under_way_are_not_swept_away(tmp_path):
    (own := tmp_path / ".hwmcp-original").mkdir()
    (own / "journal.sqlite").touch()
    with scratch.inside(tmp_path) as busy:
        scratch.sweep(tmp_path)
        assert busy.exists()
    assert list(tmp_path.iterdir()) == [own]
