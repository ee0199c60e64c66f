"""Hazards and the lab's rules in the daemon: the readings that they need, and the refusal that they give."""

import asyncio
from collections.abc import Iterable
from itertools import chain

from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import HazardWarning
from hardware_mcp.model.conditions import Condition, UnknownName, compile_condition
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.model.rules import Rule
from hardware_mcp.safety import chemistry, hazards
from hardware_mcp.safety.preconditions import Values
from hardware_mcp.safety.rules import LabRules
from hardware_mcp.safety.scene import Scene


async def prepare(scene: Scene) -> None:
    """The chemical data take seconds to load, which a stop must not wait for."""
    if not chemistry.loaded.is_set() and scene.needs_chemistry:
        await asyncio.to_thread(chemistry.load)


def rules_of_gateway(lab: LabPolicy, caller: Caller) -> list[tuple[Rule, Condition]]:
    """One that reads a parameter which none of this lab's devices has is about none of them."""
    found = []
    for rule in caller.rules:
        try:
            found.append((rule, compile_condition(rule.require, lab.rule_scope)))
        except UnknownName:
            continue
        except ValueError as error:
            message = f"The gateway's rule {rule.name} does not fit these devices. {error}"
            raise Refused("not_permitted", message, hint="An operator corrects it in lab.yaml.") from None
    return found


def require_safe(
    scene: Scene, values: Values, rules: Iterable[tuple[Rule, Condition]], *, planned: bool = False
) -> list[HazardWarning]:
    """Gives the warnings. Only its check knew the operation and the samples' names of a `planned` step."""
    operation = None if planned or not scene.action else "set" if scene.action.is_set else "invoke"
    own = LabRules(list(rules), names=None) if planned else LabRules(list(rules))
    warnings = []
    for each in dict.fromkeys(chain(hazards.judge(scene, values), own.judge(scene, values, operation, {}))):
        if each.refuses:
            raise Refused(each.code, each.message, hint=each.hint, origin="experiment")
        if not (planned and each.code == hazards.UNKNOWN_CHEMICAL):
            warnings.append(HazardWarning(code=each.code, message=each.message, hint=each.hint))
    return warnings[:20]
