import json
import urllib.request

import pytest

from hardware_mcp.catalog import load_lab
from hardware_mcp.catalog.labware import lab_file, opentrons, pylabrobot_library
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.labware import closure_of
from hardware_mcp.model.shipped_labware import shipped_kinds
from tests.gateway.benches import listing, write_settings
from tests.support.bench import Bench
from tests.support.daemon import Daemon, hwmcp, hwmcp_text, until

NAME = "acme_6_tuberack_1.5ml"
TUBE = {"depth": 38, "totalLiquidVolume": 1500, "shape": "circular", "diameter": 9, "z": 4}


def definition(**changes):
    """Two rows and three columns of tubes."""
    wells = {
        f"{row}{column + 1}": TUBE | {"x": 20 + 30 * column, "y": y}
        for column in range(3)
        for row, y in (("A", 60), ("B", 35))
    }
    return {
        "schemaVersion": 2,
        "parameters": {"loadName": NAME, "isTiprack": False},
        "metadata": {"displayName": "Acme's rack, 1.5 mL: #6 {管架}", "displayCategory": "tubeRack"},
        "dimensions": {"xDimension": 127.76, "yDimension": 85.48, "zDimension": 42},
        "wells": wells,
        "groups": [{"metadata": {"wellBottomShape": "v"}, "wells": list(wells)}],
    } | changes


def with_well(name, **changes):
    wells = definition()["wells"]
    return definition(wells=wells | {name: wells.get(name, wells["A1"]) | changes})


def saved(folder, data, encoding="utf-8"):
    (file := folder / "rack.json").write_text(data if isinstance(data, str) else json.dumps(data), encoding)
    return file


@pytest.mark.parametrize(
    ("kind", "from_left_mm", "from_back_mm"),
    [("plate_96", 14.38, 11.24), ("plate_384", 12.13, 8.99), ("plate_1536", 11.005, 7.865)],
)
def test_shipped_plates_have_a1_where_the_standard_has_it(kind, from_left_mm, from_back_mm):
    geometry = shipped_kinds()[kind].geometry
    assert (geometry.a1_x_mm, 85.48 - geometry.a1_y_mm) == pytest.approx((from_left_mm, from_back_mm))


def test_no_shipped_kind_passes_for_a_product_or_refuses_a_draw():
    for kind in shipped_kinds().values():
        assert kind.dead_volume_ul is None
        assert kind.geometry is None or kind.geometry.typical


@pytest.mark.parametrize(
    ("closure", "seal_types"),
    [
        ("clear_seal", ["clear_seal", "Optical film", "透明膜"]),
        ("foil_seal", ["adhesive_foil", "heat_seal_foil", "Aluminium", "铝箔"]),
        ("breathable_seal", ["breathable_seal", "clear, gas-permeable", "透气膜"]),
        ("cap", ["cap", "screw_cap", "septum"]),
        (None, ["standard", "heat_seal_film", "non-transparent", "不透明", "nuclear", "capillary"]),
    ],
)
def test_a_seal_is_what_its_words_say(closure, seal_types):
    assert [closure_of(each) for each in seal_types] == [closure] * len(seal_types)


@pytest.mark.anyio
async def test_labware_takes_only_its_closures_and_a_labs_own_kind_wins(tmp_path):
    kinds = "{PCR_96: {form: plate, capacity_ul: 7}, open: {form: plate, capacity_ul: 1, closures: []}}"
    (tmp_path / "lab.yaml").write_text(f"labware: {kinds}", encoding="utf-8")
    async with Bench(tmp_path) as bench:
        for number, (kind, closed, refusal) in enumerate(
            [
                ("plate_96", {"seal": "standard", "lid": True}, None),
                ("tube_15ml", {"lid": True}, None),
                ("tube_15ml", {"seal": "screw cap"}, None),
                ("pcr_96", {"seal": "whatever cap"}, None),
                ("tube_15ml", {"seal": "foil"}, "cannot be closed with 'foil'"),
                ("plate_96", {"seal": "cap"}, "cannot be closed with 'cap'"),
                ("open", {"lid": True}, "takes no lid"),
                ("open", {"seal": "standard"}, "cannot be closed"),
            ]
        ):
            answer = await bench.operator("inventory_add", barcode=f"L{number}", kind=kind, **closed)
            assert refusal in answer["error"]["message"] if refusal else "error" not in answer
        answer = await bench.operator("inventory_set", barcode="L1", seal="clear")
        assert "It takes: cap." in answer["error"]["hint"]
        assert (await bench.agent("inventory", labware="L3"))["capacity_ul"] == 7
        kinds = (await bench.agent("describe"))["labware_kinds"]
        assert (kinds["PCR_96"], "pcr_96" in kinds) == ("plate, 1 x 1 of 7 uL", False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_opentrons_definition_gives_its_geometry(tmp_path, encoding):
    imported = opentrons.read_definition(saved(tmp_path, definition(), encoding))
    kind, shape = imported.kind, imported.kind.geometry
    assert (imported.name, kind.opentrons, kind.form, kind.closures) == (NAME, NAME, "tube_rack", ["cap"])
    assert (kind.rows, kind.columns, kind.capacity_ul) == (2, 3, 1500)
    assert (shape.a1_x_mm, shape.a1_y_mm, shape.a1_z_mm) == (20, 60, 4)
    assert (shape.column_pitch_mm, shape.row_pitch_mm, shape.well_bottom, shape.typical) == (
        30,
        25,
        "v",
        False,
    )


def test_schema_3_measures_from_the_back_and_gives_the_same(tmp_path):
    second, third = definition(), definition(schemaVersion=3)
    del third["dimensions"]
    corners = {
        "backLeftBottom": {"x": 0, "y": 0, "z": 0},
        "frontRightTop": {"x": 127.76, "y": -85.48, "z": 42},
    }
    third["extents"] = {"total": corners}
    third["wells"] = {name: well | {"y": well["y"] - 85.48} for name, well in third["wells"].items()}
    kinds = [opentrons.read_definition(saved(tmp_path, each)).kind for each in (second, third)]
    assert kinds[0] == kinds[1]


def test_wells_out_of_line_leave_a_kind_with_no_geometry(tmp_path):
    imported = opentrons.read_definition(saved(tmp_path, with_well("B2", x=53)))
    assert imported.kind.geometry is None
    assert "even grid" in imported.notes[-1]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("{", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ([1], "is no labware definition"),
        (definition(wells={}), "holds no liquid"),
        (definition(allowedRoles=["adapter"]), "holds no liquid"),
        (definition(schemaVersion=4), "wrong at schemaVersion"),
        (definition(dimensions=None), "neither dimensions nor extents"),
        (with_well("B2", totalLiquidVolume=50_000), "differ in size"),
        (with_well("C1", y=10), "do not fill their rows"),
        (with_well("A100"), "A1 to AF48"),
        (with_well("A1", depth="deep"), "wrong at wells.A1.depth"),
        (with_well("A1", x=float("nan")), "wrong at wells.A1.x"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 40 else "",
)
def test_a_definition_that_makes_no_kind_says_why_and_changes_nothing(tmp_path, data, said):
    (tmp_path / "lab.yaml").write_text("name: x\n", encoding="utf-8")
    code, answer = hwmcp("labware", "add", saved(tmp_path, data), "--lab", tmp_path)
    assert code == 3
    assert said in answer["error"]["message"]
    assert (tmp_path / "lab.yaml").read_text(encoding="utf-8") == "name: x\n"


@pytest.mark.parametrize(
    "before",
    [
        "",
        "# Ours.\nname: x  # Short.\n",
        "labware:\nname: x\n",
        "labware: {}\n",
        "name: x\rstorage: {}\r",
        '{"name": "x"}',
        "labware: {a: {form: vial, capacity_ul: 1}}\n",
        "labware:\r\n  a:\r\n    form: vial\r\n    capacity_ul: 1\r\n    closures:\r\n"
        "    - cap\r\n# End.\r\nname: x",
        "\ufefflabware:\n        a:\n          form: vial\n          capacity_ul: 1\n"
        "          description: |\n            Two\n            lines\nname: x\n",
    ],
)
def test_adding_a_kind_keeps_the_rest_of_lab_yaml(tmp_path, before):
    (file := tmp_path / "lab.yaml").write_bytes(before.encode())
    old, kind = load_lab(tmp_path).settings, opentrons.read_definition(saved(tmp_path, definition())).kind
    assert lab_file.add_kind(tmp_path, NAME, kind)
    assert not lab_file.add_kind(tmp_path, NAME, kind)
    assert load_lab(tmp_path).settings == old.model_copy(update={"labware": old.labware | {NAME: kind}})
    after = file.read_bytes().decode()
    assert all(line in after for line in before.splitlines(keepends=True) if "#" in line)
    with pytest.raises(Refused, match="has another kind"):
        lab_file.add_kind(tmp_path, NAME.upper(), kind.model_copy(update={"dead_volume_ul": 5}))


def test_pylabrobots_labware_is_where_pylabrobot_has_it():
    resources = pytest.importorskip("pylabrobot.resources")
    kind = pylabrobot_library.read_product("COR_96_wellplate_360uL_Fb").kind
    plate, shape = getattr(resources, kind.pylabrobot)("plate"), kind.geometry
    last = plate.get_item("H12").get_location_wrt(plate, "c", "c", "cavity_bottom")
    ours = shape.a1_x_mm + 11 * shape.column_pitch_mm, shape.a1_y_mm - 7 * shape.row_pitch_mm, shape.a1_z_mm
    assert ours == pytest.approx(last.vector())
    tips = pylabrobot_library.read_product("hamilton_96_tiprack_300uL_filter").kind
    assert (tips.form, tips.capacity_ul, tips.filtered, tips.tip_overlap_mm) == ("tip_rack", 300, True, 8)
    assert pylabrobot_library.read_product("nest_12_troughplate_15000uL_Vb").kind.form == "reservoir"


def test_the_box_around_a_well_is_not_taken_for_its_capacity():
    pytest.importorskip("pylabrobot")
    for name, capacity_ul in (
        ("Eppendorf_96_wellplate_250ul_Vb", 250),
        ("cor_falcon_96_wellplate_250uL_Rb", 250),
    ):
        assert pylabrobot_library.read_product(name).kind.capacity_ul == capacity_ul
    with pytest.raises(Refused, match="how much a well holds"):
        pylabrobot_library.read_product("PCR_Plate_96_Well")
    assert pylabrobot_library.read_product("PCR_Plate_96_Well", 200).kind.capacity_ul == 200


def test_pylabrobot_downloads_nothing(monkeypatch):
    pytest.importorskip("pylabrobot")
    monkeypatch.setattr(urllib.request, "urlopen", lambda *_: pytest.fail("It downloads."))
    with pytest.raises(Refused, match="would download"):
        pylabrobot_library.read_product("opentrons_96_tiprack_300ul")
    with pytest.raises(Refused, match="has no labware"):
        pylabrobot_library.read_product("load_ot_tip_rack")


def test_a_rack_with_tubes_of_two_sizes_says_what_to_do(tmp_path):
    with pytest.raises(Refused) as refused:
        opentrons.read_definition(saved(tmp_path, with_well("A3", totalLiquidVolume=50_000)))
    assert "Add a rack for each size of tube" in refused.value.hint


@pytest.mark.anyio
async def test_booked_labware_keeps_its_wells_whatever_becomes_of_its_kind(tmp_path):
    def declare(**kinds):
        plate = {"form": "plate", "rows": 16, "columns": 24, "capacity_ul": 77}
        settings = {"labware": {name: plate | each for name, each in kinds.items()}}
        (tmp_path / "lab.yaml").write_text(json.dumps(settings), encoding="utf-8")

    async def apply(**kinds):
        declare(**kinds)
        preview = await bench.operator("apply")
        return preview if "error" in preview else await bench.operator("apply", digest=preview["digest"])

    async def shown(barcode):
        answer = await bench.agent("inventory", labware=barcode)
        return answer["kind"], answer["capacity_ul"] == 77, [each["well"] for each in answer["wells"]]

    declare(PCR_384={})
    async with Bench(tmp_path) as bench:
        wells = [{"well": "P24", "volume_ul": 5, "substance": "water"}]
        for barcode, kind in (("P", "plate_384"), ("Q", "pcr_384")):
            await bench.operator("inventory_add", barcode=barcode, kind=kind, wells=wells)
        assert await shown("Q") == ("PCR_384", True, ["P24"])
        for change in ({"rows": 8}, {"columns": 48}, {"form": "tube_rack"}):
            assert "before: P." in (await apply(plate_384=change))["error"]["message"]
        assert (await apply(PLATE_384={}))["applied"]
        assert await shown("P") == ("plate_384", True, ["P24"])
        assert "before: P." in (await apply(PLATE_384={"rows": 8}))["error"]["message"]
        assert "before: Q." in (await apply(PCR_384={"rows": 8}))["error"]["message"]
        assert (await apply(PCR_384={}, plate_96={}))["applied"]
        assert await shown("Q") == ("PCR_384", True, ["P24"])
    declare()
    assert (
        hwmcp("labware", "add", saved(tmp_path, definition()), "--as", "PLATE_384", "--lab", tmp_path)[0] == 0
    )
    assert list(lab_file.own_kinds(tmp_path)) == ["plate_384"]
    answer = hwmcp("apply", "--offline", "--yes", "--lab", tmp_path, token=bench.operator_token)[1]
    assert "plate_384 would become a tube_rack of 2 x 3" in answer["error"]["message"]


def test_a_gateways_folder_lists_the_kinds_of_its_benches(tmp_path):
    write_settings(tmp_path / "east", {"labware": {"strip": {"form": "plate", "capacity_ul": 200}}})
    with Daemon(tmp_path / "east") as bench:
        hub = bench.run("token", "create", "hub", "--role", "operator", "--gateway", token=bench.token)[1]
        root = tmp_path / "gateway"
        write_settings(root, {"benches": [listing(root, "east", bench.url, hub["token"])]})
        with Daemon(root) as gateway:
            (kind,) = until(lambda: gateway.run("labware", "list", "strip")[1]["kinds"])
            assert (kind["name"], kind["bench"]) == ("strip", "east")


def test_a_person_adds_a_product_applies_it_and_enters_one(tmp_path):
    (root := tmp_path / "lab").mkdir()
    with Daemon(root) as daemon:
        assert "is now in lab.yaml" in daemon.text("labware", "add", saved(tmp_path, definition()))[1]
        assert [each["name"] for each in daemon.run("labware", "list", "ACME")[1]["kinds"]] == [NAME]
        assert daemon.run("inventory", "add", "R1", NAME, token=daemon.token)[0]
        assert daemon.run("apply", "--yes", token=daemon.token)[0] == 0
        assert daemon.run("inventory", "add", "R1", NAME, token=daemon.token)[0] == 0
        assert daemon.run("inventory", "show", "R1")[1]["columns"] == 3
        assert NAME in hwmcp_text("labware", "list", "--lab", daemon.url, token=daemon.token)[1]
