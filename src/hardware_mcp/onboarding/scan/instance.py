"""Writing an instance's folder for what a scan has found."""

import itertools
from pathlib import Path
from tempfile import TemporaryDirectory

from hardware_mcp.catalog.diagnostics import InvalidLab, Mistake
from hardware_mcp.catalog.folders import subfolders
from hardware_mcp.catalog.validation import validate
from hardware_mcp.catalog.yaml_reader import from_data
from hardware_mcp.catalog.yaml_writer import to_text
from hardware_mcp.model import layout
from hardware_mcp.model.errors import invalid
from hardware_mcp.model.policy import HardwareType
from hardware_mcp.onboarding.scan.findings import ScanResult


def free_name(lab: Path, kind: HardwareType) -> str:
    taken = {name.casefold() for name in subfolders(lab / layout.INSTANCES)}
    names = (f"{kind.name.casefold()}-{number:02d}" for number in itertools.count(1))
    return next(name for name in names if name not in taken)


def write(lab: Path, finding: ScanResult, kind: HardwareType) -> str:
    """The folder arrives whole, and overwrites nothing. Gives its name."""
    name = free_name(lab, kind)
    keys = {"usb_serial": finding.usb_serial} if finding.usb_serial else finding.connection
    mistakes: list[Mistake] = []
    node = from_data(kind.files.protocol.transport | keys, "connection.yaml")
    connection = validate(kind.driver.connection, node, mistakes)
    if mistakes or connection is None:
        raise InvalidLab(mistakes)
    for _, message in connection.mistakes():
        hint = "Write its connection.yaml by hand."
        raise invalid(f"{finding.address} is not enough for a {kind.name}. {message}", hint)
    card = {"type": kind.name} | ({"serial": finding.serial} if finding.serial else {})
    (lab / layout.INSTANCES).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".instance-", dir=lab) as scratch:
        (draft := Path(scratch, name)).mkdir()
        (draft / "instance.md").write_text(f"---\n{to_text(card)}---\n", encoding="utf-8")
        (draft / "connection.yaml").write_text(to_text(keys), encoding="utf-8")
        draft.rename(lab / layout.INSTANCES / name)
    return name
