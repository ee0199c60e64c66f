"""`POST /artifacts?name=NAME` and `GET /artifacts/{id}`: whole files as bodies."""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse

from hardware_mcp.api.operations.artifacts import ArtifactReadRequest, artifact_read
from hardware_mcp.api.service import Service
from hardware_mcp.client.artifacts import PIECE_BYTES
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.model.lab import HERE
from hardware_mcp.transport.http.api import status_of
from hardware_mcp.transport.http.guard import identify, respond

# An artifact may be a page with a script in it, which must not run as one of this lab's.
_INERT = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox",
    "Cache-Control": "no-store",
}


async def put(service: Service, request: Request) -> Response:
    caller = identify(service, request, "sdk")
    params: Json = {**request.query_params, "size": request.headers.get("content-length")}
    piece = bytearray()

    async def write(more: bool) -> Json:
        data = b64encode(piece).decode()
        piece.clear()
        return await service.call(caller, "artifact_write", params | {"data": data, "more": more})

    # The first piece is empty, so that a refusal comes before the body is read.
    params |= (answer := await write(more=True))
    if "upload" in answer:
        async for chunk in request.stream():
            piece += chunk
            if len(piece) >= PIECE_BYTES and "upload" not in (answer := await write(more=True)):
                break
        else:
            answer = await write(more=False)
    return respond(status_of(answer), answer)


async def get(service: Service, request: Request) -> Response:
    caller = identify(service, request, "sdk")
    about = await service.call(caller, "artifact_read", {"id": request.path_params["id"], "length": 0})
    if "error" in about:
        return respond(status_of(about), about)
    if about.get("bench", HERE) != HERE:
        return _from_bench(service, caller, about)
    file = service.kernel.artifacts.path(about["id"])
    return FileResponse(file, headers=_INERT, media_type=about["media_type"], filename=about["name"])


def _from_bench(service: Service, caller: Caller, about: Json) -> Response:
    """If the bench is lost on the way, the body ends short of its stated length."""

    async def pieces() -> AsyncIterator[bytes]:
        for offset in range(0, about["size"], PIECE_BYTES):
            piece = await service.dispatch(
                artifact_read, caller, ArtifactReadRequest(id=about["id"], offset=offset)
            )
            yield b64decode(piece.data)

    headers = {
        "Content-Length": str(about["size"]),
        "Content-Disposition": f"attachment; filename*=utf-8''{quote(about['name'])}",
    }
    return StreamingResponse(pieces(), headers=_INERT | headers, media_type=about["media_type"])
