import asyncio
import socket
from functools import partial

import pytest

from tests.boards.rack import PLACE, done, free_port, needs_sshd
from tests.support.bench import code, eventually

pytestmark = pytest.mark.anyio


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
    assert code(await bench.ci.set(PLACE, "power", False)) == "succeeded"
    assert list(rack.board.received) == ["power 0", "power 1", "power 0", "power 0"]

    await done(bench, "set_io", value=True)
    assert (rack.board.output, await done(bench, "get_io")) == (True, {"value": True})
    assert code(await invoke("set_sd_mux", {"mode": "host"})) == ("refused", "precondition_failed")

    assert code(await bench.ci.set(PLACE, "power", True)) == "succeeded"
    assert (await bench.agent("stop", device=PLACE))["confirmed"]
    assert not rack.board.power


async def test_a_strategys_state_is_really_reached_whatever_happened_in_between(bench, rack):
    await bench.ci("acquire", devices=[PLACE])
    rack.board.change(firmware=None)
    failed = await bench.ci.invoke(PLACE, "state_shell", wait_s=50)
    assert "The kernel panicked" in failed["error"]["message"]
    rack.board.change(firmware="1.0")
    for _ in range(2):
        await bench.ci.set(PLACE, "power", False)
        await done(bench, "state_shell")
        assert rack.board.power
    said = (await done(bench, "console_read"))["text"]
    assert (said.count("Virtual loader"), said.count("login: ")) == (3, 2)

    # A state that connection.yaml does not list is an operator's decision.
    answers = []
    for state in ("uboot", "off"):
        asked = await bench.ci.invoke(PLACE, "transition", {"state": state})
        assert (asked["status"], rack.board.power) == ("awaiting_approval", True)
        await bench.operator("approve", id=asked["action_id"])
        answers.append(await bench.ci("wait", action_id=asked["action_id"]))
    assert [each["status"] for each in answers] == ["refused", "succeeded"]
    assert "It has: off, shell" in answers[0]["error"]["message"]
    assert not rack.board.power


@needs_sshd
async def test_a_forward_ends_even_if_labgrid_hangs_when_the_lease_does(bench, rack):
    await bench.ci("acquire", devices=[PLACE])
    port = (await done(bench, "forward", port=rack.ssh_port))["local_port"]
    rack.board.change(boot_hangs=True)
    await bench.ci.invoke(PLACE, "state_shell", action_id="hung", wait_s=0)
    await eventually(lambda: rack.board.power)
    await bench.ci("release", devices=[PLACE])
    assert (await bench.ci("wait", action_id="hung"))["status"] == "cancelled"
    await eventually(lambda: not rack.board.power)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@needs_sshd
async def test_commands_files_and_forwards_end_with_the_lease(bench, rack, tmp_path):
    await bench.ci("acquire", devices=[PLACE])
    ran = await done(bench, "ssh", command="echo  'a  b'; printf '\\033[31mred' >&2; exit 3")
    assert ran == {"exit_code": 3, "stdout": "a  b\n", "stderr": "red"}
    most = await done(bench, "ssh", command="yes | head -c 16000000")
    assert (len(most["stdout"]), (await bench.ci("view", id=most["whole_stdout"]))["size"]) == (
        4000,
        16_000_000,
    )
    endless = await bench.ci.invoke(PLACE, "ssh", {"command": "yes"}, wait_s=50)
    assert "more than 16,000,000" in endless["error"]["message"]

    there = tmp_path / "a b;$(touch x)'.img"
    sent = await done(bench, "put_file", file="images/good.img", path=str(there))
    assert there.read_text() == "HWMCP-FIRMWARE 2.0"
    assert (await done(bench, "get_file", path=str(there)))["artifact"] == sent["sha256"]
    assert code(await bench.ci.invoke(PLACE, "get_file", {"path": str(tmp_path / "no")})) == (
        "failed",
        "device_fault",
    )

    for file in ("images/../lab.yaml", "/etc/passwd"):
        outside = await bench.ci.invoke(PLACE, "put_file", {"file": file, "path": str(there)})
        assert code(outside) == ("refused", "invalid_argument")

    back = {"port": free_port(), "local_port": rack.ssh_port}
    asked = await bench.ci.invoke(PLACE, "forward_remote", back)
    await bench.operator("approve", id=asked["action_id"])
    assert code(await bench.ci("wait", action_id=asked["action_id"])) == "succeeded"
    with socket.create_connection(("127.0.0.1", back["port"])) as tunnel:
        assert (await asyncio.to_thread(tunnel.recv, 7)) == b"SSH-2.0"
    await done(bench, "forward_close", port=back["port"])
    assert await bench.ci.get(PLACE, "forwards") == ""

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
