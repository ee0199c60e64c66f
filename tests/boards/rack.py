"""labgrid's real coordinator and exporter, the virtual board, and a real sshd, all on loopback.

The place `demo-place` is the virtual board. `usb-place` has flash and mux resources, whose exporter host is
that sshd; the programs that would touch USB there are stand-ins, which note how they were called. The group
`real` has a file as a disk and a port for fastboot, and for those the real programs run.
"""

import asyncio
import contextlib
import getpass
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from hardware_mcp.catalog.folders import SHIPPED
from hardware_mcp.model.clock import Clock
from hardware_mcp.sim.loading import make_simulator
from tests.support.bench import code
from tests.support.daemon import until

PLACE = "demo-place"
TYPE = SHIPPED / "Labgrid"
SSHD = Path("/usr/sbin/sshd")
needs_sshd = pytest.mark.skipif(not SSHD.exists(), reason="run tests/interop/install-boards.sh")
STAND_INS = ("dfu-util", "fastboot", "imx-usb-loader", "usbsdmux", "usbmuxctl", "dd", "flash-script")
_STAND_IN = """#!/bin/sh
case "$*" in *tcp:127.0.0.1:*|*/disk.img*) PATH=/usr/bin:/bin exec "$(basename "$0")" "$@";; esac
echo "$(basename "$0") $*" >> {folder}/calls
for each in "$@"; do case "$each" in *hwmcp-image-*) cp "${{each#if=}}" {folder}/written;; esac; done
case "$*" in *" get") cat {folder}/mode; exit;; /dev/sg*) echo "$2" > {folder}/mode;; esac
echo "Download 100%"
"""


async def done(bench, action, device=PLACE, **args):
    record = await bench.ci.invoke(device, action, args, wait_s=50)
    assert code(record) == "succeeded", record["error"]
    return record["result"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Rack:
    def __init__(self, folder):
        self.folder, self.ssh_port, self.key = folder, free_port(), folder / "key"
        self.fastboot_port, self.serial_port = free_port(), free_port()
        self.board = make_simulator(TYPE, "rack", None, Clock(100), {})
        self._loop = asyncio.new_event_loop()
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        thread.start()
        self._stack.callback(self._loop.close)
        self._stack.callback(thread.join)
        self._stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
        write_files = self.board._write_files
        self.board._write_files = lambda *where: (write_files(*where), self._add_usb_place())
        self._stack.callback(lambda: self._run(self.board.stop()))
        address = self._run(self.board.start())
        self.address, self.environment = address["coordinator"], address["environment"]
        if SSHD.exists():
            self._start_sshd()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def babble(self, text, times=1):
        self._loop.call_soon_threadsafe(self.board.babble, text, times)

    def client(self, *words):
        """`labgrid-client`, as the person desk/alice."""
        own = {"LG_COORDINATOR": self.address, "LG_HOSTNAME": "desk", "LG_USERNAME": "alice"}
        argv = [sys.executable, "-m", "labgrid.remote.client", *words]
        done = subprocess.run(argv, env=os.environ | own, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    def make_lab(self, root, address=None, **settings):
        connection = {"coordinator": address or self.address, "environment": self.environment}
        connection |= {"simulated": "external", "states": ["off", "shell"], "ssh_identity": str(self.key)}
        connection |= {"flash_script": str(self.folder / "bin/flash-script"), **settings}
        files = {
            "lab.yaml": "artifacts: {folders: [images, other]}",
            "HardwareInstance/rack/instance.md": "---\ntype: Labgrid\n---\n",
            "HardwareInstance/rack/connection.yaml": json.dumps(connection),
            "images/good.img": "HWMCP-FIRMWARE 2.0",
            "images/bad.img": "no firmware",
            "images/empty.img": "",
            "other/stray.img": "HWMCP-FIRMWARE 6.6",
        }
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")
        return root

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _add_usb_place(self):
        usb = {"host": "127.0.0.1", "busnum": 1, "devnum": 2, "path": "1-2", "vendor_id": 1, "model_id": 2}
        resources = {
            **dict.fromkeys(["NetworkDFUDevice", "RemoteAndroidUSBFastboot", "NetworkIMXUSBLoader"], usb),
            "NetworkLXAUSBMux": usb,
            "NetworkUSBSDMuxDevice": usb | {"path": "/dev/stand-in", "control_path": "/dev/sg-stand-in"},
            "NetworkUSBFlashableDevice": usb | {"devnode": "/dev/stand-in"},
        }
        fastboot = {
            "host": "127.0.0.1",
            "address": "127.0.0.1",
            "port": self.fastboot_port,
            "protocol": "tcp",
        }
        disk = usb | {"path": str(self.folder / "disk.img")}
        real = {"RemoteAndroidNetFastboot": fastboot, "NetworkUSBMassStorage": disk}
        serial = {"NetworkSerialPort": {"host": "127.0.0.1", "port": self.serial_port, "protocol": "rfc2217"}}
        login = {"address": "127.0.0.1", "port": self.ssh_port, "username": getpass.getuser()}
        exporter, places = (self.board._folder / name for name in ("exporter.yaml", "places.yaml"))
        groups = json.loads(exporter.read_text())
        groups["board"] = {"NetworkService": login} | groups["board"]
        exporter.write_text(json.dumps({"usb": resources, "real": real, "serial": serial} | groups, indent=1))
        place = {"matches": [{"exporter": "virtual", "group": "usb", "cls": "*"}], "tags": {"board": "usb"}}
        places.write_text(json.dumps(json.loads(places.read_text()) | {"usb-place": place}))

    def _start_sshd(self):
        folder = self.folder
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key], check=True)
        own = f"-F none -p {self.ssh_port} -i {self.key}"
        own += " -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null"
        scripts = {f"bin/{name}": _STAND_IN.format(folder=folder) for name in STAND_INS}
        scripts["bin/cat"] = (
            '#!/bin/sh\ncase "$1" in /sys/class/block/*) echo 8;; *) exec /bin/cat "$@";; esac\n'
        )
        # labgrid reaches an exporter by plain `ssh HOST`, which must come to this sshd and no other.
        scripts["client/ssh"] = f'#!/bin/sh\nexec /usr/bin/ssh {own} "$@"\n'
        for name, text in scripts.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        settings = {
            "ListenAddress": f"127.0.0.1:{self.ssh_port}",
            "HostKey": self.key,
            "AuthorizedKeysFile": f"{self.key}.pub",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "PidFile": "none",
            "SetEnv": f"PATH={folder}/bin:/usr/bin:/bin HOME={folder}",
        }
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        options = [f"-o{key}={value}" for key, value in settings.items()]
        with (log := folder / "sshd.log").open("w") as output:
            sshd = subprocess.Popen([SSHD, "-D", "-e", "-f", os.devnull, *options], stderr=output)
        self._stack.callback(sshd.wait)
        self._stack.callback(sshd.terminate)
        until(lambda: "listening" in log.read_text())
