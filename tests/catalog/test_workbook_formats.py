import openpyxl
import pytest

from hardware_mcp.catalog.plate_maps import read_plate_map
from hardware_mcp.catalog.tables import read_table


def workbook(path, header, *cells):
    book = openpyxl.Workbook()
    book.active.append(header)
    for column, (value, number_format) in enumerate(cells, 1):
        book.active.cell(2, column, value).number_format = number_format
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.07, "0%", "7%"),
        (0.8512, "0.0%;[Red]-0.0%", "85.12%"),
        (1, "0.00%", "100%"),
        (85, '0"%"', "85%"),
        (85, r"0\%", "85%"),
        (7, "000", "007"),
        (7, '"S-"000', "S-007"),
        (7, r"\P\L00", "PL07"),
        (1234, "00", "1234"),
        (7.5, "000", "7.5"),
        (0.25, '0.0" mL"', "0.25 mL"),
        (-5, r"General\ \°\C", "-5 °C"),
        (1234.5, "#,##0.00_ ", "1234.5"),
        (1234.5, '"$"#,##0.00', "1234.5"),
        (1234.5, r'#,##0.00\ "€"', "1234.5"),
        (1234.5, "0.00E+00", "1234.5"),
        (True, "0%", "True"),
        ("n/a", "0%", "n/a"),
    ],
)
def test_a_cell_keeps_what_its_format_says_of_it_and_all_its_digits(tmp_path, value, number_format, text):
    path = workbook(tmp_path / "t.xlsx", ["x"], (value, number_format))
    assert read_table(path, bool, "a heading").rows[0].cells == [text]


def test_a_plate_map_books_the_name_and_the_volume_that_the_person_saw(tmp_path):
    cells = ("A1", "General"), (7, "000"), (0.2, '0.0" mL"')
    path = workbook(tmp_path / "map.xlsx", ["well", "sample", "volume"], *cells)
    (row,) = read_plate_map(path, {"barcode": "P1"}).rows
    assert (row["sample"], row["volume_ul"]) == ("007", 200)
