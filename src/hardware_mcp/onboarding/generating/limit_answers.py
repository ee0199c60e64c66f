"""What a reviewer may answer about a limit."""

import re
from typing import Any

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Json, quoted
from hardware_mcp.model.values import convert
from hardware_mcp.onboarding.generating.draft import one_line, unusable
from hardware_mcp.onboarding.generating.provenance import OPEN_LIMIT

FORMS = "`MIN .. MAX` (an end that is left out stays), or `unlimited: REASON`"


def is_open(limit: Json) -> bool:
    return str(limit.get("unlimited", "")).startswith(OPEN_LIMIT)


def answered_limit(key: str, spec: Json, limit: Json, answer: Any) -> Json:
    """The limit as the answer leaves it. A bound that the source lacks must come from the reviewer."""
    given = _parsed(key, answer)
    number = ValueSpec(type="number", unit=spec.get("unit"))
    for end in given.keys() & {"min", "max"}:
        value = float(convert(f"The {end} of {key}", number, given[end]))
        given[end] = int(value) if value.is_integer() and abs(value) < 1e15 else value
    result = {name: each for name, each in limit.items() if name != "unlimited" or not is_open(limit)} | given
    if {"min", "max"} <= result.keys() or "allowed" in result:
        if "unlimited" in given:
            raise unusable(f"{key} has its bounds already.", "To give them up, edit safety.yaml.")
        return {name: each for name, each in result.items() if name != "unlimited"}
    if not result.get("unlimited") or is_open(result):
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
