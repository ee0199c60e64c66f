"""The demo's laser: what its standard cases cannot show."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

import hardware_mcp
from tests.support.bench import code, eventually
from tests.support.units import UNIT, own_simulator, serving

pytestmark = pytest.mark.anyio
CARD = Path(hardware_mcp.__file__).parent / "demo" / "lab" / "HardwareInstance" / "laser-01" / "instance.md"


@pytest.fixture
def laser():
    return own_simulator("LaserBench", power_mw=5.0, held=True)


@pytest.fixture
async def bench(tmp_path, laser):
    card = YAML(typ="safe").load(CARD.read_text(encoding="utf-8").split("---")[1])
    own = {key: card[key] for key in ("limits", "interlocks")}
    async with serving(tmp_path, "LaserBench", laser, speed=1, **own) as bench:
        yield bench


@pytest.mark.parametrize("guard", ["enclosure_closed", "curtain_clear"])
async def test_an_opened_guard_ends_a_sequence(bench, laser, guard):
    record = await bench.agent.invoke(UNIT, "run_sequence", {"sequence": "long_exposure"}, wait_s=0)
    await eventually(lambda: laser.emission_on)
    laser.change(**{guard: False})
    assert code(await bench.agent("wait", action_id=record["action_id"])) == ("failed", "interlock_open")
    assert (laser.emission_on, laser.sequence_state) == (False, "aborted")


async def test_the_units_limit_binds_an_operator_and_a_hand_on_the_knob(bench, laser):
    assert code(await bench.operator.set(UNIT, "power_mw", 20.1)) == ("refused", "limit_exceeded")
    assert code(await bench.agent.set(UNIT, "emission_on", True)) == "succeeded"
    laser.change(power_mw=50.0)
    await eventually(lambda: not laser.emission_on)


async def test_the_controllers_watchdog_ends_a_beam_that_the_daemon_cannot_reach(bench, laser):
    assert code(await bench.agent.set(UNIT, "emission_on", True)) == "succeeded"
    await eventually(lambda: laser.watchdog_s == 10)
    laser.inject("unplug")
    laser.change(watchdog_s=0.1)
    await eventually(lambda: not laser.emission_on)
