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
        "Sample,A,B,C\n1,S1\n2,,样品\n\nVolume\n,a,b\n1,12.5\n2,,200",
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
        ("well,sample,concentration\nA1,S1,5 uM\nA2,S2,5", "Line 3: The concentration '5' has no unit"),
        ("well,sample,concentration (mg)\nA1,S1,5", "Line 2: 'mg' is no unit of concentration"),
        ("well,sample,conc (uM)\nA1,S1,-5", "Line 2: '-5' is no concentration"),
        ("well;sample;conc (uM)\nA1;S1;1,250", "Line 2: In 1,250"),
        ("Sample,1,2\nA,S1\nConcentration,1,2\nA,5", "Line 4: The concentration '5' has no unit"),
        ("well,role\nA1,control", "Line 2: 'control' is no role"),
        ("well,dilution\nA1,0.1", "Line 2: '0.1' is no dilution"),
        ("well,sample,substance\nA1,S1,a\nA1,S2,b", "Line 3: A1 stands on line 2 too"),
        ("row,column,sample\nA1,2,S1", "no well"),
        ("row,column,sample\n1,2,S1", "no well"),
        ("well,row,column,sample\nA2,B,1,S1", "its row and column say B1"),
        ("well,sample\nAb1,S1", "no well"),
        ("well,sample\n13,S1", "no well"),
        ("Sample,1,2\n1,S1,S2", "no row's letter"),
        ("Sample,A,B\nA,S1,S2\n1,S3", "no column's number"),
        ("Plate 1\n,1,2\nA,S1\nPlate 2\n,1,2\nA,S2", "A1 has its sample already"),
        ("position,tube\nA1,T1\nB1,t1", "Line 3: The tube 't1' stands on line 2 too"),
        ("Donor,1,2\nA,D1,D2\nTissue,1,2\nA,T1,T2", "Either 'Donor' or 'Tissue' may name the samples"),
        ("Sample,1,2\nA,S1,S2\nBuffer added,1,2\nA,5 uL", "whether 'Buffer added' is all"),
        ("well,conc (uM),unit\nA1,5,mM", "both in 'uM' and in 'mM'"),
        ("well,conc,unit\nA1,5 uM,mM", "both in 'uM' and in 'mM'"),
        ("well,volume (uL),unit\nA1,5,mL", "both in 'uL' and in 'mL'"),
        ("well,volume,unit\nA1,5,mL\nA2,5,drops", "Line 3: .*drops"),
        ("well,volume\nA1,5²", "Line 2"),
        ("well,volume\nA1²,5", "no well"),
        ("well;conc (pg/mL)\nA1;1.000\nA2;500", "Line 2: In 1.000"),
        ("well;volume\nA1;1.000", "Line 2: In 1.000"),
        ("well,conc (10^6 cells/mL)\nA1,2e6", "no unit of concentration"),
        ("well,conc (mM),conc (uM)\nA1,10,5", "Both"),
        ("well,sample name,sample id\nA1,plasma,S1\nA2,plasma,S2", "Both"),
        ("well,sample id,sample name\nA1,S1,a\nA2,,b", "Both"),
        ("Where,How much\nA1,10000000", "Line 1: These headings are not known"),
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


def rows_of(path, text, common=None, **options):
    path.write_text(text, encoding="utf-8")
    found = read_plate_map(path, {"barcode": "P1"} if common is None else common, **options)
    return [{key: row[key] for key in row if key != "line"} for row in found.rows], found


@pytest.mark.parametrize(
    "text",
    [
        "Well,Sample,Role,Concentration (ng/µL),Dilution,Donor\nA1,S1,Positive control,2.5,1:10,D 7",
        "well;sample;Type;conc;unit;dilution factor;Donor\nA1;S1;POS;2,5;ng/µL;10x;D 7",
        "孔位,样品,角色,浓度,稀释倍数,Donor\nA1,S1,阳性对照,2.5ng/µL,10,D 7",
        "Donor,1,2\nA,D 7\nSample,1,2\nA,S1\n\nConcentration (ng/µL)\n,1,2\nA,2.5\n"
        "Role,1,2\nA,positive_control\nDilution,1,2\nA,1/10",
    ],
)
def test_roles_concentrations_dilutions_and_other_columns_are_read(tmp_path, text):
    (row,), found = rows_of(tmp_path / "map.csv", text)
    labels = {"role": "positive_control", "concentration": "2.5 ng/µL", "dilution": 10}
    assert row == {"barcode": "P1", "well": "A1", "sample": "S1", "columns": {"Donor": "D 7"}, **labels}
    assert (found.kept, found.warnings) == (["Donor"], [])


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("well,conc,volume|A1,1×10⁶ cells/mL,10²", {"concentration": "1000000.0 cells/mL", "volume_ul": 100}),
        ("well,Concentration (×10⁶ cells/mL)|A1,2.5", {"concentration": "2500000.0 cells/mL"}),
        ("well,Concentration (10^6 cells/mL)|A1,2", {"concentration": "2000000.0 cells/mL"}),
        ("well,conc (µM)|A1,10⁻³", {"concentration": "0.001 µM"}),
        (",1,2|A,10⁶ cells/mL", {"concentration": "1000000.0 cells/mL"}),
        (
            "well;sample;dilution;volume|A1;L1;1:10.000;2,5",
            {"sample": "L1", "dilution": 1e4, "volume_ul": 2.5},
        ),
        ("well;conc|A1;1.000 pg/mL|A2;0.5 pg/mL", {"concentration": "1.0 pg/mL"}),
        ("well,volume,unit|A1,0.1,mL", {"volume_ul": 100}),
        ("well,volume,unit,conc (uM)|A1,100,nL,5 uM", {"volume_ul": 0.1, "concentration": "5.0 uM"}),
        ("well,vol,unit,conc (uM),unit|A1,1,mL,5,µmol/L", {"volume_ul": 1e3, "concentration": "5.0 µmol/L"}),
        ("well,mass,unit|A1,2,g", {"mass_mg": 2000}),
        ("well,Sample ID,Sample Name|A1,S1,liver", {"sample": "S1", "columns": {"Sample Name": "liver"}}),
        ("well,conc (ng/uL),conc (nM)|A1,2,8", {"concentration": "2.0 ng/uL", "columns": {"conc (nM)": "8"}}),
        ("well,x,y,lot|A1,,,L", {"lot": "L"}),
        ("Sample,1,2|A,S1|Buffer added,1,2|A,5 uL", {"sample": "S1", "columns": {"Buffer added": "5 uL"}}),
        ("Sample,1,2|A,S1|Volume added,1,2|A,5 uL", {"sample": "S1", "columns": {"Volume added": "5 uL"}}),
        ("Sample,1,2|A,S1|Total amount,1,2|A,5 uL", {"sample": "S1", "volume_ul": 5}),
        ("Dispensed,1,2|A,5 uL", {"volume_ul": 5}),
        ("Compound,1,2|A,C1|Supplier,1,2|A,Sigma", {"substance": "C1", "columns": {"Supplier": "Sigma"}}),
        ("Donor,1,2|A,D1|Layout,1,2|A,S1", {"sample": "S1", "columns": {"Donor": "D1"}}),
        ("Compound,1,2|A,C1|Plate map,1,2|A,S1", {"substance": "C1", "sample": "S1"}),
        ("Sample IDs,1,2|A,S1|Compound,1,2|A,C1", {"substance": "C1", "sample": "S1"}),
        ("P1,1,2|A,S1|P1,1,2|A,5 uL", {"sample": "S1", "volume_ul": 5}),
        ("Monday|,1,2|A,S1|Compound,1,2|A,C1", {"substance": "C1", "sample": "S1"}),
        ("Mice,1,2|A,S1|Volume,1,2|A,5", {"sample": "S1", "volume_ul": 5}),
        ("Controls,1,2|A,S1|Sample,1,2|B,S2", {"sample": "S1"}),
        ("Sample,3,4|B,S1", {"well": "B3", "sample": "S1"}),
        ("Sample,C,D|2,,S1", {"well": "D2", "sample": "S1"}),
    ],
)
def test_the_first_well_is_read_as_it_was_meant(tmp_path, text, wanted):
    common = {"barcode": "P1", "volume_ul": 50}
    rows, _ = rows_of(tmp_path / "map.csv", text.replace("|", "\n"), common)
    assert rows[0] == common | {"well": "A1"} | wanted


def test_a_column_that_only_looks_like_ours_is_kept(tmp_path):
    text = "well,sample,Type,Concentration method,Unit,Note,Note\nA1,S1,serum,Qubit,ICU,a,b\nA2,,,,,spare"
    (first, second), found = rows_of(tmp_path / "map.csv", text, {"barcode": "P1", "volume_ul": 5})
    assert list(first["columns"].values()) == ["serum", "Qubit", "ICU", "a", "b"]
    assert (second, "for A2, so nothing is booked" in found.warnings[0]) == (
        {"barcode": "P1", "well": "A2"},
        True,
    )


def test_a_volume_for_all_wells_counts_once_in_each(tmp_path):
    text = "well,substance,concentration\nA1,a,1 uM\nA1,b,2 uM\nA2,a,1 uM\nA2,water,"
    rows, _ = rows_of(tmp_path / "map.csv", text, common := {"barcode": "P1", "volume_ul": 50})
    assert [row.get("volume_ul") for row in rows] == [50, None, None, 50]
    with pytest.raises(Refused, match="Line 6: A2 holds several liquids"):
        rows_of(tmp_path / "map.csv", text + "\nA2,oil,", common)


def test_a_pool_is_loaded_when_it_is_asked_for(tmp_path):
    rows, _ = rows_of(tmp_path / "map.csv", "well,sample,volume\nA1,S1,5\nA1,S2,5", pools=True)
    assert [row["sample"] for row in rows] == ["S1", "S2"]


@pytest.mark.parametrize(
    ("text", "common"),
    [
        ("A01,FR00000001\nB01,NO READ\nC01,FR00000003", {"barcode": "R1"}),
        ("Position;Barcode\nA1;FR00000001\nB1;No Read\nC1;FR00000003", {"barcode": "R1"}),
        ("Rack ID,Position,Tube ID\nR1,A1,FR00000001\nR1,B1,NOREAD\nR1,C1,FR00000003\nR1,D1,NO TUBE", {}),
        ("Rack,Row,Col,Barcode\nR1,A,1,FR00000001\nR1,B,1,NO READ\nR1,C,1,FR00000003", {}),
    ],
)
def test_a_rack_scan_is_a_map(tmp_path, text, common):
    rows, found = rows_of(tmp_path / "scan.csv", text, common)
    tubes = [(row["barcode"], row["well"], row["sample"]) for row in rows if "sample" in row]
    assert tubes == [("R1", "A1", "FR00000001"), ("R1", "C1", "FR00000003")]
    assert found.warnings == ["The scanner read no tube in B1, so nothing is booked there."]
