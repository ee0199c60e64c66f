"""The three ways in which a request can go wrong. Standard library only: every client imports this."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any, Literal

Json = dict[str, Any]
Origin = Literal["request", "software", "link", "device", "experiment"]

_ORIGINS: dict[str, Origin] = {
    "device_offline": "link",
    "device_fault": "device",
    "not_confirmed": "device",
    "timeout": "device",
    "needs_attention": "device",
    "precondition_failed": "device",
    "interlock_open": "device",
    "unavailable": "software",
}


class LabError(Exception):
    """Has a `code`, `origin`, `message` and `hint`. In the SDK, `record` is the whole answer."""

    def __init__(self, code: str, message: str, *, hint: str, origin: Origin | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.origin: Origin = origin or _ORIGINS.get(code, "request")
        self.record: Json = {}

    def to_json(self) -> Json:
        return {"code": self.code, "origin": self.origin, "message": self.message, "hint": self.hint}


class Refused(LabError):
    """Nothing was sent to the instrument."""

    def answer(self) -> Json:
        return self.record or {"status": "refused", "error": self.to_json()}


class DeviceFault(LabError):
    """The command was sent and is known not to have succeeded.

    `device_codes` are the instrument's own error codes; the record carries them in its `result`.
    `partial` says that liquid or labware had moved by then, so that the inventory is uncertain there.
    `done` says exactly what had happened instead: those of `ctx.inventory["steps"]`, by index, and no others.
    """

    def __init__(
        self,
        message: str,
        *,
        hint: str = "Check the instrument before you try again.",
        code: str = "device_fault",
        origin: Origin | None = None,
        device_codes: Sequence[str] = (),
        partial: bool = False,
        done: Sequence[int] = (),
    ) -> None:
        super().__init__(code, message, hint=hint, origin=origin)
        self.device_codes = tuple(device_codes)
        self.partial = partial
        self.done = frozenset(done)


class OutcomeUnknown(LabError):
    """The command may have been sent, and nobody knows what it did."""

    def __init__(
        self,
        message: str,
        *,
        hint: str = "Do not repeat it. An operator inspects the instrument and runs `hwmcp resolve`.",
        code: str = "not_confirmed",
        origin: Origin | None = "link",
    ) -> None:
        super().__init__(code, message, hint=hint, origin=origin)


def invalid(message: str, hint: str) -> Refused:
    return Refused("invalid_argument", message, hint=hint)


def quoted(value: object, limit: int = 80) -> str:
    """A value from outside as it may stand in a message: escaped, on one line and short."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listed(names: Collection[str], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(islice(names, most)) + more


def suggest(given: str, valid: Iterable[str]) -> str:
    """A hint that names the nearest valid name and the first few of the rest."""
    names = sorted(valid)
    if not names:
        return "There are none."
    shown = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
    nearest = _nearest(given[:128], names)
    return (f"Did you mean {nearest}? " if nearest else "") + f"Valid: {shown}."


def _nearest(given: str, names: Iterable[str]) -> str:
    """As difflib's `get_close_matches`, but a name is compared in full only if it could still be the best."""
    from difflib import SequenceMatcher

    matcher, ceilings, best = SequenceMatcher(b=given), [], (0.6, "")
    for name in names:
        matcher.set_seq1(name)
        ceilings.append((matcher.quick_ratio(), name))
    for ceiling, name in sorted(ceilings, reverse=True):
        if (ceiling, name) < best:
            break
        matcher.set_seq1(name)
        best = max(best, (matcher.ratio(), name))
    return best[1]
