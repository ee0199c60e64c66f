"""The `modbus` section of protocol.yaml, and a Modbus unit's connection.yaml."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from hardware_mcp.bridges.mapping.options import Ends, WholeKey
from hardware_mcp.driver.address import LinkConnection
from hardware_mcp.model.schema import Millis, Name, Scalar, Section

Order = Literal["big", "little"]


class Point(Section):
    """A coil, or one or more registers, and how they stand for a value."""

    table: Literal["holding", "input", "coil", "discrete"] = "holding"
    address: int = Field(ge=0, le=0xFFFF)
    """As on the wire, from 0. A manual's 40001 is holding register 0."""
    type: Literal["uint16", "int16", "uint32", "int32", "float32", "uint64", "int64", "float64", "text"] = (
        "uint16"
    )
    length: int | None = Field(default=None, ge=1, le=123)
    """Of a text, in registers."""
    scale: float = 1
    """The value is the register times `scale`, plus `offset`."""
    offset: float = 0
    bit: int | None = Field(default=None, ge=0, le=63)
    """Read one bit, counted from the least significant."""
    map: dict[WholeKey, Scalar | None] = {}
    """What a register's content means. Null is no reading, as for a broken sensor's 32767."""
    byte_order: Order | None = None
    word_order: Order | None = None
    readable: bool = True
    """False if it can only be written, or reading would change it: it is not probed on connection."""

    @property
    def is_bit(self) -> bool:
        return self.table in ("coil", "discrete")


class Setter(Point, Ends):
    pass


class Write(Point):
    value: Scalar
    """A constant, or `args.<parameter>`."""


class Writes(Ends):
    writes: list[Write] = Field(min_length=1)
    """Sent in this order, so the one that starts the work comes last."""


class ModbusOptions(Section):
    timeout_ms: Millis = 1000
    byte_order: Order = "big"
    """Within a register."""
    word_order: Order = "big"
    """Of the registers of one value."""
    write_multiple: bool = False
    """Use functions 15 and 16 for a single coil or register too, in place of 5 and 6."""
    serial: Point | None = None
    """Where the unit keeps its serial number, which is compared with the instance's."""
    halt: Writes | None = None
    """Without it, the instrument has no remote stop."""
    feed: Write | None = None
    """Feeds the instrument's own watchdog."""
    get: dict[Name, Point] = {}
    set: dict[Name, Setter] = {}
    actions: dict[Name, Writes] = {}


class ModbusConnection(LinkConnection):
    unit: int = Field(default=1, ge=0, le=255)
    """Its address on the bus. Units with the same port share one link."""
    framing: Literal["tcp", "rtu"] | None = None
    """The default is `tcp` over TCP and `rtu` over serial. A transparent serial server needs `rtu`."""

    @property
    def is_rtu(self) -> bool:
        return self.framing == "rtu" or (self.framing is None and not self.is_tcp)

    def mistakes(self) -> Iterable[tuple[str, str]]:
        yield from super().mistakes()
        if self.unit == 0 and self.is_rtu:
            yield "unit", "Over RTU, 0 addresses every unit on the line at once."
