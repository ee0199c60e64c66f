"""A virtual X display of the tests' own, and the old centrifuge's Tk program on it."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from hardware_mcp import types
from tests.support.daemon import until

OLD = Path(types.__file__).parent / "OldCentrifuge"


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Display:
    def __init__(self, name):
        self.name, self.environment = name, os.environ | {"DISPLAY": name}
        self.manager = None

    def xdotool(self, *words):
        """The user at that computer. It shares no code with the driver."""
        command = ["xdotool", *map(str, words)]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=60
        ).stdout

    def window(self, title):
        return until(lambda: self.xdotool("search", "--onlyvisible", "--name", f"^{title}$").split())[0]

    def move(self, title, x, y):
        self.xdotool("windowmove", "--sync", self.window(title), x, y)

    @contextmanager
    def program(self, log, title="SpinMaster 98"):
        """Gives a function for what the program has been told so far."""
        command = [sys.executable, OLD / "simulation" / "program.py", "--speed", "30", "--title", title]
        with log.open("w") as file, running(command, env=self.environment, stdout=file):
            self.window(title)
            yield lambda: log.read_text().splitlines()


@contextmanager
def open_display(*, managed):
    if not (all(map(shutil.which, ("Xvfb", "openbox", "xdotool"))) and find_spec("_tkinter")):
        pytest.skip("It needs Tk, and what tests/interop/install-screen.sh installs.")
    # Without -noreset, the server starts afresh whenever its last client leaves.
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "1280x800x24"]
    with ExitStack() as stack:
        server = stack.enter_context(running(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        display = Display(f":{int(server.stdout.readline())}")
        if managed:
            manager = ["openbox", "--sm-disable", "--startup", "xdotool set_num_desktops 7"]
            display.manager = stack.enter_context(
                running(manager, env=display.environment, stderr=subprocess.DEVNULL)
            )
            until(lambda: display.xdotool("get_num_desktops").strip() == "7")
        yield display
