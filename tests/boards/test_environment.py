"""A team's usual environment: labgrid's own strategy, a switch that is a command, and ser2net."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.boards.rack import done
from tests.support.bench import code
from tests.support.daemon import until

pytestmark = pytest.mark.anyio
SER2NET = Path("/usr/sbin/ser2net")


@pytest.fixture
def shell_on_a_serial_port(rack, tmp_path):
    if not SER2NET.exists():
        pytest.skip("run tests/interop/install-boards.sh")
    import tty

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", rack.serial_port)) == 0

    with contextlib.ExitStack() as stack:

        def run(*argv, **options):
            stack.callback(stack.enter_context(subprocess.Popen(argv, **options)).kill)

        board, port = os.openpty()
        for descriptor in (board, port):
            stack.callback(os.close, descriptor)
        tty.setraw(port)
        (tmp_path / "sh").symlink_to("/bin/sh")
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), board)
        run(
            "/bin/sh",
            "-i",
            "+m",
            env={"PS1": "board# ", "PATH": str(tmp_path)},
            start_new_session=True,
            **streams,
        )
        (tmp_path / "ser2net.yaml").write_text(
            f"connection: &board\n  accepter: telnet(rfc2217),tcp,127.0.0.1,{rack.serial_port}\n"
            f"  connector: serialdev(nouucplock),{os.ttyname(port)},115200n81,local\n"
            "  options: {max-connections: 10}\n"
        )
        run(SER2NET, "-n", "-c", tmp_path / "ser2net.yaml")
        until(listens)
        yield


async def test_a_teams_drivers_and_strategy_are_used(bench, rack, tmp_path, shell_on_a_serial_port):
    on = tmp_path / "on"
    drivers = {
        "ExternalPowerDriver": {"cmd_on": f"touch {on}", "cmd_off": f"rm -f {on}", "delay": 0.0},
        "SerialDriver": {},
        "ShellDriver": {"prompt": "board# ", "login_prompt": "login: ", "username": "root"},
        "ShellStrategy": {},
    }
    drivers["ShellDriver"] |= {"await_login_timeout": 1, "login_timeout": 30}
    target = {"resources": {"RemotePlace": {"name": "team"}}, "drivers": drivers}
    (bench.root / "team.yaml").write_text(json.dumps({"targets": {"dut": target}}))
    connection = {"coordinator": rack.address, "place": "team", "environment": "team.yaml", "target": "dut"}
    (folder := bench.root / "HardwareInstance/team").mkdir()
    (folder / "instance.md").write_text("---\ntype: Labgrid\n---\n")
    (folder / "connection.yaml").write_text(json.dumps(connection | {"states": ["shell"]}))
    await done(bench, "add_place", "rack", place="team")
    try:
        await done(bench, "add_match", "rack", place="team", pattern="*/serial/*")
        await bench.apply()
        lease = await bench.ci("acquire", devices=["team"])
        assert "devices" in lease, lease
        await done(bench, "state_shell", "team")
        assert on.exists()
        await done(bench, "console_send", "team", text="echo $((6 * 7))")
        assert (await done(bench, "console_wait", "team", pattern=r"\b42$"))["matched"] == "42"

        for record in (
            await bench.ci.set("team", "power", False),
            await bench.ci.invoke("team", "cycle", {"delay_s": 0}),
        ):
            assert (code(record), record["confirmed_by"]) == ("succeeded", "acknowledgement")
        assert (on.exists(), await bench.ci.get("team", "power")) == (True, None)
    finally:
        await bench.ci("release", devices=["team"])
        await done(bench, "delete_place", "rack", place="team")
    assert not on.exists()
