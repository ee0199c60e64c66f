import hashlib
import json
import math
import shutil

import pytest

from hardware_mcp.sim import RemoteSimulator
from tests.released import labs, stored
from tests.released.recording import differences
from tests.released.stored import DEVICE, LESSON, PAUSED_CAMPAIGN, PROCEDURE, RUN, SECOND_BATH, finish
from tests.support.daemon import Daemon, hwmcp

RELEASES = ["0.1.0"]


@pytest.fixture(scope="module", params=RELEASES)
def opened(request, tmp_path_factory):
    """Its tests share the lab, and none changes what another reads."""
    root = tmp_path_factory.mktemp("lab")
    shutil.unpack_archive(stored.HERE / f"lab-{request.param}.zip", root)
    with Daemon(root) as daemon:
        daemon.token = (root / stored.TOKEN_FILE).read_text()
        daemon.reads = json.loads((root / stored.ANSWERS_FILE).read_bytes())
        yield daemon


@pytest.fixture
def lab(opened):
    with opened.connect(token=opened.token) as operator:
        yield operator


def comparable(now, then):
    """A later release may add keys, and another processor may fit a curve a little differently."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: comparable(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(comparable, now, then))
    are_floats = isinstance(now, float) and isinstance(then, float)
    return then if are_floats and math.isclose(now, then, rel_tol=1e-3) else now


def changed_answers(lab, reads):
    found = []
    for read in reads:
        now = comparable(lab.call(read["operation"], **read["params"]), read["answer"])
        found += differences(
            read["answer"], json.loads(json.dumps(now)), f"{read['operation']} {read['params']} "
        )
    return found


def setpoints_sent(daemon, device):
    lines = RemoteSimulator(daemon.root, device).received
    return [float(line.split()[1]) for line in lines if "SP_00 " in line.upper()]


def require_first_work(daemon, lab, folder):
    assert daemon.run("check")[1]["valid"]
    record = lab.wait("first-set")
    assert (record["status"], record["agent"], record["args"]) == ("succeeded", "assay", {"value": 30})
    assert lab.describe(DEVICE)["experience"][0].items() >= LESSON.items()
    lab.get_artifact(hashlib.sha256("缓冲液".encode()).hexdigest(), folder / "note")
    assert (folder / "note").read_text(encoding="utf-8") == "缓冲液"
    assert [(each["name"], each["parameters"]) for each in lab.describe()["procedures"]] == [
        (PROCEDURE, {"celsius": 28})
    ]
    assert daemon.run("audit", "verify")[1]["valid"]


def test_its_actions_lessons_artifacts_and_procedures_are_there(opened, lab, tmp_path):
    require_first_work(opened, lab, tmp_path)


def test_its_own_copies_of_the_shipped_types_still_work(lab):
    devices = [device["name"] for device in lab.discover()["devices"]]
    assert sorted(devices) == sorted([*labs.CHEMISTRY_UNITS, DEVICE, SECOND_BATH])
    for name in devices:
        assert lab.device(name).read()["readings"]


def test_its_inventory_screen_and_campaign_read_as_the_release_gave_them(opened, lab):
    assert "\n".join(changed_answers(lab, opened.reads)) == ""


def test_its_paused_run_goes_on_and_repeats_nothing(opened, lab):
    assert opened.run("run", "show", RUN)[1]["status"] == "paused"
    lab.call("control_run", run_id=RUN, action="resume")
    assert opened.run("run", "wait", RUN)[1]["status"] == "succeeded"
    assert setpoints_sent(opened, DEVICE) == [32]
    assert opened.run("audit", "verify")[1]["valid"]


def test_its_paused_campaign_goes_on_and_its_procedure_runs(opened, lab):
    (first,) = lab.call("results", run_id=PAUSED_CAMPAIGN)["runs"]
    lab.call("control_run", run_id=PAUSED_CAMPAIGN, action="resume")
    finish(lab, PAUSED_CAMPAIGN)
    kept, second = lab.call("results", run_id=PAUSED_CAMPAIGN)["runs"]
    assert kept == first
    assert second["point"] != first["point"]

    lab.call("start_run", run_id="again", procedure=PROCEDURE, args={"celsius": 26})
    finish(lab, "again")
    assert setpoints_sent(opened, SECOND_BATH) == [second["point"]["celsius"], 26]


def test_its_backup_is_restored_whole_and_stopped(opened, tmp_path):
    code, restored = hwmcp("restore", opened.root / stored.BACKUP_FILE, "--lab", tmp_path / "restored")
    assert (code, sorted(restored["runs_given_up"])) == (0, [PAUSED_CAMPAIGN, RUN])
    with Daemon(tmp_path / "restored") as daemon, daemon.connect(token=opened.token) as lab:
        require_first_work(daemon, lab, tmp_path)
        assert "\n".join(changed_answers(lab, [read for read in opened.reads if read["in_backup"]])) == ""
        assert {device["state"] for device in lab.discover()["devices"]} == {"STOPPED"}
