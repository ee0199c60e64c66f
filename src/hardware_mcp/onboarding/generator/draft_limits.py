"""A draft's limits: as its source gives them, and as a reviewer's answer leaves them."""

import re
from collections.abc import Mapping

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.record import Omitted, Record
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.values import convert
from hardware_mcp.onboarding.generator.draft import Draft, Value
from hardware_mcp.onboarding.generator.names import one_line

FORMS = "`MIN .. MAX` (an end that is left out stays), or `unlimited: REASON`"
_OPEN = "Open: the source gives no"
"""How the `unlimited` of a draft starts where a bound is missing. A review cannot accept it."""


class DraftLimit(Record):
    """A `Limit` as it is written to safety.yaml, where a whole number stays whole."""

    min: Omitted[int | float] = None
    max: Omitted[int | float] = None
    allowed: Omitted[list[Scalar]] = None
    unlimited: Omitted[str] = None


def is_open(unlimited: object) -> bool:
    """Of a limit's `unlimited`."""
    return str(unlimited).startswith(_OPEN)


def _tidy(bound: float | None) -> float | None:
    """A whole number is written without a point."""
    return int(bound) if bound is not None and abs(bound) < 1e15 and bound == int(bound) else bound


def bounds(value: Value) -> DraftLimit:
    if value.min is not None and value.max is not None and value.min > value.max:
        return DraftLimit()
    return DraftLimit(min=_tidy(value.min), max=_tidy(value.max))


def limits_of(draft: Draft) -> dict[str, DraftLimit]:
    limits = {}
    for key, value, _ in draft.writable():
        if value.allowed:
            limits[key] = DraftLimit(allowed=value.allowed)
        elif value.numeric and not value.enum:
            limit = limits[key] = bounds(value)
            if lacking := " or ".join(end for end in ("min", "max") if getattr(limit, end) is None):
                limit.unlimited = f"{_OPEN} {lacking}."
    return limits


def answered_limit(
    key: str, unit: str | None, limit: Mapping[str, object], answer: object
) -> dict[str, object]:
    """The limit as the answer leaves it. A bound that the source lacks must come from the reviewer."""
    changes = _parsed(key, answer)
    number = ValueSpec(type="number", unit=unit)
    for end in changes.keys() & {"min", "max"}:
        changes[end] = _tidy(float(convert(f"The {end} of {key}", number, changes[end])))
    result = {name: each for name, each in limit.items() if not is_open(each)} | changes
    if {"min", "max"} <= result.keys() or "allowed" in result:
        if "unlimited" in changes:
            raise invalid(f"{key} has its bounds already.", "To give them up, edit safety.yaml.")
        return {name: each for name, each in result.items() if name != "unlimited"}
    if not result.get("unlimited") or is_open(result["unlimited"]):
        lacking = " and ".join(end for end in ("min", "max") if end not in result)
        raise invalid(f"The limit of {key} still lacks its {lacking}.", f"Answer {FORMS}.")
    return result


def _parsed(key: str, answer: object) -> dict[str, object]:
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
    raise invalid(f"{quoted(answer)} does not answer the limit {key}.", f"Answer accept, {FORMS}.")
