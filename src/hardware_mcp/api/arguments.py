"""Kinds of argument that several operations take. Some clients send every value as text."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from hardware_mcp.api.messages import decode
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused

T = TypeVar("T")
DEFAULT_WAIT_S, MAX_MCP_WAIT_S, MAX_WAIT_S = 20.0, 50.0, 86_400.0


def _object(value: Any) -> Any:
    """As text, it is read as strictly as the request around it."""
    try:
        return decode(value.encode()) if isinstance(value, str) and value.lstrip().startswith("{") else value
    except Refused as refusal:
        raise ValueError(refusal.message.replace("The request", "it", 1)) from None


def _from_json(*starts: str) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(starts):
            try:
                return json.loads(value)
            except (json.JSONDecodeError, RecursionError):
                return value
        return value

    return parse


def _one_or_many(value: Any) -> Any:
    value = _from_json("[")(value)
    return [value] if isinstance(value, str) else value


def _moment(text: str) -> str:
    """In the journal's spelling. A time with no zone is the daemon's local time."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError, OSError):
        raise ValueError("it must be a date such as 2026-03-31 or 2026-03-31T14:00") from None


def _flag(value: Any) -> Any:
    words = {"true": True, "false": False}
    return words.get(value.strip().lower(), value) if isinstance(value, str) else value


_NUMBER = BeforeValidator(_from_json(*"-0123456789"))
Flag = Annotated[bool, BeforeValidator(_flag)]
Seconds = Annotated[float, Field(ge=0), _NUMBER]
# Bounds that stood before the validator would replace a field's own, such as a page's `ge=1`.
Count = Annotated[int, _NUMBER, Field(ge=0, lt=2**63)]
Offset = Annotated[int, _NUMBER]
Label = Annotated[str, Field(min_length=1, max_length=128)]
Reason = Annotated[str, Field(max_length=2000)]
Moment = Annotated[str, AfterValidator(_moment)]
Labels = Annotated[list[Label], Field(max_length=1000), BeforeValidator(_one_or_many)]
Object = Annotated[dict[str, Any], BeforeValidator(_object)]


def page_of(items: Sequence[T], page: int, size: int) -> tuple[list[T], int | None]:
    """That page, counted from 1, and the number of the next if there is one."""
    end = page * size
    return list(items[end - size : end]), page + 1 if 0 < end < len(items) else None


def wait_limit(caller: Caller, wait_s: float) -> float:
    """MCP clients give up after about a minute, so their waits are capped below that."""
    return min(wait_s, MAX_MCP_WAIT_S if caller.via == "mcp" else MAX_WAIT_S)
