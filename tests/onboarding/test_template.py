"""A type as the template has it: a motor that an action starts, with a halt and no safe state."""

import pytest

from hardware_mcp.onboarding import installer
from hardware_mcp.sim import Clock
from hardware_mcp.sim.loading import make_simulator
from tests.support.bench import code
from tests.support.labs import edit
from tests.support.units import UNIT, serving

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("finished", [False, True])
async def test_a_shutdown_halts_the_motor_that_was_left_running(tmp_path, finished):
    folder = installer.new(tmp_path, "Stirrer")
    edit(folder / "type.md", "verified: draft", "verified: simulator")
    stirrer = make_simulator(folder, UNIT, None, Clock(), {"speed_rpm": 300})
    async with serving(tmp_path, "Stirrer", stirrer) as bench:
        for action in ("start", "finish")[: 1 + finished]:
            assert code(await bench.agent.invoke(UNIT, action)) == "succeeded"
        answer = await bench.operator("shutdown")
        assert (answer["made_safe"], answer["left_on"]) == ([] if finished else [UNIT], [])
    assert [line for line in stirrer.received if "?" not in line] == ["START", "STOP"]
