import pytest

from hardware_mcp.server.gateway.routes.table import ROUTES
from tests.server.served import dose

pytestmark = pytest.mark.anyio


async def test_every_operation_has_a_stated_route(lab):
    assert lab.service.operations.keys() - ROUTES.keys() == set()


async def test_smoke(lab):
    print(await lab.call("discover"))
    print(await lab.call("get", device="doser-02"))
    assert (await lab.call("invoke", **dose("a")))["status"] == "succeeded"
    print(await lab.call("stop"))
