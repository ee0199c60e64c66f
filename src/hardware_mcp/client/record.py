"""The daemon's answers, and the exceptions that carry them."""

import json
from typing import Any, TypeVar

from hardware_mcp.model.errors import DeviceFault, Json, LabError, OutcomeUnknown, Refused

E = TypeVar("E", bound=LabError)
R = TypeVar("R", bound=Json)


class Record(dict[str, Any]):
    """A JSON object whose keys are also attributes: `record["status"]` or `record.status`."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"{name!r} is not among {', '.join(self)}") from None


def parse(text: bytes) -> Record:
    """Raises ValueError unless it is a JSON object."""
    found = json.loads(text, object_hook=Record)
    if not isinstance(found, Record):
        raise ValueError("not a JSON object")
    return found


def with_record(error: E, status: str, **known: object) -> E:
    """Gives an error that arose on this side a record like the daemon's."""
    error.record = Record(known, status=status, error=Record(error.to_json()))
    return error


def refusal(code: str, message: str, *, hint: str) -> Refused:
    return with_record(Refused(code, message, hint=hint), "refused")


def unless_failed(record: R) -> R:
    """Raises what the SDK raises for a record that did not end well."""
    status: str = record.get("status", "")
    if status not in ("refused", "failed", "cancelled", "unknown"):
        return record
    info = record.get("error") or {}
    code, message = str(info.get("code", status)), info.get("message", f"The action is {status}.")
    hint, origin = info.get("hint") or "", info.get("origin")
    error: LabError
    if status == "refused":
        error = Refused(code, message, hint=hint, origin=origin)
    elif status == "unknown":
        error = OutcomeUnknown(message, code=code, hint=hint, origin=origin)
    else:
        codes = (record.get("result") or {}).get("device_codes", ())
        error = DeviceFault(message, code=code, hint=hint, origin=origin, device_codes=codes)
    error.record = record
    raise error


def unless_refused(answer: Record) -> Record:
    return unless_failed(answer) if answer.get("status") == "refused" else answer
