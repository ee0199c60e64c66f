"""Signing in, the page's files, and the operations that the console adds."""

import asyncio
import contextlib
import re

import pytest

from hardware_mcp.api.operations import overview
from hardware_mcp.daemon import notifications
from hardware_mcp.transport.console import files
from hardware_mcp.transport.http import sessions
from tests.server.served import serve, until
from tests.support.daemon import hwmcp_text, served_dosers
from tests.support.doser import Doser
from tests.support.labs import make_lab

pytestmark = pytest.mark.anyio

HEAT = {"device": "doser-01", "name": "setpoint_c", "value": 70, "action_id": "heat", "wait_s": 0}
LESSON = dict.fromkeys(
    ["title", "phenomenon", "investigation", "conclusion", "recommendation", "source"], "x"
)


@pytest.fixture
async def site(tmp_path):
    with Doser() as doser:
        async with serve(make_lab(tmp_path, {"doser-01": doser.port})) as served:
            served.doser = doser
            yield served


async def signed_in(site, token):
    client = await site.http()
    answer = await client.post("/sign-in", headers={"Authorization": f"Bearer {token}"})
    client.headers[sessions.KEY_HEADER] = answer.json()["key"]
    return client


async def test_a_stranger_gets_the_page_under_a_strict_policy_and_nothing_else(site):
    client = await site.http()
    page = await client.get("/")
    policy = page.headers["content-security-policy"]
    assert all(each in policy for each in ("default-src 'none'", "frame-ancestors 'none'"))
    assert "unsafe" not in policy
    assert (await client.get("/", headers={"If-None-Match": page.headers["etag"]})).status_code == 304
    assert (await client.get("/", headers={"Host": "elsewhere.example"})).status_code == 403
    for path in ("/console/%2e%2e/sessions.py", "/console/pages", "/console/"):
        assert (await client.get(path)).status_code == 404
    for path in ("/sign-in", "/api/overview", "/api/inbox", "/api/audit"):
        assert (await client.post(path)).status_code == 401


async def test_half_a_session_or_another_sites_request_does_nothing(site):
    client = await signed_in(site, site.operator_token)
    key_only = await site.http()
    key_only.headers[sessions.KEY_HEADER] = client.headers[sessions.KEY_HEADER]
    attempts = [
        key_only.post("/api/stop"),
        client.post("/api/stop", headers={sessions.KEY_HEADER: ""}),
        client.post("/api/stop", headers={sessions.KEY_HEADER: "é".encode()}),
        client.post("/artifacts?name=x", headers={sessions.KEY_HEADER: ""}),
        client.post("/api/stop", headers={"Sec-Fetch-Site": "same-site"}),
        client.post("/api/stop", headers={"Origin": "https://elsewhere.example"}),
        client.post("/sign-out", headers={"Sec-Fetch-Site": "cross-site"}),
        client.post("/sign-in"),
        client.post("/mcp"),
    ]
    assert {each.status_code for each in await asyncio.gather(*attempts)} == {401, 403}
    assert (await client.post("/api/overview")).json()["states"] == {"READY": 1}


@pytest.mark.parametrize("end", ["sign-out", "revoked", "IDLE_S", "LONGEST_S", "crowded out"])
async def test_a_session_ends(site, monkeypatch, end):
    token = await site.token("ann", "operator")
    client, other = await signed_in(site, token), await signed_in(site, site.operator_token)
    cookies = dict(client.cookies)
    assert (await client.post("/api/ping")).json() == {"agent": "ann", "role": "operator"}
    if end == "sign-out":
        await client.post("/sign-out")
        client.cookies.update(cookies)
    elif end == "revoked":
        await site.operator("token_revoke", name="ann")
    elif end == "crowded out":
        monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
        for _ in range(2):
            await signed_in(site, token)
        assert (await other.post("/api/ping")).status_code == 200
    else:
        monkeypatch.setattr(sessions, end, -1)
    assert (await client.post("/api/ping")).status_code == 401


async def test_a_client_that_asks_far_ahead_of_its_answers_is_dropped(site):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(site.url.rpartition(":")[2]))
    head = f"Host: localhost\r\nAuthorization: Bearer {site.operator_token}"
    writer.write(f"POST /api/history HTTP/1.1\r\n{head}\r\n\r\n".encode() * 50_000)
    answered = 0
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while piece := await reader.read(65536):
            answered += piece.count(b"HTTP/1.1 200")
            assert answered < 2000
    assert (await (await site.http()).get("/")).status_code == 200


async def test_the_cookie_is_secure_behind_a_tls_proxy(site):
    client = await site.http(site.operator_token)
    answer = await client.post("/sign-in", headers={"Origin": "https://localhost"})
    assert "Secure" in answer.headers["set-cookie"]
    assert site.operator_token not in answer.text + answer.headers["set-cookie"]


async def test_a_viewers_session_changes_nothing_and_sees_no_more_than_its_token(site):
    agent = await site.socket()
    await agent.call("propose_experience", device="doser-01", **LESSON)
    await agent.call("stop", device="doser-01@sim")
    client = await signed_in(site, await site.token("guest", "viewer"))
    for name, operation in site.service.operations.items():
        if operation.role != "viewer":
            params = {"set": HEAT, "invoke": {"device": "doser-01", "action": "prime", "action_id": "p"}}
            assert (await client.post(f"/api/{name}", json=params.get(name, {}))).status_code == 403, name
    assert site.doser.writes == []
    assert (await client.post("/api/inbox")).json()["items"] == []
    trail = (await client.post("/api/audit", json={"limit": 1000})).text
    assert not re.search('"kind": ?"(token_|experience_prop)|@sim', trail)
    assert {"token_created", "experience_proposed"} <= {
        e["kind"] for e in (await site.operator("audit"))["events"]
    }


async def test_a_run_that_was_replaced_since_it_was_shown_is_not_approved(site):
    agent, step = await site.socket(), {"step": "invoke", "device": "doser-01", "action": "prime"}
    await agent.call("start_run", run_id="r", plan={"experiment_id": "e", "operation_sequence": [step]})
    (item,) = (await site.operator("inbox"))["items"]
    client = await site.http(site.operator_token)
    assert (await client.post("/api/approve", json={"id": "r", "digest": "0" * 64})).status_code == 403
    assert site.doser.writes == []
    await site.operator("approve", id="r", digest=item["approval"]["digest"])
    await until(lambda: site.doser.writes == ["PRIME"])


async def test_many_watchers_share_one_read_and_none_is_made_during_an_action(site, monkeypatch):
    monkeypatch.setattr(overview, "REFRESH_S", 600)
    doser, agent = site.doser, await site.socket()
    doser.received.clear()
    async with asyncio.timeout(30):
        while len((await site.operator("overview"))["devices"][0]["readings"]) < 3:
            await asyncio.sleep(0.01)
    await asyncio.gather(*(site.operator("overview") for _ in range(20)))
    assert doser.received == ["TEMP?", "SP?", "HEAT?"]
    await site.service.kernel.journal.settled()
    answer = await site.operator("overview")
    await agent.call("get", device="doser-01")
    await site.service.kernel.journal.settled()
    assert (await site.operator("overview"))["cursor"] == answer["cursor"]

    doser.primed = doser.hold = True
    await agent.call(
        "invoke", device="doser-01", action="dispense", args={"volume_ul": 9}, action_id="d", wait_s=0
    )
    await until(lambda: doser.dosing)
    monkeypatch.setattr(overview, "REFRESH_S", 0)
    doser.received.clear()
    (card,) = (await site.operator("overview", device="DOSER-01"))["devices"]
    assert card["doing"] == [{"action": "dispense", "action_id": "d", "agent": "tester"}]
    await until(lambda: doser.received.count("BUSY?") > 2)
    assert "SP?" not in doser.received
    doser.finish()


async def test_the_audit_trail_pages_without_gaps_and_filters(site):
    agent = await site.socket()
    for number in range(5):
        await agent.call("invoke", device="doser-01", action="prime", action_id=f"p{number}", reason="100%")
    await agent.call("get", device="doser-01")
    whole, paged, before = (await site.operator("audit", limit=1000))["events"], [], None
    while not paged or before:
        page = await site.operator("audit", limit=7, before=before)
        paged, before = paged + page["events"], page["next_before"]
    assert paged == whole == sorted(whole, key=lambda each: -each["seq"])

    async def count(**filters):
        return len((await site.operator("audit", **filters))["events"])

    assert await count(kind="action_fin", device="DOSER-01", agent="Tester", text="100%") == 5
    assert await count(kind="read") == 1
    assert await count(text="1%0") == await count(until="2001-01-01") == await count(agent="' OR 1 --") == 0


@pytest.mark.parametrize(
    ("http", "start"),
    [
        ({}, "http://127.0.0.1:8123"),
        ({"allowed_hosts": ["bench.example"]}, "http://bench.example:8123"),
        ({"allowed_hosts": ["bench.example"], "behind_tls_proxy": True}, "https://bench.example"),
        ({"allowed_hosts": ["https://lab.example/wet/"]}, "https://lab.example/wet"),
    ],
)
async def test_a_notification_links_to_its_item(tmp_path, monkeypatch, http, start):
    sent, url = [], asyncio.get_running_loop().create_future()
    url.set_result("http://127.0.0.1:8123")
    monkeypatch.setattr(
        notifications._Channel, "send", lambda self, message: message and sent.append(message)
    )
    settings = {"http": http, "notifications": {"urls": ["json://127.0.0.1/unused"]}}
    with Doser() as doser:
        root = make_lab(tmp_path, {"doser-01": doser.port})
        async with serve(root, settings) as site, notifications.announcing(site.service, url):
            await (await site.socket()).call("set", **HEAT, reason="x" * 1000)
            await until(lambda: sent)
            (item,) = (await site.operator("inbox"))["items"]
    assert sent[0][1].endswith(f" {start}/#/inbox/{item['id']}")


def test_the_command_starts_the_daemon_and_opens_an_address_without_a_token(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or True)
    with served_dosers(tmp_path / "lab", start=False) as daemon:
        code, text, _ = daemon.text("console", token=daemon.token)
        assert (code, opened) == (0, [f"{daemon.url}/"])
        assert daemon.token not in text
    assert (
        "https://lab.example/wet/"
        in hwmcp_text("console", "--no-open", "--lab", "https://lab.example/wet/mcp")[1]
    )
    assert len(opened) == 1


def test_every_text_has_its_chinese_with_the_same_blanks():
    code = "".join(each.read_text(encoding="utf-8") for each in files.STATIC.rglob("*.js"))
    chinese = dict(
        re.findall(r'^  "(.*)": "(.*)",$', (files.STATIC / "zh.js").read_text("utf-8"), re.MULTILINE)
    )
    assert set(re.findall(r'\bt\(\s*"([^"]*)"', code)) == chinese.keys()
    for english, wording in chinese.items():
        assert set(re.findall(r"\{\w+\}", english)) == set(re.findall(r"\{\w+\}", wording)), english
