"""Samples, roles and concentrations through loading, transfers and corrections."""

from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardware_mcp.model import composition
from hardware_mcp.model.concentration import parse, parse_dilution, scale_of
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.inventory import Well
from hardware_mcp.safety.fillings import Filling, corrected, mixture
from hardware_mcp.safety.liquids import MAX_IN_WASTE, discarded, poured, split


def filling(concentration=None, **keys):
    return Filling(concentration=concentration and parse(concentration), **keys)


def liquid(volume_ul=None, **keys):
    return mixture([filling(volume_ul=volume_ul, **keys)])


def pool(*wells):
    mixed = Well()
    for each in wells:
        mixed = poured(mixed, each)
    return mixed


def strengths(well):
    return {name: (each.value, each.unit) for name, each in composition.concentrations(well).items()}


BUFFER = liquid(90, substance="buffer")


@pytest.mark.parametrize("unit", ["µM", "mg/mL", "cells/mL", "%", "x", "U/mL", "% w/v", "copies/uL"])
def test_a_concentration_follows_a_serial_dilution_in_its_own_unit(unit):
    well = liquid(
        100, substance="stock", sample="S1", role="standard", concentration=f"80 {unit}", dilution=2
    )
    for _ in range(3):
        well = pool(BUFFER, split(well, Decimal(10))[0])
    assert strengths(well) == {"stock": (0.08, unit)}
    assert (well.sample, composition.role(well), composition.dilution(well)) == ("S1", "standard", 2000)


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ("1 mM", "500 uM", {"BSA": (0.75, "mM")}),
        ("2 mg/mL", "1000 ng/µl", {"BSA": (1.5, "mg/mL")}),
        ("1e6 cells/mL", "3000 cells/uL", {"BSA": (2e6, "cells/mL")}),
        ("2 mg/mL", "10 uM", {"BSA (mg/mL)": (1, "mg/mL"), "BSA (uM)": (5, "uM")}),
        ("2% v/v", "4% w/v", {"BSA (% v/v)": (1, "% v/v"), "BSA (% w/v)": (2, "% w/v")}),
        ("2 U/mL", "4 IU/mL", {"BSA (U/mL)": (1, "U/mL"), "BSA (IU/mL)": (2, "IU/mL")}),
        ("5 MIU/mL", "5000 IU/mL", {"BSA": (2.5025, "MIU/mL")}),
        ("5 mIU/mL", "1 iu/ml", {"BSA": (502.5, "mIU/mL")}),
        ("2 MU/mL", "4 kU/mL", {"BSA": (1.002, "MU/mL")}),
        ("2 MIU/ML", "4 IU/mL", {"BSA (MIU/ML)": (1, "MIU/ML"), "BSA (IU/mL)": (2, "IU/mL")}),
        ("2 TU/mL", "4 vg/mL", {"BSA (TU/mL)": (1, "TU/mL"), "BSA (vg/mL)": (2, "vg/mL")}),
        ("2 mg/mL", None, {"BSA": (None, "mg/mL")}),
    ],
)
def test_only_units_that_convert_are_added(first, second, wanted):
    mixed = pool(
        liquid(5, substance="BSA", concentration=first), liquid(5, substance="bsa", concentration=second)
    )
    assert {name.replace("bsa", "BSA"): each for name, each in strengths(mixed).items()} == wanted


def test_a_solid_gives_no_concentration_since_it_may_not_dissolve():
    assert strengths(pool(liquid(mass_mg=5, substance="caffeine"), BUFFER)) == {}


def test_a_line_has_the_concentration_of_its_own_volume_or_else_of_the_well():
    lines = [
        filling(volume_ul=10, substance="drug", solvent="DMSO", concentration="1 mM"),
        filling(substance="NaCl", concentration="150 mM"),
        filling(volume_ul=90, substance="water"),
    ]
    well = mixture(lines)
    assert strengths(well) == {"drug": (0.1, "mM"), "NaCl": (150, "mM")}
    assert {each.substance: each.volume_ul for each in well.contents if each.volume_ul} == {
        "DMSO": 10,
        "water": 90,
    }


def test_none_of_a_stock_puts_nothing_into_a_well():
    control = [filling(volume_ul=0, substance="drug", concentration="1 mM"), filling(volume_ul=5)]
    assert strengths(mixture(control)) == {"drug": (0, "mM")}
    assert liquid(0, substance="water") == Well()
    assert corrected(BUFFER, filling(volume_ul=0, substance="buffer")) is None


def test_a_concentration_without_a_volume_waits_for_one_and_is_not_guessed():
    well = liquid(sample="S1", concentration="20 ng/uL", dilution=5)
    assert strengths(well) == {"S1": (20, "ng/uL")}
    assert strengths(pool(well, BUFFER)) == {"S1": (None, "ng/uL")}
    diluted = pool(corrected(well, filling(volume_ul=10)), BUFFER)
    assert (strengths(diluted), composition.dilution(diluted)) == ({"S1": (2, "ng/uL")}, 50)


@pytest.mark.parametrize(
    ("first", "second", "role"),
    [
        (("S1", "sample"), ("S2", "sample"), "sample"),
        (("S1", "sample"), ("S2", "standard"), None),
        (("HeLa", None), ("DMSO", "negative_control"), "negative_control"),
        (("Blank", "blank"), ("Std", "standard"), "standard"),
        (("Blank", "blank"), (None, None), "blank"),
        (("S1", "sample"), (None, "positive_control"), None),
        (("S1", "sample"), (None, "blank"), "sample"),
        (("S1", None), (None, "blank"), None),
        ((None, None), (None, "blank"), "blank"),
    ],
)
def test_a_mixture_has_the_role_on_which_its_samples_agree(first, second, role):
    assert composition.role(pool(*(liquid(5, sample=s, role=r) for s, r in (first, second)))) == role


def test_a_pool_keeps_the_columns_that_are_true_of_all_its_samples():
    one = liquid(5, sample="S1", columns=(("Day", "3"), ("Sex", "F"), ("Note", "cloudy")))
    other = liquid(5, sample="S2", columns=(("Day", "3"), ("Sex", "M")))
    reagent = liquid(5, substance="mix", columns=(("Kit", "K2"), ("Note", "fresh")))
    assert composition.columns(pool(one, reagent)) == {"Day": "3", "Sex": "F", "Note": "cloudy", "Kit": "K2"}
    assert composition.columns(pool(one, other, reagent)) == {"Day": "3", "Kit": "K2"}
    assert composition.dilution(pool(one, other)) is None


def test_a_pool_of_1536_lists_them_all_and_a_waste_stays_small():
    wells = [liquid(1, sample=f"S{n}", substance=f"C{n}", concentration="1536 nM") for n in range(1536)]
    drawn = split(pool(*wells), Decimal(7))[0]
    assert (drawn.samples, drawn.sample) == ([f"S{n}" for n in range(1536)], None)
    assert set(strengths(drawn).values()) == {(1, "nM")}
    waste = discarded(Well(), drawn)
    assert (len(waste.contents), waste.samples, waste.volume_ul) == (MAX_IN_WASTE, [], 7)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 100)), max_size=30))
def test_no_transfer_makes_or_loses_any_solute(transfers):
    loaded = ["3 mM", "700 uM", "2 mg/mL", "5 mM"]
    wells = [liquid(100, substance="X", sample=f"S{n}", concentration=each) for n, each in enumerate(loaded)]
    for source, target, percent in transfers:
        drawn, wells[source] = split(wells[source], wells[source].volume_ul * percent / 100)
        wells[target] = poured(wells[target], drawn)
    totals = Counter()
    for well in wells:
        for value, unit in strengths(well).values():
            totals[scale_of(unit).kind] += value * scale_of(unit).factor * float(well.volume_ul)
    assert totals == pytest.approx({"mol": 0.87, "g": 200})
    assert {name for well in wells for name in well.samples} == {"S0", "S1", "S2", "S3"}


BOOKED = {"substance": "serum", "lot": "L1", "sample": "S1", "role": "sample", "concentration": "4 mg/mL"}
SOLID = {"substance": "salt", "lot": "L5", "mass_mg": 3}


@pytest.mark.parametrize(
    ("said", "liquid_becomes", "solid_becomes"),
    [
        ({"sample": "S2"}, {"sample": "S2"}, {}),
        ({"sample": "S2", "volume_ul": 100}, {"sample": "S2"}, {}),
        ({"substance": "Serum", "lot": "L2"}, {"lot": "L2"}, {}),
        ({"substance": "serum", "lot": "L2", "volume_ul": 100}, {"lot": "L2"}, {}),
        ({"substance": "salt", "lot": "L6"}, {}, {"lot": "L6"}),
        ({"mass_mg": 4}, {}, {"mass_mg": 4}),
        ({"substance": "sugar", "mass_mg": 4}, {}, {"substance": "sugar", "mass_mg": 4}),
        ({"role": "standard"}, {"role": "standard"}, {}),
        ({"concentration": "2 uM"}, {"concentration": "2 uM"}, {}),
        ({"dilution": 10}, {"dilution": 10}, {}),
        ({"volume_ul": 50}, {"volume_ul": 50}, {"mass_mg": 1.5}),
    ],
)
def test_a_correction_changes_only_what_it_says(said, liquid_becomes, solid_becomes):
    booked = BOOKED | {"volume_ul": 100}
    after = corrected(mixture([filling(**booked), filling(**SOLID)]), filling(**said))
    wanted = mixture([filling(**booked | liquid_becomes), filling(**SOLID | solid_becomes)])
    assert composition.described(after) == composition.described(wanted)


def test_naming_a_dry_solid_keeps_it():
    after = corrected(liquid(**SOLID), filling(sample="S1", volume_ul=0))
    assert (after.sample, [(each.substance, each.mass_mg) for each in after.contents]) == (
        "S1",
        [("salt", 3)],
    )


@pytest.mark.parametrize("said", [{"volume_ul": 0}, {}, {"substance": "water", "volume_ul": 90}])
def test_no_volume_or_another_liquid_replaces_the_mixture(said):
    assert corrected(BUFFER, filling(**said)) is None


@pytest.mark.parametrize(
    ("said", "cause"),
    [({"lot": "L2"}, "whose lot"), ({"sample": "P"}, "pool of 2"), ({"substance": "c"}, "none is 'c'")],
)
def test_a_correction_that_could_mean_several_things_is_refused(said, cause):
    mixed = pool(liquid(5, substance="a", sample="S1"), liquid(5, substance="b", sample="S2"))
    with pytest.raises(Refused, match=cause):
        corrected(mixed, filling(**said))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("10x", (10, "x")),
        ("2x10^5 cells/mL", (2e5, "cells/mL")),
        ("10⁶ cells/mL", (1e6, "cells/mL")),
        ("10^6 cells/mL", (1e6, "cells/mL")),
        ("1.5 × 10⁻⁶ M", (1.5e-6, "M")),
        (".5mM", (0.5, "mM")),
        ("1E-3 M", (1e-3, "M")),
    ],
)
def test_a_concentration_is_read_as_it_is_written(text, wanted):
    assert parse(text) == wanted


@pytest.mark.parametrize(
    "text", ["10", "-1 uM", "5 mg", "5 uL", "nan uM", "1e999 M", "ten uM", "3 mg/kg", "5² uM", "2.10^6 M"]
)
def test_what_is_no_concentration_is_refused(text):
    with pytest.raises(Refused, match="concentration"):
        parse(text)


def test_a_dilution_is_a_factor_however_it_is_written():
    assert {parse_dilution(each) for each in ("10", "1:10", "1/10", "10x", "1 in 10", "10倍", "1：10")} == {
        10
    }
    thousand = ("10³", "1:10³", "1:10^3", "1:1,000", "1:1.000", "1/1 000", "1,000-fold", "1e3", "1000.0")
    assert {*map(parse_dilution, thousand)} == {1000}
    others = ("1:2,5", "1:2.5", "1:12.800", "1.000.000", "3.33333333")
    assert [*map(parse_dilution, others)] == [2.5, 2.5, 12800, 1e6, 3.33333333]


@pytest.mark.parametrize(
    ("cause", "texts"),
    [
        ("no dilution[.]", ["0.1", "2:10", "2³", "1:1,000.000", ""]),
        ("group thousands", ["1.000", "1,000", "1:3.162"]),
        ("spreadsheet", ["01:10:00", "01:10", "2027-01-10", "10-Jan", "1.430555556", "0.111111111"]),
    ],
)
def test_a_dilution_that_is_unclear_names_the_cause(cause, texts):
    for text in texts:
        with pytest.raises(Refused, match=cause):
            parse_dilution(text)


def test_a_blank_with_a_name_is_a_diluent():
    well = pool(liquid(45, sample="Blank", role="blank"), liquid(5, sample="Std", role="standard"))
    assert (well.samples, composition.dilution(well)) == (["Blank", "Std"], 10)
    assert composition.dilution(corrected(well, filling(dilution=20))) == 20


COMPOUND = {"sample": "S1", "substance": "C1", "lot": "L1", "role": "sample", "concentration": "10 mM"}


@pytest.mark.parametrize("volume_ul", [10, None])
@pytest.mark.parametrize("solvent", ["DMSO", None])
@pytest.mark.parametrize(
    "booked",
    [
        COMPOUND,
        COMPOUND | {"concentration": None},
        COMPOUND | {"substance": None},
        {"sample": "S1", "lot": "L1"},
    ],
)
@pytest.mark.parametrize(
    "said", [{"solvent": "water"}, {"lot": "L2"}, {"lot": ""}, {"role": ""}, {"concentration": "2 uM"}]
)
def test_a_corrected_solution_is_as_if_it_had_been_loaded_so(volume_ul, solvent, booked, said):
    booked = booked | {"volume_ul": volume_ul, "solvent": solvent}
    after, wanted = corrected(liquid(**booked), filling(**said)), liquid(**booked | said)
    assert composition.label(after) == composition.label(wanted)
    for shown in (lambda c: c.lot, lambda c: c.substance and (c.substance, c.volume_ul)):
        assert {*filter(None, map(shown, after.contents))} == {*filter(None, map(shown, wanted.contents))}


def test_a_solvent_is_not_guessed():
    for well, cause in (
        (BUFFER, "is a solvent or"),
        (pool(BUFFER, liquid(**COMPOUND, volume_ul=1)), "several"),
    ):
        with pytest.raises(Refused, match=cause):
            corrected(well, filling(solvent="water"))
    named = corrected(BUFFER, filling(solvent="water", substance="buffer"))
    assert named == liquid(90, solvent="water", substance="buffer")
