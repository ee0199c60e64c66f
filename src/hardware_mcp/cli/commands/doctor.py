"""Why a lab does not work: its files, permissions, extras, ports and daemon. Opens no instrument."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, command
from hardware_mcp.cli.commands.daemon import status_of
from hardware_mcp.client import platform
from hardware_mcp.model import layout
from hardware_mcp.model.errors import LabError, Refused

if TYPE_CHECKING:
    from hardware_mcp.model.policy import DevicePolicy, LabPolicy

_STATE_HINTS = {
    "OFFLINE": "Check its power, its cable and connection.yaml. `hwmcp get {name}` tries it and says why.",
    "STOPPED": "An operator clears the stop with `hwmcp reset {name}`.",
    "FAILED": "Deal with its alarm; then an operator runs `hwmcp reset {name}`.",
    "PAUSED": "`hwmcp history {name} --status unknown` shows what an operator has to resolve.",
}


@dataclass
class Check:
    check: str
    status: Literal["ok", "note", "problem"]
    device: str | None = field(default=None, kw_only=True)
    message: str
    hint: str | None = None


@command("doctor")
def doctor(call: Call) -> Output:
    """Explain a missing port, permission, extra or daemon. Opens no instrument."""
    root = call.root
    checks: list[Check] = []
    parts = {"permission": _permissions, "files": _files, "journal": _journal, "daemon": _daemon}
    for name, examine in parts.items():
        try:
            checks.extend(examine(call, root))
        except LabError as error:
            checks.append(Check(name, "problem", error.message, error.hint))
        except OSError as error:
            checks.append(Check(name, "problem", str(error), "Run it as the daemon's user."))
    healthy = all(each.status != "problem" for each in checks)
    return Output({"healthy": healthy, "checks": list(map(asdict, checks))}, lambda _: _show(checks))


def _show(checks: list[Check]) -> None:
    rows = [[each.status, each.check, each.device, each.message, each.hint] for each in checks]
    display.table(["", "Check", "Device", "Found", "What to do"], rows)


def _permissions(call: Call, root: Path) -> Iterator[Check]:
    state = layout.state_dir(root)
    if state.exists() and not os.access(state, os.R_OK | os.W_OK | os.X_OK):
        hint = "If the daemon runs as another user, give its URL as the lab and a token in HWMCP_TOKEN."
        yield Check("permission", "problem", f"This user may not use {state}.", hint)
    elif not layout.tokens_file(root).exists():
        yield Check("init", "problem", "The lab has not been initialised.", "Run `hwmcp init`.")
    else:
        yield Check("permission", "ok", f"This user may use {state}.")


def _files(call: Call, root: Path) -> Iterator[Check]:
    from hardware_mcp import catalog

    mistakes = catalog.check(root)
    for each in mistakes:
        yield Check("files", "problem", f"{each.file}:{each.line}: {each.message}", "Correct the file.")
    written = None if mistakes else catalog.load_lab(root)
    if written:
        yield Check("files", "ok", "The lab's files are valid.")
        yield from _devices(written)
    if layout.tokens_file(root).exists():
        enforced = catalog.load_applied(root)
        if written is None:
            yield from _devices(enforced)
        elif written.digest != enforced.digest:
            hint = "An operator reviews them with `hwmcp apply`."
            yield Check("policy", "problem", "The files have edits that are not applied.", hint)
        else:
            yield Check("policy", "ok", "The files are what is enforced.")


def _journal(call: Call, root: Path) -> Iterator[Check]:
    import sqlite3

    from hardware_mcp.journal.database import unusable
    from hardware_mcp.journal.reader import reading
    from hardware_mcp.journal.salvage import is_cut

    if not layout.tokens_file(root).exists():
        return
    try:
        with reading(root) as reader:
            cut = is_cut(root, reader)
            reader.last_seq()
    except sqlite3.Error as error:
        raise unusable(error) from None
    if cut:
        hint = "The next daemon starts stopped. Check the instruments and the inventory, then reset."
        yield Check("journal", "problem", "The journal has lost its end.", hint)


def _devices(policy: LabPolicy) -> Iterator[Check]:
    for extra in sorted({extra for each in policy.devices.values() if (extra := each.type.driver.extra)}):
        if missing := missing_from(extra):
            hint = f"Install hardware-mcp again with the extra [{extra}]."
            hint += " It needs Python 3.14 or older." if "onnxruntime" in missing else ""
            yield Check("extra", "problem", f"The extra {extra} lacks {', '.join(missing)}.", hint)
    for device in policy.devices.values():
        yield from _port(device)


def missing_from(extra: str) -> list[str]:
    """The distributions that an extra of this package names and that are not installed."""
    from importlib import metadata

    # What is left out for this Python is missing too. What is for one system only is passed over.
    marker = r"(?:\(?python_(?:full_)?version < '[\d.]+'\)? and )?"
    wanted = rf"([\w.-]+)[^;]*;\s*{marker}extra == ['\"]{re.escape(extra)}['\"]"
    missing = []
    for requirement in metadata.requires("hardware-mcp") or ():
        if found := re.fullmatch(wanted, requirement):
            try:
                metadata.version(found[1])
            except metadata.PackageNotFoundError:
                missing.append(found[1])
    return missing


def _port(device: DevicePolicy) -> Iterator[Check]:
    from hardware_mcp.driver import LinkError

    if device.connection.simulated is True or device.card.status == "maintenance":
        return
    try:
        kind, _, port = (device.connection.located().endpoint() or "").partition(":")
    except LinkError as error:
        yield Check("port", "problem", str(error), "Check its cable and connection.yaml.", device=device.name)
        return
    if kind == "serial":
        if trouble := platform.serial_port_trouble(port):
            yield Check("port", "problem", *trouble, device=device.name)
        else:
            yield Check("port", "ok", f"This user may use {port}.", device=device.name)


def _daemon(call: Call, root: Path) -> Iterator[Check]:
    from hardware_mcp.kernel.devices.connection import LEFT_CLOSED

    status = status_of(root)
    if not status["running"]:
        hint = f"The first command that needs it starts it. If that fails, see {layout.daemon_log(root)}."
        yield Check("daemon", "note", "The daemon is not running.", hint)
        return
    yield Check("daemon", "ok", f"The daemon runs at {status['url']}.")
    try:
        devices = call.lab.discover()["devices"]
    except Refused as error:
        yield Check("access", "problem", error.message, error.hint)
        return
    for each in devices:
        name, state, problem = each["name"], each["state"], each.get("problem", "")
        if state == "OFFLINE" and problem in LEFT_CLOSED:
            yield Check("state", "note", problem, device=name)
        elif hint := _STATE_HINTS.get(state, ""):
            message = f"It is {state}. {problem}".strip()
            yield Check("state", "problem", message, hint.format(name=name), device=name)
