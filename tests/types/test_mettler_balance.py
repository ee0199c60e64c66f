"""The MettlerBalance type against labmcp-mettler-toledo's simulator, which was written elsewhere."""

import pytest
from labmcp_mettler_toledo.simulator import MTSICSSimulator

from tests.support.bench import code
from tests.support.units import UNIT, Foreign, serving

pytestmark = pytest.mark.anyio


async def test_a_sample_is_weighed_net_and_an_overload_is_no_weight(tmp_path):
    theirs = MTSICSSimulator(load_g=0.002)
    async with serving(tmp_path, "MettlerBalance", Foreign(theirs), serial="B123456789") as bench:
        assert code(await bench.agent.invoke(UNIT, "zero")) == "succeeded"
        theirs.load_g += 10.5
        assert (await bench.agent.invoke(UNIT, "tare"))["result"] == {"tare_g": 10.5}
        theirs.load_g += 0.0123
        assert (await bench.agent.invoke(UNIT, "weigh"))["result"] == {"weight_g": 0.0123}
        assert await bench.agent.get(UNIT, "weight_g") == pytest.approx(0.0123, abs=0.0003)
        assert await bench.agent.get(UNIT, "stable") is False
        assert code(await bench.agent.invoke(UNIT, "clear_tare")) == "succeeded"
        assert theirs.tare_g == 0
        theirs.load_g = 500
        assert await bench.agent.get(UNIT, "weight_g") is None
        assert "overloaded" in (await bench.agent.invoke(UNIT, "weigh"))["error"]["message"]


async def test_another_balance_on_the_port_is_not_used(tmp_path):
    async with serving(tmp_path, "MettlerBalance", Foreign(MTSICSSimulator()), serial="B1") as bench:
        assert code(await bench.agent.invoke(UNIT, "weigh")) == ("refused", "device_offline")
