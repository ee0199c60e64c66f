"""A limit also binds what a hand has set at the instrument, once we would put it into effect."""

import pytest

from tests.support.bench import code
from tests.support.units import UNIT, own_simulator, serving

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("kind", "knob", "switch", "on"),
    [
        ("LaserBench", "power_mw", "emission_on", "EMIT 1"),
        ("IkaHotplate", "setpoint_c", "heater_on", "START_1"),
    ],
)
async def test_nothing_starts_with_a_knob_turned_past_its_limit(tmp_path, kind, knob, switch, on):
    unit = own_simulator(kind, **{knob: 90.0})
    async with serving(tmp_path, kind, unit, limits={knob: {"max": 40}}) as bench:
        assert code(await bench.agent.set(UNIT, switch, True)) == ("refused", "limit_exceeded")
        if kind == "LaserBench":
            record = await bench.agent.invoke(UNIT, "run_sequence", {"sequence": "single_pulse"})
            assert code(record) == ("refused", "limit_exceeded")
        assert not [line for line in unit.received if line.startswith((on, "RUN"))]
        for name, value in ((switch, False), (knob, 40), (switch, True)):
            assert code(await bench.agent.set(UNIT, name, value)) == "succeeded"
