"""Every shipped type says what is safe, and a stop brings the instrument there."""

import pytest
import yaml

from hardware_mcp.catalog.folders import SHIPPED
from tests.support.bench import code
from tests.support.units import UNIT, own_simulator, serving

pytestmark = pytest.mark.anyio
TYPES = sorted(each.parent.name for each in SHIPPED.glob("*/type.md"))
HARMLESS = {("Keysight34465A", "autorange"), ("HeaterShaker", "latch_closed")}
HEATING = {"setpoint_c": 37, "heater_on": True, "speed_rpm": 400, "mixing_on": True}


def declared(kind, file):
    return yaml.safe_load((SHIPPED / kind / file).read_text(encoding="utf-8"))


@pytest.mark.parametrize("kind", TYPES)
def test_a_shipped_type_has_decided_on_each_of_its_switches(kind):
    switches = {
        name
        for name, each in declared(kind, "capabilities.yaml").get("properties", {}).items()
        if (each["access"], each["type"]) == ("get_set", "boolean") and (kind, name) not in HARMLESS
    }
    assert declared(kind, "safety.yaml")["e_stop"]["safe_state"] == dict.fromkeys(switches, False)


@pytest.mark.parametrize(
    ("kind", "on"),
    [("HeaterShaker", HEATING), ("IkaHotplate", HEATING), ("Julabo", {"circulating": True})],
)
async def test_a_stop_confirms_the_safe_state_and_moves_nothing_else(tmp_path, kind, on):
    sim = own_simulator(kind, speed=1000)
    async with serving(tmp_path, kind, sim) as bench:
        for name, value in on.items():
            assert code(await bench.agent.set(UNIT, name, value)) == "succeeded"
        assert (await bench.agent("stop", device=UNIT))["confirmed"]
        for name in declared(kind, "safety.yaml")["e_stop"]["safe_state"]:
            assert await bench.agent.get(UNIT, name) is False
        # Homing would shake the plate again, and an open latch would let it go.
        assert not {"G28", "M242"} & set(sim.received)
