"""A lab served by a real daemon process.

with Daemon(make_lab(tmp_path / "lab", {"doser-01": doser.port})) as daemon:
    code, record = daemon.run("invoke", "doser-01", "prime")
    daemon.run("reset", "--all", token=daemon.token)
"""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import time
from unittest import mock

from hardware_mcp import Lab
from hardware_mcp.cli import main
from hardware_mcp.client import local, platform
from hardware_mcp.model import layout
from tests.support.doser import Doser
from tests.support.labs import make_lab

HWMCP = [sys.executable, "-m", "hardware_mcp"]


def until(condition, timeout_s=40):
    """What `condition` gives, once that is true."""
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def hwmcp_text(*words, token=None, typed=""):
    """Runs a command in this process, with no terminal. Gives the exit code, stdout and stderr."""
    given, out, err = (io.TextIOWrapper(io.BytesIO(each), "utf-8") for each in (typed.encode(), b"", b""))
    with (
        mock.patch.dict(os.environ, {"HWMCP_TOKEN": token or "", "HWMCP_DEBUG": "1"}),
        mock.patch.multiple(sys, stdin=given, stdout=out, stderr=err),
    ):
        code = main([str(word) for word in words])
    return code, *(stream.detach().getvalue().decode() for stream in (out, err))


def hwmcp(*words, token=None):
    """The same with --json. Gives the exit code and the one object."""
    code, out, _ = hwmcp_text(*words, "--json", token=token)
    (line,) = out.splitlines()
    return code, json.loads(line)


class Daemon:
    """Initialises the lab unless that has been done. Leaving ends whichever daemon serves it by then."""

    def __init__(self, root, *, start=True):
        self.root = root
        self.token = None
        """The operator's, if this object initialised the lab."""
        self._start = start
        self._processes = []

    def __enter__(self):
        if not layout.tokens_file(self.root).exists():
            code, made = self.run("init")
            assert code == 0, made
            self.token = made["operator_token"]
        try:
            if self._start:
                self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            for stream in (process.stdin, process.stdout, process.stderr):
                with contextlib.suppress(OSError):
                    stream.close()
            process.wait()
        try:
            self.stop()
        finally:
            self.kill()

    @property
    def pid(self):
        """None while no daemon runs."""
        running = local.running(self.root)
        return running["pid"] if running and not platform.has_ended(running["pid"]) else None

    @property
    def url(self):
        return local.running(self.root)["url"]

    def start(self):
        self.connect().close()

    def stop(self):
        """SIGTERM, which also ends the lab's simulators."""
        self._end(signal.SIGTERM)

    def kill(self):
        """A crash. Simulators go on, so `start` again before leaving if the lab has any."""
        self._end(getattr(signal, "SIGKILL", signal.SIGTERM))

    def _end(self, how):
        if pid := self.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, how)
            until(lambda: platform.has_ended(pid))

    def connect(self, agent="tester", token=None):
        return Lab.connect(self.root, agent=agent, token=token)

    def run(self, *words, token=None):
        """`hwmcp WORDS --json` in this process: the exit code and the object."""
        return hwmcp(*words, "--lab", self.root, token=token)

    def text(self, *words, token=None):
        """`hwmcp WORDS` in this process: the exit code, stdout and stderr."""
        return hwmcp_text(*words, "--lab", self.root, token=token)

    def spawn(self, *words, token=None, env=None):
        """`hwmcp WORDS` as a process with binary pipes, which is killed on leaving."""
        env = {**os.environ, "HWMCP_LAB": str(self.root), "HWMCP_TOKEN": token or "", **(env or {})}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self._processes.append(subprocess.Popen([*HWMCP, *map(str, words)], env=env, **pipes))
        return self._processes[-1]


@contextlib.contextmanager
def served_dosers(root, *, start=True):
    """A daemon with `doser-01` and `doser-02`, whose instruments are its `first` and `second`."""
    with Doser() as first, Doser() as second:
        make_lab(root, {"doser-01": first.port, "doser-02": second.port})
        with Daemon(root, start=start) as daemon:
            daemon.first, daemon.second = first, second
            yield daemon


def fresh(daemon):
    """Puts a shared `served_dosers` back to rest: primed, not stopped, nothing received."""
    for doser in (daemon.first, daemon.second):
        doser.faults.clear()
        doser.hold = doser.dosing = False
        doser.primed = doser.lid_closed = True
        doser.temperature_c = 25.0

    def ready():
        daemon.run("reset", "--all", token=daemon.token)
        return {each["state"] for each in daemon.run("discover")[1]["devices"]} == {"READY"}

    until(ready)
    daemon.first.received.clear()
    daemon.second.received.clear()
    return daemon
