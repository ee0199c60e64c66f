import asyncio
import contextlib
import hashlib
import os
import shutil
from datetime import timedelta

import pytest

from tests.boards.rack import PLACE, done, needs_sshd
from tests.support.bench import code, eventually

pytestmark = pytest.mark.anyio


async def test_a_flash_needs_its_grant_and_a_failure_must_be_looked_into(bench, rack):
    def flash(image, caller=bench.ci, **options):
        return caller.invoke(PLACE, "flash", {"image": image, "method": "bootstrap"}, **options)

    async def read_logs():
        return [(await done(bench, log, cursor=-2000))["text"] for log in ("flash_log", "console_read")]

    await bench.ci("acquire", devices=[PLACE])
    elsewhere = await bench.operator(
        "token_create", name="usb", role="agent", categories=["flash"], tags={"board": "usb"}
    )
    hours = "-".join(f"{bench.clock.now().astimezone() + timedelta(hours=ahead):%H:%M}" for ahead in (2, 3))
    later = await bench.operator(
        "token_create", name="night", role="agent", categories=["flash"], hours=hours
    )
    for caller in (bench.agent, *(bench.caller(token=each["token"]) for each in (elsewhere, later))):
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
    await eventually(lambda: getattr(bench.kernel.records.live["slow"].progress, "fraction", None) == 0)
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


async def test_a_failure_counts_after_a_loaders_banner_and_outlasts_the_lease(bench):
    def flash(image):
        return bench.ci.invoke(PLACE, "flash", {"image": image, "method": "bootstrap"})

    await bench.ci("acquire", devices=[PLACE])
    await flash("images/bad.img")
    await bench.ci.set(PLACE, "power", True)
    await done(bench, "console_wait", pattern="Virtual loader")
    waited = await bench.ci.invoke(PLACE, "console_wait", {"pattern": "login:", "fail_pattern": "firmware"})
    assert "Kernel panic - not syncing" in waited["error"]["message"]
    await bench.restart()
    await bench.ci("acquire", devices=[PLACE])
    assert await bench.ci.get(PLACE, "flashes_left") == 1
    assert code(await flash("images/good.img")) == ("refused", "precondition_failed")
    assert "Kernel panic" in (await done(bench, "flash_log"))["text"]
    assert code(await flash("images/good.img")) == "succeeded"
    await done(bench, "state_shell")
    assert await bench.ci.get(PLACE, "flashes_left") == 2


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


@pytest.fixture
async def real_place(bench):
    """Its resources are a file as a disk, and a port for fastboot."""
    for action, args in [("add_place", {}), ("add_match", {"pattern": "*/real/*"})]:
        await done(bench, action, "rack", place="real", **args)
    await eventually(lambda: (found := bench.kernel.devices.get("real")) and found.state == "READY")
    await bench.ci("acquire", devices=["real"])
    yield "real"
    await bench.ci("release", devices=["real"])
    await done(bench, "delete_place", "rack", place="real")


@needs_sshd
async def test_the_real_dd_and_fastboot_write_the_bytes_that_were_checked(bench, rack, real_place):
    (bench.root / "images/big.img").write_bytes(image := os.urandom(1 << 20))
    written = await done(bench, "flash", real_place, image="images/big.img", method="usb_storage")
    assert (rack.folder / "disk.img").read_bytes() == image
    assert written["sha256"] == hashlib.sha256(image).hexdigest()
    if not shutil.which("fastboot"):
        pytest.skip("fastboot is missing: run tests/interop/install-boards.sh")
    partitions = {}

    async def bootloader(reader, writer):
        """Fastboot over TCP: a handshake, then packets that start with their length in eight bytes."""

        async def packet():
            return await reader.readexactly(int.from_bytes(await reader.readexactly(8)))

        def say(answer):
            writer.write(len(answer).to_bytes(8) + answer)

        writer.write(await reader.readexactly(4))
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                command, _, argument = (await packet()).partition(b":")
                if command == b"download":
                    say(b"DATA" + argument)
                    data = b""
                    while len(data) < int(argument, 16):
                        data += await packet()
                    say(b"OKAY")
                elif (command, argument) == (b"flash", b"boot"):
                    partitions["boot"] = data
                    say(b"OKAY")
                else:
                    say(b"FAILnot known here")

    async with await asyncio.start_server(bootloader, "127.0.0.1", rack.fastboot_port):
        args = {"image": "images/big.img", "method": "fastboot"}
        await done(bench, "flash", real_place, part="boot", **args)
        assert partitions == {"boot": image}
        failed = await bench.ci.invoke(real_place, "flash", args | {"part": "bot"}, wait_s=50)
    assert code(failed) == ("failed", "device_fault")
    (*_, last) = (await bench.ci("evidence", device=real_place))["flashes"]
    assert (last["status"], last["sha256"]) == ("failed", written["sha256"])
    assert "not known here" in (await bench.ci("view", id=last["log"]))["text"]
