"""`python -m tests.released.stored` stores a lab as this release writes it, once and for good."""

import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

from tests.support.daemon import Daemon, until

HERE = Path(__file__).parent
DEVICE, RUN, TOKEN_FILE = "bath-01", "paused-run", "operator-token.txt"
LESSON = {
    "title": "探头读数偏低",
    "phenomenon": "The bath reads 0.4 K low.",
    "investigation": "Compared with a reference thermometer.",
    "conclusion": "The probe has aged.",
    "recommendation": "Set 0.4 K more.",
    "source": "A stored lab.",
}
PLAN = {
    "experiment_id": "stored",
    "operation_sequence": [
        {"step": "set", "device": DEVICE, "name": "setpoint_c", "value": 31},
        {"step": "wait", "duration_s": 5},
        {"step": "set", "device": DEVICE, "name": "setpoint_c", "value": 32},
    ],
}


def use(daemon):
    (daemon.root / TOKEN_FILE).write_text(daemon.token)
    (note := daemon.root / "note.txt").write_text("缓冲液", encoding="utf-8")
    with daemon.connect("assay") as agent, daemon.connect(token=daemon.token) as operator:
        agent.device(DEVICE).set("setpoint_c", "86 degF", action_id="first-set")
        agent.put_artifact(note)
        proposal = agent.call("propose_experience", device=DEVICE, **LESSON)["proposal_id"]
        assert daemon.run("experience", "confirm", proposal, token=daemon.token)[0] == 0
        operator.call("start_run", run_id=RUN, plan=PLAN)
        until(lambda: len(agent.history(DEVICE, status="succeeded")["actions"]) == 2)
        assert operator.call("control_run", run_id=RUN, action="pause")["status"] == "paused"


def main():
    with tempfile.TemporaryDirectory() as folder:
        (unit := Path(folder, "HardwareInstance", DEVICE)).mkdir(parents=True)
        (unit / "instance.md").write_text("---\ntype: Julabo\n---\n")
        (unit / "connection.yaml").write_text("simulated: true\n")
        with Daemon(Path(folder)) as daemon:
            use(daemon)
        with zipfile.ZipFile(HERE / f"lab-{version('hardware-mcp')}.zip", "x", zipfile.ZIP_DEFLATED) as out:
            for file in sorted(each for each in Path(folder).rglob("*") if each.is_file()):
                name = file.relative_to(folder)
                if file.suffix not in (".log", ".lock", ".pyc") and "schemas" not in name.parts:
                    assert folder.encode() not in file.read_bytes(), f"{name} names this machine's folder"
                    out.write(file, name)
    print(out.filename)


if __name__ == "__main__":
    main()
