"""One row of the journal, and the hash that chains it to the row before."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from hardware_mcp.model.actions import ActionRecord
from hardware_mcp.model.errors import Json
from hardware_mcp.model.events import JournalEvent
from hardware_mcp.model.record import Record

R = TypeVar("R", bound=Record)
COLUMNS = "seq, at, kind, device, agent, action_id, number, data, facts"
GENESIS = "0" * 64

Facts = dict[str, dict[str, object]]
"""Changes to durable state: kind, then key, then a record or dataclass, or None to forget it."""


@dataclass(slots=True)
class Event:
    at: str
    kind: str
    device: str | None = None
    agent: str | None = None
    action_id: str | None = None
    data: Json = field(default_factory=dict)
    number: int | None = None
    """Set if `data` is an action's record. All the events of one request have the same number."""
    seq: int = 0
    """The journal's order, given when it is written."""

    @property
    def status(self) -> str:
        """Of its record, without the cost of parsing that."""
        return str(self.data["status"])

    def payload(self, shape: type[R]) -> R:
        return shape.model_validate(self.data)

    def record(self) -> ActionRecord:
        """Of an event that has a `number`, or is a `read`."""
        return self.payload(ActionRecord)

    def shown(self) -> JournalEvent:
        return JournalEvent.model_validate(self, from_attributes=True)

    @classmethod
    def from_row(cls, row: tuple[Any, ...]) -> "Event":
        seq, at, kind, device, agent, action_id, number, data = row[:8]
        return cls(at, kind, device, agent, action_id, json.loads(data), number, seq)


def _plain(value: object) -> object:
    return value.to_json() if isinstance(value, Record) else to_jsonable_python(value)


encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode
_encode_row = json.JSONEncoder(default=repr).encode


def chain(previous: str, row: tuple[Any, ...]) -> str:
    """The hash of a row with `COLUMNS`, which covers every row before it."""
    return hashlib.sha256((previous + _encode_row(row)).encode()).hexdigest()


def index_row(event: Event) -> tuple[Any, ...]:
    """The row of `actions` that points at this, the latest event of a request."""
    record = event.data
    keys = (event.action_id, event.device, event.agent, record["action"], record["status"])
    return (event.number, *keys, record["requested_at"], event.seq)
