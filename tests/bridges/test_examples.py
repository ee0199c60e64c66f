"""What is found wrong with a how-to's example before any server is asked."""

import sys

import pytest

from hardware_mcp.catalog import check, warnings
from tests.bridges.howto import lab_from
from tests.support.bench import Bench
from tests.support.labs import edit

PROTOCOL, CAPABILITIES, CONNECTION = "protocol.yaml", "capabilities.yaml", "connection.yaml"
MISTAKES = {
    "opcua": [
        (PROTOCOL, "{node: Identification/SerialNumber}", "{}", "either `node` or `state_of`"),
        (PROTOCOL, "Cycles: args.cycles", "Cycles: 3", "leaves out cycles"),
        (PROTOCOL, "{runs: ", "{node: X, runs: ", "Give one of"),
        (PROTOCOL, "      program:", "      method: X\n      program:", "either `method` or `program`"),
        (CONNECTION, "opc.tcp", "http", "such as opc.tcp"),
        (CONNECTION, "127.0.0.1", "lab:pw@127.0.0.1", "holds a password"),
        (CONNECTION, "127.0.0.1", "lab@127.0.0.1", "must not hold a user"),
        (CONNECTION, "127.0.0.1:4840", "cycler.example:4840\nsecurity: none", "only over a secure channel"),
    ],
    "sila2": [
        (PROTOCOL, "Duration: args.time_s", "Duration: 3", "leaves out time_s"),
        (PROTOCOL, "Shaker/Shaking", "Shaking", "property"),
        (CAPABILITIES, "unit: s}", "unit: s, optional: true}", "Give time_s a default"),
        (CONNECTION, "port:", "tls: false\nca_file: ca.pem\nport:", "Without TLS"),
        (
            PROTOCOL,
            "{command: Shaker/SetSpeed, parameters: {Speed: args.value}}",
            "{when_true: {command: A/B}, when_false: {command: A/C}}",
            "Only a boolean",
        ),
    ],
    "modbus": [
        (CONNECTION, "unit: 1", "unit: 0\nframing: rtu", "every unit on the line"),
        (CONNECTION, "unit: 1", "unit: 256", "255"),
        (PROTOCOL, "address: 0, type: int16", "address: 0, type: text, length: 124", "123"),
        (PROTOCOL, "address: 12", "address: 65535", "past the last register"),
    ],
}


@pytest.mark.parametrize(
    ("page", "name", "old", "new", "words"), [(page, *each) for page in MISTAKES for each in MISTAKES[page]]
)
def test_check_finds_what_cannot_work(tmp_path, page, name, old, new, words):
    (file,) = lab_from(page, tmp_path).glob(f"*/*/{name}")
    edit(file, old, new)
    assert words in " ".join(each.message for each in check(tmp_path))


@pytest.mark.parametrize("page", [*MISTAKES, "ros2", "visa", "command", "manual"])
def test_no_example_is_left_running_by_a_stop(tmp_path, page):
    assert warnings(lab_from(page, tmp_path)) == []


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("extra", "module"), [("opcua", "asyncua"), ("sila2", "sila2"), ("modbus", "pymodbus.framer")]
)
async def test_a_missing_extra_is_named(tmp_path, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    (instance,) = lab_from(extra, tmp_path).glob("HardwareInstance/*")
    async with Bench(tmp_path) as bench:
        assert f"extra [{extra}]" in (await bench.agent("get", device=instance.name))["error"]["message"]
