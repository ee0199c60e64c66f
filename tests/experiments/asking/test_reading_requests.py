import pytest

from hardware_mcp.assistant.cues import is_question
from hardware_mcp.assistant.quantities import COUNT, quantities
from hardware_mcp.assistant.substances import substances, without_names


@pytest.mark.parametrize(
    ("text", "unit", "values"),
    [
        ("about 50 degrees for now", "degC", [50]),
        ("at 50C, 122 °F or 122 degrees Fahrenheit", "degC", [50, 50, 50]),
        ("cool to -5 °C or minus ten degrees", "degC", [-5, -10]),
        ("零下五度，冷却到-10℃", "degC", [-5, -10]),
        ("25, 30 and 35 °C", "degC", [25, 30, 35]),
        ("２５、３０和３５℃", "degC", [25, 30, 35]),
        ("25-40 °C in steps of 5", "degC", [25, 30, 35, 40]),
        ("25 °C - 35 °C, 5 degree steps", "degC", [25, 30, 35]),
        ("25℃-35℃，每5度一个点", "degC", [25, 30, 35]),
        ("between 20 and 40 °C every 10 K", "degC", [20, 30, 40]),
        ("从二十五度到四十五度，每隔十度", "degC", [25, 35, 45]),
        ("三十七点五摄氏度", "degC", [37.5]),
        ("half an hour, an hour, 1 h 30 min, twenty-five minutes", "s", [1800, 3600, 5400, 1500]),
        ("one and a half hours, a 10-minute hold", "s", [5400, 600]),
        ("半小时，一个半小时，两个小时，二十分钟后", "s", [1800, 5400, 7200, 1200]),
        ("0.2 mL, .5ml, 50 µL, 两毫升甲醇", "uL", [200, 500, 50, 2000]),
        ("一百五十毫克，0.2克，one hundred and fifty milligrams", "mg", [150, 200, 150]),
        ("1,500 rpm，三千转，600转每分钟", "rpm", [1500, 3000, 600]),
        ("三个平行，重复两次, 4 replicates, in duplicate", COUNT, [3, 2, 4, 2]),
    ],
)
def test_quantities_are_read_as_people_write_them(text, unit, values):
    assert [value for each in quantities(without_names(text)) for value in each.within(unit)] == values


@pytest.mark.parametrize(
    "text",
    ["1,4-dioxane and 2-propanol", "四氢呋喃和二氯甲烷", "one 96-well plate P12 on doser-01", "测一下第二个"],
)
def test_names_hold_no_quantity(text):
    assert quantities(without_names(text)) == []


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("MeOH, Methyl Acetate, in a water bath", ["methanol", "methyl acetate"]),
        ("水浴中的苯甲酸、甲苯和THF", ["benzoic acid", "toluene", "tetrahydrofuran"]),
        ("heat each together", []),
    ],
)
def test_substances_are_found_whole(text, names):
    assert [each.name for each in substances(text)] == names


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("which solvent suits recrystallising at 45 °C", True),
        ("Is methanol better?", True),
        ("45度重结晶用哪种溶剂", True),
        ("Could you heat it to 45 °C?", False),
        ("Find out which solvent is best", False),
        ("帮我测一下哪种溶剂好", False),
        ("Heat 2 mL of water", False),
    ],
)
def test_a_question_is_told_from_a_request(text, question):
    assert is_question(text) is question
