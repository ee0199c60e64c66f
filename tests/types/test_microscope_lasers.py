"""No way to a laser is open while the enclosure is, on Micro-Manager's own demo and utility devices."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import mm_test_adapters
import pytest

from hardware_mcp.catalog.folders import SHIPPED
from hardware_mcp.driver import DeviceFault, Refused
from tests.support.bench import Bench, code
from tests.support.units import UNIT, write_lab

DEVICES = """
Device,Laser,DemoCamera,DShutter
Device,Volts,DemoCamera,D-DA
Device,Door,DemoCamera,DStateDevice
Device,Multi,Utilities,Multi Shutter
Device,Outer,Utilities,Multi Shutter
Device,Gate,Utilities,DA Shutter
Device,Unused,Utilities,DA Shutter
Property,Door,Number of positions,2
Property,Core,Initialize,1
Property,Outer,Physical Shutter 1,Multi
Property,Gate,DA Device,Volts
"""
LAMP, BEHIND = "White Light Shutter", "Multi,Physical Shutter 2,Laser"
PRESETS = {
    "direct": ["Core,Shutter,Laser"],
    "multi": [BEHIND, "Core,Shutter,Multi"],
    "nested": [BEHIND, "Core,Shutter,Outer"],
    "analogue": ["Core,Shutter,Gate"],
    "lamp": [f"Multi,Physical Shutter 2,{LAMP}", "Core,Shutter,Multi", "Laser,State,0"],
    "lamp on": ["Core,AutoShutter,0", f"Core,Shutter,{LAMP}", f"{LAMP},State,1"],
    "laser on": ["Core,AutoShutter,0", "Laser,State,1"],
    "multi on": [BEHIND, "Multi,State,1"],
    "handed on": [f"{LAMP},State,1", "Core,Shutter,Laser"],
}
SETTINGS = {
    "config": "scope.cfg",
    "adapters": mm_test_adapters.device_adapter_path(),
    "settle_ms": 1,
    "channel_group": "Light",
    "enclosure": {"device": "Door", "property": "State", "closed": "1"},
    "lasers": {"488": {"shutter": "Laser", "device": "Volts", "property": "Voltage"}},
}


@pytest.fixture
def lab(tmp_path):
    config = Path(SETTINGS["adapters"], "MMConfig_demo.cfg").read_text(encoding="utf-8")
    config = config.replace("Property,Core,Initialize,1", DEVICES)
    config += "".join(f"\nConfigGroup,Light,{name},{line}" for name in PRESETS for line in PRESETS[name])
    (tmp_path / "scope.cfg").write_text(config, encoding="utf-8")
    return tmp_path


@pytest.fixture
def scope(lab):
    """The driver in this process, where the test can ask Micro-Manager itself. The enclosure is open."""
    microscope = runpy.run_path(str(SHIPPED / "MicroManager" / "driver.py"))["Microscope"]
    setup = SimpleNamespace(settings=SETTINGS, lab=lab, connection=SimpleNamespace(simulated=False))
    scope = microscope(setup)
    scope.open()
    yield scope
    scope.close()


@pytest.mark.anyio
async def test_a_frame_is_refused_however_the_channel_reaches_the_laser(lab):
    connection = {"simulated": "external", "settings": SETTINGS}
    async with Bench(write_lab(lab, "MicroManager", connection)) as bench:
        for channel in ("direct", "multi", "nested", "analogue", "lamp"):
            assert code(await bench.agent.set(UNIT, "channel", channel)) == "succeeded"
            record = await bench.agent.invoke(UNIT, "acquire_image", wait_s=60)
            assert code(record) == ("succeeded" if channel == "lamp" else ("refused", "interlock_open"))
        assert code(await bench.agent.set(UNIT, "channel", "lamp on")) == "succeeded"
        assert await bench.agent.get(UNIT, "light_on") is True
        assert (await bench.agent("stop"))["confirmed"]
        assert await bench.agent.get(UNIT, "light_on") is False


@pytest.mark.parametrize("preset", ["laser on", "multi on", "handed on"])
def test_a_preset_lights_the_laser_only_in_a_closed_enclosure(scope, preset):
    with pytest.raises(Refused, match="enclosure"):
        scope.set_channel(None, preset)
    assert not scope.core.getShutterOpen("Laser")
    scope.core.setState("Door", 1)
    scope.set_channel(None, preset)
    assert scope.core.getShutterOpen("Laser")
    scope.halt()
    assert not scope.core.getShutterOpen("Laser")


def test_a_lamp_that_is_on_does_not_hand_its_state_on_to_the_laser(scope):
    scope.set_channel(None, "lamp on")
    scope.set_channel(None, "direct")
    assert not scope.core.getShutterOpen("Laser")


def test_an_autofocus_takes_no_frame_once_the_enclosure_has_opened(scope):
    scope.core.setState("Door", 1)
    scope.set_channel(None, "multi")
    frames, snap = [], scope.core.snap

    def snap_and_open():
        frames.append(snap())
        scope.core.setState("Door", 0)
        return frames[-1]

    scope.core.snap = snap_and_open
    scope.z.move = lambda ctx, target: target
    ctx = SimpleNamespace(bounds=lambda key: (-100, 100), progress=lambda *told: None)
    with pytest.raises(DeviceFault, match="enclosure"):
        scope.do_autofocus(ctx)
    assert len(frames) == 1
