from hypothesis import example, given
from hypothesis import strategies as st

from hardware_mcp.catalog.yaml_reader import from_text
from hardware_mcp.catalog.yaml_writer import editor, to_text

TRICKY = st.text("01.e+-_xo:#,[]{}'\"\\ \t\n\r\x85\u2028\ufeff醇", max_size=6)


@given(st.text() | TRICKY, st.booleans())
@example(".5e3", False)
@example(":MEAS:VOLT?", True)
@example("a\x85b", False)
@example("醇" * 5000 + "\t水 水\n", True)
def test_a_text_is_read_back_as_it_was_written(text, compact):
    written = from_text(to_text({"one": text, "many": [text]}, compact=compact), "", [])
    assert [written.at("one").value, written.at("many").value[0].value] == [text, text]


def test_an_edit_keeps_a_number_a_number():
    written = from_text(to_text(editor().load("max: .5e3\nname: '.5e3'\n")), "", [])
    assert [written.at("max").value, written.at("name").value] == [500, ".5e3"]
