"""The keys that mean the same in every such section."""

from collections.abc import Mapping
from typing import Annotated, Any, Protocol
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from hardware_mcp.model.schema import Section

WholeKey = Annotated[int, BeforeValidator(lambda key: int(key, 0) if isinstance(key, str) else key)]
"""A mapping's key that is a whole number, decimal or 0x-hexadecimal. The catalog gives every key as text."""


class Ends(Section):
    """How a write is known to be over."""

    until: str | None = None
    """A CEL condition that shows that it has physically finished or, after a halt, come to rest."""
    stable_ms: int = Field(default=0, ge=0)
    """How long `until` must go on holding."""
    lag_ms: int | None = Field(default=None, ge=0)
    """How long the instrument may take to show that it has begun. The default is 1500."""

    @property
    def timing(self) -> dict[str, float]:
        """The keywords for `Context.until`."""
        lag = {} if self.lag_ms is None else {"lag_s": self.lag_ms / 1000}
        return {"stable_s": self.stable_ms / 1000, **lag}


class Mapped(Protocol):
    @property
    def get(self) -> Mapping[str, Any]: ...

    @property
    def set(self) -> Mapping[str, Ends]: ...

    @property
    def actions(self) -> Mapping[str, Ends]: ...

    @property
    def halt(self) -> Ends | None: ...


def is_loopback(url: str) -> bool:
    try:
        return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    except ValueError:
        return False
