"""The client that happens to start the daemon changes no policy."""

import json
import os
import sys
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from hardware_mcp import Refused
from tests.support.daemon import Daemon
from tests.support.labs import make_lab


@pytest.mark.skipif(sys.platform == "win32", reason="TZ, HOME and the umask are POSIX's")
def test_the_hours_the_home_and_the_proxy_are_those_of_init(tmp_path, doser, monkeypatch):
    monkeypatch.setenv("TZ", "EAST-8")
    monkeypatch.delenv("https_proxy", raising=False)
    home, now = os.environ["HOME"], datetime.now(UTC) + timedelta(hours=8)
    hours = f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"
    with Daemon(make_lab(tmp_path / "lab", {"doser-01": doser.port}), start=False) as daemon:
        client = {"TZ": "WEST+4", "HOME": str(tmp_path), "https_proxy": f"http://127.0.0.1:{doser.port}"}
        words = "token", "create", "day", "--role", "agent", "--hours", hours, "--json"
        token = json.loads(daemon.spawn(*words, token=daemon.token, env=client).stdout.readline())["token"]
        daemon.run("invoke", "doser-01", "prime", token=token)
        inherited = psutil.Process(daemon.pid).environ()
    assert doser.writes == ["PRIME"]
    assert (inherited["HOME"], inherited.get("https_proxy")) == (home, None)


def test_a_client_without_a_secret_leaves_no_daemon_in_the_way(tmp_path, doser):
    bench = {
        "name": "east",
        "url": f"http://127.0.0.1:{doser.port}",
        "token": {"secret_ref": "env:EAST_TOKEN"},
    }
    settings = {"benches": [bench], "model": {"name": "a:b", "key": {"secret_ref": "env:MODEL_KEY"}}}
    (tmp_path / "lab.yaml").write_text(json.dumps(settings), encoding="utf-8")
    with Daemon(tmp_path, start=False) as daemon:
        with pytest.raises(Refused, match="need EAST_TOKEN, which"):
            daemon.start()
        proper = daemon.spawn("serve", "--json", env={"EAST_TOKEN": "the bench's token"})
        assert json.loads(proper.stdout.readline())["running"]
        daemon.start()
