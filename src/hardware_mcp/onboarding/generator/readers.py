"""Which reader a source goes to."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hardware_mcp.llm import LanguageModel
from hardware_mcp.model.errors import Json, quoted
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
from hardware_mcp.onboarding.generator.draft import Draft, unusable
from hardware_mcp.onboarding.generator.manual_text import content_of, pages_of

MAX_CODE_BYTES = 2 * 10**6
"""Of Python and JSON."""
_MANUALS = (".pdf", ".html", ".htm", ".txt", ".md", ".rst", "")
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls")


@dataclass(frozen=True)
class Options:
    lab: Path
    model: Callable[[], LanguageModel]
    """Only a manual needs one."""
    parts: Sequence[str] = ()
    connection: Json = field(default_factory=dict)
    encoding: str | None = None
    piece_chars: int = manual_reader.PIECE_CHARS
    progress: manual_reader.Progress = lambda fraction, message: None


def read(source: str, options: Options) -> Draft:
    if len(options.parts) > 1 and not source.startswith("sila2://"):
        raise unusable("Only a SiLA 2 server takes several parts.", "Give --part once.")
    if source.startswith(servers.SCHEMES):
        return servers.read(servers.Server(source, options.lab, options.connection, options.parts))
    path = Path(source)
    suffix, part = path.suffix.lower(), next(iter(options.parts), None)
    content = content_of(path, MAX_CODE_BYTES) if suffix in (".py", ".pyi", ".json") else content_of(path)
    if suffix in _TABLES:
        draft = registers.read(path, part, options.encoding)
    elif suffix in (".py", ".pyi"):
        draft = python_sdk.read(content, path, part)
    elif suffix == ".json":
        draft = mcp_tools.read(_json(content, path.name), path.name)
    elif suffix == ".xml":
        draft = _xml(content, path.name, part)
    elif suffix in _MANUALS:
        pages = pages_of(content, path.name, options.encoding)
        draft = manual_reader.read(pages, path.name, options.model(), options.piece_chars, options.progress)
        keep_text(draft, path.name, pages)
    else:
        known = ", ".join(filter(None, (*_TABLES[:3], ".xml", ".json", ".py", *_MANUALS)))
        raise unusable(f"A file that ends in {quoted(suffix)} is not read.", f"These are: {known}.")
    keep(draft, path.name, content)
    return draft


def keep(draft: Draft, name: str, content: bytes) -> None:
    """The source goes into references/, under a name that every system takes."""
    draft.files["references/source-" + re.sub(r"[^\w.-]", "_", name)[-80:]] = content


def keep_text(draft: Draft, name: str, pages: Sequence[str]) -> None:
    """`search` reads PDF and plain text."""
    if name.lower().endswith((".html", ".htm")):
        keep(draft, f"{name}.txt", "\f".join(pages).encode(errors="replace"))


def _json(content: bytes, name: str) -> object:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise unusable(f"{name} is no readable JSON: {error}.", "Give the answer to tools/list.") from None


def _xml(content: bytes, name: str, part: str | None) -> Draft:
    root = xml_reader.parse(content, name)
    if root.tag == "Feature":
        return sila.read([root], name, ())
    if root.tag == "UANodeSet":
        return opcua.read(*address_space.from_nodeset(root), name, part)
    raise unusable(f"{name} holds a {quoted(root.tag)}.", "Give a SiLA 2 Feature or an OPC UA UANodeSet.")
