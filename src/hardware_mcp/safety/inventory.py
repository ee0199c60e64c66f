"""Whether the inventory allows an action, and what it changes. Dispatch, dry runs and plans all ask here."""

from collections.abc import Collection, Mapping
from itertools import product
from types import MappingProxyType
from typing import Any

from hardware_mcp.model.capabilities import ActionSpec
from hardware_mcp.model.handling import HandlingStep
from hardware_mcp.model.inventory import InventoryState, Key
from hardware_mcp.model.policy import Action, Arguments, DevicePolicy, LabPolicy
from hardware_mcp.safety.inventory_transaction import Change
from hardware_mcp.safety.transfer_handling import TransferHandling
from hardware_mcp.safety.wells import rounds

_NOTHING: Mapping[Any, Any] = MappingProxyType({})
_HARMLESS = {"need", "unseal", "seal", "add", "use"}
"""A person who loads an instrument by hand sees to these, so they need no inventory."""


def evaluate(
    inventory: InventoryState,
    lab: LabPolicy,
    device: DevicePolicy,
    action: Action,
    args: Arguments,
    *,
    locks: Mapping[Key, str] = _NOTHING,
    result: Mapping[str, object] = _NOTHING,
    only: Collection[int] | None = None,
) -> Change:
    """Raises Refused, and changes nothing itself. `result` has the actual amounts, once there are any.

    With `only`, just those of the whole change's `strokes` count.
    """
    steps = action.handling
    if not inventory.has_labware and all(step.do in _HARMLESS for step in steps):
        steps = [step for step in steps if step.do == "use"]
    handling = TransferHandling(inventory, lab, locks, device, args, only)
    each_well = action.spec.each_well if isinstance(action.spec, ActionSpec) else []
    for round_args, declared in product(rounds(each_well, args), steps):
        step = declared.model_copy(update=_bound(declared, round_args, result))
        left_out = (declared.at and step.at is None and step.do != "take_tip") or (
            declared.to and step.to is None
        )
        if left_out or (declared.when is not None and not step.when):
            continue
        verb = getattr(handling, step.do)
        # These are no step of their own for the driver.
        if step.do in ("use", "pipette") or (step.do == "need" and step.empty):
            verb(step)
        else:
            handling.stroke(verb, step)
    handling.note_cautions()
    return handling.change


def _bound(step: HandlingStep, args: Arguments, result: Mapping[str, object]) -> Mapping[str, object]:
    bound: dict[str, object] = {
        name: args.get(value.removeprefix("args."))
        for name, value in vars(step).items()
        if isinstance(value, str) and value.startswith("args.")
    }
    if step.actual and (name := step.actual.removeprefix("result.")) in result:
        bound["volume_ul" if step.mass_mg is None else "mass_mg"] = result[name]
    return bound
