"""Real daemons that start quickly and can be killed at a chosen step. The product has no hook for that."""

import contextlib
import json
import multiprocessing
import os
import signal

from hardware_mcp.client import local
from hardware_mcp.daemon import process as daemon
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.actions.approvals import Approvals
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.devices.driver_call import DriverCall

if "forkserver" in multiprocessing.get_all_start_methods():
    _PROCESSES = multiprocessing.get_context("forkserver")
    _HEAVY = (
        "daemon.wiring",
        "transport.listeners",
        "daemon.notifications",
        "daemon.process",
        "bridges.line",
    )
    _PROCESSES.set_forkserver_preload([f"hardware_mcp.{name}" for name in _HEAVY])
else:
    _PROCESSES = multiprocessing.get_context("spawn")

# Each is a method and, for a commit, the kind of its event.
STEPS = {
    "submitting": (Pipeline, "submit", None),
    "asking": (Approvals, "request", None),
    "granting": (Journal, "commit", "approval_granted"),
    "recording": (Journal, "commit", "action_dispatched"),
    "confirming": (DriverCall, "until", None),
    "finishing": (Journal, "commit", "action_finished"),
}


def _die():
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def _wrap(when, step):
    owner, name, kind = STEPS[step]
    original = getattr(owner, name)

    async def fatal(self, *args, **options):
        chosen = kind is None or args[0].kind == kind
        if chosen and when == "before":
            _die()
        result = await original(self, *args, **options)
        if chosen:
            _die()
        return result

    setattr(owner, name, fatal)


def _serve(root, listening, dies):
    with (root / "daemon.out").open("ab") as log:
        os.dup2(log.fileno(), 2)
    if dies:
        _wrap(*dies.split())
    daemon.run(root, 0, listening.send)


@contextlib.contextmanager
def running(root, dies=None):
    """A daemon's process, which is killed on leaving. `dies` is such as "before recording"."""
    ours, theirs = _PROCESSES.Pipe()
    process = _PROCESSES.Process(target=_serve, args=(root, theirs, dies))
    process.start()
    try:
        with ours:
            theirs.close()
            assert ours.poll(120), "the daemon did not start"
            ours.recv()
        yield process
    finally:
        process.kill()
        process.join()


@contextlib.contextmanager
def calling(root, **caller):
    """`call(operation, **params)` on the local socket. It never reconnects: a dead daemon is an OSError."""
    lines = local.attach(root, {"protocol": "api", **caller})

    def call(operation, **params):
        lines.socket.sendall(json.dumps({"id": 0, "operation": operation, "params": params}).encode() + b"\n")
        return json.loads(lines.read())["result"]

    with contextlib.closing(lines):
        yield call
