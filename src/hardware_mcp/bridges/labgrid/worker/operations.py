"""What the daemon can ask of a place's worker."""

import contextlib
import hashlib
import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from filelock import FileLock
from labgrid.binding import BindingState
from labgrid.driver import PDUDaemonDriver
from labgrid.util.managedfile import ManagedFile

from hardware_mcp.bridges.labgrid.worker import FLASH_LOCK
from hardware_mcp.bridges.labgrid.worker.recorder import Recorder
from hardware_mcp.bridges.labgrid.worker.target import Place, Unable, forget_state, require_state

_SSH_CONNECT_S = 10.0


class Operations:
    def __init__(self, settings: SimpleNamespace) -> None:
        self._settings, self._folder = settings, Path(settings.folder)
        self._place: Place | None = None
        self._recorder: Recorder | None = None
        self._console_wanted = True
        self._ssh: Any = None
        self._forwards: dict[int, contextlib.ExitStack] = {}
        self._staging: Path | None = None
        self._strategy_knows = True
        """Whether the board is still as its strategy left it."""

    @property
    def place(self) -> Place:
        assert self._place
        return self._place

    def open(self) -> None:
        self._place = Place(self._settings.place, self._settings.environment, self._settings.role)
        self._listen_if_there()

    def close(self) -> None:
        self._unstage()
        if self._place:
            self.close_console()
            self._close_ssh()
            self._place.target.cleanup()

    def cut_ssh(self) -> None:
        """From any thread. The connection is a process of its own, which would keep its forwards open."""
        if self._ssh and self._ssh.state is BindingState.active:
            argv = [self._ssh._ssh, *self._ssh.ssh_prefix, "-O", "exit", "board"]
            subprocess.run(argv, stdin=subprocess.DEVNULL, check=False)

    def get_power(self) -> bool | None:
        return bool(power.get()) if _can_tell(power := self._active("power")) else None

    def set_power(self, on: bool) -> bool:
        """Gives whether the switch can be asked for its state."""
        power, self._strategy_knows = self._active("power"), False
        if on:
            self._listen_if_there()
            power.on()
        else:
            # While the board can still answer, or its end would be waited for.
            self._close_ssh()
            power.off()
        return _can_tell(power)

    def get_io(self, name: str | None) -> bool:
        return bool(self._active("io", name).get())

    def set_io(self, name: str | None, value: bool) -> None:
        self._active("io", name).set(value)

    def get_sd_mux(self, name: str | None) -> str:
        if not hasattr(mux := self._active("sd_mux", name), "get_mode"):
            raise Unable("This mux cannot tell its mode.")
        return str(mux.get_mode())

    def set_sd_mux(self, name: str | None, mode: str) -> bool:
        (mux := self._active("sd_mux", name)).set_mode(mode)
        return hasattr(mux, "get_mode")

    def set_usb_mux(self, name: str | None, links: list[str]) -> None:
        self._active("usb_mux", name).set_links(links)

    def open_console(self, name: str | None = None) -> None:
        current = self._recorder.driver if self._recorder else None
        driver = current if current and name is None else self.place.driver("console", name)
        if current and current is not driver:
            self.close_console()
        self._console_wanted = True
        if driver.state is not BindingState.active:
            self.place.active("console", name or driver.name)
        self._recorder = self._recorder or Recorder(driver, self._folder / "console.log")

    def close_console(self) -> None:
        recorder, self._recorder, self._console_wanted = self._recorder, None, False
        if recorder:
            recorder.close()
            self.place.target.deactivate(recorder.driver)

    def send(self, text: str) -> None:
        if self._recorder is None:
            raise Unable("The console is not open. Invoke console_open.")
        self._recorder.driver.write(text.encode())

    def transition(self, state: str) -> None:
        strategy = self.place.driver("strategy")
        require_state(strategy, state)
        if not self._strategy_knows:
            forget_state(strategy)
        self._listen_if_there()
        if self._recorder:
            self._recorder.forget()
        self._strategy_knows = False
        try:
            strategy.transition(state)
            self._strategy_knows = True
        finally:
            self._listen_if_there()

    def ssh(self) -> list[str]:
        """The command that runs its next argument on the board, over labgrid's connection."""
        ssh = self._connect()
        where = ssh.networkservice
        login = ["-p", str(where.port), "-l", ssh._get_username(), "--", where.address]
        return [ssh._ssh, "-x", "-T", "-o", "BatchMode=yes", *ssh.ssh_prefix, *login]

    def forward(self, port: int, back_to: int | None = None) -> int:
        ssh = self._connect()
        if port in self._forwards:
            raise Unable(f"The board's port {port} is forwarded already.")
        stack = contextlib.ExitStack()
        if back_to is None:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                back_to = probe.getsockname()[1]
            stack.enter_context(ssh.forward_local_port(port, back_to))
        else:
            stack.enter_context(ssh.forward_remote_port(port, back_to))
        self._forwards[port] = stack
        return back_to

    def close_forward(self, port: int) -> None:
        if port not in self._forwards:
            raise Unable(f"The board's port {port} is not forwarded.")
        self._forwards.pop(port).close()

    def prepare_flash(self, method: str, image: str, sha256: str) -> None:
        """Make a private copy with the right hash, under a name that the exporter's shell cannot misread."""
        driver = self._active(method)
        if method == "script" and not (self._settings.flash_script or driver.script):
            raise Unable("Neither flash_script in connection.yaml nor the environment names a script.")
        self._unstage()
        self._staging = Path(tempfile.mkdtemp(prefix="hwmcp-image-"))
        suffixes = re.search(r"(\.[a-zA-Z0-9]{1,8}){0,2}$", image)
        self._image = self._staging / f"image{suffixes[0] if suffixes else ''}"
        with shutil.copyfile(image, self._image).open("rb") as copy:
            if hashlib.file_digest(copy, "sha256").hexdigest() != sha256:
                raise Unable("The image has changed since it was checked.")

    def flash(self, method: str, part: str | None) -> None:
        driver, image = self.place.driver(method), str(self._image)
        self._strategy_knows = False
        try:
            with FileLock(self._folder / FLASH_LOCK), _output_to(self._folder / "flash.log"):
                if method == "dfu":
                    driver.download(part, image)
                elif method == "fastboot":
                    driver.flash(part, image)
                elif method == "bootstrap":
                    driver.load(image)
                elif method == "usb_storage":
                    driver.write_image(image, partition=int(part) if part else None)
                else:
                    (there := ManagedFile(image, driver.device)).sync_to_resource()
                    driver.flash(self._settings.flash_script, [*driver.args, there.get_remote_path()])
        finally:
            self._unstage()

    def _active(self, job: str, name: str | None = None) -> Any:
        """Activating asks the coordinator again, which takes a tenth of a second."""
        driver = self.place.driver(job, name)
        return driver if driver.state is BindingState.active else self.place.active(job, name)

    def _listen_if_there(self) -> None:
        with contextlib.suppress(Unable):
            if self._console_wanted:
                self.open_console()

    def _connect(self) -> Any:
        ssh = self._ssh = self.place.driver("ssh")
        if ssh.state is BindingState.active and not ssh._check_keepalive():
            self._close_ssh()
        ssh.keyfile = ssh.keyfile or self._settings.ssh_identity or ""
        ssh.connection_timeout = min(ssh.connection_timeout, _SSH_CONNECT_S)
        self._ssh = self._active("ssh")
        return ssh

    def _close_ssh(self) -> None:
        while self._forwards:
            self._forwards.popitem()[1].close()
        if self._ssh and self._ssh.state is BindingState.active:
            # labgrid would wait a minute for a board that has hung.
            self._ssh._keepalive.kill()
            self._ssh._keepalive.stdout.close()
            self._ssh._keepalive.stdout = None
            self.place.target.deactivate(self._ssh)

    def _unstage(self) -> None:
        if self._staging:
            shutil.rmtree(self._staging, ignore_errors=True)


def _can_tell(power: Any) -> bool:
    return hasattr(power, "get") and not isinstance(power, PDUDaemonDriver)


@contextlib.contextmanager
def _output_to(file: Path) -> Iterator[None]:
    usual = os.dup(2)
    with file.open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    try:
        yield
    except Exception as error:
        print(f"\n{type(error).__name__}: {error}")
        raise
    finally:
        for descriptor in (1, 2):
            os.dup2(usual, descriptor)
        os.close(usual)
