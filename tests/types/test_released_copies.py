"""A lab keeps its own copy of each type that it applied, so what released types use has to stay."""

from operator import attrgetter

import pytest

from hardware_mcp import driver, sim
from hardware_mcp.model import labware
from hardware_mcp.model.shipped_labware import shipped_kinds


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        (labware, "ROWS"),
        (driver, "LinkError OutcomeUnknown Link.identity Context.clock"),
        (sim.Clock(), "monotonic real_limit_s speed"),
        (sim.World(sim.Clock()), "labware reaches"),
        (sim.Labware("P1", shipped_kinds()["plate_96"]), "barcode open wells kind.capacity_ul"),
        (sim.Tip(200), "capacity_ul contents.add contents.take"),
        (driver.DeviceFault("It failed."), "device_codes message partial"),
    ],
)
def test_what_released_types_use_beyond_the_docs_is_still_there(owner, names):
    for name in names.split():
        assert attrgetter(name)(owner) is not None
