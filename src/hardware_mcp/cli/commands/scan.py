"""Finding instruments. It needs no daemon."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command

if TYPE_CHECKING:
    from hardware_mcp.model.policy import DevicePolicy, HardwareType
    from hardware_mcp.onboarding.scan.findings import ScanResult

_COLUMNS = ("address", "description", "usb", "usb_serial", "answer", "types", "device", "note")


@command(
    "scan",
    argument("addresses", metavar="ADDRESS", nargs="*", help="HOST:PORT, a serial port or a VISA resource"),
    argument("--probe", action="store_true", help="open each free address and put the types' questions"),
    argument("--type", metavar="NAME", help="consider only this type"),
    argument("--visa", action="store_true", help="list VISA's USB and GPIB resources too"),
    argument("--visa-library", metavar="LIBRARY", default="", help="@py, @ivi or a path"),
    argument("--network", action="store_true", help="broadcast: mDNS and, with --visa, VISA's LAN search"),
    argument("--add", action="store_true", help="write an instance for each unit of a known type"),
)
def scan(call: Call) -> Output:
    """Find instruments, and match them to types. It opens nothing without --probe."""
    import asyncio
    from dataclasses import asdict

    from hardware_mcp.onboarding.scan import findings, probe

    args, lab = call.args, call.root_if_any
    types = findings.candidates(lab, args.type)
    devices = _devices(lab, needed=args.probe or args.add)
    found = findings.recognise(_gather(call), types, devices or ())

    async def probe_all() -> None:
        await asyncio.gather(*(probe.probe(each, types) for each in found))

    if args.probe:
        asyncio.run(probe_all())
    if args.type and args.addresses:
        for each in (each for each in found if not each.probed):
            each.assume(types[0])
    added = _add(call, lab or Path.cwd(), found, types) if devices is not None else []
    hint = _hint(call, found, added)
    data = {"found": list(map(asdict, found)), "added": added, "hint": hint}
    return Output(data, lambda _: _show(found, hint))


def _devices(lab: Path | None, *, needed: bool) -> list[DevicePolicy] | None:
    """None for a lab with mistakes: its ports can still be listed, but none can be told to be free."""
    from hardware_mcp import catalog

    try:
        return list(catalog.load_lab(lab).devices.values()) if lab else []
    except catalog.InvalidLab:
        if needed:
            raise
        return None


def _gather(call: Call) -> list[ScanResult]:
    from hardware_mcp.onboarding.scan import discovery, findings

    args = call.args
    found = findings.named(args.addresses) if args.addresses else findings.serial_ports()
    for each in found:
        if each.driver == "visa" and args.visa_library:
            each.connection["library"] = args.visa_library
    if args.visa:
        found += discovery.visa_resources(args.visa_library, network=args.network)
    return found + (discovery.announced() if args.network else [])


def _add(call: Call, lab: Path, found: Sequence[ScanResult], types: Sequence[HardwareType]) -> list[str]:
    from hardware_mcp.onboarding.scan import instance

    added = []
    for each in filter(_is_new, found):
        kind = next(kind for kind in types if [kind.name] == each.types)
        name = instance.free_name(lab, kind)
        offer = display.one_line(f"Add {each.address} to {lab} as {name}, a {kind.name}?")
        if call.args.add or (call.at_terminal and not call.json and call.confirm(offer)):
            each.device = instance.write(lab, each, kind)
            added.append(each.device)
    return added


def _is_new(finding: ScanResult) -> bool:
    return len(finding.types) == 1 and not finding.device and not finding.in_use


def _hint(call: Call, found: Sequence[ScanResult], added: Sequence[str]) -> str:
    if added:
        return f"Added {', '.join(added)}. Read the files, tighten the limits, then run `hwmcp apply`."
    if any(map(_is_new, found)):
        return "The same command with --add writes an instance for each new unit that has one type."
    if not found:
        return "Name an address, or add --visa or --network."
    if not call.args.probe and any(not each.device and not each.in_use for each in found):
        return "Nothing was opened. `hwmcp scan ADDRESS --probe` asks an instrument what it is."
    return ""


def _show(found: Sequence[ScanResult], hint: str) -> None:
    from dataclasses import replace

    rows = [replace(finding, note="in use") if finding.in_use else finding for finding in found]
    cells = [[display.one_line(getattr(row, column)) for column in _COLUMNS] for row in rows]
    display.table(_COLUMNS, cells, empty="Nothing was found.")
    display.say(hint)
