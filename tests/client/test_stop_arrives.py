"""A stop from the lab's own computer reaches the instruments, whatever has become of the daemon."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest

import hardware_mcp
from hardware_mcp import Refused
from hardware_mcp.cli.commands import stop as stop_command
from hardware_mcp.client import emergency_stop, pending_stops, platform
from hardware_mcp.model import layout
from tests.assurance.test_own_user import as_user, public  # noqa: F401
from tests.assurance.unruly import add_unruly
from tests.client.test_pipe import Peer
from tests.support.daemon import HWMCP, Daemon, fresh, hwmcp, served_dosers, until
from tests.support.labs import edit, make_lab

SAFE = ["STOP", "HEAT 0"]
C_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such accident")


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """No test depends on the computer's speed. benchmarks/stop_arrival.py measures the deadlines."""
    with monkeypatch.context() as patch:
        for name, seconds in {"ANSWER_S": 60, "_SILENCE_S": 60, "_DIRECT_S": 90}.items():
            patch.setattr(emergency_stop, name, seconds)
        yield patch


@pytest.fixture
def real_deadlines(patience):
    patience.undo()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with served_dosers(tmp_path_factory.mktemp("stop") / "实验室") as daemon:
        yield daemon


@pytest.fixture
def daemon(served):
    return fresh(served)


@pytest.fixture
def absent(tmp_path):
    with served_dosers(tmp_path / "lab", start=False) as daemon:
        daemon.first.heater_on = daemon.second.heater_on = True
        yield daemon


def refusal_of_priming(daemon, device):
    return (daemon.run("invoke", device, "prime")[1]["error"] or {}).get("message", "")


@posix
def test_through_a_daemon_whose_folder_is_renamed_and_then_deleted(tmp_path):
    with served_dosers(tmp_path / "lab") as daemon:
        old, new = daemon.root, daemon.root.rename(tmp_path / "renamed")
        daemon.root = new
        for name, agent in ((old, "ann"), (new, "bob")):
            code, report = hwmcp("stop", "doser-01", "--lab", name, "--agent", agent, "--reason", "smoke")
            assert (code, report["recorded"]) == (0, True)
        assert daemon.first.writes == SAFE * 2
        daemon.kill()
        assert all(agent in refusal_of_priming(daemon, "doser-01") for agent in ("ann", "bob"))
        assert "PRIME" not in daemon.first.writes
        pid = daemon.pid
        try:
            for lost in (layout.state_dir(new), new):
                daemon.second.received.clear()
                shutil.rmtree(lost)
                code, report = daemon.run("stop")
                assert (code, "direct" in report, daemon.second.writes) == (0, False, SAFE)
        finally:
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("content", [None, b"", b"\0\0", b'{"pid": "x"}'])
def test_through_a_daemon_whose_address_is_lost(daemon, content):
    file = layout.daemon_file(daemon.root)
    before = file.read_bytes()
    file.unlink() if content is None else file.write_bytes(content)
    try:
        code, report = daemon.run("stop")
    finally:
        file.write_bytes(before)
    assert (code, "direct" in report, daemon.first.writes) == (0, False, SAFE)


@posix
def test_a_suspended_daemon_is_woken(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        assert daemon.run("stop")[0] == 0
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    assert daemon.first.writes[:2] == SAFE


@posix
def test_past_a_frozen_daemon_which_latches_it_on_waking(daemon, patience):
    patience.setattr(emergency_stop, "_SILENCE_S", 0.5)
    patience.setattr(platform, "resume", lambda pid: None)
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        code, report = daemon.run("stop", "doser-01", "--agent", "ann")
        assert (code, report["direct"], daemon.first.writes, daemon.second.writes) == (0, True, SAFE, [])
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    until(lambda: not pending_stops.files(daemon.root))
    assert "ann" in refusal_of_priming(daemon, "doser-01")


def test_with_no_daemon_it_is_latched_for_the_next_with_its_author_and_reason(absent):
    with pytest.raises(Refused, match="no device"):
        hardware_mcp.stop("doser-1", lab=absent.root)
    report = hardware_mcp.stop("doser-01", lab=absent.root, agent="ann", reason="冒烟")
    assert (report.confirmed, report.recorded, absent.first.writes, absent.second.writes) == (
        True,
        True,
        SAFE,
        [],
    )
    message = refusal_of_priming(absent, "doser-01")
    assert "ann" in message
    assert "冒烟" in message
    assert refusal_of_priming(absent, "doser-02") == ""
    until(lambda: not pending_stops.files(absent.root))


def test_in_a_copy_it_halts_but_confirms_nothing_that_the_original_may_start_again(daemon, tmp_path):
    copy = shutil.copytree(daemon.root, tmp_path / "copy")
    layout.tokens_file(copy).unlink()  # Or a daemon would be started to try again.
    code, report = hwmcp("stop", "doser-01", "--lab", copy)
    assert (code, daemon.first.writes) == (1, SAFE)
    assert "another lab" in report["devices"][0]["message"]


@pytest.mark.parametrize("damaged", ["journal.sqlite", "tokens.json", "policy/current", "."])
def test_where_the_stored_state_is_damaged(absent, damaged):
    path = layout.state_dir(absent.root) / damaged
    shutil.rmtree(path) if path.is_dir() else path.write_bytes(b"\xff" * 4096)
    code, report = absent.run("stop")
    assert (code, report["recorded"]) == (0, damaged != ".")
    assert absent.first.writes == absent.second.writes == SAFE


@posix
def test_with_the_disk_full(absent):
    import resource

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    subprocess.run(
        [*HWMCP, "stop", "--lab", absent.root], preexec_fn=no_room, check=False, capture_output=True
    )
    until(lambda: absent.first.writes[:2] == absent.second.writes[:2] == SAFE)
    assert "stopped" in refusal_of_priming(absent, "doser-02")


def test_a_silent_device_is_named_and_holds_up_no_other(absent):
    absent.first.faults["STOP"] = absent.first.faults["HEAT"] = lambda line, carry_out: None
    layout.tokens_file(absent.root).unlink()  # Or a daemon would be started to try again.
    code, report = absent.run("stop")
    assert {each["device"]: each["confirmed"] for each in report["devices"]} == {
        "doser-01": False,
        "doser-02": True,
    }
    assert (code, absent.second.heater_on) == (1, False)


def test_the_command_names_the_device_that_it_still_waits_for(absent, monkeypatch):
    daemon, kind = absent, absent.root / "HardwareType/Doser"
    edit(kind / "protocol.yaml", "timeout_ms: 1000", "timeout_ms: 60000")
    edit(kind / "safety.yaml", "e_stop:\n", "e_stop:\n  timeout_ms: 60000\n")
    assert daemon.run("apply", "--yes", token=daemon.token)[0] == 0
    named = threading.Event()
    monkeypatch.setattr(stop_command, "_NOTICE_S", 0)
    show = stop_command._show_unconfirmed

    def once_only_one_is_left(link):
        until(lambda: "STOP" in daemon.first.received)
        until(lambda: not link.call("overview", {"device": "doser-02"})["devices"][0]["halting"])
        show(link)
        named.set()

    monkeypatch.setattr(stop_command, "_show_unconfirmed", once_only_one_is_left)
    daemon.first.faults["STOP"] = lambda line, carry_out: (named.wait(20), carry_out(line))[1]
    assert "Not confirmed yet: doser-01\n" in daemon.text("stop")[2]


STUCK = """
import threading
from hardware_mcp.driver import Instrument

class Unruly(Instrument):
    async def get_level(self): return 1
    async def do_work(self, ctx, text): await self.halt()
    async def halt(self):
        (self.setup.lab / "stuck").touch()
        while not (self.setup.lab / "free").exists(): threading.Event().wait(0.02)
"""


@pytest.mark.usefixtures("real_deadlines")
def test_a_driver_that_has_hung_the_daemon_keeps_the_stop_from_no_other_device(tmp_path, doser):
    add_unruly(root := make_lab(tmp_path / "lab", {"doser-01": doser.port}), STUCK, worker=False)
    with Daemon(root) as daemon:
        try:
            daemon.spawn("invoke", "unruly", "work")
            until((root / "stuck").exists)
            _, report = daemon.run("stop")
            until(lambda: doser.writes == SAFE)
        finally:
            (root / "free").touch()
    assert "unruly" in [each["device"] for each in report["devices"] if not each["confirmed"]]


def test_a_gateway_with_no_daemon_stops_its_benches(daemon, tmp_path):
    root = tmp_path / "gateway"
    root.mkdir()
    token = daemon.run("token", "create", "gateway", "--role", "agent", token=daemon.token)[1]["token"]
    (root / "east.token").write_text(token, encoding="utf-8")
    bench = {"name": "east", "url": daemon.url, "token": {"secret_ref": "file:east.token"}}
    (root / "lab.yaml").write_text(json.dumps({"benches": [bench]}), encoding="utf-8")
    with Daemon(root, start=False) as gateway:
        assert gateway.run("stop", "doser-02")[1]["devices"][0]["device"] == "east/doser-02"
        assert (daemon.first.writes, daemon.second.writes) == ([], SAFE)
        assert gateway.run("stop")[0] == 0
        assert daemon.first.writes == SAFE


def test_connected_clients_stop_after_the_daemon_has_died_for_good(tmp_path):
    with served_dosers(tmp_path / "lab") as daemon, daemon.connect() as lab:
        peers = Peer(daemon), Peer(daemon, modern=True)
        assert [peer.tool("stop", device="doser-02")["confirmed"] for peer in peers] == [True, True]
        daemon.kill()
        layout.tokens_file(daemon.root).write_bytes(b"damaged")
        assert lab.device("doser-01").stop().direct
        # Another request, which waits for a daemon, is ahead of the stop.
        peers[0].send("first", "tools/call", name="discover", arguments={})
        assert peers[0].tool("stop", device="doser-01")["direct"]
        result = peers[1].ask(7, "tools/call", name="stop", arguments={"device": "doser-01"})["result"]
        assert (result["resultType"], result["isError"]) == ("complete", False)
        until(lambda: sorted(daemon.first.writes) == sorted(SAFE * 3))


def test_whoever_could_stop_without_a_token_can_stop(daemon):
    def token(name, *options):
        return daemon.run("token", "create", name, *options, token=daemon.token)[1]["token"]

    viewer, revoked = token("viewer", "--role", "viewer"), token("gone", "--role", "agent")
    narrow = token("narrow", "--role", "agent", "--devices", "doser-02")
    with daemon.connect(token=revoked) as connected:
        daemon.run("token", "revoke", "gone", token=daemon.token)
        assert connected.stop().confirmed
    callers = [("ann", viewer), ("ann", revoked), ("ann", narrow), ("operator", None), ("hwmcp", None)]
    for agent, presented in callers:
        assert daemon.run("stop", "--agent", agent, token=presented)[0] == 0
    assert daemon.first.writes == SAFE * 6
    assert "unverified" in refusal_of_priming(daemon, "doser-01")
    assert Peer(daemon, "--read-only").tool("stop")["error"]["code"] == "not_permitted"


def test_a_lab_that_requires_tokens_does_so_with_no_daemon_too(tmp_path, doser):
    root = make_lab(tmp_path / "lab", {"doser-01": doser.port})
    (root / "lab.yaml").write_text("access: {require_tokens: true}", encoding="utf-8")
    with Daemon(root, start=False) as daemon:
        assert (daemon.run("stop")[0], doser.writes) == (3, [])
        assert (daemon.run("stop", token=daemon.token)[0], doser.writes) == (0, SAFE)


@posix
def test_chinese_names_under_the_c_locale(daemon):
    program = "import sys, hardware_mcp; hardware_mcp.Lab.connect(sys.argv[1]).stop('doser-02')"
    subprocess.run([sys.executable, "-c", program, daemon.root], env=os.environ | C_LOCALE, check=True)
    process = daemon.spawn("stop", "doser-01", "--reason", "冒烟", "--json", env=C_LOCALE)
    assert "direct" not in json.loads(process.stdout.readline())
    assert daemon.first.writes == daemon.second.writes == SAFE
    assert "冒烟" in refusal_of_priming(daemon, "doser-01")


@posix
def test_a_daemon_started_under_the_c_locale(tmp_path, doser):
    with Daemon(make_lab(tmp_path / "实验室", {"加样器": doser.port}), start=False) as daemon:
        assert json.loads(daemon.spawn("serve", "--json", env=C_LOCALE).stdout.readline())["running"]
        assert daemon.run("invoke", "加样器", "prime")[0] == 0
        assert "direct" not in daemon.run("stop")[1]
    assert doser.writes[:3] == ["PRIME", *SAFE]


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")
def test_the_owner_of_a_lab_stops_it_although_root_started_the_daemon(public, doser):  # noqa: F811
    root = make_lab(public / "lab", {"doser-01": doser.port})
    subprocess.run(["chown", "-R", "nobody", root], check=True)

    def as_owner(*words):
        command = [public / "hwmcp", *words, "--lab", root, "--json"]
        return json.loads(
            subprocess.run(command, capture_output=True, check=False, **as_user("nobody")).stdout
        )

    def roots_files():
        return [each for each in root.rglob("*") if each.stat().st_uid == 0]

    as_owner("init")
    with Daemon(root) as daemon:
        daemon.run("invoke", "doser-01", "prime")
        report = as_owner("stop")
        assert (report["confirmed"], "direct" in report, doser.writes) == (True, False, ["PRIME", *SAFE])
    assert roots_files() == []

    stops = doser.writes.count("STOP")
    # The folder is read-only now, and no daemon can start.
    subprocess.run(["chmod", "-R", "a-w", root], check=True)
    assert as_owner("stop")["recorded"]
    until(lambda: doser.writes[-2:] == SAFE and doser.writes.count("STOP") > stops)
    (left,) = pending_stops.files(root)
    left.unlink()
