"""An operation: one thing that a caller can ask, the same on MCP, HTTP and the local socket."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from hardware_mcp.model.access import Caller, Role
from hardware_mcp.model.errors import Json


class Request(BaseModel):
    """An operation's arguments. The class docstring describes the operation to agents and in OpenAPI."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


@dataclass(frozen=True)
class Tool:
    """Offers an operation as an MCP tool, with these annotations."""

    read_only: bool = False
    destructive: bool = False
    idempotent: bool = True


@dataclass(frozen=True)
class Operation:
    name: str
    request: type[Request]
    run: Callable[[Caller, Any], Awaitable[Json]]
    role: Role
    """The least role that may call it."""
    tool: Tool | None = None
    checks_role: bool = False
    """`run` refuses a lesser role itself, so that the refusal is a record in the device's log."""
