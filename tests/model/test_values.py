import subprocess
import sys
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.values import convert


def number(unit=None, **more):
    return ValueSpec(type="number", unit=unit, **more)


def refusal(spec, raw):
    with pytest.raises(Refused) as caught:
        convert("x", spec, raw)
    assert caught.value.code == "invalid_argument"
    return caught.value.message


@pytest.mark.parametrize(
    ("unit", "raw", "expected"),
    [
        ("uL", 100, 100), ("uL", " 37.5 ", 37.5), ("uL", "0.2 mL", 200), ("uL", "1e-3L", 1000),
        ("uL", "5 µL", 5), ("uL", "5 μl", 5), ("µL", "5 ul", 5), ("uL", "2 ML", 2000), ("uL", "1 cc", 1000),
        ("mL", "１００ 微升", 0.1), ("uL", "０．５\u3000ｍＬ", 500), ("uL", "2 milliliters", 2000),
        ("degC", "98.6 degF", 37), ("degC", "37℃", 37), ("degC", "−40 ℉", -40), ("degC", "37 ºC", 37),
        ("degC", "310.15 K", 37), ("degC", "37 摄氏度", 37), ("degC", "37度", 37), ("°C", "37 degrees C", 37),
        ("delta_degC", "9 °F", 5), ("delta_degC", "1 K", 1), ("degC/min", "1 K/s", 60),
        ("s", "20 分钟", 1200), ("min", "1.5 小时", 90), ("s", "250 ms", 0.25), ("ms", "2 secs", 2000),
        ("xg", "3000 × g", 3000), ("×g", "3000 x g", 3000), ("rcf", "3000g", 3000), ("mg", "2 g", 2000),
        ("rpm", "300 RPM", 300), ("rpm", "300 转/分钟", 300), ("rpm", "5 rps", 300),
        ("rpm", "300转每分钟", 300), ("RPM", "300 rpm", 300),
        ("%", "50％", 50), ("percent", "50 %", 50), ("deg", "90 度", 90), ("mM", "1 mol/L", 1000),
        ("uL/s", "6 mL per min", 100), ("mW/cm2", "10 W/m²", 1), ("kPa", "1 bar", 100), ("ohm", "2 kΩ", 2000),
        ("peels", "3 peels", 3), ("mW", "1 MW", 1e9),
    ],
)  # fmt: skip
def test_clear_text_is_converted_exactly(unit, raw, expected):
    value = convert("x", number(unit), raw)
    assert (type(value), value) == (float, expected)


@pytest.mark.parametrize(
    ("unit", "raw", "cause"),
    [
        ("uL", "1,5 mL", "comma"), ("uL", "1，000", "comma"), ("uL", "1 000 uL", "group"),
        ("uL", "1_000", "group"),
        ("uL", "1.000.000", "group"), ("degC", "37 C", "write degC"), ("mW", "5 mw", "letter case"),
        ("Hz", "60 rpm", "same thing"), ("g", "3000 × g", "same thing"), ("rpm", "3000 xg", "same thing"),
        ("mM", "5 mm", "same thing"), ("uL", "10² uL", "not a known unit"), ("uL", "1/2 mL", "not a known"),
        ("uL", "5-10", "not a known"), ("ms", "5 m s", "not a known"), ("uL", "0x10", "not a known"),
        ("Nm", "5 mm", "only Nm"), ("degF", "37 度", "ambiguous"), ("degC", "1 degC2/degC", "same thing"),
        ("peels", "3 mL", "only peels"), (None, "50 %", "plain number"), ("uL", "", "finite number"),
        ("uL", "NaN", "finite"), ("uL", float("nan"), "finite"), ("uL", float("-inf"), "finite"),
        ("uL", "1e999", "too large"), ("uL", "1e99999999", "not a known"), ("uL", "9" * 101, "at most 100"),
        ("uL", True, "not a number"), ("uL", None, "not a number"), ("uL", [1], "not a number"),
    ],
)  # fmt: skip
def test_what_is_unclear_is_refused_with_its_cause(unit, raw, cause):
    assert cause in refusal(number(unit), raw)


def test_huge_integers_are_refused_without_being_printed():
    assert "too large" in refusal(number(), 10**5000)
    assert "too large" in refusal(ValueSpec(type="integer"), 2**53 + 1)
    assert "not a number" in refusal(number(), [10**5000])


@pytest.mark.parametrize(
    ("raw", "expected"), [(0.1 + 0.2, "0.3"), (0.25, "0.3"), (-0.25, "-0.3"), (-0.04, "0.0")]
)
def test_rounding_is_decimal(raw, expected):
    assert repr(convert("x", number(resolution=0.1), raw)) == expected


def test_an_integer_is_whole_unless_a_resolution_rounds_it():
    assert repr(convert("x", ValueSpec(type="integer", unit="ms"), "1.5 s")) == "1500"
    assert "whole" in refusal(ValueSpec(type="integer"), 2.5)
    assert convert("x", ValueSpec(type="integer", resolution=10), 26) == 30


def test_a_boolean_is_a_boolean_or_a_word_for_one():
    spec = ValueSpec(type="boolean")
    assert [convert("x", spec, raw) for raw in (True, "False", " on", "否")] == [True, False, True, False]
    for raw in (1, 0.0, "maybe", "", None):
        refusal(spec, raw)


def test_an_enum_forgives_letter_case_only_where_that_is_clear():
    spec = ValueSpec(type="string", enum=["Fast", "mW", "MW", "10"])
    assert [convert("x", spec, raw) for raw in ("FAST", "MW", 10)] == ["Fast", "MW", "10"]
    assert "letter case" in refusal(spec, "mw")
    assert "Fast, mW" in refusal(spec, "slow")
    assert convert("x", number("s", enum=[2.5, 3]), "2500 ms") == 2.5


@pytest.mark.parametrize(
    "raw", ["a\rb", "a\n", "\0", "\x1b[0m", "\x85", "\u2028", "\u202e", "\ud800", "x" * 257, 5]
)
def test_a_string_is_one_short_line_of_text(raw):
    assert refusal(ValueSpec(type="string"), raw).isprintable()


def test_pint_is_imported_only_for_another_unit():
    code = (
        "import sys; from hardware_mcp.model.values import convert, ValueSpec;"
        "convert('x', ValueSpec(type='number', unit='degC'), '37℃'); sys.exit('pint' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@given(st.decimals(-(10**6), 10**6, places=5), st.sampled_from(["0.1", "0.25", "0.001", "5"]))
def test_a_number_lands_on_the_nearest_step_in_any_unit(amount, step):
    spec = number("uL", resolution=float(step))
    value = convert("x", spec, str(amount))
    assert Decimal(str(value)) % Decimal(step) == 0
    assert abs(Decimal(str(value)) - amount) <= Decimal(step) / 2
    assert convert("x", spec, f"{amount / 1000} mL") == convert("x", spec, value) == value


@given(st.text() | st.floats() | st.integers() | st.text("0123456789.,e-+ /mLu°CK℃", max_size=9))
def test_anything_is_refused_or_becomes_a_value_that_converts_to_itself(raw):
    for spec in (number("degC"), ValueSpec(type="integer", unit="uL"), ValueSpec(type="string")):
        try:
            value = convert("x", spec, raw)
        except Refused:
            continue
        assert convert("x", spec, value) == value
