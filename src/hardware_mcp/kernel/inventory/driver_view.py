"""The inventory as a driver is shown it: `ctx.inventory`, which is plain JSON."""

from hardware_mcp.model.errors import Json
from hardware_mcp.model.inventory import InventoryState, InventoryStep, Tip, key, tip_key
from hardware_mcp.model.policy import DevicePolicy, LabPolicy


def for_driver(
    state: InventoryState, lab: LabPolicy, device: DevicePolicy, steps: list[InventoryStep]
) -> Json:
    slots = dict.fromkeys(device.type.files.capabilities.slots)
    for name in slots:
        occupant = state.get(key("slot", f"{device.name}/{name}"))
        labware = state.labware(occupant.barcode) if occupant else None
        if labware and labware.kind in lab.kinds:
            own = {field: getattr(labware, field) for field in ("barcode", "lid", "seal")}
            slots[name] = own | _kind(lab, labware.kind)
    tips = [
        {"pipette": pipette, "channel": channel, **_tip(lab, tip)}
        for index, (pipette, channel) in enumerate(device.channels)
        if (tip := state.get(tip_key(device.name, index)))
    ]
    return {
        "steps": [step.for_driver() for step in steps],
        "slots": slots,
        "pipettes": [each.model_dump() for each in device.card.pipettes],
        "tips": tips,
        "tip": tips[0] if tips else None,
    }


def _kind(lab: LabPolicy, name: str) -> Json:
    kind = lab.kinds.get(name)
    return {"kind": name, "capacity_ul": None, **(kind.model_dump(exclude_none=True) if kind else {})}


def _tip(lab: LabPolicy, tip: Tip) -> Json:
    return _kind(lab, tip.kind) | {"volume_ul": float(tip.load.volume_ul)}
