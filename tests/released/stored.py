"""`python -m tests.released.stored` stores a lab as this release writes it, once and for good."""

import io
import json
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import hardware_mcp
from hardware_mcp.sim import RemoteSimulator
from tests.released import labs
from tests.support.chemistry import make_chemistry
from tests.support.daemon import Daemon, until

HERE = Path(__file__).parent
DEVICE, SECOND_BATH = "bath-01", "bath-02"
RUN, PAUSED_CAMPAIGN, PROCEDURE = "paused-run", "paused-campaign", "预热"
TOKEN_FILE, ANSWERS_FILE, BACKUP_FILE = "operator-token.txt", "answers.json", "backup.zip"
SPEED = 2000
LESSON = {
    "title": "探头读数偏低",
    "phenomenon": "The bath reads 0.4 K low.",
    "investigation": "Compared with a reference thermometer.",
    "conclusion": "The probe has aged.",
    "recommendation": "Set 0.4 K more.",
    "source": "A stored lab.",
}
BEFORE_BACKUP = [
    ("history", {"action": "setpoint_c", "device": DEVICE}),
    ("inventory", {"labware": "SOLVENTS", "well": "A3"}),
    ("inventory", {"sample": "样品1", "history": True}),
    ("run_show", {"run_id": "warm-up"}),
    ("run_show", {"run_id": "campaign"}),
    ("run_show", {"run_id": "campaign.2"}),
    ("results", {"run_id": "campaign"}),
    ("token_list", {}),
]
"""What is read once the lab is stored. A lab that is restored from its backup must say the same."""
AFTER_BACKUP = [
    ("history", {"action": "setpoint_c", "agent": "assay"}),
    ("inventory", {}),
    ("inventory", {"labware": "VIALS"}),
    ("inventory", {"labware": "ALIQUOTS", "well": "A1", "history": True}),
    ("run_show", {"run_id": "screen"}),
    ("run_show", {"run_id": "screen", "page": 2}),
    ("results", {"run_id": "screen"}),
    ("results_curves", {"run_id": "screen"}),
    ("search", {"query": "solubility acetone", "limit": 2}),
]


def set_bath(celsius, device=DEVICE):
    return {"step": "set", "device": device, "name": "setpoint_c", "value": celsius}


def plan(*steps, **keys):
    return {"experiment_id": "stored", "operation_sequence": list(steps), **keys}


def campaign(**keys):
    settings = {"maximize": "look.setpoint_c", "factors": {"celsius": [20, 35, 45]}, "max_runs": 2} | keys
    look = {"step": "wait", "device": SECOND_BATH, "id": "look"}
    return plan(set_bath("${celsius}", SECOND_BATH), look, campaign=settings)


def finish(lab, run_id):
    until(lambda: lab.call("wait", run_id=run_id, wait_s=50)["status"] != "running", 200)
    assert lab.call("run_show", run_id=run_id)["status"] == "succeeded"


def work(daemon, agent, operator):
    (daemon.root / TOKEN_FILE).write_text(daemon.token)
    (note := daemon.root / "note.txt").write_text("缓冲液", encoding="utf-8")
    agent.device(DEVICE).set("setpoint_c", "86 degF", action_id="first-set")
    agent.put_artifact(note)
    proposal = agent.call("propose_experience", device=DEVICE, **LESSON)["proposal_id"]
    operator.call("experience_confirm", id=proposal)
    operator.call("token_create", name="ci", role="agent", devices=[DEVICE], hours="08:00-18:00")

    for labware in labs.CHEMISTRY_STOCK:
        operator.call("inventory_add", **labware)
    well = {"well": "A3", "volume_ul": 500, "substance": "water", "lot": "W-1", "sample": "样品1"}
    operator.call("inventory_set", barcode="SOLVENTS", wells=[well])
    operator.call("inventory_stock", name="sampler-01/filters", count=200)

    operator.call("start_run", run_id="warm-up", plan=plan(set_bath(28, SECOND_BATH)))
    finish(operator, "warm-up")
    saving = {"name": PROCEDURE, "description": "Warms the second bath", "run_id": "warm-up"}
    saving["parameters"] = {"celsius": "operation_sequence.1.value"}
    operator.call("invoke", device="lab", action="save_procedure", args=saving, action_id="save", wait_s=0)
    if operator.call("approvals")["approvals"]:
        operator.call("approve", id="save")
    operator.wait("save")
    operator.call("start_run", run_id="campaign", plan=campaign(veto_s=0))
    finish(operator, "campaign")


def leave_unfinished(agent, operator):
    """Each is paused in a wait that lasts a few real seconds."""
    operator.call("start_run", run_id=PAUSED_CAMPAIGN, plan=campaign(veto_s=3, batch=1))
    until(lambda: operator.call("run_show", run_id=PAUSED_CAMPAIGN)["progress"]["done"])
    assert operator.call("control_run", run_id=PAUSED_CAMPAIGN, action="pause")["status"] == "paused"
    steps = [set_bath(31), {"step": "wait", "duration_s": 2 * SPEED}, set_bath(32)]
    operator.call("start_run", run_id=RUN, plan=plan(*steps))
    until(lambda: len(agent.history(DEVICE, status="succeeded")["actions"]) == 2)
    assert operator.call("control_run", run_id=RUN, action="pause")["status"] == "paused"


def screen(daemon, agent, operator):
    agent.device("hplc-01").read()
    RemoteSimulator(daemon.root, "hplc-01").inject("detector_drift", loss=0.12, after=6, over=2)
    agent.call("start_run", run_id="screen", plan=labs.SCREEN)
    operator.call("approve", id="screen")
    finish(agent, "screen")
    agent.call("control_run", run_id="screen", action="veto", point={"temperature_c": 32})


def use(daemon):
    """Gives the answers to the reads."""
    with daemon.connect("assay") as agent, daemon.connect(token=daemon.token) as operator:
        work(daemon, agent, operator)
        leave_unfinished(agent, operator)
        with tempfile.TemporaryDirectory() as folder:
            assert daemon.run("backup", Path(folder, BACKUP_FILE), token=daemon.token)[0] == 0
            (daemon.root / BACKUP_FILE).write_bytes(Path(folder, BACKUP_FILE).read_bytes())
        screen(daemon, agent, operator)
        return [
            {"operation": name, "params": params, "in_backup": reads is BEFORE_BACKUP}
            | {"answer": operator.call(name, **params)}
            for reads in (BEFORE_BACKUP, AFTER_BACKUP)
            for name, params in reads
        ]


def require_no_paths(archive, folders):
    with zipfile.ZipFile(archive) as files:
        for name in files.namelist():
            data = files.read(name)
            assert not any(str(folder).encode() in data for folder in folders), f"{name} names a folder here"
            if name.endswith(".zip"):
                require_no_paths(io.BytesIO(data), folders)


def main():
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        root = make_chemistry(Path(folder), SPEED, labs.CHEMISTRY_UNITS)
        for bath in (DEVICE, SECOND_BATH):
            unit = {"instance.md": "---\ntype: Julabo\n---\n", "connection.yaml": "simulated: true\n"}
            labs.write(root / "HardwareInstance" / bath, unit)
        with Daemon(root) as daemon:
            (root / ANSWERS_FILE).write_text(json.dumps(use(daemon)))
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as out:
            for file in sorted(path for path in root.rglob("*") if path.is_file()):
                name = file.relative_to(root)
                # The search index names this machine's folders, and the daemon builds it again.
                is_derived = "schemas" in name.parts or name.stem == "search"
                if file.suffix not in (".log", ".lock", ".pyc") and not is_derived:
                    out.write(file, name)
    require_no_paths(archive, [folder, sys.prefix, Path(hardware_mcp.__file__).parent])
    with (HERE / f"lab-{version('hardware-mcp')}.zip").open("xb") as stored:
        stored.write(archive.getvalue())
    print(stored.name)


if __name__ == "__main__":
    main()
