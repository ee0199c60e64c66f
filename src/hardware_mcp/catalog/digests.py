"""What of a type folder is policy, and its hash."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hardware_mcp.catalog.folders import ignored

TYPE_FILES = ("type.md", "protocol.yaml", "capabilities.yaml", "safety.yaml")
MAX_FILES = 2000
MAX_BYTES = 64 * 1024 * 1024


def encode(data: Any) -> bytes:
    """JSON, which is also YAML. The order of keys is kept, since a safe state is set in that order."""
    return json.dumps(data, indent=1).encode()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def tree_digest(files: Mapping[str, bytes]) -> str:
    return digest(encode({name: digest(files[name]) for name in sorted(files)}))


def read_tree(folder: Path) -> dict[str, bytes]:
    """Every file but references, prose and backups. Raises OSError, also past the limits."""

    def fail(error: OSError) -> None:
        raise error

    files: dict[str, bytes] = {}
    count = size = 0
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        top = Path(parent) == folder
        folders[:] = [name for name in folders if not ignored(name) and not (top and name == "references")]
        count += len(folders)
        for name in names:
            path = Path(parent, name)
            prose = top and name.lower().endswith(".md") and name not in TYPE_FILES
            if prose or ignored(name) or name.endswith(("~", ".bak")) or not path.is_file():
                continue
            count, size = count + 1, size + path.stat().st_size
            if count <= MAX_FILES and size <= MAX_BYTES:
                files[path.relative_to(folder).as_posix()] = path.read_bytes()
        if count > MAX_FILES or size > MAX_BYTES:
            raise OSError(f"outside references/, a type holds at most {MAX_FILES} files and 64 MiB")
    return files


def code_files(folder: Path) -> dict[str, bytes]:
    """What a driver or simulator may load."""
    return {name: content for name, content in read_tree(folder).items() if name not in TYPE_FILES}
