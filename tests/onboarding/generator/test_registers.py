import openpyxl
import pytest

from hardware_mcp.onboarding.generator import registers
from tests.onboarding.generator.support import SAMPLES, answer, generate, hwmcp, part, refusal, review

OVEN = (SAMPLES / "oven.csv").read_text(encoding="utf-8")
CHINESE = """\
烘箱通讯协议 V1.2;;;
;;;
寄存器地址;参数名称;英文名;数据类型;读写;系数;单位;范围
0x0000;当前温度;;有符号整数;只读;0,1;℃;
0x001A;设定温度;Setpoint;有符号整数;读写;0,1;℃;-20,5～250,0
0x001B;保留;;;;;;
0x001C;运行模式;Mode;无符号整数;读写;;;0：停止 1：运行
"""


def table(lab, text, name="table.csv", encoding="utf-8"):
    (file := lab.parent / name).write_text(text, encoding=encoding)
    return file


def addresses(lab):
    return {name: (p["table"], p["address"]) for name, p in part(lab, "protocol")["modbus"]["get"].items()}


def test_a_table_gives_a_type_whose_real_driver_passes_on_its_simulator(lab):
    made = generate(lab, SAMPLES / "oven.csv")
    assert addresses(lab) == {
        "temperature": ("input", 0),
        "setpoint": ("holding", 0),
        "fan_speed": ("holding", 1),
        "bake_time": ("holding", 2),
        "ramp": ("holding", 4),
        "heating": ("coil", 0),
    }
    assert made["limits"]["setpoint"] == {"min": 20.5, "max": 250}
    assert (made["open_limits"], made["actions"]) == (["bake_time"], ["reset"])
    assert "address_base" not in made["questions"]
    assert part(lab, "references/provenance")["limits"]["setpoint"]["where"] == "line 3"
    folder = lab / "HardwareType/Made"
    assert (folder / "references/source-oven.csv").read_text(encoding="utf-8") == OVEN
    assert "consistency only" in (folder / "type.md").read_text(encoding="utf-8")
    report = hwmcp(lab, "type", "test", "Made")[1]
    assert (report["passed"], report["derived"], len(report["cases"])) == (True, False, 7), report


def test_a_workbook_gives_the_same(lab):
    book = openpyxl.Workbook()
    for line in ["Register map", "", *OVEN.splitlines()]:
        book.active.append([int(cell) if cell[:1] in ("3", "4") else cell for cell in line.split(",")])
    book.save(lab.parent / "oven.xlsx")
    generate(lab, lab.parent / "oven.xlsx")
    generate(lab, SAMPLES / "oven.csv", name="Plain")
    for file in ("protocol", "capabilities", "safety"):
        assert part(lab, file) == part(lab, file, "Plain")


def test_a_chinese_table_with_a_title_semicolons_decimal_commas_and_hexadecimal(lab):
    file = table(lab, CHINESE, encoding="gbk")
    assert "encoding" in refusal(lab, file)
    made = generate(lab, file, "--encoding", "gbk")
    assert addresses(lab) == {
        "register_0000": ("holding", 0),
        "setpoint": ("holding", 26),
        "mode": ("holding", 28),
    }
    assert made["limits"] == {"setpoint": {"min": -20.5, "max": 250}, "mode": {"allowed": [0, 1]}}
    spec = part(lab, "capabilities")["properties"]["register_0000"]
    assert (spec["unit"], spec["resolution"], spec["description"]) == ("degC", 0.1, "当前温度")
    assert "address_base" not in made["questions"]


@pytest.mark.parametrize(
    ("written", "base", "address"),
    [
        *(("10", "0", 10), ("10", 1, 9), ("001AH", "1", 25), ("0010", "hex-0", 16)),
        *(("40000", "whole", 40000), ("40125", "whole", 40125), ("40125", "reference", 124)),
    ],
)
def test_an_ambiguous_address_is_asked_about_and_the_answer_moves_it(lab, written, base, address):
    made = generate(lab, table(lab, f"Address,Name,Type,Access\n{written},Speed,uint16,RW\n"))
    assert "address_base" in made["questions"]
    answer(lab, {"questions": {"address_base": base}})
    section = part(lab, "protocol")["modbus"]
    assert section["get"]["speed"]["address"] == section["set"]["speed"]["address"] == address


def test_what_a_scale_or_a_range_may_mean_is_asked(lab):
    rows = "Register,Name,Type,R/W,Scale,Range\n40001,A,int16,RW,0.1,0-1500\n40002,B,float,RW,10,0-50\n"
    assert generate(lab, table(lab, rows))["open_limits"] == ["b"]
    review(lab, questions={"ranges": "counts", "scale": "divided", "word_order": "low"})
    section = part(lab, "protocol")["modbus"]
    assert (section["set"]["b"]["scale"], section["word_order"]) == (0.1, "little")
    assert part(lab, "safety")["hard_limits"]["a"] == {"min": 0, "max": 150}


@pytest.mark.parametrize(
    ("span", "limit"),
    [
        ("-20--5", {"min": -20, "max": -5}),
        ("5 … 60 s", {"min": 5, "max": 60}),
        ("1..2 min", {"min": 60, "max": 120}),
        ("5 to 60", {"min": 5, "max": 60}),
        ("0x00~0xFF", {"min": 0, "max": 255}),
        ("0-70000", None),
        ("60-5", None),
        ("see page 7", None),
        ("00:00~23:59", None),
        ("0-1,500", None),
        ("0-10 or 20-30", None),
        ("0~2 (0:停止 1:运行 2:自整定)", {"allowed": [0, 1, 2]}),
        ("0:关闭, 1~600:秒, 999:锁定", None),
        ("Bit0:加热 Bit1:制冷", None),
        ("bit 0 = heat, bit 1 = cool", None),
        ("-1: back, 0: off, 1: on", None),
        ("0:9600 1:19200 2:none 3:auto", None),
    ],
)
def test_a_range_is_taken_only_where_it_is_clear(lab, span, limit):
    made = generate(lab, table(lab, f"Register;Name;Type;Access;Unit;Range\n40001;T;int16;RW;s;{span}\n"))
    assert made["limits"].get("t") == limit


def test_what_follows_a_number_is_a_unit_only_if_it_is_one(lab):
    rows = "Address;Signal name;Type;Zugriff;Scale;Unit;Range\n"
    rows += "0;A;word;RW;;;0~5k\n1;B;word;RW;;;0~2×量程\n2;C;word;RW;;;1s~10min\n"
    rows += "3;D;word;Lesen/Schreiben;;;0-900 U/min\n4;E;word;R;0,1 °C/bit;℃;\n"
    rows += "5;F;word;RW;0,5%;mL/min;\n6;G;word;RW;10 ms;s;\n"
    made = generate(lab, table(lab, rows))
    assert made["limits"] == {"d": {"min": 0, "max": 900}}
    units = {name: spec.get("unit") for name, spec in part(lab, "capabilities")["properties"].items()}
    assert units == {"a": None, "b": None, "c": None, "d": "rpm", "e": "degC"}
    assert "'10 ms' is not in its unit" in made["questions"]["row_2"]


def test_nothing_is_writable_unless_the_table_says_so_and_an_odd_row_is_a_question(lab):
    made = generate(lab, table(lab, "Address,Name,Type\n0,Speed,uint16\n1,Clock,BCD\nsoon,Later,uint16\n"))
    assert "set" not in part(lab, "protocol")["modbus"]
    assert "'BCD'" in made["questions"]["row"]
    assert "Line 4" in made["questions"]["row_2"]


def test_a_raised_digit_in_a_scale_is_an_exponent(lab):
    generate(lab, table(lab, "Register;Name;Type;Access;Scale\n40001;A;word;R;10²\n40002;B;word;R;×10⁻¹\n"))
    assert [each["scale"] for each in part(lab, "protocol")["modbus"]["get"].values()] == [100, 0.1]


def test_two_type_columns_an_exponent_and_a_bound_that_names_another_parameter(lab):
    rows = "Address;Name;Type;Data type;Access;Scale;Min;Max\n"
    rows += "0;A;Input;long;R;1E-01\n1;B;Holding;word;RW;;SPL;9\n"
    generate(lab, table(lab, rows))
    assert part(lab, "protocol")["modbus"]["get"]["a"] == {
        "table": "input",
        "address": 0,
        "type": "int32",
        "scale": 0.1,
    }
    assert part(lab, "safety")["hard_limits"]["b"] == {
        "max": 9,
        "unlimited": "Open: the source gives no min.",
    }


@pytest.mark.parametrize(
    ("written", "address"),
    [
        *(
            (each, 101)
            for each in ("40,102", "400,102", "40102.0", "40102.00", "4x0102", "4-0102", "4:00102")
        ),
        *(("1,000", 1000), ("100,101", 100), ("40102-40103", 101), ("4-5", 4)),
    ],
)
def test_an_address_is_read_as_spreadsheets_and_vendors_write_it(lab, written, address):
    draft = registers.read(table(lab, f"Address;Name;Type;Access\n{written};A;int16;RW\n"), None, None)
    assert draft.properties["a"].set == {"table": "holding", "address": address, "type": "int16"}


def test_what_would_be_a_silent_guess_is_asked(lab):
    rows = "Address;Name;Type\n0;Скорость;float\n1;B;word\n2;C;word\n2.0;Ready;word\nD100;E;word\n"
    made = generate(lab, table(lab, rows))
    assert "because of D100." in made["questions"]["hex"]
    assert ": register_0 and b. " in made["questions"]["overlap"]
    assert part(lab, "protocol")["modbus"]["get"]["ready"]["bit"] == 0


def test_a_table_that_is_too_large_or_none_is_refused(lab):
    rows = "".join(f"{n},R{n}\n" for n in range(501))
    assert "more than 500" in refusal(lab, table(lab, f"Address,Name\n{rows}"))
    rows = "".join(f"{n},R{n},BCD\n" for n in range(501))
    assert "500 rows of table.csv are not understood. Line 2" in refusal(
        lab, table(lab, f"Address,Name,Type\n{rows}")
    )
    assert "column of addresses" in refusal(lab, table(lab, "a,b\n1,2\n"))
    assert "no property" in refusal(lab, table(lab, "Address,Name\n"))
