import asyncio
import json
import shutil
import socket

import pytest

from hardware_mcp import catalog
from hardware_mcp.client.platform import is_alive
from hardware_mcp.daemon import wiring
from hardware_mcp.model.access import Credentials
from hardware_mcp.model.errors import Refused
from hardware_mcp.sim import RemoteSimulator, host
from hardware_mcp.sim.control import address_file

pytestmark = pytest.mark.anyio


@pytest.fixture
async def lab(tmp_path):
    root = tmp_path / "实验 lab"
    home = root / "HardwareInstance" / "xpeel-01"
    home.mkdir(parents=True)
    (home / "instance.md").write_text("---\ntype: XPeel\n---\n", encoding="utf-8")
    (home / "connection.yaml").write_text("simulated: true\nsimulator: {supply: 120}\n", encoding="utf-8")
    (root / "lab.yaml").write_text("simulation: {speed: 100}\n", encoding="utf-8")
    wiring.initialise(root)
    yield root
    await host.stop(root)


async def test_a_simulated_device_is_served_by_the_process_and_its_twin_is_not(lab):
    simulator = RemoteSimulator(lab, "XPEEL-01")
    async with wiring.open_service(lab) as service:
        caller = service.identify(Credentials("sdk", local=True, agent="peeler"))

        async def peel(action_id, device="xpeel-01"):
            request = {"device": device, "action": "peel", "action_id": action_id}
            return (await service.call(caller, "invoke", request))["status"]

        assert [await peel("first"), await peel("rehearsal", "xpeel-01@sim")] == ["succeeded"] * 2
        assert (simulator.received.count("*xpeel:41"), simulator.state["supply"]) == (1, 119)
        simulator.inject("fail", codes=[4])
        assert await peel("second") == "failed"
        with pytest.raises(Refused, match="no state named"):
            simulator.change(suply=1)
    with pytest.raises(Refused, match="not running"):
        simulator.change(supply=1)


async def test_the_process_needs_its_secret_and_ends_with_its_lab(lab):
    policy = catalog.load_applied(lab)
    device = policy.devices["xpeel-01"]
    first, second = await asyncio.gather(*(host.connection_for(policy, device) for _ in range(2)))
    assert (first.host, first.port) == ("127.0.0.1", second.port)
    address = json.loads(address_file(lab).read_bytes())
    with socket.create_connection(("127.0.0.1", address["port"]), 20) as link:
        link.sendall(b'{"secret": "wrong", "operation": "end", "params": {}}\n')
        assert link.recv(100) == b""
    assert RemoteSimulator(lab, "xpeel-01").state["peels"] == 0

    shutil.rmtree(lab, ignore_errors=True)
    async with asyncio.timeout(30):
        while is_alive(address["pid"]):
            await asyncio.sleep(0.05)
