import io
from pathlib import Path

import pytest

from hardware_mcp.cli import main
from hardware_mcp.cli.command import Call
from tests.bridges.howto import section
from tests.onboarding.generator.support import SAMPLES, add_instance, answer, generate, hwmcp, part, review
from tests.support.labs import edit


@pytest.fixture
def folder(lab):
    return Path(generate(lab, SAMPLES / "oven.csv")["folder"])


def contents(folder):
    return {each: each.read_bytes() for each in folder.parent.rglob("*") if each.is_file()}


def still_open(lab):
    code, shown = hwmcp(lab, "type", "review", "Made")
    assert code == 1
    return {(each["section"], each["key"]): each for each in shown["open"]}


def test_a_real_unit_can_use_the_type_only_after_the_review(lab, folder):
    add_instance(lab, {"host": "127.0.0.1"})
    code, checked = hwmcp(lab, "check")
    assert (code, checked["errors"][0]["code"]) == (1, "draft_type")
    assert "Made is a draft" in checked["errors"][0]["message"]
    review(lab, {"stop": "heating"}, {"reset": "remove", "ramp": "remove"}, {"bake_time": "1 .. 2 h"})
    assert hwmcp(lab, "check")[0] == 0
    assert part(lab, "safety") == {
        "hard_limits": {
            "setpoint": {"min": 20.5, "max": 250},
            "fan_speed": {"min": 0, "max": 100},
            "bake_time": {"min": 1, "max": 7200},
        },
        "e_stop": {"safe_state": {"heating": False}},
    }
    capabilities = part(lab, "capabilities")
    assert (capabilities["actions"], capabilities["properties"]["ramp"]["access"]) == ({}, "get")
    assert part(lab, "references/provenance")["decisions"]["limits"]["bake_time"]["answer"] == "1 .. 2 h"
    assert "no draft" in hwmcp(lab, "type", "review", "Made")[1]["error"]["message"]


def test_every_limit_write_and_question_is_shown_beside_its_source(lab, folder):
    items = still_open(lab)
    assert [key for section, key in items if section == "writes"] == [
        *("setpoint", "fan_speed", "bake_time", "ramp", "heating", "reset")
    ]
    assert items["limits", "setpoint"]["now"] == {"min": 20.5, "max": 250, "unit": "degC"}
    assert "Max: 250.0" in items["limits", "setpoint"]["source"]["quote"]
    assert items["questions", "word_order"]["choices"] == ["high", "low"]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"limits": {"bake_time": "accept"}}, "still lacks its min and max"),
        ({"limits": {"bake_time": {"max": 5}}}, "still lacks its min"),
        ({"limits": {"bake_time": "5 .. 1"}}, "above its max"),
        ({"limits": {"bake_time": "0 .. 5 mL"}}, "does not measure"),
        ({"limits": {"bake_time": {"allowed": "x"}}}, "allowed"),
        ({"limits": {"fan_speed": "0 .. 70000"}}, "does not fit"),
        ({"limits": {"fan_speed": "unlimited: why not"}}, "has its bounds"),
        ({"limits": {"bake_tme": "0 .. 5"}}, "not among the limits"),
        ({"questions": {"word_order": "middle"}}, "does not answer"),
        ({"questions": {"interlocks": " "}}, "does not answer"),
        ({"limit": {}}, "no section"),
    ],
)
def test_one_wrong_answer_changes_nothing(lab, folder, wrong, message):
    before = contents(folder)
    code, refused = answer(lab, {"writes": {"reset": "remove"}} | wrong)
    assert code == 3
    assert message in refused["error"]["message"]
    assert contents(folder) == before


def test_a_blank_file_is_filled_in_by_degrees_and_a_later_edit_is_shown_again(lab, folder):
    file = lab.parent / "blank.yaml"
    assert hwmcp(lab, "type", "review", "Made", "--blank", file)[0] == 0
    assert "# Source, line 3: Address: 40001" in file.read_text(encoding="utf-8")
    edit(file, '"heating":', '"heating": accept')
    edit(file, '"word_order":', '"word_order": low')
    for _ in range(2):
        assert hwmcp(lab, "type", "review", "Made", "--answers", file)[0] == 1
    assert hwmcp(lab, "type", "review", "Made", "--blank", file)[0] != 0
    assert ("writes", "heating") not in still_open(lab)
    assert "has been answered" in answer(lab, {"questions": {"word_order": "high"}})[1]["error"]["message"]
    protocol = folder / "protocol.yaml"
    protocol.write_bytes(protocol.read_bytes().replace(b"coil, address: 0", b"coil, address: 7"))
    assert still_open(lab)["writes", "heating"]["now"]["address"] == 7


def test_at_a_terminal_a_wrong_answer_is_asked_again_and_the_rest_can_wait(lab, folder, monkeypatch, capsys):
    def typed(*lines):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{each}\n" for each in lines)))
        return main(["type", "review", "Made", "--lab", str(lab)])

    monkeypatch.setattr(Call, "at_terminal", True)
    assert typed("middle", "low", "none", "", "No lid.", *["accept"] * 6) == 1
    assert "does not answer" in capsys.readouterr().err
    assert typed("It is at once.", ".. 200", "accept", "accept", "0 .. 60", "accept", "accept") == 0
    assert "Source, line 3" in capsys.readouterr().out
    limits = part(lab, "safety")["hard_limits"]
    assert (limits["setpoint"], limits["bake_time"]) == ({"min": 20.5, "max": 200}, {"min": 0, "max": 60})
    assert "verified: simulator" in (folder / "type.md").read_text(encoding="utf-8")


def test_a_type_whose_cases_fail_stays_a_draft(lab, folder):
    with (folder / "simulation/cases.yaml").open("a", encoding="utf-8") as file:
        file.write("- {name: Mine, steps: [{set: fan_speed, value: 101}]}\n")
    with pytest.raises(AssertionError, match="type test Made` fails"):
        review(lab)
    assert "verified: draft" in (folder / "type.md").read_text(encoding="utf-8")


def test_damaged_cases_are_named_with_their_line(lab, folder):
    (folder / "simulation/cases.yaml").write_text("cases:\n- {name: [\n", encoding="utf-8")
    assert "simulation/cases.yaml:" in hwmcp(lab, "type", "review", "Made")[1]["error"]["message"]


def test_a_draft_that_was_written_by_hand_can_be_reviewed(lab):
    assert hwmcp(lab, "type", "new", "Made")[0] == 0
    assert still_open(lab)["writes", "e_stop.halt"]["now"] == {
        "send": "STOP",
        "expect": "OK",
        "until": "!running",
    }
    review(lab)


@pytest.mark.parametrize("name", ["made", "XPeel", "../up"])
def test_a_type_is_never_overwritten(lab, folder, name):
    before = contents(folder)
    assert hwmcp(lab, "type", "generate", SAMPLES / "stage_sdk.py", "--name", name)[0] == 3
    assert contents(folder) == before


def test_a_failure_while_writing_leaves_no_folder(lab, monkeypatch):
    def full(path, content):
        if path.name == "safety.yaml":
            raise OSError("No space left")
        return write(path, content)

    write = Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", full)
    assert hwmcp(lab, "type", "generate", SAMPLES / "oven.csv", "--name", "Made")[0] == 3
    assert [each.name for each in lab.rglob("*")] == ["HardwareType"]


def test_the_how_to_works_as_written(lab):
    page = section("generate-a-type.md", "Generate a draft") + section("generate-a-type.md", "Review it")
    for kind, name in (("csv", "oven.csv"), ("yaml", "answers.yaml")):
        (lab.parent / name).write_text(page.split(f"```{kind}\n")[1].split("```")[0], encoding="utf-8")
    assert generate(lab, lab.parent / "oven.csv", name="Oven")["open_limits"] == ["fan"]
    assert hwmcp(lab, "type", "review", "Oven", "--answers", lab.parent / "answers.yaml")[0] == 0
    assert part(lab, "safety", "Oven")["hard_limits"]["setpoint"] == {"min": 20, "max": 200}


def test_removing_several_methods_leaves_the_others_whole(lab, tmp_path):
    methods = (f"    def {name}(self) -> None: ...\n" for name in ("prime", "purge", "rinse", "drain"))
    (source := tmp_path / "pump.py").write_text("class Pump:\n" + "".join(methods), encoding="utf-8")
    driver = Path(generate(lab, source)["folder"], "driver.py")
    before, shown = driver.read_text(encoding="utf-8").rstrip().split("\n\n"), still_open(lab)
    answer(lab, {"writes": {"prime": "remove", "rinse": "remove", "drain": "accept"}})
    kept = [each for each in before if "def do_prime" not in each and "def do_rinse" not in each]
    assert len(kept) == len(before) - 2
    assert driver.read_text(encoding="utf-8").rstrip().split("\n\n") == kept
    writes = {key: item for (section, key), item in still_open(lab).items() if section == "writes"}
    assert writes == {"purge": shown["writes", "purge"]}
