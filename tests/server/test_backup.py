import json
import os
import stat
import sys
import threading
import zipfile

import pytest

from tests.support.daemon import Daemon, hwmcp, served_dosers, until

PLAN = {
    "experiment_id": "dose-when-warm",
    "operation_sequence": [
        {"step": "wait", "device": "doser-02", "until": "temperature_c > 40", "timeout_s": 300},
        {"step": "invoke", "device": "doser-02", "action": "dispense", "args": {"volume_ul": 50}},
    ],
}


def doses(doser):
    return [line for line in doser.received if line.startswith("DOSE ")]


@pytest.fixture(scope="module")
def backed_up(tmp_path_factory):
    """A lab that was copied while an agent worked and a run stood in its first step. Both then went on."""
    top = tmp_path_factory.mktemp("backup")
    with served_dosers(top / "lab") as daemon:
        (daemon.root / ".git").mkdir()
        (daemon.root / ".git" / "HEAD").write_text("ref")
        (daemon.root / "笔记.md").write_text("缓冲液", encoding="utf-8")
        (top / "plan.json").write_text(json.dumps(PLAN))
        daemon.artifact = daemon.run("artifact", "put", top / "plan.json")[1]["id"]
        daemon.run("set", "doser-01", "setpoint_c", 31, "--action-id", "early", "--agent", "a")
        daemon.run("acquire", "doser-01", "--agent", "tester")
        daemon.second.primed = True
        daemon.run_id = daemon.run("run", "start", top / "plan.json", token=daemon.token)[1]["run_id"]
        until(lambda: daemon.run("run", "show", daemon.run_id)[1]["started_at"])
        enough = threading.Event()

        def work():
            with daemon.connect() as lab:
                while not enough.wait(0.005):
                    lab.device("doser-01").set("setpoint_c", 30)

        (worker := threading.Thread(target=work)).start()
        try:
            code, daemon.made = daemon.run("backup", top / "lab.zip", token=daemon.token)
        finally:
            enough.set()
            worker.join()
        assert code == 0, daemon.made
        daemon.second.temperature_c = 45.0
        assert daemon.run("run", "wait", daemon.run_id)[1]["status"] == "succeeded"
        assert doses(daemon.second)
        daemon.stop()
        daemon.file = top / "lab.zip"
        yield daemon


def test_a_restored_lab_is_whole_starts_stopped_and_repeats_nothing(backed_up, tmp_path):
    code, restored = hwmcp("restore", backed_up.file, "--lab", root := tmp_path / "new" / "lab")
    assert (code, restored["runs_given_up"], restored["is_gateway"]) == (0, [backed_up.run_id], False)
    assert (root / "笔记.md").read_text(encoding="utf-8") == "缓冲液"
    assert not (root / ".git").exists()
    assert '"early"' in next(root.glob("HardwareInstance/doser-01/log/*.jsonl")).read_text()
    backed_up.second.received.clear()
    with Daemon(root) as lab:
        assert lab.run("audit", "verify", "--head", backed_up.made["head"])[1]["valid"]
        assert {each["state"] for each in lab.run("discover")[1]["devices"]} == {"STOPPED"}
        assert lab.run("set", "doser-01", "setpoint_c", 30)[1]["error"]["code"] == "stopped"
        assert lab.run("wait", "early")[1]["status"] == "succeeded"
        assert lab.run("artifact", "get", backed_up.artifact, "--output", tmp_path / "plan")[0] == 0
        assert lab.run("reset", token=backed_up.token)[0] == 0
        # The copy may have been taken in the middle of one of the agent's sets.
        for record in lab.run("history", "doser-01")[1]["actions"]:
            if record["status"] == "unknown":
                assert (
                    lab.run("resolve", record["action_id"], "--outcome", "done", token=backed_up.token)[0]
                    == 0
                )
        # It is busy until its safe state is confirmed. The lease is gone.
        until(lambda: lab.run("set", "doser-01", "setpoint_c", 30, "--agent", "another")[0] == 0)
        assert lab.run("run", "wait", backed_up.run_id)[1]["status"] == "failed"
        assert lab.run("run", "resume", backed_up.run_id, token=backed_up.token)[0] == 3
    assert not doses(backed_up.second)


def test_only_an_operator_makes_a_backup_and_nothing_is_overwritten(backed_up, tmp_path):
    assert backed_up.run("backup", tmp_path / "b.zip")[1]["error"]["code"] == "not_permitted"
    before = backed_up.file.read_bytes()
    assert (
        "exists already"
        in backed_up.run("backup", backed_up.file, token=backed_up.token)[1]["error"]["message"]
    )
    assert "not empty" in backed_up.run("restore", backed_up.file)[1]["error"]["message"]
    assert backed_up.file.read_bytes() == before
    assert sys.platform == "win32" or stat.S_IMODE(backed_up.file.stat().st_mode) == 0o600


def test_a_missing_folder_or_file_is_named(backed_up, tmp_path):
    made = backed_up.run("backup", tmp_path / "unmounted" / "b.zip", token=backed_up.token)[1]
    assert made["error"]["message"] == f"There is no folder {tmp_path / 'unmounted'}."
    assert "no file" in hwmcp("restore", tmp_path / "b.zip", "--lab", tmp_path / "lab")[1]["error"]["message"]


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere a file's name is always Unicode.")
def test_a_name_from_a_chinese_windows_zip_is_pointed_out(backed_up, tmp_path):
    (odd := backed_up.root / os.fsdecode("IKA 说明书.pdf".encode("gbk"))).touch()
    try:
        answer = backed_up.run("backup", tmp_path / "b.zip", token=backed_up.token)[1]
    finally:
        odd.unlink()
    assert answer["error"]["message"].startswith("The name of IKA ")
    assert list(tmp_path.iterdir()) == []


def test_a_backup_inside_the_lab_does_not_hold_itself(backed_up, tmp_path):
    file = backed_up.root / "own.zip"
    assert backed_up.run("backup", file, token=backed_up.token)[0] == 0
    with zipfile.ZipFile(file) as archive:
        assert not [name for name in archive.namelist() if name.endswith((".zip", "daemon.json", "-wal"))]
    assert hwmcp("restore", file, "--lab", tmp_path)[0] == 0
    assert hwmcp("check", "--lab", tmp_path)[1]["valid"]


@pytest.mark.parametrize("damage", ["cut", "flipped", "foreign", "edited"])
def test_a_damaged_backup_leaves_nothing(backed_up, tmp_path, damage):
    whole, file = backed_up.file.read_bytes(), tmp_path / "bad.zip"
    if damage in ("cut", "flipped"):
        file.write_bytes(whole[:5000] if damage == "cut" else whole[:300] + bytes(50) + whole[350:])
    else:
        with zipfile.ZipFile(backed_up.file) as source, zipfile.ZipFile(file, "w") as out:
            out.comment = source.comment if damage == "edited" else b""
            for name in source.namelist():
                out.writestr(name, source.read(name).replace(b'{"value":31.0}', b'{"value":32.0}'))
    code, answer = hwmcp("restore", file, "--lab", tmp_path / "lab")
    assert code == 3
    assert ("fails its audit" if damage == "edited" else "not a whole backup") in answer["error"]["message"]
    assert list(tmp_path.iterdir()) == [file]
