"""Where a text link leads: its keys in connection.yaml, and opening the socket or serial port."""

import asyncio
import os
import re
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field

from hardware_mcp.driver.interface import LinkError, OpenFailed
from hardware_mcp.model.protocol import Connection

CONNECT_TIMEOUT_S = 5.0


class LinkConnection(Connection):
    """Serial settings are ignored over TCP, so `kind: tcp` can be laid over any type's defaults."""

    kind: Literal["tcp", "serial"] | None = None
    """The default is `tcp` where there is a `host`, and otherwise `serial`."""
    host: str | None = None
    port: int | str | None = None
    """A number for TCP. For serial, a name such as COM3 or /dev/ttyUSB0, or a socket:// or rfc2217:// URL."""
    usb_serial: str | None = Field(default=None, min_length=1)
    """In place of a serial `port`: the USB serial number of the unit or its adapter."""
    baud: int = Field(default=9600, gt=0)
    data_bits: Literal[5, 6, 7, 8] = 8
    parity: Literal["none", "even", "odd", "mark", "space"] = "none"
    stop_bits: float = Field(default=1, ge=1, le=2, multiple_of=0.5)
    flow_control: Literal["none", "rtscts", "xonxoff", "dsrdtr"] = "none"

    @property
    def is_tcp(self) -> bool:
        return self.kind == "tcp" or (self.kind is None and self.host is not None)

    def located(self) -> Self:
        if self.usb_serial is None or self.is_tcp:
            return self
        import serialx

        # Windows reports a serial number in capitals.
        wanted = self.usb_serial.upper()
        ports = [p.device for p in serialx.list_serial_ports() if (p.serial_number or "").upper() == wanted]
        if len(ports) == 1:
            return self.model_copy(update={"port": ports[0], "usb_serial": None})
        problem = f"{' and '.join(ports)} share" if ports else "No serial port has"
        advice = "Give the `port` in its place." if ports else "`hwmcp scan` lists those that are plugged in."
        raise LinkError.unreachable(f"{problem} the USB serial number {self.usb_serial}. {advice}")

    def endpoint(self) -> str | None:
        if self.usb_serial and not self.is_tcp:
            return f"usb:{self.usb_serial.upper()}"
        if self.port is None:
            return None
        port = str(self.port)
        if self.is_tcp:
            return _tcp_endpoint(f"{self.host}:{port}")
        if "://" in port:
            return _tcp_endpoint(re.split("[/?]", port.partition("://")[2].rpartition("@")[2])[0] or port)
        if re.fullmatch(r"(\\\\\.\\)?COM\d+", port, re.IGNORECASE):
            return "serial:" + port.upper().removeprefix("\\\\.\\")
        return f"serial:{os.path.realpath(port)}"

    def mistakes(self) -> Iterable[tuple[str, str]]:
        if self.is_tcp:
            if not self.host:
                yield "host", "A TCP link needs a host."
            if not re.fullmatch("[0-9]{1,5}", str(self.port)) or not 0 < int(str(self.port)) < 65536:
                yield "port", "A TCP link needs a port from 1 to 65535."
        elif self.usb_serial:
            # A number is the type's default for TCP.
            if isinstance(self.port, str):
                yield "usb_serial", "Give either a `port` or a `usb_serial`."
        elif not isinstance(self.port, str) or not self.port:
            yield "port", "A serial link needs a port such as COM3. For TCP, give kind: tcp and a host."
        elif re.search(r"://.*(@|[?&](key|password|noise_psk)=)", self.port):
            yield "port", "A port's URL must not hold a password or key."


def _tcp_endpoint(address: str) -> str:
    return "tcp:" + re.sub("^localhost:", "127.0.0.1:", address.lower())


async def connect(where: LinkConnection, protocol: asyncio.Protocol) -> asyncio.Transport:
    """asyncio itself sets TCP_NODELAY."""
    for _, message in LinkConnection.mistakes(where):
        raise LinkError.unreachable(message)
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            if where.is_tcp:
                return (
                    await loop.create_connection(lambda: protocol, str(where.host), int(str(where.port)))
                )[0]
            import serialx

            transport, _ = await serialx.create_serial_connection(
                loop,
                lambda: protocol,
                str(where.port),
                baudrate=where.baud,
                byte_size=where.data_bits,
                parity=serialx.Parity[where.parity.upper()],
                stopbits=serialx.StopBits(where.stop_bits),
                rtscts=where.flow_control == "rtscts",
                xonxoff=where.flow_control == "xonxoff",
                dsrdtr=where.flow_control == "dsrdtr",
            )
            return transport
    except Exception as error:  # Each serial backend has errors of its own.
        why = str(error) or "no answer"
        raise OpenFailed.unreachable(f"Cannot open {where.endpoint()}: {why}.") from None
