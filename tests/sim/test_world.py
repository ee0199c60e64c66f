import asyncio
import math

import pytest

from hardware_mcp.sim import Clock, Contents, World


class HandClock(Clock):
    now_s = 0.0

    def monotonic(self):
        return self.now_s


@pytest.fixture
def world():
    world = World(HandClock())
    mixture = [
        {"well": "a01", "substance": "dye", "volume_ul": 25},
        {"well": "A1", "volume_ul": 75, "mass_mg": 8},
    ]
    world.put("P1", "plate_96", slot="hotel/1", wells=mixture)
    world.put("P2", "plate_96", slot="hotel/2", seal="standard")
    return world


def accidents(world):
    return [each.kind for each in world.accidents]


def test_a_draw_takes_its_share_of_everything(world):
    drawn = world.draw("HOTEL/1", "A1", 40, "robot")
    assert (drawn.liquids_ul, drawn.solids_mg) == ({"dye": 10, "unknown": 30}, {"unknown": 3.2})
    assert (world.at("hotel/1").well("A1").volume_ul, accidents(world)) == (60, [])


def test_a_plate_set_down_on_another_falls(world):
    world.move(world.labware["P1"], "hotel/2", "arm")
    assert (world.labware["P1"].slot, world.at("hotel/2").barcode) == (None, "P2")
    assert accidents(world) == ["collision"]


def test_impossible_pipetting_is_recorded_and_has_its_consequence(world):
    world.pour("hotel/2", "A1", Contents({"water": 10}), "robot")
    world.pour("hotel/3", "A1", Contents({"water": 10}), "robot")
    assert world.draw("hotel/1", "A1", 101, "robot").volume_ul == 100
    world.pour("hotel/1", "A1", Contents({"water": 400}), "robot")
    assert accidents(world) == ["closed", "no_labware", "ran_dry", "overflow"]
    assert [each.mass_g for each in world.labware.values()] == [pytest.approx(0.36), 0]


@pytest.mark.anyio
async def test_vials_lag_behind_their_block_by_their_heat_capacity_and_cool_off_it():
    world = World(clock := HandClock())
    wells = [{"well": "A1", "volume_ul": 2000}, {"well": "A2", "volume_ul": 4000}]
    rack = world.put("R", "vial_rack", slot="heater/top", wells=wells)
    heating = asyncio.create_task(world.heat("heater/top", lambda: 62.0))
    await asyncio.sleep(0)
    clock.now_s += rack.kind.time_constant_s
    half_full, full = (world.at("heater/top").well(name).temperature_c for name in ("A1", "A2"))
    assert half_full == pytest.approx(62 - 40 / math.e)
    assert 30 < full < half_full - 3

    world.move(rack, "bench/1", "arm")
    clock.now_s += 3600
    assert world.at("bench/1").well("A1").temperature_c == pytest.approx(22)
    heating.cancel()
