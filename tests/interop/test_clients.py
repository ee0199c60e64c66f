"""Other people's clients list the tools, read the resources and peel a plate on a simulated XPeel."""

import asyncio
import contextlib
import json
import uuid

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.server.served import NEW, OLD
from tests.support.daemon import HWMCP

STATE = "mhs://xpeel-01/state"
URIS = ["mhs://devices", "mhs://xpeel-01/capabilities", STATE, "mhs://xpeel-01/experience"]
every_way = pytest.mark.parametrize(
    ("way", "revision"), [(way, revision) for way in ("stdio", "http") for revision in (OLD, NEW)]
)


@pytest.fixture
def peel():
    return {"device": "xpeel-01", "action": "peel", "action_id": uuid.uuid4().hex}


def pipe(lab):
    return [*HWMCP, "mcp", "--lab", str(lab.root), "--agent", "piped"]


def check(lab, peel, tools, resources, record):
    assert {"discover", "describe", "invoke", "stop"} <= set(tools)
    assert list(resources) == URIS
    assert resources["mhs://devices"]["devices"][0]["name"] == resources[STATE]["device"] == "xpeel-01"
    assert (record["status"], record["simulated"], record["replayed"]) == ("succeeded", True, False)
    assert lab.run("wait", peel["action_id"])[1]["finished_at"] == record["finished_at"]


@contextlib.asynccontextmanager
async def python_client(lab, way, revision, **options):
    headers = {"Authorization": f"Bearer {lab.agent_token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        if way == "http":
            server = streamable_http_client(f"{lab.url}/mcp", http_client=http)
        else:
            server = StdioServerParameters(command=pipe(lab)[0], args=pipe(lab)[1:])
        async with Client(server, mode="legacy" if revision == OLD else "auto", **options) as client:
            yield client


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
@every_way
async def test_the_python_client_also_hears_that_the_state_changed(peeler_lab, peel, way, revision):
    heard = asyncio.Queue()
    async with (
        python_client(peeler_lab, way, revision, message_handler=heard.put) as client,
        contextlib.AsyncExitStack() as streams,
    ):
        assert client.protocol_version == revision
        assert "action_id" in client.instructions
        tools = [tool.name for tool in (await client.list_tools()).tools]
        resources = {
            each.uri: json.loads((await client.read_resource(each.uri)).contents[0].text)
            for each in (await client.list_resources()).resources
        }
        if revision == OLD:
            await client.subscribe_resource(STATE)
        else:
            updates = await streams.enter_async_context(client.listen(resource_subscriptions=[STATE]))
        record = json.loads((await client.call_tool("invoke", peel)).content[0].text)
        async with asyncio.timeout(30):
            assert ((await heard.get()).params if revision == OLD else await anext(updates)).uri == STATE
    await asyncio.to_thread(check, peeler_lab, peel, tools, resources, record)


@every_way
def test_the_typescript_client(node, peeler_lab, peel, way, revision):
    http = {"url": f"{peeler_lab.url}/mcp", "token": peeler_lab.agent_token}
    where = http if way == "http" else {"command": pipe(peeler_lab)}
    done = node("peel.js", json.dumps({"era": revision, "peel": peel, **where}))
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen.pop("revision") == revision
    check(peeler_lab, peel, **seen)


@pytest.mark.parametrize(("way", "era"), [("stdio", "legacy"), ("http", "modern")])
def test_the_inspector(node, peeler_lab, peel, tmp_path, way, era):
    headers = {"Authorization": f"Bearer {peeler_lab.agent_token}"}
    server = {"type": "http", "url": f"{peeler_lab.url}/mcp", "headers": headers}
    if way == "stdio":
        server = {"command": pipe(peeler_lab)[0], "args": pipe(peeler_lab)[1:]}
    (config := tmp_path / "mcp.json").write_text(
        json.dumps({"mcpServers": {"lab": server}}), encoding="utf-8"
    )

    def inspect(method, *words):
        options = ["--config", config, "--server", "lab", "--protocol-era", era, "--stored-auth-only"]
        done = node("mcp-inspector", "--cli", *options, "--format", "json", "--method", method, *words)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    listed = inspect("tools/list", "--strict")
    # The one warning: `set.value` is a number, a boolean or text.
    findings = [
        (each["toolName"], found["rule"]) for each in listed["schemaFindings"] for found in each["findings"]
    ]
    assert findings == [("set", "type-union")]
    resources = {
        uri: json.loads(inspect("resources/read", "--uri", uri)["result"]["contents"][0]["text"])
        for uri in URIS
    }
    result = inspect("tools/call", "--tool-name", "invoke", "--tool-args-json", json.dumps(peel))["result"]
    tools = [tool["name"] for tool in listed["result"]["tools"]]
    check(peeler_lab, peel, tools, resources, json.loads(result["content"][0]["text"]))
