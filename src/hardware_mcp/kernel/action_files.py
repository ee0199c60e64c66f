"""An action's files: those that it is given, and those that its driver stores."""

import asyncio
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hardware_mcp.journal.artifacts import ID, MEDIA_TYPE, Artifacts, disk_errors
from hardware_mcp.model.actions import ActionRecord, StoredFile
from hardware_mcp.model.errors import DeviceFault, Refused, invalid, quoted
from hardware_mcp.model.layout import state_dir
from hardware_mcp.model.policy import Action, LabPolicy
from hardware_mcp.model.secrets import scrub

MAX_RESULT_CHARS = 16_000
MAX_LISTED = 20
_SMALL_ENTRY_CHARS, _SMALL_ENTRIES = 200, 50


def file_parameters(action: Action) -> list[str]:
    return [name for name, spec in action.parameters.items() if spec.type == "file"]


async def take(artifacts: Artifacts, policy: LabPolicy, argument: str, agent: str, action_id: str) -> str:
    """The id of a `file` argument. A path is copied into the store first."""
    if ID.fullmatch(argument.strip().lower()):
        return (await artifacts.about(argument)).id

    def copy() -> StoredFile:
        with open_allowed(policy, argument) as file:
            return artifacts.add(Path(file.name).name, file)

    return (await artifacts.enter(await asyncio.to_thread(copy), agent, action_id=action_id)).id


@contextmanager
def open_allowed(policy: LabPolicy, argument: str, *, lab_folder_too: bool = False) -> Iterator[BinaryIO]:
    """A file that a caller names by its path. It blocks."""
    with disk_errors(), _allowed(policy, argument, lab_folder_too).open("rb") as file:
        # A link may have been put in its place since it was judged.
        if not os.path.samestat(os.fstat(file.fileno()), _allowed(policy, argument, lab_folder_too).stat()):
            raise OSError("it was replaced while it was opened")
        yield file


def _allowed(policy: LabPolicy, argument: str, lab_folder_too: bool) -> Path:
    names = policy.settings.artifacts.folders
    folders = [policy.root.absolute() / os.path.expanduser(each) for each in names]  # noqa: PTH111 - never raises
    folders += [policy.root.absolute()] * lab_folder_too
    real = [Path(os.path.realpath(each)) for each in folders]
    path = Path(os.path.normpath(policy.root.absolute() / argument))
    # Judged by its spelling first: merely looking at a network path would contact that machine.
    is_inside = any(path.is_relative_to(os.path.normpath(each)) for each in (*folders, *real))
    if is_inside and "\0" not in argument:
        path = Path(os.path.realpath(path))
        private = state_dir(policy.root).name
        if any(map(path.is_relative_to, real)) and private not in map(str.casefold, path.parts):
            if os.path.isfile(path):  # noqa: PTH113 - never raises
                return path
            message = f"There is no file {quoted(argument)}."
            raise Refused("not_found", message, hint="A relative path starts at the lab's folder.")
    raise invalid(
        f"{quoted(argument)} is neither an artifact's id nor a path inside an allowed folder.",
        "Give the id that `hwmcp artifact put FILE` prints. "
        f"The folders under artifacts.folders in lab.yaml are: {', '.join(names) or 'none'}.",
    )


class ActionFiles:
    """Those of one dispatched action. What it stores is listed in `record`."""

    def __init__(self, artifacts: Artifacts, record: ActionRecord) -> None:
        self.arguments: dict[str, Path] = {}
        self._artifacts, self._record = artifacts, record
        self._folder: Path | None = None

    async def verify(self, action: Action) -> None:
        """Find each `file` argument, and refuse unless it still has the bytes that its id names."""
        for name in self._record.args.keys() & file_parameters(action):
            self.arguments[name] = await asyncio.to_thread(self._artifacts.verified, self._record.args[name])

    @property
    def folder(self) -> Path:
        try:
            self._folder = self._folder or self._artifacts.new_folder()
        except Refused as refusal:
            raise _after_dispatch(refusal) from None
        return self._folder

    async def store(
        self, name: str, content: bytes | str | Path, media_type: str | None, preview: bytes | Path | None
    ) -> str:
        record = self._record
        if media_type and not re.fullmatch(MEDIA_TYPE, media_type):
            media_type = None
        try:
            added = await asyncio.to_thread(self._add, name, content)
            small = await asyncio.to_thread(self._add, "preview", preview) if preview else None
            entry = await self._artifacts.enter(
                added,
                record.agent,
                media_type=media_type,
                preview=small.id if small else None,
                device=record.device,
                action_id=record.action_id,
            )
        except Refused as refusal:
            raise _after_dispatch(refusal) from None
        listed = record.artifacts or []
        if len(listed) < MAX_LISTED:
            record.artifacts = [*listed, entry]
        else:
            record.artifacts_more = (record.artifacts_more or 0) + 1
        return entry.id

    def _add(self, name: str, content: bytes | str | Path) -> StoredFile:
        if isinstance(content, str):
            return self._artifacts.add(name, content.encode(errors="replace"))
        if not isinstance(content, Path):
            return self._artifacts.add(name, bytes(content))
        if content.parent == self._folder and content.is_file() and not content.is_symlink():
            return self._artifacts.add(name, content)
        with disk_errors(), content.open("rb") as file:
            return self._artifacts.add(name, file)

    async def bounded(self, data: Mapping[str, object]) -> Mapping[str, object]:
        """A result as it may stand in a record. One that is too large is kept whole as an artifact."""
        if len(whole := _text(data)) <= MAX_RESULT_CHARS:
            return data
        small = [item for item in data.items() if len(_text(item)) <= _SMALL_ENTRY_CHARS][:_SMALL_ENTRIES]
        try:
            return dict(small, full_result=await self.store("result.json", scrub(whole), None, None))
        except DeviceFault as error:
            return dict(small, full_result=None, full_result_error=error.message)

    def close(self) -> None:
        if self._folder:
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, self._folder, True)


def _text(value: object) -> str:
    try:
        return json.dumps(value, default=str, skipkeys=True)
    except (ValueError, RecursionError):
        return repr(value)


def _after_dispatch(refusal: Refused) -> DeviceFault:
    """A refusal would say that nothing was sent."""
    return DeviceFault(refusal.message, hint=refusal.hint, code=refusal.code, origin="software")
