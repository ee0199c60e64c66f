"""Stops that no daemon has recorded. Each is a file, which the lab's daemon turns into a latch."""

import contextlib
import json
import os
import zlib
from pathlib import Path

from hardware_mcp.client import addresses, platform
from hardware_mcp.client.record import parse
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Json


def leave(root: Path, stop: Json) -> bool:
    """False if it could not be stored anywhere."""
    for folder, prefix in _places(root, make=True):
        file = folder / f"{prefix}{os.urandom(6).hex()}.stop"
        with contextlib.suppress(OSError):
            platform.write_private(file, json.dumps(stop))
            return True
        with contextlib.suppress(OSError):
            file.touch()  # An empty file needs no room on the disk.
            return True
    return False


def files(root: Path) -> list[Path]:
    found: list[Path] = []
    for folder, prefix in _places(root, make=False):
        with contextlib.suppress(OSError):
            found += folder.glob(f"{prefix}*.stop")
    return found


def read(file: Path) -> Json:
    """Its `by`, `at`, `device`, `reason` and `grants`. One that says nothing is a stop of the whole lab."""
    try:
        return parse(file.read_bytes())
    except (OSError, ValueError):
        return {}


def _places(root: Path, *, make: bool) -> list[tuple[Path, str]]:
    """The second is for a lab folder that cannot be written."""
    places = [(layout.state_dir(root), "")]
    with contextlib.suppress(OSError):
        lab = f"{addresses.identity(layout.state_dir(root))}-{zlib.crc32(os.fsencode(root))}-"
        places.append((Path(platform.spare_folder(root, make=make)), lab))
    return places
