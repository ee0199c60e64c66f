import hashlib
import shutil

import pytest

from hardware_mcp.sim import RemoteSimulator
from tests.released.stored import DEVICE, HERE, LESSON, RUN, TOKEN_FILE
from tests.support.daemon import Daemon

RELEASES = ["0.1.0"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_lab_that_a_release_stored_opens_whole_and_its_paused_run_goes_on(tmp_path, release):
    shutil.unpack_archive(HERE / f"lab-{release}.zip", root := tmp_path / "lab")
    token = (root / TOKEN_FILE).read_text()
    with Daemon(root) as daemon, daemon.connect(token=token) as lab:
        assert daemon.run("check")[1]["valid"]
        record = lab.wait("first-set")
        assert (record["status"], record["agent"], record["args"]) == ("succeeded", "assay", {"value": 30})
        assert lab.describe(DEVICE)["experience"][0].items() >= LESSON.items()
        lab.get_artifact(hashlib.sha256("缓冲液".encode()).hexdigest(), tmp_path / "note")
        assert (tmp_path / "note").read_text(encoding="utf-8") == "缓冲液"

        assert daemon.run("run", "show", RUN)[1]["status"] == "paused"
        lab.call("control_run", run_id=RUN, action="resume")
        assert daemon.run("run", "wait", RUN)[1]["status"] == "succeeded"
        sent = [line for line in RemoteSimulator(root, DEVICE).received if "SP_00 " in line.upper()]
        assert [float(line.split()[1]) for line in sent] == [32]
        assert daemon.run("audit", "verify")[1]["valid"]
