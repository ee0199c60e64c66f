import base64
import io
import json
import shutil
from pathlib import Path

import mm_test_adapters
import pytest
import tifffile
from PIL import Image

import hardware_mcp
from hardware_mcp.conformance import type_test
from hardware_mcp.sim import RemoteSimulator, loading
from tests.server.served import result_of, serve
from tests.support.bench import Bench, code, eventually
from tests.support.units import UNIT, write_lab

pytestmark = pytest.mark.anyio

SCOPE = "scope-01"
DEMO_UNIT = Path(hardware_mcp.__file__).parent / "demo" / "lab" / "HardwareInstance" / SCOPE
FLASH = {"wavelength_nm": 488, "power_mw": 10, "duration_ms": 50}


def scope_lab(root):
    shutil.copytree(DEMO_UNIT, root / "HardwareInstance" / SCOPE)
    return root


@pytest.fixture(scope="module")
async def simulated(tmp_path_factory):
    root = scope_lab(tmp_path_factory.mktemp("scope"))
    (root / "lab.yaml").write_text("simulation: {speed: 100}", encoding="utf-8")
    async with Bench(root) as bench:
        bench.sim = RemoteSimulator(root, SCOPE)
        bench.unhomed = await bench.agent.invoke(SCOPE, "move_stage_absolute", {"x_um": 5, "y_um": 5})
        yield bench


@pytest.fixture
async def bench(simulated):
    usual = {"speed_um_per_s": 10_000.0, "reports_busy": True, "enclosure_closed": True, "sample": "beads"}
    simulated.sim.change(**usual, focus_um=12.0, frames=0, frames_while_moving=0, laser_exposures=0)
    await simulated.operator("reset")
    await succeed(simulated, "home")
    return simulated


async def succeed(bench, action, **args):
    record = await bench.agent.invoke(SCOPE, action, args, wait_s=60)
    assert record["status"] == "succeeded", record["error"]
    return record["result"]


async def test_after_a_start_nothing_moves_until_it_is_homed(simulated):
    assert code(simulated.unhomed) == ("refused", "precondition_failed")
    assert "home" in simulated.unhomed["error"]["hint"]


async def test_a_stage_that_lost_its_reference_points_to_homing_and_shows_where_it_is(bench):
    bench.sim.inject("power_cycle")
    record = await bench.agent.invoke(SCOPE, "move_stage_absolute", {"x_um": 900, "y_um": 0})
    assert code(record) == ("failed", "device_fault")
    assert "home" in record["error"]["hint"]
    assert (record["readings"]["x_um"]["value"], await bench.agent.get(SCOPE, "homed")) == (0, False)


async def test_a_drive_that_reports_idle_while_it_travels_is_waited_for(bench):
    await succeed(bench, "move_z", z_um=0)
    bench.sim.change(reports_busy=False, speed_um_per_s=100.0)
    assert await succeed(bench, "move_z", z_um=140) == {"z_um": 140}
    await succeed(bench, "acquire_image")
    assert (bench.sim.state["z_um"], bench.sim.state["frames_while_moving"]) == (140, 0)


async def test_after_a_move_that_timed_out_no_frame_is_taken(bench):
    bench.sim.change(speed_um_per_s=2.0)
    record = await bench.agent.invoke(SCOPE, "move_stage_absolute", {"x_um": 11_000, "y_um": 0})
    assert (code(record), record["halted"]) == (("failed", "timeout"), True)
    assert code(await bench.agent.invoke(SCOPE, "acquire_image")) == ("refused", "precondition_failed")
    assert bench.sim.state["frames"] == 0
    assert 0 < bench.sim.state["x_um"] == pytest.approx(await bench.agent.get(SCOPE, "x_um"), abs=0.01)


async def test_travel_objectives_and_lasers_are_the_units(bench):
    for action, args in [
        ("move_stage_absolute", {"x_um": 12_501, "y_um": 0}),
        ("switch_objective", {"objective": "60x"}),
        ("run_laser_exposure", FLASH | {"wavelength_nm": 640}),
        ("run_laser_exposure", FLASH | {"power_mw": 50.01}),
    ]:
        assert code(await bench.agent.invoke(SCOPE, action, args)) == ("refused", "limit_exceeded")
    edge = await bench.agent.invoke(SCOPE, "move_stage_absolute", {"x_um": 12_200, "y_um": 0})
    assert edge["status"] == "awaiting_approval"
    await bench.agent("cancel", action_id=edge["action_id"])


@pytest.mark.parametrize(
    ("objective", "x_um", "y_um", "z_um"), [("100x", 12_000, -12_000, -150), ("10x", -12_000, 12_000, 150)]
)
async def test_the_slide_is_focused_from_the_corners_of_the_travel(bench, objective, x_um, y_um, z_um):
    await succeed(bench, "switch_objective", objective=objective)
    await succeed(bench, "move_stage_absolute", x_um=x_um, y_um=y_um)
    await succeed(bench, "move_z", z_um=z_um)
    blurred = await bench.agent.get(SCOPE, "focus_score")
    found = await succeed(bench, "autofocus")
    assert found["z_um"] == pytest.approx(12 + 0.001 * x_um - 0.0006 * y_um, abs=1)
    assert found["confidence"] > 0.8
    assert await bench.agent.get(SCOPE, "focus_score") == found["focus_score"] > 5 * blurred


async def test_autofocus_stays_within_the_units_limits_and_fails_if_the_focus_lies_beyond(bench):
    await succeed(bench, "move_z", z_um=100)
    bench.sim.change(focus_um=170.0)
    record = await bench.agent.invoke(SCOPE, "autofocus", wait_s=60)
    assert (record["status"], record["error"]["origin"], bench.sim.state["z_um"]) == (
        "failed",
        "experiment",
        100,
    )
    assert max(abs(float(line[2:])) for line in bench.sim.received if line.startswith("Z ")) == 150


async def test_the_laser_waits_for_a_person_and_goes_off_when_the_enclosure_opens(tmp_path):
    # In real time, so that the exposure lasts until the enclosure is opened.
    async with Bench(scope_lab(tmp_path)) as bench:
        sim = RemoteSimulator(tmp_path, SCOPE)
        await succeed(bench, "home")
        asked = await bench.agent.invoke(SCOPE, "run_laser_exposure", FLASH | {"duration_ms": 60_000})
        assert (asked["status"], sim.state["laser_exposures"]) == ("awaiting_approval", 0)
        await bench.operator("approve", id=asked["action_id"])
        await eventually(lambda: sim.state["laser_exposures"])
        sim.change(enclosure_closed=False)
        record = await bench.agent("wait", action_id=asked["action_id"])
        assert (code(record), sim.state["lasers_on"]) == (("failed", "interlock_open"), [])


async def test_without_its_extra_it_runs_on_a_derived_twin(monkeypatch):
    monkeypatch.setattr(loading, "_installed", lambda extra: False)
    report = (await type_test.run("MicroManager", None)).to_json()
    assert (report["passed"], report["derived"]) == (True, True)


@pytest.mark.parametrize(("encoding", "said"), [("utf-16", "loads no device"), ("gbk", "not in UTF-8")])
async def test_a_configuration_that_would_be_misread_is_named(tmp_path, encoding, said):
    adapters = mm_test_adapters.device_adapter_path()
    config = Path(adapters, "MMConfig_demo.cfg").read_text(encoding="utf-8")
    (tmp_path / "配置.cfg").write_text(config.replace("Channel,DAPI", "Channel,蓝光"), encoding=encoding)
    connection = {"simulated": "external", "settings": {"config": "配置.cfg", "adapters": adapters}}
    async with Bench(write_lab(tmp_path, "MicroManager", connection)) as bench:
        assert said in (await bench.agent("get", device=UNIT))["error"]["message"]


@pytest.fixture(scope="module")
async def demo_devices(tmp_path_factory):
    """Micro-Manager's own demo configuration, with a large camera and beads that are sharpest at Z = 0."""
    root, adapters = scope_lab(tmp_path_factory.mktemp("mm")), mm_test_adapters.device_adapter_path()
    config = Path(adapters, "MMConfig_demo.cfg").read_text(encoding="utf-8")
    config += "\nProperty,Camera,Mode,Fluorescent Beads\n"
    config += "".join(
        f"ConfigGroup,Channel,{channel},Camera,OnCameraCCD{axis}Size,{side}\n"
        for channel, side in (("DAPI", 2048), ("FITC", 512))
        for axis in "XY"
    )
    (root / "demo.cfg").write_text(config, encoding="utf-8")
    settings = {"config": "demo.cfg", "adapters": adapters, "settle_ms": 1, "autofocus_range_um": 40}
    connection = json.dumps({"simulated": "external", "settings": settings})
    (root / "HardwareInstance" / SCOPE / "connection.yaml").write_text(connection, encoding="utf-8")
    async with serve(root) as served:
        client, ids = await served.mcp(), iter(range(1000))

        async def do(tool="invoke", **params):
            record = await client.tool(tool, device=SCOPE, action_id=str(next(ids)), **params)
            assert record["status"] == "succeeded", record["error"]
            return record

        await do(action="home")
        yield served, client, do


@pytest.mark.parametrize("start_um", [-23, 17])
async def test_on_the_demo_devices_autofocus_finds_the_beads_from_either_side(demo_devices, start_um):
    _, _, do = demo_devices
    await do("set", name="channel", value="FITC")
    await do(action="move_z", args={"z_um": start_um})
    found = (await do(action="autofocus"))["result"]
    # The demo camera's blur is the same within 1 um of the focus.
    assert abs(found["z_um"]) <= 1.5
    assert found["confidence"] > 0.8


async def test_a_large_frame_is_kept_whole_and_only_a_preview_reaches_the_client(demo_devices):
    served, client, do = demo_devices
    await do("set", name="channel", value="DAPI")
    await do("set", name="exposure_ms", value="0.02 s")
    await do(action="switch_objective", args={"objective": "20x"})
    await do(action="move_stage_absolute", args={"x_um": 300, "y_um": -200})
    await do(action="move_z", args={"z_um": 0})
    record = await do(action="acquire_image")
    frame_id = record["result"]["frame_id"]
    assert len(client.raw) < 3000
    assert [each["id"] for each in record["artifacts"]] == [frame_id]

    with tifffile.TiffFile(served.service.kernel.artifacts.path(frame_id)) as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert (file.asarray().shape, file.asarray().dtype) == ((2048, 2048), "uint16")
    assert (pixels["PhysicalSizeX"], pixels["Channel"]["Name"]) == (0.5, "DAPI")
    assert (pixels["Plane"]["ExposureTime"], round(pixels["Plane"]["PositionX"])) == (20, 300)

    response = await client.rpc("tools/call", name="view", arguments={"id": frame_id})
    assert len(client.raw) < 22_000
    assert "structuredContent" not in response["result"]
    assert result_of(response)["size"] > 2 * 2048 * 2048
    picture = response["result"]["content"][1]
    with Image.open(io.BytesIO(base64.b64decode(picture["data"]))) as image:
        assert (picture["mimeType"], image.format) == ("image/jpeg", "JPEG")
        assert image.convert("L").getextrema()[1] > 200
    ours = await client.rpc("resources/read", uri=f"mhs://{SCOPE}/frames/{frame_id}")
    assert ours["result"]["contents"][0]["blob"] == picture["data"]
    wrong = await client.rpc("resources/read", uri=f"mhs://{SCOPE}@sim/frames/{frame_id}")
    assert wrong["error"]["data"]["error"]["code"] == "not_found"


async def test_an_objective_or_a_channel_is_taken_as_people_write_it(bench):
    for written in ("40X", "40×", " 40 x", "４０倍", "40", 40, 40.0):
        record = await bench.agent.invoke(SCOPE, "switch_objective", {"objective": written})
        assert (record["args"], record["result"]) == ({"objective": "40x"},) * 2
    for written in ("60×", 4, "40x oil", 40.5):
        record = await bench.agent.invoke(SCOPE, "switch_objective", {"objective": written})
        assert code(record) == ("refused", "limit_exceeded")
    record = await bench.agent("set", device=SCOPE, name="channel", value="fitc", action_id="lower-case")
    assert (record["status"], record["args"]) == ("succeeded", {"value": "FITC"})
    step = {"step": "invoke", "device": SCOPE, "action": "switch_objective", "args": {"objective": 10}}
    report = await bench.agent("check_plan", plan={"experiment_id": "e", "operation_sequence": [step]})
    assert (report["valid"], report["steps"][0]["args"]) == (True, {"objective": "10x"})
    await succeed(bench, "switch_objective", objective="10X")
