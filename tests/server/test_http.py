import asyncio
import datetime
import ipaddress
import json
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hardware_mcp.api.messages import MAX_REQUEST_BYTES
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.lab import Http
from hardware_mcp.transport.http import listener
from hardware_mcp.transport.listeners import listening
from tests.server.served import INITIALIZE, dose, serve, until
from tests.support.labs import make_lab

pytestmark = pytest.mark.anyio

ROUTES = [
    ("POST", "/api/stop"),
    ("POST", "/api/nothing"),
    ("GET", "/openapi.json"),
    ("POST", "/mcp"),
    ("GET", "/mcp"),
]
ACCEPT = {"Accept": "application/json, text/event-stream"}


async def test_nothing_is_served_without_a_token(served, doser):
    revoked = await served.token("old")
    await served.operator("token_revoke", name="old")
    for token in (None, "wrong", revoked, served.address["secret"]):
        client = await served.http(token)
        for method, path in ROUTES:
            response = await client.request(method, path)
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
            assert response.json()["error"]["code"] == "not_permitted"
    assert doser.writes == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example:80"},
        {"Host": "other.example@localhost"},
        {"Host": "["},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
    ],
    ids=str,
)
async def test_a_foreign_host_or_origin_is_refused_on_every_route(served, doser, headers):
    client = await served.http(served.operator_token)
    for method, path in ROUTES:
        response = await client.request(method, path, headers=headers)
        assert (response.status_code, response.json()["status"]) == (403, "refused")
    assert doser.writes == []


async def test_an_allowed_host_counts_once_it_is_applied(served):
    client = await served.http(served.operator_token)
    headers = {"Host": "bench.example:8443", "Origin": "https://Bench.example"}
    (served.root / "lab.yaml").write_text("http: {allowed_hosts: [BENCH.example]}", encoding="utf-8")
    assert (await client.post("/api/ping", headers=headers)).status_code == 403
    await served.apply()
    for each in (headers, {"Host": "[::1]:1", "Origin": "http://localhost:3000"}):
        assert (await client.post("/api/ping", headers=each)).status_code == 200


async def test_callers_that_share_a_token_can_add_to_its_name_but_not_change_it(served):
    client = await served.http(await served.token("ci"))
    for asked, given in [("operator", "ci"), ("operator%23%E7%94%B2", "ci#甲")]:
        assert (await client.post("/api/ping", headers={"X-HWMCP-Agent": asked})).json()["agent"] == given


async def test_the_status_follows_the_answer(served, doser):
    client = await served.http(await served.token("robot"))

    async def post(operation, **params):
        response = await client.post(f"/api/{operation}", json=params)
        answer = response.json()
        return response.status_code, answer["error"]["code"] if answer["error"] else answer["status"]

    assert await post("invoke", **dose("d1")) == (200, "succeeded")
    assert await post("invoke", **dose("d1", args={"volume_ul": 2})) == (409, "action_id_conflict")
    assert await post("invoke", **dose("d2", args={"volume_ul": 9999})) == (422, "limit_exceeded")
    assert await post("invoke", **dose("d2", dryRun=True)) == (400, "invalid_argument")
    assert await post("invoke", **dose("d2", action="purge", args={})) == (202, "awaiting_approval")
    assert await post("approve", id="d2") == (403, "not_permitted")
    assert await post("nothing") == (404, "not_found")
    assert doser.writes == ["DOSE 100.0"]
    for response, status in [(await client.get("/api/stop"), 405), (await client.get("/x"), 404)]:
        assert (response.status_code, response.json()["status"]) == (status, "refused")


@pytest.mark.parametrize("path", ["/api/stop", "/mcp"])
async def test_a_body_that_is_too_large_or_ambiguous_is_refused(served, doser, path):
    async def endless():
        for _ in range(3):
            yield b" " * (MAX_REQUEST_BYTES // 2)

    client = await served.http(served.operator_token)
    assert (await client.post(path, content=endless())).status_code == 413
    response = await client.post(path, content=b'{"device": "a", "device": "doser-01"}')
    assert response.status_code == 400
    assert "'device' twice" in response.json()["error"]["message"]
    assert doser.writes == []


async def test_an_action_goes_on_when_its_caller_hangs_up(served, doser):
    doser.hold = True
    client = await served.http(served.operator_token)
    call = asyncio.create_task(client.post("/api/invoke", json=dose("d1")))
    await until(lambda: doser.dosing)
    call.cancel()
    assert (await client.post("/api/wait", json={"action_id": "d1", "wait_s": 0.05})).status_code == 202
    doser.finish()
    assert (await client.post("/api/wait", json={"action_id": "d1"})).json()["status"] == "succeeded"
    assert doser.writes == ["DOSE 100.0"]


async def test_openapi_describes_every_operation(served):
    described = (await (await served.http(await served.token("eye", "viewer"))).get("/openapi.json")).json()
    operations = {f"/api/{name}" for name in served.service.operations}
    assert described["paths"].keys() == operations | {"/artifacts", "/artifacts/{id}"}
    for name, operation in served.service.operations.items():
        body = described["paths"][f"/api/{name}"]["post"]["requestBody"]["content"]["application/json"]
        schema = described["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
        assert schema["properties"].keys() == operation.request.model_fields.keys()


async def test_an_mcp_session_serves_only_the_token_that_opened_it_and_only_while_that_stands(served, doser):
    async def post(client, method, session=None, **params):
        headers = ACCEPT | ({"Mcp-Session-Id": session} if session else {})
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return await client.post("/mcp", json=message, headers=headers)

    owner, other = await served.http(await served.token("owner")), await served.http(served.operator_token)
    session = (await post(owner, "initialize", **INITIALIZE)).headers["Mcp-Session-Id"]
    call = {"name": "invoke", "arguments": dose("d1")}
    assert (await post(other, "tools/call", session, **call)).status_code == 404
    assert (await other.delete("/mcp", headers={"Mcp-Session-Id": session})).status_code == 404
    assert doser.writes == []
    event = json.loads((await post(owner, "tools/call", session, **call)).text.partition("data:")[2])
    assert json.loads(event["result"]["content"][0]["text"])["agent"] == "owner"
    await served.operator("token_revoke", name="owner")
    assert (await post(owner, "tools/list", session)).status_code == 401


def test_off_loopback_needs_tls_or_a_proxy(tmp_path):
    # Only the configuration is made: nothing listens.
    async def app(scope, receive, send): ...

    with pytest.raises(Refused, match="clear text"):
        listener._config(app, tmp_path, Http(host="0.0.0.0"), 1)
    assert listener._config(app, tmp_path, Http(host="0.0.0.0", behind_tls_proxy=True), 1).loaded
    with pytest.raises(Refused, match=r"missing\.pem"):
        listener._config(app, tmp_path, Http(tls={"certificate": "missing.pem", "key": "key.pem"}), 1)


def write_certificate(folder, encryption=None):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=bench")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "bench.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "bench.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, encryption or serialization.NoEncryption())
    )


def test_a_key_with_a_passphrase_is_refused_and_no_terminal_is_asked(tmp_path):
    write_certificate(tmp_path, serialization.BestAvailableEncryption(b"words"))
    with pytest.raises(Refused, match="TLS cannot use") as refused:
        listener._config(None, tmp_path, Http(tls={"certificate": "bench.pem", "key": "bench.key"}), 1)
    assert "no passphrase" in refused.value.hint


async def test_tls(tmp_path, doser):
    write_certificate(root := make_lab(tmp_path, {"doser-01": doser.port}))
    async with serve(root, {"http": {"tls": {"certificate": "bench.pem", "key": "bench.key"}}}) as served:
        client = await served.http(
            served.operator_token, ssl.create_default_context(cafile=root / "bench.pem")
        )
        assert served.url.startswith("https://")
        assert (await client.post("/api/ping")).json()["role"] == "operator"


async def test_a_free_port_is_the_last_one_if_it_can_be_and_a_named_one_is_never_swapped(served):
    async with listening(served.service, 0) as moved:
        assert moved["url"] != served.url
    async with listening(served.service, 0) as again:
        assert again["url"] == moved["url"]
    with pytest.raises(Refused, match="cannot listen"):
        await listening(served.service, int(served.url.rpartition(":")[2])).__aenter__()
