import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client, StdioServerParameters

from tests.support.daemon import fresh, served_dosers, until

STATE = "mhs://doser-02/state"
UPDATED = "notifications/resources/updated"
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Peer:
    """An MCP client that shows every line."""

    def __init__(self, daemon, *options, modern=False):
        self.process = daemon.spawn("mcp", *options)
        self.meta = {"_meta": MODERN} if modern else {}
        self.seen = []
        if not modern:
            hello = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
            self.ask("hello", "initialize", protocolVersion="2025-11-25", **hello)
            self.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, key, method, **params):
        message = {"method": method, "params": params | self.meta, "jsonrpc": "2.0", "id": key}
        self.write(json.dumps(message).encode())

    def expect(self, **wanted):
        while not (found := [each for each in self.seen if wanted.items() <= each.items()]):
            self.seen.append(json.loads(self.process.stdout.readline()))
        self.seen.remove(found[0])
        return found[0]

    def ask(self, key, method, **params):
        self.send(key, method, **params)
        return self.expect(id=key)

    def tool(self, name, **arguments):
        answer = self.ask("call", "tools/call", name=name, arguments=arguments)
        return json.loads(answer["result"]["content"][0]["text"])


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with served_dosers(tmp_path_factory.mktemp("pipe") / "实验室 一") as daemon:
        yield daemon


@pytest.fixture
def daemon(served):
    return fresh(served)


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_works_with_the_printed_configuration(daemon, mode):
    server = daemon.run("connect", "cursor")[1]["config"]["mcpServers"]["hardware"]
    async with Client(StdioServerParameters(**server), mode=mode) as client:
        assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
        result = await client.call_tool(
            "invoke", {"device": "doser-01", "action": "prime", "action_id": mode}
        )
    assert json.loads(result.content[0].text)["agent"].startswith("mcp-")
    assert daemon.first.writes == ["PRIME"]


@pytest.mark.parametrize(
    ("options", "token"), [(["--allow", "flsh"], None), ([], "wrong"), (["--read"], None)]
)
def test_a_refused_caller_does_not_start(daemon, options, token):
    code, out, err = daemon.text("mcp", "--json", *options, token=token)
    assert (code in (2, 3), out) == (True, "")
    assert "refused" in err


def test_bad_lines_get_errors_and_answers_outlast_the_input(daemon):
    peer = Peer(daemon, "--read-only")
    for line, code in [(b"{nonsense", -32700), (b"\xff", -32700), (b"[]", -32600), (b'{"id":[]}', -32600)]:
        peer.write(line)
        assert peer.expect(id=None)["error"]["code"] == code
    assert "1 MiB" in peer.ask(7, "tools/call", name="x" * 3 * 2**20)["error"]["message"]
    peer.send(
        8, "tools/call", name="wait", arguments={"device": "doser-01", "until": "!primed", "wait_s": 50}
    )
    peer.send(9, "tools/list")
    peer.process.stdin.close()
    assert "invoke" not in [tool["name"] for tool in peer.expect(id=9)["result"]["tools"]]
    assert peer.process.wait(30) == 0


def test_it_outlasts_a_restart_of_the_daemon(tmp_path):
    with ThreadPoolExecutor() as pool, served_dosers(tmp_path / "lab", start=False) as daemon:
        old, new = Peer(daemon), Peer(daemon, modern=True)
        assert "result" in old.ask(1, "resources/subscribe", uri=STATE)
        new.send(1, "subscriptions/listen", notifications={"resourceSubscriptions": [STATE]})
        new.expect(method="notifications/subscriptions/acknowledged")
        daemon.first.primed = daemon.first.hold = True
        dose = {"device": "doser-01", "action": "dispense", "args": {"volume_ul": 5}, "action_id": "dose-1"}
        old.send(2, "tools/call", name="invoke", arguments=dose)
        daemon.first.wait_for("DOSE")

        daemon.kill()
        assert "same action_id" in old.expect(id=2)["error"]["message"]
        assert old.ask(3, "ping")["result"] == {}
        assert daemon.pid is None

        record = old.tool("invoke", **dose)
        assert (record["status"], record["replayed"]) == ("unknown", True)
        assert daemon.first.writes.count("DOSE 5.0") == 1

        # The other pipe has asked nothing since, and must have come back by itself.
        with daemon.connect() as lab:
            for peer in (old, new):
                peer.seen = [each for each in peer.seen if each.get("method") != UPDATED]
            updates = [pool.submit(peer.expect, method=UPDATED) for peer in (old, new)]
            until(lambda: lab.device("doser-02").invoke("prime") and all(each.done() for each in updates))
        assert [each.result()["params"]["uri"] for each in updates] == [STATE, STATE]
        assert old.seen == new.seen == []
