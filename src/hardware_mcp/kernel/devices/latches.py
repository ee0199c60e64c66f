"""What holds a device until an operator resets it, and which of that a reset lifts."""

import hashlib
from collections.abc import Collection, Sequence

from hardware_mcp.model.devices import Latch, LatchKind
from hardware_mcp.model.errors import Refused, invalid, quoted

_SHOWN = 10


def latch(kind: LatchKind, by: str, reason: str | None, at: str | None, problem: str | None = None) -> Latch:
    digest = hashlib.sha256(ascii((kind.value, by, reason, at)).encode()).hexdigest()
    return Latch(id=digest[:8], kind=kind, by=by, reason=reason, at=at, problem=problem)


def describe_stop(stop: Latch) -> str:
    return f"{stop.by} at {stop.at}" + (f" ({stop.reason})" if stop.reason else "")


def to_lift(standing: Sequence[Latch], named: Collection[str] | None, *, everything: bool) -> set[str]:
    """The ids that a reset lifts. Each latch says in `yours` whether the caller is its author.

    Unnamed, another's stop is lifted only where the reset can mean nothing else, and a halt never is.
    """
    if named is not None:
        found = {each.id for each in standing}.intersection(named)
        if named and not found:
            raise Refused(
                "not_found",
                f"No latch {quoted(', '.join(named))} stands there.",
                hint="It may have been lifted, or made anew. Look again.",
            )
        return found
    liftable = [each for each in standing if each.kind is not LatchKind.HALT]
    others = {each.id: each for each in liftable if each.kind is LatchKind.STOP and not each.yours}
    rest = {each.id for each in liftable} - others.keys()
    if everything:
        return rest | others.keys()
    if rest:
        return rest
    stops = list(others.values())
    if len({each.by for each in stops}) > 1 and any(each.reason for each in stops):
        listed = "; ".join(f"{each.id} by {describe_stop(each)}" for each in stops[:_SHOWN])
        raise invalid(
            f"Nothing was reset, since several people's stops stand: {listed}.",
            "Name those to lift with `--latch ID` (`latches`), or lift them all with `--all` (`all`).",
        )
    return set(others)
