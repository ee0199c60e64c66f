"""How long `hwmcp stop` takes after each kind of accident, from starting the command. Linux only.

    python benchmarks/stop_arrival.py [--rounds 3]

Each round makes a lab of two simulated dosers that heat, has the accident, and runs the real command. It
gives the time until the first doser's heater is off, and until the command has ended. Exits 1 if either is
ever over 5 s. A full disk is a limit of 0 bytes on the size of the files that the command may write.
"""

import argparse
import contextlib
import json
import os
import resource
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from hardware_mcp.model import layout
from tests.support.daemon import HWMCP, served_dosers

LIMIT_S = 5.0


def nothing(daemon):
    pass


def folder_renamed(daemon):
    daemon.root = daemon.root.rename(daemon.root.with_name("renamed"))


def folder_deleted(daemon):
    shutil.rmtree(daemon.root)


def address_damaged(daemon):
    layout.daemon_file(daemon.root).write_bytes(b"\0" * 100)


def daemon_suspended(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)


def daemon_frozen(daemon):
    """A tracer holds it, so that SIGCONT does not wake it."""
    hold = f"import ctypes, sys; print(ctypes.CDLL(None).ptrace(16, {daemon.pid}, 0, 0), flush=True); input()"
    tracer = subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    if tracer.stdout.readline().strip() != b"0":
        raise PermissionError("This user may not trace the daemon.")
    while psutil.Process(daemon.pid).status() != psutil.STATUS_TRACING_STOP:
        time.sleep(0.01)


def daemon_killed(daemon):
    daemon.kill()


def daemon_starting(daemon):
    daemon.kill()
    daemon.spawn("serve")


def killed_and_disk_full(daemon):
    daemon.kill()
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}


def killed_and_state_deleted(daemon):
    daemon.kill()
    shutil.rmtree(layout.state_dir(daemon.root))


def other_device_silent(daemon):
    daemon.second.faults["STOP"] = daemon.second.faults["HEAT"] = lambda line, carry_out: None


def killed_and_other_silent(daemon):
    daemon.kill()
    other_device_silent(daemon)


def frozen_and_other_silent(daemon):
    daemon_frozen(daemon)
    other_device_silent(daemon)


ACCIDENTS = [
    nothing,
    folder_renamed,
    folder_deleted,
    address_damaged,
    daemon_suspended,
    daemon_frozen,
    daemon_killed,
    daemon_starting,
    killed_and_disk_full,
    killed_and_state_deleted,
    other_device_silent,
    killed_and_other_silent,
    frozen_and_other_silent,
]


def end_processes_of(folder):
    """The tracer, the direct stop and the daemons of this round."""
    for process in psutil.Process().children():
        process.kill()
    for process in psutil.process_iter(["cmdline"]):
        if any(word.startswith(folder) for word in process.info["cmdline"] or ()):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def measure(accident):
    with tempfile.TemporaryDirectory() as folder, served_dosers(Path(folder) / "lab") as daemon:
        try:
            first = daemon.first
            first.heater_on = daemon.second.heater_on = True
            options = accident(daemon) or {}
            began = time.monotonic()
            command = [*HWMCP, "stop", "--json", "--lab", daemon.root]
            ran = subprocess.run(command, capture_output=True, check=False, **options)
            answered_s = time.monotonic() - began
            confirmed = {each["device"]: each["confirmed"] for each in json.loads(ran.stdout)["devices"]}
            assert confirmed == {"doser-01": True, "doser-02": "silent" not in accident.__name__}, ran.stdout
            assert not first.heater_on
            return first.times[first.received.index("HEAT 0")] - began, answered_s
        finally:
            end_processes_of(folder)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=3)
    rounds, worst_s = parser.parse_args().rounds, 0.0
    print(f"{'':26}heater off, s      answer, s\n{'':26}median  most   median  most")
    for accident in ACCIDENTS:
        columns = list(zip(*(measure(accident) for _ in range(rounds)), strict=True))
        cells = "".join(f"{statistics.median(each):6.2f}{max(each):6.2f}   " for each in columns)
        print(f"{accident.__name__.replace('_', ' '):26}{cells}", flush=True)
        worst_s = max(worst_s, *map(max, columns))
    print(f"The load average was {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores.")
    return int(worst_s > LIMIT_S)


if __name__ == "__main__":
    sys.exit(main())
