"""Which reader a source goes to."""

import json
from pathlib import Path

from hardware_mcp import catalog, llm
from hardware_mcp.model import layout
from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.onboarding.generator import (
    address_space,
    manual_reader,
    mcp_tools,
    opcua,
    python_sdk,
    registers,
    servers,
    sila,
    xml_reader,
)
from hardware_mcp.onboarding.generator.draft import Draft, DraftSource
from hardware_mcp.onboarding.generator.manual_text import content_of, pages_of

MAX_CODE_BYTES = 2 * 10**6
"""Of Python and JSON."""
_MANUALS = (".pdf", ".html", ".htm", ".txt", ".md", ".rst", "")
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls")


def read(
    source: DraftSource, encoding: str | None, piece_chars: int, progress: manual_reader.Progress
) -> Draft:
    if len(source.parts) > 1 and not source.location.startswith("sila2://"):
        raise invalid("Only a SiLA 2 server takes several parts.", "Give --part once.")
    if source.location.startswith(servers.SCHEMES):
        return servers.read(source)
    path = Path(source.location)
    suffix, part = path.suffix.lower(), source.part
    content = content_of(path, MAX_CODE_BYTES) if suffix in (".py", ".pyi", ".json") else content_of(path)
    if suffix in _TABLES:
        draft = registers.read(path, part, encoding)
    elif suffix in (".py", ".pyi"):
        draft = python_sdk.read(content, path, part)
    elif suffix == ".json":
        draft = mcp_tools.read(_json(content, path.name), path.name)
    elif suffix == ".xml":
        draft = _xml(content, path.name, part)
    elif suffix in _MANUALS:
        pages = pages_of(content, path.name, encoding)
        draft = manual_reader.read(pages, path.name, _model(source.lab), piece_chars, progress)
        draft.keep_text(path.name, pages)
    else:
        known = ", ".join(filter(None, (*_TABLES[:3], ".xml", ".json", ".py", *_MANUALS)))
        raise invalid(f"A file that ends in {quoted(suffix)} is not read.", f"These are: {known}.")
    draft.keep(path.name, content)
    return draft


def _model(lab: Path) -> llm.LanguageModel:
    policy = catalog.load_applied(lab) if layout.tokens_file(lab).exists() else catalog.load_lab(lab)
    return llm.configured(policy.settings.model, lab)


def _json(content: bytes, name: str) -> object:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise invalid(f"{name} is no readable JSON: {error}.", "Give the answer to tools/list.") from None


def _xml(content: bytes, name: str, part: str | None) -> Draft:
    root = xml_reader.parse(content, name)
    if root.tag == "Feature":
        return sila.read([root], name, ())
    if root.tag == "UANodeSet":
        return opcua.read(*address_space.from_nodeset(root), name, part)
    raise invalid(f"{name} holds a {quoted(root.tag)}.", "Give a SiLA 2 Feature or an OPC UA UANodeSet.")
