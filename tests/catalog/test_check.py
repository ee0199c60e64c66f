import shutil

import pytest

from hardware_mcp import catalog
from hardware_mcp.catalog.policy_store import stage
from hardware_mcp.catalog.yaml_reader import markdown_body
from hardware_mcp.model.errors import Refused
from tests.support.labs import edit, make_lab, unit_of_type

CAPS, SAFETY, PROTOCOL = "capabilities.yaml", "safety.yaml", "protocol.yaml"
CARD, LINK, LAB = "instance.md", "connection.yaml", "lab.yaml"
GUARDS, REQUIRE = "guards: [dispense, purge]", "lid_closed && temperature_c < 70"
BOMB = "x-0: &a0 [1, 1, 1, 1]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(15))

# The file, the edit, the one mistake's code and a part of its message.
ONE_MISTAKE = [
    (SAFETY, "max: 80", "mxa: 80", "unknown_key", "Did you mean max?"),
    (SAFETY, "hard_limits", "hard_limit", "unknown_key", "hard_limits?"),
    (SAFETY, "max: 80", "max: 80, max: 90", "duplicate_key", "line 2"),
    (SAFETY, "max: 80", "max: 80 °C", "invalid_value", "without quotes or a unit"),
    (SAFETY, "min: 5, max: 80", "min: 5", "missing_limit", "hard max"),
    (SAFETY, "min: 5,", "min: 85,", "invalid_limit", "above its max"),
    (SAFETY, "dispense.volume_ul", "dispense.volume", "unknown_name", "dispense.volume_ul?"),
    (SAFETY, GUARDS, "guards: [dispence]", "unknown_name", "dispense?"),
    (SAFETY, GUARDS, "guard: [dispense]", "unknown_key", "guards?"),
    (SAFETY, GUARDS, "guards: []", "invalid_interlock", "protects nothing"),
    (SAFETY, GUARDS, "while: args.volume_ul > 1", "invalid_interlock", "cannot use args"),
    (SAFETY, REQUIRE, "lid_close", "invalid_condition", "lid_closed?"),
    (SAFETY, REQUIRE, "args.volume_ul < 5", "invalid_condition", "not known"),
    (SAFETY, REQUIRE, "!dosing", "syntax", "needs quotes"),
    (SAFETY, "heater_on: false", "heater_on: off", "invalid_value", "true or false"),
    (SAFETY, "heater_on: false", "setpoint_c: 0", "invalid_value", "outside the hard limits"),
    (SAFETY, "heater_on: false", "primed: false", "unknown_name", "settable"),
    (SAFETY, "", "lease_end: {invoke: dispense}", "invalid_value", "needs volume_ul"),
    (SAFETY, "", "x-a: " + "[" * 5000, "too_large", "nested"),
    (SAFETY, "", BOMB, "too_large", "aliases"),
    (SAFETY, "", "#" * 2**20, "too_large", "1 MiB"),
    (SAFETY, "  reads", "\treads", "syntax", "tabs"),
    (SAFETY, "", "x-a: " + "[" * 21 + "]" * 21, "too_large", "20 deep"),
    ("type.md", "vendor: ", "vendor: " + "温" * 180_000, "too_large", "applied copy"),
    (LAB, "", "access: {requests_per_s: '500'}", "invalid_value", "without quotes"),
    (CAPS, "properties:", "propertys:", "unknown_key", "properties?"),
    (CAPS, "lid_closed: {access", "lid_closed: {acess", "unknown_key", "access?"),
    (CAPS, "volume_ul: {type: number", "volume_ul: {type: float", "invalid_value", "'number'"),
    (CAPS, "volume_ul: {", "volume_ul: {default: 9000, ", "invalid_value", "outside the hard limits"),
    (CAPS, "volume_ul: {", "volume_ul: {measured_by: nothing, ", "unknown_name", "numeric property"),
    (CAPS, "{primed: true}", "{primed: 1}", "invalid_value", "true or false"),
    (CAPS, "{primed: true}", "{primed: args.wet}", "unknown_name", "argument of prime"),
    (CAPS, "proof: primed", "proof: temperature_c", "invalid_condition", "not true or false"),
    (CAPS, "require_operator: true", "require_operator:", "invalid_value", "true or false"),
    (PROTOCOL, "driver: line", "driver: lines", "unknown_driver", "line?"),
    (PROTOCOL, "\nline:", "\nlinee:", "unknown_key", "line?"),
    (PROTOCOL, "timeout_ms", "timeout_s", "unknown_key", "timeout_ms?"),
    (PROTOCOL, "{volume_ul:.1f}", "{volume_ul:.1f} {speed}", "driver_mismatch", "speed"),
    (PROTOCOL, "port: 5025", "prot: 5025", "unknown_key", "port?"),
    (CARD, "type: Doser", "type: doser", "unknown_type", "Doser?"),
    (CARD, "type: Doser", "typ: Doser", "unknown_key", "type?"),
    (CARD, "max: 4000", "max: 6000", "loosened_limit", "max 5000"),
    (CARD, "max: 4000", "unlimited: trust me", "loosened_limit", "only tighten"),
    (CARD, "max: 4000", "max: 0.5", "invalid_limit", "no value left"),
    (CARD, "dispense.volume_ul: {max: 4000}", "heater_on: {allowed: [true]}", "invalid_limit", "a stop"),
    (LINK, "host: 127.0.0.1", "", "invalid_connection", "host"),
    (LINK, "host:", "hots:", "unknown_key", "host?"),
    (LINK, "", "password: hunter2", "plain_secret", "secret_ref"),
    (LINK, "", "secret_ref: hunter2", "plain_secret", "env:"),
    (LINK, "127.0.0.1", "tcp://me:hunter2@127.0.0.1", "plain_secret", "secret_ref"),
    (LINK, "", "password：hunter2", "syntax", "full-width"),
    (LAB, "", "notifications: {urls: ['tgram://hunter2/1']}", "plain_secret", "secret_ref"),
    (LAB, "", "notifications: {urls: ['json://localhost/a?token=hunter2']}", "plain_secret", "secret_ref"),
    (LAB, "", "notifications: {urls: [{secret_ref: hunter2}]}", "invalid_value", "env:"),
    (LAB, "", "http: {host: 0.0.0.0}", "insecure_http", "tls"),
    (LAB, "", "http: {tls: {certificate: lab.yaml, key: gone.pem}}", "missing_file", "tls.key"),
    (LAB, "", "simulation: {speed: 10}", "invalid_value", "doser-01"),
    (LAB, "", "format: 2", "invalid_value", "must be 1"),
]


@pytest.mark.parametrize(("name", "old", "new", "code", "says"), ONE_MISTAKE, ids=lambda each: each[:20])
def test_one_slip_gives_one_mistake(lab, change, name, old, new, code, says):
    file = change(name, old, new)
    [mistake] = catalog.check(lab)
    assert (lab / mistake.file, mistake.code) == (file, code)
    assert says in mistake.message
    assert "hunter2" not in mistake.message


def test_every_mistake_is_reported_at_once_on_its_line(lab, change):
    change("type.md", "class: ", "class: [")
    change(SAFETY, "max: 80", "mxa: 80")
    change(SAFETY, REQUIRE, "lid_shut")
    change(CARD, "location:", "place:")
    change(CARD, "4000", "6000")
    *found, broken = catalog.check(lab)
    lines = [(lab / each.file).read_text(encoding="utf-8").splitlines()[each.line - 1] for each in found]
    assert all(word in line for word, line in zip(["place", "6000", "mxa", "lid_shut"], lines, strict=True))
    assert (broken.file, broken.code) == ("HardwareType/Doser/type.md", "syntax")


@pytest.mark.parametrize("name", ["safety.yml", "Safety.yaml", "saftey.yaml", "safety.yaml.txt"])
def test_a_misnamed_file_is_named(lab, name):
    folder = lab / "HardwareType/Doser"
    (folder / SAFETY).rename(folder / name)
    assert [(lab / each.file, each.code) for each in catalog.check(lab)] == [(folder / name, "misnamed_file")]


@pytest.mark.parametrize(
    "name", ["lab.yml", "HardwareInstance/doser-01/safety.yaml", "HardwareType/Doser/safety.yml"]
)
def test_a_file_that_looks_enforced_and_is_not_is_named(lab, name):
    (lab / name).touch()
    assert [(each.file, each.code) for each in catalog.check(lab)] == [(name, "misnamed_file")]


@pytest.mark.parametrize("typed", ["12345", "007", "1.10", "1e3", "0x1F", "2026-01-02", "no", "true"])
def test_text_stays_as_typed(lab, change, typed):
    change(CARD, "SN001", typed)
    change("type.md", "1.0.0", typed)
    device = stage(lab).devices["doser-01"]
    assert (device.card.serial, device.type.card.version) == (typed, typed)


def test_files_as_people_save_them_mean_the_same(lab, change):
    clean = catalog.load_lab(lab).digest
    change(SAFETY, "hard_limits:", "x-low: &low {min: 5}\nhard_limits:\n  x-why: [free]")
    change(SAFETY, "{min: 5, max: 80}", "{<<: *low, max: 80}  # 注释")
    change(LAB, "", "---\n# nothing yet")
    for file in [*lab.rglob("*.yaml"), *lab.rglob("*.md")]:
        file.write_text("\n" + file.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert catalog.load_lab(lab).digest == clean
    assert markdown_body(lab / "HardwareInstance/doser-01/instance.md") == "Its syringe holds 4 mL."
    assert markdown_body(lab / "none.md") == ""


def test_another_encoding_is_named(lab, change):
    file = change(CARD, "Bench 2", "二号台")
    file.write_bytes(file.read_text(encoding="utf-8").encode("gbk"))
    assert [(each.line, "UTF-8" in each.message) for each in catalog.check(lab)] == [(4, True)]


def test_an_instance_tightens_one_end_and_keeps_the_other(lab, change):
    change(SAFETY, "max: 5000", "max: 5e3")
    limit = catalog.load_lab(lab).devices["doser-01"].hard_limits["dispense.volume_ul"]
    assert (limit.min, limit.max) == (1, 4000)


def test_a_standing_interlock_needs_a_way_to_make_the_device_safe(lab, change):
    change(SAFETY, GUARDS, "while: heater_on")
    assert catalog.check(lab) == []
    change(SAFETY, "safe_state: {heater_on: false}", "remote: false")
    assert [each.code for each in catalog.check(lab)] == ["invalid_interlock"]


def test_names_do_not_clash_with_options_or_each_other(lab, change):
    change(CAPS, "      volume_ul:", "      reason: {type: string}\n      volume_ul:")
    change(CAPS, "  dosing:", "  prime: {access: get, type: boolean}\n  dosing:")
    clashes = [each.message.split()[0] for each in catalog.check(lab) if each.code == "name_clash"]
    assert clashes == ["prime", "reason"]


def test_a_draft_type_drives_only_simulators(lab, change):
    change("type.md", "version:", "verified: draft\nversion:")
    assert [each.code for each in catalog.check(lab)] == ["draft_type"]
    change(LINK, "host: 127.0.0.1", "host: 127.0.0.1\nsimulated: external")
    assert [each.code for each in catalog.check(lab)] == ["draft_type"]
    change(LINK, "host: 127.0.0.1\nsimulated: external", "simulated: true")
    assert catalog.check(lab) == []


@pytest.mark.parametrize("name", ["Lab", "a@sim", "DOSER-01"])
def test_a_device_name_is_its_own(lab, name):
    if (lab / "HardwareInstance" / name).exists():
        pytest.skip("This file system ignores letter case.")
    shutil.copytree(lab / "HardwareInstance/doser-01", lab / "HardwareInstance" / name)
    assert [each.code for each in catalog.check(lab)] == ["name_clash"]


@pytest.mark.parametrize(("name", "spelt"), [("doser-02", "DOSER_02"), ("加液器 2", "加液器 2")])
def test_an_instance_reads_another_device_unless_that_is_simulated(lab, change, name, spelt):
    other = shutil.copytree(lab / "HardwareInstance/doser-01", lab / "HardwareInstance" / name)
    change(CARD, "limits:", f"interlocks: [{{name: b, guards: [prime], require: {spelt}.primed}}]\nlimits:")
    assert catalog.load_lab(lab).devices["doser-01"].interlocks[-1].other_devices == {name}
    edit(other / LINK, "host:", "simulated: external\nhost:")
    assert [each.code for each in catalog.check(lab)] == ["invalid_interlock"]


def test_a_type_is_compiled_once_for_all_its_instances(tmp_path):
    devices = catalog.load_lab(make_lab(tmp_path, {"a": 1, "b": 2})).devices
    assert devices["a"].type is devices["b"].type


def test_a_shipped_type_is_used_unless_the_lab_has_its_own(lab, tmp_path, monkeypatch):
    shipped = shutil.copytree(lab / "HardwareType", tmp_path / "shipped")
    monkeypatch.setattr(catalog.folders, "installed_types", lambda: {"Doser": shipped / "Doser"})
    assert [each.shipped for each in catalog.list_types(lab)] == [False]
    shutil.rmtree(lab / "HardwareType")
    doser = stage(lab).devices["doser-01"].type
    assert (doser.shipped, doser.source) == (True, shipped / "Doser")
    assert doser.files.folder.is_relative_to(lab / ".hwmcp")


def test_a_unit_takes_the_transport_and_limits_of_its_type(lab):
    unit = unit_of_type(lab, "Doser", host="127.0.0.1")
    assert (unit.connection.port, unit.hard_limits["setpoint_c"].max) == (5025, 80)
    with pytest.raises(Refused, match="no type"):
        catalog.load_type("Dozer", lab)


def test_a_parameter_shares_only_the_limits_of_one_that_is_like_it(lab, change):
    change(CAPS, "volume_ul: {", "volume_ul: {limited_as: prime.volume_ul, ")
    assert any("of the same kind and unit" in each.message for each in catalog.check(lab))
