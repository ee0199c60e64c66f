"""What holds a device until an operator resets it, and which of that a reset lifts."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Literal

from hardware_mcp.model.errors import Json, Refused, quoted

Kind = Literal["stop", "alarm", "interlock", "halt"]
"""`halt` is a halt or a safe state that the instrument has not confirmed."""
_SHOWN = 10


def latch_id(*identity: object) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]


def latch(kind: Kind, by: str, reason: str | None, at: str | None) -> Json:
    """One stop of many devices has the same id on all of them."""
    return {"id": latch_id(kind, by, reason, at), "kind": kind, "by": by, "reason": reason, "at": at}


def in_words(stop: Json) -> str:
    return f"{stop['by']} at {stop['at']}" + (f" ({stop['reason']})" if stop["reason"] else "")


def to_lift(standing: Sequence[Json], named: Collection[str] | None, *, everything: bool) -> set[str]:
    """The ids that a reset lifts. Each latch says in `yours` whether the caller is its author.

    Unnamed, another's stop is lifted only where the reset can mean nothing else, and a halt never is.
    """
    if named is not None:
        found = {each["id"] for each in standing}.intersection(named)
        if named and not found:
            raise Refused(
                "not_found",
                f"No latch {quoted(', '.join(named))} stands there.",
                hint="It may have been lifted, or made anew. Look again.",
            )
        return found
    liftable = [each for each in standing if each["kind"] != "halt"]
    others = {each["id"]: each for each in liftable if each["kind"] == "stop" and not each["yours"]}
    rest = {each["id"] for each in liftable} - others.keys()
    if everything:
        return rest | others.keys()
    if rest:
        return rest
    stops = list(others.values())
    if len({each["by"] for each in stops}) > 1 and any(each["reason"] for each in stops):
        listed = "; ".join(f"{each['id']} by {in_words(each)}" for each in stops[:_SHOWN])
        raise Refused(
            "invalid_argument",
            f"Nothing was reset, since several people's stops stand: {listed}.",
            hint="Name those to lift with `--latch ID` (`latches`), or lift them all with `--all` (`all`).",
        )
    return set(others)
