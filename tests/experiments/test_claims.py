import numpy as np
import pytest

from hardware_mcp.analysis.claims import conclude
from hardware_mcp.analysis.curves import fit_curve, next_points
from hardware_mcp.analysis.findings import Axis
from hardware_mcp.assays.solubility.calibration import Quantification

X = Axis(name="temperature", unit="°C", chinese="温度")
Y = Axis(name="solubility", unit="mg/mL", chinese="溶解度")
TARGETS = [t for t in range(25, 61, 5) for _ in range(2)]


def sweep(truth, seed=0, noise=0.01, short=0.0, targets=TARGETS):
    chance = np.random.default_rng(seed)
    actual = [t - short + chance.normal(0, 0.1) for t in targets]
    return [(t, truth(t) * (1 + chance.normal(0, noise)), None) for t in actual]


def growth(t):
    return 8 * np.exp(0.036 * (t - 25))


def corner(t):
    return 10 + 0.1 * (t - 25) + max(t - 47, 0)


def shapes(series):
    return {(claim.shape, *claim.series): claim for claim in conclude(series, X, Y)}


def test_a_curve_is_recovered_from_actual_values_and_not_extrapolated():
    curve = fit_curve(sweep(growth, short=1.8))
    for t in range(25, 59):
        assert curve.at(t).value == pytest.approx(growth(t), rel=0.015)
    assert curve.at(70) is None


def test_a_trend_and_a_difference_have_numbers_and_both_sentences():
    found = shapes({"methanol": sweep(growth), "acetone": sweep(lambda t: 3 * growth(t), seed=1)})
    rise = found["rises", "methanol"]
    change = rise.numbers["change"]
    assert change.value == pytest.approx(growth(60) - 8, abs=3 * change.uncertainty + 0.1)
    assert rise.sentence["en"].startswith(
        f"methanol: solubility rises from {rise.numbers['first']} mg/mL at "
    )
    assert f"升至 {rise.where['high']:.4g} °C 时的 {rise.numbers['last']} mg/mL" in rise.sentence["zh"]
    assert {("higher", "acetone", "methanol"), ("curved", "methanol")} < set(found)


def test_curves_that_cross_are_each_higher_at_one_end():
    found = shapes({"a": sweep(growth), "b": sweep(lambda t: 15, seed=1)})
    assert (found["higher", "a", "b"].where["at"], found["higher", "b", "a"].where["at"]) == pytest.approx(
        (60, 25), abs=0.3
    )


def test_a_corner_and_a_maximum_are_located():
    assert shapes({"a": sweep(corner)})["corner", "a"].where["at"] == pytest.approx(47, abs=1)
    (top,) = shapes({"a": sweep(lambda t: 90 - (t - 40) ** 2 / 10)}).values()
    assert (top.shape, top.where["at"]) == ("maximum", pytest.approx(40, abs=1))


def test_noise_gives_no_claim_and_a_straight_line_no_bend():
    flat = [{name: sweep(lambda t: 10, 2 * s + i, 0.1) for i, name in enumerate("ab")} for s in range(40)]
    assert sum(bool(shapes(each)) for each in flat) <= 1
    straight = [set(shapes({"a": sweep(lambda t: t - 10, seed)})) for seed in range(40)]
    assert sum(each != {("rises", "a")} for each in straight) <= 1


def test_a_change_within_the_stated_uncertainty_is_no_claim():
    assert shapes({"a": [(t, 10 + t / 1000, 0.5) for t in TARGETS]}) == {}


def test_failed_and_flagged_readings_are_left_out():
    bad = [(65, None, None), (66, Quantification(20, 0.2, ("excess_ran_out",)).usable, 0.2)]
    assert shapes({"a": sweep(growth) + bad, "b": bad}) == shapes({"a": sweep(growth)})


@pytest.mark.parametrize("count", range(7))
def test_few_or_equal_readings_give_no_claim(count):
    for value in (0, 5):
        readings = [(t, value, None) for t in range(count)]
        assert shapes({"a": readings, "b": readings}) == {}


def test_groups_are_compared_where_nothing_was_swept():
    def group(*values):
        return [(0, value, None) for value in values]

    (claim,) = conclude({"a": group(5, 5.1, 4.9), "b": group(9, 9.1, 8.9)}, X, Y)
    assert claim.sentence["en"].startswith("b has a higher solubility (9.000 ± 0.058 mg/mL) than a")


def test_the_next_round_closes_in_on_a_corner_unless_vetoed():
    curve = fit_curve(sweep(corner))
    (first,) = next_points([curve], 1, 0.5)
    assert (first.x, first.reason) == (47.5, "bend")
    assert all(40 < each.x < 55 for each in next_points([curve], 4, 0.5))
    allowed = next_points([curve], 3, 0.5, feasible=lambda x: x < 45)
    assert [each.x < 45 for each in allowed] == [True] * 3
    assert next_points([curve], 3, 0.5, feasible=lambda x: False) == next_points([curve], 3, 5) == []


def test_the_next_round_fills_a_gap():
    curve = fit_curve(sweep(lambda t: t, targets=[25, 25, 30, 30, 35, 55, 60, 60]))
    assert [(each.x, each.reason) for each in next_points([curve], 1, 1)] == [(45, "uncertain")]
