"""What the demo's chemistry bench starts with: enough for plans/solubility.yaml, three times over."""

from pathlib import Path

from hardware_mcp.client.lab import Lab

SCREEN = Path(__file__).parent / "plans" / "solubility.yaml"
SAMPLER, HPLC = "sampler-01", "hplc-01"
STOCK: list[dict[str, object]] = [
    {"barcode": "VIALS-SEALED", "kind": "vial_rack_sealed", "slot": "racks/1"},
    {"barcode": "VIALS-OPEN", "kind": "vial_rack", "slot": "racks/2"},
    {
        "barcode": "SOLVENTS-1",
        "kind": "reservoir_12",
        "slot": "pipettor-01/deck5",
        "wells": [
            {"well": "A1", "volume_ul": 15_000, "substance": "methanol", "lot": "M-2291"},
            {"well": "A2", "volume_ul": 15_000, "substance": "acetone", "lot": "A-0874"},
        ],
    },
    {"barcode": "TIPS-2", "kind": "tips_1000", "slot": "pipettor-01/deck6"},
    {"barcode": "ALIQUOTS-1", "kind": "plate_96", "slot": f"{HPLC}/tray"},
    {"barcode": "WASTE-1", "kind": "waste", "slot": f"{HPLC}/waste"},
]


def stock(operator: Lab) -> None:
    for labware in STOCK:
        operator.call("inventory_add", **labware)
    operator.call("inventory_stock", name=f"{SAMPLER}/filters", count=200)
