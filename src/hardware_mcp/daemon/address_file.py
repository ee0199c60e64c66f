"""Lets the lab's clients find the daemon, whatever becomes of the folder and whoever started it."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import AsyncIterator
from itertools import chain
from pathlib import Path

from hardware_mcp.client import addresses, platform
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Json

_RENEW_S = 60.0


@contextlib.asynccontextmanager
async def published(lab: Path, address: Json) -> AsyncIterator[None]:
    about = {"pid": os.getpid(), "lab": addresses.path_text(lab), "folder": addresses.identity(lab)}
    text, files = json.dumps(about | address), {layout.daemon_file(lab)}

    def write_spare() -> None:
        with contextlib.suppress(OSError):
            folder = Path(platform.spare_folder(lab, make=True))
            for file in folder.glob(f"*.{layout.DAEMON}"):
                with contextlib.suppress(ValueError):
                    if not platform.is_alive(int(file.name.partition(".")[0])):
                        file.unlink(missing_ok=True)
            files.add(spare := folder / f"{os.getpid()}.{layout.DAEMON}")
            platform.write_private(spare, text)

    async def renew() -> None:
        """The system clears old temporary files away."""
        while True:
            await asyncio.sleep(_RENEW_S)
            await asyncio.to_thread(write_spare)

    platform.write_private(layout.daemon_file(lab), text)
    write_spare()
    renewing = asyncio.create_task(renew())
    try:
        yield
    finally:
        renewing.cancel()
        for file in files:
            # Windows refuses while a client reads it. Clients cope with a stale file, as after a crash.
            with contextlib.suppress(OSError):
                file.unlink()


def hand_back(lab: Path) -> None:
    """What root's daemon has made belongs to the lab's owner, whose own daemon could not start otherwise."""
    if sys.platform != "win32" and os.geteuid() == 0:
        with contextlib.suppress(OSError):
            state, owner = layout.state_dir(lab), layout.state_dir(lab).stat()
            logs = list(lab.glob(f"{layout.INSTANCES}/*/log"))
            made = chain(logs, *(each.rglob("*") for each in (state, *logs) if not each.is_symlink()))
            for path in made if owner.st_uid else ():
                with contextlib.suppress(OSError):
                    if path.lstat().st_uid == 0:
                        os.lchown(path, owner.st_uid, owner.st_gid)
