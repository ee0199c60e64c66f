"""A lab's own rules, in lab.yaml, and the names that they can read."""

from collections.abc import Iterable, Mapping
from typing import Literal

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.conditions import ANY_KIND
from hardware_mcp.model.schema import Section

STEP_TEXTS = ("operation", "device", "action")
STEP_NUMBERS = ("temperature_c", "duration_s", "volume_ul", "mass_mg", "speed_rpm")
_SAMPLE_TEXTS = ("name", "solvent", "compound", "vessel")


class Rule(Section):
    """It judges every call or step, and each sample in it, that has all the values that it reads."""

    name: str
    require: str
    """CEL over `step.<key>`, `sample.<key>` and `args.<parameter>`."""
    severity: Literal["error", "warning"] = "error"
    hint: str = ""


def scope(parameters: Iterable[Mapping[str, ValueSpec]]) -> dict[str, ValueSpec]:
    """`parameters` are those of the lab's actions. One that has several types is compared as it comes."""
    text, number = ValueSpec(type="string"), ValueSpec(type="number")
    names = {f"step.{each}": text for each in STEP_TEXTS} | {f"step.{each}": number for each in STEP_NUMBERS}
    names |= {f"sample.{each}": text for each in _SAMPLE_TEXTS}
    names |= {"sample.volume_ul": number, "sample.sealed": ValueSpec(type="boolean")}
    for each in parameters:
        for name, spec in each.items():
            if names.setdefault(f"args.{name}", spec).type != spec.type:
                names[f"args.{name}"] = ANY_KIND
    return names
