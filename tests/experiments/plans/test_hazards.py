import pytest

from hardware_mcp.safety import chemistry
from tests.support.planning import found, invoke, pour, setting

pytestmark = pytest.mark.anyio
METHANOL, ACETONE, WATER, BLEACH, ACID, MYSTERY = (f"A{number}" for number in range(1, 7))


def heated(solvent, temperature_c, sealed):
    prepare = {"step": "prepare_vials", "solvents": [solvent], "volume_ul": 300, "sealed": sealed}
    return prepare, {"step": "heat_equilibrate", "temperature_c": temperature_c}


@pytest.mark.parametrize(
    ("solvent", "temperature_c", "sealed", "cause"),
    [
        ("acetone", 60, False, "boils at 56 °C"),
        ("Acetone", 53, False, "boils at 56 °C"),
        ("acetone", 60, True, None),
        ("acetone", 45, False, None),
        ("acetone", 130, True, "rated for 6"),
        ("water", 90, False, None),
    ],
)
async def test_a_solvent_near_its_boiling_point_needs_a_rated_vessel(
    check, solvent, temperature_c, sealed, cause
):
    report = await check(*heated(solvent, temperature_c, sealed))
    assert found(report) == ([(2, "limit_exceeded")] if cause else [])
    assert all(cause in each["message"] for each in report["errors"])


async def test_the_advice_near_the_boiling_point_ends_the_warning(check):
    for temperature_c, hints in ((50, ["Stay at or below 46 °C"]), (46, [])):
        warnings = (await check(*heated("acetone", temperature_c, False)))["warnings"]
        assert [each["hint"].split(",")[0] for each in warnings if each["code"] == "near_boiling"] == hints


async def test_boiling_is_found_however_the_liquid_meets_the_heat(check):
    fill, place = pour(ACETONE, "P2", "A1", 100), {"step": "move_plate", "labware": "P2", "to": "heater"}
    heat = setting("heater", "setpoint_c", 60), setting("heater", "heater_on", True)
    assert found(await check(fill, place, *heat)) == [(4, "limit_exceeded")]
    assert found(await check(*heat, fill, place)) == [(4, "limit_exceeded")]


async def test_a_plate_that_was_heated_before_is_judged_by_what_it_holds_now(check):
    heat = setting("heater", "setpoint_c", 60), setting("heater", "heater_on", True)
    place = {"step": "move_plate", "labware": "P2", "to": "heater"}
    drain = pour("H12", "WASTE", "A1", 100) | {"source": "P2"}
    away, cool = place | {"to": "pipettor"}, {"step": "wait", "duration_s": 3600}
    report = await check(*heat, place, away, cool, pour(ACETONE, "P2", "H12", 100), place, drain, place)
    assert found(report) == [(7, "limit_exceeded")]


async def test_labware_is_not_heated_past_its_rating(check):
    report = await check({"step": "heat_equilibrate", "labware": "P2", "temperature_c": 80})
    assert ["rated for 70" in each["message"] for each in report["errors"]] == [True]


async def test_an_unknown_chemical_is_a_warning(check):
    report = await check(*heated("mystery buffer", 90, False))
    assert report["valid"]
    assert (2, "unknown_chemical") in found(report, "warnings")


async def test_incompatible_liquids_do_not_share_a_waste(check):
    report = await check(*(pour(each, "WASTE", "A1", 100) for each in (BLEACH, WATER, ACID, WATER)))
    assert found(report) == [(3, "precondition_failed")]
    assert "chlorine" in report["errors"][0]["message"]
    assert (await check(pour(BLEACH, "P2", "A1", 100), pour(ACID, "P2", "A2", 100)))["valid"]


async def test_a_rotor_must_be_balanced(check):
    def spun(own_ul, other_ul, **more):
        fill = pour(WATER, "OPEN", "A1", own_ul), pour(WATER, "SEALED", "A1", other_ul)
        plates = pour(WATER, "P2", ["A1", "A2", "A3"], own_ul), pour(WATER, "P1", "A1", other_ul)
        steps = fill if more.get("counterweight") == "SEALED" else plates
        return check(*steps, {"step": "centrifuge", "speed_rpm": 2000, "duration_s": "2 min", **more})

    report = await spun(100, 250, labware="P2", counterweight="P1")
    assert report["valid"]
    assert [each["args"]["destination"] for each in report["steps"][-3:-1]] == ["spinner/b1", "spinner/b3"]
    assert "by 0.8 g" in (await spun(300, 100, labware="P2", counterweight="P1"))["errors"][0]["message"]
    assert found(await spun(100, 100, labware="P2")) == [(3, "precondition_failed")]
    assert found(await spun(100, 100, labware="OPEN", counterweight="SEALED")) == [(3, "precondition_failed")]
    place = {"step": "move_plate", "labware": "P2", "to": "spinner/b2"}
    assert not (await check(place, invoke("spinner", "spin", speed_rpm=500, duration_s=5)))["valid"]


@pytest.mark.parametrize(
    ("name", "boiling_c"),
    [("丙酮", 56), ("二氯甲烷", 40), ("THF", 66), ("70% Ethanol", 78), ("1-butanol", 118), ("2 M 盐酸", 100)],
)
def test_solvents_are_known_by_their_usual_names(name, boiling_c):
    assert chemistry.identify(name).boiling_c == pytest.approx(boiling_c, abs=1)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("稀盐酸", "10%次氯酸钠溶液"),
        ("浓盐酸", "次氯酸钠水溶液"),
        ("conc. HCl", "Household bleach"),
        ("dilute sulfuric acid", "10% bleach solution"),
        ("盐酸1M", "sodium azide (aq)"),
        ("氨水溶液", "漂白剂"),
        ("双氧水溶液", "无水丙酮"),
    ],
)
def test_a_word_about_its_strength_does_not_hide_a_substance(one, other):
    assert chemistry.clash(chemistry.identify(one), chemistry.identify(other))


@pytest.mark.parametrize("name", ["Petroleum Ether", "benzine", "石油醚（30-60）"])
def test_petroleum_ether_is_not_benzene(name):
    assert chemistry.identify(name).boiling_c == 30


def test_every_listed_name_is_known_and_a_salt_has_no_boiling_point():
    unknown = [name for name in set(chemistry._ALIASES.values()) if name and not chemistry.identify(name)]
    assert unknown == ["isatoic anhydride"], "Only the demo's compound is listed just for its Chinese name."
    assert chemistry.identify("sodium chloride").boiling_c is None


@pytest.mark.parametrize(
    ("boiling_c", "at_c", "vapour_bar"), [(100, 150, 4.76), (56.1, 100, 3.72), (64.5, 25, 0.17)]
)
def test_the_pressure_is_never_below_the_tabulated_one(boiling_c, at_c, vapour_bar):
    true_bar = vapour_bar + 1.01325 * (at_c + 273.15) / 295.15
    assert true_bar <= chemistry.pressure_bar(boiling_c, at_c) < 1.3 * true_bar
