"""The frontmatter of type.md and instance.md."""

from typing import Literal

from pydantic import Field

from hardware_mcp.model.pipettes import Pipette
from hardware_mcp.model.safety import InterlockSpec, Limit
from hardware_mcp.model.schema import File


class TypeCard(File):
    name: str
    vendor: str = ""
    class_: str = Field(alias="class")
    version: str = "0.1.0"
    verified: Literal["draft", "simulator", "independent-simulator", "hardware"] | None = None
    """What the type was verified against."""


class InstanceCard(File):
    type: str
    """A folder in the lab's HardwareType/, or a type that ships with the package."""
    serial: str | None = None
    location: str = ""
    status: Literal["in_service", "maintenance"] = "in_service"
    tags: dict[str, str] = {}
    lease: Literal["optional", "required"] = "optional"
    keep_running: bool | None = None
    """In place of the type's."""
    limits: dict[str, Limit] = {}
    """They may only tighten the type's hard limits."""
    soft_limits: dict[str, Limit] = {}
    """They may only tighten the type's soft limits."""
    pipettes: list[Pipette] = Field(default=[], max_length=4)
    """Of a liquid handler. With none listed, it has one channel."""
    interlocks: list[InterlockSpec] = []
