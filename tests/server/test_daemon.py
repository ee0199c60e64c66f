import asyncio
import contextlib
import json
import logging
import os
import signal
import subprocess
import sys

import httpx2
import pytest

from hardware_mcp.daemon import logs
from hardware_mcp.daemon.process import run
from hardware_mcp.daemon.wiring import initialise
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Refused
from tests.server.served import INITIALIZE, NEW, Socket, dose, result_of, until
from tests.support.labs import make_lab

pytestmark = pytest.mark.anyio


def command(root):
    return [sys.executable, "-m", "hardware_mcp.daemon", "--lab", str(root)]


@contextlib.contextmanager
def daemon(root):
    with subprocess.Popen(command(root), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["running"]
            yield process, json.loads(layout.daemon_file(root).read_text(encoding="utf-8"))
        finally:
            process.kill()


@pytest.mark.skipif(
    sys.platform == "win32", reason="Windows cannot send a process a signal that it can handle"
)
async def test_sigterm_halts_the_work_and_the_caller_still_hears_of_it(tmp_path, doser):
    doser.primed = doser.hold = True
    initialise(root := make_lab(tmp_path / "实验 室", {"doser-01": doser.port}))
    with daemon(root) as (process, address):
        assert layout.daemon_file(root).stat().st_mode & 0o077 == 0
        second = subprocess.run(command(root), capture_output=True, check=False)
        assert (second.returncode, json.loads(second.stdout)["error"]["code"]) == (3, "already_running")

        client = await (await Socket.open(address, protocol="mcp")).start_mcp(NEW)
        stream = client.request("subscriptions/listen", notifications={"resourcesListChanged": True})
        request = client.request("tools/call", name="invoke", arguments=dose("d1"))
        await until(lambda: doser.dosing)
        process.send_signal(signal.SIGTERM)
        assert result_of(await client.answer(request))["status"] == "cancelled"
        while await client.next():
            pass
        assert not any(message.get("id") == stream for message in client.seen)
        client.close()
        assert process.wait(30) == 0
        assert b"Traceback" not in process.stderr.read()
    assert doser.writes[:2] == ["DOSE 100.0", "STOP"]
    assert not layout.daemon_file(root).exists()


async def test_a_forced_shutdown_answers_over_http_and_ends_the_open_streams(tmp_path, doser):
    doser.primed = doser.hold = True
    token = initialise(root := make_lab(tmp_path, {"doser-01": doser.port}))
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    with daemon(root) as (process, address):
        async with httpx2.AsyncClient(
            base_url=address["url"], headers=headers, timeout=30, trust_env=False
        ) as http:
            opening = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE}
            session = {"Mcp-Session-Id": (await http.post("/mcp", json=opening)).headers["Mcp-Session-Id"]}
            async with http.stream("GET", "/mcp", headers=session) as stream:
                call = asyncio.create_task(http.post("/api/invoke", json=dose("d1")))
                await until(lambda: doser.dosing)
                assert (await http.post("/api/shutdown", json={"force": True})).status_code == 200
                assert (await call).json()["status"] == "cancelled"
                await stream.aread()
        assert process.wait(30) == 0
        assert b" ERROR " not in (written := process.stderr.read()), written.decode()
    assert doser.writes[:2] == ["DOSE 100.0", "STOP"]


async def test_a_call_sent_again_after_a_crash_is_not_carried_out_twice(tmp_path, doser):
    doser.primed = doser.hold = True
    token = initialise(root := make_lab(tmp_path, {"doser-01": doser.port}))
    with daemon(root) as (_, before):
        client = await (await Socket.open(before, protocol="mcp")).start_mcp(NEW)
        client.request("tools/call", name="invoke", arguments=dose("d1"))
        await until(lambda: doser.dosing)
    client.close()
    with daemon(root) as (process, address):
        assert address["secret"] != before["secret"]
        client = await (await Socket.open(address, protocol="mcp")).start_mcp(NEW)
        record = await client.tool("invoke", **dose("d1"))
        assert (record["status"], record["replayed"]) == ("unknown", True)
        operator = await Socket.open(address, token=token)
        assert "error" not in await operator.call("shutdown")
        assert process.wait(30) == 0
        client.close()
        operator.close()
    assert doser.writes.count("DOSE 100.0") == 1


def test_a_daemon_that_cannot_start_says_why_and_leaves_nothing_behind(tmp_path, doser):
    root = make_lab(tmp_path, {"doser-01": doser.port})
    with pytest.raises(Refused, match="not an initialised lab"):
        run(root, 0, print)
    assert not layout.state_dir(root).exists()
    initialise(root)
    for port, words in [(doser.port, "cannot listen"), (70000, "70000")]:
        with pytest.raises(Refused, match=words):
            run(root, port, print)
    assert not layout.daemon_file(root).exists()


def test_the_log_shows_no_token_and_no_forged_entry(capsys):
    token = "hwmcp_" + "a" * 43
    with logs.to_stderr():
        logging.getLogger("any").error("one\nforged", exc_info=ValueError(token))
    written = capsys.readouterr().err
    assert "ValueError: [secret]" in written
    assert "\nforged" not in written


def test_a_long_log_is_moved_aside_while_it_stays_open(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 4)
    file = tmp_path / "daemon.log"
    with file.open("wb", buffering=0) as output:
        for text in (b"abcd", b"e", b"f"):
            os.write(output.fileno(), text)
            logs.trim(file, output.fileno())
    assert (file.read_bytes(), (tmp_path / "daemon.log.1").read_bytes()) == (b"f", b"abcde")
