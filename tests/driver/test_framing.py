import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardware_mcp.driver import Refused
from hardware_mcp.driver.framing import MAX_LINE_BYTES, Framer, frame
from hardware_mcp.driver.pattern import Pattern

CHUNKS = st.lists(
    st.sampled_from([b"\r", b"\n", b"\r\n", b"a", b"#", b"", b"x" * MAX_LINE_BYTES]), max_size=12
)


@given(CHUNKS, st.sampled_from([None, b"\r\n", b"##"]))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks, terminator):
    framer = Framer(terminator)
    whole = re.split(terminator or rb"\r\n|\r|\n", b"".join(chunks))[:-1]
    expected = [line if len(line) <= MAX_LINE_BYTES else None for line in whole]
    assert [line for chunk in chunks for line in framer.feed(chunk)] == expected


@pytest.mark.parametrize(("command", "terminator"), [("A#B", "#"), ("A#", "##"), ("A;B", ";\r")])
def test_a_command_cannot_hold_its_terminator(command, terminator):
    with pytest.raises(Refused):
        frame(command, terminator, "ascii")


@pytest.mark.parametrize(
    ("pattern", "line", "fields"),
    [
        ("S {} {value} g", "S S     52.1873 g", {"value": "52.1873"}),
        ("T:{value} C:{other} OK", "T: 25.0 C:3 OK", {"value": "25.0", "other": "3"}),
        ("T:{value} {}", "T:  25.0 x", {"value": "25.0"}),
        ("{value} 2", "25.3 4", None),
        ("OK", "OK then", None),
        ("AB{value}BA", "ABA", None),
        ("{{{value}}}", "{1}", {"value": "1"}),
        ("{},{},{},{},{},{};{}", "," * 4000, None),
    ],
    ids=range(8),
)
def test_a_pattern_takes_whole_lines_apart(pattern, line, fields):
    assert Pattern(pattern).match(line) == fields
