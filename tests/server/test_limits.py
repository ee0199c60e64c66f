"""The stated limits, at the limit and just past it, through each interface."""

import asyncio
import contextlib
import json
import socket
from urllib.parse import urlsplit

import pytest

from hardware_mcp.transport.http import listener
from hardware_mcp.transport.listeners import listening
from tests.server.served import ENVELOPE, INITIALIZE, NEW, serve
from tests.support.doser import Doser
from tests.support.labs import make_lab

pytestmark = pytest.mark.anyio

MIB = 1024 * 1024
ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
PRIME = {"device": "doser-01", "action": "prime", "action_id": "p", "dry_run": True}


@pytest.fixture(scope="module")
async def lab(tmp_path_factory):
    with Doser() as doser:
        async with serve(make_lab(tmp_path_factory.mktemp("limits"), {"doser-01": doser.port})) as served:
            yield served


async def said(lab, way, operation, params, size=0):
    """The answer as text. The request is padded to `size` bytes, with its line's end where it has one."""
    call = {"name": operation, "arguments": params, "_meta": ENVELOPE}
    message = {
        "api": params,
        "socket": {"id": 1, "operation": operation, "params": params},
    }.get(way, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    text = json.dumps(message).encode()
    if way in ("socket", "stdio"):
        client = await lab.socket(protocol="api" if way == "socket" else "mcp")
        client.send(text.ljust(size - 1))
        return str(await client.next())
    headers = ACCEPT | {"Mcp-Protocol-Version": NEW, "Mcp-Method": "tools/call", "Mcp-Name": operation}
    path = f"/api/{operation}" if way == "api" else "/mcp"
    return (
        await (await lab.http(lab.operator_token)).post(path, content=text.ljust(size), headers=headers)
    ).text


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(("way", "envelope"), [("api", 2), ("socket", 3), ("mcp", 4), ("stdio", 4)])
async def test_a_request_has_one_mib_and_32_levels(lab, way, envelope):
    assert "doser-01" in await said(lab, way, "discover", {}, MIB)
    assert "larger than 1048576 bytes" in await said(lab, way, "discover", {}, MIB + 1)
    for depth, words in ((32, "no parameter"), (33, "nested more than 32")):
        assert words in await said(lab, way, "invoke", PRIME | {"args": {"a": nested(depth - envelope)}})


@pytest.mark.parametrize("value", ["[" * 32 + "]" * 32, "[" * 700 + "]" * 700, '"\\ud800"'], ids=len)
@pytest.mark.parametrize("device", ["doser-01", "lab"])
async def test_an_object_that_comes_as_text_is_read_as_strictly(lab, device, value):
    asked = PRIME | {"device": device, "args": f'{{"a": {value}}}'}
    assert "args cannot be" in await said(lab, "api", "invoke", asked)


async def test_the_labs_own_actions_take_their_args_as_text_too(lab):
    step = {"step": "invoke", "device": "doser-01", "action": "prime"}
    args = {"name": "primed", "plan": {"experiment_id": "e", "operation_sequence": [step]}}
    asked = PRIME | {"device": "lab", "action": "save_procedure"}
    plain, text = [
        json.loads(await said(lab, "api", "invoke", asked | {"args": each}))
        for each in (args, json.dumps(args))
    ]
    assert (text["args"], text["error"]) == (args, plain["error"])


@pytest.mark.parametrize(
    ("operation", "name", "most", "others"),
    [
        ("invoke", "action_id", "甲" * 128, PRIME),
        ("invoke", "reason", "甲" * 2000, PRIME),
        ("discover", "query", "d " * 1000, {}),
        ("wait", "until", "true".ljust(2000), {"device": "doser-01"}),
        ("get", "names", ["primed"] * 1000, {"device": "doser-01"}),
        ("acquire", "ttl_s", 86_400, {"devices": ["doser-01"]}),
        ("history", "limit", 1000, {}),
        ("audit", "limit", 1000, {}),
        ("overview", "limit", 100, {}),
        ("search", "limit", 20, {"query": "dose"}),
        ("inventory", "page", 1000, {}),
        ("bench_invite", "ttl_s", 86_400, {"name": "east"}),
        ("token_create", "name", "甲" * 64, {"role": "viewer"}),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) and value.isascii() else "",
)
async def test_an_argument_is_taken_at_its_limit_and_refused_with_that_limit(
    lab, operation, name, most, others
):
    limit, more = (most, most + 1) if isinstance(most, int) else (len(most), most + most[:1])
    assert not json.loads(await said(lab, "api", operation, others | {name: most})).get("error")
    error = json.loads(await said(lab, "api", operation, others | {name: more}))["error"]
    assert error["code"] == "invalid_argument"
    assert str(limit) in error["message"] + error["hint"]


async def test_a_stream_takes_4096_resources(lab):
    client = await lab.mcp(NEW, agent="listener")
    for count in (4097, 4096):
        client.request(
            "subscriptions/listen", notifications={"resourceSubscriptions": ["mhs://devices"] * count}
        )
    assert "at most 4096" in (await client.answer(1))["error"]["message"]
    await client.first(lambda message: message.get("method", "").endswith("acknowledged"))


async def test_the_oldest_of_33_uploads_is_dropped(lab):
    uploads = [(await lab.operator("artifact_write", name="a", more=True))["upload"] for _ in range(33)]
    assert "given up" in await said(lab, "api", "artifact_write", {"name": "a", "upload": uploads[0]})
    assert (await lab.operator("artifact_write", name="a", upload=uploads[1]))["size"] == 0


async def test_past_the_last_mcp_session_others_go_on(lab, monkeypatch):
    monkeypatch.setattr(listener, "MAX_SESSIONS", 2)
    opening = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE}
    http = await lab.http(lab.operator_token)
    async with listening(lab.service, 0) as other:
        answers = [await http.post(f"{other['url']}/mcp", json=opening, headers=ACCEPT) for _ in range(3)]
        assert [each.status_code for each in answers] == [200, 200, 503]
        assert (await http.post(f"{other['url']}/api/ping")).status_code == 200


@contextlib.asynccontextmanager
async def connected(lab):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(lab.url).port)
    with contextlib.closing(writer):
        async with asyncio.timeout(30):
            yield reader, writer


@pytest.mark.parametrize(("size", "status"), [(256 * 1024, b"200"), (256 * 1024 + 1, b"400")])
async def test_a_requests_head_may_come_in_pieces_up_to_256_kib(lab, size, status):
    async with connected(lab) as (reader, writer):
        writer.write(b"GET /health HTTP/1.1\r\nHost: localhost\r\nX-Long: ".ljust(size, b"x"))
        await (await lab.http()).get("/health")
        if status == b"200":
            writer.write(b"\r\n\r\n")
        assert (await reader.readline()).split()[1] == status


@pytest.mark.parametrize("sent", [b"", b"GET /hea"])
async def test_a_connection_that_falls_silent_before_its_request_is_closed(lab, monkeypatch, sent):
    monkeypatch.setattr(listener, "SILENCE_S", 0.05)
    async with connected(lab) as (reader, writer):
        writer.write(sent)
        assert await reader.read() == b""


async def test_a_request_that_waits_for_its_answer_is_not_silent(lab, monkeypatch):
    monkeypatch.setattr(listener, "SILENCE_S", 0.05)
    body = json.dumps({"cursor": 10**9, "wait_s": 0.3})
    head = f"Host: localhost\r\nAuthorization: Bearer {lab.operator_token}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", urlsplit(lab.url).port), 30) as client:
        client.sendall(f"POST /api/wait HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        assert (await asyncio.to_thread(client.recv, 100)).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(("path", "start"), [("/mcp/", b""), ("/mcp", b"\xef\xbb\xbf")])
async def test_mcp_takes_a_final_slash_and_a_byte_order_mark(lab, path, start):
    """A redirect would lead from behind a TLS proxy to http://."""
    opening = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE}).encode()
    http = await lab.http(lab.operator_token)
    assert "serverInfo" in (await http.post(path, content=start + opening, headers=ACCEPT)).text
    assert (await http.post("/api/ping/")).status_code == 404
