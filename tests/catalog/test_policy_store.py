import shutil
from dataclasses import asdict

import pytest

from hardware_mcp import catalog
from hardware_mcp.catalog import digests, policy_diff, policy_store
from hardware_mcp.model.errors import Refused


def apply(lab):
    policy = policy_store.stage(lab)
    policy_store.activate(policy)
    return policy


def test_nothing_is_in_force_until_it_is_activated(lab, change):
    policy_store.stage(lab)
    with pytest.raises(Refused, match="No policy"):
        policy_store.load_applied(lab)
    first = apply(lab)
    assert first.digest == catalog.load_lab(lab).digest
    change("safety.yaml", "max: 80", "max: 90")
    policy_store.stage(lab)
    shutil.rmtree(lab / "HardwareType")
    loaded = policy_store.load_applied(lab)
    assert (loaded.digest, loaded.devices["doser-01"].hard_limits["setpoint_c"].max) == (first.digest, 80)


def test_the_copy_holds_code_and_data_but_no_references(lab, change):
    for name in ("simulation/table.csv", "references/manual.txt", "__pycache__/a.pyc", "codec.py"):
        change(name, "", "1")
    folder = apply(lab).devices["doser-01"].type.files.folder
    held = {each.relative_to(folder).as_posix() for each in folder.rglob("*.*")}
    assert held - set(digests.TYPE_FILES) == {"simulation/table.csv", "codec.py"}


def test_prose_is_in_no_digest(lab, change):
    old = apply(lab)
    change("type.md", "1.0.0", "1.1.0")
    for name in ("type.md", "instance.md", "safety.yaml", "references/manual.txt", "experience.md"):
        change(name, "", "# More.")
    new = policy_store.stage(lab)
    assert (new.digest, policy_diff.compare(old, new)) == (old.digest, [])
    assert new.devices["doser-01"].type.card.version == "1.1.0"


def test_an_unchanged_device_keeps_its_digest_and_folder(lab, change):
    shutil.copytree(lab / "HardwareInstance/doser-01", lab / "HardwareInstance/b")
    old = apply(lab).devices
    change("instance.md", "4000", "3000")
    new = apply(lab).devices
    assert (new["b"].digest, new["b"].type.files.folder) == (old["b"].digest, old["b"].type.files.folder)
    assert new["doser-01"].digest != old["doser-01"].digest


@pytest.mark.parametrize("pattern", ["*.json", "current", "types/*/*/safety.yaml", "types/*/*/codec.py"])
def test_an_altered_copy_is_refused_until_it_is_applied_again(lab, change, pattern):
    change("codec.py", "", "A = 1")
    digest = apply(lab).digest
    [file] = (lab / ".hwmcp/policy").glob(pattern)
    file.write_bytes(file.read_bytes() + b"#")
    with pytest.raises(Refused, match="cannot be trusted"):
        policy_store.load_applied(lab)
    apply(lab)
    assert policy_store.load_applied(lab).digest == digest


def test_old_copies_do_not_pile_up_and_the_one_in_force_stays(lab, change):
    digest = apply(lab).digest
    for number in range(8):
        change("codec.py", "", f"A = {number}")
        policy_store.stage(lab)
    assert len(list((lab / ".hwmcp/policy/types").iterdir())) <= policy_store.KEPT + 2
    assert policy_store.load_applied(lab).digest == digest


@pytest.mark.parametrize(
    ("name", "old", "new", "what", "loosens", "undoing_loosens"),
    [
        ("safety.yaml", "max: 80", "max: 90", "hard limit on setpoint_c", True, False),
        ("safety.yaml", "min: 5, max: 80", "min: 6, max: 81", "hard limit on setpoint_c", True, True),
        ("safety.yaml", "max: 65", "max: 60", "soft limit on setpoint_c", False, True),
        ("safety.yaml", "[dispense, purge]", "[dispense]", "interlock.lid.guards", True, False),
        ("safety.yaml", "c < 70", "c < 60", "interlock.lid.require", True, True),
        ("safety.yaml", "heater_on: false", "heater_on: true", "e_stop.safe_state.heater_on", True, True),
        ("capabilities.yaml", "operator: true", "operator: false",
         "actions.purge.require_operator", True, False),
        ("capabilities.yaml", "  purge:", "  purge:\n    category: admin",
         "actions.purge.category", False, True),
        ("capabilities.yaml", "unit: uL, resolution: 0.1", "unit: uL, resolution: 1",
         "actions.dispense.parameters.volume_ul.resolution", True, True),
        ("capabilities.yaml", "primed: {acc", "primed: {poll_ms: 50, acc",
         "properties.primed.poll_ms", False, False),
        ("protocol.yaml", "[mcp, cli, sdk]", "[cli]", "bindings", False, True),
        ("protocol.yaml", "send: STOP", "send: NOP", "protocol.line.halt.send", True, True),
        ("connection.yaml", "5025", "5026", "connection.port", True, True),
        ("instance.md", "Bench 2", "Bench 3", "location", False, False),
        ("instance.md", "limits:", "interlocks: [{name: b, while: dosing, require: primed}]\nlimits:",
         "interlock.b", False, True),
        ("codec.py", "", "A = 1", "code in codec.py", True, True),
        ("lab.yaml", "", "access: {require_tokens: true}", "access.require_tokens", False, True),
    ],
)  # fmt: skip
def test_a_change_is_named_and_judged(lab, change, name, old, new, what, loosens, undoing_loosens):
    before = apply(lab)
    change(name, old, new)
    after = policy_store.stage(lab)
    assert [(each.what, each.loosens) for each in policy_diff.compare(before, after)] == [(what, loosens)]
    assert [each.loosens for each in policy_diff.compare(after, before)] == [undoing_loosens]


def test_loosened_limits_come_first_and_changed_code_is_shown(lab, change):
    change("codec.py", "", "A = 1")
    before = apply(lab)
    change("lab.yaml", "", "name: new")
    change("codec.py", "1", "2")
    change("instance.md", "4000", "4500")
    limit, code, name = policy_diff.compare(before, policy_store.stage(lab))
    assert (limit.device, limit.before, limit.after) == ("doser-01", "min 1, max 4000", "min 1, max 4500")
    assert (code.before.splitlines()[1:], code.after.splitlines()[1:]) == (["-A = 1"], ["+A = 2"])
    assert asdict(name) == {
        "device": None,
        "what": "name",
        "before": None,
        "after": "new",
        "loosens": False,
    }
    assert [each.what for each in policy_diff.compare(None, before)] == ["device"]
