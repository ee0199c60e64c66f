"""Readings from regions and from a camera, and what `check` says of a `screen` section."""

import os
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image, ImageDraw

from hardware_mcp import catalog
from hardware_mcp.bridges.screen import ocr, reading
from hardware_mcp.bridges.screen.desktops import Obstructed
from hardware_mcp.bridges.screen.options import Reading, ScreenConnection
from tests.screen.display import OLD
from tests.screen.labs import copied, ending, instance, waiting, write
from tests.support.bench import Bench, code
from tests.support.labs import edit

cv2 = pytest.importorskip("cv2", reason="It needs the extra `screen`.")
needs_ocr = pytest.mark.skipif(
    not find_spec("rapidocr"), reason="It needs the extra `screen`, on Python 3.14 or older."
)
TENTHS = Reading(format="{value:.1f}", range=[-500, 2000])


def shown(text, x=10):
    image = Image.new("RGB", (160, 40), "white")
    ImageDraw.Draw(image).text((x, 8), text, "black", font_size=20)
    return image


@pytest.mark.parametrize(
    ("text", "source", "value"),
    [
        ("-163.0", TENTHS, -163.0),
        ("T = 36,5 C", Reading(format="T = {value:.1f} C", decimal_mark=",", range=[0, 99]), 36.5),
        ("Lot A17", Reading(format="Lot {value}"), "A17"),
        ("", Reading(map={"BUSY": True, "": False}), False),
        ("OFF", Reading(format="{value:d}", range=[0, 9], map={"OFF": 0}), 0),
    ],
)
@needs_ocr
def test_a_region_is_read(text, source, value):
    assert reading.read(shown(text), shown(text), source) == value


@pytest.mark.parametrize(
    ("said", "why"),
    [
        (["-1630", "-1630"], "does not fit its format"),
        (["163.0", "163.0"], "more marks"),
        (["-16.0", "-16.0"], "more marks"),
        (["-763.0", "-763.0"], "outside its range"),
        (["-163.0", "-168.0"], "read as -163.0 and as -168.0"),
    ],
)
def test_a_confident_misreading_is_refused(monkeypatch, said, why):
    answers = iter(said)
    monkeypatch.setattr(ocr, "line", lambda _: (next(answers), 1.0))
    with pytest.raises(reading.Unreadable, match=why):
        reading.read(shown("-163.0"), shown("-163.0"), TENTHS)


@pytest.mark.parametrize(("image", "why"), [(shown("863.0", x=-5), "cut off"), (shown(""), "does not fit")])
@needs_ocr
def test_a_number_that_is_cut_off_or_missing_is_no_reading(image, why):
    with pytest.raises(reading.Unreadable, match=why):
        reading.read(image, image, TENTHS)


CORNERS = [[60, 50], [400, 30], [420, 160], [50, 140]]
OVEN = {
    "type.md": "---\nname: Oven\nvendor: Example\nclass: oven\nversion: 1.0.0\n---\n",
    "safety.yaml": {"hard_limits": {"setpoint_c": {"min": 20, "max": 200}}},
    "capabilities.yaml": """
properties:
  setpoint_c: {access: get_set, type: number, unit: degC, resolution: 0.1, timeout_ms: 600000}
""",
    "protocol.yaml": """
driver: screen
screen:
  size: [160, 40]
  timeout_ms: 20000
  get:
    setpoint_c: {region: [4, 3, 150, 34], format: "{value:.1f}", range: [0, 300]}
  set:
    setpoint_c: {steps: [{ask: "Turn the dial to {value} °C."}]}
""",
}


def photograph(text):
    """From the side."""
    matrix = cv2.getPerspectiveTransform(
        np.float32([(0, 0), (160, 0), (160, 40), (0, 40)]), np.float32(CORNERS)
    )
    return cv2.warpPerspective(np.asarray(shown(text)), matrix, (480, 200))


def oven(root, **connection):
    write(root / "HardwareType" / "Oven", OVEN)
    instance(root, "oven", "Oven", {"corners": CORNERS, **connection})
    return Bench(root)


@pytest.mark.anyio
@needs_ocr
async def test_a_camera_checks_what_a_person_says_they_have_set(tmp_path):
    file = tmp_path / "面板.png"
    Image.fromarray(photograph("60.0")).save(file)
    async with oven(tmp_path, picture=file.name, max_age_ms=600_000) as bench:
        for dialled, end in (("58.0", ("failed", "not_confirmed")), ("85.0", "succeeded")):
            await bench.agent.set("oven", "setpoint_c", 85, wait_s=0)
            instruction = await waiting(bench)
            Image.fromarray(photograph(dialled)).save(file)
            await bench.operator("instruction_confirm", id=instruction["id"])
            assert code(record := await ending(bench, instruction)) == end
        assert record["confirmed_by"] == "readback"
        os.utime(file, (0, 0))
        assert "more than max_age_ms" in (await bench.agent("get", device="oven"))["error"]["message"]


@pytest.mark.anyio
async def test_without_the_ocr_a_reading_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    monkeypatch.setattr(ocr, "load", ocr._engine.__wrapped__)
    Image.fromarray(photograph("60.0")).save(tmp_path / "panel.png")
    async with oven(tmp_path, picture="panel.png", max_age_ms=600_000) as bench:
        error = (await bench.agent("get", device="oven"))["error"]
    assert error["code"] == "device_offline"
    assert "extra `screen`, under Python 3.14 or older" in error["message"]


@needs_ocr
@pytest.mark.parametrize(
    ("name", "kind", "top"), [("a.png", "uint16", 65535), ("a.tif", "uint16", 4095), ("a.tif", "float32", 1)]
)
def test_a_scientific_camera_s_picture_is_read_and_a_half_written_one_is_not(tmp_path, name, kind, top):
    from hardware_mcp.bridges.screen.camera import Camera

    levels = 0.2 + 0.6 * np.asarray(shown("60.0").convert("L")) / 255
    Image.fromarray((levels * top).astype(kind)).save(file := tmp_path / name)
    camera = Camera(ScreenConnection(picture=name, max_age_ms=600_000), tmp_path, [160, 40])
    assert reading.read(camera.picture(), camera.picture(), TENTHS) == 60
    shown("60.0").save(file, "PNG")
    half = file.read_bytes()[: file.stat().st_size // 2]
    file.write_bytes(half + bytes(len(half)))
    with pytest.raises(Obstructed, match="cannot be read"):
        camera.picture()


@needs_ocr
@pytest.mark.anyio
async def test_a_video_source_is_read(tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "panel.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (480, 200))
    for _ in range(40):
        video.write(photograph("137.5"))
    video.release()
    async with oven(tmp_path, camera=str(tmp_path / "panel.avi")) as bench:
        assert await bench.agent.get("oven", "setpoint_c") == 137.5


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (", range: [100, 6000]", "", "needs the `range`"),
        ('format: "{value:d} rpm", ', "", "OCR may drop a point"),
        ("{value:d} rpm", "{value:f} rpm", "so many decimals"),
        (", map: {OPEN: true, CLOSED: false}", "", "needs a `map`"),
        ("[270, 134, 140, 32]", "[270, 134, 160, 32]", "inside `size`"),
        ("size: [420, 260]", "size: [8193, 260]", "8192"),
        ('[ctrl+a, {type: "{speed', "[" + "tab, " * 49 + '{type: "{speed', "50"),
        (", until: lid_open", "", "Nothing checks this step"),
        ("until: lid_open", "opens: Sure?", "must close this dialog"),
        ('{type: "{duration_s:d}"}', '{type: "60"}', "leaves out duration_s"),
        ('[ctrl+a, {type: "{speed', '[alt+tab, {type: "{speed', "alt+tab"),
        (
            "{click: {text: Stop, within: [314, 214, 96, 36]},",
            "{ask: Press Stop.,",
            "cannot wait for a person",
        ),
    ],
)
def test_check_names_the_mistake(tmp_path, old, new, said):
    edit(copied(OLD, tmp_path) / "protocol.yaml", old, new)
    with pytest.raises(catalog.InvalidLab) as error:
        catalog.load_type("Mine", tmp_path)
    assert said in str(error.value.mistakes)
