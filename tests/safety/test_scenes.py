"""Hazards follow from units, slots and effects, in types that use none of the classes' names."""

from decimal import Decimal
from types import SimpleNamespace

import pytest

from hardware_mcp.catalog import load_lab
from hardware_mcp.model.inventory import Content, InventoryState, Labware, Occupant, Well
from hardware_mcp.safety import hazards
from hardware_mcp.safety.inventory import evaluate
from hardware_mcp.safety.scene import Scene
from tests.support.planning import DRIVER

OVEN = """
slots: {shelf: {}, door: {}, ledge: {heated: false}}
properties:
  goal: {access: get_set, type: number, unit: K, measured_by: inside}
  inside: {access: get, type: number, unit: K}
  alarm_at: {access: get_set, type: number, unit: K}
  enabled: {access: get_set, type: boolean}
actions:
  bake: {parameters: {at: {type: number, unit: degF}}}
  fetch: {inventory: [{do: move, at: door, to: shelf}]}
"""
SPINNER = """
slots: {a: {}, b: {}}
properties: {max_imbalance_g: {access: get, type: number, unit: g}}
actions: {whirl: {parameters: {fast: {type: number, unit: rpm}}}, open: {}}
"""
TYPES = {
    "oven": (OVEN, "hard_limits: {goal: &a {min: 0, max: 999}, alarm_at: *a, bake.at: *a}\n"),
    "spinner": (SPINNER, "hard_limits: {whirl.fast: {min: 0, max: 999}}\n"),
}
ACETONE = Well(Decimal(900), (Content("acetone", volume_ul=900),))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("lab")
    for name, (capabilities, safety) in TYPES.items():
        safe = "e_stop: {safe_state: {enabled: false}}" if name == "oven" else ""
        for path, text in {
            f"HardwareType/{name}/type.md": f"---\nname: {name}\nclass: thing\n---\n",
            f"HardwareType/{name}/protocol.yaml": "driver: python\n",
            f"HardwareType/{name}/capabilities.yaml": capabilities,
            f"HardwareType/{name}/safety.yaml": safety + safe,
            f"HardwareType/{name}/driver.py": DRIVER,
            f"HardwareInstance/{name}/instance.md": f"---\ntype: {name}\n---\n",
        }.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
    return load_lab(root)


def inventory_with(slot, well=ACETONE):
    state = InventoryState()
    state.apply({("labware", "r"): Labware("R", "vial_rack", slot), ("well", "r:A1"): well})
    state.apply({("slot", slot): Occupant("R")} if slot else {})
    return state


def refusals(lab, state, name, action, args, **values):
    device = lab.devices[name]
    asked = SimpleNamespace(device=device, action=device.type.actions[action], args=args)
    scene = Scene(lab, state, evaluate(state, lab, **vars(asked)), **vars(asked))
    return [each.message for each in hazards.judge(scene, {name: values}) if each.refuses]


@pytest.mark.parametrize(
    ("action", "args", "goal", "refused"),
    [
        ("goal", {"value": 363.15}, 295, True),
        ("goal", {"value": 303.15}, 363, False),
        ("alarm_at", {"value": 400}, 295, False),
        ("enabled", {"value": True}, 363, True),
        ("enabled", {"value": False}, 363, False),
        ("bake", {"at": 194}, 295, True),
        ("bake", {"at": 90}, 295, False),
    ],
)
def test_whatever_takes_a_temperature_heats(lab, action, args, goal, refused):
    found = refusals(lab, inventory_with("oven/shelf"), "oven", action, args, goal=goal)
    assert ["acetone boils" in each for each in found] == [True] * refused


@pytest.mark.parametrize(("inside", "refused"), [(363, True), (296, False)])
def test_a_heater_that_has_been_turned_down_is_as_hot_as_it_reads(lab, inside, refused):
    state = inventory_with("oven/door")
    assert bool(refusals(lab, state, "oven", "fetch", {}, goal=295, inside=inside)) == refused


def test_a_slot_may_say_that_it_is_not_heated(lab):
    assert refusals(lab, inventory_with("oven/ledge"), "oven", "goal", {"value": 363}) == []


def test_what_an_action_may_have_brought_counts_as_there(lab):
    moved, filled = inventory_with(None), inventory_with("oven/shelf", None)
    for state, name, intended in (
        (moved, ("slot", "oven/shelf"), Occupant("R")),
        (filled, ("well", "r:A1"), ACETONE),
    ):
        assert refusals(lab, state, "oven", "goal", {"value": 363}) == []
        state.uncertain[name], state.intended_writes[name] = "halted", intended
        assert len(refusals(lab, state, "oven", "goal", {"value": 363})) == 1


def test_whatever_has_a_limit_of_imbalance_spins(lab):
    state = inventory_with("spinner/a")
    assert "unbalanced" in refusals(lab, state, "spinner", "whirl", {"fast": 500}, max_imbalance_g=1)[0]
    assert refusals(lab, state, "spinner", "open", {}, max_imbalance_g=1) == []
