"""The `python` section of protocol.yaml, and a Python driver's connection.yaml."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from hardware_mcp.driver.address import LinkConnection
from hardware_mcp.model.schema import Millis, Section
from hardware_mcp.model.secrets import Secret


class PythonOptions(Section):
    worker: bool = False
    """Run it in a process of its own. Its methods are then plain functions, which may block."""
    extra: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")
    """The extra of this package that brings the libraries which it imports."""
    timeout_ms: Millis = 2000
    """The longest that one reading takes."""


def _setting(value: Any) -> Any:
    return Secret.model_validate(value) if isinstance(value, dict) and "secret_ref" in value else value


class PythonConnection(LinkConnection):
    settings: dict[str, Annotated[Any, AfterValidator(_setting)]] = {}
    """Whatever the driver needs. A secret is given as `{secret_ref: ...}`."""
    interpreter: str | None = None
    """For a worker: the Python that runs it. The default is the daemon's."""

    def mistakes(self) -> Iterable[tuple[str, str]]:
        """A driver that is given none of the link's keys has no link."""
        return super().mistakes() if self.kind or self.host or self.port or self.usb_serial else ()
