"""The books as callers and drivers are shown them."""

from hardware_mcp.model.errors import Json
from hardware_mcp.model.inventory import TIP, Books, Key, Labware, Tip, Well, key, well_key
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.safety.inventory_draft import name_of

SHOWN_CONTENTS = 10


def for_driver(books: Books, lab: LabPolicy, device: DevicePolicy, steps: list[Json]) -> Json:
    def labware_in(slot: str) -> Json | None:
        occupant = books.get(key("slot", f"{device.name}/{slot}"))
        labware = occupant and books.get(key("labware", occupant.barcode))
        if not (labware and (kind := lab.kinds.get(labware.kind))):
            return None
        told = {name: getattr(labware, name) for name in ("barcode", "kind", "lid", "seal")}
        return told | kind.model_dump(include={"form", "rows", "columns", "capacity_ul"})

    tip = books.get(key("tip", f"{device.name}/{TIP}"))
    return {
        "steps": [dict(step) for step in steps],
        "slots": {name: labware_in(name) for name in device.type.files.capabilities.slots},
        "tip": tip and _tip(lab, tip),
    }


def overview(books: Books, lab: LabPolicy) -> dict[str, list[Json] | list[str]]:
    stock = [
        f"{d.name}/{name}" for d in lab.devices.values() for name in d.type.files.capabilities.consumables
    ]
    return {
        "labware": [labware_row(books, lab, each) for _, each in sorted(books.all("labware"))],
        "free_slots": [
            slot.name
            for name, slot in lab.slots.items()
            if not books.get(("slot", name)) and ("slot", name) not in books.doubts
        ],
        "stock": [
            {"name": name, "count": getattr(books.get(key("stock", name)), "count", None)} for name in stock
        ],
        "tips": [{"name": name, **_tip(lab, tip)} for name, tip in books.all("tip")],
        "uncertain": [
            {"name": name_of(books, lab, each), "what": each[0], "action_id": action}
            for each, action in books.doubts.items()
        ],
    }


def labware_row(books: Books, lab: LabPolicy, labware: Labware) -> Json:
    row = {name: getattr(labware, name) for name in ("barcode", "kind", "slot", "lid", "seal")}
    if (kind := lab.kinds.get(labware.kind)) and kind.form == "tip_rack":
        row["tips_left"] = kind.rows * kind.columns - labware.tips_taken.bit_count()
    return row | doubt(books, key("labware", labware.barcode))


def well_row(books: Books, barcode: str, well: str) -> Json:
    content = books.get(name := well_key(barcode, well)) or Well()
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
    return row | ({"more_contents": more} if more > 0 else {}) | doubt(books, name)


def doubt(books: Books, name: Key) -> Json:
    return {"uncertain": books.doubts[name]} if name in books.doubts else {}


def _tip(lab: LabPolicy, tip: Tip) -> Json:
    capacity_ul = getattr(lab.kinds.get(tip.kind), "capacity_ul", None)
    return {"kind": tip.kind, "capacity_ul": capacity_ul, "volume_ul": float(tip.load.volume_ul)}


def _short(share: float) -> float:
    return float(f"{share:.9g}")
