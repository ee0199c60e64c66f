"""Keeps a plan's worklists as artifacts. A check reads nothing else, so no edit changes an approved plan."""

import asyncio
from contextlib import suppress
from pathlib import PurePath

from hardware_mcp.catalog.tables import MAX_BYTES
from hardware_mcp.catalog.worklists import read_worklist, require_plain_worklist, require_small
from hardware_mcp.client.worklists import KEY, steps_with_worklist
from hardware_mcp.journal.artifacts import ID, disk_errors
from hardware_mcp.kernel.action_files import open_allowed
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, invalid, quoted
from hardware_mcp.plans import parser

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".gwl")
"""Of the files in the lab's own folder that a plan may name."""


async def with_stored_worklists(kernel: Kernel, caller: Caller, source: Json | str) -> Json | str:
    """The plan, with an id for each path. A path that cannot be stored stays, and its step says why."""
    plan = await asyncio.to_thread(lambda: KEY in str(source) and parser.data(source))
    if not (plan and caller.is_at_least("agent")):
        return source
    ids: dict[str, str] = {}
    for step in steps_with_worklist(plan):
        name = str(step[KEY]).strip()
        if name not in ids and not ID.fullmatch(name.lower()):
            with suppress(Refused):
                ids[name] = await _store(kernel, caller, name)
        step[KEY] = ids.get(name, step[KEY])
    return plan if ids else source


def stored_worklist(kernel: Kernel, name: str) -> bytes:
    """It blocks."""
    name = name.strip()
    if not ID.fullmatch(name.lower()):
        _from_path(kernel, name)
        message = f"The worklist {quoted(name)} has not been stored."
        hint = "Viewers and factors cannot give a path. Give the id that `hwmcp artifact put FILE` prints."
        raise invalid(message, hint)
    with disk_errors():
        require_small(kernel.artifacts.path(name.lower()).stat().st_size)
        return kernel.artifacts.verified(name.lower()).read_bytes()


async def _store(kernel: Kernel, caller: Caller, path: str) -> str:
    added = await asyncio.to_thread(lambda: kernel.artifacts.add(path, _from_path(kernel, path)))
    return (await kernel.artifacts.enter(added, caller.name)).id


def _from_path(kernel: Kernel, path: str) -> bytes:
    """Only a worklist is given out, since whoever names a file could then view it."""
    with suppress(Refused), open_allowed(kernel.policy, path) as file:  # The lab shares these folders.
        read_worklist(content := file.read(MAX_BYTES + 1))
        return content
    in_lab = PurePath(path).suffix.lower() in _SUFFIXES
    with open_allowed(kernel.policy, path, lab_folder_too=in_lab) as file:
        content = file.read(MAX_BYTES + 1)
    require_plain_worklist(content, path)
    return content
