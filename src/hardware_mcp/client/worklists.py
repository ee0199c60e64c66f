"""Sends along the worklists that a plan names, where they are files on this computer."""

import copy
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hardware_mcp.client.result_types import Artifact

KEY = "worklist"
_DEPTH = 32


def steps_with_worklist(node: object, depth: int = _DEPTH) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and "step" in node and isinstance(node.get(KEY), str | os.PathLike):
        yield node
    elif depth and isinstance(node, dict | list):
        for each in node.values() if isinstance(node, dict) else node:
            yield from steps_with_worklist(each, depth - 1)


def with_uploads(plan: object, folder: Path, put: Callable[[Path], Artifact]) -> object:
    """A copy with each file's id in place of its path. The daemon looks for what is not in `folder`."""
    plan = copy.deepcopy(plan) if any(steps_with_worklist(plan)) else plan
    for step in steps_with_worklist(plan):
        file = folder / os.fspath(step[KEY]).strip()
        is_here = os.path.isfile(file)  # noqa: PTH113 - never raises
        step[KEY] = put(_checked(file))["id"] if is_here else os.fspath(step[KEY])
    return plan


def _checked(file: Path) -> Path:
    # Imported here, so that only a plan with a worklist waits for it.
    from hardware_mcp.catalog.tables import file_content
    from hardware_mcp.catalog.worklists import require_plain_worklist

    require_plain_worklist(file_content(file), file.name)
    return file
