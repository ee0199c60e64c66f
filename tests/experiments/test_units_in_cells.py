import openpyxl
import pytest

from hardware_mcp.analysis.optimiser.tables import read_study
from hardware_mcp.model.errors import Refused


@pytest.fixture
def study(tmp_path):
    def study(levels, *results):
        (tmp_path / "c").write_text("\n".join(["x;base", *(f"{x};KOH" for x in levels)]), encoding="utf-8")
        (tmp_path / "r").write_text("\n".join(["x;yield", *results]), encoding="utf-8")
        return read_study(tmp_path / "c", tmp_path / "r", "yield")

    return study


@pytest.mark.parametrize(
    ("levels", "values"),
    [
        (["20 °C", "80°C", "-5 ℃"], [20, 80, -5]),
        (["30 min", "1 h", "1,5 h"], [30, 60, 90]),
        (["10² rpm", "2×10³ rpm"], [100, 2000]),
        (["5%", "10%"], [5, 10]),
        (["1.5 eq", "2 eq"], [1.5, 2]),
        (["1a", "2a", "3a"], None),
        (["1-propanol", "2-propanol"], None),
        (["20 °C", "reflux"], None),
        (["5 mL", "5 mg"], None),
    ],
)
def test_amounts_are_ordered_names_are_not_and_both_are_shown_as_written(study, levels, values):
    found = study(levels)
    assert [each["x"] for each in found.candidates] == (values or levels)
    assert [each["x"] for each in found.rows] == levels


def test_a_result_finds_its_candidate_in_any_unit(study):
    found = study(["30 min", "1 h"], "0.5 h;1 g", "60;500 mg", "1 h;failed")
    assert [(each.point["x"], each.value) for each in found.results] == [(30, 1), (60, 0.5), (60, None)]
    assert not any("not among" in each for each in found.warnings)


@pytest.mark.parametrize("results", [["1;8O"], ["1;80", "2;5 mg"]])
def test_a_slip_in_an_outcome_is_no_unit(study, results):
    with pytest.raises(Refused, match="Line"):
        study([1, 2], *results)


def test_a_percentage_in_a_workbook_outranks_a_smaller_one_that_was_typed_bare(tmp_path):
    (tmp_path / "c").write_text("x\n1\n2\n3", encoding="utf-8")
    book = openpyxl.Workbook()
    for row in ["x", "yield"], [1, 0.85], [2, 40]:
        book.active.append(row)
    book.active["B2"].number_format = "0%"
    book.save(tmp_path / "r")
    assert [each.value for each in read_study(tmp_path / "c", tmp_path / "r", "yield").results] == [85, 40]
