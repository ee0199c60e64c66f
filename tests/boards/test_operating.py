import asyncio
import hashlib
import socket
from functools import partial

import pytest

from tests.boards.rack import SSHD
from tests.support.bench import code, eventually

pytestmark = pytest.mark.anyio
needs_sshd = pytest.mark.skipif(not SSHD.exists(), reason="run tests/interop/install-boards.sh")
PLACE = "demo-place"


async def done(bench, action, device=PLACE, **args):
    record = await bench.ci.invoke(device, action, args, wait_s=50)
    assert code(record) == "succeeded", record["error"]
    return record["result"]


async def test_power_is_switched_once_and_only_as_asked(bench, rack):
    invoke = partial(bench.ci.invoke, PLACE)
    assert code(await bench.ci.set(PLACE, "power", True)) == ("refused", "leased")
    await bench.ci("acquire", devices=[PLACE])
    await bench.ci.set(PLACE, "power", True)
    rack.board.received.clear()
    assert code(await invoke("cycle", {"delay_s": -1})) == ("refused", "limit_exceeded")
    for args in ({"delay_s": "nan"}, {"delay_s": "inf"}, {"dryRun": True}):
        assert code(await invoke("cycle", args)) == ("refused", "invalid_argument")
    assert code(await invoke("boot", {"pattern": "("})) == ("refused", "invalid_argument")
    assert list(rack.board.received) == []

    records = [await invoke("cycle", {"delay_s": 0}, action_id="once") for _ in range(2)]
    assert [(each["status"], each["replayed"]) for each in records] == [
        ("succeeded", False),
        ("succeeded", True),
    ]
    assert list(rack.board.received) == ["power 0", "power 1"]

    await invoke("cycle", {"delay_s": 100}, action_id="slow", wait_s=0)
    await eventually(lambda: not rack.board.power)
    assert code(await bench.agent("cancel", action_id="slow")) == ("refused", "not_permitted")
    assert (await bench.ci("cancel", action_id="slow"))["status"] == "cancelled"
    assert list(rack.board.received) == ["power 0", "power 1", "power 0"]

    await done(bench, "set_io", value=True)
    assert (rack.board.output, await done(bench, "get_io")) == (True, {"value": True})
    assert code(await invoke("set_sd_mux", {"mode": "host"})) == ("refused", "precondition_failed")

    await done(bench, "state_shell")
    assert rack.board.power
    assert (await done(bench, "console_read", cursor=-20))["text"].endswith("login: ")
    assert (await bench.agent("stop", device=PLACE))["confirmed"]
    assert not rack.board.power


async def test_the_console_is_kept_whole_and_shown_as_text(bench, rack):
    await bench.ci("acquire", devices=[PLACE])
    await bench.ci.set(PLACE, "power", True)
    found = await done(bench, "console_wait", pattern=r"^\[  OK  \] Started.*$")
    assert found["matched"] == "[  OK  ] Started firmware 1.0"
    assert (await done(bench, "console_read"))["text"].startswith("\nVirtual loader 1.0\n")
    assert (await done(bench, "console_wait", pattern="login: "))["cursor"] > found["cursor"]
    await done(bench, "console_send", text="version")
    assert (await done(bench, "console_wait", pattern=r"firmware \S+"))["matched"] == "firmware 1.0"

    rack.babble("a" * 89 + "\x1b[31m\xff\x00\x07\x9b\r\n", 50_000)
    rack.babble("\x1b]0;title\x07the end\n")
    end = (await done(bench, "console_wait", pattern="the end", timeout_s=50))["cursor"]
    assert end > 5_000_000
    hard = {"pattern": "(a+)+b", "timeout_s": 0.05, "cursor": 0}
    assert code(await bench.ci.invoke(PLACE, "console_wait", hard)) == ("failed", "timeout")
    viewer = bench.caller("watcher", read_only=True)
    live = await viewer("view", id=await viewer.get(PLACE, "console"), offset=-300)
    for text in (live["text"], (await done(bench, "console_read", cursor=-300))["text"]):
        assert "the end" in text
        assert text.replace("\n", "").isprintable()
    assert len((await done(bench, "console_read", cursor=1000))["text"]) <= 4000

    await bench.ci.invoke(PLACE, "console_wait", {"pattern": "never"}, action_id="waiting", wait_s=0)
    await bench.ci("release", devices=[PLACE])
    assert (await bench.ci("wait", action_id="waiting"))["status"] == "cancelled"
    assert code(await bench.ci.invoke(PLACE, "console_send", {"text": "late"})) == ("refused", "leased")
    await eventually(lambda: not rack.board._consoles)
    console = (await viewer("evidence", device=PLACE))["console"]
    kept = await viewer("view", id=console["artifact"])
    assert kept["size"] == console["bytes"] >= end
    assert len(kept["text"]) <= 8000


async def test_a_flash_needs_its_grant_and_a_failure_must_be_looked_into(bench, rack):
    def flash(image, caller=bench.ci, **options):
        return caller.invoke(PLACE, "flash", {"image": image, "method": "bootstrap"}, **options)

    async def read_logs():
        return [(await done(bench, log, cursor=-2000))["text"] for log in ("flash_log", "console_read")]

    await bench.ci("acquire", devices=[PLACE])
    elsewhere = await bench.operator(
        "token_create", name="usb", role="agent", categories=["flash"], tags={"board": "usb"}
    )
    for caller in (bench.agent, bench.caller(token=elsewhere["token"])):
        assert code(await flash("images/good.img", caller)) == ("refused", "not_permitted")
    (bench.root / "images/link.img").symlink_to(bench.root / "other/stray.img")
    upload = await bench.ci("artifact_write", name="x.img", data="AAAA")
    for image in ("other/stray.img", "images/../other/stray.img", "images/link.img", upload["id"]):
        assert code(await flash(image)) == ("refused", "not_permitted")
    assert code(await flash("images/../lab.yaml")) == ("refused", "invalid_argument")
    assert list(rack.board.received) == []

    assert code(await flash("images/empty.img")) == ("failed", "device_fault")
    assert code(await flash("images/good.img")) == ("refused", "precondition_failed")
    assert "the image is empty" in (await read_logs())[0]
    assert code(await flash("images/bad.img")) == "succeeded"
    boot = {"pattern": "login:", "fail_pattern": "panic", "delay_s": 0}
    assert code(await bench.ci.invoke(PLACE, "boot", boot)) == ("failed", "device_fault")
    assert await bench.ci.get(PLACE, "unread") == "console, flash_log"
    assert "Kernel panic" in (await read_logs())[1]
    assert "allow_flashing" in (await flash("images/good.img"))["error"]["hint"]
    asked = await bench.ci.invoke(PLACE, "allow_flashing")
    assert asked["status"] == "awaiting_approval"
    await bench.operator("approve", id=asked["action_id"])
    await bench.ci("wait", action_id=asked["action_id"])

    rack.board.change(flash_stalls=True)
    await flash("images/good.img", action_id="slow", wait_s=0)
    await eventually(lambda: (bench.kernel.records.live["slow"].progress or {}).get("fraction") == 0)
    (bench.root / "images/good.img").write_text("changed since")
    assert code(await bench.ci.set(PLACE, "power", False)) == ("refused", "device_busy")
    assert not (await bench.ci("stop", device=PLACE))["confirmed"]
    assert rack.board.power
    rack.board.change(flash_stalls=False)
    record = await bench.ci("wait", action_id="slow")
    assert (
        record["result"]["sha256"]
        == rack.board.image_sha256
        == hashlib.sha256(b"HWMCP-FIRMWARE 2.0").hexdigest()
    )
    await eventually(lambda: not rack.board.power)


@needs_sshd
async def test_commands_files_and_forwards_end_with_the_lease(bench, rack, tmp_path):
    await bench.ci("acquire", devices=[PLACE])
    ran = await done(bench, "ssh", command="echo  'a  b'; printf '\\033[31mred' >&2; exit 3")
    assert ran == {"exit_code": 3, "stdout": "a  b\n", "stderr": "red"}
    endless = await bench.ci.invoke(PLACE, "ssh", {"command": "yes"}, wait_s=50)
    assert "more than" in endless["error"]["message"]

    there = tmp_path / "a b;$(touch x)'.img"
    sent = await done(bench, "put_file", file="images/good.img", path=str(there))
    assert there.read_text() == "HWMCP-FIRMWARE 2.0"
    assert (await done(bench, "get_file", path=str(there)))["artifact"] == sent["sha256"]
    assert code(await bench.ci.invoke(PLACE, "get_file", {"path": str(tmp_path / "no")})) == (
        "failed",
        "device_fault",
    )

    port = (await done(bench, "forward", port=rack.ssh_port))["local_port"]
    assert str(port) in await bench.ci.get(PLACE, "forwards")
    with socket.create_connection(("127.0.0.1", port)) as tunnel:
        assert (await asyncio.to_thread(tunnel.recv, 7)) == b"SSH-2.0"
        await bench.ci.invoke(PLACE, "ssh", {"command": "sleep 20"}, action_id="long", wait_s=0)
        await bench.ci("release", devices=[PLACE])
        tunnel.settimeout(30)
        while tunnel.recv(4096):
            pass
    assert (await bench.ci("wait", action_id="long"))["status"] == "cancelled"


@needs_sshd
async def test_labgrids_flash_and_mux_drivers_call_their_programs_on_the_exporter(bench, rack):
    await bench.ci("acquire", devices=["usb-place"])
    image = bench.root / "images" / "a b;$(id).img"
    for method, part, call in [
        ("dfu", "0", "dfu-util -p 1-2 --alt 0 --download "),
        ("fastboot", "boot", "fastboot -s usb:1-2 flash boot "),
        ("bootstrap", None, "imx-usb-loader -p 1-2 -c "),
        ("usb_storage", None, "dd if="),
        ("script", None, "flash-script "),
    ]:
        image.write_text(method)
        args = {"image": str(image), "method": method} | ({"part": part} if part else {})
        log = (await done(bench, "flash", "usb-place", **args))["log"]
        assert (rack.folder / "calls").read_text().splitlines()[-1].startswith(call)
        assert (rack.folder / "written").read_text() == method
        assert "Download 100%" in (await bench.ci("view", id=log))["text"]
    for part in ("boot; id", "--wipe"):
        args = {"image": str(image), "method": "fastboot", "part": part}
        assert code(await bench.ci.invoke("usb-place", "flash", args)) == ("refused", "invalid_argument")
    await done(bench, "set_sd_mux", "usb-place", mode="host")
    assert await done(bench, "get_sd_mux", "usb-place") == {"mode": "host"}
    await done(bench, "set_usb_mux", "usb-place", links="host-dut+host-device")
    assert (rack.folder / "calls").read_text().endswith("--host-dut --host-device\n")
