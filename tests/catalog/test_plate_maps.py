import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardware_mcp.catalog import tables
from hardware_mcp.catalog.plate_maps import read_plate_map
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.values import convert

WANTED = [("A1", "S1", 12.5), ("B2", "样品", 200.0)]


def read(path, text=None, **options):
    if text is not None:
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    rows = read_plate_map(path, {"barcode": "P1"}, **options).rows
    return [(row["well"], row.get("sample"), row.get("volume_ul")) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "well,sample,volume_ul\nA1,S1,12.5\nB2,样品,200",
        "\ufeffPlate 1, Monday\r\n\r\nWell;Sample ID;Volume (µL);\r\na01;S1;12,5;\r\n;;;\r\nB02;样品;200\r\n",
        "孔位\t样品名称\t体积（毫升）\nA1\tS1\t0,0125\nＢ２\t样品\t200 uL",
        'Row,Column,Sample,Volume/mL,Note\nA,1,S1,1.25e-2,"a; b"\nB,2,样品,0.2mL,',
        'well,sample,volume,note\nA1,S1,12.5,"two\nlines\n"\nB2,样品,200,5" long',
        "Layout\n,1,2\nA,S1,\nB,-,样品\n\nVolume [uL]\n,1,2\nA,12.5\nB,,200",
        "Sample;1.0;2.0\nA;S1\nB;;样品\n;1;2\nA;12,5 uL\nB;;0,2 mL",
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path / "map.csv", text) == WANTED


def test_a_workbook_reads_the_same_and_a_formula_without_a_value_is_named(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Title"], [], ["Well", "Sample", "Volume"], *WANTED):
        book.active.append(row)
    book.create_sheet("Notes").append(["no table"])
    book.save(path := tmp_path / "map.xlsx")
    assert read(path) == WANTED
    book.active.append(["C3", "S3", "=1+1"])
    book.save(path)
    with pytest.raises(Refused, match=r"Line 6.*formula"):
        read(path)


def test_a_map_holds_5000_entries_and_no_more(tmp_path):
    text = "well,lot\n" + "".join(f"A1,L{n}\n" for n in range(5000))
    assert len(read(tmp_path / "map.csv", text)) == 5000
    with pytest.raises(Refused, match="Line 5002: A map has at most 5000"):
        read(tmp_path / "map.csv", text + "A2,L")


def test_rows_that_were_only_formatted_do_not_count(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 3)
    text = "well\tsample\tvolume_ul\nA1\tS1\t12.5\n\t\t\nB2\t样品\t200\n" + "\t\t\n" * 9
    assert read(tmp_path / "map.csv", text) == WANTED
    book = openpyxl.Workbook()
    for row in (["Well", "Sample", "Volume"], *WANTED):
        book.active.append(row)
    book.active["C9"].number_format = "0.0"
    book.save(path := tmp_path / "map.xlsx")
    assert read(path) == WANTED
    book.active["A20"] = "C3"
    book.save(path)
    for file, content in ((path, None), (tmp_path / "map.csv", text + "C3")):
        with pytest.raises(Refused, match="at most 3 rows"):
            read(file, content)
    book.active["A20"], book.active["ZZ2"] = None, "far out"
    book.save(path)
    with pytest.raises(Refused, match="256 columns"):
        read(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("well;volume\nA1;1,250", "Line 2: In 1,250"),
        ("well;volume\nA1;1,5\nA2;1.250", "Line 3: In 1.250"),
        ("well,volume\nA1,1,5", "more cells"),
        ("well,volume\nA1,5\na01,6", "line 2 too"),
        ("well,volume\nTotal,5", "no well"),
        ("well,volume\nA1,n/a", "n/a"),
        ("well,volume\nA1,-5", "negative"),
        ("well,volume (mg)\nA1,5", "same thing"),
        ("well,volume,vol\nA1,5,6", "Both"),
        ("well,plate,volume\nA1,P2,5", "'P1' was asked for"),
        (",1,2\nA,5,6", "may be volumes"),
        ("孔位,体积\nA1,5".encode("gbk"), "encoding"),
        (b"PK\x03\x04junk", "no readable xlsx"),
        ('well,volume,note\nA1,5,"5 inch\nA2,6,\n', "Line 2: A quote is never closed"),
        ('well,volume,note\nA1,5,\nA2,6,"', "Line 3: A quote is never closed"),
        ("", "no header"),
    ],
)
def test_a_map_that_is_unclear_names_the_cause(tmp_path, text, cause):
    with pytest.raises(Refused, match=cause):
        read(tmp_path / "map.csv", text)


def test_a_line_end_that_was_pasted_into_a_cell_is_no_part_of_a_name(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Well", "Sample", "Volume"], ["A1", "S1_x000D_\n", 12.5], ["B2", "样品_x000D_", 200]):
        book.active.append(row)
    book.save(path := tmp_path / "map.xlsx")
    assert read(path) == WANTED


@given(st.from_regex(r"[-+]?[0-9]{1,24}(\.[0-9]{0,24})?", fullmatch=True) | st.just("-0.0"))
def test_a_number_in_a_table_is_the_one_that_a_request_would_give(text):
    row = tables.Row(1, [text])
    found = tables.Table([], row, [row]).number(row, text, "volume", "uL")
    assert repr(found) == repr(convert("volume", ValueSpec(type="number", unit="uL"), text))
