"""The prose of type.md and instance.md, which is read as it stands and is no part of the policy."""

from pathlib import Path

from hardware_mcp.catalog.yaml_reader import FRONTMATTER, MAX_BYTES


def body(file: Path) -> str:
    """The Markdown after the frontmatter, or "" if the file is missing."""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_BYTES)
    except OSError:
        return ""
    match = FRONTMATTER.match(text)
    return text[match.end() if match else 0 :].strip()
