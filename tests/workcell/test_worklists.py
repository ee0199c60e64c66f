"""Worklists as labs have them, through `check_plan`."""

import io

import openpyxl
import pytest

from hardware_mcp.catalog.worklists import entries
from hardware_mcp.safety.wells import wells_in
from tests.support.pipetting import ONE, block, open_robots, samples, trough

pytestmark = pytest.mark.anyio

HEADER = "Source,Source Well,Destination,Destination Well,Volume (uL)\n"
CLEAN = HEADER + "S,A1,D,B2,10\nS,B2,D,A3,2.5\n"
MOVES = ["S:A1 D:B2 10", "S:B2 D:A3 2.5"]
ENDS = {"source": "S", "destination": "D"}


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def robots(tmp_path_factory):
    async with open_robots(tmp_path_factory.mktemp("lab")) as robots:
        plates = {"S": samples(block("ABCDEFGH", 2)), "D": "plate_96", "BIG": "plate_384"}
        others = {"R": trough(), "R12": samples(["A1", "A2"], 5000, "reservoir_12"), "T": "tips_20"}
        await robots.deck(ONE, **plates, **others, U=samples(["A1", "A2"], 500, "tube_rack_24"))
        yield robots


@pytest.fixture
def check(robots):
    async def check(content, name="list.csv", **keys):
        """By its id if it has no name."""
        content = content if isinstance(content, bytes) else content.encode()
        if name:
            (robots.root / name).write_bytes(content)
        worklist = name or robots.service.kernel.artifacts.add("list", content).id
        return await robots.check({"step": "transfer", "worklist": worklist, **keys})

    return check


def moves(report):
    assert report["valid"], report["errors"]
    found = []
    for args in (step["args"] for step in report["steps"] if step["name"] == "transfer"):
        starts, ends = (wells_in(key, args[key], 1536) for key in ("source_well", "destination_well"))
        for start, end in zip(starts * (len(ends) // len(starts)), ends, strict=True):
            places = f"{args['source']}:{start} {args['destination']}:{end}"
            found.append(f"{places} {args['volume_ul']:g} {args['liquid_class']}".removesuffix(" water"))
    return found


def said(report, kind="errors"):
    return [each["message"] for each in report[kind] if each["code"] != "unknown_chemical"]


def workbook(*rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (CLEAN, {}),
        (CLEAN, ENDS),
        (
            "\ufeffPicks\r\n\r\n" + HEADER.replace(",", ";") + "s;a01;d;b02;10\r\n;;;;\r\ns;B2;d;A3;2,5\r\n",
            {},
        ),
        ("源板,源孔位,目标板,目标孔位,体积（μL）,备注\nS,A1,D,B2,10,甲\nS,B2,D,A3,2.5,\n", {}),
        (
            "SourceLabID\tSourcePosition\tTargetLabID\tTargetPos\tVol_ul\n"
            "S\tA1\tD\tB2\t10\nS\tB2\tD\tA3\t2.5",
            {},
        ),
        (HEADER.replace(" (uL)", "") + "one/deck1,A1,D,B2,0.01 mL\none/deck1,B2,D,A3,2500nL\n", {}),
        ("src_well,dest_well,volume,unit\nA1,B2,10,uL\nB2,A3,2500,nL\n", ENDS),
        ("Source,Destination,Volume (uL)\nA1,B2,10\nB2,A3,2.5\n", ENDS),
        ("Source Row,Source Col,Dest Row,Dest Col,Volume/uL\nA,1,B,2,10\nB,2,A,3,2.5\n", ENDS),
        (
            "Source Plate Name,Source Plate Barcode,Source Well,Destination Plate Name,Destination Well,"
            "Transfer Volume,Destination Well X Offset\n"
            "Source[1],S,A1,D,B2,10000,0\n"
            "Source[1],S,B2,D,A3,2500,0",
            {},
        ),
        (
            "A;S;;;1;;10;;;;\nD;D;;;10;;10;;;;\nW;\nC;a; note\nB;\n"
            "A;x;S;96 Well;10;;2.5\nD;D;;;17;;2.50\nW1;",
            {},
        ),
        ("A;S;;;1;;10;;;1;\nA;S;;;B2;;2.5;;;2;\nD;D;;;10;;10;;;1;\nD;D;;;17;;2.5;;;2;\n", {}),
        ("C;in \xb5l\r\nA;S;;;1;;10\r\nD;D;;;10;;10\r\nA;S;;;10;;2.5\r\nD;D;;;17;;2.5".encode("cp1252"), {}),
        (
            workbook(
                ["Picks"], HEADER.strip().split(","), ["S", "A1", "D", "B2", 10], ["S", "B2", "D", "A3", 2.5]
            ),
            {},
        ),
    ],
    ids=lambda _: "",
)
async def test_every_way_to_write_it_gives_the_same_transfers(check, content, keys):
    report = await check(content, **keys)
    assert (moves(report), said(report, "warnings")) == (MOVES, [])


@pytest.mark.parametrize(
    ("content", "keys", "expected"),
    [
        (
            "Well,Volume (uL)\nA1,3\nB1,4\n",
            {"source": "R", "destination": "D"},
            ["R:A1 D:A1 3", "R:A1 D:B1 4"],
        ),
        ("Source Well,Destination Well\nA1,B2\n", ENDS | {"volume_ul": 4}, ["S:A1 D:B2 4"]),
        (HEADER + "R12,2,D,A1,3\n", {}, ["R12:A2 D:A1 3"]),
        ("A;U;;;5;;5\nD;BIG;;;17;;5\n", {}, ["U:A2 BIG:A2 5"]),
        ("A;R;;;3;;10\nD;D;;;1;;3.33\nD;D;;;9;;6.67\n", {}, ["R:A1 D:A1 3.3", "R:A1 D:A2 6.7"]),
        ("R;R;;Trough;1;8;D;;;7;10;5;;1;6;0;8\n", {}, ["R:A1 D:G1 5", "R:A1 D:A2 5", "R:A1 D:B2 5"]),
        ("A;S;;;1;;5;Ethanol free dispense\nD;D;;;1;;5\n", {}, ["S:A1 D:A1 5 ethanol"]),
        ("A;S;;;1;;5;Ours\nD;D;;;1;;5\n", {"liquid_class": "serum"}, ["S:A1 D:A1 5 serum"]),
        (
            "Source Plate Type,Source Well,Destination Well,Transfer Volume\n96PP_DMSO2,A1,A1,2000\n",
            ENDS,
            ["S:A1 D:A1 2 dmso"],
        ),
    ],
)
async def test_the_step_and_the_format_fill_in_the_rest(check, content, keys, expected):
    assert moves(await check(content, None, **keys)) == expected


@pytest.mark.parametrize(
    ("name", "liquids"),
    [
        ("HighVolumeFilter_96COREHead1000ul_EtOH_DispenseJet", ["ethanol"]),
        ("StandardVolume_Glycerin80_DispenseSurface", ["glycerol"]),
        ("HighVolumeBlood", ["blood"]),
        ("384PP_AQ_BP2", ["water"]),
        ("血清", ["serum"]),
        ("Ｗａｔｅｒ", ["water"]),
        ("Methanol", []),
        ("Plasmid", []),
        ("non-viscous", []),
        ("Serum-free medium", []),
        ("SerumFree_DMEM", []),
        ("reduced serum medium", []),
        ("DMEM w/o serum", []),
        ("无血清培养基", []),
        ("non-aqueous", []),
        ("无水乙醇", ["ethanol"]),
        ("DMSO-free buffer", ["water"]),
        ("Nuclease-free water", ["water"]),
        ("Serum Free Single", ["serum"]),
        ("LowVolume_Water_DispenseJet", ["water"]),
    ],
)
def test_a_vendors_liquid_class_is_known_by_its_words(name, liquids):
    assert entries.liquids_named(name) == liquids


@pytest.mark.parametrize(
    ("content", "keys", "warning"),
    [
        (CLEAN.replace(")\n", "),Sample ID\n").replace("10\n", "10,x\n"), {}, "not used: 'Sample ID'"),
        (CLEAN + "S,A1,D,A1,0\n", {}, "volume of 0, and are left out: 4."),
        ("Source Well,Destination Well,Transfer Volume\nA1,B2,10000\nB2,A3,2500", ENDS, "taken to be in nL"),
        (CLEAN.replace("S,", "Source[1],"), ENDS, "'Source[1]' is taken to be the step's, S."),
        (
            "Source Labware,Source Slot,Source Well,Source Aspiration Height Above Bottom (in mm),"
            "Dest Labware,Dest Slot,Dest Well,Volume (in ul)\nnest_96,1,A1,1,nest_96,one/deck2,B2,10\n"
            "nest_96,1,B2,1,nest_96,one/deck2,A3,2.5\n",
            {"source": "S"},
            "'nest_96' is taken to be the step's, S.",
        ),
    ],
)
async def test_what_is_left_out_or_assumed_is_said(check, content, keys, warning):
    report = await check(content, **keys)
    (message,) = said(report, "warnings")
    assert (moves(report), warning in message) == (MOVES, True)


@pytest.mark.parametrize(
    ("count", "names"),
    [
        (384, "Greiner 384|384_Well_Greiner|Greiner_384PS_781904|384LDV_AQ_B2|Corning_384_3577|３８４孔板"),
        (96, "96 Deep Well|Cos_96_DW_1mL|MTP96|96-well 384 uL|96 Well 12 column|DWP 96 2.2 mL|Nunc 96 #384"),
        (24, "Costar 24|24well|24 Well on 96 carrier"),
        (None, "|Trough 384 uL|Vial_96µl|Greiner 781096|AB-0384|12-565-384|Cat. 384|96微升|8 x 12|1.6 mL|v6"),
    ],
)
def test_a_rack_type_says_how_many_wells_it_has(count, names):
    for name in names.split("|"):
        assert entries.well_counts(name) == {count} - {None}, name


async def test_a_second_volume_is_an_error_and_a_report_or_a_concentration_is_none(check):
    async def with_column(heading, cell="30"):
        return await check(f"{HEADER.strip()},{heading}\nS,A1,D,B2,10,{cell}\n")

    asking = "Buffer (uL)|buffer_ul|Water µl|TE/uL|Cells [mL]|DMSO (nL)|稀释液（μL）|水/微升|Final Volume"
    for column in [*([each] for each in asking.split("|")), ["Buffer", "30 uL"], ["Actual delay"]]:
        (error,) = said(await with_column(*column))
        assert error.endswith("which a worklist cannot ask for here."), column
    harmless = (
        "Actual Volume|Current Fluid Volume|Current Fluid Height|Survey Volume (uL)|Volume remaining (uL)|"
        "Remaining (uL)|剩余体积（μL）|Conc (ng/uL)|conc_ng_ul|Cells/mL|密度（个/mL）|Result|% DMSO"
    )
    for column in [*([each] for each in harmless.split("|")), ["Buffer (uL)", "0 uL"]]:
        assert moves(await with_column(*column)) == MOVES[:1], column


async def test_a_volume_that_rounds_to_nothing_is_given_as_it_was_written(check):
    (error,) = said(await check(HEADER + "S,A1,D,A1,25 nL"))
    assert "0.025 uL (25 nL) makes a stroke of 0 uL" in error


async def test_every_wrong_line_of_a_table_is_named(check):
    lines = {
        "S,A1,D,I1,5,": "D has no well 'I1'",
        "S,A1,NOPE,A1,5,": "no labware 'NOPE'",
        "S,,D,A1,5,": "S has several wells",
        "S,A1,,A1,5,": "no destination labware",
        "S,A1,D,A1,,": "no volume",
        "S,A1,D,A1,-5,": "is -5 uL",
        "S,A1,D,A1,5 mg,": "mg",
        'S,A1,D,A1,"1,250",': "may group thousands",
        "S,9,D,A1,5,": "robots count differently",
        "T,A1,D,A1,5,": "rack of tips",
        "S,A1,D,A1,5,Honey": "'Honey' names no liquid",
        "S,A1,D,A1,5,DMSO in water": "both dmso and water",
        "S,A1,D,A1,5,,extra": "more cells than the header",
    }
    errors = said(await check("\n".join([HEADER.strip() + ",Liquid Class", *lines, "S,A1,D,A1,5,"])))
    for number, (error, cause) in enumerate(zip(errors, lines.values(), strict=True), 2):
        assert error.startswith(f"Line {number} of the worklist: ")
        assert cause in error


@pytest.mark.parametrize(
    ("content", "keys", "line", "cause"),
    [
        (CLEAN.replace(" (uL)", ""), {}, 1, "'Volume' has no unit"),
        (CLEAN.replace(" (uL)", "").replace("10", "10 uL"), {}, 3, "'2.5' has no unit"),
        (CLEAN.replace("Source,", "Dest,"), {}, 1, "give the destination labware"),
        (HEADER + "S,A1,D,A1,5", {"source": "R"}, 2, "Its source is S, and the step's is R"),
        (HEADER + "S,A1,D,A1,5", {"volume_ul": 6}, 2, "the step's volume_ul is 6"),
        ("Source Barcode,Source Well,Well,Vol_uL\nOTHER,A1,A1,5", ENDS, 2, "no labware 'OTHER'"),
        ("Source Well,Well,Vol_uL,MixCycles\nA1,A1,5,0\nA1,A2,5,3", ENDS, 3, "'MixCycles' is '3'"),
        ("Source Well,Well,Vol_uL,Water Volume\nA1,A1,5,15", ENDS, 2, "'Water Volume' is '15'"),
        ("Source Row,Source Column,Well,Vol_uL\n1,1,A1,5", ENDS, 2, "from 0 or from 1"),
        ("A;S;;;97;;5\nD;D;;;1;;5\n", {}, 1, "S has no position 97"),
        ("A;S;;;1;;5\nD;D;;;0;;5\n", {}, 2, "D has no position 0"),
        ("A;S;;;1;;5\nD;D;;384 Well, landscape;9;;5\n", {}, 2, "D has other wells"),
        ("A;S;;;1;;5\nD;D;;Greiner 384;17;;5\n", {}, 2, "D has other wells"),
        ("A;S;;;1;;5\nD;BIG;;96 Deep Well;17;;5\n", {}, 2, "BIG has other wells"),
        ("A;U;;96 Well;5;;5\nD;D;;;1;;5\n", {}, 1, "U has other wells"),
        ("Source Plate Type,Source Well,Well,Vol_uL\n384PP_DMSO2,A1,A1,5", ENDS, 2, "S has other wells"),
        ("Source Well,Dest Plate Type,Dest Pos,Vol_uL\nA1,1536LDV,A1,5", ENDS, 2, "D has other wells"),
        ("A;R12;;;2;;5\nD;D;;;1;;5\n", {}, 1, "robots count differently"),
        ("A;S;;;1;;5\nD;D;;;1;;4\nW;\n", {}, 1, "draws 5 uL, and its D records dispense 4"),
        ("A;S;;;1;;5\nA;S;;;2;;5\nD;D;;;1;;5\n", {}, 1, "dispense 0 uL"),
        ("W;\nD;D;;;1;;5\n", {}, 2, "has drawn nothing"),
        ("A;S;;;1;;5,5\nD;D;;;1;;5.5\n", {}, 1, "'5,5' is no volume"),
        ("A;S;;;1;;5\nD;D;;;1;5\n", {}, 2, "no volume"),
        ("A;S;;;1;;5;;;1\nA;S;;;2;;5;;;2\nD;S;;;2;;5;;;1\nD;D;;;1;;5;;;2\n", {}, 3, "another tip has drawn"),
        ("R;S;;;1;8;D;;;1;8;5\n", {}, 1, "several wells of S"),
        ("R;R;;;1;8;D;;;8;1;5\n", {}, 1, "range of destinations"),
        ('B;Aspirate(1,"Water","5");\n', {}, 1, "script command"),
        ("C;\nTW;1;30\n", {}, 2, "record 'TW' cannot be carried out"),
        (HEADER + "S,A1,D,A1,15\n" * 13 + "S,A1,D,A2,15\n", {}, 15, "210 uL"),
    ],
)
async def test_what_cannot_be_carried_out_is_refused_by_its_line(check, content, keys, line, cause):
    (error,) = said(await check(content, None, **keys))
    assert error.startswith((f"Line {line} of", f"Line {line}:"))
    assert cause in error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header"),
        (HEADER, "no transfers"),
        ("C;nothing\n", "no transfers"),
        ("Source Well,Destination Well,Volume (uL)\nA1,A1,5", "names no source labware"),
        ("Source,Source Well,Destination,Destination Well\nS,A1,D,A1", "has no volumes"),
        ("源板,体积\n甲,5".encode("gbk"), "not text in the encoding utf-8"),
        (b"x" * (10**7 + 1), "larger than 10 MB"),
        (b"C;" + b"x" * 10**7, "larger than 10 MB"),
        ("R;R;;;1;1;BIG;;;1;384;1\n" * 131, "at most 50,000 transfers"),
        (HEADER + "S,Z9,D,A1,5\n" * 5000, "stopped after 100 wrong lines"),
    ],
    ids=lambda each: each if len(each) < 35 and isinstance(each, str) else "",
)
async def test_a_file_that_is_no_worklist_says_why(check, content, cause):
    assert cause in said(await check(content, None))[-1]
