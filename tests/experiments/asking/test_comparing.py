import copy
from unittest import mock

import pytest

from hardware_mcp.assistant.comparison import compare
from hardware_mcp.assistant.prompt import Briefing
from hardware_mcp.model import units
from hardware_mcp.plans.report import Report
from tests.support.planning import invoke, plan, setting

ENGLISH = (
    "Solubility of 150 mg of isatoic anhydride in 2 mL of methanol and acetone, in duplicate, "
    "from 25 to 45 °C in steps of 10. Hold 20 min, sample 40 µL and inject 10 µL. "
    "Standards: 1 and 4 mg/mL."
)
CHINESE = "测一百五十毫克靛红酸酐在两毫升甲醇和丙酮中的溶解度，两个平行，25到45度，每隔十度，"
CHINESE += "保温二十分钟，取样40微升，进样10微升。标准溶液1、4毫克/毫升。"
SCREEN = plan(
    {"step": "prepare_vials", "solvents": ["MeOH", "丙酮"], "volume_ul": "2 mL", "replicates": 2},
    {"step": "add_compound", "compound": "isatoic anhydride", "mass_mg": "0.15 g"},
    {"step": "heat_equilibrate", "duration_min": 20},
    {"step": "sample", "volume_ul": 40},
    {"step": "inject", "volume_ul": 10, "calibration": {"standards_mg_ml": [1, "4 mg/mL"]}},
    temperatures={"from": 25, "to": 45, "step": 10},
)


def compared(request, written, units=None):
    briefing = Briefing("", ("", ""), {}, frozenset({"buffer 7"}), units or {})
    return compare(request, written, Report().result(), briefing)


def changed(steps=None, **heading):
    written = copy.deepcopy(SCREEN) | heading
    for number, keys in (steps or {}).items():
        written["operation_sequence"][number - 1] |= keys
    return written


@pytest.mark.parametrize(
    "step", [{"step": "shake", "duration_s": 5}, {"step": "set", "device": "heater", "name": "speed_rpm"}]
)
def test_every_value_of_a_sweep_is_compared(step):
    written = plan(step, sweep={"parameter": "speed_rpm", "values": [200, 900]})
    assert any("900 rpm" in each for each in compared("Shake at 200 rpm for 5 s", written).differences)


@pytest.mark.parametrize("words", [ENGLISH, CHINESE])
def test_a_faithful_plan_has_nothing_to_show(words):
    assert vars(compared(words, SCREEN)) == {"differences": [], "assumptions": [], "questions": []}


@pytest.mark.parametrize("words", [ENGLISH, CHINESE])
@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (changed({1: {"solvents": ["ethanol", "acetone"]}}), "uses ethanol, which you did not name"),
        (changed({1: {"solvents": ["acetone"]}}), "does not use it"),
        (changed({1: {"volume_ul": 2}}), "volume_ul 2 µL in step 1"),
        (changed({1: {"replicates": 1}}), "replicates 1 in step 1"),
        (changed({1: {"sealed": True}}), "chose sealed vials"),
        (changed({1: {"labware": "RACK-9"}}), "chose labware RACK-9"),
        (changed({2: {"mass_mg": 15}}), "mass_mg 15 mg"),
        (changed({3: {"duration_min": 0, "timeout_s": 1200}}), "chose timeout_s 1200 s"),
        (changed({3: {"speed_rpm": 25}}), "chose speed_rpm 25 rpm"),
        (changed({3: {"tolerance_c": 25}}), "chose tolerance_c 25 °C"),
        (changed({4: {"volume_ul": 10}, 5: {"volume_ul": 40}}), "volume_ul 10 µL in step 4"),
        (changed({5: {"require": "dose.mass_mg > 95"}}), "chose require 95"),
        (changed({5: {"calibration": {"standards_mg_ml": [1, 5]}}}), "chose standards_mg_ml 5 mg/mL"),
        (changed(temperatures=[25, 45]), "the plan has temperature_c 25 °C, 45 °C"),
        (changed(temperatures=[25, 35, 45, 55]), "chose temperature_c 55 °C"),
        (changed({3: {"temperature_c": 35}}, temperatures=[25, 45]), "You asked for “25"),
        (changed(samples=[{"solvent": "methanol"}, {"solvent": "acetone", "mass_mg": 9}]), "mass_mg 9 mg"),
        (changed(samples=[{"solvent": "methanol"}]), "does not use it"),
        (changed(operation_sequence=SCREEN["operation_sequence"][:4]), "no step inject"),
        (changed(operation_sequence=[*SCREEN["operation_sequence"], {"step": "peel"}]), "a step peel"),
        (changed(operation_sequence=[*SCREEN["operation_sequence"], SCREEN["operation_sequence"][4]]),
         "inject 2 times"),
    ],
)  # fmt: skip
def test_a_departure_from_the_request_is_shown(words, written, shown):
    assert shown in " ".join(compared(words, written).differences)


@pytest.mark.parametrize(
    "words", ["Heat P1 to about 50 degrees, for a while", "把P1加热到五十度左右，保温一会儿"]
)
def test_vague_words_become_an_assumption_or_a_question(words):
    step = {"step": "heat_equilibrate", "labware": "P1", "temperature_c": 50}
    found = compared(words, plan(step | {"duration_s": 600}))
    assert (found.differences, found.questions) == ([], [])
    assert "exactly temperature_c 50 °C" in found.assumptions[0]
    assert "duration_s 600 s" in found.assumptions[1]
    assert compared(words, plan(step)).questions[0].startswith("How long is")
    assert compared(words + "\n10 min", plan(step | {"duration_s": 600})).questions == []


def test_points_chosen_inside_a_range_are_an_assumption():
    found = compared(ENGLISH.replace(" in steps of 10", ""), SCREEN)
    assert found.differences == []
    assert "25 °C, 35 °C, 45 °C" in found.assumptions[0]


def test_a_solubility_with_no_standards_raises_a_question():
    found = compared(ENGLISH.partition("Standards")[0], changed({5: {"calibration": None}}))
    assert (found.differences, found.questions[0][:15]) == ([], "Which standards")


def test_what_was_ruled_out_or_is_only_in_stock_is_compared():
    written = plan({"step": "prepare_vials", "solvents": ["acetone"]})
    assert compared("Fill a vial with Buffer 7, not acetone", written).differences == [
        "You named “buffer 7”, but the plan does not use it.",
        "You ruled out “acetone”, but the plan uses it.",
    ]


def test_plain_steps_are_compared_in_their_declared_units():
    units = {("laser-1", "power"): "W", ("doser-01", "dispense", "amount"): "uL"}
    words = "Set laser-1 to 5 mW and dispense 0.1 mL from doser-01"
    right = plan(setting("laser-1", "power", 0.005), invoke("doser-01", "dispense", amount="100 uL"))
    assert compared(words, right, units).differences == []
    wrong = plan(setting("laser-1", "power", 5), invoke("doser-02", "dispense", amount="100 uL"))
    shown = " ".join(compared(words, wrong, units).differences)
    assert "the plan has value 5 W" in shown
    assert "chose device doser-02" in shown


def test_a_sweep_is_converted_in_proportion_to_its_points():
    written = plan({"step": "heat_equilibrate"}, temperatures={"from": 20, "to": 40, "step": 0.5})
    with mock.patch.object(units, "convert", wraps=units.convert) as convert:
        assert compared("Heat from 20 to 40 °C in steps of 0.5", written).differences == []
    assert convert.call_count < 20 * 41
