"""Commands that copy a whole lab: backup and restore."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command
from hardware_mcp.client import folder
from hardware_mcp.model.errors import Json


@command("backup", argument("file", type=Path, help="the ZIP file to make"))
def backup(call: Call) -> Output:
    """Copy the whole lab into one file, also while it runs (operator)."""
    from hardware_mcp.api.auth import offline_operator
    from hardware_mcp.daemon.backup import back_up

    call.need_token()
    offline_operator(root := call.initialised_root, call.token)
    with _interruptible(call):
        return Output(back_up(root, call.args.file.absolute()), _show_backup)


def _show_backup(data: Json) -> None:
    display.say(f"{data['file']} holds the lab, with {data['rows']} rows of its journal. Keep it private.")
    for name in data["links_left_out"]:
        display.say(name, "is a link to a folder, and was left out.", style="yellow")


@command("restore", argument("file", type=Path, help="what `hwmcp backup` made"))
def restore(call: Call) -> Output:
    """Make a lab from a backup, in the new or empty folder --lab. It starts stopped."""
    from hardware_mcp.daemon import backup

    if not folder.named(call.args.lab):
        raise UsageError("restore needs --lab DIR.", hint="Name a new or empty folder.")
    root = Path(folder.find(call.args.lab, must_exist=False))
    with _interruptible(call):
        return Output(backup.restore(call.args.file, root), _show_restore)


def _show_restore(data: Json) -> None:
    display.say("The lab is in", data["lab"], "and its journal is intact.")
    if data["stopped"]:
        display.say(
            "Its devices start stopped. Check them, the inventory and the tokens, then `hwmcp reset`."
        )
    if data["is_gateway"]:
        display.say("Its benches are not stopped. Revoke again any token that was revoked since the backup.")
    for run_id in data["runs_given_up"]:
        display.say("The unfinished run", run_id, "was given up, since it may have gone on after the backup.")


@contextlib.contextmanager
def _interruptible(call: Call) -> Iterator[None]:
    """The first request to end is taken as Ctrl-C. Later ones do not disturb the clearing away."""
    call.if_interrupted = "Nothing half made was left. Run it again."
    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            raise KeyboardInterrupt

    with contextlib.ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (each for each in numbers if signal.getsignal(each) is not signal.SIG_IGN):
                handlers.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
