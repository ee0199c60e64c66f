import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from hardware_mcp import Lab, OutcomeUnknown, Refused
from hardware_mcp.client import local, platform
from hardware_mcp.client.link import link_to
from hardware_mcp.model import layout
from tests.support.daemon import Daemon, served_dosers, until
from tests.support.labs import make_lab


def test_many_start_one_daemon_and_a_crash_repeats_nothing(tmp_path):
    with served_dosers(tmp_path / "lab", start=False) as daemon, ThreadPoolExecutor(6) as pool:
        labs = list(pool.map(lambda _: daemon.connect(), range(6)))
        for each in labs[2:]:
            each.close()
        assert "already_running" not in layout.daemon_log(daemon.root).read_text(encoding="utf-8")
        (tmp_path / "copy" / layout.STATE).mkdir(parents=True)
        shutil.copy(layout.daemon_file(daemon.root), layout.daemon_file(tmp_path / "copy"))
        assert local.running(tmp_path / "copy") is None

        with labs[0] as busy, labs[1] as idle:
            daemon.first.primed = daemon.first.hold = True
            dose = pool.submit(busy.device("doser-01").invoke, "dispense", volume_ul=5)
            daemon.first.wait_for("DOSE")
            daemon.kill()
            lost = dose.exception()
            assert isinstance(lost, OutcomeUnknown)
            assert daemon.pid is None

            assert idle.device("doser-02").invoke("prime").status == "succeeded"
            with pytest.raises(OutcomeUnknown) as again:
                busy.device("doser-01").invoke("dispense", volume_ul=5, action_id=lost.record.action_id)
        assert again.value.record.replayed
        assert daemon.first.writes.count("DOSE 5.0") == 1
        daemon.first.finish()
        words = "resolve", lost.record.action_id, "--outcome", "not-done"
        assert daemon.run(*words, token=daemon.token)[0] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="Only there is a process a zombie while its threads run.")
def test_a_process_has_ended_only_with_its_last_thread():
    code = (
        "import ctypes, os, threading; "
        "threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start(); "
        "ctypes.CDLL(None).pthread_exit(None)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as process:
        until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE)
        assert not platform.has_ended(process.pid)
        process.stdin.close()
        until(lambda: platform.has_ended(process.pid))


def test_a_daemon_that_cannot_start_says_why(tmp_path):
    with Daemon(make_lab(tmp_path / "lab"), start=False) as daemon:
        (layout.state_dir(daemon.root) / "policy" / "current").write_text("altered", encoding="utf-8")
        with pytest.raises(Refused, match="policy cannot be trusted"):
            daemon.start()


def test_a_lab_that_is_not_initialised_is_left_alone(tmp_path):
    with pytest.raises(Refused) as refused:
        Lab.connect(make_lab(tmp_path / "lab"))
    assert "hwmcp init" in refused.value.hint
    assert not layout.state_dir(tmp_path / "lab").exists()


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("http://bench.invalid:8000", "not_permitted"),
        ("http://127.0.0.1.invalid", "not_permitted"),
        ("ftp://bench.invalid", "invalid_argument"),
        ("https://me:secret@bench.invalid", "invalid_argument"),
        ("https://bench.invalid:port", "invalid_argument"),
    ],
)
def test_a_wrong_url_is_refused_before_anything_is_connected(url, code, monkeypatch):
    monkeypatch.setattr("socket.create_connection", lambda *_, **__: pytest.fail("it connected"))
    with pytest.raises(Refused) as refused:
        Lab.connect(url, token="hwmcp_x")
    assert refused.value.code == code


@pytest.mark.parametrize(
    ("status", "body", "raised"),
    [
        (504, {"title": "Gateway Timeout", "status": 504}, OutcomeUnknown),
        (502, {"status": "error"}, OutcomeUnknown),
        (403, {"title": "Forbidden", "status": 403}, Refused),
        (307, {"status": 307}, Refused),
    ],
)
def test_a_proxys_error_is_never_taken_for_the_labs_answer(status, body, raised):
    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy, ThreadPoolExecutor(1) as pool:
        proxy.timeout = 30
        pool.submit(proxy.handle_request)
        link = link_to(f"http://127.0.0.1:{proxy.server_port}", "bot", "hwmcp_x", via="sdk")
        with pytest.raises(raised):
            link.call("invoke", {"device": "doser-01", "action": "prime", "action_id": "a"})


def test_the_quick_commands_import_nothing_heavy(tmp_path):
    program = """if True:
        import argparse, sys
        argparse.ArgumentParser()
        by_argparse = set(sys.modules)
        from hardware_mcp.cli import main
        main(["get", "x", "--json"])
        import hardware_mcp.cli.commands.mcp
        heavy = {"asyncio", "pydantic", "rich", "dataclasses", "subprocess", "http", "pathlib"}
        print(heavy & set(sys.modules) - by_argparse)
    """
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, check=True)
    assert ran.stdout.splitlines()[-1] == b"set()"
