import pytest

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.conditions import ANY_KIND, MAX_LENGTH, compile_condition

KINDS = {"t": "number", "n": "integer", "shut": "boolean", "mode": "string", "Hood-1.on": "boolean"}
SCOPE = {name: ValueSpec(type=kind) for name, kind in KINDS.items()}
VALUES = {"t": 25.5, "n": -7, "shut": True, "mode": "甲醇 ok", "Hood-1.on": False}


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("t < 60 && t < 60.0 && 60 > t && t != 60 && n == -7.0", True),
        ("t * 2.0 - 1.0 == 50.0", True),
        ("n / 2 == -3 && n % 2 == -1", True),
        ("!hood_1.on && shut", True),
        ("shut || shut && false", True),
        ("shut ? t > 30 : true", False),
        ("mode in ['idle', 'Hood-1.on']", False),
        ("size(mode) == 5 && mode.startsWith('甲') && mode.matches('o.$')", True),
        ("mode != 't != true' && t > 1 == true", True),
        ("!(1 / (n + 7) > 0)", None),
        ("1 / (n + 7) > 0 || shut", True),
        ("n * 9223372036854775807 < 0", None),
        ("shut" + "&&shut" * 332, True),
    ],
    ids=lambda each: str(each)[:40],
)
def test_a_condition_is_true_false_or_has_no_answer(text, answer):
    assert compile_condition(text, SCOPE).evaluate(VALUES) is answer


def test_a_value_of_undeclared_kind_is_compared_as_it_comes():
    condition = compile_condition("check.sealed == true", {"check.sealed": ANY_KIND})
    assert [condition.holds({"check.sealed": each}) for each in (True, 1, "true")] == [True, False, False]


@pytest.mark.parametrize("reading", [None, float("nan"), float("inf"), "hot"])
def test_a_reading_that_is_no_finite_number_makes_nothing_true(reading):
    for text in ("t > 80", "!(t > 80)"):
        assert not compile_condition(text, SCOPE).holds({"t": reading})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("shutt", "Did you mean shut?"),
        ("shut || mode.foo()", "foo"),
        ("t", "not true or false"),
        ("t + 1 > 2", "1.0"),
        ("shut != 'true'", "overload"),
        ("t != '25'", "t is a number"),
        ("shut && true != n", "n is a number"),
        ("!(n in [1, '2'])", "n is a number"),
        ("!(mode == true)", "overload"),
        ("shut || mode > 1", "overload"),
        ("t <", "not valid"),
        ("t = 1", "not valid"),
        ("mode == '\ud800'", "not valid"),
        ("(" * 990 + "shut" + ")" * 990, "recursion"),
        ("n" + "+n" * 990 + ">0", "recursion"),
        ("shut" + " " * (MAX_LENGTH - 3), "at most 2000"),
    ],
    ids=lambda each: ascii(each[:20]),
)
def test_a_mistake_is_found_before_the_condition_is_used(text, cause):
    with pytest.raises(ValueError, match=cause):
        compile_condition(text, SCOPE)
