"""Copying an artifact between sites. Its id is its hash, so it is the same everywhere."""

import asyncio
import contextlib

from hardware_mcp.client.artifacts import PIECE_BYTES
from hardware_mcp.federation.gateway.bench import Site
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.journal.artifacts import ID
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused

_ASK_S = 3.0


async def bring(directory: Directory, caller: Caller, given: str, target: Site) -> None:
    """Have it on `target`, if it is an id and any site has it."""
    if not ID.fullmatch(artifact_id := given.strip().lower()) or await _about(target, caller, artifact_id):
        return
    for sites in (directory.sites[:1], directory.sites[1:]):
        found = await asyncio.gather(*(_about(site, caller, artifact_id) for site in sites))
        for source, about in zip(sites, found, strict=True):
            if about:
                await _copy(caller, about, source, target)
                return


async def _about(site: Site, caller: Caller, artifact_id: str) -> Json | None:
    with contextlib.suppress(Refused):
        return await site.call(caller, "artifact_read", {"id": artifact_id, "length": 0}, _ASK_S)
    return None


async def _copy(caller: Caller, about: Json, source: Site, target: Site) -> None:
    params, stored = {key: about[key] for key in ("name", "size", "media_type")}, {}
    try:
        for offset in range(0, max(about["size"], 1), PIECE_BYTES):
            piece = await source.call(caller, "artifact_read", {"id": about["id"], "offset": offset})
            more = offset + PIECE_BYTES < about["size"]
            stored = await target.call(
                caller, "artifact_write", params | {"data": piece["data"], "more": more}
            )
            params["upload"] = stored.get("upload")
    except Refused as refusal:
        # Not a `Lost`: whatever became of the copy, the action that needs it has not been sent.
        message = f"{about['name']} could not be copied to {target.name}. {refusal.message}"
        raise Refused(refusal.code, message, hint=refusal.hint) from None
    if stored.get("id") != about["id"]:
        message = f"The copy of {about['name']} on {source.name} has been altered."
        raise Refused("unavailable", message, hint="Put it again.")
