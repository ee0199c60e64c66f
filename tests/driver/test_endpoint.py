import subprocess
import sys

import pytest

from hardware_mcp.driver import LinkError
from hardware_mcp.driver.address import LinkConnection
from hardware_mcp.driver.endpoint import claim

HOLDER = """
import sys
from hardware_mcp.driver.endpoint import claim
with claim("test:one"):
    with claim("test:one"):
        pass
    print("held", flush=True)
    sys.stdin.read()
"""


def test_an_endpoint_is_held_until_its_last_claim_or_its_process_ends(tmp_path, monkeypatch):
    monkeypatch.setenv("PROGRAMDATA", str(tmp_path))
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline().strip() == b"held"
        with (
            pytest.raises(LinkError, match="Another process") as caught,
            claim("test:other"),
            claim("test:one"),
        ):
            pass
        assert (caught.value.sent, caught.value.lost) == (False, True)
        holder.kill()
    with claim("test:one"):
        pass


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"host": "LOCALHOST", "port": 4001}, {"port": "socket://127.0.0.1:4001"}),
        ({"port": "com12"}, {"port": "\\\\.\\COM12"}),
    ],
)
def test_two_spellings_of_a_port_are_one_endpoint(one, other):
    assert LinkConnection(**one).endpoint() == LinkConnection(**other).endpoint()


@pytest.mark.parametrize(
    ("keys", "wrong"),
    [
        ({"kind": "tcp", "host": "h", "port": 1, "baud": 4800, "parity": "even"}, []),
        ({"kind": "tcp", "port": 70000}, ["host", "port"]),
        ({"kind": "serial", "host": "h", "port": 4001}, ["port"]),
        ({"port": "rfc2217://me:secret@h:1"}, ["port"]),
    ],
)
def test_a_connection_names_what_it_lacks(keys, wrong):
    assert [key for key, _ in LinkConnection(**keys).mistakes()] == wrong
