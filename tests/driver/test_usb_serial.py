from types import SimpleNamespace

import pytest
import serialx

from hardware_mcp.cli.commands import doctor
from hardware_mcp.driver import LinkError
from hardware_mcp.driver.address import LinkConnection
from tests.support.bench import Bench, eventually
from tests.support.labs import unit_of_type
from tests.support.units import UNIT, own_simulator, write_lab

pytestmark = pytest.mark.anyio


@pytest.fixture
def plugged(monkeypatch):
    """Port to serial number, in place of the operating system's list."""
    ports = {}
    monkeypatch.setattr(
        serialx,
        "list_serial_ports",
        lambda: [SimpleNamespace(device=port, serial_number=number) for port, number in ports.items()],
    )
    return ports


async def test_a_unit_is_found_again_on_another_port(tmp_path, plugged):
    first, second = own_simulator("Julabo", setpoint_c=30.0), own_simulator("Julabo", setpoint_c=40.0)
    old, new = [f"socket://127.0.0.1:{(await each.start())['port']}" for each in (first, second)]
    plugged.update({old: "ft12ab", "COM9": None})
    async with Bench(
        write_lab(tmp_path, "Julabo", {"usb_serial": "FT12AB", "simulated": "external"})
    ) as bench:
        assert await bench.agent.get(UNIT, "setpoint_c") == 30
        plugged.update({old: "OTHER", new: "FT12AB"})
        await first.stop()
        await eventually(lambda: second.received)
        assert await bench.agent.get(UNIT, "setpoint_c") == 40
    await second.stop()


def test_an_absent_or_shared_number_is_named(plugged, tmp_path):
    device = unit_of_type(tmp_path, "Julabo", usb_serial="A1")
    assert "No serial port has the USB serial number A1" in next(doctor._port(device)).message
    plugged.update(COM3="A1", COM4="A1")
    with pytest.raises(LinkError, match="COM3 and COM4 share"):
        device.connection.located()


def test_a_port_and_a_number_exclude_each_other():
    assert [key for key, _ in LinkConnection(port="COM3", usb_serial="A1").mistakes()] == ["usb_serial"]
