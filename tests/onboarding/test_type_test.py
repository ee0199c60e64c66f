import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hardware_mcp import catalog
from hardware_mcp.conformance import type_test
from hardware_mcp.onboarding import installer
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio
HOW_TO = Path(__file__).parents[2] / "docs" / "add-an-instrument.md"


async def problems(name, lab):
    report = (await type_test.run(name, lab)).to_json()
    found = [problem for case in report["cases"] for problem in case["problems"]]
    assert report["passed"] == (not found)
    return found


async def test_a_new_type_passes_as_made(tmp_path):
    installer.new(tmp_path, "Stirrer")
    assert await problems("Stirrer", tmp_path) == []


async def test_every_kind_of_expectation_can_fail(tmp_path):
    wrong = {
        "status": "failed",
        "error": "timeout",
        "result": {"speed": 1},
        "readings": {"speed_rpm": True},
        "state": "FAILED",
        "alarms": ["1"],
        "received": ["SPEED 1", "SPEED 1"],
        "not_received": ["SPEED"],
        "simulator": {"speed_rpm": 2},
    }
    steps = [{"set": "speed_rpm", "value": 1, "expect": {key: value}} for key, value in wrong.items()]
    steps += [{"invoke": "start"}, {"fault": "melt"}, {"get": ["sped"]}]
    cases = [{"name": str(step), "steps": [step]} for step in steps]
    file = installer.new(tmp_path, "Stirrer") / "simulation" / "cases.yaml"
    file.write_text(json.dumps({"cases": cases}), encoding="utf-8")
    report = (await type_test.run("Stirrer", tmp_path)).to_json()
    assert [case["name"] for case in report["cases"] if not case["passed"]] == [
        each["name"] for each in cases
    ]


@pytest.mark.parametrize(
    ("file", "old", "new", "told"),
    [
        ("protocol.yaml", '"LID?"', '"LOD?"', "lid_closed"),
        ("protocol.yaml", "halt: {send: STOP", "halt: {send: HALT", "stop was not confirmed"),
        ("simulation/simulator.py", "import LineSimulator", "import Nothing", "ImportError"),
        ("simulation/cases.yaml", "not_received", "not_recieved", "cases.yaml:12"),
        ("simulation/cases.yaml", "{invoke: finish,", "{", "exactly one of"),
    ],
)
async def test_a_mistake_in_a_type_is_found(tmp_path, file, old, new, told):
    edit(installer.new(tmp_path, "Stirrer") / file, old, new)
    assert told in " ".join(await problems("Stirrer", tmp_path))


async def test_a_type_without_a_simulator_is_tested_on_its_derived_twin(tmp_path):
    file = make_lab(tmp_path) / "HardwareType/Doser/simulation/cases.yaml"
    file.parent.mkdir()
    steps = [
        {"invoke": "prime"},
        {"change": {"lid_closed": False}},
        {"invoke": "purge", "expect": {"error": "interlock_open", "not_received": ["purge"]}},
    ]
    file.write_text(json.dumps({"cases": [{"name": "lid", "steps": steps}]}), encoding="utf-8")
    report = (await type_test.run("Doser", tmp_path)).to_json()
    assert (report["passed"], report["derived"], len(report["cases"])) == (True, True, 5)
    assert "derived" in report["note"]


async def test_the_how_to_works_as_written(tmp_path):
    installer.new(tmp_path, "Shutter")
    files = re.findall(r"`(Hardware\w+/\S+)`:\n\n```\w+\n(.*?)```", HOW_TO.read_text(encoding="utf-8"), re.S)
    assert len(files) == 8
    for name, text in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert catalog.check(tmp_path) == []
    assert await problems("Shutter", tmp_path) == []


def test_the_command_exits_1_on_failure_and_starts_no_daemon(tmp_path):
    edit(installer.new(tmp_path, "Stirrer") / "simulation/cases.yaml", "SPEED 300", "SPEED 3")
    code = "import sys; from hardware_mcp.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "type", "test", "Stirrer", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, False)
    assert [each.name for each in tmp_path.iterdir()] == ["HardwareType"]
