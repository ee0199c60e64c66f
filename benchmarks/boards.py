"""Boards: listing many places, freeing a killed agent's board, and a comparison with labgrid-mcp.

    python -m benchmarks.boards [PATH/TO/labgrid-mcp]

labgrid-mcp 0.1.5 needs Python 3.12, and so an environment of its own. Without it, that part is left out.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.boards.rack import PLACE, Rack
from tests.support.daemon import HWMCP, Daemon, until


class Server:
    """An MCP server on stdio, spoken to without a client library, so that both sides pay the same."""

    def __init__(self, argv, env):
        began, self._ids = time.perf_counter(), itertools.count()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(argv, env=os.environ | env, **pipes)
        client = {"name": "benchmark", "version": "1"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self._send({"method": "notifications/initialized"})
        assert self.ask("tools/list")["tools"]
        self.start_s = time.perf_counter() - began

    def ask(self, method, **params):
        self._send({"id": next(self._ids), "method": method, "params": params})
        while "id" not in (answer := json.loads(self.process.stdout.readline())):
            pass
        return answer["result"]

    def call(self, tool, /, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        return json.loads(result["content"][0]["text"])

    def close(self):
        self.process.kill()
        self.process.communicate()

    def _send(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self.process.stdin.flush()


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def compare(rack, daemon, ours, peer):
    """They take turns to hold the same place."""
    programs = [(ours, {}), ([peer], {"LG_COORDINATOR": rack.address, "no_proxy": "127.0.0.1"})]
    starts = [[], []]
    for _ in range(5):
        for times, program in zip(starts, programs, strict=True):
            times.append((server := Server(*program)).start_s)
            server.close()
    report("Spawn to tool list", *map(statistics.median, starts))
    daemon.stop()
    (first := Server(*programs[0])).close()
    report("The same, once, where it must start the daemon", first.start_s, statistics.median(starts[1]))
    until(lambda: daemon.run("get", PLACE, "holder")[0] == 0)
    mine, theirs = (Server(*program) for program in programs)
    reads = [[], []]
    for _ in range(3):
        mine.call("acquire", devices=[PLACE])
        assert mine.call("get", device=PLACE, names=["power"])["readings"]["power"]["value"] is False
        reads[0] += [seconds(lambda: mine.call("get", device=PLACE, names=["power"])) for _ in range(100)]
        mine.call("release", devices=[PLACE])
        theirs.call("acquire_place", name=PLACE)
        theirs.call("get_power_state", place=PLACE)
        reads[1] += [seconds(lambda: theirs.call("get_power_state", place=PLACE)) for _ in range(100)]
        theirs.call("release_place", name=PLACE)
    report("Power read", *map(statistics.median, reads))
    mine.close()
    theirs.close()


def report(what, ours_s, theirs_s):
    print(f"{what}: {ours_s * 1000:.1f} ms, labgrid-mcp {theirs_s * 1000:.1f} ms ({ours_s / theirs_s:.2f}x)")


def kill(rack, daemon, ours):
    agent = Server(ours, {})
    agent.call("acquire", devices=[PLACE])
    agent.call("set", device=PLACE, name="power", value=True, action_id="on")
    agent.close()
    took_s = seconds(lambda: until(lambda: daemon.run("evidence", PLACE)[1]["released_at"]))
    assert not rack.board.power
    print(f"A killed agent's board is off and free after {took_s:.1f} s")


def listing(daemon, ours):
    agent, times = Server(ours, {}), {}

    def list_all():
        devices, page = [], 1
        while page:
            answer = agent.call("discover", query="board flash", page=page)
            devices, page = devices + answer["devices"], answer["next_page"]
        return devices

    grant = ("token", "create", "admin", "--role", "agent", "--categories", "admin")
    with daemon.connect(token=daemon.run(*grant, token=daemon.token)[1]["token"]) as admin:
        for count in (50, 500):
            for number in range(len(list_all()), count):
                admin.device("rack").invoke("add_place", place=f"place-{number}")
                admin.device("rack").invoke("add_match", place=f"place-{number}", pattern="*/usb/*")
            until(lambda count=count: [each["state"] for each in list_all()] == ["READY"] * count)
            times[count] = statistics.median(seconds(list_all) for _ in range(15))
    agent.close()
    print(f"Listing 500 places: {times[500] * 1000:.1f} ms, {times[500] / times[50]:.1f} times as long as 50")


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Rack(Path(folder)) as rack,
        Daemon(rack.make_lab(Path(folder, "lab"))) as daemon,
    ):
        ours = [*HWMCP, "mcp", "--lab", str(daemon.root), "--agent", "benchmark"]
        until(lambda: daemon.run("get", PLACE, "holder")[0] == 0)
        if sys.argv[1:]:
            compare(rack, daemon, ours, sys.argv[1])
        kill(rack, daemon, ours)
        listing(daemon, ours)


if __name__ == "__main__":
    main()
