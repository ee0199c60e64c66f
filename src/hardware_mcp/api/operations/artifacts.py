"""Artifacts: looking at one, and carrying one in or out, a piece at a time."""

import asyncio
import binascii
import shutil
import time
import uuid
from base64 import b64decode, b64encode
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from hardware_mcp.api import previews
from hardware_mcp.api.arguments import Count, Flag, Label, Offset
from hardware_mcp.api.operation import READS, Request, operation
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.client.artifacts import PIECE_BYTES
from hardware_mcp.journal.artifacts import MEDIA_TYPE, ArtifactDetails, Artifacts, disk_errors
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import Artifact
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.record import Omitted, Result

UPLOAD_IDLE_S = 300
MAX_UPLOADS = 32
"""Of one caller at a time."""


class ViewRequest(Request):
    """Look at an artifact or frame: a small preview of an image, or a page of text."""

    id: Label
    offset: Offset = 0
    """In bytes: the last next_offset, or negative to count from the end."""


class ArtifactReadRequest(Request):
    """A piece of an artifact, as base64 `data`. Over HTTP, `GET /artifacts/{id}` gives it whole."""

    id: Label
    offset: Count = 0
    length: Count = Field(default=PIECE_BYTES, le=PIECE_BYTES)


class ArtifactWriteRequest(Request):
    """A piece of a new artifact. Over HTTP, `POST /artifacts?name=NAME` takes it whole."""

    name: str = Field(min_length=1, max_length=1024)
    data: str = ""
    """In base64."""
    more: Flag = False
    """Another piece follows. The answer then gives the `upload` to send with it."""
    upload: Label | None = None
    size: Count | None = None
    """Of the whole, if it is known. Any other size is refused."""
    media_type: str | None = Field(default=None, pattern=MEDIA_TYPE)


class ArtifactView(Artifact):
    """It has an `image`, a page of `text`, or a `note` on why it has neither."""

    devices: list[str]
    image: Omitted[previews.Picture] = None
    note: Omitted[str] = None


class ArtifactText(previews.TextPage, ArtifactView):
    pass


class StreamText(previews.TextPage, Result):
    """A page of what a shared device has sent, such as its console."""

    id: str
    size: int


class ArtifactPiece(Artifact):
    devices: list[str]
    data: str
    """In base64."""


class OpenUpload(Result):
    upload: str


View = ArtifactText | ArtifactView | StreamText


@dataclass
class _Upload:
    owner: str
    file: Path
    size: int = 0
    touched: float = 0.0


class _Uploads:
    def __init__(self, service: Service) -> None:
        self._artifacts = service.kernel.artifacts
        self._waiting: dict[str, _Upload] = {}

    async def write(self, caller: Caller, request: ArtifactWriteRequest) -> Artifact | OpenUpload:
        key, upload = await self._take(caller, request.upload)
        try:
            await asyncio.to_thread(self._append, upload, request)
            if request.more:
                upload.touched = time.monotonic()
                self._waiting[key] = upload
                return OpenUpload(upload=key)
            added = await asyncio.to_thread(self._artifacts.add, request.name, upload.file)
            return await self._artifacts.enter(added, caller.name, media_type=request.media_type)
        finally:
            if key not in self._waiting:
                await _discard(upload)

    async def _take(self, caller: Caller, key: str | None) -> tuple[str, _Upload]:
        """An upload is out of `_waiting` while a piece is written, so that two cannot cross."""
        if key is None:
            own = [key for key, each in self._waiting.items() if each.owner == caller.name]
            idle = [k for k, each in self._waiting.items() if time.monotonic() - each.touched > UPLOAD_IDLE_S]
            for abandoned in [self._waiting.pop(key) for key in {*idle, *own[: 1 - MAX_UPLOADS]}]:
                await _discard(abandoned)
            return uuid.uuid4().hex, _Upload(caller.name, self._artifacts.new_folder() / "upload")
        if key in self._waiting and self._waiting[key].owner == caller.name:
            return key, self._waiting.pop(key)
        raise Refused("not_found", "That upload has ended or was given up.", hint="Put the file again.")

    def _append(self, upload: _Upload, request: ArtifactWriteRequest) -> None:
        try:
            data = b64decode(request.data, validate=True)
        except (binascii.Error, ValueError):
            raise Refused("invalid_argument", "data is not base64.", hint="Put the file again.") from None
        upload.size += len(data)
        self._artifacts.require_room(max(upload.size, request.size or 0))
        if not request.more and request.size not in (None, upload.size):
            message = f"{request.size} bytes were announced, and {upload.size} came."
            raise Refused("invalid_argument", message, hint="Put the file again once it no longer changes.")
        with disk_errors(), upload.file.open("ab") as file:
            file.write(data)


async def _discard(upload: _Upload) -> None:
    await asyncio.to_thread(shutil.rmtree, upload.file.parent, ignore_errors=True)


@operation("viewer", Route.ARTIFACT, tool=READS)
async def view(service: Service, caller: Caller, request: ViewRequest) -> View:
    kernel = service.kernel
    name, _, stream = request.id.rpartition("/")
    if (device := kernel.devices.get(name)) and device.policy.shared:
        file = kernel.shared_devices.stream(kernel.device(caller, name), stream)
        return await asyncio.to_thread(_stream_page, file, request)
    about = await kernel.artifacts.about(request.id)
    return await asyncio.to_thread(_preview, kernel.artifacts, about, request.offset)


@operation("viewer", Route.ARTIFACT)
async def artifact_read(service: Service, caller: Caller, request: ArtifactReadRequest) -> ArtifactPiece:
    artifacts = service.kernel.artifacts
    return await asyncio.to_thread(_piece, artifacts, await artifacts.about(request.id), request)


@operation("agent")
async def artifact_write(
    service: Service, caller: Caller, request: ArtifactWriteRequest
) -> Artifact | OpenUpload:
    return await service.state(_Uploads).write(caller, request)


def _preview(artifacts: Artifacts, about: ArtifactDetails, offset: int) -> ArtifactView:
    file, fields = artifacts.path(about.id), about.model_dump(exclude={"preview"})
    with disk_errors():
        if image := previews.picture(artifacts.path(about.preview) if about.preview else file):
            return ArtifactView(**fields, image=image)
        if previews.is_text(file, about.media_type):
            return ArtifactText(**fields, **dict(previews.page(file, offset)))
    why = "It is neither text nor an image small enough to preview."
    return ArtifactView(**fields, note=f"{why} `hwmcp artifact get {about.id}` saves it.")


def _piece(artifacts: Artifacts, about: ArtifactDetails, request: ArtifactReadRequest) -> ArtifactPiece:
    with disk_errors(), artifacts.path(about.id).open("rb") as file:
        file.seek(min(request.offset, about.size))
        data = b64encode(file.read(request.length)).decode()
    return ArtifactPiece(**about.model_dump(exclude={"preview"}), data=data)


def _stream_page(file: Path, request: ViewRequest) -> StreamText:
    with disk_errors():
        page = previews.page(file, request.offset)
        return StreamText(id=request.id, size=file.stat().st_size, **dict(page))
