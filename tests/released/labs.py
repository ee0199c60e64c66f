"""The labs of the recorded answers: one on its own, the same on a gateway's two benches, and a chemist's."""

import contextlib
import json
from types import SimpleNamespace

from tests.support.chemistry import make_chemistry
from tests.support.daemon import Daemon
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab
from tests.support.models import ChatServer

HOTEL = {"storage": {"hotel": {"slots": 3}}}
SHELF = {"storage": {"shelf": {"slots": 2}}}
RULES = {"rules": [{"name": "not_lukewarm", "require": "step.temperature_c != 33.0"}]}
BY_HAND = {
    "HardwareType/Scale/type.md": "---\nname: Scale\nclass: balance\nversion: 1.0.0\n---\n",
    "HardwareType/Scale/capabilities.yaml": """
slots: {pan: {}}
consumables: {boats: {}}
properties:
  weight_g: {access: get, type: number, unit: g, resolution: 0.01, remembered: true}
actions:
  weigh: {timeout_ms: 1800000}
  top_up:
    timeout_ms: 1800000
    inventory: [{do: add, at: pan, well: A1, substance: water, volume_ul: 10}, {do: use, consumable: boats}]
""",
    "HardwareType/Scale/protocol.yaml": """
driver: manual
manual:
  get:
    weight_g: {range: [0, 220], valid_ms: 600000}
  actions:
    weigh: {steps: [{ask: Read the display., enter: [weight_g]}]}
    top_up: {steps: [{ask: Add a drop of water.}]}
""",
    "HardwareType/Scale/safety.yaml": "e_stop: {safe_state: {}, note: Nothing on it moves.}\n",
    "HardwareInstance/scale-01/instance.md": "---\ntype: Scale\ntags: {room: '12'}\n---\n",
}
CHEMISTRY_UNITS = ("arm-01", "pipettor-01", "doser-01", "sampler-01", "hplc-01", "hotplate-01")
CHEMISTRY_STOCK = [
    {"barcode": "VIALS", "kind": "vial_rack_sealed", "slot": "racks/1"},
    {"barcode": "TIPS", "kind": "tips_1000", "slot": "pipettor-01/deck6"},
    {"barcode": "ALIQUOTS", "kind": "plate_96", "slot": "hplc-01/tray"},
    {"barcode": "WASTE", "kind": "waste", "slot": "hplc-01/waste"},
    {
        "barcode": "SOLVENTS",
        "kind": "reservoir_12",
        "slot": "pipettor-01/deck5",
        "wells": [
            {"well": "A1", "volume_ul": 15_000, "substance": "methanol", "lot": "M-2291"},
            {"well": "A2", "volume_ul": 15_000, "substance": "acetone", "lot": "A-0874"},
        ],
    },
]
SCREEN = {
    "experiment_id": "screen",
    "objective": "溶解度 of isatoic anhydride",
    "samples": [{"solvent": "methanol"}, {"solvent": "acetone"}],
    "temperatures": [25, 40, 48, 55],
    "operation_sequence": [
        {"step": "prepare_vials", "volume_ul": "2 mL", "sealed": True},
        {"step": "add_compound", "compound": "isatoic anhydride", "mass_mg": 150},
        {"step": "heat_equilibrate", "duration_s": "20 min"},
        {"step": "sample", "volume_ul": 50},
        {"step": "inject", "calibration": {"standards_mg_ml": [1, 4, 10], "control_mg_ml": 5}},
    ],
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def _doser_lab(root, ports, settings, files):
    make_lab(root, ports)
    # No reply is ever late here, however busy the machine is.
    edit(root / "HardwareType/Doser/protocol.yaml", "timeout_ms: 1000", "timeout_ms: 60000")
    edit(root / "HardwareType/Doser/capabilities.yaml", "timeout_ms: 10000", "timeout_ms: 600000")
    return write(root, {"lab.yaml": json.dumps(settings | RULES), **files})


def _with_callers(session, daemon, **parts):
    operator = session.caller("operator", daemon, daemon.token)
    tokens = {"ada": "agent", "bob": "agent", "eve": "viewer"}
    callers = {
        name: session.caller(name, daemon, operator.unrecorded("token_create", name=name, role=role)["token"])
        for name, role in tokens.items()
    }
    operator.until(lambda found: all(d["state"] == "READY" for d in found["devices"]), "discover")
    return SimpleNamespace(session=session, daemon=daemon, operator=operator, **callers, **parts)


@contextlib.contextmanager
def single(session):
    with Doser() as first, Doser() as second, ChatServer() as model:
        settings = {
            "storage": HOTEL["storage"] | SHELF["storage"],
            "model": {"name": "tiny", "url": model.url},
        }
        ports = {"doser-01": first.port, "doser-02": second.port}
        with Daemon(_doser_lab(session.folder / "lab", ports, settings, BY_HAND)) as daemon:
            yield _with_callers(session, daemon, doser=first, model=model)


@contextlib.contextmanager
def federated(session):
    """`east` is listed in the gateway's lab.yaml, and `west` joins."""
    folder = session.folder
    with (
        Doser() as first,
        Doser() as second,
        Daemon(_doser_lab(folder / "east", {"doser-01": first.port}, HOTEL, BY_HAND)) as east,
        Daemon(_doser_lab(folder / "west", {"doser-02": second.port}, SHELF, {})) as west,
    ):
        token = east.run("token", "create", "hub", "--role", "operator", "--gateway", token=east.token)[1]
        benches = [{"name": "east", "url": east.url, "token": {"secret_ref": "file:east.token"}}]
        files = {
            "lab.yaml": json.dumps({"benches": benches, "bench_timeout_s": 60}),
            "east.token": token["token"],
        }
        with Daemon(write(folder / "hub", files)) as hub:
            operator = session.caller("operator", hub, hub.token)
            code = operator("bench_invite", {"varying": ["code"]}, name="west")["code"]
            joining = ("join", hub.url, code, "--role", "operator")
            session.note("hwmcp join", lambda: west.run(*joining, token=west.token))
            operator.until(lambda found: len(found["devices"]) == 3, "discover")
            yield _with_callers(session, hub, doser=first, west=west)


@contextlib.contextmanager
def chemistry(session):
    with Daemon(make_chemistry(session.folder / "lab", 5000, CHEMISTRY_UNITS)) as daemon:
        yield _with_callers(session, daemon)
