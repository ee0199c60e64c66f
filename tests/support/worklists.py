"""A robot with a trough and a plate, and a worklist of one line for it."""

from tests.support.pipetting import ONE, trough
from tests.support.runs import plan

DECK = {"R": trough("dye"), "D": {"kind": "plate_96"}, "T": {"kind": "tips_300"}}


def listing(file, volume_ul=20):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"Source,Destination,Well,Volume (uL)\nR,D,B2,{volume_ul}\n", encoding="utf-8")
    return file


def picking(worklist, **keys):
    return plan({"step": "transfer", "worklist": worklist}, **keys)


def volume_ul(report):
    assert report["valid"], report["errors"]
    return report["steps"][-1]["args"]["volume_ul"]


def one_robot(root):
    (unit := root / "HardwareInstance" / ONE).mkdir(parents=True)
    (unit / "instance.md").write_text("---\ntype: LiquidHandler\n---\n", encoding="utf-8")
    (unit / "connection.yaml").write_text("simulated: true\n", encoding="utf-8")
    (root / "lab.yaml").write_text("simulation: {speed: 1000}\n", encoding="utf-8")
    return root


def on_the_deck():
    return [{"barcode": b, "slot": f"{ONE}/deck{n}", **each} for n, (b, each) in enumerate(DECK.items(), 1)]
