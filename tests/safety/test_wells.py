import pytest

from hardware_mcp.model.errors import Refused
from hardware_mcp.safety.wells import rounds


def pairs(source, target):
    return [(each["a"], each["b"]) for each in rounds(["a", "b"], {"a": source, "b": target})]


@pytest.mark.parametrize("text", ["A1:B2", "a01 - b02", "A1,B1, A2;B2", "A1：B1，A2、B2"])
def test_wells_as_people_write_them(text):
    assert pairs("H12", text) == [("H12", well) for well in ("A1", "B1", "A2", "B2")]


def test_lists_of_equal_length_go_one_to_one():
    assert pairs("A1:B1", "C3,D4") == [("A1", "C3"), ("B1", "D4")]


@pytest.mark.parametrize(
    ("text", "said"),
    [("A1:C1", "do not pair up"), ("B2:A1", "no block"), ("A1:", "no block"), ("A1:AF48", "384")],
)
def test_what_is_unclear_is_refused(text, said):
    with pytest.raises(Refused, match=said):
        pairs("A1,A2", text)
