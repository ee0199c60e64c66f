"""references/provenance.yaml: where each part of a type comes from, what is open, and what was decided."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from hardware_mcp.catalog.yaml_writer import to_text
from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.onboarding.generator.draft import Origin, Question

FILE = "references/provenance.yaml"
HALT = "e_stop.halt"
"""The halt's key among the writes."""


class Decision(BaseModel):
    answer: Any
    seen: str
    """A digest of what was agreed to. If the files no longer give it, the review asks again."""
    by: str
    at: str


class Provenance(BaseModel):
    format: Literal[1] = 1
    source: str = ""
    questions: dict[str, Question] = {}
    limits: dict[str, Origin] = {}
    writes: dict[str, Origin] = {}
    reads: dict[str, Origin] = {}
    decisions: dict[str, dict[str, Decision]] = {}

    def encode(self) -> bytes:
        return to_yaml({"format": self.format} | self.model_dump(exclude_defaults=True))


def load(folder: Path) -> Provenance:
    """A draft that was written by hand has none."""
    if not (folder / FILE).exists():
        return Provenance()
    try:
        return Provenance.model_validate(YAML(typ="safe", pure=True).load((folder / FILE).read_bytes()))
    except (YAMLError, ValidationError) as error:
        message = f"{folder / FILE} is damaged: {quoted(error, 200)}"
        raise invalid(message, "Restore it, or generate the type again.") from None


def to_yaml(data: Any) -> bytes:
    # A copy in which nothing is shared needs no aliases.
    return to_text(json.loads(json.dumps(data)), compact=True).encode()
