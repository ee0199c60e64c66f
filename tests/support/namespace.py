"""A network namespace of the test's own, for programs that broadcast."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def loopback_namespace():
    """Gives the words that run a command in a new namespace that has only loopback, or skips the test."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("A network namespace needs Linux, with unshare, nsenter and ip.")
    hold = "ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo && echo ready && exec cat"
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", hold]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"ready\n":
            pytest.skip("This user may not make a network namespace.")
        yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
