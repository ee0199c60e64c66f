import sys
from contextlib import suppress
from importlib import import_module
from unittest.mock import patch

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hardware_mcp.model import conditions
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.conditions import ANY_KIND, MAX_LENGTH, compile_condition

KINDS = {"t": "number", "n": "integer", "shut": "boolean", "mode": "string", "Hood-1.on": "boolean"}
SCOPE = {name: ValueSpec(type=kind) for name, kind in KINDS.items()}
VALUES = {"t": 25.5, "n": -7, "shut": True, "mode": "甲醇 ok", "Hood-1.on": False}
LIBRARIES = ["rust"] if sys.version_info >= (3, 15) else ["rust", "cpp"]


def using(library):
    return patch.object(conditions, "prepare", import_module(f"hardware_mcp.model.cel.{library}").prepare)


@pytest.fixture(params=LIBRARIES)
def library(request):
    with using(request.param):
        yield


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
        (r"'٣'.matches('\\d') || mode == 'size(mode)'", False),
        ("mode != 't != true' && t > 1 == true", True),
        ("shut // it's the lid (front)\n&& mode != '''//'t''' && mode != r'\\d' && t > 0", True),
        ("(t - double(n)) / (double(n) - t) < 0.9", True),
        ("!(1 / (n + 7) > 0)", None),
        ("1 / (n + 7) > 0 || shut", True),
        ("n * 9223372036854775807 < 0", None),
        ("shut" + "&&shut" * 332, True),
    ],
    ids=lambda each: str(each)[:40],
)
def test_a_condition_is_true_false_or_has_no_answer(library, text, answer):
    assert compile_condition(text, SCOPE).evaluate(VALUES) is answer


def test_a_value_of_undeclared_kind_is_compared_as_it_comes(library):
    condition = compile_condition("check.sealed == true", {"check.sealed": ANY_KIND})
    assert [condition.holds({"check.sealed": each}) for each in (True, 1, "true")] == [True, False, False]


@pytest.mark.parametrize("reading", [None, float("nan"), float("inf"), 2**63, "hot"])
def test_a_reading_that_is_no_finite_number_makes_nothing_true(library, reading):
    for text in ("t > 80", "!(t > 80)"):
        assert not compile_condition(text, SCOPE).holds({"t": reading})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("shutt", "Did you mean shut?"),
        ("shut || mode.foo()", "foo"),
        ("shut || hood_1.off", "hood_1.off is not known"),
        ("t", "not true or false"),
        ("t + 1 > 2", "1.0"),
        ("shut != 'true'", "overload"),
        ("t != '25'", "t is a number"),
        ("shut && true != n", "n is a number"),
        ("!(n in [1, '2'])", "n is a number"),
        ("mode != t", "t is a number"),
        ("n != shut", "n is a number"),
        ("(t > 60) != 'true'", "overload"),
        ("int(t) != '5'", "overload"),
        ("!(mode == true)", "overload"),
        ("shut || mode > 1", "overload"),
        ("t > 0 || !(mode in [1, 2])", "overload"),
        ("t > 0 || size(mode) != '5'", "overload"),
        ("t <", "not valid"),
        ("t = 1", "not valid"),
        ("mode == '\ud800'", "not valid"),
        ("(" * 990 + "shut" + ")" * 990, "recursion"),
        ("n" + "+n" * 990 + ">0", "recursion"),
        ("shut" + " " * (MAX_LENGTH - 3), "at most 2000"),
    ],
    ids=lambda each: ascii(each[:20]),
)
def test_a_mistake_is_found_before_the_condition_is_used(library, text, cause):
    with pytest.raises(ValueError, match=cause):
        compile_condition(text, SCOPE)


def test_a_text_with_a_nul_has_no_answer(library):
    assert compile_condition("mode == 'a'", SCOPE).evaluate({"mode": "a\0b"}) is None


@pytest.mark.parametrize(
    "text", ["{}(t, t < 60)", "{}//\n(t, t < 60)", "mode != ### && {}(t, t < 60) && mode != ###"]
)
def test_a_loop_is_refused_by_the_library_that_would_not_end_it(text):
    with using("rust"), pytest.raises(ValueError, match="The name all is not known"):
        compile_condition(text.format("[t, n].all").replace("###", "'''a'b'''"), SCOPE)


def joined(left, signs, right):
    return st.tuples(left, st.sampled_from(signs.split()), right).map(" ".join)


def wrapped(inner, *forms):
    return st.builds(str.format, st.sampled_from(forms), inner)


TEXTS = st.sampled_from(["mode", "'甲醇 ok'", "'7'", "''", "mode + '?'"])
NUMBERS = st.recursive(
    st.sampled_from(["t", "n", "0", "7", "25.5", "0.0", "9223372036854775807", "size(mode)"]),
    lambda each: joined(each, "+ - * / %", each) | wrapped(each, "({})", "-({})", "int({})", "double({})"),
    max_leaves=3,
)
ANYTHING = NUMBERS | TEXTS | st.just("shut")
TRUTHS = st.recursive(
    st.sampled_from(["shut", "hood_1.on", "false"])
    | joined(NUMBERS, "< <= > >= == !=", NUMBERS)
    | joined(ANYTHING, "< == !=", ANYTHING)
    | wrapped(ANYTHING, "{} in [-7, 25.5]", "{} in ['7', mode]")
    | wrapped(TEXTS, "mode.contains({})", "mode.endsWith({})", "mode.matches({})"),
    lambda each: joined(each, "&& ||", each) | wrapped(each, "!({})", "(shut ? {} : false)", "({}) == shut"),
    max_leaves=4,
)


@pytest.mark.skipif(len(LIBRARIES) < 2, reason="One of the two has no build for this Python.")
@settings(max_examples=600)
@given(TRUTHS, st.sampled_from([25.5, 7.0, 0.0, 1e300]), st.sampled_from([-7, 0, 2**62]), st.booleans())
def test_both_libraries_give_the_same_answer(text, t, n, shut):
    answers = {}
    for each in LIBRARIES:
        with using(each), suppress(ValueError):
            answers[each] = compile_condition(text, SCOPE).evaluate({**VALUES, "t": t, "n": n, "shut": shut})
    # One may find a mistake that the other meets only when it runs.
    assume(len(answers) == 2)
    assert answers["rust"] is answers["cpp"]
