"""The artifact store: files kept by the hash of their content, and what the journal knows of each."""

import asyncio
import hashlib
import json
import mimetypes
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from hardware_mcp.catalog.policy_store import flush_folder
from hardware_mcp.journal.journal import Journal
from hardware_mcp.model.actions import Artifact, StoredFile
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import state_dir
from hardware_mcp.model.record import Record

ID = re.compile("[0-9a-f]{64}")
MEDIA_TYPE = "^[a-zA-Z0-9_.+-]{1,60}/[a-zA-Z0-9_.+-]{1,100}$"
MAX_NAME_BYTES = 100
RESERVE_BYTES = 256 * 10**6
"""Room that artifacts leave on the disk, since no action starts once the journal cannot be written."""
_CHUNK_BYTES = 256 * 1024
_UNFIT = re.compile(r'[<>:"|?*]|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)


class _ArtifactFact(Record):
    media_type: str
    preview: str | None = None
    """The id of a small picture of it."""
    devices: list[str] = []
    """Those that gave it."""


class ArtifactDetails(_ArtifactFact, Artifact):
    pass


class Artifacts:
    """An artifact is the one file in `.hwmcp/artifacts/<ab>/<id>/`, under the name that it first had.

    The methods that are not async block, and run in a thread.
    """

    def __init__(self, journal: Journal, max_bytes: Callable[[], int]) -> None:
        self._journal, self._max_bytes = journal, max_bytes
        self._root = state_dir(journal.lab).absolute() / "artifacts"
        shutil.rmtree(self._root / "incoming", ignore_errors=True)

    def new_folder(self) -> Path:
        """For files that are still being written. The next start removes what is left."""
        folder = self._root / "incoming" / uuid.uuid4().hex
        with disk_errors():
            folder.mkdir(parents=True)
        return folder

    def require_room(self, size: int) -> None:
        if size > (limit := self._max_bytes()):
            raise Refused(
                "limit_exceeded",
                f"An artifact has at most {limit:,} bytes, and this one has {size:,} or more.",
                hint="Split it, or ask an operator to raise artifacts.max_mb in lab.yaml.",
            )
        if shutil.disk_usage(self._journal.lab).free < RESERVE_BYTES:
            raise Refused("unavailable", "The lab's disk is nearly full.", hint="Free some disk space.")

    def add(self, name: str, content: bytes | BinaryIO | Path) -> StoredFile:
        """A Path is moved in, and must be below a `new_folder`."""
        file = self.new_folder() / file_name(name)
        try:
            with disk_errors():
                self._fill(file, content)
                with file.open("r+b") as written:
                    digest = hashlib.file_digest(written, "sha256").hexdigest()
                    self.require_room(size := written.tell())
                    os.fsync(written.fileno())
                self._publish(file, digest)
        finally:
            shutil.rmtree(file.parent, ignore_errors=True)
        return StoredFile(id=digest, name=file.name, size=size)

    def _fill(self, file: Path, content: bytes | BinaryIO | Path) -> None:
        if isinstance(content, Path):
            content.replace(file)
        elif isinstance(content, bytes):
            self.require_room(len(content))
            file.write_bytes(content)
        else:
            self.require_room(os.fstat(content.fileno()).st_size)
            with file.open("wb") as copy:
                while chunk := content.read(_CHUNK_BYTES):
                    self.require_room(copy.tell() + len(chunk))
                    copy.write(chunk)

    def _publish(self, file: Path, digest: str) -> None:
        home = self._home(digest)
        home.parent.mkdir(exist_ok=True)
        try:
            file.parent.rename(home)
        except OSError:
            # It is there already. Storing it again mends a copy that was damaged or deleted.
            file.replace(next(home.iterdir(), home / file.name))
        # Or a power cut could put it back among the incoming files, which the next start removes.
        for folder in (home, home.parent, self._root):
            flush_folder(folder)

    def _home(self, artifact_id: str) -> Path:
        return self._root / artifact_id[:2] / artifact_id

    def path(self, artifact_id: str) -> Path:
        with suppress(OSError, StopIteration):
            if ID.fullmatch(artifact_id):
                return next(self._home(artifact_id).iterdir())
        raise Refused(
            "not_found",
            f"No artifact has the id {quoted(artifact_id)}.",
            hint="An id has 64 hex digits. Records list theirs, and `hwmcp artifact put` adds one.",
        )

    def verified(self, artifact_id: str) -> Path:
        with disk_errors(), (path := self.path(artifact_id)).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == artifact_id:
                return path
        raise Refused("unavailable", f"The artifact {artifact_id} has been altered.", hint="Put it again.")

    async def enter(
        self,
        added: StoredFile,
        agent: str,
        *,
        media_type: str | None = None,
        preview: str | None = None,
        device: str | None = None,
        action_id: str | None = None,
    ) -> Artifact:
        """Write into the journal who stored what `add` gave."""
        artifact = Artifact(**dict(added), media_type=media_type or _media_type(added.name))
        fact = self._fact(added.id) or _ArtifactFact(media_type=artifact.media_type)
        fact.preview = fact.preview or preview
        fact.devices = sorted({*fact.devices, device}) if device else fact.devices
        event = self._journal.event(EventKind.ARTIFACT_STORED, device, agent, artifact)
        event.action_id = action_id
        await self._journal.commit(event, {"artifact": {added.id: fact}}, happened=True)
        return artifact

    async def about(self, artifact_id: str) -> ArtifactDetails:
        artifact_id = artifact_id.strip().lower()
        path = await asyncio.to_thread(self.path, artifact_id)
        fact = self._fact(artifact_id) or _ArtifactFact(media_type=_media_type(path.name))
        return ArtifactDetails(id=artifact_id, name=path.name, size=path.stat().st_size, **dict(fact))

    def _fact(self, artifact_id: str) -> _ArtifactFact | None:
        query = "SELECT value FROM facts WHERE kind = 'artifact' AND key = ?"
        row = self._journal.read.db.execute(query, [artifact_id]).fetchone()
        return _ArtifactFact.model_validate(json.loads(row[0])) if row else None


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"The artifact cannot be read or stored: {error.strerror or error}."
        raise Refused("unavailable", message, hint="Check the file, and the lab's disk.") from None


def file_name(name: str) -> str:
    """The last part of `name`, as every file system takes it and no terminal minds it."""
    name = "".join(each if each.isprintable() else "_" for each in re.split(r"[/\\]", name)[-1])
    name = name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore").strip(". ")
    return _UNFIT.sub("_", name) or "file"


@cache
def _known_types() -> mimetypes.MimeTypes:
    """Python's own table, since the machine's differs from one to the next."""
    known = mimetypes.MimeTypes()
    known.add_type("text/plain", ".log")
    return known


def _media_type(name: str) -> str:
    found, compression = _known_types().guess_type(name)
    return found if found and not compression else "application/octet-stream"
