"""examples/own-user, with `nobody` as the daemon's user and `daemon` as an agent that has a shell."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

import hardware_mcp
from tests.support.daemon import hwmcp
from tests.support.labs import make_lab

EXAMPLE = Path(__file__).parents[2] / "examples" / "own-user"

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("runuser"), reason="needs root on Linux"
)


def as_user(name):
    import pwd

    return {"user": name, "group": pwd.getpwnam(name).pw_gid, "extra_groups": [], "cwd": "/"}


@pytest.fixture
def public(monkeypatch):
    """A folder that all can enter, with an `hwmcp` that all can run. Root's own Python may be private."""
    libraries = [sysconfig.get_path("purelib"), str(Path(hardware_mcp.__file__).parents[1])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(libraries))
    monkeypatch.setenv("HOME", "/nonexistent")
    for python in (sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"):
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([python, "-c", "import hardware_mcp, filelock"], check=True, **as_user("nobody"))
            break
    else:
        pytest.skip("no other user can run this installation")
    with tempfile.TemporaryDirectory() as name:
        command = Path(name) / "hwmcp"
        command.write_text(f'#!/bin/sh\nexec {shlex.quote(python)} -m hardware_mcp "$@"\n', encoding="utf-8")
        for each in (command, command.parent):
            each.chmod(0o755)
        monkeypatch.setenv("PATH", name, prepend=os.pathsep)
        yield command.parent


def shell(script):
    return subprocess.run(["/bin/sh", "-c", script], capture_output=True, check=False, **as_user("daemon"))


def test_an_agent_with_a_shell_gets_no_further_than_its_token(public, doser):
    lab = make_lab(public / "lab", {"doser-01": doser.port})
    made = subprocess.check_output(["/bin/sh", EXAMPLE / "hand-over.sh", "nobody", lab], cwd="/")
    operator = json.loads(made)["operator_token"]
    (start,) = re.findall("ExecStart=(.*)", (EXAMPLE / "hwmcp.service").read_text(encoding="utf-8"))
    here = {"/usr/local/bin/hwmcp": public / "hwmcp", "/srv/lab": lab, "8765": "0"}
    command = [here.get(word, word) for word in start.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **as_user("nobody")) as daemon:
        try:
            url = json.loads(daemon.stdout.readline())["url"]
            _, made = hwmcp("token", "create", "robot", "--role", "agent", "--lab", url, token=operator)
            with_token = f"HWMCP_TOKEN={made['token']} HWMCP_LAB={url} hwmcp"
            assert shell(f"{with_token} set doser-01 setpoint_c 37").returncode == 0
            assert b"limit_exceeded" in shell(f"{with_token} set doser-01 setpoint_c 90 --json").stdout
            assert b"not_permitted" in shell(f"{with_token} apply --yes --json").stdout
            assert b"not_permitted" in shell(f"hwmcp set doser-01 setpoint_c 38 --lab {lab} --json").stdout
            for script in (
                f"cat {lab}/.hwmcp/daemon.json",
                f"echo >> {lab}/HardwareType/Doser/safety.yaml",
                f"kill -0 {daemon.pid}",
            ):
                assert re.search(b"denied|not permitted", shell(script).stderr), script
        finally:
            daemon.terminate()
    assert (daemon.returncode, doser.writes) == (0, ["SP 37.0"])
