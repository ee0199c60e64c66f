"""simulation/cases.yaml: a type's standard cases."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from hardware_mcp.catalog import InvalidLab, Mistake
from hardware_mcp.catalog.validation import validate
from hardware_mcp.catalog.yaml_reader import read
from hardware_mcp.model import layout
from hardware_mcp.model.labware import Storage
from hardware_mcp.model.relations import RelationsFile
from hardware_mcp.model.schema import File, Scalar, Section

SOURCE = "simulation/cases.yaml"
MAX_CASES = 100
_VERBS = ("set", "invoke", "get", "until", "operator", "change", "fault")


class Expect(Section):
    """What must be true after a step. What is left out is not checked, except the status."""

    status: Literal["succeeded", "failed", "cancelled", "unknown", "refused"] | None = None
    """The default is `succeeded` or, if `error` is given, any other."""
    error: str | None = None
    """The error's code."""
    result: dict[str, Any] = {}
    readings: dict[str, Scalar | None] = {}
    state: str | None = None
    alarms: list[str] | None = None
    """The codes of all alarms and warnings."""
    received: list[str] = []
    """Lines that the simulator received during the step, each exactly as often as it is listed."""
    not_received: list[str] = []
    """No line received during the step starts with one of these."""
    simulator: dict[str, Any] = {}
    """The simulator's own state."""
    labware: dict[str, dict[str, Scalar | None]] = {}
    """In the world, by barcode: `slot`, `lid`, `seal`, `tips_left`, or a well's name with its volume."""
    accidents: list[str] = []
    """The kinds of all accidents in the world during the step."""


class CaseStep(Section):
    """Has exactly one of set, invoke, get, until, operator, change and fault."""

    set: str | None = None
    value: Scalar | None = None
    invoke: str | None = None
    args: dict[str, Any] = {}
    """Of the action or the fault."""
    get: list[str] | None = None
    until: str | None = None
    """Wait for a condition over the properties."""
    operator: Literal["stop", "reset"] | None = None
    change: dict[str, Any] | None = None
    """Set the simulator's state."""
    fault: str | None = None
    expect: Expect = Field(default_factory=Expect)

    @property
    def verbs(self) -> list[str]:
        return [verb for verb in _VERBS if getattr(self, verb) is not None]


class Case(Section):
    name: str
    labware: list[dict[str, Any]] = []
    """What the inventory and the world start with, as for `inventory_add`."""
    steps: list[CaseStep] = Field(min_length=1)


class CasesFile(File):
    cases: list[Case] = Field(max_length=MAX_CASES)
    storage: dict[str, Storage] = {}
    """As in lab.yaml."""
    relations: RelationsFile = Field(default_factory=RelationsFile)
    """The unit's relations.yaml."""


def load(folder: Path) -> CasesFile:
    """The cases of the type in `folder`, if it has any. Raises InvalidLab."""
    label = f"{layout.TYPES}/{folder.name}/{SOURCE}"
    if (folder / SOURCE).with_suffix(".yml").exists():
        raise InvalidLab([Mistake(label, 1, "misnamed_file", "cases.yml is not read. Name it cases.yaml.")])
    if not (folder / SOURCE).exists():
        return CasesFile(cases=[])
    mistakes: list[Mistake] = []
    node = read(folder / SOURCE, label, mistakes)
    file = validate(CasesFile, node, mistakes) if node else None
    if mistakes or file is None or node is None:
        raise InvalidLab(mistakes)
    for case_index, case in enumerate(file.cases):
        for step_index, step in enumerate(case.steps):
            if problem := _problem(step):
                mistakes.append(node.at("cases", case_index, "steps", step_index).mistake("invalid", problem))
    if mistakes:
        raise InvalidLab(mistakes)
    return file


def _problem(step: CaseStep) -> str | None:
    if len(step.verbs) != 1:
        return f"A step has exactly one of {', '.join(_VERBS)}."
    if (step.set is None) != (step.value is None):
        return "`set` and `value` go together."
    if step.args and step.invoke is None and step.fault is None:
        return "Only `invoke` and `fault` take `args`."
    return None
