import pytest

from hardware_mcp.sim import Contents
from hardware_mcp.sim.solubility import solubility_mg_per_ml

SOLID = "isatoic anhydride"
# log10 of mol/L, from doi:10.1021/acs.jced.9b01164 by way of CombiSolu-Exp (CC BY 4.0).
MEASURED = [
    ("acetone", 25, -0.8805),
    ("acetone", 55, -0.6152),
    ("methanol", 25, -1.2967),
    ("methanol", 55, -0.8403),
]


def vial(solvent="methanol", mass_mg=150.0, temperature_c=25.0):
    return Contents({solvent: 2000.0}, {SOLID: mass_mg}, temperature_c)


def mg_per_ml(contents):
    return contents.solids_mg[SOLID] / contents.volume_ul * 1000


@pytest.mark.parametrize(("solvent", "temperature_c", "measured"), MEASURED)
def test_the_curves_pass_through_published_measurements(solvent, temperature_c, measured):
    assert solubility_mg_per_ml("Isatoic Anhydride", solvent, temperature_c) == pytest.approx(
        163.13 * 10**measured, rel=0.015
    )


def test_clear_liquid_is_saturated_at_the_vials_own_temperature_and_no_solid_is_lost():
    held = vial()
    cold = held.take_clear(50)
    held.temperature_c = 60
    hot = held.take_clear(50)
    assert [mg_per_ml(cold), mg_per_ml(hot)] == pytest.approx([8.3, 28.5], abs=0.05)
    assert sum(each.solids_mg[SOLID] for each in (held, cold, hot)) == pytest.approx(150)


def test_an_excess_runs_out():
    assert mg_per_ml(vial(mass_mg=40).take_clear(50)) == pytest.approx(8.3, abs=0.05)
    assert mg_per_ml(vial(mass_mg=40, temperature_c=60).take_clear(50)) == pytest.approx(20)


def test_the_excess_stays_when_all_liquid_is_drawn():
    held = vial()
    held.take_clear(2000)
    assert held.take_clear(50).solids_mg == held.liquids_ul == {}
    assert held.solids_mg[SOLID] == pytest.approx(150 - 2 * 8.3, abs=0.1)


def test_a_solvent_without_a_curve_dissolves_everything():
    assert mg_per_ml(vial("acetonitrile").take_clear(50)) == pytest.approx(75)
