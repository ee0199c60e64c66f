"""The daemon's life: one per lab, from taking the lock to a clean end."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from hardware_mcp.client import environment
from hardware_mcp.daemon import logs
from hardware_mcp.daemon.address_file import hand_back, published
from hardware_mcp.kernel.event_loop import PriorityLoop
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Json, Refused

log = logging.getLogger(__name__)

# A client that asks whether a daemon runs may hold the lock for an instant.
_LOCK_WAIT_S = 0.3
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


def run(lab: Path, port: int | None, announce: Callable[[Json], None], *, for_client: bool = False) -> None:
    """Serve the lab until a signal or `shutdown`. With no `port`, lab.yaml decides."""
    lab = lab.resolve()
    try:
        with _locked(lab), logs.to_stderr():
            if not for_client:
                environment.remember(lab)
            with asyncio.Runner(loop_factory=PriorityLoop) as runner:
                runner.run(_serve(lab, port, announce, for_client))
    except OSError as error:
        raise Refused(
            "unavailable",
            f"The daemon cannot run: {error}.",
            hint=f"Check the free space in {layout.state_dir(lab)}, and that this user may write there.",
        ) from error


@contextlib.contextmanager
def _locked(lab: Path) -> Iterator[None]:
    if not layout.tokens_file(lab).exists():
        raise Refused("not_found", f"{lab} is not an initialised lab.", hint="Run `hwmcp init` there first.")
    try:
        held = filelock.FileLock(layout.daemon_lock(lab)).acquire(timeout=_LOCK_WAIT_S)
    except filelock.Timeout:
        raise Refused(
            "already_running",
            f"A daemon already serves {lab}.",
            hint="`hwmcp status` shows it and `hwmcp shutdown` ends it.",
            origin="software",
        ) from None
    with held:
        # What a killed daemon left would send clients, with their tokens, to a port that is no longer ours.
        layout.daemon_file(lab).unlink(missing_ok=True)
        try:
            yield
        finally:
            hand_back(lab)


async def _serve(lab: Path, port: int | None, announce: Callable[[Json], None], for_client: bool) -> None:
    # These take a second to import, which a daemon that loses the race for the lock need not spend.
    from hardware_mcp.api.service import Service
    from hardware_mcp.daemon.notifications import announcing
    from hardware_mcp.daemon.pending_stops import latching
    from hardware_mcp.daemon.wiring import open_service
    from hardware_mcp.transport.listeners import listening

    opened: asyncio.Future[Service] = asyncio.get_running_loop().create_future()
    url: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def hold_open() -> None:
        async with (
            open_service(lab, for_client=for_client) as service,
            latching(service),
            announcing(service, url),
        ):
            opened.set_result(service)
            await service.closing.wait()
            await service.kernel.secure()  # While people can still be told what stays on.

    # The service has a task of its own so that it can end first: the listeners must still be there
    # to tell callers what became of the work that it halted.
    with _signalled() as signalled:
        holder = asyncio.create_task(hold_open())
        either: list[asyncio.Future[Any]] = [holder, opened]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not opened.done():
            return holder.result()
        service = opened.result()
        signalled.add_done_callback(lambda _: service.closing.set())
        trimming = asyncio.create_task(logs.keep_short(layout.daemon_log(lab)))
        try:
            async with listening(service, port) as address, published(lab, address):
                url.set_result(address["url"])
                gc.freeze()  # Or each full collection would hold a stop up while it scans the libraries.
                log.info("Serving %s at %s.", lab, address["url"])
                announce({"running": True, "url": address["url"], "pid": os.getpid()})
                await asyncio.to_thread(hand_back, lab)
                await asyncio.wait([holder])
        finally:
            trimming.cancel()
            service.closing.set()
            await holder
    log.info("The daemon has ended.")
    return None


@contextlib.contextmanager
def _signalled() -> Iterator[asyncio.Future[None]]:
    """Done at the first signal. Later ones change nothing: making the lab safe is not to be cut short."""
    loop = asyncio.get_running_loop()
    signalled: asyncio.Future[None] = loop.create_future()

    def note() -> None:
        if not signalled.done():
            signalled.set_result(None)

    with contextlib.ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
                under_nohup = number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN
                if not under_nohup:
                    before = signal.signal(number, lambda *_: loop.call_soon_threadsafe(note))
                    handlers.callback(signal.signal, number, before)
        yield signalled
