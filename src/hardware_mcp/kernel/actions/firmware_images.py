"""Whether an image that is to be flashed comes from a source that the caller's grant names."""

import os
from datetime import datetime
from pathlib import Path

from hardware_mcp.journal.artifacts import ID
from hardware_mcp.model.access import UPLOADS, Caller
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.safety.permission import require_image_source


def require_source(
    caller: Caller, device: DevicePolicy, lab: Path, given: str, artifact_id: str, now: datetime
) -> None:
    """`given` is a `file` argument that has been accepted, and stored as `artifact_id`."""

    def real(path: str) -> Path:
        return Path(os.path.realpath(os.path.normpath(lab.absolute() / path)))

    def is_from(source: str) -> bool:
        if ID.fullmatch(source.lower()):
            return source.lower() == artifact_id
        if source == UPLOADS or ID.fullmatch(given.strip().lower()):
            return source == UPLOADS and given.strip().lower() == artifact_id
        return real(given).is_relative_to(real(os.path.expanduser(source)))  # noqa: PTH111 - never raises

    require_image_source(caller, device, is_from, now)
