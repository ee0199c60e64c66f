import json
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from hardware_mcp.catalog import (
    InvalidLab,
    check,
    classes,
    load_applied,
    load_lab,
    load_type,
    warnings,
    yaml_reader,
)
from hardware_mcp.catalog.policy_diff import compare
from hardware_mcp.catalog.policy_store import activate, stage
from tests.support.daemon import Daemon, hwmcp
from tests.support.labs import DOSER_LAB, edit

PUMP = """\
format: 1
x-owner: 王
description: 注射泵
properties:
  primed: {type: boolean}
  setpoint_c: {type: number, unit: °C, access: get_set}
  pressure_bar: {type: number, unit: bar, optional: true}
actions:
  prime:
  dispense:
    parameters:
      volume_ul: {type: number, unit: µL}
"""


def write(lab, name, text, encoding="utf-8"):
    file = lab / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode(encoding))
    return file


def found(lab):
    return [(mistake.file, mistake.line, mistake.code) for mistake in check(lab)]


@pytest.fixture
def pump(lab, change):
    change("type.md", "liquid_dispenser", "pump")
    return write(lab, "Classes/pump.yaml", PUMP)


def test_a_lab_without_contracts_keeps_the_digest_that_the_first_release_gave_it(lab):
    assert load_lab(DOSER_LAB).digest == "6b3b77f5bc6204b5c9d604250bc0375c9ff188848923b40c61f5b356e7c201e7"
    before = load_lab(lab).digest
    write(lab, "Classes/README.md", "Contracts go here.")
    write(lab, "class/timetable.txt", "Mondays")
    assert load_lab(lab).digest == before


def test_every_shipped_contract_and_a_lab_s_own_fit_the_published_schema(pump):
    schema = Draft202012Validator(
        json.loads((Path(__file__).parents[2] / "schemas/class.schema.json").read_bytes())
    )
    assert len(classes.installed_files()) >= 15
    for name in classes.installed_files():
        (contract,), mistakes = classes.installed(name)
        assert not mistakes
        schema.validate(contract.node.data())
    edit(pump, "  prime:", "  prime: {}")
    own = yaml_reader.read(pump, "pump.yaml", []).data()
    schema.validate(own | {"x-note": 1})
    assert not schema.is_valid(own | {"note": 1})


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("primed: {type: boolean}", "primed: {type: boolean, access: get_set}", 6, "primed is a settable"),
        (", optional: true", "", 1, "pressure_bar is a property: number in bar"),
        ("  prime:", "  rinse:", 9, "a type has the action rinse"),
        ("µL", "mL", 19, "dispense has the parameter volume_ul: number in mL"),
        ("{type: number, unit: µL", "{type: integer, unit: µL", 19, "integer in µL"),
    ],
)
def test_a_type_is_held_to_the_lab_s_contract(lab, pump, old, new, line, message):
    assert check(lab) == warnings(lab) == []
    edit(pump, old, new)
    assert found(lab) == [("HardwareType/Doser/capabilities.yaml", line, "class_mismatch")]
    assert message in check(lab)[0].message
    with pytest.raises(InvalidLab, match=r"Classes/pump\.yaml"):
        load_type("Doser", lab)


@pytest.mark.parametrize(
    ("old", "new", "line", "code"),
    [
        ("format: 1", "format: 2", 1, "invalid_value"),
        ("properties:", "propertys:", 4, "unknown_key"),
        ("{type: boolean}", "{type: bool}", 5, "invalid_value"),
        ("{type: boolean}", "{unit: g}", 5, "missing_key"),
        ("optional: true", "optional: yes", 7, "invalid_value"),
        ("  prime:", "\tprime:", 9, "syntax"),
    ],
)
def test_a_mistake_in_a_contract_is_named_with_its_line(lab, pump, old, new, line, code):
    edit(pump, old, new)
    assert found(lab) == [("Classes/pump.yaml", line, code)]


def test_a_contract_as_windows_saves_it_is_the_same_contract(lab, pump):
    clean = load_lab(lab).digest
    write(lab, "Classes/pump.yaml", ("# A comment\n" + PUMP).replace("\n", "\r\n"), "utf-8-sig")
    write(lab, "Classes/desktop.ini", "")
    assert load_lab(lab).digest == clean


@pytest.mark.parametrize(
    ("name", "file", "code"),
    [
        *((f"Classes/pump{end}", None, "misnamed_file") for end in (".yml", ".YAML", ".yaml.txt", " .yaml")),
        ("Classes/pump.yaml.yaml", None, "misnamed_file"),
        ("Classes/pump/class.yaml", "Classes/pump", "misnamed_file"),
        ("classes/pump.yaml", "classes", "misnamed_file"),
        ("Classes/Heater.yaml", None, "name_clash"),
        ("Classes/Pump.yaml", "HardwareType/Doser/type.md", "name_clash"),
    ],
)
def test_a_contract_is_never_passed_over_for_the_spelling_of_its_name(lab, change, name, file, code):
    change("type.md", "liquid_dispenser", "pump")
    write(lab, name, PUMP)
    assert [(mistake.file, mistake.code) for mistake in check(lab)] == [(file or name, code)]


def test_a_contract_that_has_no_effect_is_warned_of(lab):
    write(lab, "Classes/pump.yaml", PUMP)
    write(lab, "Classes/liquid_dispenser.yaml", "")
    assert check(lab) == []
    assert [(warning.file, warning.code) for warning in warnings(lab)] == [
        ("Classes/liquid_dispenser.yaml", "empty_class"),
        ("Classes/pump.yaml", "unused_class"),
    ]


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("liquid_dispenser", "actions:\n  dispense: {}"),
        ("heater", "properties:\n  heater_on: {type: boolean}"),
        ("heater", "properties:\n  temperature_c: {type: number, unit: K}"),
        ("heater", "properties:\n  temperature_c: {type: number, unit: degC, optional: true}"),
        ("plate_peeler", "actions:\n  peel: {optional: true}"),
    ],
)
def test_a_lab_cannot_weaken_a_shipped_contract(lab, name, entry):
    write(lab, f"Classes/{name}.yaml", entry)
    assert found(lab) == [(f"Classes/{name}.yaml", 2, "class_weakened")]


def test_a_lab_adds_to_a_shipped_contract_which_still_holds(lab, change):
    write(lab, "Classes/liquid_dispenser.yaml", "actions: {rinse: {}}")
    change("capabilities.yaml", "unit: uL", "unit: nL")
    rinse, volume = (mistake.message for mistake in check(lab))
    assert "has the action rinse" in rinse
    assert "volume_ul: number in uL" in volume


@pytest.mark.parametrize(
    ("old", "new", "what", "loosens"),
    [
        ("  prime:\n", "", "actions.prime", True),
        ("  prime:\n", "  prime: {optional: true}\n", "actions.prime", True),
        ("  prime:\n", "  prime:\n  purge:\n", "actions.purge", False),
        (", access: get_set", "", "properties.setpoint_c", True),
        ("{type: boolean}", "{type: boolean, description: Full.}", "properties.primed", False),
        ("注射泵", "A pump.", "description", False),
    ],
)
def test_a_contract_is_applied_like_any_other_file(lab, pump, old, new, what, loosens):
    activate(before := stage(lab))
    edit(pump, old, new)
    assert load_applied(lab).classes == before.classes
    after = stage(lab)
    assert after.digest != before.digest
    assert after.devices["doser-01"].digest == before.devices["doser-01"].digest
    assert [(each.what, each.loosens) for each in compare(before, after)] == [(f"class.pump.{what}", loosens)]


def test_check_apply_and_a_backup_at_the_command_line(lab, change, tmp_path):
    change("type.md", "liquid_dispenser", "pump")
    with Daemon(lab) as daemon:
        file = write(lab, "Classes/pump.yaml", PUMP.replace("  prime:", "  rinse:"))
        code, report = daemon.run("check")
        assert (code, report["errors"][0]["code"]) == (1, "class_mismatch")
        assert daemon.run("apply", "--yes", token=daemon.token)[1]["error"]["code"] == "invalid_lab"

        edit(file, "rinse", "prime")
        code, applied = daemon.run("apply", "--yes", token=daemon.token)
        assert (code, applied["changes"][0]["what"]) == (0, "class.pump")
        assert not any(each["loosens"] for each in applied["changes"])
        assert daemon.run("backup", tmp_path / "lab.zip", token=daemon.token)[0] == 0

        file.unlink()
        _, declined = daemon.run("apply", token=daemon.token)
        assert (declined["changes"][0]["what"], declined["changes"][0]["loosens"]) == ("class.pump", True)
    assert hwmcp("restore", tmp_path / "lab.zip", "--lab", tmp_path / "new")[0] == 0
    assert load_applied(tmp_path / "new").digest == load_lab(tmp_path / "new").digest == applied["digest"]


@pytest.fixture
def package(lab, change, tmp_path, monkeypatch):
    """Installs a package of contracts, for the commands that are run afterwards."""
    change("type.md", "liquid_dispenser", "pump")

    def install(module, contract):
        write(tmp_path, "acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
        write(tmp_path, "acme-1.dist-info/entry_points.txt", f"[hardware_mcp.classes]\nacme = {module}\n")
        write(tmp_path, "acme_lab/classes/pump.yaml", contract)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return install


def in_new_process(*arguments):
    return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=False).stdout


def checked(lab):
    return json.loads(in_new_process("-m", "hardware_mcp", "check", "--json", "--lab", lab))


def applied_digest(lab):
    code = "import pathlib, sys; from hardware_mcp.catalog import load_applied;"
    code += "print(load_applied(pathlib.Path(sys.argv[1])).digest)"
    return in_new_process("-c", code, lab).strip()


@pytest.mark.parametrize(
    ("contract", "message"),
    [
        (PUMP.replace("  prime:", "  rinse:"), "In the class pump, a type has the action rinse"),
        ("actions: [", "not valid YAML"),
    ],
    ids=["stricter", "broken"],
)
def test_a_package_s_contract_is_checked_and_leaves_the_applied_policy_in_force(
    lab, package, contract, message
):
    policy = stage(lab)
    activate(policy)
    package("acme_lab.classes", contract)
    (error,) = checked(lab)["errors"]
    assert message in error["message"]
    assert applied_digest(lab) == policy.digest


@pytest.mark.parametrize("module", ["acme_lab.clases", "acme_gone.classes"])
def test_an_entry_point_that_names_no_package_is_a_warning(lab, package, module):
    package(module, PUMP)
    report = checked(lab)
    assert report["valid"]
    assert [module in each["message"] for each in report["warnings"]] == [True]
