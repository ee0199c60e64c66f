"""Copying an artifact between benches. Its id is its hash, so it is the same everywhere."""

import asyncio
import contextlib

from hardware_mcp.api.operations import artifacts as api
from hardware_mcp.client.artifacts import PIECE_BYTES
from hardware_mcp.federation.gateway.client import BenchClient
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.link import Call
from hardware_mcp.journal.artifacts import ID
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import Artifact, StoredFile
from hardware_mcp.model.errors import Refused

_LOOKUP_S = 3.0


async def copy_to(target: BenchClient, directory: Directory, caller: Caller, value: str) -> None:
    """If the value is an artifact's id, and `target` lacks what another bench has."""
    artifact_id = value.strip().lower()
    if not ID.fullmatch(artifact_id) or await _look_up(target, caller, artifact_id):
        return
    for benches in ([directory.local], directory.benches[1:]):
        found = await asyncio.gather(*(_look_up(bench, caller, artifact_id) for bench in benches))
        for source, artifact in zip(benches, found, strict=True):
            if artifact:
                await _copy(caller, artifact, source, target)
                return


def read(caller: Caller, artifact_id: str, **part: int) -> Call[api.ArtifactReadRequest, api.ArtifactPiece]:
    """The id may be any text from a plan. The bench says what is wrong with it."""
    request = api.ArtifactReadRequest.model_construct(None, id=artifact_id, **part)
    return Call(api.artifact_read, caller, request)


async def _look_up(bench: BenchClient, caller: Caller, artifact_id: str) -> api.ArtifactPiece | None:
    with contextlib.suppress(Refused):
        return await bench.call(read(caller, artifact_id, length=0), _LOOKUP_S)
    return None


async def _copy(caller: Caller, artifact: StoredFile, source: BenchClient, target: BenchClient) -> None:
    about, upload = artifact.model_dump(include={"name", "size", "media_type"}), None
    try:
        for offset in range(0, max(artifact.size, 1), PIECE_BYTES):
            piece = await source.call(read(caller, artifact.id, offset=offset))
            more = offset + PIECE_BYTES < artifact.size
            request = api.ArtifactWriteRequest(**about, data=piece.data, more=more, upload=upload)
            stored = await target.call(Call(api.artifact_write, caller, request))
            upload = None if isinstance(stored, Artifact) else stored.upload
    except Refused as refusal:
        # Not a `Lost`: whatever became of the copy, the action that needs it has not been sent.
        message = f"{artifact.name} could not be copied to {target.name}. {refusal.message}"
        raise Refused(refusal.code, message, hint=refusal.hint) from None
    if not isinstance(stored, Artifact) or stored.id != artifact.id:
        message = f"The copy of {artifact.name} on {source.name} has been altered."
        raise Refused("unavailable", message, hint="Put it again.")
