"""The books as callers and drivers are shown them."""

from hardware_mcp.model.errors import Json
from hardware_mcp.model.inventory import (
    TIP,
    InventoryState,
    InventoryStep,
    Key,
    Labware,
    Tip,
    Well,
    key,
    well_key,
)
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.safety.inventory_draft import name_of

SHOWN_CONTENTS = 10


def for_driver(
    inventory: InventoryState, lab: LabPolicy, device: DevicePolicy, steps: list[InventoryStep]
) -> Json:
    def labware_in(slot: str) -> Json | None:
        occupant = inventory.get(key("slot", f"{device.name}/{slot}"))
        labware = occupant and inventory.get(key("labware", occupant.barcode))
        if not (labware and (kind := lab.kinds.get(labware.kind))):
            return None
        told = {name: getattr(labware, name) for name in ("barcode", "kind", "lid", "seal")}
        return told | kind.model_dump(include={"form", "rows", "columns", "capacity_ul"})

    tip = inventory.get(key("tip", f"{device.name}/{TIP}"))
    return {
        "steps": [step.for_driver() for step in steps],
        "slots": {name: labware_in(name) for name in device.type.files.capabilities.slots},
        "tip": tip and _tip(lab, tip),
    }


def overview(inventory: InventoryState, lab: LabPolicy) -> dict[str, list[Json] | list[str]]:
    stock = [
        f"{d.name}/{name}" for d in lab.devices.values() for name in d.type.files.capabilities.consumables
    ]
    return {
        "labware": [labware_row(inventory, lab, each) for _, each in sorted(inventory.all("labware"))],
        "free_slots": [
            slot.name
            for name, slot in lab.slots.items()
            if not inventory.get(("slot", name)) and ("slot", name) not in inventory.uncertain
        ],
        "stock": [
            {"name": name, "count": getattr(inventory.get(key("stock", name)), "count", None)}
            for name in stock
        ],
        "tips": [{"name": name, **_tip(lab, tip)} for name, tip in inventory.all("tip")],
        "uncertain": [
            {"name": name_of(inventory, lab, each), "what": each[0], "action_id": action}
            for each, action in inventory.uncertain.items()
        ],
    }


def labware_row(inventory: InventoryState, lab: LabPolicy, labware: Labware) -> Json:
    row = {name: getattr(labware, name) for name in ("barcode", "kind", "slot", "lid", "seal")}
    if (kind := lab.kinds.get(labware.kind)) and kind.form == "tip_rack":
        row["tips_left"] = kind.rows * kind.columns - labware.tips_taken.bit_count()
    return row | doubt(inventory, key("labware", labware.barcode))


def well_row(inventory: InventoryState, barcode: str, well: str) -> Json:
    content = inventory.get(name := well_key(barcode, well)) or Well()
    largest = sorted(content.contents, key=lambda each: -(each.volume_ul + each.mass_mg))
    contents = [
        {
            "substance": c.substance,
            "lot": c.lot,
            "volume_ul": _short(c.volume_ul),
            "mass_mg": _short(c.mass_mg),
        }
        for c in largest[:SHOWN_CONTENTS]
    ]
    row = {
        "well": well,
        "volume_ul": float(content.volume_ul),
        "sample": content.sample,
        "contents": contents,
    }
    more = len(largest) - SHOWN_CONTENTS
    return row | ({"more_contents": more} if more > 0 else {}) | doubt(inventory, name)


def doubt(inventory: InventoryState, name: Key) -> Json:
    return {"uncertain": inventory.uncertain[name]} if name in inventory.uncertain else {}


def _tip(lab: LabPolicy, tip: Tip) -> Json:
    capacity_ul = getattr(lab.kinds.get(tip.kind), "capacity_ul", None)
    return {"kind": tip.kind, "capacity_ul": capacity_ul, "volume_ul": float(tip.load.volume_ul)}


def _short(share: float) -> float:
    return float(f"{share:.9g}")
