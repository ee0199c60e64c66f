"""The lists that are made only when asked for: VISA's resources, and the servers that answer by mDNS."""

import re
import time
from collections.abc import Iterator
from typing import Any

from hardware_mcp.driver.worker_transport import missing_module
from hardware_mcp.model.errors import Refused
from hardware_mcp.onboarding.scan.findings import ScanResult

LISTEN_S = 3.0
_SERVICES = {"_sila._tcp.local.": "sila2", "_opcua-tcp._tcp.local.": "opcua"}
_LOCAL = ("USB", "GPIB", "PXI", "VXI")


def visa_resources(library: str, *, network: bool) -> list[ScanResult]:
    """Serial resources are left to the list of ports."""
    try:
        import pyvisa
    except ModuleNotFoundError as error:
        raise _missing(error, "visa") from None
    try:
        manager = pyvisa.ResourceManager(library)
        try:
            names = list(manager.list_resources() if network else _local_resources(manager))
        finally:
            manager.close()
    except Exception as error:  # Each backend has errors of its own.
        hint = "Install a VISA library, or name one with --visa-library."
        raise Refused("unavailable", f"VISA cannot list its resources: {error}", hint=hint) from None
    keys = {"library": library} if library else {}
    return [
        ScanResult(name, {"resource": name, **keys}, "visa", usb=_usb_ids(name))
        for name in names
        if not name.upper().startswith("ASRL")
    ]


def _local_resources(manager: Any) -> Iterator[str]:
    if not type(manager.visalib).__module__.startswith("pyvisa_py"):
        yield from manager.list_resources(f"({'|'.join(_LOCAL)})?*::INSTR")
        return
    # PyVISA-py broadcasts whatever the query, and filters afterwards. So only its local buses are asked.
    from pyvisa_py.sessions import Session

    for (interface, kind), session in Session.iter_valid_session_classes():
        if interface.name.upper() in _LOCAL and kind == "INSTR":
            yield from session.list_resources()


def _usb_ids(resource: str) -> str | None:
    ids = re.match(r"(?i)USB\d*::(0x[0-9a-f]+|[1-9]\d*)::(0x[0-9a-f]+|[1-9]\d*)::", resource)
    return f"{int(ids[1], 0):04x}:{int(ids[2], 0):04x}" if ids else None


def announced() -> list[ScanResult]:
    """Asks on every interface, by multicast."""
    try:
        from zeroconf import ServiceBrowser, Zeroconf
    except ModuleNotFoundError as error:
        raise _missing(error, "scan") from None
    heard: set[tuple[str, str]] = set()
    with Zeroconf() as mdns:
        browser = ServiceBrowser(
            mdns, list(_SERVICES), [lambda service_type, name, **_: heard.add((service_type, name))]
        )
        time.sleep(LISTEN_S)
        browser.cancel()
        servers = [mdns.get_service_info(*each, timeout=1000) for each in sorted(heard)]
    return [_server(each) for each in servers if each and each.parsed_addresses() and each.port]


def _server(info: Any) -> ScanResult:
    driver, texts, host = _SERVICES[info.type], info.decoded_properties, info.parsed_addresses()[0]
    address = f"[{host}]:{info.port}" if ":" in host else f"{host}:{info.port}"
    description = " ".join(filter(None, (texts.get("server_name"), info.get_name())))
    if driver == "sila2":
        return ScanResult(address, {"host": host, "port": info.port}, driver, description)
    url = f"opc.tcp://{address}/{(texts.get('path') or '').lstrip('/')}".removesuffix("/")
    return ScanResult(url, {"url": url}, driver, description)


def _missing(error: ModuleNotFoundError, extra: str) -> Refused:
    return Refused("unavailable", missing_module(error.name, extra), hint="Then scan again.")
