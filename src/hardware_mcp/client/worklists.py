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
        step[KEY] = put(file)["id"] if os.path.isfile(file) else os.fspath(step[KEY])  # noqa: PTH113 - never raises
    return plan
