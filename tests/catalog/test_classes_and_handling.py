import pytest

from hardware_mcp.catalog import check
from tests.support.labs import edit
from tests.support.stocked import make_stocked_lab


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("HardwareType/Robot/type.md", "class: robot", "class: plate_reader", "action read_absorbance"),
        (
            "HardwareType/Robot/type.md",
            "class: robot",
            "class: balance",
            "weight_g is a property: number in g",
        ),
        ("HardwareType/Robot/capabilities.yaml", "via: grip", "via: gripp", "Did you mean grip?"),
        ("HardwareType/Robot/capabilities.yaml", "args.seal}", "args.seel}", "Did you mean args.seal?"),
        ("HardwareType/Robot/capabilities.yaml", "unit: uL", "unit: mL", "a number in uL"),
        ("HardwareType/Robot/capabilities.yaml", "substance: salt, ", "", "add needs substance"),
        ("HardwareInstance/arm/relations.yaml", "hotel/2", "hotel/4", "no slot 'hotel/4'"),
        ("HardwareInstance/arm/relations.yaml", "frame: base", "frame: eye", "Valid: base, tool"),
        ("HardwareInstance/arm/relations.yaml", "frame: base", "frame: tool", "stands still"),
        ("HardwareInstance/arm/relations.yaml", "reaches:", "frames: {f: {frame: f}}\nreaches:", "circle"),
        ("lab.yaml", "hotel", "Deck", "is taken"),
    ],
)
def test_check_names_a_mistake_in_a_class_a_step_or_a_relation(tmp_path, file, old, new, said):
    edit(make_stocked_lab(tmp_path) / file, old, new)
    assert said in check(tmp_path)[0].message
