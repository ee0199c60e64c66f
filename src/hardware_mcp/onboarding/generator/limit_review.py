"""What a reviewer may answer about a limit."""

import re
from typing import Any

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Json, quoted
from hardware_mcp.model.values import convert
from hardware_mcp.onboarding.generator.draft import unusable
from hardware_mcp.onboarding.generator.names import one_line
from hardware_mcp.onboarding.generator.provenance import OPEN_LIMIT

FORMS = "`MIN .. MAX` (an end that is left out stays), or `unlimited: REASON`"


def is_open(unlimited: object) -> bool:
    """Of a limit's `unlimited`."""
    return str(unlimited).startswith(OPEN_LIMIT)


def tidy(bound: float | None) -> float | None:
    """A whole number is written without a point."""
    return int(bound) if bound is not None and abs(bound) < 1e15 and bound == int(bound) else bound


def answered_limit(key: str, unit: str | None, limit: Json, answer: Any) -> Json:
    """The limit as the answer leaves it. A bound that the source lacks must come from the reviewer."""
    changes = _parsed(key, answer)
    number = ValueSpec(type="number", unit=unit)
    for end in changes.keys() & {"min", "max"}:
        changes[end] = tidy(float(convert(f"The {end} of {key}", number, changes[end])))
    result = {
        name: each for name, each in limit.items() if name != "unlimited" or not is_open(each)
    } | changes
    if {"min", "max"} <= result.keys() or "allowed" in result:
        if "unlimited" in changes:
            raise unusable(f"{key} has its bounds already.", "To give them up, edit safety.yaml.")
        return {name: each for name, each in result.items() if name != "unlimited"}
    if not result.get("unlimited") or is_open(result["unlimited"]):
        lacking = " and ".join(end for end in ("min", "max") if end not in result)
        raise unusable(f"The limit of {key} still lacks its {lacking}.", f"Answer {FORMS}.")
    return result


def _parsed(key: str, answer: Any) -> Json:
    if isinstance(answer, dict) and answer and answer.keys() <= {"min", "max", "allowed", "unlimited"}:
        return {name: each for name, each in answer.items() if each is not None}
    text = one_line(answer)
    if text.lower() == "accept":
        return {}
    if reason := re.fullmatch(r"unlimited[:： ] *(.+)", text, re.IGNORECASE):
        return {"unlimited": reason[1]}
    if text.count("..") == 1 and "..." not in text:
        ends = zip(("min", "max"), map(str.strip, text.split("..")), strict=True)
        return {end: each for end, each in ends if each}
    raise unusable(f"{quoted(answer)} does not answer the limit {key}.", f"Answer accept, {FORMS}.")
