"""Carries files to and from the daemon, a piece at a time."""

import hashlib
import os
from base64 import b64decode, b64encode
from pathlib import Path
from typing import cast

from hardware_mcp.client.link import Link
from hardware_mcp.client.record import Record, refusal
from hardware_mcp.client.result_types import Artifact
from hardware_mcp.model.errors import quoted

PIECE_BYTES = 512 * 1024


def put(link: Link, file: Path, name: str | None, media_type: str | None) -> Artifact:
    if not file.is_file():
        raise refusal(
            "not_found", f"There is no file {quoted(str(file))}.", hint="Give the path of one file."
        )
    with file.open("rb") as opened:
        size = os.fstat(opened.fileno()).st_size
        params = {"name": name or file.name, "media_type": media_type, "size": size}
        while True:
            piece = opened.read(PIECE_BYTES)
            more = len(piece) == PIECE_BYTES
            answer = link.call("artifact_write", params | {"data": b64encode(piece).decode(), "more": more})
            if not more:
                return cast(Artifact, answer)
            params["upload"] = answer["upload"]


def get(link: Link, artifact_id: str, to: Path, overwrite: bool) -> Record:
    """The file appears only once it is whole, and its hash has been checked."""
    about = link.ask("artifact_read", id=artifact_id, length=0)
    target = to / Path(about["name"]).name if to.is_dir() else to
    if target.exists() and not overwrite:
        message = f"{quoted(str(target))} exists already."
        raise refusal("invalid_argument", message, hint="Give another path, or ask to overwrite it.")
    if not target.parent.is_dir():
        raise refusal("not_found", f"There is no folder {quoted(str(target.parent))}.", hint="Make it first.")
    partial, digest = target.with_name(f".{os.urandom(8).hex()}.part"), hashlib.sha256()
    try:
        with partial.open("xb") as file:
            while file.tell() < about["size"]:
                answer = link.ask("artifact_read", id=artifact_id, offset=file.tell())
                if not (piece := b64decode(answer["data"])):
                    break
                digest.update(piece)
                file.write(piece)
        if digest.hexdigest() != about["id"]:
            message = f"The artifact {about['id']} has been altered."
            raise refusal("unavailable", message, hint="Restore the lab's .hwmcp/artifacts from a backup.")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return Record({key: about[key] for key in ("id", "name", "size", "media_type")}, path=str(target))
