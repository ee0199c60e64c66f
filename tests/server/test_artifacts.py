import asyncio
import hashlib
import io
import json
import random
from base64 import b64decode, b64encode

import pytest
from PIL import ExifTags, Image

from hardware_mcp import AsyncLab, Refused, catalog
from hardware_mcp.api import previews
from tests.server.served import serve
from tests.support.bench import Bench, code
from tests.support.daemon import Daemon
from tests.support.labs import edit

pytestmark = pytest.mark.anyio

CAPABILITIES = """
actions:
  load:
    parameters: {image: {type: file}}
    require_operator: true
  record: {}
  flood: {}
"""
DRIVER = """
from hardware_mcp.driver import DeviceFault, Instrument

class Recorder(Instrument):
    async def do_load(self, ctx, image):
        return {"name": image.name, "text": image.read_text(encoding="utf-8")}

    async def do_record(self, ctx):
        await ctx.store("small.csv", "t,v")
        (ctx.folder / "x").write_bytes(b"moved")
        await ctx.store("large.bin", ctx.folder / "x")
        raise DeviceFault("The lamp failed.")

    async def do_flood(self, ctx):
        return {"peak": 3, "trace": [[index] * 30 for index in range(3000)]}

    async def halt(self):
        pass
"""


def digest(data):
    return hashlib.sha256(data).hexdigest()


def recorder_lab(root, worker=False):
    files = {
        "lab.yaml": "artifacts: {folders: [images], max_mb: 6}",
        "images/a.bin": "first",
        "secret.txt": "secret",
        "HardwareType/Recorder/type.md": "---\nname: Recorder\nclass: recorder\n---\n",
        "HardwareType/Recorder/protocol.yaml": json.dumps({"driver": "python", "python": {"worker": worker}}),
        "HardwareType/Recorder/capabilities.yaml": CAPABILITIES,
        "HardwareType/Recorder/safety.yaml": "hard_limits: {}",
        "HardwareType/Recorder/driver.py": DRIVER.replace("async ", "").replace("await ", "")
        if worker
        else DRIVER,
        "HardwareInstance/rec/instance.md": "---\ntype: Recorder\n---\n",
        "HardwareInstance/rec/connection.yaml": "simulated: external",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


@pytest.fixture
async def bench(tmp_path, request):
    async with Bench(recorder_lab(tmp_path, getattr(request, "param", False))) as bench:
        yield bench


in_both = pytest.mark.parametrize("bench", [False, True], ids=["daemon", "worker"], indirect=True)


async def put(bench, name, data):
    return (await bench.agent("artifact_write", name=name, data=b64encode(data).decode()))["id"]


@in_both
async def test_what_an_action_stored_stays_tied_to_it_when_it_fails(bench):
    record = await bench.agent.invoke("rec", "record")
    assert record["status"] == "failed"
    assert record["artifacts"] == [
        {"id": digest(b"t,v"), "name": "small.csv", "size": 3, "media_type": "text/csv"},
        {"id": digest(b"moved"), "name": "large.bin", "size": 5, "media_type": "application/octet-stream"},
    ]
    await bench.restart()
    events = await bench.events("artifact_stored")
    assert [(each.action_id, each.data) for each in events] == [
        ("id-1", each) for each in record["artifacts"]
    ]
    assert (await bench.agent("view", id=digest(b"moved")))["text"] == "moved"


async def test_a_large_result_is_kept_as_an_artifact(bench):
    result = (await bench.agent.invoke("rec", "flood"))["result"]
    assert list(result) == ["peak", "full_result"]
    assert len(json.loads(bench.kernel.artifacts.path(result["full_result"]).read_bytes())["trace"]) == 3000


@in_both
async def test_approval_and_replay_are_bound_to_the_bytes_that_a_path_had(bench):
    asked = await bench.agent.invoke("rec", "load", {"image": "images/a.bin"}, action_id="x")
    assert asked["args"] == {"image": digest(b"first")}
    step = {"step": "invoke", "device": "rec", "action": "load", "args": asked["args"]}
    await bench.agent("start_run", plan={"experiment_id": "e", "operation_sequence": [step]})
    named = [each["files"] for each in (await bench.operator("approvals"))["approvals"]]
    assert named == [[{"id": digest(b"first"), "name": "a.bin", "size": 5}]] * 2
    (bench.root / "images" / "a.bin").write_text("second", encoding="utf-8")
    await bench.operator("approve", id="x")
    assert (await bench.agent("wait", action_id="x"))["result"] == {"name": "a.bin", "text": "first"}
    changed = await bench.agent.invoke("rec", "load", {"image": "images/a.bin"}, action_id="x")
    assert code(changed) == ("refused", "action_id_conflict")
    assert (await bench.agent.invoke("rec", "load", {"image": digest(b"first")}, action_id="x"))["replayed"]


async def test_bytes_that_were_altered_in_the_store_never_reach_the_driver(bench):
    bench.kernel.artifacts.path(image := await put(bench, "a", b"good")).write_bytes(b"evil")
    assert code(await bench.operator.invoke("rec", "load", {"image": image})) == ("refused", "unavailable")
    await put(bench, "a", b"good")
    assert (await bench.operator.invoke("rec", "load", {"image": image}))["result"]["text"] == "good"


async def test_a_path_cannot_leave_the_allowed_folders(bench):
    (bench.root / "images" / "link").symlink_to(bench.root / "secret.txt")
    (bench.root / "images" / "up").symlink_to(bench.root, target_is_directory=True)
    outside = ["secret.txt", "images/../secret.txt", "images/link", "images/up/secret.txt", "", "images\0"]
    for path in [*outside, str(bench.root / "secret.txt"), 7]:
        assert code(await bench.agent.invoke("rec", "load", {"image": path})) == (
            "refused",
            "invalid_argument",
        )
    for missing in ("images/none", "images", "0" * 64):
        assert code(await bench.agent.invoke("rec", "load", {"image": missing})) == ("refused", "not_found")
    viewer = bench.caller("viewer", read_only=True)
    assert code(await viewer.invoke("rec", "load", {"image": "images/a.bin"})) == ("refused", "not_permitted")
    edit(bench.root / "lab.yaml", "[images]", "[.]")
    await bench.apply()
    state = await bench.agent.invoke("rec", "load", {"image": ".hwmcp/tokens.json"})
    assert code(state) == ("refused", "invalid_argument")
    assert await bench.events("artifact_stored") == []


def test_only_a_parameter_can_be_a_file(tmp_path):
    file = recorder_lab(tmp_path) / "HardwareType" / "Recorder" / "capabilities.yaml"
    edit(file, "actions:", "properties: {log: {access: get, type: file}}\nactions:")
    assert "Only an action's parameter can be a file." in [each.message for each in catalog.check(tmp_path)]


async def test_a_5_mb_log_is_read_in_small_harmless_pages(bench):
    line = "\x1b[31m启动\x1b[0m \x1b]0;title\x07\0ok\r\n".encode()
    log = await put(bench, "console.log", line * (5_000_000 // len(line)) + b"\xffpanic")
    first, last = await bench.agent("view", id=log), await bench.agent("view", id=log, offset=-6)
    assert set(first["text"].splitlines()) == {"启动 \ufffd]0;title\ufffd\ufffdok"}
    assert len(first["text"]) < first["next_offset"] <= 8000
    assert (last["text"], last["next_offset"]) == ("\ufffdpanic", None)
    assert code(await bench.agent("view", id=log, offset=10**30)) == ("refused", "invalid_argument")


async def test_pages_join_up_without_splitting_a_character(bench):
    text, offset, pages = "甲醇" * 4000, 0, []
    stored = await put(bench, "notes", text.encode())
    while offset is not None:
        page = await bench.agent("view", id=stored, offset=offset)
        pages, offset = [*pages, page["text"]], page["next_offset"]
    assert ("".join(pages), len(pages)) == (text, 4)


async def test_any_image_gets_a_small_preview_and_a_huge_or_broken_one_a_description(bench):
    def png(image):
        image.save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    noise = png(Image.frombytes("RGB", (600, 600), random.Random(0).randbytes(3 * 600 * 600)))
    for data in (noise, png(Image.frombytes("I;16", (64, 64), random.Random(0).randbytes(2 * 64 * 64)))):
        shown = await bench.agent("view", id=await put(bench, "a.png", data))
        assert 100 < len(b64decode(shown["image"]["data"])) <= 15_000
    for data in (noise[:500], png(Image.new("1", (4000, 4000)))):
        assert "artifact get" in (await bench.agent("view", id=await put(bench, "b.png", data)))["note"]


def test_a_photo_is_shown_upright_and_a_masked_pixel_blackens_no_other(tmp_path):
    def shown(image, name, **options):
        image.save(tmp_path / name, **options)
        return Image.open(io.BytesIO(b64decode(previews.picture(tmp_path / name).data)))

    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    assert shown(Image.new("RGB", (64, 32)), "phone.jpg", exif=turned).size == (32, 64)
    ratios = Image.linear_gradient("L").convert("F")
    ratios.putpixel((0, 0), float("nan"))
    assert shown(ratios, "ratios.tif").getpixel((100, 200)) == pytest.approx(200, abs=3)


@pytest.mark.parametrize(
    ("name", "kept"), [("../../a.txt", "a.txt"), ("C:\\x\\nul.txt", "_nul.txt"), ("..", "file")]
)
async def test_a_name_is_only_a_name(bench, name, kept):
    assert bench.kernel.artifacts.path(await put(bench, name, b"x")).name == kept


async def test_http_carries_whole_files_within_the_limit_and_a_viewer_only_gets(tmp_path):
    data = random.Random(0).randbytes(1_500_000)

    async def endless():
        for _ in range(5):
            yield data

    async with serve(recorder_lab(tmp_path)) as served:
        token = await served.token("a")
        agent, viewer = await served.http(token), await served.http(await served.token("v", "viewer"))
        assert (await viewer.post("/artifacts?name=a", content=b"x")).status_code == 403
        assert (await agent.post("/artifacts?name=图.html", content=data)).json()["id"] == digest(data)
        got = await viewer.get(f"/artifacts/{digest(data)}")
        assert (got.content, got.headers["content-disposition"][:10]) == (data, "attachment")
        assert (await (await served.http()).get(f"/artifacts/{digest(data)}")).status_code == 401
        assert (await viewer.get("/artifacts/journal.sqlite")).status_code == 404
        assert (await agent.post("/artifacts?name=big", content=endless())).status_code == 422
        (tmp_path / "big").write_bytes(bytes(6_000_001))
        async with AsyncLab.connect(served.url, token=token) as lab:
            await lab.get_artifact(digest(data), tmp_path)
            with pytest.raises(Refused, match="at most 6,000,000 bytes"):
                await lab.put_artifact(tmp_path / "big")
        assert await asyncio.to_thread((tmp_path / "图.html").read_bytes) == data
        assert list((tmp_path / ".hwmcp" / "artifacts" / "incoming").iterdir()) == []


def test_the_command_line_needs_no_token_and_overwrites_nothing_unasked(tmp_path):
    source, copy = tmp_path / "固件.bin", tmp_path / "copy"
    source.write_bytes(data := random.Random(1).randbytes(2 * 512 * 1024))
    with Daemon(recorder_lab(tmp_path / "lab")) as daemon:
        assert daemon.text("artifact", "put", source)[:2] == (0, digest(data) + "\n")
        assert daemon.run("artifact", "get", digest(data), "-o", copy)[1]["name"] == source.name
        assert copy.read_bytes() == data
        assert daemon.run("artifact", "get", digest(data), "-o", copy)[0] == 3
        assert daemon.run("artifact", "get", digest(data), "-o", copy, "--overwrite")[0] == 0
        assert daemon.run("artifact", "put", tmp_path / "none")[1]["error"]["code"] == "not_found"
