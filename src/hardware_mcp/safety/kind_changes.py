"""Keeps a new policy from giving other wells to labware that is booked."""

from hardware_mcp.model.errors import Refused
from hardware_mcp.model.inventory import InventoryState
from hardware_mcp.model.policy import LabPolicy


def require_same_wells(state: InventoryState, old: LabPolicy | None, new: LabPolicy) -> None:
    """A kind that is declared again after it was removed must have every well that holds something."""
    before = old.kinds if old else {}
    changed = {
        name for name, kind in new.kinds.items() if name not in before or before[name].layout != kind.layout
    }
    booked = {key: each for key, each in state.all("labware") if each.kind in changed}
    hit = {key for key, each in booked.items() if each.kind in before}
    wells = {name: set(new.kinds[name].wells()) for name in changed}
    for key, _, well in (name.rpartition(":") for name, _ in state.all("well") if booked):
        if key in booked and well not in wells[booked[key].kind]:
            hit.add(key)
    if hit:
        name = booked[min(hit)].kind
        barcodes = [booked[key].barcode for key in sorted(hit) if booked[key].kind == name]
        raise Refused(
            "precondition_failed",
            f"Nothing was applied: {name} would become a {new.kinds[name].layout}, and labware is booked "
            f"as it was before: {', '.join(barcodes[:10])}{', …' if barcodes[10:] else ''}.",
            hint="Give the new kind another name in lab.yaml, or remove that labware first.",
        )
