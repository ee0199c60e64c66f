"""Which instruments there are, and whose they are. Nothing in this file opens one."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import serialx

from hardware_mcp import catalog
from hardware_mcp.bridges.visa.options import VisaConnection
from hardware_mcp.driver import LinkError
from hardware_mcp.driver.address import LinkConnection
from hardware_mcp.driver.endpoint import claim
from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.policy import DevicePolicy, HardwareType


@dataclass
class ScanResult:
    address: str
    connection: dict[str, str | int]
    """The keys of connection.yaml that lead to it."""
    driver: str | None = None
    """The only driver that can speak to it. None for a socket or a serial port."""
    description: str = ""
    usb: str | None = None
    usb_serial: str | None = None
    """Given only if no other port shares it."""
    serial: str | None = None
    """The unit's own, from its answer."""
    answer: str | None = None
    types: list[str] = field(default_factory=list)
    device: str | None = None
    """The lab's device that it is."""
    in_use: bool = False
    probed: bool = False
    note: str = ""

    @property
    def endpoint(self) -> str | None:
        return (
            VisaConnection.model_validate(self.connection).endpoint()
            if self.driver in (None, "visa")
            else None
        )

    def suits(self, kind: HardwareType) -> bool:
        if self.driver:
            return kind.files.protocol.driver == self.driver
        networked = kind.files.protocol.transport.get("kind") == "tcp"
        return issubclass(kind.driver.connection, LinkConnection) and (
            "host" in self.connection or not networked
        )

    def assume(self, kind: HardwareType) -> None:
        """The user says that it is one."""
        if self.suits(kind):
            self.types = [kind.name]
        elif "host" in self.connection and "host" in kind.driver.connection.model_fields:
            self.connection.pop("kind", None)
            self.types, self.driver = [kind.name], kind.files.protocol.driver
        else:
            self.note = f"A {kind.name} is not reached by such an address."


def candidates(lab: Path | None, name: str | None) -> list[HardwareType]:
    """Nobody has reviewed a draft's question, and no real unit may be of its type."""
    if name is None:
        return [kind for kind in catalog.list_types(lab) if kind.card.verified != "draft"]
    kind = catalog.load_type(name, lab)
    if kind.card.verified == "draft":
        message = f"{kind.name} is a draft, which only a simulated device may use."
        raise invalid(message, "Review and test it, then set `verified` in type.md.")
    return [kind]


def serial_ports() -> list[ScanResult]:
    ports = serialx.list_serial_ports()
    numbers = Counter((each.serial_number or "").upper() for each in ports)
    return [
        ScanResult(
            each.device,
            {"port": each.device},
            description=" ".join(filter(None, (each.manufacturer, each.product))),
            usb=None if each.vid is None or each.pid is None else f"{each.vid:04x}:{each.pid:04x}",
            usb_serial=each.serial_number if numbers[(each.serial_number or "").upper()] == 1 else None,
        )
        for each in ports
    ]


def named(addresses: Iterable[str]) -> list[ScanResult]:
    """A serial port among them keeps its USB identity."""
    listed = {each.endpoint: each for each in serial_ports()}
    return [listed.get(each.endpoint, each) for each in map(_parse, addresses)]


def _parse(address: str) -> ScanResult:
    if address.startswith("opc.tcp://"):
        return ScanResult(address, {"url": address}, "opcua")
    if re.match(r"(?i)(TCPIP|USB|GPIB|VXI|PXI|VICP)\d*::|ASRL", address):
        return ScanResult(address, {"resource": address}, "visa")
    tcp = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})", address)
    if tcp and 0 < int(tcp[3]) < 65536:
        return ScanResult(address, {"kind": "tcp", "host": tcp[1] or tcp[2], "port": int(tcp[3])})
    if re.match(r"(?i)(\\\\\.\\)?COM\d+$|/|(socket|rfc2217)://[^@]+$", address):
        return ScanResult(address, {"port": address})
    raise invalid(
        f"{quoted(address)} is not an address.",
        "Give HOST:PORT, a serial port such as COM3, a VISA resource or an opc.tcp:// URL.",
    )


def recognise(
    found: Iterable[ScanResult], types: Sequence[HardwareType], devices: Iterable[DevicePolicy]
) -> list[ScanResult]:
    """Each address once, with the types that its USB ids or its name suggest, and with whoever has it."""
    owners = [(each.name, each.connection) for each in devices if each.connection.simulated is not True]
    by_endpoint: dict[str | None, str] = {}
    for name, connection in owners:
        with contextlib.suppress(LinkError):
            by_endpoint[connection.located().endpoint()] = name
    findings = list({each.endpoint or each.address: each for each in found}.values())
    for each in findings:
        each.types = [kind.name for kind in types if each.suits(kind) and _is_like(each, kind)]
        keys = {key: value for key, value in each.connection.items() if key != "kind"}
        each.device = next((name for name, its in owners if keys.items() <= vars(its).items()), None)
        if endpoint := each.endpoint:
            each.device, each.in_use = by_endpoint.get(endpoint, each.device), _is_held(endpoint)
    return findings


def _is_like(finding: ScanResult, kind: HardwareType) -> bool:
    discovery = kind.files.protocol.discovery
    if discovery is None:
        return False
    announced = discovery.mdns and discovery.mdns.casefold() in finding.description.casefold()
    return bool(finding.driver and announced) or finding.usb in [ids.lower() for ids in discovery.usb]


def _is_held(endpoint: str) -> bool:
    try:
        with claim(endpoint):
            return is_open_elsewhere(endpoint)
    except LinkError:
        return True


def is_open_elsewhere(endpoint: str) -> bool:
    """Windows lets only one program open a serial port. Linux does not, but shows who has it open."""
    kind, _, port = endpoint.partition(":")
    processes = Path("/proc").glob("[0-9]*") if kind == "serial" else ()
    for process in (each for each in processes if each.name != str(os.getpid())):
        with contextlib.suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    if str(descriptor.readlink()) == port:
                        return True
    return False
